use crate::kernels::statistics::Lanes;
use std::arch::aarch64::*;

/// The first two lanes, and the last two.
#[derive(Clone, Copy)]
pub struct Pair(float64x2_t, float64x2_t);

#[inline(always)]
unsafe fn bits(lanes: float64x2_t) -> uint64x2_t {
    vreinterpretq_u64_f64(lanes)
}

#[inline(always)]
unsafe fn floats(lanes: uint64x2_t) -> float64x2_t {
    vreinterpretq_f64_u64(lanes)
}

macro_rules! halfwise {
    ($($name:ident: |$a:ident, $b:ident| $result:expr;)+) => {$(
        #[inline(always)]
        unsafe fn $name(self, other: Self) -> Self {
            let half = |$a, $b| $result;
            Self(half(self.0, other.0), half(self.1, other.1))
        }
    )+};
}

impl Lanes for Pair {
    halfwise! {
        add: |a, b| vaddq_f64(a, b);
        sub: |a, b| vsubq_f64(a, b);
        mul: |a, b| vmulq_f64(a, b);
        div: |a, b| vdivq_f64(a, b);
        max: |a, b| vbslq_f64(vcgtq_f64(a, b), a, b);
        and: |a, b| floats(vandq_u64(bits(a), bits(b)));
        or: |a, b| floats(vorrq_u64(bits(a), bits(b)));
        xor: |a, b| floats(veorq_u64(bits(a), bits(b)));
        clear: |a, b| floats(vbicq_u64(bits(b), bits(a)));
        above: |a, b| floats(vcgtq_f64(a, b));
        equals: |a, b| floats(vceqq_f64(a, b));
        either_nan: |a, b| floats(vceqzq_u64(vandq_u64(vceqq_f64(a, a), vceqq_f64(b, b))));
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        Self(vdupq_n_f64(value), vdupq_n_f64(value))
    }

    #[inline(always)]
    unsafe fn load(values: *const u8) -> Self {
        let [first, last] = values.cast::<[float64x2_t; 2]>().read_unaligned();
        Self(first, last)
    }

    #[inline(always)]
    unsafe fn load_f32(values: *const u8) -> Self {
        let narrow = values.cast::<float32x4_t>().read_unaligned();
        Self(vcvt_f64_f32(vget_low_f32(narrow)), vcvt_high_f64_f32(narrow))
    }

    #[inline(always)]
    unsafe fn store(self) -> [f64; 4] {
        std::mem::transmute([self.0, self.1])
    }

    #[inline(always)]
    unsafe fn unzip(self, next: Self) -> [Self; 2] {
        [
            Self(vuzp1q_f64(self.0, self.1), vuzp1q_f64(next.0, next.1)),
            Self(vuzp2q_f64(self.0, self.1), vuzp2q_f64(next.0, next.1)),
        ]
    }

    #[inline(always)]
    unsafe fn upper_half(self) -> Self {
        Self(floats(vshrq_n_u64::<32>(bits(self.0))), floats(vshrq_n_u64::<32>(bits(self.1))))
    }

    #[inline(always)]
    unsafe fn sqrt(self) -> Self {
        Self(vsqrtq_f64(self.0), vsqrtq_f64(self.1))
    }

    #[inline(always)]
    unsafe fn count(self) -> u64 {
        vaddvq_u64(vaddq_u64(bits(self.0), bits(self.1))).wrapping_neg()
    }
}
