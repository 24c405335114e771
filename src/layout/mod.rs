//! Where a tensor's elements lie: arithmetic only, no memory.

mod desc;
mod dims;
mod element;
mod strided;
mod tile;
mod tiled;

pub use desc::{Arrangement, Desc, Layout};
pub use dims::{Dims, MAX_RANK, Window};
pub use element::Element;
pub use strided::row_major_strides;
pub use tile::{FACE, Tile};
