//! ttnn's estimate of a core's L1 memory, by which it picks a shard layout and a number of slices.

use super::config::{Chip, Shard};
use super::cores::{Cores, Run};
use super::layer::{Layer, TILE, tiles};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Tile;
use std::num::Wrapping;

/// ttnn's sums wrap at 4 GiB, and the wrapped sums decide.
pub type Bytes = Wrapping<u32>;

pub fn product<const N: usize>(factors: [usize; N]) -> Bytes {
    factors.into_iter().map(|factor| Wrapping(factor as u32)).product()
}

fn tile_bytes(dtype: DType) -> usize {
    Tile::default().bytes(dtype.into())
}

/// The most pixels of the padded input that one core reads: from its first window's first to its last window's last.
fn halo_pixels(layer: &Layer, pixel_splits: usize) -> usize {
    let ([height, width], [rows, cols], reach) = (layer.padded_input(), layer.output(), layer.reach());
    // A pixel is an image, a row and a column. Adding those with carries spares each core six divisions.
    let place = |pixel: usize| [pixel / cols / rows, pixel / cols % rows, pixel % cols];
    let add = |a: [usize; 3], b: [usize; 3]| {
        let carry = |sum: usize, limit: usize| if sum >= limit { (1, sum - limit) } else { (0, sum) };
        let (next_row, col) = carry(a[2] + b[2], cols);
        let (next_image, row) = carry(a[1] + b[1] + next_row, rows);
        [a[0] + b[0] + next_image, row, col]
    };
    let corner =
        |[image, row, col]: [usize; 3]| (image * height + row * layer.stride[0]) * width + col * layer.stride[1];
    let pixels = layer.batch * rows * cols;
    let share = tiles(pixels).div_ceil(pixel_splits) * TILE;
    let (to_last, mut first, mut most) = (place(share - 1), [0; 3], 0);
    for _ in 1..pixels.div_ceil(share) {
        let last = add(first, to_last);
        (most, first) = (most.max(corner(last) - corner(first)), add(last, [0, 0, 1]));
    }
    most.max(corner(place(pixels - 1)) - corner(first)) + (reach[0] - 1) * width + reach[1]
}

impl Run {
    /// The halo, which the kernel reads, is row-major, so it holds no block floats.
    fn halo_dtype(&self) -> DType {
        if self.config.input_dtype == DType::FLOAT32 { DType::FLOAT32 } else { DType::BFLOAT16 }
    }

    fn pixel_bytes(&self, cores: &Cores, pixels: usize) -> Bytes {
        product([pixels, cores.width, self.halo_dtype().whole_bytes()])
    }

    /// A core's share of an input of so many pixels, as halo values.
    pub fn input_bytes(&self, cores: &Cores, pixels: usize) -> Bytes {
        let unit = if cores.shard == Shard::Width && !self.config.input_tiled { 1 } else { TILE };
        self.pixel_bytes(cores, pixels.div_ceil(cores.pixel_splits * unit) * unit)
    }

    pub fn halo_bytes(&self, cores: &Cores) -> Bytes {
        self.pixel_bytes(cores, halo_pixels(&self.layer, cores.pixel_splits))
    }

