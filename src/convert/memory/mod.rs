//! Where a tensor's elements lie, and how one block of them is read, cast and written.

mod blocked_index;
mod codec;
mod cut;
mod index_map;
mod mover;
mod region;
mod row_blocks;
mod scratch;
mod store;

pub use codec::Codec;
pub use cut::{Bounds, Place, cut};
pub use index_map::{Axis, Cursor, IndexMap, Pos};
pub use mover::{BlockReader, Extent, Mover, Room, pad_bits};
pub use region::Region;
pub use scratch::{Kept, Scratch};
pub use store::{Address, STREAM_FROM, Store};
