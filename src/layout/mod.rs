//! Where a tensor's elements lie: arithmetic only, no memory.

mod blocked;
mod blocking;
mod desc;
mod dims;
mod element;
mod notation;
mod row_blocks;
mod runs;
mod sort;
mod strided;
mod tile;
mod tiled;

pub use blocking::{Blocking, InnerBlock, MAX_BLOCKS};
pub use desc::{Arrangement, Blocked, Desc, Digit, Layout};
pub use dims::{Dims, MAX_RANK, Window, coordinates, without_leading_ones};
pub use element::Element;
pub use notation::{Tag, from_xla_tiles, xla_tiles};
pub use runs::Runs;
pub use sort::sort_few;
pub use strided::row_major_strides;
pub use tile::{FACE, Tile};
