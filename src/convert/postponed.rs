//! A conversion that is described now and made later, so that saving it never holds the whole result.

use super::destination::Destination;
use super::options::Options;
use super::plan::Plan;
use crate::error::Result;
use crate::tensor::{Postponed, Tensor, TensorRef};

impl Postponed for Plan {
    fn make(&self) -> Result<TensorRef> {
        self.run(Destination::Fresh)
    }
}

pub fn postpone(source: &TensorRef, options: &Options) -> Result<TensorRef> {
    let plan = Plan::convert(source, options)?;
    let (result, source) = (plan.result.clone(), plan.pieces[0].values.clone());
    Ok(Tensor::postponed(result, plan, [&source]))
}
