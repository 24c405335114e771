//! The header's tables. A union is two fields, its kind and its value. A bool is a `u8`, and an `i32` is a `u32`.

use super::flatbuffer::{Entry, Field, Slot, Verified, follow, read_u64, tables, write_table};
use crate::error::{Result, error};
use crate::layout::Dims;
use flatbuffers::{FlatBufferBuilder, Verifier};

/// The header's length, before it.
pub const LENGTH_BYTES: usize = 8;

pub const ROW_MAJOR_PAGES: u8 = 1;
pub const TILE_PAGES: u8 = 2;
pub const INLINE_STORAGE: u8 = 1;
pub const REPLICATE: u8 = 0;
pub const SHARD: u8 = 1;

tables! {
    /// Read alone and first, since a newer root may not fit the one below. ttnn 0.81.1 writes none.
    Version { 4 number: u32 }
    Root { 0 spec: Spec, 1 device_mesh: Numbers, 2 shards: Vec<Shard>, 3 topology: Option<Topology> }
    /// A mesh's shape, or a coordinate in one.
    Numbers { 0 values: Vec<u32> }
    Shard { 0 storage_kind: u8, 1 bytes: Bytes, 2 coordinate: Numbers }
    /// A grid of shards, and the device of each in row-major order.
    Topology { 0 shape: Numbers, 1 placements: Vec<Placement>, 2 coordinates: Vec<Numbers> }
    Placement { 0 kind: u8, 1 dim: u32 }

    Spec { 0 shape: Vec<u32>, 1 layout: Layout }
    Layout { 0 dtype: u8, 1 pages_kind: u8, 2 pages: Pages, 3 memory: Memory, 4 alignment: Vec<u32> }
    Pages { 0 tile: Option<Tile> }
    Tile { 0 height: u32, 1 width: u32, 2 transposed: u8, 3 face_height: u32, 4 face_width: u32 }

    Memory {
        0 layout: u16,
        1 buffer_type: u16,
        2 matrix_shards: Option<MatrixShards>,
        3 nd_shards: Option<NdShards>,
        /// ttnn derives the other of the two when it loads a file.
        4 made_with_nd_shards: u8,
        5 per_core_allocation: u8,
        6 range_lockstep_allocation: u8,
    }
    MatrixShards { 0 cores: Cores, 1 height: u32, 2 width: u32, 3 column_major: u8, 4 logical_mode: u8 }
    NdShards { 0 shape: Vec<u32>, 1 cores: Cores, 2 column_major: u8, 3 strategy: u8 }
    Cores { 0 ranges: Vec<CoreRange> }
    CoreRange { 0 first: Core, 1 last: Core }
    Core { 0 x: u32, 1 y: u32 }
}

/// A range of what follows the header. It is a FlatBuffers struct, not a table.
#[derive(Clone, Copy, Default)]
pub struct Bytes {
    pub offset: u64,
    pub size: u64,
}

impl Field for Bytes {
    fn read(verifier: &mut Verifier, buffer: &[u8], at: usize) -> Verified<Self> {
        let start = follow(verifier, at)?;
        Ok(Self { offset: read_u64(verifier, buffer, start)?, size: read_u64(verifier, buffer, start + 8)? })
    }

    fn write(&self, builder: &mut FlatBufferBuilder) -> Slot {
        // A buffer is built back to front.
        builder.push(self.size);
        Slot::Offset(builder.push(self.offset).as_union_value())
    }
}

pub fn widen(values: &[u32]) -> Dims {
    values.iter().map(|&value| value.into()).collect()
}

pub fn narrow(values: &[i64]) -> Result<Vec<u32>> {
    let narrowed = values.iter().map(|&value| u32::try_from(value)).collect::<std::result::Result<_, _>>();
    narrowed.map_err(|_| error!(InvalidArgument, "{values:?} does not fit ttnn's unsigned 32-bit extents"))
}
