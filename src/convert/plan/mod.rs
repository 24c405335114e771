//! Results that take more than one run of one program: those of several pieces, of files, or made a range at a time.

mod batch;
mod pieces;
mod ranges;
mod slabs;
mod staging;
mod upload;

pub use batch::Batch;
pub use pieces::{Piece, Plan};
pub use ranges::have_equal_bytes;
pub use staging::{Staging, read_into, staged};
