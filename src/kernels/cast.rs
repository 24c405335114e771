//! Any numeric cast, as a short chain of steps through a few wide types.

use super::elementwise::*;
use super::guesses::{IntToBf16, ToInteger, Truncate, Wrap};
use super::isa::{Isa, with_set};
use super::rows::{RowKernel, Rows};
use super::set::KernelSet;
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use half::bf16;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// The elements that pass between two stages at a time. None takes more than eight bytes there.
const CHUNK: usize = 512;

#[derive(Clone, Copy)]
struct Stage {
    kernel: RowKernel,
    /// 2 where the kernel sees the halves of complex numbers.
    parts: usize,
}

#[derive(Clone)]
pub struct Cast {
    chain: Chain,
    dtypes: (DType, DType),
}

/// Runs `$body` with `$int` as the Rust type of an integer or bool dtype.
macro_rules! with_int {
    ($dtype:expr, $int:ident => $body:expr) => {
        with_int!($dtype, $int => $body, (code::INT, 4) Int4, (code::INT, 8) i8, (code::INT, 16) i16,
            (code::INT, 32) i32, (code::INT, 64) i64, (code::UINT, 4) UInt4, (code::UINT, 8) u8, (code::UINT, 16) u16,
            (code::UINT, 32) u32, (code::UINT, 64) u64, (code::BOOL, 8) Bool)
    };
    ($dtype:expr, $int:ident => $body:expr, $($pattern:tt $type:ty),+) => {
        match ($dtype.code(), $dtype.bits()) {
            $($pattern => { type $int = $type; $body })+
            _ => unreachable!("{} is not an integer", $dtype),
        }
    };
}

/// The same for the integers of whole bytes.
macro_rules! with_whole_int {
    ($dtype:expr, $int:ident => $body:expr) => {
        with_int!($dtype, $int => $body, (code::INT, 8) i8, (code::INT, 16) i16, (code::INT, 32) i32, (code::INT, 64) i64,
            (code::UINT, 8) u8, (code::UINT, 16) u16, (code::UINT, 32) u32, (code::UINT, 64) u64)
    };
}

/// Runs `$body` with `$code` as the constant code of a small float dtype.
macro_rules! with_small_float {
    ($dtype:expr, $code:ident => $body:expr) => { with_small_float!($dtype, $code => $body, 7 8 9 10 11 12 13 14 15 16 17) };
    ($dtype:expr, $code:ident => $body:expr, $($value:literal)+) => {
        match $dtype.code() {
            $($value => { const $code: u8 = $value; $body })+
            _ => unreachable!("{} is not a small float", $dtype),
        }
    };
}

impl Cast {
    pub fn check(from: DType, to: DType) -> Result<()> {
        if from != to {
            for dtype in [from, to] {
                let hint = if dtype.lane().is_numeric() { ", but a view of its lanes can be cast" } else { "" };
                ensure!(
                    dtype.is_numeric(),
                    Unsupported,
                    "cannot cast {from} to {to}: {dtype} can only be copied{hint}"
                );
            }
            let loses_imaginary = from.is_complex() && !to.is_complex() && to != DType::BOOL;
            ensure!(!loses_imaginary, Unsupported, "cannot cast {from} to {to}: it would drop the imaginary part");
        }
        Ok(())
    }

    /// Whether some value of `from` might not fit `to`.
    pub fn can_overflow(from: DType, to: DType) -> bool {
        let signed = |dtype: DType| dtype.code() == code::INT;
        let widens = from.is_integer() && signed(from) <= signed(to) && from.bits() < to.bits();
        to.is_integer() && from != to && from != DType::BOOL && !widens
    }

    /// Both dtypes are held in whole bytes, so neither is a block float. Integers always clamp.
    #[inline]
    pub fn new(from: DType, to: DType, saturate: bool, isa: Isa) -> Result<Self> {
        Self::check(from, to)?;
        // Whoever asks for clamping expects values that need it.
        Ok(Self::chained(from, to, saturate, isa, !(saturate && Self::can_overflow(from, to))))
    }

