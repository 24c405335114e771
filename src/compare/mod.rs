//! Numerical comparison of two tensors of any dtypes and layouts, in one threaded pass.

mod comparison;
mod moments;
mod pass;
mod tally;
mod verdict;

pub use crate::kernels::statistics::Tolerance;
pub use comparison::{Comparison, compare, expected_shards};
pub use tally::Largest;
pub use verdict::{Limits, assert_close};
