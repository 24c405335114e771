//! Numerical comparison of two tensors of any dtypes and layouts, in one threaded pass.

mod moments;
mod tally;

pub use crate::kernels::statistics::Tolerance;
pub use tally::{Largest, Tally};

use crate::convert::{BlockReader, Cursor, Region, Scratch, Walk, pool};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::kernels::statistics::SumKernel;
use crate::kernels::{DefaultFloatMode, Isa, Rows};
use crate::tensor::Tensor;
use moments::{Exact, Moments};
use std::sync::{Arc, Mutex};
use tally::Value;

/// Moments are merged from at most this many parts, in a fixed order, so threads cannot change the result.
const MAX_PARTS: usize = 4096;
const RUN: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// Pearson's correlation of the finite pairs. If either side is constant: 1 without mismatches, else 0.
    pub pcc: f64,
    pub count: usize,
    pub tally: Tally,
}

pub fn compare(actual: &Arc<Tensor>, expected: &Arc<Tensor>, tolerance: Tolerance) -> Result<Comparison> {
    let (shape, other) = (actual.desc().shape(), expected.desc().shape());
    ensure!(shape == other, InvalidArgument, "actual has shape {shape:?}, but expected has {other:?}");
    for (name, value) in [("atol", tolerance.absolute), ("rtol", tolerance.relative)] {
        ensure!(
            value >= 0.0 && value.is_finite(),
            InvalidArgument,
            "{name} is {value}; it must be finite and not negative"
        );
    }
    let both = Tensor::sharing_downloads([actual, expected]);
    let tensors = [both[0].to_host()?, both[1].to_host()?];
    let _mode = DefaultFloatMode::enter();
    let regions = [Region::of(&tensors[0]), Region::of(&tensors[1])];
    let pass = Pass::new(&regions, tolerance)?;
    let capacity = pass.readers[0].capacity().min(pass.readers[1].capacity());
    let walk = Walk::new([&regions[0].map().indices(), regions[0].map(), regions[1].map()], capacity);

    let per_part = walk.tasks().div_ceil(MAX_PARTS).max(1);
    let parts: Vec<Mutex<[Moments; 2]>> = (0..walk.tasks().div_ceil(per_part)).map(|_| Mutex::default()).collect();
    let total = Mutex::new(Tally::default());
    pool::run(parts.len(), actual.desc().count().saturating_mul(8), |claimed| {
        let (scratch, mut tally) = ([Scratch::new()?, Scratch::new()?], Tally::default());
        for part in claimed {
            let mut moments = [Moments::default(); 2];
            for task in part * per_part..walk.tasks().min((part + 1) * per_part) {
                walk.for_each_block(task, |cursors, extent| {
                    // SAFETY: the walk stays inside both tensors and their readers' capacity.
                    let block = unsafe { pass.block(cursors, extent.rows, extent.cols, &scratch, &mut tally) };
                    merge(&mut moments, &block);
                });
            }
            *parts[part].lock().unwrap() = moments;
        }
        total.lock().unwrap().merge(&tally);
        Ok(())
    })?;

    let (tally, mut moments) = (total.into_inner().unwrap(), [Moments::default(); 2]);
    parts.into_iter().for_each(|part| merge(&mut moments, &part.into_inner().unwrap()));
    let [xx, yy, xy] = [0, 1, 2].map(|i| moments[0].products[i] + moments[1].products[i]);
    let pcc = match () {
        () if tally.absolute.index.is_none() && tally.mismatches() == 0 => 1.0,
        () if xx <= 0.0 || yy <= 0.0 => f64::from(u8::from(tally.mismatches() == 0)),
        () => (xy / xx.sqrt() / yy.sqrt()).clamp(-1.0, 1.0),
    };
    Ok(Comparison { pcc, count: actual.desc().count(), tally })
}

fn merge(moments: &mut [Moments; 2], other: &[Moments; 2]) {
    moments.iter_mut().zip(other).for_each(|(ours, theirs)| ours.merge(theirs));
}

/// The narrowest of a few types that holds every value of `dtype`.
fn exact_type(dtype: DType) -> Result<DType> {
    ensure!(dtype.is_numeric(), Unsupported, "{dtype} has no values to compare");
    Ok(match (dtype.code(), dtype.bits()) {
        (code::COMPLEX, _) => DType::COMPLEX128,
        (code::INT | code::UINT | code::FLOAT, 64) => dtype,
        (code::INT | code::UINT, 32) => DType::FLOAT64,
        _ => DType::FLOAT32,
    })
}

