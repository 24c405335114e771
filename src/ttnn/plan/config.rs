//! What ttnn knows besides the layer: its input, its configs and the chip. Fields have ttnn's names.

use super::layer::{Layer, TILE};
use crate::dtype::DType;
use crate::error::{Result, ensure};

/// What is divided among the cores: pixels, both, or channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shard {
    Height,
    Block,
    Width,
}

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub x: usize,
    pub y: usize,
}

impl Grid {
    const MAX_CORES: usize = 4096;

    pub(super) fn cores(self) -> usize {
        self.x * self.y
    }

    /// Block sharding's cores along the pixels, and along the channels.
    pub(super) fn sides(self, col_major: bool) -> (usize, usize) {
        if col_major { (self.x, self.y) } else { (self.y, self.x) }
    }

    fn check(self, name: &str) -> Result<()> {
        let Self { x, y } = self;
        let fits = (1..=Self::MAX_CORES).contains(&x.saturating_mul(y));
        ensure!(fits, InvalidArgument, "{name} is {x} x {y}; it must have 1 to {} cores", Self::MAX_CORES);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Chip {
    pub grid: Grid,
    /// The bytes that each core has free.
    pub free_l1: usize,
    /// The most bytes of one read between cores, if the kind of chip is known.
    pub burst: Option<usize>,
}

/// Idle, and opened with an `l1_small_size` of 16,384.
impl Chip {
    pub const WORMHOLE: Self = Self { grid: Grid { x: 8, y: 8 }, free_l1: 1_376_928, burst: Some(8192) };
    pub const BLACKHOLE: Self = Self { grid: Grid { x: 13, y: 10 }, free_l1: 1_444_736, burst: Some(16_384) };
}

/// Where the layer's input lies.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    Dram,
    L1,
    Sharded(Shards),
}

#[derive(Clone, Copy, Debug)]
pub struct Shards {
    pub shard: Shard,
    pub grid: Grid,
    pub col_major: bool,
    /// The pixels on a core, or 0 for some whole number of tiles.
    pub height: usize,
    /// The channels on a core.
    pub width: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Slicing {
    /// As ttnn likes if the input is in DRAM, and not at all otherwise.
    Default,
    L1Full,
    /// Into this many slices, or else the fewest that fit.
    Along {
        axis: usize,
        count: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub input: Input,
    pub input_tiled: bool,
    /// The input's last extent, if it was padded beyond the layer's channels.
    pub input_channels: Option<usize>,
    pub output_tiled: bool,
    pub input_dtype: DType,
    pub weights_dtype: DType,
    pub output_dtype: DType,
    pub slicing: Slicing,
    pub shard_layout: Option<Shard>,
    /// In pixels, or 0.
    pub act_block_h_override: usize,
    pub act_block_w_div: usize,
    pub enable_kernel_stride_folding: Option<bool>,
    /// `core_grid`, under `override_output_sharding_config`.
    pub output_grid: Option<Grid>,
    pub override_sharding_config: bool,
    /// `core_grid`, under `override_sharding_config`.
    pub core_grid: Option<Grid>,
    pub reshard_if_not_optimal: bool,
    pub transpose_shards: bool,
    pub full_inner_dim: bool,
    pub enable_activation_reuse: bool,
    pub enable_act_double_buffer: bool,
    pub enable_weights_double_buffer: bool,
    pub config_tensors_in_dram: bool,
    pub packer_l1_acc: bool,
    pub fp32_dest_acc_en: bool,
}

impl Config {
    pub(super) fn check(&self, layer: &Layer, chip: &Chip) -> Result<()> {
        chip.grid.check("the chip's grid")?;
        self.output_grid.map_or(Ok(()), |grid| grid.check("the output's grid"))?;
        self.core_grid.map_or(Ok(()), |grid| grid.check("core_grid"))?;
        let (channels, least) = (self.input_channels.unwrap_or(layer.in_channels), layer.in_channels);
        ensure!(channels >= least, InvalidArgument, "input_channels is {channels}, but the layer reads {least}");
        if let Input::Sharded(Shards { grid, width, .. }) = self.input {
            grid.check("the input's grid")?;
            ensure!(width > 0, InvalidArgument, "input_shard_width is 0, but the input is sharded");
        }
        let dtypes = [
            ("input_dtype", self.input_dtype),
            ("weights_dtype", self.weights_dtype),
            ("output_dtype", self.output_dtype),
        ];
        for (name, dtype) in dtypes {
            let known = matches!(dtype, DType::FLOAT32 | DType::BFLOAT16 | DType::BFLOAT8_B | DType::BFLOAT4_B);
            ensure!(known, Unsupported, "{name} is {dtype}; plans are for float32, bfloat16, bfloat8_b and bfloat4_b");
        }
        ensure!(
            self.input_tiled || !self.input_dtype.needs_tiles(),
            Unsupported,
            "input_dtype is {}, which exists only in tiles, but input_tiled is not set",
            self.input_dtype
        );
        let pixels = self.act_block_h_override;
        ensure!(
            pixels == 0 || (TILE..=i32::MAX as usize).contains(&pixels),
            InvalidArgument,
            "act_block_h_override is {pixels}; it counts pixels, and must be 0 or from {TILE} to {}",
            i32::MAX
        );
        Ok(())
    }

    pub(super) fn reads_dram(&self) -> bool {
        match self.slicing {
            Slicing::Default => matches!(self.input, Input::Dram),
            Slicing::L1Full => false,
            Slicing::Along { .. } => true,
        }
    }
}
