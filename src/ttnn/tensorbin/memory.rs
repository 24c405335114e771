//! ttnn's memory config: where a tensor will lie within one chip. On the host it only pads row-major rows.

use super::schema::{self, narrow, widen};
use crate::error::{Result, ensure, error};
use crate::layout::{Arrangement, Desc, Dims, MAX_RANK};

pub const MAX_CORE_RANGES: usize = 256;

const INTERLEAVED: u16 = 0;
const HEIGHT_SHARDED: u16 = 2;
const WIDTH_SHARDED: u16 = 3;
const BLOCK_SHARDED: u16 = 4;
const ND_SHARDED: u16 = 5;
const LAYOUTS: [u16; 5] = [INTERLEAVED, HEIGHT_SHARDED, WIDTH_SHARDED, BLOCK_SHARDED, ND_SHARDED];
const BUFFER_TYPES: u16 = 5;
const STRATEGIES: u8 = 3;

/// Its enumerations have the file's codes. The default is interleaved DRAM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryConfig {
    pub buffer_type: u16,
    pub layout: u16,
    pub shards: ShardSpec,
    pub per_core_allocation: bool,
    pub range_lockstep_allocation: bool,
}

/// Empty for an interleaved tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardSpec {
    pub shape: Dims,
    pub cores: Vec<CoreRange>,
    pub column_major: bool,
    pub strategy: u8,
}

/// The cores from `first` to `last`, both included. Each is `[x, y]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreRange {
    pub first: [u32; 2],
    pub last: [u32; 2],
}

impl CoreRange {
    fn extents(&self) -> [u64; 2] {
        [0, 1].map(|axis| u64::from(self.last[axis] - self.first[axis]) + 1)
    }

    fn overlaps(&self, other: &Self) -> bool {
        (0..2).all(|axis| self.first[axis] <= other.last[axis] && other.first[axis] <= self.last[axis])
    }
}

impl MemoryConfig {
    pub(super) fn read(record: &schema::Memory) -> Result<Self> {
        let cores = |cores: &schema::Cores| {
            let ranges = cores.ranges.iter();
            ranges
                .map(|range| CoreRange { first: [range.first.x, range.first.y], last: [range.last.x, range.last.y] })
                .collect()
        };
        let (layout, shards) = match (&record.matrix_shards, &record.nd_shards) {
            (_, Some(nd)) if record.made_with_nd_shards != 0 => {
                let (shape, column_major) = (widen(&nd.shape), nd.column_major != 0);
                (ND_SHARDED, ShardSpec { shape, cores: cores(&nd.cores), column_major, strategy: nd.strategy })
            }
            (Some(matrix), _) if record.layout != INTERLEAVED => {
                ensure!(matrix.logical_mode == 0, Unsupported, "the shard mode is LOGICAL, which ttnn has dropped");
                let (shape, column_major) = (widen(&[matrix.height, matrix.width]), matrix.column_major != 0);
                (record.layout, ShardSpec { shape, cores: cores(&matrix.cores), column_major, strategy: 0 })
            }
            _ => (record.layout, ShardSpec::default()),
        };
        let config = Self {
            buffer_type: record.buffer_type,
            layout,
            shards,
            per_core_allocation: record.per_core_allocation != 0,
            range_lockstep_allocation: record.range_lockstep_allocation != 0,
        };
        config.check_known()?;
        Ok(config)
    }

    pub(super) fn write(&self) -> Result<schema::Memory> {
        let core = |[x, y]: [u32; 2]| schema::Core { x, y };
        let ranges = self.shards.cores.iter();
        let ranges = ranges.map(|range| schema::CoreRange { first: core(range.first), last: core(range.last) });
        let (cores, shape) = (schema::Cores { ranges: ranges.collect() }, narrow(&self.shards.shape)?);
        let (column_major, strategy) = (self.shards.column_major.into(), self.shards.strategy);
        let (matrix_shards, nd_shards) = match (self.layout, &shape[..]) {
            (ND_SHARDED, _) => (None, Some(schema::NdShards { shape, cores, column_major, strategy })),
            (_, &[height, width]) => {
                (Some(schema::MatrixShards { cores, height, width, column_major, logical_mode: 0 }), None)
            }
            _ => (None, None),
        };
        Ok(schema::Memory {
            layout: self.layout,
            buffer_type: self.buffer_type,
            matrix_shards,
            made_with_nd_shards: nd_shards.is_some().into(),
            nd_shards,
            per_core_allocation: self.per_core_allocation.into(),
            range_lockstep_allocation: self.range_lockstep_allocation.into(),
        })
    }

