//! Collects the work of one call, over any number of tensors, and spreads it over the threads together.

use super::destination::Target;
use super::mover::{Mover, Scratch};
use super::range::RangeCheck;
use super::region::{Axis, Pos, Region, STREAM_FROM, Store};
use super::walk::Walk;
use super::{Rounding, pool};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::kernels::cast::Cast;
use crate::kernels::{Isa, moves};
use crate::layout::Layout;
use crate::tensor::Tensor;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Work that comes in independent tasks.
pub trait Job: Sync {
    fn tasks(&self) -> usize;

    /// The room that it needs in [`Scratch::panel`].
    fn panel_bytes(&self) -> usize {
        0
    }

    /// Runs one task. Returns false if a value did not fit its integer dtype.
    ///
    /// # Safety
    /// The memory that the job was planned over is alive, and each task runs once.
    unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool;
}

#[derive(Default)]
struct Phase {
    /// Each job, with the number of its first task.
    jobs: Vec<(usize, Box<dyn Job>)>,
    tasks: usize,
    bytes: usize,
    panel_bytes: usize,
}

impl Phase {
    fn push(&mut self, job: impl Job + 'static, bytes: usize) {
        let first = self.tasks;
        self.tasks += job.tasks();
        self.panel_bytes = self.panel_bytes.max(job.panel_bytes());
        self.bytes = self.bytes.saturating_add(bytes);
        self.jobs.push((first, Box::new(job)));
    }

    /// # Safety
    /// As for [`Job::run`].
    unsafe fn run(&self) -> Result<bool> {
        let fits = AtomicBool::new(true);
        if self.tasks > 0 {
            pool::run(self.tasks, self.bytes, |tasks| {
                let scratch = Scratch::with_panel(self.panel_bytes)?;
                for task in tasks {
                    let (first, job) = &self.jobs[self.jobs.partition_point(|(first, _)| *first <= task) - 1];
                    // SAFETY: the pool hands out each task once, and the caller promises the rest.
                    if !unsafe { job.run(task - first, &scratch) } {
                        fits.store(false, Relaxed);
                    }
                }
                moves::finish_streaming();
                Ok(())
            })?;
        }
        Ok(fits.into_inner())
    }
}

/// Planning touches no memory, so a call that is refused leaves every destination as it was.
#[derive(Default)]
pub struct Batch {
    clears: Phase,
    moves: Phase,
    checks: Vec<RangeCheck>,
    alive: Vec<Arc<Tensor>>,
}

impl Batch {
    /// Declares that `target` is filled from `source`, a host tensor, and keeps both alive. `origin` is added
    /// to the index in a range error.
    pub fn connect(&mut self, source: &Arc<Tensor>, origin: &[i64], target: &Target, rounding: Rounding) -> Result<()> {
        let (from, to) = (source.desc().dtype().decoded(), target.tensor.desc().dtype().decoded());
        Cast::check(from, to)?;
        let repacks =
            from.lanes() > 1 && from.element_bits() > 8 && source.desc().element() != target.tensor.desc().element();
        ensure!(!repacks, Unsupported, "{from} cannot be converted between packed and padded");
        let (read, written) = (source.stored_range(), target.tensor.stored_range());
        let apart = read.is_empty() || written.is_empty() || read.end <= written.start || written.end <= read.start;
        ensure!(
            apart,
            InvalidArgument,
            "the destination {written:?} overlaps the source {read:?}; copy the source first"
        );
        if Cast::can_overflow(from, to) && !rounding.saturate {
            self.checks.push(RangeCheck::new(source.clone(), origin, to, !target.private));
        }
        self.alive.push(source.clone());
        self.keep(target);
        Ok(())
    }

    fn keep(&mut self, target: &Target) {
        if !self.alive.iter().rev().take(2).any(|kept| Arc::ptr_eq(kept, &target.tensor)) {
            self.alive.push(target.tensor.clone());
            if let Some(byte) = target.partly_used_byte() {
                self.clears.push(Clear { start: byte, len: 1, only_touch: false }, 1);
            }
        }
    }

    /// Zeroes a dense target before anything is moved into it.
    pub fn clear(&mut self, target: &Target) {
        self.keep(target);
        let Range { start, end } = target.tensor.stored_range();
        let len = end.addr() - start.addr();
        self.clears.push(Clear { start, len, only_touch: target.zeroed }, len);
    }

