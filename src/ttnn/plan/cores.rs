//! How one run of a convolution is divided among the cores, and a core's share into blocks.

use super::config::{Chip, Config, Grid, Shard, Shards};
use super::layer::{Layer, Pair, TILE, tiles};
use crate::error::{Result, ensure};

/// One run of ttnn's kernel: over a whole image, or over a slice of it.
#[derive(Clone, Copy)]
pub struct Run {
    pub layer: Layer,
    /// Not always the layer's own: ttnn rounds a slice's width up.
    pub output: Pair,
    pub is_matmul: bool,
    pub config: Config,
    pub chip: Chip,
}

/// How the input lies on the cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cores {
    pub shard: Shard,
    pub col_major: bool,
    pub pixel_splits: usize,
    pub in_splits: usize,
    /// The channels on a core, with their padding.
    pub width: usize,
}

impl Cores {
    pub fn of(Shards { shard, grid, col_major, width, .. }: Shards) -> Self {
        let (pixel_splits, in_splits) = match shard {
            Shard::Height => (grid.cores(), 1),
            Shard::Block => grid.sides(col_major),
            Shard::Width => (1, grid.cores()),
        };
        Self { shard, col_major, pixel_splits, in_splits, width }
    }

    pub fn shards(self) -> Shards {
        let Self { shard, col_major, pixel_splits, in_splits, width } = self;
        let (x, y) = if col_major { (pixel_splits, in_splits) } else { (in_splits, pixel_splits) };
        Shards { shard, grid: Grid { x, y }, col_major, height: 0, width }
    }
}

/// The most cores, up to `limit`, that share `count` items in equal multiples of `step` with none left idle.
fn spread(count: usize, limit: usize, step: usize) -> usize {
    (2..=limit.min(count)).rev().find(|&cores| count.div_ceil(cores * step) * step * (cores - 1) < count).unwrap_or(1)
}

/// The largest number up to `limit` that divides every count.
fn divisor<const N: usize>(limit: usize, counts: [usize; N]) -> usize {
    let limit = counts.into_iter().filter(|&count| count > 0).fold(limit, usize::min);
    (2..=limit).rev().find(|&divisor| counts.iter().all(|count| count.is_multiple_of(divisor))).unwrap_or(1)
}

impl Run {
    pub fn new(layer: Layer, config: Config, chip: Chip) -> Self {
        let is_pointwise = [layer.kernel, layer.stride, layer.dilation] == [[1, 1]; 3] && !layer.is_padded();
        let is_matmul = is_pointwise && config.shard_layout != Some(Shard::Width);
        Self { layer, output: layer.forward().output(), is_matmul, config, chip }
    }

    pub fn pixels(&self) -> usize {
        self.layer.batch * self.output[0] * self.output[1]
    }

    /// What a core's channels are a multiple of. `width` is that of an input which is sharded already.
    pub fn alignment(&self, shard: Option<Shard>, width: Option<usize>) -> usize {
        if self.is_matmul || shard == Some(Shard::Width) || self.config.input_tiled {
            return TILE;
        }
        width.map_or(8, |width| [32, 16, 8].into_iter().find(|&unit| width.is_multiple_of(unit)).unwrap_or(TILE))
    }

    /// The tiles of pixels that a core's share is a multiple of.
    pub fn step(&self) -> usize {
        (self.config.act_block_h_override / TILE).max(1)
    }

    /// The cores that ttnn picks for channels in units of `alignment`, and pixels in `step`s of tiles.
    pub fn place(&self, shard: Shard, alignment: usize, step: usize) -> Cores {
        let (grid, col_major) = (self.chip.grid, self.config.transpose_shards && shard == Shard::Block);
        let alignment = if shard == Shard::Width { TILE } else { alignment };
        let (pixels, channels) = (tiles(self.pixels()), self.layer.in_channels.div_ceil(alignment));
        let (along_pixels, along_channels) = grid.sides(col_major);
        // A matmul cannot pad its channels, so its cores must divide them.
        let (pixel_splits, in_splits) = match (shard, self.is_matmul) {
            (Shard::Height, _) => (spread(pixels, grid.cores(), step), 1),
            (Shard::Block, false) => (spread(pixels, along_pixels, step), spread(channels, along_channels, 1)),
            (Shard::Block, true) => (
                spread(pixels, along_pixels, step),
                divisor(along_channels, [channels, tiles(self.layer.out_channels)]),
            ),
            (Shard::Width, false) => (1, spread(channels, grid.cores(), 1)),
            (Shard::Width, true) => (1, divisor(grid.cores(), [channels])),
        };
        Cores { shard, col_major, pixel_splits, in_splits, width: self.channels_per_core(in_splits, alignment) }
    }

    pub fn channels_per_core(&self, in_splits: usize, alignment: usize) -> usize {
        self.layer.in_channels.div_ceil(in_splits * alignment) * alignment
    }

    pub fn out_splits(&self, cores: &Cores) -> usize {
        let (outputs, grid) = (tiles(self.layer.out_channels), self.config.output_grid.unwrap_or(self.chip.grid));
        match cores.shard {
            _ if self.is_matmul => cores.in_splits,
            Shard::Height => 1,
            Shard::Block => spread(outputs, grid.sides(cores.col_major).1, 1),
            Shard::Width => spread(outputs, grid.cores(), 1),
        }
    }

    /// The tiles of pixels on a core.
    pub fn core_height(&self, cores: &Cores) -> usize {
        tiles(self.pixels()).div_ceil(cores.pixel_splits)
    }

    /// The tiles of pixels in a block of activations.
    pub fn block_height(&self, cores: &Cores) -> usize {
        match (self.config.act_block_h_override, cores.shard) {
            (0, _) => self.core_height(cores),
            (_, Shard::Width) => divisor(self.step(), [self.pixels() / TILE]),
            (_, Shard::Height | Shard::Block) => divisor(self.step(), [self.core_height(cores)]),
        }
    }

    /// The tiles across a block of activations, which is also the height of a block of weights.
    pub fn block_width(&self, shard: Shard, channels_per_core: usize) -> Result<usize> {
        let (config, [rows, cols]) = (&self.config, self.layer.kernel);
        let kernel_row = channels_per_core * cols;
        let width = match shard {
            Shard::Height => tiles(kernel_row * if config.enable_activation_reuse { rows } else { 1 }),
            Shard::Block => tiles(kernel_row * if config.full_inner_dim { rows } else { 1 }),
            Shard::Width => kernel_row * rows / config.act_block_w_div / TILE,
        };
        let div = config.act_block_w_div;
        ensure!(
            width > 0,
            InvalidArgument,
            "act_block_w_div is {div}, which leaves a width-sharded block less than a tile"
        );
        Ok(width)
    }
}
