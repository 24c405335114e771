//! Runs plans: it checks them, turns them into jobs, and spreads the jobs of all over the threads together.

use super::destination::{Destination, Target};
use super::jobs::Jobs;
use super::misfit::RangeCheck;
use super::mosaic::Mosaic;
use super::padding;
use super::plan::{Piece, Plan};
use super::region::Region;
use super::shortcut;
use super::slabs::Slabs;
use super::staging::Staging;
use crate::error::{Result, ensure, error};
use crate::kernels::cast::Cast;
use crate::layout::{Dims, Layout, Window};
use crate::tensor::{Tensor, TensorRef};

/// Adding a plan writes nothing, so a call that is refused leaves every destination as it was.
#[derive(Default)]
pub struct Batch {
    clears: Jobs,
    moves: Jobs,
    checks: Vec<RangeCheck>,
    staging: Staging,
    slabs: Vec<Slabs>,
}

impl Batch {
    /// Runs the plans that `add` adds.
    pub fn run<T>(add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut batch = Self::default();
        let results = add(&mut batch)?;
        RangeCheck::first_error(batch.checks.iter().filter(|check| check.guards_callers_data()))?;
        batch.clears.run()?;
        batch.slabs.iter().try_for_each(Slabs::run)?;
        if !batch.moves.run()? {
            RangeCheck::first_error(batch.checks.iter())?;
        }
        Ok(results)
    }

    /// The result has its values once the batch has run.
    pub fn add(&mut self, plan: &Plan, destination: Destination) -> Result<TensorRef> {
        let target = destination.provide(plan.result.clone())?;
        self.fill(plan, &target)?;
        Ok(target.tensor)
    }

    fn fill(&mut self, plan: &Plan, target: &Target) -> Result<()> {
        plan.pieces.iter().try_for_each(|piece| check(&piece.values, plan, target))?;
        if !plan.pieces.iter().any(|piece| piece.values.reads_files()) {
            return self.schedule(plan, target);
        }
        if let Some(slabs) = Slabs::of(plan, &target.tensor) {
            self.slabs.push(slabs);
            return Ok(());
        }
        let staged = plan.staged(&mut self.staging)?;
        self.schedule(&staged, target)
    }

    fn schedule(&mut self, plan: &Plan, target: &Target) -> Result<()> {
        let to = plan.result.dtype().decoded();
        for Piece { at, values } in &plan.pieces {
            if Cast::can_overflow(values.desc().dtype().decoded(), to) && !plan.rounding.saturate {
                self.checks.push(RangeCheck::new(values.clone(), at, to, !target.private));
            }
        }
        let result = &target.tensor;
        if plan.scatter.as_ref().is_some_and(|scatter| scatter.leaves_gaps()) {
            self.clears.clear(result, 0, target.zeroed);
        } else if let Some(byte) = target.partly_used_byte() {
            self.clears.clear(result, byte, false);
        }
        if let Some(scatter) = &plan.scatter {
            return scatter.schedule(&Region::of(&plan.pieces[0].values), &Region::of(result), &mut self.moves);
        }

        if let Some(stored) = plan.ready_made().filter(|_| !result.desc().is_strided()) {
            let (from, to) = (Region::of(&stored.bytes_view()?), Region::of(&result.bytes_view()?));
            return self.moves.copy(from, to, plan.rounding);
        }
        match result.desc().layout() {
            Layout::Strided(_) | Layout::Blocked(_) => {
                if !result.desc().is_strided() {
                    padding::fill(&mut self.moves, result, plan.pad_value, plan.rounding)?;
                }
                if let Some(whole) = plan.only_piece() {
                    return self.moves.copy(Region::of(whole), Region::of(result), plan.rounding);
                }
                let to = Region::of(result);
                plan.cuts(&to).try_for_each(|(window, from)| self.moves.copy(from, to.within(&window), plan.rounding))
            }
            Layout::Tiled { padded, .. } => {
                let to = Region::with_rank(result, padded.len());
                if let Some(whole) = plan.only_piece() {
                    let from = Region::with_rank(whole, padded.len());
                    return self.moves.tilize(from, to, padded, plan.rounding, plan.pad_value);
                }
                Mosaic::schedule(plan.cuts(&to).collect(), to, padded, plan.rounding, plan.pad_value, &mut self.moves)
            }
        }
    }
}

fn check(values: &Tensor, plan: &Plan, target: &Target) -> Result<()> {
    let (from, to) = (values.desc().dtype().decoded(), plan.result.dtype().decoded());
    Cast::check(from, to)?;
    let repacks = from.lanes() > 1 && from.element_bits() > 8 && values.desc().element() != plan.result.element();
    ensure!(!repacks, Unsupported, "{from} cannot be converted between packed and padded");
    let Some(read) = values.source_under(&target.tensor) else { return Ok(()) };
    let written = target.tensor.stored_range();
    Err(error!(
        InvalidArgument,
        "the destination {written:?} overlaps the source {:#x}..{:#x}; copy the source first", read.start, read.end
    ))
}

impl Plan {
    pub fn run(&self, destination: Destination) -> Result<TensorRef> {
        let target = destination.provide(self.result.clone())?;
        self.fill(&target).map(|()| target.tensor)
    }

    /// `target` has the result's description.
    pub(super) fn fill(&self, target: &Target) -> Result<()> {
        if let Some(source) = self.only_piece()
            && shortcut::fill(source, target, self.rounding)?
        {
            return Ok(());
        }
        self.fill_in_jobs(target)
    }

    pub(super) fn fill_in_jobs(&self, target: &Target) -> Result<()> {
        Batch::run(|batch| batch.fill(self, target))
    }

    /// What each piece has of the result, and where that lies in `result`, its region.
    fn cuts(&self, result: &Region) -> impl Iterator<Item = (Window, Region)> {
        let axes = &result.map().axes;
        let entry = |index: &[i64], dim: usize| (dim + index.len()).checked_sub(axes.len()).map_or(0, |dim| index[dim]);
        self.pieces.iter().filter_map(move |piece| {
            let mut values = Region::with_rank(&piece.values, axes.len());
            let mut window = Window { start: Dims::new(), shape: Dims::new() };
            for (dim, axis) in axes.iter().enumerate() {
                let at = entry(&piece.at, dim) - entry(&self.origin, dim);
                let (start, end) = (at.max(0), (at + values.map().axes[dim].len as i64).min(axis.len as i64));
                if start >= end {
                    return None;
                }
                values.narrow(dim, start - at, end - start);
                window.start.push(start);
                window.shape.push(end - start);
            }
            Some((window, values))
        })
    }
}
