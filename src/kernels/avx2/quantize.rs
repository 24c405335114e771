//! The two passes of quantising: the largest magnitudes, and then the codes.

use crate::kernels::elementwise::{F32ToNearestI8, by_sixteens};
use crate::kernels::magnitudes::raise_with;
use crate::kernels::rows::{Grid, Rows, for_each_start};
use std::arch::x86_64::*;

#[target_feature(enable = "avx2")]
pub unsafe fn raise_magnitudes(values: Rows, largest: Grid, rows: usize, cols: usize) {
    raise_with(values, largest, rows, cols, |row| {
        let mut eight = _mm256_setzero_si256();
        for_each_start(cols, 8, |col| {
            let magnitudes = _mm256_and_si256(_mm256_loadu_si256(row.add(col).cast()), _mm256_set1_epi32(i32::MAX));
            eight = _mm256_max_epi32(eight, magnitudes);
        });
        let four = _mm_max_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
        let two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0b11_10));
        _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32(two, 1)))
    })
}

#[target_feature(enable = "avx2")]
pub unsafe fn f32_to_nearest_i8(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    // What int32 cannot hold becomes its least value, which is right only for negative numbers. Packing clamps the rest.
    let round = |values: __m256| {
        let numbers = _mm256_and_ps(values, _mm256_cmp_ps(values, values, _CMP_ORD_Q));
        _mm256_cvtps_epi32(_mm256_min_ps(numbers, _mm256_set1_ps(127.0)))
    };
    by_sixteens::<F32ToNearestI8>((src, dst), rows, cols, |from, to| {
        let words = _mm256_packs_epi32(round(_mm256_loadu_ps(from)), round(_mm256_loadu_ps(from.add(8))));
        let bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
        _mm_storeu_si128(to.cast(), _mm_shuffle_epi32(bytes, 0b11_01_10_00));
    })
}
