//! Numerical comparison of two tensors of any dtypes and layouts, in one threaded pass.

mod comparison;
mod moments;
mod pass;
mod tally;
mod verdict;

pub use crate::kernels::statistics::Tolerance;
pub use comparison::{Comparison, check_limit, compare, expected_shards, without_leading_ones};
pub use tally::Largest;
pub use verdict::{Limits, assert_close, coordinates};
