//! The inner loops. Each has a portable form, which a kernel set may replace with one that gives the same bytes.
//!
//! Kernels take raw pointers of any alignment. Their one safety contract: every element that the
//! arguments describe is valid to read or write, and source and destination do not overlap.
#![allow(unsafe_op_in_unsafe_fn)]

pub mod arithmetic;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub mod bits;
pub mod cast;
pub mod code_tables;
pub mod column_sums;
mod elementwise;
pub mod encoded_blocks;
mod extremes;
mod float_mode;
mod isa;
pub mod magnitudes;
pub mod moves;
#[cfg(target_arch = "aarch64")]
mod neon;
pub mod packed_words;
mod portable;
pub mod profile;
mod rows;
mod set;
pub mod shuffles;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod small_float_decoder;
mod speculative_cast;
pub mod statistics;
mod step_table;

pub use float_mode::DefaultFloatMode;
pub use isa::{Isa, link_casts};
pub use moves::finish_streaming;
pub use rows::{Grid, RowKernel, Rows, prefetch};
