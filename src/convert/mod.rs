//! The one engine. A request compiles to a [`Program`], which fills a result a cache-sized block at a time:
//!
//! ```text
//! source (memory, pieces, scaled) -> schedule (gather, shuffle, rows, panels) -> cast -> result (plain, encoded)
//! ```

mod cache;
mod call;
mod compile;
mod cuda;
mod destination;
mod held;
mod memory;
mod options;
mod plan;
mod program;
mod range_check;
mod readable;
mod schedule;
mod source;

pub use destination::{CallerBuffer, Destination, Target, check_writable};
pub use held::HeldProgram;
pub use memory::{Axis, BlockReader, Bounds, Cursor, IndexMap, Mover, Place, Pos, Region, Scratch, Store, cut};
pub use options::{Options, Rounding};
pub use plan::{Batch, Piece, Plan, Staging, have_equal_bytes, read_into, staged};
pub use program::{Coverage, Program, Request, Source};
pub use schedule::{Ends, Job, Jobs, Scheduler, Walk};
pub use source::{Operand, dense_in, join, out_of, stored_order};

use crate::error::{Result, ensure};
use crate::feature;
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};

pub fn describe(source: &Desc, options: &Options) -> Result<Desc> {
    options.result(source.dtype(), source.shape())
}

pub fn convert(source: &TensorRef, options: &Options, destination: Destination) -> Result<TensorRef> {
    feature::CONVERT.require()?;
    if needs_plan(source) {
        return Plan::convert(source, options)?.run(destination);
    }
    source.check_host()?;
    call::run(source, options, destination)
}

/// Whether its values must first be downloaded, read or made.
#[inline]
fn needs_plan(source: &Tensor) -> bool {
    source.on_device().is_some() || source.is_cuda() || source.reads_files() || source.as_postponed().is_some()
}

/// Does what is asked of any tensor.
#[inline]
pub fn run(source: &TensorRef, request: &impl Request, destination: Destination) -> Result<TensorRef> {
    let source = source.to_host()?;
    let source = if source.reads_files() { staged(&source)? } else { source };
    call::run(&source, request, destination)
}

/// A copy in new memory: tiles as they are, anything else row-major.
pub fn duplicate(source: &TensorRef) -> Result<TensorRef> {
    duplicate_aligned(source, 1)
}

pub fn duplicate_aligned(source: &TensorRef, alignment: usize) -> Result<TensorRef> {
    Plan::copy(source)?.run(Destination::Aligned(alignment))
}

/// As [`duplicate`], but in the same dtype whichever dimension its encoded blocks lie along.
pub fn snapshot(source: &TensorRef) -> Result<TensorRef> {
    let desc = source.desc();
    match desc.block_dim().filter(|along| along + 1 < desc.rank()) {
        Some(along) => {
            let mut swapped = Vec::from_iter(0..desc.rank());
            swapped.swap(along, desc.rank() - 1);
            duplicate(&source.to_host()?.permute(&swapped)?)?.permute(&swapped)
        }
        None if desc.dtype().has_row_blocks() && desc.count() == 0 => Tensor::zeros(desc.clone()),
        None => duplicate(source),
    }
}

/// Writes the source's values into an existing host or CUDA tensor of the same shape.
pub fn assign(source: &TensorRef, destination: &TensorRef, rounding: Rounding, pad_value: f64) -> Result<()> {
    let (from, to) = (source.desc().shape(), destination.desc().shape());
    ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
    if let Some(destination) = destination.as_cuda()? {
        let plan = match source.as_postponed() {
            Some(_) if source.desc() == destination.desc() && pad_value.to_bits() == 0 => Plan::copy(source)?,
            _ => Plan::new([Piece::whole(source.for_plan()?)], destination.desc().clone(), rounding, pad_value),
        };
        return plan.upload(&destination);
    }
    let target = Target::existing(destination)?;
    // Making a plan would be a quarter of a small call.
    if destination.desc().is_contiguous() && !needs_plan(source) {
        source.check_host()?;
        let options = Options { rounding, ..Options::like(destination.desc()) };
        return call::fill(&*cache::program_for(source, &options)?, source, &target);
    }
    Plan::new([Piece::whole(source.for_plan()?)], destination.desc().clone(), rounding, pad_value).fill(&target)
}
