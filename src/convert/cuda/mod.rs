//! CUDA tensors as sources and results. They pass through pinned memory in slabs, and one travels while the next is converted.

mod slabs;

pub mod read;
pub mod write;
