//! ggml's blocks as floats, whichever kind of file holds them.

use crate::dtype::DType;
use crate::error::Result;
use crate::lazy::{self, Affine};
use crate::mesh::{AnyTensor, MeshTensor};
use crate::tensor::TensorRef;
use std::collections::BTreeMap;
use std::sync::Arc;

/// GGUF's metadata about blocks that a dequantised model no longer has.
const QUANTIZATION_KEYS: [&str; 2] = ["general.file_type", "general.quantization_version"];

/// Replaces each tensor of blocks by a lazy value.
pub fn dequantize(
    tensors: &mut BTreeMap<String, AnyTensor>,
    metadata: &mut BTreeMap<String, String>,
    dtype: DType,
) -> Result<()> {
    let has_blocks = |tensor: &TensorRef| tensor.desc().dtype().has_row_blocks();
    for (name, tensor) in tensors {
        let values = |blocks: &TensorRef| -> Result<TensorRef> {
            let values = lazy::scaled(blocks, &Affine { dtype: Some(dtype), ..Affine::default() });
            let values = values.map_err(|error| error.context(format_args!("tensor {name:?}")))?;
            Ok(if blocks.memory().read_only { values } else { values.watching_exports(name) })
        };
        *tensor = match &*tensor {
            AnyTensor::Single(blocks) if has_blocks(blocks) => AnyTensor::Single(values(blocks)?),
            AnyTensor::Mesh(spread) if has_blocks(spread.model()) => {
                let shards = spread.map_shards(|_, shard| values(shard))?;
                AnyTensor::Mesh(Arc::new(MeshTensor::new(spread.sharding().clone(), shards, spread.global_shape())?))
            }
            _ => continue,
        };
    }
    QUANTIZATION_KEYS.iter().for_each(|&key| drop(metadata.remove(key)));
    Ok(())
}
