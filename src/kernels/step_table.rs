//! Lists the steps of casts, and holds a kernel set's function for each.

use super::elementwise::*;
use super::rows::RowKernel;
use super::speculative_cast::{IntToBf16, Truncate, Wrap};
use crate::dtype::{DType, code};
use half::bf16;

/// Repeats `$body` with `$name` as each of the types.
macro_rules! for_types {
    ($name:ident in WholeInts $(+ $more:ident)* => $body:expr) => {
        for_types!($name in [i8, i16, i32, i64, u8, u16, u32, u64 $(, $more)*] => $body)
    };
    ($name:ident in [$($type:ty),+] => $body:expr) => {{ $({ type $name = $type; $body; })+ }};
}

/// Repeats `$body` with `$name` as the constant code of each small float.
macro_rules! for_small_floats {
    ($name:ident => $body:expr) => { for_small_floats!($name => $body, 7 8 9 10 11 12 13 14 15 16 17) };
    ($name:ident => $body:expr, $($code:literal)+) => {{ $({ const $name: u8 = $code; $body; })+ }};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use for_small_floats;

/// How a kernel set makes kernels that are generic over the step.
pub trait StepKernels {
    /// `None` keeps the kernel that the table has, and adds no code to the library.
    fn kernel<S: Step>() -> Option<RowKernel>;
}

const DTYPES: usize = place(DType::FLOAT4) + 1;

/// A number for each dtype that can be cast. The first three codes have widths from 4 to 64 bits.
const fn place(dtype: DType) -> usize {
    match dtype.code() {
        ..=code::FLOAT => 5 * dtype.code() as usize + dtype.bits().ilog2() as usize - 2,
        code => 15 + (code - code::BFLOAT) as usize,
    }
}

const fn slot((mode, from, to): StepKey) -> usize {
    (place(from) * DTYPES + place(to)) * Mode::COUNT + mode as usize
}

const fn always_fits<S: Int, D: Int>() -> bool {
    D::MIN <= S::MIN && S::MAX <= D::MAX
}

#[derive(Clone)]
pub struct StepTable(Box<[Option<RowKernel>; DTYPES * DTYPES * Mode::COUNT]>);

impl StepTable {
    pub fn empty() -> Self {
        Self(vec![None; DTYPES * DTYPES * Mode::COUNT].try_into().unwrap())
    }

    #[inline]
    pub fn get(&self, key: StepKey) -> Option<RowKernel> {
        self.0[slot(key)]
    }

    pub fn set<S: Step>(&mut self, kernel: RowKernel) {
        self.0[const { slot(S::KEY) }] = Some(kernel);
    }

    fn offer<K: StepKernels, S: Step>(&mut self) {
        if let Some(kernel) = K::kernel::<S>() {
            self.set::<S>(kernel);
        }
    }

    /// Takes `K`'s kernel for each step. A cast that has no step of its own goes through float32.
    pub fn with<K: StepKernels>(mut self) -> Self {
        for_types!(S in WholeInts + Int4 + UInt4 + Bool => {
            for_types!(D in WholeInts + Int4 + UInt4 => if const { place(S::DTYPE) != place(D::DTYPE) } {
                self.offer::<K, IntToInt<S, D>>()
            });
            for_types!(T in [IntToF32<S>, IntToF64<S>] => self.offer::<K, T>());
            if const { size_of::<S>() >= 4 } {
                self.offer::<K, IntToOddF32<S>>()
            }
            if const { size_of::<S>() <= 4 } {
                self.offer::<K, IntToBf16<S>>()
            }
        });
        for_types!(I in WholeInts + Int4 + UInt4 => {
            for_types!(T in [IntToBool<I>, F32ToInt<I>, F64ToInt<I>] => self.offer::<K, T>())
        });
        for_types!(D in WholeInts => {
            for_types!(F in [bf16, f32, f64] => self.offer::<K, Truncate<F, D>>());
            for_types!(S in WholeInts => if const { !always_fits::<S, D>() } {
                self.offer::<K, Wrap<S, D>>()
            });
        });
        for_small_floats!(CODE => {
            for_types!(T in [SmallToF32<CODE>, SmallToBf16<CODE>] => self.offer::<K, T>());
            for_types!(T in [F32ToSmall<CODE>, F32ToFiniteSmall<CODE>] => self.offer::<K, T>());
        });
        for_types!(T in [F16ToF32, Bf16ToF32, F32ToF16, F32ToBf16, F32ToF64] => self.offer::<K, T>());
        self.offer::<K, F32ToNearestI8>();
        for_types!(T in [F64ToF32, F64ToOddF32, RealToComplex128] => self.offer::<K, T>());
        for_types!(T in [F16ToBool, Bf16ToBool, F32ToBool, F64ToBool] => self.offer::<K, T>());
        self
    }
}
