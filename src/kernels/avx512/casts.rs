//! Casts that narrow, which in AVX2 take several shuffles for each vector.

use super::bytes::{bytes, map_groups, pick};
use crate::dtype::{DType, code};
use crate::kernels::elementwise::{Mode, Step, StepKey};
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;

/// `vcvtne2ps2bf16` would flush subnormals.
#[target_feature(enable = "avx512vbmi,bmi2")]
pub unsafe fn f32_to_bf16(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let splat = |value: i32| _mm512_set1_epi32(value);
    let round = |bits: __m512i| {
        let (values, to_even) = (_mm512_castsi512_ps(bits), _mm512_add_epi32(bits, splat(0x7FFF)));
        let rounded = _mm512_mask_add_epi32(to_even, _mm512_test_epi32_mask(bits, splat(1 << 16)), bits, splat(0x8000));
        _mm512_mask_or_epi32(rounded, _mm512_cmpunord_ps_mask(values, values), bits, splat(0x40_0000))
    };
    map_groups::<4, 2>((src, dst), rows, cols, |[a, b, ..]| {
        [_mm512_permutex2var_epi8(round(a), bytes!(at => at / 2 * 4 + 2 + at % 2), round(b)); 4]
    });
    true
}

#[target_feature(enable = "avx512vbmi,bmi2")]
pub unsafe fn f64_to_f32<const TO_ODD: bool>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let round = |bits: __m512i| {
        let wide = _mm512_castsi512_pd(bits);
        if !TO_ODD {
            return (_mm256_castps_si256(_mm512_cvtpd_ps(wide)), 0);
        }
        let narrow = _mm512_cvt_roundpd_ps(wide, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
        (_mm256_castps_si256(narrow), _mm512_cmp_pd_mask(wide, _mm512_cvtps_pd(narrow), _CMP_NEQ_OQ))
    };
    map_groups::<8, 4>((src, dst), rows, cols, |[a, b, ..]| {
        let ((low, low_lost), (high, high_lost)) = (round(a), round(b));
        let both = _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
        [_mm512_mask_or_epi32(both, u16::from_le_bytes([low_lost, high_lost]), both, _mm512_set1_epi32(1)); 4]
    });
    true
}

/// Whether a step takes an integer or a float32 to a narrower integer, on the guess that it fits.
pub const fn narrows((mode, from, to): StepKey) -> bool {
    let is_source = from.is_integer() || matches!(from, DType::FLOAT32);
    matches!(mode, Mode::Speculative) && is_source && to.is_integer() && to.bits() < from.bits()
}

pub unsafe fn narrow<S: Step>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    // Both dtypes hold `2^bits` values from `least` on.
    let (least, bits) = const {
        let (_, from, to) = S::KEY;
        match (from.code() != code::UINT, to.code() == code::INT) {
            (true, true) => (-1 << (to.bits() - 1), to.bits()),
            (false, true) => (0, to.bits() - 1),
            (_, false) => (0, to.bits()),
        }
    };
    let kernel = match const { (S::KEY.1.is_integer(), size_of::<S::In>(), size_of::<S::Out>()) } {
        (false, _, 1) => low_bytes::<4, 1, true>,
        (false, _, _) => low_bytes::<4, 2, true>,
        (true, 2, _) => low_bytes::<2, 1, false>,
        (true, 4, 1) => low_bytes::<4, 1, false>,
        (true, 4, _) => low_bytes::<4, 2, false>,
        (true, _, 1) => low_bytes::<8, 1, false>,
        (true, _, 2) => low_bytes::<8, 2, false>,
        (true, _, _) => low_bytes::<8, 4, false>,
    };
    kernel((src, dst), rows, cols, least, -1 << bits)
}

/// Returns whether no value, less `least`, has a bit of `too_high`. A float that int32 cannot hold becomes its least value.
#[inline(never)]
#[target_feature(enable = "avx512vbmi,bmi2")]
unsafe fn low_bytes<const IN: usize, const OUT: usize, const IS_FLOAT: bool>(
    ends: (Rows, Rows),
    rows: usize,
    cols: usize,
    least: i64,
    too_high: i64,
) -> bool {
    let splat = |value: i64| match IN {
        2 => _mm512_set1_epi16(value as i16),
        4 => _mm512_set1_epi32(value as i32),
        _ => _mm512_set1_epi64(value),
    };
    let (least, mut seen) = (splat(least), _mm512_setzero_si512());
    map_groups::<IN, OUT>(ends, rows, cols, |mut vectors| {
        for vector in vectors.iter_mut().take(IN / OUT) {
            if IS_FLOAT {
                *vector = _mm512_cvttps_epi32(_mm512_castsi512_ps(*vector));
            }
            let above_least = match IN {
                2 => _mm512_sub_epi16(*vector, least),
                4 => _mm512_sub_epi32(*vector, least),
                _ => _mm512_sub_epi64(*vector, least),
            };
            seen = _mm512_or_si512(seen, above_least);
        }
        [pick(vectors, IN / OUT, bytes!(at => at / OUT * IN + at % OUT)); 4]
    });
    _mm512_test_epi64_mask(seen, splat(too_high)) == 0
}
