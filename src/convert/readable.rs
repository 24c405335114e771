//! What the engine reads in place of a tensor that is on a device, or still to be made.

use super::cuda;
use crate::cuda::Gpu;
use crate::error::Result;
use crate::feature;
use crate::tensor::{Postponed, Tensor, TensorRef};

impl Tensor {
    /// A tensor with the same values that the engine can read now. Everything that reads values asks here first.
    /// It waits for a transfer, and downloads a device tensor in its logical dtype. The result may be lazy.
    pub fn to_host(&self) -> Result<TensorRef> {
        if let Some(place) = self.on_device() {
            return place.storage.to_host(&self.to_ref());
        }
        if self.is_cuda() {
            return cuda::read::download(self);
        }
        self.check_host()?;
        self.as_postponed().map_or_else(|| Ok(self.to_ref()), Postponed::make)
    }

    /// The same for a plan, which downloads CUDA memory itself as it goes.
    pub(super) fn for_plan(&self) -> Result<TensorRef> {
        let stores_its_values = self.has_cuda_memory() && self.host_desc()?.element() == self.desc().element();
        match if stores_its_values { self.as_cuda()? } else { None } {
            Some(plain) if feature::DEVICES.is_built && plain.desc().count() > 0 => {
                Gpu::of(plain.device()).map(|_| plain)
            }
            _ => self.to_host(),
        }
    }
}
