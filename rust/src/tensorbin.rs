use crate::call::{Output, c_path};
use crate::{AnyTensor, Desc, Result, Tensor};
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
        let contents = self.contents();
        call!(tenport_tensorbin_save(&c_path(path)?, &raw const contents))
    }

    /// The start of the file as a uint8 tensor, and the whole file's size, if `shard` describes each shard.
    pub fn header(&self, shard: &Desc) -> Result<(Tensor, usize)> {
        let (contents, mut header) = (self.contents(), ptr::null_mut());
        let size = make!(tenport_tensorbin_make_header(&raw const contents, shard, &raw mut header))?;
        // SAFETY: the call has succeeded, so the header is ours.
        Ok((unsafe { Tensor::from_raw(header) }, size))
    }

    fn contents(&self) -> tenport_tensorbin_t {
        let (tensor, mesh_tensor) = self.tensor.handles();
        tenport_tensorbin_t { struct_size: size_of::<tenport_tensorbin_t>(), tensor, mesh_tensor, ..self.settings }
    }
}
