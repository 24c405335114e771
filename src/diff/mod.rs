//! Judges a run by a golden one, from a dump or as it happens, and finds its first wrong op.
//!
//! ```text
//! pair an op -> the stretch since the last sure pairs -> run the reference on it, or else apply the rule
//!            -> a sure pair, or a suspect that later pairs clear or confirm -> results -> verdict -> report
//! ```

mod attention_check;
mod blame;
mod blocks;
mod candidates;
mod culprit;
mod graph;
mod judge;
mod kinds;
mod live;
mod matcher;
mod measure;
mod noise;
mod offline;
mod order;
mod outcome;
mod own_check;
mod picture;
mod profile;
mod replay;
mod report;
mod results;
mod roles;
mod row_check;
mod rule;
mod runs;
mod settings;
mod shared;
mod sketch;
mod steps;
mod stray;
mod stretch_noise;
mod values;
mod weights;

pub use live::Checker;
pub use offline::diff;
pub use outcome::Row;
pub use report::{html, json, text};
pub use runs::Reference;
pub use settings::Settings;
pub use shared::SharedDiff;