struct Pass {
    readers: [BlockReader; 2],
    dtypes: [DType; 2],
    /// The vector path, for two sides of one real float type.
    kernel: Option<SumKernel>,
    tolerance: Tolerance,
}

impl Pass {
    fn new(regions: &[Region; 2], tolerance: Tolerance) -> Result<Self> {
        let [a, b] = [0, 1].map(|side| exact_type(regions[side].store().element.dtype()));
        let (dtypes, kernel) = match [a?, b?] {
            [DType::FLOAT32, DType::FLOAT32] => ([DType::FLOAT32; 2], Some(Isa::current().summer::<f32>())),
            [DType::FLOAT32 | DType::FLOAT64, DType::FLOAT32 | DType::FLOAT64] => {
                ([DType::FLOAT64; 2], Some(Isa::current().summer::<f64>()))
            }
            dtypes => (dtypes, None),
        };
        let readers =
            [BlockReader::new(*regions[0].store(), dtypes[0])?, BlockReader::new(*regions[1].store(), dtypes[1])?];
        Ok(Self { readers, dtypes, kernel, tolerance })
    }

    /// # Safety
    /// `block` came from this side's reader, and holds that element.
    #[inline(always)]
    unsafe fn value(&self, side: usize, block: Rows, row: usize, col: usize) -> Value {
        let row = block.row(row);
        // SAFETY: the reader gave the block this dtype.
        let real = unsafe {
            match self.dtypes[side] {
                DType::FLOAT32 => f64::from(row.cast::<f32>().add(col).read_unaligned()).into(),
                DType::FLOAT64 => row.cast::<f64>().add(col).read_unaligned().into(),
                DType::INT64 => Exact::of_integer(row.cast::<i64>().add(col).read_unaligned().into()),
                DType::UINT64 => Exact::of_integer(row.cast::<u64>().add(col).read_unaligned().into()),
                _ => return row.cast::<[f64; 2]>().add(col).read_unaligned().map(Exact::from),
            }
        };
        [real, Exact::default()]
    }

    /// # Safety
    /// The block lies inside both tensors and within their readers' capacity.
    unsafe fn block(
        &self,
        [indices, cursors @ ..]: &[Cursor; 3],
        rows: usize,
        cols: usize,
        scratch: &[Scratch; 2],
        tally: &mut Tally,
    ) -> [Moments; 2] {
        // SAFETY: promised by the caller.
        let blocks =
            [0, 1].map(|side| unsafe { self.readers[side].read(&cursors[side], rows, cols, &scratch[side]).0 });
        let pair = |row, col| {
            let index = indices.moved(row, col).at.offset as usize;
            // SAFETY: only elements of the block are asked for.
            unsafe { (index, self.value(0, blocks[0], row, col), self.value(1, blocks[1], row, col)) }
        };
        let (first, actual, expected) = pair(0, 0);
        let pivots = [actual[0], expected[0]];
        let sum = |kernel: SumKernel, blocks, rows, cols| {
            // SAFETY: only parts of the block are summed, and the kernel is for the readers' dtype.
            unsafe { kernel(blocks, rows, cols, pivots.map(|pivot| pivot.nearest), self.tolerance) }
        };
        let vectorised = self.kernel.map(|kernel| (kernel, sum(kernel, blocks, rows, cols)));
        let Some((kernel, sums)) = vectorised.filter(|(_, sums)| sums.moments.iter().all(|sum| sum.is_finite())) else {
            return tally.add((0..rows).flat_map(|row| (0..cols).map(move |col| pair(row, col))), self.tolerance);
        };
        if !tally.add_unless_record(&sums, first) {
            // A new record needs its index. Find the short run that holds it, and take that one pair at a time.
            for (row, col) in (0..rows).flat_map(|row| (0..cols).step_by(RUN).map(move |col| (row, col))) {
                let (run, len) =
                    (blocks.map(|block| block.at(row, col * self.dtypes[0].whole_bytes())), RUN.min(cols - col));
                if !tally.add_unless_record(&sum(kernel, run, 1, len), pair(row, col).0) {
                    tally.add((col..col + len).map(|col| pair(row, col)), self.tolerance);
                }
            }
        }
        [Moments::of_sums(rows * cols, pivots, sums.moments), Moments::default()]
    }
}
