//! Any numeric cast, as a short chain of steps through a few wide types.

use super::elementwise::{Mode, Scalar};
use super::extremes::flip_of;
use super::isa::Isa;
use super::rows::{RowKernel, Rows};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::feature;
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
    stages: SmallVec<[Stage; 3]>,
    dtypes: (DType, DType),
    saturate: bool,
    isa: Isa,
    /// If a value then does not fit, the exact chain runs after all.
    speculates: bool,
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

    /// Both dtypes are held in whole bytes, so neither is encoded. Integers always clamp.
    #[inline]
    pub fn new(from: DType, to: DType, saturate: bool, isa: Isa) -> Result<Self> {
        feature::CONVERT.require()?;
        Self::check(from, to)?;
        // Whoever asks for clamping expects values that need it.
        Ok(Self::chained(from, to, saturate, isa, !(saturate && Self::can_overflow(from, to))))
    }

    /// From float32 to the nearest int8, where other casts truncate.
    pub fn to_nearest_int8(isa: Isa) -> Self {
        let mut cast = Self::chained(DType::FLOAT32, DType::FLOAT32, true, isa, false);
        cast.dtypes.1 = DType::INT8;
        assert!(cast.push(Mode::Nearest, DType::FLOAT32, DType::INT8));
        cast
    }

    fn chained(from: DType, to: DType, saturate: bool, isa: Isa, may_speculate: bool) -> Self {
        let mut cast = Self { stages: SmallVec::new(), dtypes: (from, to), saturate, isa, speculates: false };
        cast.add_steps(from.component(), to.component(), may_speculate);
        if from.is_complex() {
            cast.stages.iter_mut().for_each(|stage| stage.parts = 2);
        }
        match (from.is_complex(), to.is_complex(), to.bits()) {
            // The imaginary part is the upper half.
            (false, true, 32) => cast.add_steps(u16::DTYPE, u32::DTYPE, false),
            (false, true, 64) => cast.add_steps(u32::DTYPE, u64::DTYPE, false),
            (false, true, _) => cast.add_steps(u64::DTYPE, DType::COMPLEX128, false),
            (true, false, _) => cast.add_steps(u16::DTYPE, DType::BOOL, false),
            _ => {}
        }
        cast
    }

    pub fn steps(&self) -> usize {
        self.stages.len()
    }

    /// A cast of a dtype to itself has nothing to run.
    pub fn is_identity(&self) -> bool {
        self.stages.is_empty()
    }

    /// Returns false if a value did not fit and was clamped.
    #[inline]
    pub unsafe fn run(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        let adjoin = |rows: Rows, dtype: DType| rows.stride == (cols * dtype.whole_bytes()) as isize;
        let is_one_run = rows > 1 && adjoin(src, self.dtypes.0) && adjoin(dst, self.dtypes.1);
        let (rows, cols) = if is_one_run { (1, rows * cols) } else { (rows, cols) };
        let fits = match self.stages[..] {
            [only] => (only.kernel)(src, dst, rows, cols * only.parts),
            _ => self.run_in_chunks(src, dst, rows, cols),
        };
        fits || (self.speculates && self.run_exactly(src, dst, rows, cols))
    }

    /// What [`Self::run`] would return. It may write anything to `spare`, which has room for the result's rows.
    pub unsafe fn holds_all(&self, src: Rows, spare: Rows, rows: usize, cols: usize) -> bool {
        let size = self.dtypes.0.whole_bytes();
        let (runs, len) = if src.stride == (cols * size) as isize { (1, rows * cols) } else { (rows, cols) };
        let Some(flip) = flip_of(self.dtypes.0).filter(|_| len * size >= 1024) else {
            return self.run(src, spare, rows, cols);
        };
        let mut extremes = [0u64; 2];
        let extremes = Rows { start: extremes.as_mut_ptr().cast(), stride: 0 };
        (0..runs).all(|row| {
            self.isa.extremes[size.ilog2() as usize](src.row(row), len, flip, extremes.start);
            self.run(extremes, spare, 1, 2)
        })
    }

    #[cold]
    unsafe fn run_exactly(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        Self::chained(self.dtypes.0, self.dtypes.1, self.saturate, self.isa, false).run(src, dst, rows, cols)
    }

    unsafe fn run_in_chunks(&self, src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
        let mut between = MaybeUninit::<[[u64; CHUNK]; 2]>::uninit();
        let between = between.as_mut_ptr().cast::<[u64; CHUNK]>();
        let (chunk_cols, stages) = (cols.clamp(1, CHUNK), &self.stages[..]);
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

    /// Adds the step, if there is one.
    fn push(&mut self, mode: Mode, from: DType, to: DType) -> bool {
        let Some(kernel) = self.isa.casts().steps.get((mode, from, to)) else { return false };
        self.stages.push(Stage { kernel, parts: 1 });
        true
    }

    fn add_steps(&mut self, from: DType, to: DType, may_speculate: bool) {
        if from == to {
            return;
        }
        if may_speculate && self.push(Mode::Speculative, from, to) {
            self.speculates = true;
        } else if may_speculate && from == DType::INT64 && to.is_float() {
            // Before AVX-512, no vector instruction makes floats of 64-bit integers.
            self.add_steps(from, DType::INT32, may_speculate);
            self.add_steps(DType::INT32, to, may_speculate);
        } else if !(self.saturate && self.push(Mode::Saturating, from, to) || self.push(Mode::Exact, from, to)) {
            assert!(from != DType::FLOAT32 && to != DType::FLOAT32, "no step casts {from} to {to}");
            if !self.push(Mode::RoundToOdd, from, DType::FLOAT32) {
                self.add_steps(from, DType::FLOAT32, may_speculate);
            }
            self.add_steps(DType::FLOAT32, to, may_speculate);
        }
    }
}
