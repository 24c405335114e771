//! Sums the columns of an int8 matrix, for the sums of a channel's weights.

/// The rows adjoin. Sums wrap around.
pub type ColumnKernel = unsafe fn(values: *mut i8, rows: usize, cols: usize, sums: *mut i32);

/// This many values of at least -128 add up within 16 bits.
const BAND: usize = 256;

/// With `HALVES`, it first halves each value in place, with ties to even.
#[inline(always)]
pub unsafe fn column_sums<const HALVES: bool>(values: *mut i8, rows: usize, cols: usize, sums: *mut i32) {
    sums.write_bytes(0, cols);
    for row in (0..rows).step_by(BAND) {
        let (band, rows) = (values.add(row * cols), BAND.min(rows - row));
        if HALVES {
            let values = std::slice::from_raw_parts_mut(band, rows * cols);
            values.iter_mut().for_each(|value| *value = (*value >> 1) + (*value & *value >> 1 & 1));
        }
        let col = strips::<64>(band, rows, cols, 0, sums);
        let col = strips::<32>(band, rows, cols, col, sums);
        let col = strips::<16>(band, rows, cols, col, sums);
        let col = strips::<8>(band, rows, cols, col, sums);
        strips::<1>(band, rows, cols, col, sums);
    }
}

/// Adds the whole strips from column `col` on, whose sums stay in registers. Returns the column after them.
#[inline(always)]
unsafe fn strips<const WIDTH: usize>(band: *mut i8, rows: usize, cols: usize, mut col: usize, sums: *mut i32) -> usize {
    while col + WIDTH <= cols {
        let mut held = [0i16; WIDTH];
        for row in 0..rows {
            // With the row hidden, the compiler fills its vectors along a row, and not down the columns.
            let line = &*band.add(std::hint::black_box(row) * cols + col).cast::<[i8; WIDTH]>();
            for (sum, value) in held.iter_mut().zip(line) {
                *sum = sum.wrapping_add(i16::from(*value));
            }
        }
        for (sum, part) in (*sums.add(col).cast::<[i32; WIDTH]>()).iter_mut().zip(held) {
            *sum = sum.wrapping_add(part.into());
        }
        col += WIDTH;
    }
    col
}
