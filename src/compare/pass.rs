//! The one threaded pass over both tensors: blocks are read as plain rows, and summed in short runs.

use super::moments::Moments;
use super::tally::Tally;
use crate::convert::{BlockReader, Cursor, IndexMap, Region, Scratch, Walk};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::kernels::Isa;
use crate::kernels::statistics::{Errors, Format, RUN, Run, SumKernel, Tolerance, Totals, Value};
use crate::tensor::TensorRef;
use crate::threads;
use smallvec::SmallVec;
use std::mem::MaybeUninit;
use std::sync::Mutex;

/// Moments are merged from at most this many parts, in a fixed order, so threads cannot change the result.
const MAX_PARTS: usize = 4096;

/// For host tensors whose shapes differ at most by leading 1s.
pub fn run(tensors: &[TensorRef; 2], tolerance: Tolerance) -> Result<(Moments, Tally)> {
    let regions = tensors.each_ref().map(|tensor| Region::of(tensor));
    let pass = Pass::new(&regions, tolerance)?;
    let [actual, expected] = regions.each_ref().map(|region| {
        let IndexMap { origin, axes } = region.map();
        IndexMap { origin: *origin, axes: axes.iter().copied().skip_while(|axis| axis.len == 1).collect() }
    });
    let room = pass.readers[0].room().shared_with(pass.readers[1].room());
    let walk = Walk::new([&actual.indices(), &actual, &expected], room);

    let per_part = walk.tasks().div_ceil(MAX_PARTS).max(1);
    let parts: Vec<Mutex<Moments>> = (0..walk.tasks().div_ceil(per_part)).map(|_| Mutex::default()).collect();
    let total = Mutex::new(Tally::default());
    threads::run(parts.len(), actual.count().saturating_mul(8), |claimed| {
        let (scratch, mut tally) = ([Scratch::new()?, Scratch::new()?], Tally::default());
        for part in claimed {
            let mut moments = Moments::default();
            for task in part * per_part..walk.tasks().min((part + 1) * per_part) {
                walk.for_each_block(task, |cursors, extent| {
                    // SAFETY: the walk stays inside both tensors and their readers' capacity.
                    moments.merge(&unsafe { pass.block(cursors, extent.rows, extent.cols, &scratch, &mut tally) });
                });
            }
            *parts[part].lock().unwrap() = moments;
        }
        total.lock().unwrap().merge(&tally);
        Ok(())
    })?;
    let mut moments = Moments::default();
    parts.into_iter().for_each(|part| moments.merge(&part.into_inner().unwrap()));
    Ok((moments, total.into_inner().unwrap()))
}

/// The narrowest of the kernels' types that holds every value of `dtype`.
fn exact_type(dtype: DType) -> Result<(DType, Format)> {
    ensure!(dtype.is_numeric(), Unsupported, "{dtype} has no values to compare");
    Ok(match (dtype.code(), dtype.bits()) {
        (code::COMPLEX, 64) => (dtype, Format::Complex64),
        (code::COMPLEX, _) => (DType::COMPLEX128, Format::Complex128),
        (code::INT, 64) => (dtype, Format::Int64),
        (code::UINT, 64) => (dtype, Format::UInt64),
        (code::INT | code::UINT, 32) | (code::FLOAT, 64) => (DType::FLOAT64, Format::Float64),
        _ => (DType::FLOAT32, Format::Float32),
    })
}

struct Pass {
    readers: [BlockReader; 2],
    formats: [Format; 2],
    kernel: SumKernel,
    tolerance: Tolerance,
}

