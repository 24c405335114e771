//! The one engine. Every conversion of host memory fills its destination a cache-sized block at a time:
//!
//! ```text
//! source + index map -> read block -> cast -> write block (row-major, tile, block float)
//! ```

mod batch;
mod codec;
mod destination;
mod mover;
pub mod pool;
mod range;
mod region;
mod walk;

pub use batch::{Batch, Job};
pub use destination::{CallerBuffer, Destination, Target};
pub use mover::{BlockReader, Mover, Scratch};
pub use region::{Axis, Cursor, Pos, Region, Store};
pub use walk::Walk;

use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::kernels::cast::Cast;
use crate::layout::{Arrangement, Desc, Element};
use crate::tensor::Tensor;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default)]
pub struct Rounding {
    /// Clamp what an integer or a small float cannot hold.
    pub saturate: bool,
    /// Pack block floats with ties away from zero, not to even.
    pub ties_away: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default the source's, but float32 for block floats that leave their tiles.
    pub dtype: Option<DType>,
    pub arrangement: Arrangement,
    pub subbyte_padded: bool,
    pub rounding: Rounding,
    pub pad_value: f64,
}

impl Options {
    /// Options that give this description's element type and tiles.
    pub fn like(desc: &Desc) -> Self {
        Self {
            dtype: Some(desc.dtype()),
            arrangement: desc.arrangement(),
            subbyte_padded: desc.element().is_padded(),
            ..Self::default()
        }
    }

    /// Options that give the logical values of this description, row-major.
    pub fn logical(desc: &Desc) -> Self {
        Self { subbyte_padded: desc.element().is_padded(), ..Self::default() }
    }

    /// The description of the result, which has `shape` and comes from elements of `from`.
    pub fn result(&self, from: DType, shape: &[i64]) -> Result<Desc> {
        let dtype = self.dtype.unwrap_or(match self.arrangement {
            Arrangement::RowMajor => from.decoded(),
            Arrangement::Tiled(_) => from,
        });
        Cast::check(from.decoded(), dtype.decoded())?;
        Desc::dense(Element::new(dtype, self.subbyte_padded), shape, self.arrangement)
    }
}

pub fn describe(source: &Desc, options: &Options) -> Result<Desc> {
    options.result(source.dtype(), source.shape())
}

pub fn convert(source: &Arc<Tensor>, options: &Options, destination: Destination) -> Result<Arc<Tensor>> {
    Batch::run_one(|batch| plan(batch, source, options, destination))
}

/// Adds a conversion to a batch. The result has its values once the batch has run.
pub fn plan(
    batch: &mut Batch,
    source: &Arc<Tensor>,
    options: &Options,
    destination: Destination,
) -> Result<Arc<Tensor>> {
    let (result, source) =
        (options.result(source.logical().element.dtype(), source.desc().shape())?, source.to_host()?);
    let target = destination.provide(result)?;
    plan_fill(batch, &source, &target, options.rounding, options.pad_value)?;
    Ok(target.tensor)
}

/// A copy in new memory: tiles as they are, anything else row-major.
pub fn duplicate(source: &Arc<Tensor>) -> Result<Arc<Tensor>> {
    duplicate_aligned(source, 1)
}

pub fn duplicate_aligned(source: &Arc<Tensor>, alignment: usize) -> Result<Arc<Tensor>> {
    let source = source.to_host()?;
    let target = Target::fresh(source.desc().densified()?, alignment)?;
    Batch::run_one(|batch| plan_fill(batch, &source, &target, Rounding::default(), 0.0))?;
    Ok(target.tensor)
}

/// Writes the source's values into an existing host tensor of the same shape.
pub fn assign(source: &Arc<Tensor>, destination: &Arc<Tensor>, rounding: Rounding, pad_value: f64) -> Result<()> {
    Batch::run_one(|batch| plan_assign(batch, source, destination, rounding, pad_value))
}

pub fn plan_assign(
    batch: &mut Batch,
    source: &Arc<Tensor>,
    destination: &Arc<Tensor>,
    rounding: Rounding,
    pad_value: f64,
) -> Result<()> {
    let (from, to) = (source.desc().shape(), destination.desc().shape());
    ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
    let target = Target::existing(destination)?;
    plan_fill(batch, &source.to_host()?, &target, rounding, pad_value)
}

fn plan_fill(
    batch: &mut Batch,
    source: &Arc<Tensor>,
    target: &Target,
    rounding: Rounding,
    pad_value: f64,
) -> Result<()> {
    batch.connect(source, &[], target, rounding)?;
    let (from, to) = (source.desc(), target.tensor.desc());
    if !to.is_strided() && from == to && pad_value.to_bits() == 0 {
        // The same tiles keep every bit, their padding and their shared exponents too.
        batch.copy(&Region::of(&*source.bytes_view()?), &Region::of(&*target.tensor.bytes_view()?), rounding)
    } else {
        batch.fill(&Region::of(source), &target.tensor, rounding, pad_value)
    }
}
