//! Dumps: a run's ops and their operands in a folder, as a file for each op (`files`) or as one log (`log`).
//!
//! Nothing is synced, and an op counts only once it is written whole. So a killed run leaves all its earlier ops, and
//! lacks only the record of its end.

mod files;
mod folder;
mod log;
mod reader;
mod record;
mod run;
mod stored;
mod values;
mod writer;

pub use reader::DumpReader;
pub use record::{OpRecord, OperandRecord, Outline};
pub use run::DumpMode;
pub use writer::Dump;
