//! The inner loops. Each has a portable form, which a kernel set may replace with one that gives the same bytes.
//!
//! Kernels take raw pointers of any alignment. Their one safety contract: every element that the
//! arguments describe is valid to read or write, and source and destination do not overlap.
#![allow(unsafe_op_in_unsafe_fn)]

pub mod arithmetic;
#[cfg(target_arch = "x86_64")]
mod avx2;
pub mod bits;
pub mod block_float;
pub mod cast;
mod elementwise;
mod float_mode;
mod guesses;
mod isa;
pub mod moves;
pub mod profile;
mod rows;
mod set;
pub mod shuffles;
pub mod statistics;

pub use float_mode::DefaultFloatMode;
pub use isa::Isa;
pub use moves::finish_streaming;
pub use rows::{Grid, RowKernel, Rows};
