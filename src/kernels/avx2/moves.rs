use crate::kernels::Grid;
use crate::kernels::moves::{self, Transposer};
use std::arch::x86_64::*;

#[inline(never)]
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn move_grid<const SIZE: usize>(src: Grid, dst: Grid, rows: usize, cols: usize) {
    moves::move_grid::<SIZE, Wide<false>>(src, dst, rows, cols)
}

/// Each 128-bit lane holds one square. A perfect shuffle, once per halving, transposes it.
#[inline(always)]
pub unsafe fn transposed_squares<const SIZE: usize>(load: impl Fn(usize) -> __m256i) -> [__m256i; 16] {
    let side = 16 / SIZE;
    let mut lines = [_mm256_setzero_si256(); 16];
    for (index, line) in lines.iter_mut().enumerate().take(side) {
        *line = load(index);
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
    lines
}

/// The rows of two squares that stand side by side.
#[inline(always)]
pub unsafe fn wide_rows<const SIZE: usize>(src: impl Fn(usize) -> *const u8) -> [__m256i; 16] {
    transposed_squares::<SIZE>(
        #[inline(always)]
        |col| _mm256_loadu2_m128i(src(col + 16 / SIZE).cast(), src(col).cast()),
    )
}

/// A streaming store needs only 16-byte alignment, which is all that malloc gives.
#[inline(always)]
unsafe fn store_half<const STREAM: bool>(to: *mut u8, half: __m128i) {
    if STREAM { _mm_stream_si128(to.cast(), half) } else { _mm_storeu_si128(to.cast(), half) }
}

#[inline(always)]
pub unsafe fn store<const STREAM: bool>(to: *mut u8, row: __m256i) {
    if STREAM {
        store_half::<true>(to, _mm256_castsi256_si128(row));
        store_half::<true>(to.add(16), _mm256_extracti128_si256::<1>(row));
    } else {
        _mm256_storeu_si256(to.cast(), row)
    }
}

/// Two squares side by side.
pub struct Wide<const STREAM: bool>;

impl<const STREAM: bool> Transposer for Wide<STREAM> {
    #[inline(always)]
    fn block(size: usize) -> (usize, usize) {
        (16 / size, 32 / size)
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(src: impl Fn(usize) -> *const u8, dst: impl Fn(usize) -> Option<*mut u8>) {
        for (row, line) in wide_rows::<SIZE>(src).iter().enumerate().take(16 / SIZE) {
            let Some(to) = dst(row) else { return };
            store::<STREAM>(to, *line);
        }
    }
}

/// One square above another.
pub struct Tall<const STREAM: bool>;

impl<const STREAM: bool> Transposer for Tall<STREAM> {
    #[inline(always)]
    fn block(size: usize) -> (usize, usize) {
        (32 / size, 16 / size)
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(src: impl Fn(usize) -> *const u8, dst: impl Fn(usize) -> Option<*mut u8>) {
        let side = 16 / SIZE;
        let lines = transposed_squares::<SIZE>(
            #[inline(always)]
            |col| _mm256_loadu_si256(src(col).cast()),
        );
        for (row, line) in lines.iter().enumerate().take(side) {
            let Some(to) = dst(row) else { return };
            store_half::<STREAM>(to, _mm256_castsi256_si128(*line));
        }
        for (row, line) in lines.iter().enumerate().take(side) {
            let Some(to) = dst(side + row) else { return };
            store_half::<STREAM>(to, _mm256_extracti128_si256::<1>(*line));
        }
    }
}
