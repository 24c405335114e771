//! Picks the schedule of each copy.

use super::cell::{Span, spans_of};
use super::gather::Gather;
use super::jobs::{Job, Jobs};
use super::rows::Rows;
use super::shuffle::Shuffle;
use crate::convert::memory::{Mover, Region, Store};
use crate::convert::options::{Rounding, cannot_encode};
use crate::error::Result;

/// Collects the jobs that fill a result.
#[derive(Default)]
pub struct Scheduler {
    pub jobs: Jobs,
    /// These run first, so they may also write where values will go.
    pub padding: Jobs,
    pub rounding: Rounding,
    pub source_is_lazy: bool,
    /// Whether the jobs must take a result at any address.
    pub is_unaligned: bool,
    /// If not, the bits that must be zero in its address.
    pub alignment_mask: usize,
    /// While it is set, copies pad: they read this element in place of the source.
    pub constant: Option<Box<[u8]>>,
}

impl Scheduler {
    /// Adds a job with a loop nest of its own. `why` names its schedule, and the reason for that.
    pub fn push(&mut self, job: impl Job + 'static, why: &'static str) {
        match &self.constant {
            Some(bits) => self.padding.push(Box::new(job), "fill: the blocks have padding", Some(bits.clone())),
            None => self.jobs.push(Box::new(job), why, None),
        }
    }

    /// Copies between regions of one shape. `to` is not tiled.
    pub fn copy(&mut self, from: Region, to: Region) -> Result<()> {
        let dtype = to.store().element.dtype();
        if dtype.has_row_blocks() && to.map().count() > 0 {
            let [from, to] = Region::bytes_of_blocks([from, to]).ok_or_else(|| cannot_encode(dtype))?;
            return self.pick(from, to);
        }
        Region::strided_boxes([&to, &from]).try_for_each(|[mut to, mut from]| {
            from.split_wide_elements()?;
            to.split_wide_elements()?;
            self.pick(from, to)
        })
    }

    fn pick(&mut self, from: Region, to: Region) -> Result<()> {
        let (is_lazy, mut rests) = (self.source_is_lazy && self.constant.is_none(), Vec::new());
        let may_align = !self.is_unaligned && self.constant.is_none();
        if !is_lazy && let Some(gather) = Gather::new(&from, &to, self.rounding)? {
            self.push(gather, "gather: the result is small and contiguous");
        } else if let Some(shuffle) = Shuffle::new(&from, &to, is_lazy, may_align, self.rounding, &mut rests)? {
            self.alignment_mask |= shuffle.alignment - 1;
            self.push(shuffle, "shuffle: the copy transposes");
            rests.into_iter().try_for_each(|[dst, src]| self.pick(from.remapped(src), to.remapped(dst)))?;
        } else {
            let mover = Mover::new(from.store(), to.store(), self.rounding)?;
            // A smaller square would take only half of an encoded block.
            let transposes_blocks = from.store().has_row_blocks() && from.map().is_transposed();
            let mover = if transposes_blocks || (!is_lazy && is_one_long_run(&from, &to)) {
                mover.with_large_blocks()
            } else {
                mover
            };
            self.push(Rows::new(&from, &to, mover), "rows: blocks of two dimensions suit both sides");
        }
        Ok(())
    }

    /// Copies a region into tiled matrices of its shape, and pads them to `padded`.
    pub fn tilize(&mut self, from: Region, to: Region, padded: &[i64], pad_value: f64) -> Result<()> {
        let mover = Mover::padding(from.store(), to.store(), self.rounding, pad_value)?;
        let transposes_from_memory = from.store().streams && !self.source_is_lazy && from.map().is_transposed();
        let mover = if transposes_from_memory { mover.with_large_blocks() } else { mover };
        self.push(Rows::over_tiles(&from, &to, padded, mover), "tiles: the result is tiled");
        Ok(())
    }
}

/// Such a copy passes through no buffer, so its blocks need not fit the nearest cache.
fn is_one_long_run(from: &Region, to: &Region) -> bool {
    const LEAST_ELEMENTS: usize = 1 << 20;
    let is_plain = |store: &Store| store.tiling.is_none() && !store.element.is_packed() && !store.has_row_blocks();
    is_plain(from.store())
        && is_plain(to.store())
        && matches!(spans_of([to.map(), from.map()]).1[..], [Span { len: LEAST_ELEMENTS.., steps: [1, 1] }])
}