    /// The kernel's buffers and its output, for channels in units of `alignment`. ttnn also guesses the size of
    /// the whole weight, with its input and output channels rounded up to `weight_multiples`.
    pub fn kernel_bytes(&self, cores: &Cores, alignment: usize, weight_multiples: [usize; 2]) -> Result<Bytes> {
        let (layer, config, shard) = (&self.layer, &self.config, cores.shard);
        ensure!(
            !config.enable_activation_reuse,
            Unsupported,
            "enable_activation_reuse changes ttnn's memory estimate in ways that are not modelled; \
             set shard_layout, and num_slices if there is a slice_type or the input is tiled in DRAM"
        );
        let [row_tile, weight_tile, out_tile] =
            [self.halo_dtype(), config.weights_dtype, config.output_dtype].map(tile_bytes);
        let (core_height, height) = (self.core_height(cores), self.block_height(cores));
        let channels = self.channels_per_core(cores.in_splits, alignment);
        let is_depthwise = layer.is_depthwise_1d();
        let taps = if is_depthwise && shard == Shard::Height { self.taps_read_at_once(channels)? } else { 1 };
        let depth = if is_depthwise && shard == Shard::Height {
            tiles(channels * taps)
        } else {
            self.block_width(shard, channels)?
        };
        let weight_depth = if is_depthwise { height * taps } else { depth };
        let width = tiles(layer.out_channels).div_ceil(self.out_splits(cores));

        // With several blocks of activations on a core, the whole weight stays there.
        let keeps_weight = shard == Shard::Height && core_height > height;
        let passes_over_kernel = if is_depthwise { layer.kernel[1] / taps } else { layer.kernel[0] };
        let weight_blocks =
            if keeps_weight { passes_over_kernel } else { 1 + usize::from(config.enable_weights_double_buffer) };
        let weights = product([weight_blocks * weight_depth + usize::from(layer.has_bias), width, weight_tile]);

        let (block, copies) = (product([height, depth]), 1 + usize::from(config.enable_act_double_buffer));
        let incoming = match shard {
            Shard::Height => block * product([copies, row_tile]),
            Shard::Block if row_tile == out_tile => block * product([copies, out_tile]),
            Shard::Block => block * product([copies, out_tile + row_tile]),
            Shard::Width => block * product([copies, out_tile]) + product([2, depth, row_tile]),
        };
        let tilized = block * product([out_tile]);

        let rows = layer.in_channels.next_multiple_of(weight_multiples[0]) * layer.kernel[0] * layer.kernel[1];
        let cols = layer.out_channels.next_multiple_of(weight_multiples[1]);
        let passes = rows / TILE / depth * if shard == Shard::Block { cols / TILE / width } else { 1 };
        let partial_tile =
            match (config.packer_l1_acc && passes + usize::from(layer.has_bias) > 2, config.fp32_dest_acc_en) {
                (false, _) => out_tile,
                (true, true) => tile_bytes(DType::FLOAT32),
                (true, false) => tile_bytes(DType::BFLOAT16),
            };
        let sum_tile = if is_depthwise {
            if keeps_weight && taps == 1 { out_tile } else { 0 }
        } else if config.output_tiled && partial_tile == out_tile {
            0
        } else {
            partial_tile
        };
        let sums = product([height, width, sum_tile]);
        let output = product([core_height, width, out_tile]);

        let indices = product([usize::from(config.config_tensors_in_dram), core_height, TILE, 2]);
        Ok(weights + incoming + tilized + sums + output + indices + Wrapping(64))
    }

    /// A 1-D depthwise kernel reads all its taps at once if they are whole tiles side by side, and fit one burst.
    fn taps_read_at_once(&self, channels: usize) -> Result<usize> {
        let taps = self.layer.kernel[1];
        if self.layer.dilation[1] > 1 || !channels.is_multiple_of(TILE) {
            return Ok(1);
        }
        let bytes = channels * taps * self.halo_dtype().whole_bytes();
        let fits = |chip: Chip| self.chip.burst.or(chip.burst).is_some_and(|burst| bytes <= burst);
        ensure!(
            fits(Chip::WORMHOLE) == fits(Chip::BLACKHOLE),
            Unsupported,
            "the slices of this 1-D depthwise layer depend on the kind of chip; give its arch"
        );
        Ok(if fits(Chip::WORMHOLE) { taps } else { 1 })
    }

    /// All that a core holds while it convolves.
    pub fn total_bytes(&self, cores: &Cores) -> Result<Bytes> {
        let alignment = self.alignment(Some(cores.shard), None);
        Ok(self.kernel_bytes(cores, alignment, [alignment, TILE])? + self.halo_bytes(cores))
    }

    /// The config's shard layout, or else the one that takes the least memory.
    pub fn shard(&self) -> Result<Shard> {
        if let Some(shard) = self.config.shard_layout.or(self.layer.is_depthwise_1d().then_some(Shard::Height)) {
            return Ok(shard);
        }
        let mut least = None;
        for shard in [Shard::Height, Shard::Block, Shard::Width] {
            let cores = self.place(shard, self.alignment(Some(shard), None), self.step());
            let competes = match shard {
                Shard::Height => true,
                Shard::Block => cores.pixel_splits * cores.in_splits.max(self.out_splits(&cores)) >= self.chip.grid.x,
                Shard::Width => !self.is_matmul,
            };
            if competes {
                let bytes = self.total_bytes(&cores)?;
                least = least.filter(|&(_, least)| least <= bytes).or(Some((shard, bytes)));
            }
        }
        Ok(least.map_or(Shard::Height, |(shard, _)| shard))
    }
}
