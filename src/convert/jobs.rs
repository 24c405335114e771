//! Work that is spread over the threads together, and its plainest kinds.

use super::mover::{Mover, Scratch};
use super::options::Rounding;
use super::permute::Permute;
use super::region::Region;
use super::store::{STREAM_FROM, Store};
use super::walk::Walk;
use crate::error::Result;
use crate::kernels::{self, Isa};
use crate::tensor::TensorRef;
use crate::threads;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Work that comes in independent tasks. It holds the tensors that it reads and writes.
pub trait Job: Sync {
    fn tasks(&self) -> usize;

    /// The room that it needs in [`Scratch::panel`].
    fn panel_bytes(&self) -> usize {
        0
    }

    /// Runs one task. Returns false if a value did not fit its integer dtype.
    ///
    /// # Safety
    /// `task` is below [`Self::tasks`] and runs once, and `scratch` has the panel that the job asked for.
    unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool;
}

#[derive(Default)]
pub struct Jobs {
    /// Each job, with the number of its first task.
    jobs: Vec<(usize, Box<dyn Job>)>,
    tasks: usize,
    bytes: usize,
    panel_bytes: usize,
}

impl Jobs {
    /// Adds a job that moves about `bytes`.
    #[inline]
    pub fn push(&mut self, job: impl Job + 'static, bytes: usize) {
        let first = self.tasks;
        self.tasks += job.tasks();
        self.panel_bytes = self.panel_bytes.max(job.panel_bytes());
        self.bytes = self.bytes.saturating_add(bytes);
        self.jobs.push((first, Box::new(job)));
    }

    /// Copies between regions of one shape. `to` is not tiled.
    pub fn copy(&mut self, from: Region, to: Region, rounding: Rounding) -> Result<()> {
        if from.store().digits().is_none() && to.store().digits().is_none() {
            return self.copy_box(from, to, rounding);
        }
        Region::strided_boxes([&to, &from]).try_for_each(|[to, from]| self.copy_box(from, to, rounding))
    }

    fn copy_box(&mut self, mut from: Region, mut to: Region, rounding: Rounding) -> Result<()> {
        from.split_wide_elements()?;
        to.split_wide_elements()?;
        if let Some((permute, rests)) = Permute::new(&to, &from, rounding)? {
            let bytes = permute.traffic();
            self.push(permute, bytes);
            let mut rests = rests.into_iter();
            return rests.try_for_each(|[dst, src]| self.copy_box(from.remapped(src), to.remapped(dst), rounding));
        }
        let mover = Mover::new(from.store(), to.store(), rounding)?;
        let walk = Walk::new([to.map(), from.map()], mover.capacity());
        let bytes = mover.traffic(to.map().count());
        self.push(Copy { from: from.into_store(), to: to.into_store(), mover, walk }, bytes);
        Ok(())
    }

    /// Copies a region into tiled matrices of its shape, and pads them.
    pub(super) fn tilize(
        &mut self,
        from: Region,
        to: Region,
        padded: &[i64],
        rounding: Rounding,
        pad_value: f64,
    ) -> Result<()> {
        let mover = Mover::padding(from.store(), to.store(), rounding, pad_value)?;
        let transposes_from_memory = from.store().streams && from.store().lazy.is_none() && from.map().is_transposed();
        let mover = if transposes_from_memory { mover.with_large_blocks() } else { mover };
        let walk = Walk::over_tiles([to.map(), from.map()], padded, mover.capacity());
        let bytes = mover.traffic(padded.iter().product::<i64>() as usize);
        self.push(Copy { from: from.into_store(), to: to.into_store(), mover, walk }, bytes);
        Ok(())
    }

    /// Zeroes a tensor's stored bytes from `start` on. With `only_touch` they are zero already.
    pub(super) fn clear(&mut self, tensor: &TensorRef, start: usize, only_touch: bool) {
        let bytes = start..tensor.byte_size();
        self.push(Clear { tensor: tensor.clone(), bytes: bytes.clone(), only_touch }, bytes.len());
    }

    /// Returns false if a value did not fit its integer dtype.
    pub(super) fn run(self) -> Result<bool> {
        let fits = AtomicBool::new(true);
        if self.tasks > 0 {
            threads::run(self.tasks, self.bytes, |tasks| {
                let scratch = Scratch::with_panel(self.panel_bytes)?;
                for task in tasks {
                    let (first, job) = &self.jobs[self.jobs.partition_point(|(first, _)| *first <= task) - 1];
                    // SAFETY: the pool hands out each task once, and the panel is the largest that any job needs.
                    if !unsafe { job.run(task - first, &scratch) } {
                        fits.store(false, Relaxed);
                    }
                }
                kernels::finish_streaming();
                Ok(())
            })?;
        }
        Ok(fits.into_inner())
    }
}

struct Copy {
    from: (Store, TensorRef),
    to: (Store, TensorRef),
    mover: Mover,
    walk: Walk<2>,
}

impl Job for Copy {
    fn tasks(&self) -> usize {
        self.walk.tasks()
    }

    unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool {
        let mut fits = true;
        self.walk.for_each_block(task, |[dst, src], extent| {
            // SAFETY: the walk stays inside both regions and the mover's capacity, and gives each block to one task.
            fits &= unsafe { self.mover.move_block((&self.from.0, src), (&self.to.0, dst), extent, scratch) };
        });
        fits
    }
}

impl Job for Permute {
    fn tasks(&self) -> usize {
        self.tasks()
    }

    fn panel_bytes(&self) -> usize {
        self.panel_bytes()
    }

    unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool {
        // SAFETY: the same promise.
        unsafe { self.run(task, scratch) }
    }
}

struct Clear {
    tensor: TensorRef,
    bytes: Range<usize>,
    /// Fresh pages are zero already. Touching them in order keeps two threads from faulting in the same one.
    only_touch: bool,
}

impl Clear {
    const TASK_BYTES: usize = 256 << 10;
}

impl Job for Clear {
    fn tasks(&self) -> usize {
        self.bytes.len().div_ceil(Self::TASK_BYTES)
    }

    unsafe fn run(&self, task: usize, _: &Scratch) -> bool {
        let offset = self.bytes.start + task * Self::TASK_BYTES;
        let len = if self.only_touch { 1 } else { Self::TASK_BYTES.min(self.bytes.end - offset) };
        let zero = Isa::current().zeroer(self.bytes.len() >= STREAM_FROM);
        // SAFETY: these bytes lie within the tensor, and belong to this task alone.
        unsafe { zero(self.tensor.stored_range().start.add(offset), len) };
        true
    }
}
