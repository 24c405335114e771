//! The steps that casts are built from. Each is a scalar function, inlined into a loop that vectorises.

use super::rows::{Rows, lookahead, prefetch};
use crate::dtype::small_float::SmallFloat;
use crate::dtype::{DType, code};
use half::{bf16, f16};
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::BitOr;

/// What tells apart the steps between two dtypes.
#[derive(Clone, Copy)]
pub enum Mode {
    /// The cast itself. Integers clamp.
    Exact,
    /// A float that is too large becomes the largest finite one.
    Saturating,
    /// The last bit records that bits were lost, so a later rounding is the only one.
    RoundToOdd,
    /// A float becomes the nearest integer, and the even one at a tie. It clamps, and NaN gives 0.
    Nearest,
    /// Right only if it reports that every value fitted.
    Speculative,
}

impl Mode {
    pub const COUNT: usize = Self::Speculative as usize + 1;
}

/// A step's mode, and the dtypes that it reads and writes.
pub type StepKey = (Mode, DType, DType);

pub trait Step {
    const KEY: StepKey;
    type In: Copy;
    type Out: Copy;
    /// Zero if a value fitted. One as wide as the value gathers in a vector without being narrowed.
    type OutOfRange: Copy + Default + PartialEq + BitOr<Output = Self::OutOfRange>;

    fn apply(value: Self::In) -> (Self::Out, Self::OutOfRange);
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
    let mut out_of_range = S::OutOfRange::default();
    for i in 0..count {
        let (result, outside) = S::apply(from.add(i).read_unaligned());
        to.add(i).write_unaligned(result);
        out_of_range = out_of_range | outside;
    }
    out_of_range == S::OutOfRange::default()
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

/// The Rust type of a dtype.
pub trait Scalar: Copy {
    const DTYPE: DType;
}

macro_rules! scalars {
    ($($code:ident: $($type:ty = $bits:literal),+;)+) => {$($(
        impl Scalar for $type {
            const DTYPE: DType = DType::known(code::$code, $bits);
        }
    )+)+};
}

scalars! {
    INT: Int4 = 4, i8 = 8, i16 = 16, i32 = 32, i64 = 64;
    UINT: UInt4 = 4, u8 = 8, u16 = 16, u32 = 32, u64 = 64;
    FLOAT: f16 = 16, f32 = 32, f64 = 64;
    BFLOAT: bf16 = 16;
    COMPLEX: [u64; 2] = 128;
    BOOL: Bool = 8;
}

/// The small float with this dtype code, in a byte of its own.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Small<const CODE: u8>(u8);

impl<const CODE: u8> Small<CODE> {
    const FORMAT: &SmallFloat = SmallFloat::of_code(CODE).unwrap();
    const VALUES: &[f32; 256] = &Self::FORMAT.values();
}

impl<const CODE: u8> Scalar for Small<CODE> {
    const DTYPE: DType = DType::known(CODE, Self::FORMAT.bits);
}

/// An integer type as it is stored. The compiler narrows the `i128` arithmetic to what each pair needs.
pub trait Int: Scalar {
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

/// A step may be generic over types, in angle brackets, or over the code of a small float, in square ones.
macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident $(<$($param:ident: $bound:path),+>)? $([$code:ident])?
        = $mode:ident |$value:ident: $from:ty| -> $to:ty $body:block)+) => {$(
        $(#[$doc])*
        pub struct $name $(<$($param),+>(PhantomData<($($param,)+)>))? $(<const $code: u8>)?;
        impl $(<$($param: $bound),+>)? $(<const $code: u8>)? Step for $name $(<$($param),+>)? $(<$code>)? {
            const KEY: StepKey = (Mode::$mode, <$from>::DTYPE, <$to>::DTYPE);
            type In = $from;
            type Out = $to;
            type OutOfRange = bool;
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
    IntToInt<S: Int, D: Int> = Exact |value: S| -> D {
        (D::store(value.value().max(D::MIN).min(D::MAX)), (value.value() < D::MIN) | (value.value() > D::MAX))
    }
    IntToBool<S: Int> = Exact |value: S| -> Bool { (Bool((value.value() != 0).into()), false) }
    IntToF32<S: Int> = Exact |value: S| -> f32 { (value.value() as f32, false) }
    IntToF64<S: Int> = Exact |value: S| -> f64 { (value.value() as f64, false) }
    IntToOddF32<S: Int> = RoundToOdd |value: S| -> f32 {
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
    F64ToOddF32 = RoundToOdd |value: f64| -> f32 {
        let nearest = value as f32;
        let (above, below) = (f64::from(nearest).abs() > value.abs(), f64::from(nearest).abs() < value.abs());
        (f32::from_bits((nearest.to_bits() - u32::from(above)) | u32::from(above | below)), false)
    }
    F32ToInt<D: Int> = Exact |value: f32| -> D { truncate!(value: f32 => D) }
    F64ToInt<D: Int> = Exact |value: f64| -> D { truncate!(value: f64 => D) }
    F32ToNearestI8 = Nearest |value: f32| -> i8 {
        // The floats around 1.5 * 2^23 are the integers, so the sum is rounded to one, and has it in its last bits.
        let clamped = if value.is_nan() { 0.0 } else { value.clamp(-128.0, 127.0) };
        ((clamped + 12_582_912.0).to_bits() as i8, false)
    }
    F32ToBool = Exact |value: f32| -> Bool { (Bool((value != 0.0).into()), false) }
    F16ToBool = Exact |value: f16| -> Bool { (Bool((value.to_bits() << 1 != 0).into()), false) }
    Bf16ToBool = Exact |value: bf16| -> Bool { (Bool((value.to_bits() << 1 != 0).into()), false) }
    F64ToBool = Exact |value: f64| -> Bool { (Bool((value != 0.0).into()), false) }
    F32ToF64 = Exact |value: f32| -> f64 { (value.into(), false) }
    F64ToF32 = Exact |value: f64| -> f32 { (value as f32, false) }
    F16ToF32 = Exact |value: f16| -> f32 { (value.to_f32_const(), false) }
    F32ToF16 = Exact |value: f32| -> f16 { (f16::from_f32_const(value), false) }
    Bf16ToF32 = Exact |value: bf16| -> f32 { (f32::from_bits(u32::from(value.to_bits()) << 16), false) }
    F32ToBf16 = Exact |value: f32| -> bf16 {
        let bits = value.to_bits() as i32;
        let rounded = if value.is_nan() { bits | 0x40_0000 } else { bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) };
        (bf16::from_bits((rounded >> 16) as u16), false)
    }
    /// Two packed elements of four bits, as a byte each.
    SplitNibbles = Exact |pair: u8| -> u16 { (((u16::from(pair) | u16::from(pair) << 4) & 0x0F0F).to_le(), false) }
    RealToComplex128 = Exact |value: u64| -> [u64; 2] { ([value, 0], false) }
    SmallToF32[CODE] = Exact |value: Small<CODE>| -> f32 { (Small::<CODE>::VALUES[usize::from(value.0)], false) }
    /// bfloat16 holds every value of every small float.
    SmallToBf16[CODE] = Exact |value: Small<CODE>| -> bf16 {
        (bf16::from_bits((SmallToF32::apply(value).0.to_bits() >> 16) as u16), false)
    }
    F32ToSmall[CODE] = Exact |value: f32| -> Small<CODE> { (Small(Small::<CODE>::FORMAT.encode(value, false)), false) }
    F32ToFiniteSmall[CODE] = Saturating |value: f32| -> Small<CODE> {
        (Small(Small::<CODE>::FORMAT.encode(value, true)), false)
    }
}
