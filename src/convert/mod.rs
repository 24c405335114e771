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
pub mod pool;
mod postponed;
mod ranges;
mod region;
mod shortcut;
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
pub use region::Region;
pub use store::Store;
pub use walk::Walk;

use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::tensor::Tensor;
use std::sync::Arc;

pub fn describe(source: &Desc, options: &Options) -> Result<Desc> {
    options.result(source.dtype(), source.shape())
}

pub fn convert(source: &Arc<Tensor>, options: &Options, destination: Destination) -> Result<Arc<Tensor>> {
    Plan::convert(source, options)?.run(destination)
}

/// A copy in new memory: tiles as they are, anything else row-major.
pub fn duplicate(source: &Arc<Tensor>) -> Result<Arc<Tensor>> {
    duplicate_aligned(source, 1)
}

pub fn duplicate_aligned(source: &Arc<Tensor>, alignment: usize) -> Result<Arc<Tensor>> {
    Plan::copy(source)?.run(Destination::Aligned(alignment))
}

/// Writes the source's values into an existing host tensor of the same shape.
pub fn assign(source: &Arc<Tensor>, destination: &Arc<Tensor>, rounding: Rounding, pad_value: f64) -> Result<()> {
    let (from, to) = (source.desc().shape(), destination.desc().shape());
    ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
    let target = Target::existing(destination)?;
    Plan::new([Piece::whole(source.to_host()?)], destination.desc().clone(), rounding, pad_value).fill(&target)
}
