use super::boundary::{Growable, guard, read_struct, write_struct};
use super::conv::tenport_conv_options_t;
use super::dtype::tenport_dtype_t;
use super::numbers::{choice, count, optional};
use super::status::tenport_status_t;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ttnn::plan::{self, Chip, Config, Grid, Input, Layer, Planned, Shard, Shards, Slicing};
use std::mem::offset_of;

/// A 2-D convolution. A 1-D one has an input and a kernel of height 1. The channels, the input and the kernel must
/// be given. The padding defaults to 0, and the other counts to 1.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_conv_layer_t {
    pub struct_size: usize,
    /// The input channels of the whole layer, not of one group.
    pub in_channels: i64,
    /// The output channels of the whole layer.
    pub out_channels: i64,
    /// The number of groups.
    pub groups: i64,
    /// The images in a batch.
    pub batch_size: i64,
    /// The rows of an input image, without padding.
    pub input_height: i64,
    /// Its columns.
    pub input_width: i64,
    /// The rows of the kernel.
    pub kernel_height: i64,
    /// Its columns.
    pub kernel_width: i64,
    /// The stride down the rows.
    pub stride_height: i64,
    /// The stride along a row.
    pub stride_width: i64,
    /// The dilation down the rows.
    pub dilation_height: i64,
    /// The dilation along a row.
    pub dilation_width: i64,
    /// The rows of padding above the input.
    pub padding_top: i64,
    /// The rows of padding below it.
    pub padding_bottom: i64,
    /// The columns of padding before it.
    pub padding_left: i64,
    /// The columns of padding after it.
    pub padding_right: i64,
    /// The rows that a transposed layer adds to its output.
    pub output_padding_height: i64,
    /// The columns that a transposed layer adds to its output.
    pub output_padding_width: i64,
    /// Nonzero if the layer has a bias.
    pub has_bias: u32,
    /// Nonzero for a transposed convolution.
    pub transposed: u32,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_conv_layer_t {}

/// ttnn's TensorMemoryLayout: how a tensor is spread over the cores of one chip. Later releases may add values.
pub type tenport_memory_layout_t = i32;
/// Pages go to the memory banks in turn. The tensor is not sharded.
pub const TENPORT_MEMORY_LAYOUT_INTERLEAVED: tenport_memory_layout_t = 0;
/// Each core holds some whole rows.
pub const TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED: tenport_memory_layout_t = 2;
/// Each core holds some whole columns.
pub const TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED: tenport_memory_layout_t = 3;
/// Each core holds a block of rows and columns.
pub const TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED: tenport_memory_layout_t = 4;
/// Any config that was made from an NdShardSpec.
pub const TENPORT_MEMORY_LAYOUT_ND_SHARDED: tenport_memory_layout_t = 5;

/// The type of ttnn's slice config.
pub type tenport_slice_type_t = i32;
/// There is no slice config, so ttnn slices an input in DRAM as it sees fit.
pub const TENPORT_SLICE_NONE: tenport_slice_type_t = 0;
/// The layer runs in one piece, in L1.
pub const TENPORT_SLICE_L1_FULL: tenport_slice_type_t = 1;
/// The layer runs in slices of the image's height.
pub const TENPORT_SLICE_DRAM_HEIGHT: tenport_slice_type_t = 2;
/// The layer runs in slices of the image's width.
pub const TENPORT_SLICE_DRAM_WIDTH: tenport_slice_type_t = 3;

/// Whether ttnn folds the stride into the channels.
pub type tenport_folding_t = i32;
/// ttnn decides.
pub const TENPORT_FOLDING_AUTO: tenport_folding_t = 0;
/// The config asks for folding.
pub const TENPORT_FOLDING_ON: tenport_folding_t = 1;
/// The config forbids folding.
pub const TENPORT_FOLDING_OFF: tenport_folding_t = 2;

