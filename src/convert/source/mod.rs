//! Sources that are not one stretch of memory: tensors side by side, and the operands of other formulas.

mod joined;
mod operand;
mod order;

pub use joined::join;
pub use operand::{Operand, out_of};
pub use order::{dense_in, stored_order};
