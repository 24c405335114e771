//! Weights with side data, as CPU runtimes' kernels read them: a bias, a sum of weights or a scale for each output.

mod format;
mod job;
mod layer;
mod packing;
mod places;
mod rotation;
mod sharded;
mod sums;
mod vectors;

pub use format::{Field, MAX_FIELDS, Place};
pub use packing::Packing;
pub use sharded::pack_mesh_weights;

use super::WeightOptions;
use crate::convert::{self, Destination, HeldProgram};
use crate::error::Result;
use crate::layout::Desc;
use crate::tensor::TensorRef;
use layer::Layer;
use std::sync::Arc;

pub fn describe_packed(weight: &Desc, groups: i64, options: &WeightOptions, packing: &Packing) -> Result<Desc> {
    Layer::new(weight.dtype(), weight.shape(), groups, options, packing)?.describe()
}

pub fn pack_weights(
    weight: &TensorRef,
    groups: i64,
    options: &WeightOptions,
    packing: &Packing,
    destination: Destination,
) -> Result<TensorRef> {
    let layer = Layer::new(weight.logical().element.dtype(), weight.desc().shape(), groups, options, packing)?;
    let vectors = layer.read_vectors(layer.places.outputs(), packing)?;
    let result = convert::run(weight, &layer.request, destination)?;
    // SAFETY: the layer's program has filled the result.
    vectors.iter().for_each(|vector| unsafe { vector.write(&layer.places, 0, result.memory().data) });
    Ok(result)
}

/// The program keeps a copy of the vectors.
pub fn compile_packed(
    weight: &Desc,
    groups: i64,
    options: &WeightOptions,
    packing: &Packing,
    new_memory: Destination,
) -> Result<HeldProgram> {
    let layer = Layer::new(weight.dtype(), weight.shape(), groups, options, packing)?;
    let vectors = layer.read_vectors(layer.places.outputs(), packing)?;
    let Layer { request, places, .. } = layer;
    // SAFETY: it is called only on what the layer's program has filled.
    let finish = Arc::new(move |result| vectors.iter().for_each(|vector| unsafe { vector.write(&places, 0, result) }));
    let (again, finish_again) = (request.clone(), finish.clone());
    let call = Box::new(move |weight: &_, to| {
        convert::run(weight, &again, to).inspect(|result| finish_again(result.memory().data))
    });
    Ok(HeldProgram::new(weight, &request, new_memory, call)?.finished_by(finish))
}
