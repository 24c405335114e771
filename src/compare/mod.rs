//! Numerical comparison of two tensors of any dtypes and layouts, in one threaded pass, and the statistics of one.

mod comparison;
mod moments;
mod pass;
mod statistics;
mod tally;
mod verdict;

pub use crate::kernels::statistics::Tolerance;
pub use comparison::{Comparison, check_limit, compare, expected_shards, paired_shards};
pub use statistics::statistics;
pub use tally::Largest;
pub use verdict::{Limits, assert_close};
