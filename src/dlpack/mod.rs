//! The DLPack boundary.

pub mod abi;
pub mod env;
mod export;
mod import;
mod managed;
mod policy;

pub use export::{export, fill};
pub use import::{ImportOptions, borrow, import};
pub use managed::Managed;
pub use policy::CopyPolicy;
