use super::{Tensor, check, produce};
use anyhow::Result;
use std::collections::BTreeMap;
use std::slice;
use tenport_sys::*;

/// Owns a reference.
pub struct MeshTensor(pub(super) *mut tenport_mesh_tensor_t);

// SAFETY: the library's objects may be used from any thread.
unsafe impl Sync for MeshTensor {}

impl Drop for MeshTensor {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { tenport_mesh_tensor_release(self.0) }
    }
}

impl Clone for MeshTensor {
    fn clone(&self) -> Self {
        // SAFETY: the handle is live.
        Self(unsafe { tenport_mesh_tensor_retain(self.0) })
    }
}

impl MeshTensor {
    pub fn mesh_shape(&self) -> &[i64] {
        // SAFETY: the mesh and its shape live as long as the handle.
        unsafe {
            let mesh = tenport_mesh_tensor_mesh(self.0);
            slice::from_raw_parts(tenport_mesh_shape(mesh), tenport_mesh_rank(mesh) as usize)
        }
    }

    pub fn placements(&self) -> impl Iterator<Item = tenport_placement_t> {
        // SAFETY: the handle is live.
        (0..self.mesh_shape().len()).map(|axis| unsafe { tenport_mesh_tensor_placement(self.0, axis as i32) })
    }

    /// The shards that are present.
    pub fn shards(&self) -> Vec<Tensor> {
        self.slots().flatten().collect()
    }

    /// Each device's shard, in the mesh's order.
    fn slots(&self) -> impl Iterator<Item = Option<Tensor>> {
        let devices = self.mesh_shape().iter().product::<i64>() as usize;
        // SAFETY: the handle is live, and lends a shard or NULL.
        (0..devices).map(|index| unsafe { Tensor::share(tenport_mesh_tensor_shard(self.0, index)) })
    }

    /// A shard that is absent with all its replicas, unless the others hold every value.
    pub fn missing_shard(&self) -> Option<usize> {
        let axes: Vec<_> = self.mesh_shape().iter().zip(self.placements()).collect();
        let first_replica = |index: usize| {
            let (mut first, mut stride) = (index, 1);
            for &(&extent, placement) in axes.iter().rev() {
                if placement.kind == TENPORT_PLACEMENT_REPLICATE {
                    first -= index / stride % extent as usize * stride;
                }
                stride *= extent as usize;
            }
            first
        };
        let mut counts = BTreeMap::new();
        for (index, shard) in self.slots().enumerate() {
            let count = counts.entry(first_replica(index)).or_insert(None);
            *count = count.or_else(|| Some(shard?.describe().ok()?.element_count));
        }
        let is_whole = self.describe().is_some_and(|all| counts.values().flatten().sum::<i64>() == all.element_count);
        counts.into_iter().find(|(_, count)| count.is_none() && !is_whole).map(|(index, _)| index)
    }

    /// In the shards' dtype, even if that is a block float.
    pub fn gather(&self) -> Result<Tensor> {
        let options =
            tenport_convert_options_t { dtype: self.describe().unwrap_or_default().dtype, ..Default::default() };
        // SAFETY: the handle is live, and the options have their size set.
        produce(|out| unsafe { tenport_mesh_tensor_gather(self.0, &options, out) }).map(Tensor)
    }

    /// `None` if the shards are not parts of one tensor.
    pub fn describe(&self) -> Option<tenport_desc_t> {
        let mut desc = tenport_desc_t::default();
        // SAFETY: the handle is live, and the description has its size set.
        check(unsafe { tenport_mesh_tensor_describe(self.0, &mut desc) }).ok().map(|()| desc)
    }
}
