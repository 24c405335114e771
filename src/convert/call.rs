//! One run of one program, on tensors.

use super::cache::program_for;
use super::destination::{Destination, Target};
use super::program::{Program, Request};
use super::range_check::first_error;
use crate::error::Result;
use crate::tensor::{Tensor, TensorRef};

/// Does what is asked of a host tensor that reads no file.
#[inline]
pub fn run(source: &Tensor, request: &impl Request, destination: Destination) -> Result<TensorRef> {
    let program = program_for(source, request)?;
    let target = destination.provide(program.result().clone())?;
    fill(&program, source, &target).map(|()| target.tensor)
}

/// The source, which reads no file, and the target have the program's descriptions.
pub fn fill(program: &Program, source: &Tensor, target: &Target) -> Result<()> {
    target.check_apart(source)?;
    // SAFETY: the ends are those of live tensors that lie apart.
    match unsafe { program.run(&target.ends(source)) }? {
        true => Ok(()),
        false => Err(first_error(&[(source, &[], program.result().dtype().decoded())])),
    }
}
