//! CUDA's driver, which is opened when a tensor first needs it: ordering streams, pinned memory and copies.

pub mod abi;
mod driver;

mod memory;
mod stream;

mod copy;
mod order;

pub use copy::{InFlight, copy_directly, download, upload};
pub use driver::{Gpu, has_driver};
pub use memory::{DeviceMemory, PIECE_BYTES, Pinned};
pub use order::{is_ready_on, order, order_before, record_stream, view_on, wait_for, wait_while_busy};
pub use stream::OwnedStream;
