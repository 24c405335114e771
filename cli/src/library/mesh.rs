use super::{Tensor, check};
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
        let devices = self.mesh_shape().iter().product::<i64>() as usize;
        // SAFETY: the handle is live, and lends a shard or NULL.
        (0..devices).filter_map(|index| unsafe { Tensor::share(tenport_mesh_tensor_shard(self.0, index)) }).collect()
    }

    /// `None` if the shards are not parts of one tensor.
    pub fn describe(&self) -> Option<tenport_desc_t> {
        let mut desc = tenport_desc_t::default();
        // SAFETY: the handle is live, and the description has its size set.
        check(unsafe { tenport_mesh_tensor_describe(self.0, &mut desc) }).ok().map(|()| desc)
    }
}
