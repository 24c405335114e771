//! When an import or an export copies.

use crate::error::{Result, ensure, error};
use crate::tensor::Tensor;
use std::fmt::Display;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum CopyPolicy {
    #[default]
    IfNeeded,
    Never,
    Always,
}

impl CopyPolicy {
    /// Whether to copy, given why a copy is needed, if it is.
    #[inline]
    pub(super) fn copies(self, reason: Option<impl Display>) -> Result<bool> {
        match reason {
            Some(reason) if self == Self::Never => Err(error!(CopyRequired, "{reason}, and copies are forbidden")),
            _ => Ok(self == Self::Always || reason.is_some()),
        }
    }

    /// Copies go to the host. Whoever expects CUDA memory must not get that unasked.
    pub(super) fn check_may_move(self, tensor: &Tensor) -> Result<()> {
        ensure!(
            self == Self::Always || !tensor.has_cuda_memory(),
            Unsupported,
            "the tensor needs a copy, which would move it from {} to the host; ask for that copy, or convert it",
            tensor.device()
        );
        Ok(())
    }
}
