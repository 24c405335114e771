//! The steps that casts are built from. Each is a scalar function, inlined into a loop that vectorises.

use super::rows::{Rows, lookahead, prefetch};
use crate::dtype::small_float::SmallFloat;
use half::f16;
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::BitOr;

pub trait Step {
    type In: Copy;
    type Out: Copy;
    /// Zero if a value fitted. One as wide as the value gathers in a vector without being narrowed.
    type Misfit: Copy + Default + PartialEq + BitOr<Output = Self::Misfit>;

    fn apply(value: Self::In) -> (Self::Out, Self::Misfit);
}

#[inline(always)]
pub unsafe fn map_rows<S: Step>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    let mut fits = true;
    for row in 0..rows {
        let (from, to) = (src.row(row).cast::<S::In>(), dst.row(row).cast::<S::Out>());
        if cols == 16 {
            // A face row. The fixed length lets the compiler use whole vectors.
            let values = from.cast::<[S::In; 16]>().read_unaligned();
            fits &= map_row::<S>(values.as_ptr(), to, 16);
        } else {
            // Hiding the stride makes the compiler test each row for overlap. Its test of all rows at once fails, and
            // leaves the loop scalar, when they run backwards or interleave.
            fits &= map_row::<S>(black_box(from), black_box(to), cols);
        }
    }
    fits
}

#[inline(always)]
pub unsafe fn map_row<S: Step>(from: *const S::In, to: *mut S::Out, count: usize) -> bool {
    let mut misfits = S::Misfit::default();
    for i in 0..count {
        let (result, misfit) = S::apply(from.add(i).read_unaligned());
        to.add(i).write_unaligned(result);
        misfits = misfits | misfit;
    }
    misfits == S::Misfit::default()
}

/// Runs `sixteen` over each row. The last vector overlaps the one before it. Shorter rows take the scalar step,
/// and the result says whether their values fitted.
#[inline(always)]
pub unsafe fn by_sixteens<S: Step>(
    (src, dst): (Rows, Rows),
    rows: usize,
    cols: usize,
    mut sixteen: impl FnMut(*const S::In, *mut S::Out),
) -> bool {
    let (ahead, mut fits) = (lookahead(src.stride), true);
    for row in 0..rows {
        let (from, to) = (src.row(row).cast::<S::In>(), dst.row(row).cast::<S::Out>());
        if cols < 16 {
            fits &= map_row::<S>(from, to, cols);
            continue;
        }
        let mut col = 0;
        while col < cols - 16 {
            sixteen(from.add(col), to.add(col));
            col += 16;
        }
        prefetch(from, ahead);
        sixteen(from.add(cols - 16), to.add(cols - 16));
    }
    fits
}

/// An integer type as it is stored. The compiler narrows the `i128` arithmetic to what each pair needs.
pub trait Int: Copy {
    const MIN: i128;
    const MAX: i128;
    fn value(self) -> i128;
    fn store(value: i128) -> Self;
}

macro_rules! ints {
    ($($type:ty: $min:expr, $max:expr, |$stored:ident| $value:expr, |$wide:ident| $store:expr;)+) => {$(
        impl Int for $type {
            const MIN: i128 = $min as i128;
            const MAX: i128 = $max as i128;
            #[inline(always)]
            fn value(self) -> i128 {
                let $stored = self;
                $value as i128
            }
            #[inline(always)]
            fn store($wide: i128) -> Self {
                $store
            }
        }
    )+};
    ($($type:ty),+) => { ints!($($type: <$type>::MIN, <$type>::MAX, |stored| stored, |wide| wide as $type;)+); };
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Int4(u8);
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UInt4(u8);
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bool(u8);

ints!(i8, i16, i32, i64, u8, u16, u32, u64);
ints! {
    Int4: -8, 7, |stored| (stored.0 << 4) as i8 >> 4, |wide| Self(wide as u8 & 15);
    UInt4: 0, 15, |stored| stored.0 & 15, |wide| Self(wide as u8);
    Bool: 0, 1, |stored| stored.0 != 0, |wide| Self(wide as u8);
}

macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident $(<$($param:ident: $bound:path),+>)?: |$value:ident: $from:ty| -> $to:ty $body:block)+) => {$(
        $(#[$doc])*
        pub struct $name $(<$($param),+>(PhantomData<($($param,)+)>))?;
        impl $(<$($param: $bound),+>)? Step for $name $(<$($param),+>)? {
            type In = $from;
            type Out = $to;
            type Misfit = bool;
            #[inline(always)]
            fn apply($value: $from) -> ($to, bool) $body
        }
    )+};
}

