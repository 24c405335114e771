//! What each fuzz target does with its bytes. seeded.rs runs the same checks on seeded inputs.
//!
//! Every `unsafe` block here calls the C ABI with pointers that tell the truth.
#![allow(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

pub mod checkpoint;
pub mod convert;
pub mod dlpack_import;
pub mod dtype;
pub mod dump;
pub mod gguf;
pub mod layout;
pub mod model;
pub mod parts;
pub mod tensorbin;

mod calls;
mod conv_plan;
mod input;
mod prepare;
#[cfg(test)]
mod seeded;
mod views;
