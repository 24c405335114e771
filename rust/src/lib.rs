//! Tenport's C ABI, made safe. It links the shared library, and `tenport.h` documents each call.
//!
//! A C struct without pointers is used as it is: `ConvertOptions { saturate: 1, ..Default::default() }`. Constants,
//! and the calls that have no wrapper, are in [`sys`].
//!
//! Tensors are shared between threads and their contents are not synchronised, so whatever writes one is `unsafe`.

#[macro_use]
mod call;

mod checkpoint;
mod compare;
mod context;
mod conv;
mod desc;
mod diff;
mod dtype;
mod error;
mod event;
mod executor;
mod hooks;
mod lazy;
mod library;
mod mesh;
mod op;
mod packing;
mod program;
mod tensor;
mod tensorbin;

pub use tenport_sys as sys;
pub use {checkpoint::*, compare::*, context::*, conv::*, desc::*, diff::*, dtype::*};
pub use {
    error::*, event::*, executor::*, hooks::*, lazy::*, library::*, mesh::*, op::*, packing::*, program::*, tensor::*,
    tensorbin::*,
};
