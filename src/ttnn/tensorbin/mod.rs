//! ttnn's `.tensorbin` files: the header's length as a little-endian u64, a FlatBuffer, and the shards' stored bytes.

mod flatbuffer;
mod form;
mod memory;
mod open;
mod save;
mod schema;
mod topology;

pub use memory::{CoreRange, MAX_CORE_RANGES, MemoryConfig, ShardSpec};
pub use open::{Tensorbin, open};
pub use save::{Header, Options, save};