    /// Adds a job that moves about `bytes` between connected tensors.
    pub fn push(&mut self, job: impl Job + 'static, bytes: usize) {
        self.moves.push(job, bytes);
    }

    /// Copies between regions of one shape, both within connected tensors. `to` is not tiled.
    pub fn copy(&mut self, from: &Region, to: &Region, rounding: Rounding) -> Result<()> {
        let (from, to) = split_wide_elements(from.clone(), to.clone())?;
        let mover = Mover::new(&from.store, &to.store, rounding)?;
        let walk = Walk::new([&to, &from], mover.capacity());
        self.push_copy(&from, &to, to.count(), mover, walk);
        Ok(())
    }

    /// Fills a whole connected target, any padding too, from a region of its logical shape.
    pub fn fill(&mut self, from: &Region, target: &Tensor, rounding: Rounding, pad_value: f64) -> Result<()> {
        let to = Region::of_matrices(target);
        let padded = match target.desc().layout() {
            Layout::Strided(_) => return self.copy(from, &to, rounding),
            Layout::Tiled { padded, .. } => padded,
        };
        let mover =
            Mover::new(&from.store, &to.store, rounding)?.pad_with(pad_value, target.desc().dtype(), rounding)?;

        let from = &(from.axes.len()..2).fold(from.clone(), |from, _| from.repeat(0, 1));
        let walk = Walk::over_tiles([&to, from], padded, mover.capacity());
        self.push_copy(from, &to, padded.iter().product::<i64>() as usize, mover, walk);
        Ok(())
    }

    fn push_copy(&mut self, from: &Region, to: &Region, count: usize, mover: Mover, walk: Walk<2>) {
        let size =
            from.store.element.dtype().decoded().whole_bytes() + to.store.element.dtype().decoded().whole_bytes();
        self.push(Copy { from: from.store, to: to.store, mover, walk }, count.saturating_mul(size));
    }

    /// Plans work on a new batch, and runs it.
    pub fn run_one<T>(plan: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut batch = Self::default();
        let planned = plan(&mut batch)?;
        batch.run().map(|()| planned)
    }

    pub fn run(self) -> Result<()> {
        RangeCheck::first_error(self.checks.iter().filter(|check| check.guards_callers_data()))?;
        // SAFETY: every job was planned over tensors that `alive` holds, and `self` is consumed.
        let fits = unsafe { self.clears.run().and_then(|_| self.moves.run()) }?;
        if fits { Ok(()) } else { RangeCheck::first_error(self.checks.iter()) }
    }
}

/// Kernels move elements of up to 8 bits or of 2, 4, 8 or 16 bytes. Other vectors gain a dimension of parts.
fn split_wide_elements(mut from: Region, mut to: Region) -> Result<(Region, Region)> {
    let bits = from.store.element.stored_bits();
    if bits > 8 && !(bits.is_power_of_two() && bits <= 128) {
        let part = DType::new(code::UINT, 1 << bits.trailing_zeros().min(6), 1)?;
        let parts = bits / part.element_bits();
        for region in [&mut from, &mut to] {
            region.store.element = part.into();
            region.origin = region.origin * parts;
            region.axes.iter_mut().for_each(|axis| axis.step = axis.step * parts);
            region.axes.push(Axis { len: parts, step: Pos::linear(1) });
        }
    }
    Ok((from, to))
}

struct Copy {
    from: Store,
    to: Store,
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
            fits &= unsafe { self.mover.move_block((&self.from, src), (&self.to, dst), extent, scratch) };
        });
        fits
    }
}

struct Clear {
    start: *mut u8,
    len: usize,
    /// Fresh pages are zero already. Touching them in order keeps two threads from faulting in the same one.
    only_touch: bool,
}

// SAFETY: tasks write disjoint ranges.
unsafe impl Sync for Clear {}

impl Clear {
    const TASK_BYTES: usize = 256 << 10;
}

impl Job for Clear {
    fn tasks(&self) -> usize {
        self.len.div_ceil(Self::TASK_BYTES)
    }

    unsafe fn run(&self, task: usize, _: &Scratch) -> bool {
        let offset = task * Self::TASK_BYTES;
        let len = if self.only_touch { 1 } else { Self::TASK_BYTES.min(self.len - offset) };
        // SAFETY: these bytes lie within the range, and belong to this task alone.
        unsafe { moves::zero(self.start.add(offset), len, self.len >= STREAM_FROM, Isa::current()) };
        true
    }
}
