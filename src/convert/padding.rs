//! The padding of a blocked result. Tiles are padded as they are written.

use super::jobs::Jobs;
use super::mover::pad_bits;
use super::options::Rounding;
use super::region::Region;
use crate::error::Result;
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};

/// For each dimension, fills the box past its end that no earlier one has.
pub fn fill(jobs: &mut Jobs, result: &TensorRef, value: f64, rounding: Rounding) -> Result<()> {
    let (shape, padded, dtype) = (result.desc().shape(), result.desc().padded_shape(), result.desc().dtype());
    let mut bits = pad_bits(dtype, value, rounding)?.to_vec();
    if shape == padded {
        return Ok(());
    }
    bits.resize(dtype.whole_bytes().max(bits.len()), 0);
    let one = Tensor::from_bytes(Desc::row_major(result.desc().element(), &[])?, &bits)?;
    let mut rest = [Region::of(&one.broadcast(padded)?), Region::with_padding(result)];
    for dim in (0..shape.len()).filter(|&dim| shape[dim] < padded[dim]) {
        let mut past = rest.clone();
        past.iter_mut().for_each(|region| region.narrow(dim, shape[dim], padded[dim] - shape[dim]));
        rest.iter_mut().for_each(|region| region.narrow(dim, 0, shape[dim]));
        let [from, to] = past;
        jobs.copy(from, to, rounding)?;
    }
    Ok(())
}
