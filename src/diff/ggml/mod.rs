//! ggml's ops, computed again. The noise of a quantised run hides faults from its golden values, so each op is split
//! into two questions that have no such noise: does the kernel give what the op asks for (`own_check`), and does the
//! graph ask for what the golden run computes (`rerun`)?

mod array;
mod attention;
mod compute;
mod golden_weight;
mod moves;
mod own_check;
mod product;
mod rerun;
mod rope;
mod rows;

pub use own_check::{Outcome, own_check};
pub use rerun::{Rerun, Rerunner, is_worth_keeping};
