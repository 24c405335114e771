//! Finds the first value that an integer dtype cannot hold.

use super::memory::{Axis, BlockReader, Cursor, Pos, Region, Scratch};
use super::schedule::{Ends, Job, Walk};
use crate::dtype::{DType, code};
use crate::error::{Error, Result, error};
use crate::layout::{Desc, Dims};
use crate::tensor::Tensor;
use crate::threads;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Reads each value once, in the order that is quickest, and writes nothing.
pub struct RangeCheck {
    reader: BlockReader,
    walk: Walk<1>,
    traffic: usize,
}

impl RangeCheck {
    pub fn new(source: &Desc, dtype: DType) -> Result<Self> {
        let region = Region::new(source);
        let (mut store, mut map, count) = (*region.store(), region.map().clone(), source.count());
        let has_only_values = source.is_dense() && source.padded_shape().iter().product::<i64>() == count as i64;
        if store.tiling.is_some() && has_only_values && !source.dtype().is_encoded() {
            (store.tiling, map.axes) = (None, [Axis { len: count, step: Pos::linear(1) }].into_iter().collect());
        }
        map.axes.iter_mut().filter(|axis| axis.step == Pos::default()).for_each(|axis| axis.len = axis.len.min(1));
        let (reader, traffic) =
            (BlockReader::new(store, dtype)?, map.count().saturating_mul(source.dtype().whole_bytes()));
        Ok(Self { walk: Walk::new([&map], reader.room()), reader, traffic })
    }
}

impl Job for RangeCheck {
    fn tasks(&self) -> usize {
        self.walk.tasks()
    }

    fn traffic(&self) -> usize {
        self.traffic
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let (reader, mut fits) = (self.reader.at(ends.source), true);
        // From the end, so that the cast which follows starts with what is still in the cache.
        self.walk.for_each_block(self.tasks() - 1 - task, |[block], extent| {
            // SAFETY: the walk stays inside the source and the reader's capacity.
            fits &= unsafe { reader.fits(block, extent.rows, extent.cols, scratch) };
        });
        fits
    }
}

/// Names the value with the lowest index that does not fit. Each source comes with its first index, and a dtype.
#[cold]
pub fn first_error(sources: &[(&Tensor, &[i64], DType)]) -> Error {
    let mut misfits = Vec::new();
    for &(source, origin, dtype) in sources {
        match first_misfit(source, origin, dtype) {
            Ok(misfit) => misfits.extend(misfit.map(|(index, value)| (index, value, dtype))),
            Err(error) => return error,
        }
    }
    let Some((index, value, dtype)) = misfits.into_iter().min_by(|a, b| a.0.cmp(&b.0)) else {
        return error!(OutOfRange, "a value did not fit the dtype, and has been overwritten since it was read");
    };
    let index = if let [only] = index[..] { only.to_string() } else { format!("{index:?}") };
    error!(OutOfRange, "the value {value} at index {index} does not fit {dtype}; the saturate option clamps")
}

fn first_misfit(source: &Tensor, origin: &[i64], dtype: DType) -> Result<Option<(Dims, String)>> {
    let region = Region::of(source);
    let map = region.map();
    let reader = BlockReader::new(*region.store(), dtype)?;
    let walk = Walk::new([&map.indices(), map], reader.room());
    let first = AtomicUsize::new(usize::MAX);
    threads::run(walk.tasks(), source.byte_size(), |tasks| {
        let scratch = Scratch::new()?;
        // SAFETY: the walk stays inside the source and the reader's capacity.
        let fits = |block: &Cursor, rows, cols| unsafe { reader.fits(block, rows, cols, &scratch) };
        for task in tasks {
            walk.for_each_block(task, |[indices, block], extent| {
                if indices.at.offset as usize >= first.load(Relaxed) || fits(block, extent.rows, extent.cols) {
                    return;
                }
                for row in 0..extent.rows {
                    if let Some(col) = (0..extent.cols).find(|&col| !fits(&block.moved(row, col), 1, 1)) {
                        first.fetch_min(indices.moved(row, col).at.offset as usize, Relaxed);
                    }
                }
            });
        }
        Ok(())
    })?;

    let mut rest = first.into_inner();
    if rest == usize::MAX {
        return Ok(None);
    }
    let (mut index, mut at) = (Dims::from_elem(0, map.axes.len()), map.origin);
    for (dim, axis) in map.axes.iter().enumerate().rev() {
        index[dim] = (rest % axis.len) as i64 + origin.get(dim).unwrap_or(&0);
        (at, rest) = (at + axis.step * (rest % axis.len), rest / axis.len);
    }
    Ok(Some((index, value_at(&region, at)?)))
}

fn value_at(region: &Region, at: Pos) -> Result<String> {
    let wide = match region.store().element.dtype().code() {
        code::INT => DType::INT64,
        code::UINT => DType::UINT64,
        _ => DType::FLOAT64,
    };
    let (reader, scratch) = (BlockReader::new(*region.store(), wide)?, Scratch::new()?);
    let block = Cursor { at, down: Pos::default(), across: Pos::default() };
    // SAFETY: `at` is an element of the region, read here as eight bytes.
    let bits = unsafe { reader.read(&block, 1, 1, &scratch).0.start.cast::<u64>().read_unaligned() };
    Ok(match wide {
        DType::INT64 => (bits as i64).to_string(),
        DType::UINT64 => bits.to_string(),
        _ => format!("{:?}", f64::from_bits(bits)),
    })
}
