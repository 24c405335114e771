//! The two values that decide whether a cast holds all: finding them is quicker than the cast, and stores nothing.

use crate::dtype::{DType, code};

/// Of `count` signed integers, at least one: the greatest, and the one that is greatest once the bits of `flip` are inverted.
pub type ExtremesKernel = unsafe fn(values: *const u8, count: usize, flip: i64, out: *mut u8);

/// With this `flip`, the extremes of a dtype's bits are its greatest and its least value, or a NaN if there is one.
pub fn flip_of(dtype: DType) -> Option<i64> {
    let sign = 1 << (dtype.bits().min(64) - 1);
    match (dtype.code(), dtype.bits()) {
        (code::INT, 8..) => Some(!0),
        (code::UINT | code::FLOAT | code::BFLOAT, 8..) => Some(sign),
        _ => None,
    }
}

pub trait Signed: Copy + Ord + std::ops::BitXor<Output = Self> {
    fn low_bits(bits: i64) -> Self;
}

macro_rules! signed {
    ($($type:ty),+) => {$(
        impl Signed for $type {
            fn low_bits(bits: i64) -> Self {
                bits as Self
            }
        }
    )+};
}

signed!(i8, i16, i32, i64);

#[inline(always)]
pub unsafe fn extremes<T: Signed>(values: *const u8, count: usize, flip: i64, out: *mut u8) {
    let (values, flip) = (values.cast::<T>(), T::low_bits(flip));
    let (mut greatest, mut flipped) = (values.read_unaligned(), values.read_unaligned() ^ flip);
    for index in 0..count {
        let value = values.add(index).read_unaligned();
        (greatest, flipped) = (greatest.max(value), flipped.max(value ^ flip));
    }
    out.cast::<[T; 2]>().write_unaligned([greatest, flipped ^ flip]);
}
