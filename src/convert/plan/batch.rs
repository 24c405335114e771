//! Runs the programs of many results together.

use super::pieces::{Piece, Plan};
use super::slabs::Slabs;
use super::staging::Staging;
use crate::convert::cache::program_for;
use crate::convert::destination::{Destination, Target};
use crate::convert::options::Options;
use crate::convert::program::{Program, Request};
use crate::convert::range_check::first_error;
use crate::convert::{call, cuda};
use crate::error::Result;
use crate::feature;
use crate::tensor::{Postponed, Tensor, TensorRef};
use std::rc::Rc;

/// Adding writes nothing, so a call that is refused leaves every destination as it was.
#[derive(Default)]
pub struct Batch {
    runs: Vec<(Rc<Program>, Piece, Target)>,
    staging: Staging,
    slabs: Vec<Slabs>,
}

impl Batch {
    /// Makes the results that `add` adds.
    pub fn run<T>(add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut batch = Self::default();
        let results = add(&mut batch)?;
        batch.finish().map(|()| results)
    }

    fn finish(self) -> Result<()> {
        let runs = Vec::from_iter(self.runs.iter().map(|(own, piece, target)| (&**own, target.ends(&piece.values))));
        // SAFETY: the ends are those of the tensors that the programs are for, which the batch holds and found apart.
        if unsafe { Program::run_all(&runs) }? {
            return self.slabs.iter().try_for_each(Slabs::run);
        }
        let checked = self.runs.iter().filter(|(program, ..)| program.checks_range());
        let sources = checked.map(|(own, piece, _)| (&*piece.values, &piece.at[..], own.result().dtype().decoded()));
        Err(first_error(&Vec::from_iter(sources)))
    }

    /// The result has its values once the batch has run.
    pub fn add(&mut self, plan: &Plan, destination: Destination) -> Result<TensorRef> {
        let target = destination.provide(plan.conversion.result.clone())?;
        self.fill(plan, &target).map(|()| target.tensor)
    }

    /// The same for what is asked of any one tensor.
    pub fn add_request(
        &mut self,
        source: &TensorRef,
        request: &impl Request,
        destination: Destination,
    ) -> Result<TensorRef> {
        let source = self.staging.whole(&source.to_host()?)?;
        let program = program_for(&source, request)?;
        let target = destination.provide(program.result().clone())?;
        target.check_apart(&source)?;
        self.runs.push((program, Piece::whole(source), target.clone()));
        Ok(target.tensor)
    }

    fn fill(&mut self, plan: &Plan, target: &Target) -> Result<()> {
        plan.pieces.iter().try_for_each(|piece| target.check_apart(&piece.values))?;
        if let Some(slabs) = Slabs::of(plan, target) {
            self.slabs.push(slabs);
            return Ok(());
        }
        for (index, piece) in plan.sources(&mut self.staging)?.into_iter().enumerate() {
            let program = program_for(&piece.values, &plan.conversion_of(&piece, index == 0))?;
            self.runs.push((program, piece, target.clone()));
        }
        Ok(())
    }
}

impl Plan {
    pub fn run(&self, destination: Destination) -> Result<TensorRef> {
        let target = destination.provide(self.conversion.result.clone())?;
        self.fill(&target).map(|()| target.tensor)
    }

    /// `target` has the result's description.
    pub fn fill(&self, target: &Target) -> Result<()> {
        feature::CONVERT.require()?;
        if let Some(piece) = self.cuda_piece()?
            && cuda::read::convert(&piece.values, &self.conversion_of(&piece, true), target)?
        {
            return Ok(());
        }
        match self.only_piece().filter(|source| !source.reads_files() && !source.is_cuda()) {
            Some(source) => call::fill(&*program_for(source, &self.conversion)?, source, target),
            None => Batch::run(|batch| batch.fill(self, target)),
        }
    }

    /// A conversion that is described now and made later, so that saving it never holds the whole result.
    pub fn postpone(source: &TensorRef, options: &Options) -> Result<TensorRef> {
        let plan = Self::convert(source, options)?;
        let (result, source) = (plan.conversion.result.clone(), plan.pieces[0].values.clone());
        Ok(Tensor::postponed(result, plan, [&source]))
    }
}

impl Postponed for Plan {
    fn make(&self) -> Result<TensorRef> {
        self.run(Destination::Fresh)
    }
}
