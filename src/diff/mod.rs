//! Finds the first wrong op of a run by comparing it with a golden one, from a dump or as it happens.
//!
//! ```text
//! pairing -> measure each output -> the rule, against what the inputs carried -> ledger -> report
//! ```

mod blocks;
mod case;
mod culprit;
mod graph;
mod inquiry;
mod ledger;
mod live;
mod measure;
mod offline;
mod outcome;
mod pairing;
mod picture;
mod profile;
mod report;
mod rule;
mod shared;
mod sketch;
mod values;

pub use live::Checker;
pub use offline::diff;
pub use outcome::Row;
pub use report::{html, json, text};
pub use shared::SharedDiff;
