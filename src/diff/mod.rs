//! Judges a run by a golden one, from a dump or as it happens, and finds its first wrong op.
//!
//! ```text
//! pair an op -> the stretch since the last sure pairs -> rerun it, or run the reference, or apply the rule
//!            -> a sure pair, or a suspect that later pairs clear or confirm -> results -> verdict -> report
//! ```

mod blame;
mod blocks;
mod candidates;
mod clues;
mod codes;
mod culprit;
mod curves;
mod ggml;
mod graph;
mod judge;
mod judge_inputs;
mod judge_recomputed;
mod kinds;
mod live;
mod matcher;
mod measure;
mod noise;
mod offline;
mod order;
mod outcome;
mod picture;
mod profile;
mod replay;
mod report;
mod results;
mod roles;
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
