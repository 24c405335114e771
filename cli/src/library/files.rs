use super::{MeshTensor, Tensor, c_path, check, produce, text};
use anyhow::Result;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use tenport_sys::*;

pub enum AnyTensor {
    Single(Tensor),
    Mesh(MeshTensor),
}

impl AnyTensor {
    /// Takes over whichever reference is not NULL.
    fn own(tensor: *mut tenport_tensor_t, mesh_tensor: *mut tenport_mesh_tensor_t) -> Self {
        if tensor.is_null() { Self::Mesh(MeshTensor(mesh_tensor)) } else { Self::Single(Tensor(tensor)) }
    }

    /// The tensors that a file stores for it: replicas that are one tensor count once.
    pub fn stored(&self) -> Vec<Tensor> {
        let mut seen = HashSet::new();
        match self {
            // SAFETY: the handle is live.
            Self::Single(tensor) => Vec::from_iter(unsafe { Tensor::share(tensor.0) }),
            Self::Mesh(spread) => spread.shards().into_iter().filter(|shard| seen.insert(shard.0)).collect(),
        }
    }
}

/// Owns a reference.
pub struct Checkpoint(*mut tenport_checkpoint_t);

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { tenport_checkpoint_release(self.0) }
    }
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let path = c_path(path)?;
        // SAFETY: the path is a C string.
        produce(|out| unsafe { tenport_checkpoint_open(path.as_ptr(), out) }).map(Self)
    }

    pub fn tensors(&self) -> BTreeMap<String, AnyTensor> {
        // SAFETY: the handle is live, and lends each entry's name and one of its tensors.
        unsafe {
            let entries = (0..tenport_checkpoint_entry_count(self.0)).map(|at| tenport_checkpoint_entry(self.0, at));
            let share = |entry: tenport_checkpoint_entry_t| {
                AnyTensor::own(tenport_tensor_retain(entry.tensor), tenport_mesh_tensor_retain(entry.mesh_tensor))
            };
            entries.map(|entry| (text(entry.name), share(entry))).collect()
        }
    }

    pub fn metadata(&self) -> BTreeMap<String, String> {
        // SAFETY: the handle is live, and lends each pair's strings.
        unsafe {
            let pairs =
                (0..tenport_checkpoint_metadata_count(self.0)).map(|at| tenport_checkpoint_metadata(self.0, at));
            pairs.map(|pair| (text(pair.key), text(pair.value))).collect()
        }
    }
}

pub fn open_tensorbin(path: &Path) -> Result<AnyTensor> {
    let mut contents = tenport_tensorbin_t::default();
    // SAFETY: the path is a C string, and the struct has its size set.
    check(unsafe { tenport_tensorbin_open(c_path(path)?.as_ptr(), &mut contents) })?;
    Ok(AnyTensor::own(contents.tensor, contents.mesh_tensor))
}
