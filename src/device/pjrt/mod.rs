//! The backend over any PJRT plugin.

pub mod abi;
mod backend;
mod buffer;
mod client;
mod plugin;
mod shape;
mod view;

pub use backend::PjrtBackend;
pub use client::{Client, OptionValue};
pub use plugin::Plugin;
pub use view::view;
