use crate::kernels::moves::{self, Transposer};
use crate::kernels::{Grid, Rows};
use std::arch::x86_64::*;

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn move_grid<const SIZE: usize>(src: Grid, dst: Grid, rows: usize, cols: usize) {
    moves::move_grid::<SIZE, Avx2Transposer>(src, dst, rows, cols)
}

struct Avx2Transposer;

impl Transposer for Avx2Transposer {
    #[inline(always)]
    fn block(size: usize) -> (usize, usize) {
        (16 / size, 32 / size)
    }

    /// Each 128-bit lane holds one square. A perfect shuffle, once per halving, transposes it.
    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(src: Rows, dst: Rows) {
        let side = 16 / SIZE;
        let mut lines = [_mm256_setzero_si256(); 16];
        for (index, line) in lines.iter_mut().enumerate().take(side) {
            *line = _mm256_loadu2_m128i(src.row(index + side).cast(), src.row(index).cast());
        }
        for _ in 0..side.ilog2() {
            let before = lines;
            for pair in 0..side / 2 {
                let (a, b) = (before[pair], before[pair + side / 2]);
                (lines[2 * pair], lines[2 * pair + 1]) = match SIZE {
                    1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                    2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                    4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                };
            }
        }
        for (index, line) in lines.iter().enumerate().take(side) {
            _mm256_storeu_si256(dst.row(index).cast(), *line);
        }
    }
}
