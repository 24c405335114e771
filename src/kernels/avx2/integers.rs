//! Speculative casts that end in an integer. The compiler narrows one vector at a time, where packing takes two.

use crate::dtype::{DType, code};
use crate::kernels::elementwise::{Mode, Step, StepKey, by_sixteens};
use crate::kernels::extremes::{self, Signed};
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;

/// An integer dtype's least and greatest value.
#[inline(always)]
const fn range(dtype: DType) -> (i128, i128) {
    let least = if dtype.code() == code::INT { -1 << (dtype.bits() - 1) } else { 0 };
    (least, least + (1 << dtype.bits()) - 1)
}

pub const fn suits_int32((mode, from, to): StepKey) -> bool {
    let ends_in_integer = matches!(mode, Mode::Speculative) && to.is_integer();
    ends_in_integer && (!from.is_integer() || (from.bits() >= 32 && range(to).1 <= i32::MAX as i128))
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn through_int32<S: Step>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let [mut lowest, mut highest, mut lost] = [_mm256_setzero_si256(); 3];
    let short_rows_fit = by_sixteens::<S>((src, dst), rows, cols, |from, to| {
        let (a, b) = (load::<S>(from, &mut lost), load::<S>(from.add(8), &mut lost));
        lowest = _mm256_min_epi32(lowest, _mm256_min_epi32(a, b));
        highest = _mm256_max_epi32(highest, _mm256_max_epi32(a, b));
        store::<S>(to, a, b);
    });
    // A float that int32 cannot hold becomes its least value.
    let (least, most) = range(S::KEY.2);
    let least = least.max(if S::KEY.1.is_integer() { range(S::KEY.1).0 } else { i128::from(i32::MIN) + 1 });
    let below = _mm256_cmpgt_epi32(_mm256_set1_epi32(least.max(i32::MIN.into()) as i32), lowest);
    let above = _mm256_cmpgt_epi32(highest, _mm256_set1_epi32(most.min(i32::MAX.into()) as i32));
    let outside = _mm256_or_si256(_mm256_or_si256(below, above), lost);
    short_rows_fit && _mm256_testz_si256(outside, outside) == 1
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn extremes<T: Signed>(values: *const u8, count: usize, flip: i64, out: *mut u8) {
    extremes::extremes::<T>(values, count, flip, out)
}

/// Eight values as int32. `lost` gains bits if a 64-bit integer is not its lower half.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn load<S: Step>(from: *const S::In, lost: &mut __m256i) -> __m256i {
    match (const { S::KEY.1.is_integer() }, size_of::<S::In>()) {
        (false, 2) => {
            let wide = _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())), 16);
            _mm256_cvttps_epi32(_mm256_castsi256_ps(wide))
        }
        (false, 4) => _mm256_cvttps_epi32(_mm256_loadu_ps(from.cast())),
        (false, _) => {
            let four = |first: usize| _mm256_cvttpd_epi32(_mm256_loadu_pd(from.add(first).cast()));
            _mm256_set_m128i(four(4), four(0))
        }
        (true, 4) => _mm256_loadu_si256(from.cast()),
        (true, _) => {
            let (a, b) = (_mm256_loadu_ps(from.cast()), _mm256_loadu_ps(from.add(4).cast()));
            let lower = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0b10_00_10_00));
            let upper = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0b11_01_11_01));
            *lost = _mm256_or_si256(*lost, _mm256_xor_si256(upper, _mm256_srai_epi32(lower, 31)));
            _mm256_permute4x64_epi64(lower, 0b11_01_10_00)
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn store<S: Step>(to: *mut S::Out, a: __m256i, b: __m256i) {
    let is_signed = const { S::KEY.2.code() == code::INT };
    let halves = |both: __m256i| [_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)];
    let words = if is_signed { _mm256_packs_epi32(a, b) } else { _mm256_packus_epi32(a, b) };
    let words = _mm256_permute4x64_epi64(words, 0b11_01_10_00);
    match size_of::<S::Out>() {
        1 => {
            let [low, high] = halves(words);
            _mm_storeu_si128(
                to.cast(),
                if is_signed { _mm_packs_epi16(low, high) } else { _mm_packus_epi16(low, high) },
            )
        }
        2 => _mm256_storeu_si256(to.cast(), words),
        4 => to.cast::<[__m256i; 2]>().write_unaligned([a, b]),
        _ => {
            for (index, four) in [halves(a), halves(b)].as_flattened().iter().enumerate() {
                _mm256_storeu_si256(to.add(4 * index).cast(), _mm256_cvtepi32_epi64(*four));
            }
        }
    }
}
