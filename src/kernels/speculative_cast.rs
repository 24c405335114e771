//! Quick steps for the values that most tensors hold. They clamp nothing: if a value is out of range, an exact chain runs instead.

use super::elementwise::{Int, Mode, Scalar, Step, StepKey};
use half::bf16;
use std::marker::PhantomData;
use std::ops::BitOr;

/// An integer's low bits.
pub struct Wrap<S, D>(PhantomData<(S, D)>);

impl<S: Int + Default + PartialEq + BitOr<Output = S>, D: Int> Step for Wrap<S, D> {
    const KEY: StepKey = (Mode::Speculative, S::DTYPE, D::DTYPE);
    type In = S;
    type Out = D;
    type OutOfRange = S;

    #[inline(always)]
    fn apply(value: S) -> (D, S) {
        // The values that both types hold are a power of two in number.
        let (least, most) = (S::MIN.max(D::MIN), S::MAX.min(D::MAX));
        (D::store(value.value()), S::store((value.value() - least) & !(most - least)))
    }
}

/// Toward zero through int32, the one integer that every instruction set converts vectors to.
pub struct Truncate<F, D>(PhantomData<(F, D)>);

macro_rules! truncations {
    ($($float:ty: $bits:ty),+) => {$(
        impl<D: Int> Step for Truncate<$float, D> {
            const KEY: StepKey = (Mode::Speculative, <$float>::DTYPE, D::DTYPE);
            type In = $float;
            type Out = D;
            type OutOfRange = $bits;

            #[inline(always)]
            fn apply(value: $float) -> (D, $bits) {
                // Any float holds these bounds exactly.
                let (below, above) = ((D::MIN - 1).max(-1 << 31) as $float, (D::MAX + 1).min(1 << 31) as $float);
                let kept = value.to_bits() & <$bits>::from((value > below) & (value < above)).wrapping_neg();
                // SAFETY: it lies between the bounds, or is zero.
                let whole = unsafe { <$float>::from_bits(kept).to_int_unchecked::<i32>() };
                (D::store(whole.into()), kept ^ value.to_bits())
            }
        }
    )+};
}

truncations!(f32: u32, f64: u64);

impl<D: Int> Step for Truncate<bf16, D> {
    const KEY: StepKey = (Mode::Speculative, bf16::DTYPE, D::DTYPE);
    type In = u16;
    type Out = D;
    type OutOfRange = u32;

    #[inline(always)]
    fn apply(value: u16) -> (D, u32) {
        Truncate::<f32, D>::apply(f32::from_bits(u32::from(value) << 16))
    }
}

/// For integers that float32 holds, so that they are rounded once.
pub struct IntToBf16<S>(PhantomData<S>);

impl<S: Int> Step for IntToBf16<S> {
    const KEY: StepKey = (Mode::Speculative, S::DTYPE, bf16::DTYPE);
    type In = S;
    type Out = i16;
    type OutOfRange = u32;

    #[inline(always)]
    fn apply(value: S) -> (i16, u32) {
        let whole = value.value() as i32;
        let bits = (whole as f32).to_bits() as i32;
        let out_of_range = if S::MIN < 0 { whole.wrapping_add(1 << 24) as u32 >> 25 } else { whole as u32 >> 24 };
        ((bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16) as i16, out_of_range)
    }
}
