//! Op callbacks: a runtime announces each op, and frontends look at its operands or replace them.

mod announcement;
mod dump;
mod op;
mod registry;
mod replace;

pub use announcement::{Announcement, Label, Operand, Shards};
pub use dump::Dump;
pub use op::Op;
pub use registry::Registry;
