//! Op callbacks: a runtime announces each op, and frontends look at its operands or replace them.

mod announcement;
mod attribute;
mod op;
mod registry;
mod replace;

pub use announcement::{Announcement, Direction, Label, Operand, OperandLabel, Shards, matches_op};
pub use attribute::{Attribute, Float};
pub use op::Op;
pub use registry::Registry;
