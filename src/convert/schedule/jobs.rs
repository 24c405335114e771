//! Work that comes in independent tasks, and holds no address.

use crate::convert::memory::{Address, Scratch};
use crate::error::Result;
use crate::{kernels, threads};
use smallvec::SmallVec;
use std::iter::repeat;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The memory of one run.
#[derive(Clone, Copy)]
pub struct Ends {
    pub source: Address,
    pub result: Address,
    /// Every byte of the result is known to be zero.
    pub is_zeroed: bool,
    /// Bits after the result's last packed element belong to no other tensor.
    pub owns_last_byte: bool,
    /// A failure must leave the result as it was.
    pub is_callers: bool,
}

pub trait Job: Send + Sync {
    fn tasks(&self) -> usize;

    /// About how many bytes it reads and writes.
    fn traffic(&self) -> usize;

    /// The room that it needs in [`Scratch::panel`].
    fn panel_bytes(&self) -> usize {
        0
    }

    /// Runs one task. Returns false if a value did not fit its integer dtype.
    ///
    /// # Safety
    /// The ends have the descriptions that the job was made for, `task` is below [`Self::tasks`] and runs once, and
    /// `scratch` has the panel that the job asked for.
    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool;
}

struct Entry {
    job: Box<dyn Job>,
    /// Its schedule, and why that was picked.
    why: &'static str,
    /// One element, which it reads in place of the source.
    constant: Option<Box<[u8]>>,
}

/// Consecutive tasks of one job: the number of the first among all tasks, and within its job.
struct Stretch {
    first_task: usize,
    own_first_task: usize,
    entry: usize,
}

/// Jobs of which no two write the same element.
#[derive(Default)]
pub struct Jobs {
    entries: Vec<Entry>,
    order: Vec<Stretch>,
    pub tasks: usize,
    pub traffic: usize,
    pub panel_bytes: usize,
}

impl Jobs {
    pub fn push(&mut self, job: Box<dyn Job>, why: &'static str, constant: Option<Box<[u8]>>) {
        self.order.push(Stretch { first_task: self.tasks, own_first_task: 0, entry: self.entries.len() });
        self.tasks += job.tasks();
        self.panel_bytes = self.panel_bytes.max(job.panel_bytes());
        self.traffic = self.traffic.saturating_add(job.traffic());
        self.entries.push(Entry { job, why, constant });
    }

    /// Numbers the tasks so that each thread gets the same share of every job. The boxes of a ragged tensor lie in each
    /// other's gaps, and their cache lines would otherwise move from core to core.
    pub fn interleaved(mut self) -> Self {
        const SLICES: usize = 64;
        if self.entries.len() < 2 || self.traffic < 2 * threads::BYTES_PER_THREAD {
            return self;
        }
        let (counts, mut first_task) = (Vec::from_iter(self.entries.iter().map(|entry| entry.job.tasks())), 0);
        self.order.clear();
        for (slice, (entry, count)) in (0..SLICES).flat_map(|slice| repeat(slice).zip(counts.iter().enumerate())) {
            let [start, end] = [slice, slice + 1].map(|slice| (slice * count + SLICES / 2) / SLICES);
            self.order.extend((start < end).then_some(Stretch { first_task, own_first_task: start, entry }));
            first_task += end - start;
        }
        self
    }

    pub fn reasons(&self) -> impl Iterator<Item = &'static str> {
        self.entries.iter().map(|entry| entry.why)
    }

    /// As [`Job::run`], with the tasks of all jobs numbered together.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let stretch = &self.order[self.order.partition_point(|stretch| stretch.first_task <= task) - 1];
        let Entry { job, constant, .. } = &self.entries[stretch.entry];
        let own = constant.as_ref().map(|bits| Ends { source: Address::plain(bits.as_ptr().cast_mut()), ..*ends });
        // SAFETY: promised by the caller.
        unsafe { job.run(task - stretch.first_task + stretch.own_first_task, own.as_ref().unwrap_or(ends), scratch) }
    }
}

/// Spreads the tasks of all over the threads, so that many small results keep them as busy as one large one.
/// Returns false if a value did not fit its integer dtype.
///
/// # Safety
/// Each has the ends that it was made for.
pub unsafe fn run_together<'a>(all: &mut dyn Iterator<Item = (&'a Jobs, &'a Ends)>) -> Result<bool> {
    let (mut listed, mut tasks, mut traffic, mut panel_bytes) = (SmallVec::<[_; 1]>::new(), 0, 0usize, 0);
    for (jobs, ends) in all.filter(|(jobs, _)| jobs.tasks > 0) {
        listed.push((tasks, jobs, ends));
        (tasks, traffic) = (tasks + jobs.tasks, traffic.saturating_add(jobs.traffic));
        panel_bytes = panel_bytes.max(jobs.panel_bytes);
    }
    let fits = AtomicBool::new(true);
    if tasks > 0 {
        threads::run(tasks, traffic, |claimed| {
            let scratch = Scratch::with_panel(panel_bytes)?;
            for task in claimed {
                let (first, jobs, ends) = listed[listed.partition_point(|(first, ..)| *first <= task) - 1];
                // SAFETY: each task is handed out once, and the panel is the largest that any job needs.
                if !unsafe { jobs.run(task - first, ends, &scratch) } {
                    fits.store(false, Relaxed);
                }
            }
            kernels::finish_streaming();
            Ok(())
        })?;
    }
    Ok(fits.into_inner())
}
