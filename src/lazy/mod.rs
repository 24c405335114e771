//! Lazy values: scaled, quantised and joined tensors, which the engine computes a block at a time while it reads them.
//!
//! Each is a strided view of a [`Formula`](crate::tensor::Formula), which stands in for a dense buffer.

mod buffers;
mod cast;
mod channels;
mod code_tables;
mod concat;
mod fold;
mod grouped;
mod magnitudes;
mod quantize;
mod scaled;
mod views;

pub use cast::cast;
pub use concat::{concat, stack};
pub use fold::{BatchNorm, fold_weight_norm};
pub use grouped::{Grouping, Groups, Packing, grouped};
pub use quantize::quantize;
pub use scaled::{Affine, scaled};
pub use views::{reshape, slice};
