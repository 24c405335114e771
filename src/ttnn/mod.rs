//! What is particular to ttnn.

pub mod plan;
pub mod tensorbin;
