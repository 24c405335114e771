//! Finds the first value that an integer dtype cannot hold.

use super::index_map::{Axis, Cursor, IndexMap, Pos};
use super::mover::{BlockReader, Scratch};
use super::region::Region;
use super::store::Store;
use super::walk::Walk;
use crate::dtype::{DType, code};
use crate::error::{Result, error};
use crate::layout::Dims;
use crate::tensor::TensorRef;
use crate::threads;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

pub struct RangeCheck {
    source: TensorRef,
    origin: Dims,
    dtype: DType,
    guards_callers_data: bool,
}

impl RangeCheck {
    pub fn new(source: TensorRef, origin: &[i64], dtype: DType, guards_callers_data: bool) -> Self {
        Self { source, origin: origin.into(), dtype, guards_callers_data }
    }

    /// Such a check runs before anything is written. Others run only to explain a failure.
    pub fn guards_callers_data(&self) -> bool {
        self.guards_callers_data
    }

    /// The error for the misfit with the lowest index, if there is one.
    pub fn first_error<'a>(checks: impl Iterator<Item = &'a Self>) -> Result<()> {
        let mut misfits = Vec::new();
        for check in checks {
            misfits.extend(check.first_misfit()?.map(|(index, value)| (index, value, check.dtype)));
        }
        let Some((index, value, dtype)) = misfits.into_iter().min_by(|a, b| a.0.cmp(&b.0)) else { return Ok(()) };
        let index = if let [only] = index[..] { only.to_string() } else { format!("{index:?}") };
        Err(error!(OutOfRange, "the value {value} at index {index} does not fit {dtype}; the saturate option clamps"))
    }

    /// Each value once, in the order that is quickest to read.
    fn as_stored(&self) -> (Store, IndexMap) {
        let (region, desc) = (Region::of(&self.source), self.source.desc());
        let (mut store, mut map) = (*region.store(), region.map().clone());
        let has_only_values = desc.is_dense() && desc.padded_shape().iter().product::<i64>() == desc.count() as i64;
        if store.tiling.is_some() && has_only_values && !desc.dtype().is_encoded() {
            (store.tiling, map.axes) = (None, [Axis { len: desc.count(), step: Pos::linear(1) }].into_iter().collect());
        }
        map.axes.iter_mut().filter(|axis| axis.step == Pos::default()).for_each(|axis| axis.len = axis.len.min(1));
        (store, map)
    }

    fn all_fit(&self) -> Result<bool> {
        let (store, map) = self.as_stored();
        let reader = BlockReader::new(store, self.dtype)?;
        let (walk, fit) = (Walk::new([&map], reader.capacity()), AtomicBool::new(true));
        threads::run(walk.tasks(), map.count().saturating_mul(store.element.dtype().whole_bytes() + 4), |tasks| {
            let scratch = Scratch::new()?;
            // From the end, so that the cast which follows starts with what is still in the cache.
            for task in tasks.map(|task| walk.tasks() - 1 - task) {
                walk.for_each_block(task, |[block], extent| {
                    // SAFETY: the walk stays inside the source and the reader's capacity.
                    if !unsafe { reader.read(block, extent.rows, extent.cols, &scratch) }.1 {
                        fit.store(false, Relaxed);
                    }
                });
            }
            Ok(())
        })?;
        Ok(fit.into_inner())
    }

    fn first_misfit(&self) -> Result<Option<(Dims, String)>> {
        if self.all_fit()? {
            return Ok(None);
        }
        let region = Region::of(&self.source);
        let map = region.map();
        let reader = BlockReader::new(*region.store(), self.dtype)?;
        let walk = Walk::new([&map.indices(), map], reader.capacity());
        let first = AtomicUsize::new(usize::MAX);
        threads::run(walk.tasks(), self.source.byte_size(), |tasks| {
            let scratch = Scratch::new()?;
            // SAFETY: the walk stays inside the source and the reader's capacity.
            let fits = |block: &Cursor, rows, cols| unsafe { reader.read(block, rows, cols, &scratch).1 };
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
            index[dim] = (rest % axis.len) as i64 + self.origin.get(dim).unwrap_or(&0);
            (at, rest) = (at + axis.step * (rest % axis.len), rest / axis.len);
        }
        Ok(Some((index, value_at(&region, at)?)))
    }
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