/// Toward zero, clamped, with NaN as 0.
macro_rules! truncate {
    ($value:ident: $float:ty => $int:ty) => {{
        let (min, max) = (<$int>::MIN, <$int>::MAX);
        // `min - 1` may round to `min`, hence both comparisons.
        let fits = (($value > (min - 1) as $float) | ($value >= min as $float)) & ($value < (max + 1) as $float);
        let safe = if fits { $value } else { 0.0 };
        // SAFETY: `safe` truncates into the destination's range, which the type picked here covers.
        let exact = <$int>::store(unsafe {
            match max {
                ..=0x7FFF_FFFF => safe.to_int_unchecked::<i32>().into(),
                0x8000_0000..=0x7FFF_FFFF_FFFF_FFFF => safe.to_int_unchecked::<i64>().into(),
                _ => safe.to_int_unchecked::<u64>().into(),
            }
        });
        let clamped = if $value > 0.0 { <$int>::store(max) } else { <$int>::store(if $value < 0.0 { min } else { 0 }) };
        (if fits { exact } else { clamped }, !fits)
    }};
}

steps! {
    IntToInt<S: Int, D: Int>: |value: S| -> D {
        (D::store(value.value().max(D::MIN).min(D::MAX)), (value.value() < D::MIN) | (value.value() > D::MAX))
    }
    IntToBool<S: Int>: |value: S| -> u8 { ((value.value() != 0).into(), false) }
    IntToF32<S: Int>: |value: S| -> f32 { (value.value() as f32, false) }
    IntToF64<S: Int>: |value: S| -> f64 { (value.value() as f64, false) }
    /// Rounds to odd: the last bit records that bits were lost, so a later rounding is the only one.
    IntToOddF32<S: Int>: |value: S| -> f32 {
        if size_of::<S>() == 4 {
            // Keeping 17 bits and more is enough for what follows, and needs no count of zeros.
            let bits = value.value() as u32;
            let is_exact = if S::MIN < 0 { bits.wrapping_add(1 << 24) < 1 << 25 } else { bits < 1 << 24 };
            let odd = if is_exact { bits } else { (bits | ((bits & 0xFF) + 0xFF)) & !0xFF };
            return (if S::MIN < 0 { odd as i32 as f32 } else { odd as f32 }, false);
        }
        let magnitude = value.value().unsigned_abs() as u64;
        let lost = 40u32.saturating_sub(magnitude.leading_zeros());
        let sticky = u64::from(magnitude & ((1 << lost) - 1) != 0);
        let rounded = ((magnitude >> lost | sticky) << lost) as f32;
        (if value.value() < 0 { -rounded } else { rounded }, false)
    }
    /// Rounds to odd.
    F64ToOddF32: |value: f64| -> f32 {
        let nearest = value as f32;
        let (above, below) = (f64::from(nearest).abs() > value.abs(), f64::from(nearest).abs() < value.abs());
        (f32::from_bits((nearest.to_bits() - u32::from(above)) | u32::from(above | below)), false)
    }
    F32ToInt<D: Int>: |value: f32| -> D { truncate!(value: f32 => D) }
    F64ToInt<D: Int>: |value: f64| -> D { truncate!(value: f64 => D) }
    F32ToBool: |value: f32| -> u8 { ((value != 0.0).into(), false) }
    F64ToBool: |value: f64| -> u8 { ((value != 0.0).into(), false) }
    F32ToF64: |value: f32| -> f64 { (value.into(), false) }
    F64ToF32: |value: f64| -> f32 { (value as f32, false) }
    F16ToF32: |value: u16| -> f32 { (f16::from_bits(value).to_f32_const(), false) }
    F32ToF16: |value: f32| -> u16 { (f16::from_f32_const(value).to_bits(), false) }
    Bf16ToF32: |value: u16| -> u32 { (u32::from(value) << 16, false) }
    F32ToBf16: |value: f32| -> i16 {
        let bits = value.to_bits() as i32;
        let rounded = if value.is_nan() { bits | 0x40_0000 } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) };
        ((rounded >> 16) as i16, false)
    }
    /// Two packed elements of four bits, as a byte each.
    SplitNibbles: |pair: u8| -> u16 { (((u16::from(pair) | u16::from(pair) << 4) & 0x0F0F).to_le(), false) }
    RealToComplex128: |value: u64| -> [u64; 2] { ([value, 0], false) }
}

pub struct SmallToF32<const CODE: u8>;

impl<const CODE: u8> Step for SmallToF32<CODE> {
    type In = u8;
    type Out = f32;
    type Misfit = bool;

    #[inline(always)]
    fn apply(value: u8) -> (f32, bool) {
        let values = &const { SmallFloat::of_code(CODE).unwrap().values() };
        (values[usize::from(value)], false)
    }
}

/// bfloat16 holds every value of every small float.
pub struct SmallToBf16<const CODE: u8>;

impl<const CODE: u8> Step for SmallToBf16<CODE> {
    type In = u8;
    type Out = u16;
    type Misfit = bool;

    #[inline(always)]
    fn apply(value: u8) -> (u16, bool) {
        ((SmallToF32::<CODE>::apply(value).0.to_bits() >> 16) as u16, false)
    }
}

pub struct F32ToSmall<const CODE: u8, const SATURATE: bool>;

impl<const CODE: u8, const SATURATE: bool> Step for F32ToSmall<CODE, SATURATE> {
    type In = f32;
    type Out = u8;
    type Misfit = bool;

    #[inline(always)]
    fn apply(value: f32) -> (u8, bool) {
        (const { SmallFloat::of_code(CODE).unwrap() }.encode(value, SATURATE), false)
    }
}
