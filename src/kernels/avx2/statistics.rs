use crate::kernels::statistics::{self, Errors, Lanes, Run, Sums};
use std::arch::x86_64::*;

#[target_feature(enable = "avx2,f16c,popcnt")]
pub unsafe fn sum_run(run: &Run, errors: &mut Errors) -> Sums {
    statistics::sum_run::<__m256d>(run, errors)
}

macro_rules! intrinsics {
    ($($name:ident: $intrinsic:expr),+) => {$(
        #[inline(always)]
        unsafe fn $name(self, other: Self) -> Self {
            $intrinsic(self, other)
        }
    )+};
}

impl Lanes for __m256d {
    intrinsics!(add: _mm256_add_pd, sub: _mm256_sub_pd, mul: _mm256_mul_pd, div: _mm256_div_pd, max: _mm256_max_pd);
    intrinsics!(and: _mm256_and_pd, or: _mm256_or_pd, xor: _mm256_xor_pd, clear: _mm256_andnot_pd);
    intrinsics!(above: _mm256_cmp_pd::<_CMP_GT_OQ>, equals: _mm256_cmp_pd::<_CMP_EQ_OQ>);
    intrinsics!(either_nan: _mm256_cmp_pd::<_CMP_UNORD_Q>);

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        _mm256_set1_pd(value)
    }

    #[inline(always)]
    unsafe fn load(values: *const u8) -> Self {
        _mm256_loadu_pd(values.cast())
    }

    #[inline(always)]
    unsafe fn load_f32(values: *const u8) -> Self {
        _mm256_cvtps_pd(_mm_loadu_ps(values.cast()))
    }

    #[inline(always)]
    unsafe fn store(self) -> [f64; 4] {
        std::mem::transmute(self)
    }

    #[inline(always)]
    unsafe fn unzip(self, next: Self) -> [Self; 2] {
        let (even, odd) = (_mm256_unpacklo_pd(self, next), _mm256_unpackhi_pd(self, next));
        [_mm256_permute4x64_pd(even, 0b11_01_10_00), _mm256_permute4x64_pd(odd, 0b11_01_10_00)]
    }

    #[inline(always)]
    unsafe fn upper_half(self) -> Self {
        _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(self), 32))
    }

    #[inline(always)]
    unsafe fn sqrt(self) -> Self {
        _mm256_sqrt_pd(self)
    }

    #[inline(always)]
    unsafe fn count(self) -> u64 {
        _mm256_movemask_pd(self).count_ones().into()
    }
}