    /// Row-major rows are padded to whole shards.
    pub(super) fn row_multiple(&self) -> Option<i64> {
        self.shards.shape.last().copied().filter(|&width| width > 0)
    }

    fn check_known(&self) -> Result<()> {
        let Self { buffer_type, layout, shards: ShardSpec { shape, cores, strategy, .. }, .. } = self;
        ensure!(*buffer_type < BUFFER_TYPES, Unsupported, "buffer type {buffer_type} is unknown");
        ensure!(LAYOUTS.contains(layout), Unsupported, "memory layout {layout} is unknown");
        ensure!(*strategy < STRATEGIES, Unsupported, "shard distribution strategy {strategy} is unknown");
        ensure!(shape.len() <= MAX_RANK, Unsupported, "the shard shape's rank is above {MAX_RANK}");
        ensure!(cores.len() <= MAX_CORE_RANGES, Unsupported, "there are more than {MAX_CORE_RANGES} core ranges");
        Ok(())
    }

    /// Refuses what ttnn would refuse when it loads the file.
    pub(super) fn check(&self, tensor: &Desc, padded: &[i64]) -> Result<()> {
        // In a file such a value is a newer ttnn's. Here it is the caller's mistake.
        self.check_known().map_err(|unknown| error!(InvalidArgument, "{unknown}"))?;
        let ShardSpec { shape, cores, .. } = &self.shards;
        if self.layout == INTERLEAVED {
            let unsharded = self.shards == ShardSpec::default();
            ensure!(unsharded, InvalidArgument, "an interleaved memory config takes no shard shape, cores or order");
            return Ok(());
        }
        let ranks = if self.layout == ND_SHARDED { 1..=padded.len() } else { 2..=2 };
        let valid = ranks.contains(&shape.len()) && shape.iter().all(|&extent| extent > 0);
        ensure!(valid, InvalidArgument, "shard shape {shape:?} must have {ranks:?} positive extents");
        if let Arrangement::Tiled(tile) = tensor.arrangement() {
            let (height, width) = (tile.height() as i64, tile.width() as i64);
            let whole = matches!(shape[..], [.., rows, columns] if rows % height == 0 && columns % width == 0);
            ensure!(whole, InvalidArgument, "shard shape {shape:?} must be whole {height}x{width} tiles");
        }
        ensure!(!cores.is_empty(), InvalidArgument, "a sharded memory config needs cores");
        for (index, range) in cores.iter().enumerate() {
            let ordered = (0..2).all(|axis| range.first[axis] <= range.last[axis] && range.last[axis] < 1 << 16);
            let apart = !cores[..index].iter().any(|earlier| earlier.overlaps(range));
            ensure!(ordered && apart, InvalidArgument, "{range:?} is backwards, off any chip, or overlaps another");
        }
        if self.layout == ND_SHARDED { Ok(()) } else { self.check_matrix_shards(tensor.shape(), padded) }
    }

    /// These layouts see the tensor as one matrix, and give each core at most one shard of it.
    fn check_matrix_shards(&self, logical: &[i64], padded: &[i64]) -> Result<()> {
        let batch = |shape: &[i64]| shape.iter().rev().skip(2).product::<i64>();
        ensure!(batch(logical) == batch(padded), Unsupported, "a sharded tensor can pad only its last two dimensions");
        let ShardSpec { shape, cores, column_major, .. } = &self.shards;
        let (rows, columns) = (padded.iter().rev().skip(1).product::<i64>(), padded[padded.len() - 1]);
        let [down, across] =
            [(rows, shape[0]), (columns, shape[1])].map(|(all, one)| (all as u64).div_ceil(one as u64));
        let count: u64 = cores.iter().map(|range| range.extents().iter().product::<u64>()).sum();
        let (fits, rule) = match (self.layout, cores[0].extents()) {
            (HEIGHT_SHARDED, _) => (shape[1] == columns && down <= count, "whole rows, with a core for each shard"),
            (WIDTH_SHARDED, _) => (shape[0] == rows && across <= count, "whole columns, with a core for each shard"),
            (_, [x, y]) => {
                let fits = if *column_major { down <= x && across <= y } else { down <= y && across <= x };
                (fits && cores.len() == 1, "blocks that fit one rectangle of cores")
            }
        };
        fits.then_some(()).ok_or_else(|| {
            error!(InvalidArgument, "shard shape {shape:?} on {count} cores must cut {rows}x{columns} into {rule}")
        })
    }
}
