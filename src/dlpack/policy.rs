//! When an import or an export copies.

use crate::error::{Result, error};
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
}
