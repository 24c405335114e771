//! What is particular to ttnn.

pub mod tensorbin;