/// How ttnn will run a layer. Fields have the names and defaults of ttnn's Conv2dConfig, slice config and compute
/// config; those that are left out have no bearing on a weight. By default the input is row-major and interleaved in DRAM.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_conv_config_t {
    pub struct_size: usize,
    /// Each dtype is float32, bfloat16 or a block float. Default: bfloat16.
    pub weights_dtype: tenport_dtype_t,
    /// Default: bfloat16.
    pub input_dtype: tenport_dtype_t,
    /// Default: the input's.
    pub output_dtype: tenport_dtype_t,
    /// Nonzero if the input is tiled.
    pub input_tiled: u32,
    /// Nonzero if the input is interleaved in L1. A sharded input is always in L1.
    pub input_in_l1: u32,
    /// Set if the input is sharded already. The next four fields and `input_shard_height` then describe its shards.
    pub input_shard_layout: tenport_memory_layout_t,
    /// Nonzero if the input's shards have ShardOrientation::COL_MAJOR.
    pub input_shards_col_major: u32,
    /// The columns of cores that hold the input. Under height and width sharding only their product with the rows
    /// matters.
    pub input_grid_x: i32,
    /// The rows of those cores.
    pub input_grid_y: i32,
    /// The channels on a core.
    pub input_shard_width: i32,

    /// By height, width or blocks. Default: ttnn chooses.
    pub shard_layout: tenport_memory_layout_t,
    /// As in Conv2dConfig.
    pub enable_kernel_stride_folding: tenport_folding_t,
    /// As in Conv2dConfig.
    pub act_block_h_override: i64,
    /// As in Conv2dConfig.
    pub act_block_w_div: i32,
    /// The columns of core_grid. Giving them stands for ttnn's override_output_sharding_config.
    pub output_grid_x: i32,
    /// The rows of that grid.
    pub output_grid_y: i32,
    /// As in Conv2dConfig.
    pub override_sharding_config: u32,
    /// As in Conv2dConfig.
    pub reshard_if_not_optimal: u32,
    /// As in Conv2dConfig.
    pub transpose_shards: u32,
    /// As in Conv2dConfig.
    pub full_inner_dim: u32,
    /// As in Conv2dConfig.
    pub enable_activation_reuse: u32,
    /// As in Conv2dConfig.
    pub enable_act_double_buffer: u32,
    /// As in Conv2dConfig.
    pub enable_weights_double_buffer: u32,
    /// As in Conv2dConfig.
    pub config_tensors_in_dram: u32,
    /// Nonzero if Conv2dConfig's output_layout is row-major.
    pub output_row_major: u32,

    /// How an input in DRAM is sliced.
    pub slice_type: tenport_slice_type_t,
    /// The number of slices. Default: the fewest that fit.
    pub num_slices: i32,

    /// As in ttnn's compute config.
    pub packer_l1_acc: u32,
    /// As in ttnn's compute config. It matters only with `packer_l1_acc`.
    pub fp32_dest_acc_en: u32,

    /// The columns of core_grid, for `override_sharding_config`. Under height and width sharding only their product
    /// with the rows matters.
    pub core_grid_x: i32,
    /// The rows of that grid.
    pub core_grid_y: i32,
    /// The pixels on a core, if the input is sharded. Default: a multiple of 32.
    pub input_shard_height: i32,
    /// The input's last extent, if it was padded. Default: the layer's in_channels.
    pub input_channels: i32,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_conv_config_t {}

/// A chip whose grid and free L1 are known.
pub type tenport_chip_arch_t = i32;
/// The grid and the free L1 are given.
pub const TENPORT_CHIP_CUSTOM: tenport_chip_arch_t = 0;
/// An n150: 8 x 8 cores with 1,376,928 bytes free.
pub const TENPORT_CHIP_WORMHOLE: tenport_chip_arch_t = 1;
/// 13 x 10 cores with 1,444,736 bytes free.
pub const TENPORT_CHIP_BLACKHOLE: tenport_chip_arch_t = 2;

/// All that a plan needs of the chip. Boards differ in their grids, and the default of the free L1 is that of an
/// idle chip opened with an l1_small_size of 16,384, so give a real device's own figures.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_chip_t {
    pub struct_size: usize,
    /// Gives the defaults of the other fields.
    pub arch: tenport_chip_arch_t,
    /// The columns of ttnn's compute_with_storage_grid_size.
    pub grid_x: i32,
    /// Its rows.
    pub grid_y: i32,
    /// The bytes that each core has free when the layer runs. Only slicing from DRAM depends on it.
    pub free_l1: i32,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_chip_t {}

const SHARDS: [(tenport_memory_layout_t, Option<Shard>); 4] = [
    (TENPORT_MEMORY_LAYOUT_INTERLEAVED, None),
    (TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED, Some(Shard::Height)),
    (TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED, Some(Shard::Block)),
    (TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED, Some(Shard::Width)),
];

const FOLDINGS: [(tenport_folding_t, Option<bool>); 3] =
    [(TENPORT_FOLDING_AUTO, None), (TENPORT_FOLDING_ON, Some(true)), (TENPORT_FOLDING_OFF, Some(false))];

