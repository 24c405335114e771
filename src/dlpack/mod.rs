//! The DLPack boundary.

#[allow(dead_code, reason = "all of it goes into tenport_dlpack.h")]
pub mod abi;
pub mod env;
mod export;
mod import;
mod managed;
mod policy;

pub use export::{export, export_usual, fill};
pub use import::{ImportOptions, borrow, borrow_usual, import, import_usual};
pub use managed::Managed;
pub use policy::CopyPolicy;
