//! The general schedule: a walk cuts two regions into blocks, and a mover moves each.

use super::jobs::{Ends, Job};
use super::walk::Walk;
use crate::convert::memory::{Mover, Region, Scratch, Store};

pub struct Rows {
    from: Store,
    to: Store,
    mover: Mover,
    walk: Walk<2>,
    count: usize,
}

impl Rows {
    pub fn new(from: &Region, to: &Region, mover: Mover) -> Self {
        let walk = Walk::new([to.map(), from.map()], mover.room());
        Self { from: *from.store(), to: *to.store(), mover, walk, count: to.map().count() }
    }

    pub fn over_tiles(from: &Region, to: &Region, padded: &[i64], mover: Mover) -> Self {
        let walk = Walk::over_tiles([to.map(), from.map()], padded, mover.room());
        Self { from: *from.store(), to: *to.store(), mover, walk, count: padded.iter().product::<i64>() as usize }
    }
}

impl Job for Rows {
    fn tasks(&self) -> usize {
        self.walk.tasks()
    }

    fn traffic(&self) -> usize {
        self.mover.traffic(self.count)
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let (from, to, mut fits) = (self.from.at(ends.source), self.to.at(ends.result), true);
        self.walk.for_each_block(task, |[dst, src], extent| {
            // SAFETY: the walk stays inside both regions and the mover's capacity, and gives each block to one task.
            fits &= unsafe { self.mover.move_block((&from, src), (&to, dst), extent, scratch) };
        });
        fits
    }
}
