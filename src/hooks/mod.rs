//! Op callbacks: a runtime announces each op, and frontends look at its operands, replace them or dump them.

mod announcement;
mod attribute;
mod dump;
mod op;
mod record;
mod registry;
mod replace;

pub use announcement::{Announcement, Direction, Label, Operand, OperandLabel, Shards, matches_op};
pub use attribute::{Attribute, Float};
pub use dump::{Dump, DumpMode, DumpReader};
pub use op::Op;
pub use record::{OpRecord, OperandRecord, Outline};
pub use registry::Registry;
