//! Tenport: the tensor boundary between ML compiler runtimes and their frontends.
//!
//! The only interface is the C ABI in [`capi`]. Each module uses only those listed before it.

mod error;

mod feature;

mod os;

mod panics;

mod process;

mod encoding;

mod dtype;

mod layout;

mod event;

mod tensor;

mod kernels;

mod threads;

mod cuda;

mod convert;

mod lazy;

mod dlpack;

mod device;

mod mesh;

mod hooks;

mod conv;

mod compare;

mod checkpoint;

mod ttnn;

mod dump;

mod diff;

pub mod capi;

// Tests of the private modules are compiled with them.
#[cfg(test)]
#[path = "../tests/engine/mod.rs"]
mod engine_tests;

#[cfg(any(test, feature = "fuzz"))]
#[path = "../tests/fuzz/checks/mod.rs"]
pub mod fuzz;

#[cfg(any(test, feature = "fuzz"))]
#[cfg_attr(not(test), allow(dead_code))]
#[path = "../tests/engine/naive.rs"]
mod naive;