const CHIPS: [(tenport_chip_arch_t, Chip); 3] = [
    (TENPORT_CHIP_CUSTOM, Chip { grid: Grid { x: 0, y: 0 }, free_l1: 0, burst: None }),
    (TENPORT_CHIP_WORMHOLE, Chip::WORMHOLE),
    (TENPORT_CHIP_BLACKHOLE, Chip::BLACKHOLE),
];

fn amount(value: impl Into<i64>, name: &str) -> Result<usize> {
    Ok(optional(value.into(), name)?.unwrap_or(0))
}

fn shard(value: tenport_memory_layout_t, name: &str) -> Result<Option<Shard>> {
    choice(&SHARDS, value, name, "MEMORY_LAYOUT")
}

impl tenport_conv_layer_t {
    fn checked(&self) -> Result<Layer> {
        let output_padding = [
            amount(self.output_padding_height, "output_padding_height")?,
            amount(self.output_padding_width, "output_padding_width")?,
        ];
        let transposed = (self.transposed != 0).then_some(output_padding);
        ensure!(
            transposed.is_some() || output_padding == [0, 0],
            InvalidArgument,
            "only a transposed layer has output padding"
        );
        Ok(Layer {
            in_channels: amount(self.in_channels, "in_channels")?,
            out_channels: amount(self.out_channels, "out_channels")?,
            groups: count(self.groups, "groups")?,
            batch: count(self.batch_size, "batch_size")?,
            input: [amount(self.input_height, "input_height")?, amount(self.input_width, "input_width")?],
            kernel: [amount(self.kernel_height, "kernel_height")?, amount(self.kernel_width, "kernel_width")?],
            stride: [count(self.stride_height, "stride_height")?, count(self.stride_width, "stride_width")?],
            dilation: [count(self.dilation_height, "dilation_height")?, count(self.dilation_width, "dilation_width")?],
            padding: [
                [amount(self.padding_top, "padding_top")?, amount(self.padding_bottom, "padding_bottom")?],
                [amount(self.padding_left, "padding_left")?, amount(self.padding_right, "padding_right")?],
            ],
            has_bias: self.has_bias != 0,
            transposed,
        })
    }
}

impl tenport_conv_config_t {
    fn checked(&self) -> Result<Config> {
        let input = match shard(self.input_shard_layout, "input_shard_layout")? {
            Some(shard) => Input::Sharded(Shards {
                shard,
                grid: Grid {
                    x: amount(self.input_grid_x, "input_grid_x")?,
                    y: amount(self.input_grid_y, "input_grid_y")?,
                },
                col_major: self.input_shards_col_major != 0,
                height: amount(self.input_shard_height, "input_shard_height")?,
                width: amount(self.input_shard_width, "input_shard_width")?,
            }),
            None if self.input_in_l1 != 0 => Input::L1,
            None => Input::Dram,
        };
        let shards = [self.input_grid_x, self.input_grid_y, self.input_shard_height, self.input_shard_width];
        ensure!(
            self.input_shard_layout != TENPORT_MEMORY_LAYOUT_INTERLEAVED
                || (shards == [0; 4] && self.input_shards_col_major == 0),
            InvalidArgument,
            "the input's shards are described, but input_shard_layout is not set"
        );
        let slices = optional(self.num_slices.into(), "num_slices")?;
        ensure!(
            self.slice_type != TENPORT_SLICE_NONE || slices.is_none(),
            InvalidArgument,
            "num_slices is set, but slice_type is not"
        );
        let slicings = [
            (TENPORT_SLICE_NONE, Slicing::Default),
            (TENPORT_SLICE_L1_FULL, Slicing::L1Full),
            (TENPORT_SLICE_DRAM_HEIGHT, Slicing::Along { axis: 0, count: slices }),
            (TENPORT_SLICE_DRAM_WIDTH, Slicing::Along { axis: 1, count: slices }),
        ];
        let output_grid =
            Grid { x: amount(self.output_grid_x, "output_grid_x")?, y: amount(self.output_grid_y, "output_grid_y")? };
        let core_grid =
            Grid { x: amount(self.core_grid_x, "core_grid_x")?, y: amount(self.core_grid_y, "core_grid_y")? };
        let input_dtype = self.input_dtype.optional()?.unwrap_or(DType::BFLOAT16);
        Ok(Config {
            input,
            input_tiled: self.input_tiled != 0,
            input_channels: optional(self.input_channels.into(), "input_channels")?,
            output_tiled: self.output_row_major == 0,
            input_dtype,
            weights_dtype: self.weights_dtype.optional()?.unwrap_or(DType::BFLOAT16),
            output_dtype: self.output_dtype.optional()?.unwrap_or(input_dtype),
            slicing: choice(&slicings, self.slice_type, "slice_type", "SLICE")?,
            shard_layout: shard(self.shard_layout, "shard_layout")?,
            act_block_h_override: amount(self.act_block_h_override, "act_block_h_override")?,
            act_block_w_div: count(self.act_block_w_div.into(), "act_block_w_div")?,
            enable_kernel_stride_folding: choice(
                &FOLDINGS,
                self.enable_kernel_stride_folding,
                "enable_kernel_stride_folding",
                "FOLDING",
            )?,
            output_grid: (output_grid.x + output_grid.y > 0).then_some(output_grid),
            override_sharding_config: self.override_sharding_config != 0,
            core_grid: (core_grid.x + core_grid.y > 0).then_some(core_grid),
            reshard_if_not_optimal: self.reshard_if_not_optimal != 0,
            transpose_shards: self.transpose_shards != 0,
            full_inner_dim: self.full_inner_dim != 0,
            enable_activation_reuse: self.enable_activation_reuse != 0,
            enable_act_double_buffer: self.enable_act_double_buffer != 0,
            enable_weights_double_buffer: self.enable_weights_double_buffer != 0,
            config_tensors_in_dram: self.config_tensors_in_dram != 0,
            packer_l1_acc: self.packer_l1_acc != 0,
            fp32_dest_acc_en: self.fp32_dest_acc_en != 0,
        })
    }
}

