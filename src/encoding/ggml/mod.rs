//! ggml's block types. Each has a function that unpacks a block into [`Group`]s, and one loop expands those of all.
//!
//! The values are those of the `gguf` package to the bit: a scale is rounded where it rounds one, or is exact.

mod grids;
mod group;
pub mod integers;
pub mod k_quants;
pub mod lattices;
pub mod levels;

pub use group::{GROUP, Group};
