//! GPTQ's and AWQ's codes, eight at a time.

use crate::kernels::packed_words::{self, INTERLEAVED_SHIFTS, Line};
use std::arch::x86_64::*;

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn set(line: Line, at: usize, codes: __m256i) {
    let centred = _mm256_sub_ps(_mm256_cvtepi32_ps(codes), _mm256_loadu_ps(line.zero_points.add(at)));
    _mm256_storeu_ps(line.out.add(at), _mm256_mul_ps(centred, _mm256_loadu_ps(line.scales.add(at))));
}

#[target_feature(enable = "avx2")]
pub unsafe fn fields(line: Line, [low, high]: [*const u32; 2], shift: u32, bits: u32) {
    let (down, up) = (_mm256_set1_epi32(shift as i32), _mm256_set1_epi32(32 - shift as i32));
    let (mask, whole) = (_mm256_set1_epi32((1 << bits) - 1), line.count / 8 * 8);
    for at in (0..whole).step_by(8) {
        let mut codes = _mm256_srlv_epi32(_mm256_loadu_si256(low.add(at).cast()), down);
        if shift + bits > 32 {
            codes = _mm256_or_si256(codes, _mm256_sllv_epi32(_mm256_loadu_si256(high.add(at).cast()), up));
        }
        set(line, at, _mm256_and_si256(codes, mask));
    }
    if whole < line.count {
        packed_words::fields(line.part(whole, line.count - whole), [low.add(whole), high.add(whole)], shift, bits);
    }
}

#[target_feature(enable = "avx2")]
pub unsafe fn interleaved(line: Line, words: *const u32) {
    let (shifts, mask) = (_mm256_loadu_si256(INTERLEAVED_SHIFTS.as_ptr().cast()), _mm256_set1_epi32(15));
    for index in 0..line.count / 8 {
        let word = _mm256_set1_epi32(words.add(index).read_unaligned() as i32);
        set(line, 8 * index, _mm256_and_si256(_mm256_srlv_epi32(word, shifts), mask));
    }
}
