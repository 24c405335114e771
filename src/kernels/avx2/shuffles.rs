use super::moves::{Tall, Wide, store, wide_rows};
use crate::kernels::moves::Transposer;
use crate::kernels::rows::{for_each_start, prefetch};
use crate::kernels::shuffles::{self, LINE, ShuffleKernel, Tables};
use std::arch::x86_64::*;

pub fn transposer<const SIZE: usize>(tables: &Tables, streaming: bool) -> ShuffleKernel {
    if streaming { widest::<SIZE, true>(tables) } else { widest::<SIZE, false>(tables) }
}

fn widest<const SIZE: usize, const STREAM: bool>(tables: &Tables) -> ShuffleKernel {
    match tables.cols.len() * SIZE {
        LINE.. if tables.rows.len() * SIZE >= LINE => transpose_lines::<SIZE, STREAM>,
        32.. => transpose::<SIZE, Wide<STREAM>>,
        16.. => transpose::<SIZE, Tall<STREAM>>,
        _ => transpose_few::<SIZE>,
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn transpose<const SIZE: usize, T: Transposer>(src: *const u8, dst: *mut u8, tables: &Tables) {
    shuffles::transpose::<SIZE, T>(src, dst, tables)
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn transpose_few<const SIZE: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    shuffles::transpose_few::<SIZE, Tall<false>>(src, dst, tables)
}

/// Squares with a whole cache line on each side. No line need then stay in the cache, where those of a matrix whose
/// size is a power of two would evict each other.
#[target_feature(enable = "avx2,f16c")]
unsafe fn transpose_lines<const SIZE: usize, const STREAM: bool>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (side, height, rows, cols) = (LINE / SIZE, 16 / SIZE, &tables.rows[..], &tables.cols[..]);
    let mut left = [_mm256_setzero_si256(); LINE];
    for &[to, from] in &tables.planes {
        for_each_start(
            cols.len(),
            side,
            #[inline(always)]
            |col| {
                let (cols, dst) = (cols.as_ptr().add(col), dst.offset(to).add(col * SIZE));
                for_each_start(
                    rows.len(),
                    side,
                    #[inline(always)]
                    |row| {
                        let (src, rows) = (src.offset(from).add(row * SIZE), rows.as_ptr().add(row));
                        if STREAM {
                            (0..side).for_each(|col| prefetch(src.offset(*cols.add(col)), 4 * LINE));
                        }
                        for part in 0..4 {
                            let lines = wide_rows::<SIZE>(|col| src.offset(*cols.add(col)).add(16 * part));
                            left[part * height..][..height].copy_from_slice(&lines[..height]);
                        }
                        for part in 0..4 {
                            let right = wide_rows::<SIZE>(|col| src.offset(*cols.add(side / 2 + col)).add(16 * part));
                            for line in 0..height {
                                let to = dst.offset(*rows.add(part * height + line));
                                store::<STREAM>(to, left[part * height + line]);
                                store::<STREAM>(to.add(32), right[line]);
                            }
                        }
                    },
                );
            },
        );
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn interleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    shuffles::interleave::<SIZE, WAYS>(src, dst, tables)
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn deinterleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    shuffles::deinterleave::<SIZE, WAYS>(src, dst, tables)
}