    fn chained(from: DType, to: DType, saturate: bool, isa: Isa, may_guess: bool) -> Self {
        let parts = if from.is_complex() { 2 } else { 1 };
        let mut chain = Chain { stages: SmallVec::new(), parts, saturate, isa, may_guess, has_guessed: false };
        chain.real(from.component(), to.component());
        chain.parts = 1;
        match (from.is_complex(), to.is_complex(), to.bits()) {
            // The imaginary part is the upper half.
            (false, true, 32) => chain.push::<IntToInt<u16, u32>>(),
            (false, true, 64) => chain.push::<IntToInt<u32, u64>>(),
            (false, true, _) => chain.push::<RealToComplex128>(),
            (true, false, _) => chain.push::<IntToBool<u16>>(),
            _ => {}
        }
        Self { chain, dtypes: (from, to) }
    }

    pub fn steps(&self) -> usize {
        self.chain.stages.len()
    }

    /// A cast of a dtype to itself has nothing to run.
    pub fn is_identity(&self) -> bool {
        self.chain.stages.is_empty()
    }

    /// Returns false if a value did not fit and was clamped.
    #[inline]
    pub unsafe fn run(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        let adjoin = |rows: Rows, dtype: DType| rows.stride == (cols * dtype.whole_bytes()) as isize;
        let is_one_run = rows > 1 && adjoin(src, self.dtypes.0) && adjoin(dst, self.dtypes.1);
        let (rows, cols) = if is_one_run { (1, rows * cols) } else { (rows, cols) };
        let fits = match self.chain.stages[..] {
            [only] => (only.kernel)(src, dst, rows, cols * only.parts),
            _ => self.run_in_chunks(src, dst, rows, cols),
        };
        fits || (self.chain.has_guessed && self.run_exactly(src, dst, rows, cols))
    }

    #[cold]
    unsafe fn run_exactly(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        Self::chained(self.dtypes.0, self.dtypes.1, self.chain.saturate, self.chain.isa, false)
            .run(src, dst, rows, cols)
    }

    unsafe fn run_in_chunks(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        let mut between = MaybeUninit::<[[u64; CHUNK]; 2]>::uninit();
        let between = between.as_mut_ptr().cast::<[u64; CHUNK]>();
        let (chunk_cols, stages) = (cols.clamp(1, CHUNK), &self.chain.stages[..]);
        let mut fits = true;
        for row in (0..rows).step_by(CHUNK / chunk_cols) {
            for col in (0..cols).step_by(chunk_cols) {
                let (height, width) = ((CHUNK / chunk_cols).min(rows - row), chunk_cols.min(cols - col));
                let mut from = src.at(row, col * self.dtypes.0.whole_bytes());
                for (index, stage) in stages.iter().enumerate() {
                    let to = if index + 1 == stages.len() {
                        dst.at(row, col * self.dtypes.1.whole_bytes())
                    } else {
                        Rows { start: between.add(index % 2).cast(), stride: width as isize * 8 }
                    };
                    fits &= (stage.kernel)(from, to, height, width * stage.parts);
                    from = to;
                }
            }
        }
        fits
    }
}

#[derive(Clone)]
struct Chain {
    stages: SmallVec<[Stage; 3]>,
    parts: usize,
    saturate: bool,
    isa: Isa,
    may_guess: bool,
    has_guessed: bool,
}

impl Chain {
    fn push<S: Step>(&mut self) {
        self.push_kernel(with_set!(self.isa, set => set.step::<S>()));
    }

    /// A step that is right for the values that most tensors hold. Where one does not fit, the exact chain runs after all.
    fn push_guess(&mut self, kernel: RowKernel) {
        self.push_kernel(kernel);
        self.has_guessed = true;
    }

    fn guess<S: ToInteger>(&mut self) {
        self.push_guess(with_set!(self.isa, set => set.to_integer::<S>()));
    }

    /// Whether this is an integer that a guess may read or write.
    fn guesses(&self, dtype: DType) -> bool {
        self.may_guess && dtype.is_integer() && dtype.bits() >= 8
    }

