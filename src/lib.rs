//! Tenport: the tensor boundary between ML compiler runtimes and their frontends.
//!
//! The stable interface is the C ABI in [`capi`]. The other modules are public for the tests and
//! fuzzers, and may change. Each uses only those listed before it.

pub mod error;

pub mod panics;

pub mod process;

pub mod dtype;

pub mod layout;

pub mod event;

pub mod tensor;

pub mod kernels;

pub mod convert;

pub mod dlpack;

pub mod device;

pub mod mesh;

#[allow(unsafe_op_in_unsafe_fn)]
pub mod conv;

pub mod compare;

pub mod checkpoint;

pub mod ttnn;

pub mod hooks;

pub mod capi;
