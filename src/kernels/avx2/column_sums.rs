use crate::kernels::column_sums;

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn column_sums<const HALVES: bool>(values: *mut i8, rows: usize, cols: usize, sums: *mut i32) {
    column_sums::column_sums::<HALVES>(values, rows, cols, sums)
}