    fn push_kernel(&mut self, kernel: RowKernel) {
        self.stages.push(Stage { kernel, parts: self.parts });
    }

    fn real(&mut self, from: DType, to: DType) {
        match (from, to) {
            _ if from == to => {}
            (DType::FLOAT64, DType::FLOAT32) => self.push::<F64ToF32>(),
            (DType::FLOAT64, DType::BOOL) => self.push::<F64ToBool>(),
            (DType::FLOAT64, _) if self.guesses(to) => with_whole_int!(to, D => self.guess::<Truncate<f64, D>>()),
            (DType::FLOAT64, _) if to.is_integer() => with_int!(to, D => self.push::<F64ToInt<D>>()),
            (DType::FLOAT64, _) => {
                self.push::<F64ToOddF32>();
                self.narrow_f32(to);
            }
            // Before AVX-512, no vector instruction makes floats of 64-bit integers.
            (DType::INT64, _) if self.may_guess && !to.is_integer() && to != DType::BOOL => {
                self.guess::<Wrap<i64, i32>>();
                self.integer::<i32>(to);
            }
            _ if self.guesses(from) && self.guesses(to) && Cast::can_overflow(from, to) => {
                with_whole_int!(from, S => with_whole_int!(to, D => self.guess::<Wrap<S, D>>()))
            }
            _ if from.is_integer() || from == DType::BOOL => with_int!(from, S => self.integer::<S>(to)),
            (DType::BFLOAT16, _) if self.guesses(to) => with_whole_int!(to, D => self.guess::<Truncate<bf16, D>>()),
            (_, DType::BFLOAT16) if from.fits_bfloat16() => {
                with_small_float!(from, CODE => self.push_kernel(with_set!(self.isa, set => set.small_to_bf16::<CODE>())))
            }
            _ => {
                self.widen_to_f32(from);
                self.narrow_f32(to);
            }
        }
    }

    fn integer<S: Int>(&mut self, to: DType) {
        match to {
            DType::BOOL => self.push::<IntToBool<S>>(),
            DType::FLOAT32 => self.push::<IntToF32<S>>(),
            DType::FLOAT64 => self.push::<IntToF64<S>>(),
            DType::BFLOAT16 if self.may_guess && size_of::<S>() <= 4 => {
                self.push_guess(with_set!(self.isa, set => set.step::<IntToBf16<S>>()))
            }
            _ if to.is_integer() => with_int!(to, D => self.push::<IntToInt<S, D>>()),
            _ => {
                if size_of::<S>() >= 4 {
                    self.push::<IntToOddF32<S>>()
                } else {
                    self.push::<IntToF32<S>>()
                }
                self.narrow_f32(to);
            }
        }
    }

    fn widen_to_f32(&mut self, from: DType) {
        match from {
            DType::FLOAT32 => {}
            DType::FLOAT16 => self.push_kernel(with_set!(self.isa, set => set.f16_to_f32())),
            DType::BFLOAT16 => self.push_kernel(with_set!(self.isa, set => set.bf16_to_f32())),
            _ => {
                with_small_float!(from, CODE => self.push_kernel(with_set!(self.isa, set => set.small_to_f32::<CODE>())))
            }
        }
    }

    fn narrow_f32(&mut self, to: DType) {
        match to {
            DType::FLOAT32 => {}
            DType::FLOAT64 => self.push::<F32ToF64>(),
            DType::FLOAT16 => self.push_kernel(with_set!(self.isa, set => set.f32_to_f16())),
            DType::BFLOAT16 => self.push_kernel(with_set!(self.isa, set => set.f32_to_bf16())),
            DType::BOOL => self.push::<F32ToBool>(),
            _ if self.guesses(to) => with_whole_int!(to, D => self.guess::<Truncate<f32, D>>()),
            _ if to.is_integer() => with_int!(to, D => self.push::<F32ToInt<D>>()),
            _ if self.saturate => with_small_float!(to, CODE => self.push::<F32ToSmall<CODE, true>>()),
            _ => with_small_float!(to, CODE => self.push::<F32ToSmall<CODE, false>>()),
        }
    }
}
