//! The parts that a build may leave out. All code is compiled in every build, and a gate lets the optimiser drop it.

use crate::error::{Error, Result};

/// A feature of Cargo.toml.
#[derive(Clone, Copy)]
pub struct Feature {
    name: &'static str,
    pub is_built: bool,
}

pub const CONVERT: Feature = Feature { name: "convert", is_built: cfg!(feature = "convert") };
pub const DEVICES: Feature = Feature { name: "devices", is_built: cfg!(feature = "devices") };
pub const FILES: Feature = Feature { name: "files", is_built: cfg!(feature = "files") };
pub const DIFF: Feature = Feature { name: "diff", is_built: cfg!(feature = "diff") };

impl Feature {
    /// The gate: without the feature, nothing that follows `require()?` is in the library.
    #[inline(always)]
    pub fn require(self) -> Result<()> {
        if self.is_built { Ok(()) } else { Err(Error::Unsupported(self.refusal())) }
    }

    #[cold]
    fn refusal(self) -> String {
        let name = self.name;
        format!("the call needs the feature \"{name}\", which this build of Tenport leaves out")
    }
}
