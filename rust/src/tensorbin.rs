use crate::call::{Output, c_path};
use crate::mesh::Handles;
use crate::{AnyTensor, Desc, MeshTensor, Result, Tensor};
use std::path::Path;
use std::ptr;
use tenport_sys::*;

/// What one of ttnn's .tensorbin files holds.
pub struct Tensorbin {
    pub tensor: AnyTensor,
    /// The label, the mesh device and the memory config. Its two handles and its size are not used.
    pub settings: tenport_tensorbin_t,
}

// SAFETY: the pointers in `settings` are never followed.
unsafe impl Sync for Tensorbin {}
// SAFETY: likewise.
unsafe impl Send for Tensorbin {}

output!(|file: tenport_tensorbin_t| -> Tensorbin {
    let tensor = AnyTensor::either(Output::from_c(file.tensor), Output::from_c(file.mesh_tensor));
    Self { tensor, settings: tenport_tensorbin_t { tensor: ptr::null_mut(), mesh_tensor: ptr::null_mut(), ..file } }
});

impl Tensorbin {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        make!(tenport_tensorbin_open(&c_path(path)?))
    }

    /// Replaces `path` atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let contents = contents(&self.settings, self.tensor.handles());
        call!(tenport_tensorbin_save(&c_path(path)?, &raw const contents))
    }

    /// The start of a file as a uint8 tensor, and the whole file's size, if `shard` describes each shard.
    pub fn header(
        settings: &tenport_tensorbin_t,
        spread: Option<&MeshTensor>,
        shard: &Desc,
    ) -> Result<(Tensor, usize)> {
        let handles = (ptr::null_mut(), spread.map_or(ptr::null_mut(), MeshTensor::as_ptr));
        let contents = contents(settings, handles);
        make_two!(tenport_tensorbin_make_header(&raw const contents, shard))
    }
}

fn contents(settings: &tenport_tensorbin_t, (tensor, mesh_tensor): Handles) -> tenport_tensorbin_t {
    tenport_tensorbin_t { struct_size: size_of_val(settings), tensor, mesh_tensor, ..*settings }
}
