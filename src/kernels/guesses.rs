//! Quick steps for the values that most tensors hold. They clamp nothing: after a misfit, an exact chain runs instead.

use super::elementwise::{Int, Step};
use half::bf16;
use std::marker::PhantomData;
use std::ops::BitOr;

/// A guess from a float or an integer to an integer.
pub trait ToInteger: Step<Out: Int> {
    /// The least value of an integer source. `None` for a float.
    const LEAST: Option<i128>;
}

/// An integer's low bits.
pub struct Wrap<S, D>(PhantomData<(S, D)>);

impl<S: Int + Default + PartialEq + BitOr<Output = S>, D: Int> Step for Wrap<S, D> {
    type In = S;
    type Out = D;
    type Misfit = S;

    #[inline(always)]
    fn apply(value: S) -> (D, S) {
        // The values that both types hold are a power of two in number.
        let (least, most) = (S::MIN.max(D::MIN), S::MAX.min(D::MAX));
        (D::store(value.value()), S::store((value.value() - least) & !(most - least)))
    }
}

impl<S: Int + Default + PartialEq + BitOr<Output = S>, D: Int> ToInteger for Wrap<S, D> {
    const LEAST: Option<i128> = Some(S::MIN);
}

/// Toward zero through int32, the one integer that every instruction set converts vectors to.
pub struct Truncate<F, D>(PhantomData<(F, D)>);

macro_rules! truncations {
    ($($float:ty: $bits:ty),+) => {$(
        impl<D: Int> Step for Truncate<$float, D> {
            type In = $float;
            type Out = D;
            type Misfit = $bits;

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
    type In = u16;
    type Out = D;
    type Misfit = u32;

    #[inline(always)]
    fn apply(value: u16) -> (D, u32) {
        Truncate::<f32, D>::apply(f32::from_bits(u32::from(value) << 16))
    }
}

impl<F, D: Int> ToInteger for Truncate<F, D>
where
    Self: Step<Out = D>,
{
    const LEAST: Option<i128> = None;
}

/// For integers that float32 holds, so that they are rounded once.
pub struct IntToBf16<S>(PhantomData<S>);

impl<S: Int> Step for IntToBf16<S> {
    type In = S;
    type Out = i16;
    type Misfit = u32;

    #[inline(always)]
    fn apply(value: S) -> (i16, u32) {
        let whole = value.value() as i32;
        let bits = (whole as f32).to_bits() as i32;
        let misfit = if S::MIN < 0 { whole.wrapping_add(1 << 24) as u32 >> 25 } else { whole as u32 >> 24 };
        ((bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16) as i16, misfit)
    }
}
