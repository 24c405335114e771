//! What is particular to ttnn.

pub mod plan;
pub mod rounding;
pub mod tensorbin;
