//! Decoders for elements of 8 and 4 bits.

use crate::kernels::elementwise::{SmallToBf16, SmallToF32, SplitNibbles, map_row};
use crate::kernels::rows::{Rows, prefetch};
use crate::kernels::small_float_decoder::SmallFloatDecoder;
use std::arch::x86_64::*;

/// Each 128-bit lane's first eight values, and its last eight.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn decode<const CODE: u8>(bytes: __m256i) -> [__m256i; 2] {
    let Some(decoder) = (const { &SmallFloatDecoder::of(CODE) }) else { unreachable!() };
    let splat = |byte: u8| _mm256_set1_epi8(byte as i8);
    let widen = |low, high| [_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)];
    let look_up = |half: usize, index| {
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(decoder.table[half].as_ptr().cast())), index)
    };
    if decoder.wrapped == 0 {
        let index = _mm256_and_si256(bytes, splat(15));
        return widen(look_up(0, index), look_up(1, index));
    }
    // Entries from 16 on get the top bit, for which a shuffle gives zero.
    let entry = _mm256_and_si256(_mm256_add_epi8(bytes, splat(decoder.wrapped)), splat(0x7F));
    let index = _mm256_adds_epu8(entry, splat(0x70));
    let (mut low, mut high) =
        (look_up(0, index), _mm256_xor_si256(look_up(1, index), _mm256_and_si256(bytes, splat(0x80))));
    if decoder.negative_zero != 0 {
        let is_nan = _mm256_cmpeq_epi8(bytes, splat(0x80));
        let [nan_low, nan_high] = decoder.nan_correction();
        (low, high) =
            (_mm256_blendv_epi8(low, splat(nan_low), is_nan), _mm256_blendv_epi8(high, splat(nan_high), is_nan));
    }
    let (corrections, magnitudes) = (widen(low, high), widen(_mm256_and_si256(bytes, splat(0x7F)), splat(0)));
    let value = |half: usize| {
        let line = _mm256_sll_epi16(magnitudes[half], _mm_cvtsi32_si128(decoder.shift));
        _mm256_add_epi16(_mm256_add_epi16(line, _mm256_set1_epi16(decoder.base as i16)), corrections[half])
    };
    [value(0), value(1)]
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn split_nibbles(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let ahead = src.next_reads(rows, cols);
    for row in 0..rows {
        let (from, to) = (src.row(row), dst.row(row).cast::<u16>());
        prefetch(from.wrapping_add(cols).wrapping_sub(1), ahead);
        let mut col = 0;
        while col + 16 <= cols {
            prefetch(from.add(col), ahead);
            let pairs = _mm256_cvtepu8_epi16(_mm_loadu_si128(from.add(col).cast()));
            let spread = _mm256_or_si256(pairs, _mm256_slli_epi16(pairs, 4));
            _mm256_storeu_si256(to.add(col).cast(), _mm256_and_si256(spread, _mm256_set1_epi8(15)));
            col += 16;
        }
        map_row::<SplitNibbles>(from.add(col), to.add(col), cols - col);
    }
    true
}

/// Calls `each` for 32 elements at a time. The last 32 of a row overlap those before them.
#[inline(always)]
unsafe fn by_thirty_twos(src: Rows, rows: usize, cols: usize, each: impl Fn(__m256i, usize, usize)) {
    let ahead = src.next_reads(rows, cols);
    for row in 0..rows {
        let from = src.row(row);
        prefetch(from.add(cols - 1), ahead);
        let mut col = 0;
        while col < cols - 32 {
            prefetch(from.add(col), ahead);
            each(_mm256_loadu_si256(from.add(col).cast()), row, col);
            col += 32;
        }
        each(_mm256_loadu_si256(from.add(cols - 32).cast()), row, cols - 32);
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn to_bf16<const CODE: u8>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    if cols < 16 {
        return (0..rows).all(|row| map_row::<SmallToBf16<CODE>>(src.row(row).cast(), dst.row(row).cast(), cols));
    }
    if cols < 32 {
        // The rows of a face.
        for row in 0..rows {
            let bytes = _mm256_loadu2_m128i(src.row(row).add(cols - 16).cast(), src.row(row).cast());
            let ([first, last], to) = (decode::<CODE>(bytes), dst.row(row).cast::<u16>());
            _mm256_storeu_si256(to.cast(), _mm256_permute2x128_si256(first, last, 0x20));
            _mm256_storeu_si256(to.add(cols - 16).cast(), _mm256_permute2x128_si256(first, last, 0x31));
        }
        return true;
    }
    by_thirty_twos(src, rows, cols, |bytes, row, col| {
        let [first, last] = decode::<CODE>(_mm256_permute4x64_epi64(bytes, 0b11_01_10_00));
        let to = dst.row(row).add(2 * col).cast::<__m256i>();
        _mm256_storeu_si256(to, first);
        _mm256_storeu_si256(to.add(1), last);
    });
    true
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn to_f32<const CODE: u8>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    if cols < 32 {
        return (0..rows).all(|row| map_row::<SmallToF32<CODE>>(src.row(row).cast(), dst.row(row).cast(), cols));
    }
    by_thirty_twos(src, rows, cols, |bytes, row, col| {
        // Unpacking stays within lanes, so fours are dealt to the lanes in turn beforehand.
        let dealt = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
        let (to, zero) = (dst.row(row).add(4 * col).cast::<__m256i>(), _mm256_setzero_si256());
        for (half, words) in decode::<CODE>(dealt).into_iter().enumerate() {
            _mm256_storeu_si256(to.add(2 * half), _mm256_unpacklo_epi16(zero, words));
            _mm256_storeu_si256(to.add(2 * half + 1), _mm256_unpackhi_epi16(zero, words));
        }
    });
    true
}