impl Pass {
    fn new(regions: &[Region; 2], tolerance: Tolerance) -> Result<Self> {
        let [a, b] = regions.each_ref().map(|region| exact_type(region.store().element.dtype()));
        let (a, b) = (a?, b?);
        let readers = [BlockReader::new(*regions[0].store(), a.0)?, BlockReader::new(*regions[1].store(), b.0)?];
        Ok(Self { readers, formats: [a.1, b.1], kernel: Isa::current().casts().sum_run, tolerance })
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
    ) -> Moments {
        // SAFETY: promised by the caller.
        let blocks =
            [0, 1].map(|side| unsafe { self.readers[side].read(&cursors[side], rows, cols, &scratch[side]).0 });
        let sides = |row, col| [0, 1].map(|side| blocks[side].at(row, col * self.formats[side].size()));
        // SAFETY: only elements of the block are asked for.
        let pair = |row, col| [0, 1].map(|side| unsafe { self.formats[side].read(sides(row, col)[side].start) });
        let index = |row, col| indices.moved(row, col).at.offset as usize;
        let (height, mut errors) = ((RUN / cols).max(1), [[MaybeUninit::uninit(); RUN + 3]; 2]);
        let sum = |row: usize, col: usize, pivots, has_specials, errors: &mut Errors| {
            let (rows, cols) = (height.min(rows - row), RUN.min(cols - col));
            let Self { formats, tolerance, .. } = *self;
            let run = Run { sides: sides(row, col), formats, rows, cols, pivots, tolerance, has_specials };
            // SAFETY: a run is a part of the block, in the readers' dtypes.
            (unsafe { (self.kernel)(&run, errors) }, rows, cols)
        };

        let mut pivots = pair(0, 0);
        let mut has_pivots = pivots.iter().all(|pivot| pivot.is_finite());
        let (mut totals, mut finite, mut has_specials) = (Totals::default(), 0, !has_pivots);
        let mut runs = SmallVec::<[(usize, usize, [f64; 2]); 32]>::new();
        for (row, col) in (0..rows).step_by(height).flat_map(|row| (0..cols).step_by(RUN).map(move |col| (row, col))) {
            let (mut sums, run_rows, run_cols) = sum(row, col, pivots, has_specials, &mut errors);
            if !has_pivots && sums.counts.finite > 0 {
                // SAFETY: the kernel wrote the errors of this run.
                let at = unsafe { written(&errors[0], run_rows * run_cols) }.iter().position(|error| !error.is_nan());
                (pivots, has_pivots) = (at.map_or(pivots, |at| pair(row + at / run_cols, col + at % run_cols)), true);
                sums = sum(row, col, pivots, true, &mut errors).0;
            } else if !has_specials && !sums.totals.error.is_finite() {
                sums = sum(row, col, pivots, true, &mut errors).0;
            }
            // Masks and NaNs come in stretches.
            has_specials = sums.counts.finite < (run_rows * run_cols) as u64;
            add(&mut totals, &sums.totals);
            finite += sums.counts.finite;
            tally.count(&sums.counts);
            runs.push((row, col, sums.largest));
        }

        // Only the runs that hold the block's largest errors are searched for their indices.
        let mut summed = runs.len() - 1;
        for (kind, record) in tally.largest.iter_mut().enumerate() {
            let error = runs.iter().fold(0.0, |error, run| run.2[kind].max(error));
            for (number, &(row, col, largest)) in runs.iter().enumerate() {
                if largest[kind] == error && record.yields_to(error, index(row, col)) {
                    if std::mem::replace(&mut summed, number) != number {
                        sum(row, col, [Value::default(); 2], true, &mut errors);
                    }
                    let (run_rows, run_cols) = (height.min(rows - row), RUN.min(cols - col));
                    // SAFETY: the kernel wrote the errors of this run last.
                    let lines = unsafe { written(&errors[kind], run_rows * run_cols) }.chunks(run_cols);
                    for (down, line) in lines.enumerate() {
                        let across = line.iter().position(|&each| each == error);
                        across.inspect(|across| record.offer(error, index(row + down, col + across)));
                    }
                }
            }
        }
        if finite > 0 { Moments::of(finite, pivots, totals) } else { Moments::default() }
    }
}

/// # Safety
/// The first `count` values are initialised.
unsafe fn written(values: &[MaybeUninit<f64>], count: usize) -> &[f64] {
    // SAFETY: promised by the caller.
    unsafe { std::slice::from_raw_parts(values[..count].as_ptr().cast(), count) }
}

fn add(totals: &mut Totals, more: &Totals) {
    totals.moments.as_flattened_mut().iter_mut().zip(more.moments.as_flattened()).for_each(|(sum, more)| *sum += more);
    totals.error += more.error;
    totals.squared_error += more.squared_error;
}
