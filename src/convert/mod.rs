//! The one engine. A [`Plan`] says what a result is made of. Running it fills the result a cache-sized block at a time:
//!
//! ```text
//! pieces + index map -> read block -> cast -> write block (row-major, tile, block float)
//! ```

mod batch;
mod cell;
mod codec;
mod destination;
mod digits;
mod index_map;
mod jobs;
mod misfit;
mod mosaic;
mod mover;
mod options;
mod padding;
mod permute;
mod plan;
mod postponed;
mod ranges;
mod region;
mod shortcut;
mod slabs;
mod staging;
mod store;
mod walk;

pub use batch::Batch;
pub use codec::Codec;
pub use destination::{CallerBuffer, Destination, Target};
pub use index_map::{Axis, Cursor, IndexMap, Pos};
pub use jobs::{Job, Jobs};
pub use mover::{BlockReader, Mover, Scratch};
pub use options::{Options, Rounding};
pub use plan::{Piece, Plan, Scatter};
pub use postponed::postpone;
pub use ranges::have_equal_bytes;
pub use region::Region;
pub use staging::{Staging, read_into, staged};
pub use store::Store;
pub use walk::Walk;

use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::tensor::TensorRef;

pub fn describe(source: &Desc, options: &Options) -> Result<Desc> {
    options.result(source.dtype(), source.shape())
}

pub fn convert(source: &TensorRef, options: &Options, destination: Destination) -> Result<TensorRef> {
    let result = options.result(source.logical().element.dtype(), source.desc().shape())?;
    let (values, target) = (source.to_host()?, destination.provide(result)?);
    fill(values, &target, options.rounding, options.pad_value).map(|()| target.tensor)
}

/// A copy in new memory: tiles as they are, anything else row-major.
pub fn duplicate(source: &TensorRef) -> Result<TensorRef> {
    duplicate_aligned(source, 1)
}

pub fn duplicate_aligned(source: &TensorRef, alignment: usize) -> Result<TensorRef> {
    Plan::copy(source)?.run(Destination::Aligned(alignment))
}

/// Writes the source's values into an existing host tensor of the same shape.
pub fn assign(source: &TensorRef, destination: &TensorRef, rounding: Rounding, pad_value: f64) -> Result<()> {
    let (from, to) = (source.desc().shape(), destination.desc().shape());
    ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
    let target = Target::existing(destination)?;
    fill(source.to_host()?, &target, rounding, pad_value)
}

/// Making a plan would be a fifth of a small call.
#[inline]
fn fill(values: TensorRef, target: &Target, rounding: Rounding, pad_value: f64) -> Result<()> {
    if shortcut::fill(&values, target, rounding)? {
        return Ok(());
    }
    Plan::new([Piece::whole(values)], target.tensor.desc().clone(), rounding, pad_value).fill_in_jobs(target)
}