impl tenport_chip_t {
    fn checked(&self) -> Result<Chip> {
        let Chip { grid, free_l1, burst } = choice(&CHIPS, self.arch, "arch", "CHIP")?;
        let or =
            |default: usize, value: i32, name: &str| optional(value.into(), name).map(|given| given.unwrap_or(default));
        let grid = Grid { x: or(grid.x, self.grid_x, "grid_x")?, y: or(grid.y, self.grid_y, "grid_y")? };
        Ok(Chip { grid, free_l1: or(free_l1, self.free_l1, "free_l1")?, burst })
    }
}

unsafe fn answer(
    plan: fn(&Layer, &Config, &Chip) -> Result<Planned>,
    (layer, config, chip): (*const tenport_conv_layer_t, *const tenport_conv_config_t, *const tenport_chip_t),
    out: *mut tenport_conv_options_t,
    out_shape: *mut i64,
) -> tenport_status_t {
    guard(|| {
        let (layer, chip) = (read_struct(layer, "layer")?.checked()?, read_struct(chip, "chip")?.checked()?);
        let config = if config.is_null() { Growable::zeroed() } else { read_struct(config, "config")? };
        ensure!(
            out.is_null() || out.cast::<usize>().read() > offset_of!(tenport_conv_options_t, broadcast_h),
            InvalidArgument,
            "out->struct_size is too small for a plan; initialise the struct with TENPORT_INIT"
        );
        let Planned { options, shape } = plan(&layer, &config.checked()?, &chip)?;
        write_struct(out, "out", &tenport_conv_options_t::from(options))?;
        if !out_shape.is_null() {
            out_shape.cast::<[i64; 4]>().write(shape.map(|extent| extent as i64));
        }
        Ok(())
    })
}

/// The options with which tenport_conv_prepare_weights gives the bytes that ttnn 0.81.1's conv2d, conv1d or
/// conv_transpose2d makes of a host weight. Afterwards set what concerns the source, such as `order` and `no_mirror`.
/// `config` and `out_shape` may be NULL. Later releases keep giving that ttnn's bytes, unless a new field asks otherwise.
///
/// `out_shape` gets the 4 extents of ttnn's logical shape. The prepared tensor's own shape is its padded shape
/// there, and weights lie in all of it: the logical shape is only a label, which ttnn's matmul checks.
///
/// Errors: TENPORT_UNSUPPORTED (the message names a field for which the plan would not be exact).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_plan_weights(
    layer: *const tenport_conv_layer_t,
    config: *const tenport_conv_config_t,
    chip: *const tenport_chip_t,
    out: *mut tenport_conv_options_t,
    out_shape: *mut i64,
) -> tenport_status_t {
    answer(plan::weights, (layer, config, chip), out, out_shape)
}

/// As tenport_conv_plan_weights, for tenport_conv_prepare_bias. The layer must have a bias.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_plan_bias(
    layer: *const tenport_conv_layer_t,
    config: *const tenport_conv_config_t,
    chip: *const tenport_chip_t,
    out: *mut tenport_conv_options_t,
    out_shape: *mut i64,
) -> tenport_status_t {
    answer(plan::bias, (layer, config, chip), out, out_shape)
}
