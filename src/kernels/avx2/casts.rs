use crate::dtype::DType;
use crate::dtype::small_float::SmallFloat;
use crate::kernels::arithmetic::{self, Runs};
use crate::kernels::elementwise::{self, Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16, Mode, Step, StepKey, by_sixteens};
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;

/// Whether a step needs [`map_rows`]. Each costs about a kilobyte, and nearly all gain 1.2 times or more in the cache.
pub const fn gains((mode, from, to): StepKey) -> bool {
    match (mode, from, to) {
        // These have kernels of their own.
        (_, DType::FLOAT16 | DType::BFLOAT16, DType::FLOAT32) => false,
        (_, DType::FLOAT32, DType::FLOAT16 | DType::BFLOAT16) => false,
        (Mode::Nearest, ..) => false,
        // This is slower in vectors.
        (Mode::Exact, DType::UINT64, DType::FLOAT32) => false,
        // A lookup in a table stays scalar.
        _ => SmallFloat::of_code(from.code()).is_none(),
    }
}

/// The portable loop, compiled for wider vectors.
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn map_rows<S: Step>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    elementwise::map_rows::<S>(src, dst, rows, cols)
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn by_runs<const OPERATION: u8>(values: Rows, operands: Rows, rows: usize, cols: usize, runs: Runs) {
    arithmetic::by_runs::<OPERATION>(values, operands, rows, cols, runs)
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn f32_to_bf16(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let round = |values: __m256| {
        let bits = _mm256_castps_si256(values);
        let odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
        let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
        let nan = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
        _mm256_srli_epi32(_mm256_blendv_epi8(rounded, _mm256_or_si256(bits, _mm256_set1_epi32(0x40_0000)), nan), 16)
    };
    by_sixteens::<F32ToBf16>((src, dst), rows, cols, |from, to| {
        let packed = _mm256_packus_epi32(round(_mm256_loadu_ps(from)), round(_mm256_loadu_ps(from.add(8))));
        _mm256_storeu_si256(to.cast(), _mm256_permute4x64_epi64(packed, 0b11_01_10_00));
    })
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn bf16_to_f32(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<Bf16ToF32>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            let wide = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.add(half).cast()));
            _mm256_storeu_si256(to.add(half).cast(), _mm256_slli_epi32(wide, 16));
        }
    })
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn f32_to_f16(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<F32ToF16>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            let narrow = _mm256_cvtps_ph(_mm256_loadu_ps(from.add(half)), _MM_FROUND_TO_NEAREST_INT);
            _mm_storeu_si128(to.add(half).cast(), narrow);
        }
    })
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn f16_to_f32(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<F16ToF32>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            _mm256_storeu_ps(to.add(half), _mm256_cvtph_ps(_mm_loadu_si128(from.add(half).cast())));
        }
    })
}
