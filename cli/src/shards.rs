//! The shards that a file has of a tensor.

use std::collections::{BTreeMap, HashSet};
use tenport::sys::TENPORT_PLACEMENT_REPLICATE;
use tenport::{AnyTensor, MeshTensor, Tensor};

/// The tensors that a file stores for it: replicas that are one tensor count once.
pub fn stored(tensor: &AnyTensor) -> Vec<Tensor> {
    let mut seen = HashSet::new();
    match tensor {
        AnyTensor::Single(tensor) => vec![tensor.clone()],
        AnyTensor::Mesh(spread) => spread.shards().flatten().filter(|shard| seen.insert(shard.as_ptr())).collect(),
    }
}

pub fn stored_size(tensor: &AnyTensor) -> u64 {
    stored(tensor).iter().map(|shard| shard.byte_size() as u64).sum()
}

/// A shard that is absent with all its replicas, unless the others hold every value.
pub fn missing_shard(tensor: &MeshTensor) -> Option<usize> {
    let axes: Vec<_> = tensor.mesh().shape().iter().copied().zip(tensor.placements()).collect();
    let first_replica = |index: usize| {
        let (mut first, mut stride) = (index, 1);
        for &(extent, placement) in axes.iter().rev() {
            if placement.kind == TENPORT_PLACEMENT_REPLICATE {
                first -= index / stride % extent as usize * stride;
            }
            stride *= extent as usize;
        }
        first
    };
    let mut counts = BTreeMap::new();
    for (index, shard) in tensor.shards().enumerate() {
        let count = counts.entry(first_replica(index)).or_insert(None);
        *count = count.or(shard.map(|shard| shard.element_count()));
    }
    let is_whole = tensor.describe().is_ok_and(|all| counts.values().flatten().sum::<i64>() == all.element_count);
    counts.into_iter().find(|(_, count)| count.is_none() && !is_whole).map(|(index, _)| index)
}
