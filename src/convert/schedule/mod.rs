//! The loop nests that move a region, and the one place that chooses among them.

mod cell;
mod clear;
mod gather;
mod jobs;
mod pick;
mod rows;
mod shuffle;
mod walk;

pub use clear::Clear;
pub use jobs::{Ends, Job, Jobs, run_together};
pub use pick::Scheduler;
pub use walk::Walk;
