use super::boundary::{Growable, guard, object, output, produce, read_options};
use super::convert::{new_memory, rounding};
use super::desc::{read_source_desc, tenport_desc_t, write_desc};
use super::dtype::tenport_dtype_t;
use super::layout::{TENPORT_MAX_TAG_SIZE, read_tag};
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::numbers::{choice, count, optional};
use super::packing::{read_packing, tenport_packing_t};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::conv::packed::{self, Packing};
use crate::conv::{self, GroupScope, Order, WeightLayout, WeightOptions};
use crate::convert::{CallerBuffer, Destination};
use crate::error::{Result, ensure, error};
use crate::tensor::TensorRef;
use std::ffi::{c_char, c_void};
use std::sync::Arc;

/// The layout of a prepared weight W[o, c, r, s], with C input channels and an R x S kernel.
pub type tenport_weight_layout_t = i32;
/// Tiled [1, 1, rows, cols]: row (r * S + s) * C + c, column o. Padded to blocks of block_h x block_w tiles.
pub const TENPORT_WEIGHT_MATRIX: tenport_weight_layout_t = 0;
/// Row-major [O, C, kernel...], for 3-D kernels too.
pub const TENPORT_WEIGHT_DENSE: tenport_weight_layout_t = 1;
/// As the matrix, but each kernel row is padded to block_h tiles.
pub const TENPORT_WEIGHT_ROW_PADDED: tenport_weight_layout_t = 2;
/// As the matrix, but in in_splits x out_splits blocks, each padded to whole tiles.
pub const TENPORT_WEIGHT_BLOCK_SHARDED: tenport_weight_layout_t = 3;
/// Row-major [O, R * S * 32 * block_h, 1, 1]: each tap of a depthwise weight, repeated.
pub const TENPORT_WEIGHT_DEPTHWISE_BROADCAST: tenport_weight_layout_t = 4;
/// Row-major [D * R * S * C, O], for a 3-D kernel: with B = in_block, W[o, c, d, r, s] is in
/// row (((c / B * D + d) * R + r) * S + s) * B + c % B.
pub const TENPORT_WEIGHT_CONV3D: tenport_weight_layout_t = 6;
/// [O, C, kernel...] in the layout of `layout_tag`, such as "OIhw8i8o". A tag with a dimension more, such as
/// "gOIhw8i8o", gives [groups, O / groups, C, kernel...]. A `packing` adds side data.
pub const TENPORT_WEIGHT_BLOCKED: tenport_weight_layout_t = 7;
/// XNNPACK's panels for a convolution or a fully connected layer, which need a `packing`. Each has `panel_outputs` of a
/// group's outputs: their biases, their weights by tap, by `panel_inputs` inputs and by output, and for int8 their scales.
pub const TENPORT_WEIGHT_XNNPACK: tenport_weight_layout_t = 8;
/// The same for its depthwise kernels. A panel has `panel_outputs` groups, whose weights go by kernel column, by
/// kernel row and by group.
pub const TENPORT_WEIGHT_XNNPACK_DEPTHWISE: tenport_weight_layout_t = 9;

/// The order of a source weight's dimensions. HW stands for 1, 2 or 3 kernel dimensions. In a transposed
/// convolution O and I change places, so OIHW is torch's [I, O / groups, R, S].
pub type tenport_weight_order_t = i32;
/// [O, I / groups, R, S], as in torch and ONNX.
pub const TENPORT_ORDER_OIHW: tenport_weight_order_t = 0;
/// [R, S, I / groups, O], as in JAX and TensorFlow.
pub const TENPORT_ORDER_HWIO: tenport_weight_order_t = 1;
/// [O, R, S, I / groups].
pub const TENPORT_ORDER_OHWI: tenport_weight_order_t = 2;

/// How a convolution weight is prepared. tenport_conv_plan_weights fills it in for a layer that ttnn runs.
/// A count defaults to 1 unless it says otherwise. One that the layout has no use for is refused unless it
/// is 0 or its default.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_conv_options_t {
    pub struct_size: usize,
    /// The result's layout. Default: TENPORT_WEIGHT_MATRIX, or TENPORT_WEIGHT_BLOCKED if there is a `layout_tag`.
    pub layout: tenport_weight_layout_t,
    /// The result's dtype. Default: the source's, but float32 for block floats that become row-major.
    pub dtype: tenport_dtype_t,
    /// The order of the source's dimensions. Default: TENPORT_ORDER_OIHW.
    pub order: tenport_weight_order_t,
    /// Nonzero if the weight is a transposed convolution's. The result is the equivalent forward weight.
    pub transposed: u32,
    /// Nonzero keeps a transposed convolution's kernel as it is, instead of reversing it. No effect without `transposed`.
    pub no_mirror: u32,
    /// For block-sharded: nonzero pads each run's whole kernel, instead of each kernel row.
    pub full_inner: u32,
    /// The groups that remain after merging. It divides `groups`; see tenport_conv_pick_target_groups.
    /// For a `layout_tag` with a dimension for the groups, without blocks, or of TVM's or cuDNN's, the default is all
    /// of them.
    pub target_groups: i64,
    /// Pads the merged and folded input channels with zeros to a multiple of this. For conv3d the default is 32.
    pub in_channels_multiple: i64,
    /// Pads the output channels with zeros to a multiple of this.
    pub out_channels_multiple: i64,
    /// A block's height in tiles, for matrix, row-padded and depthwise-broadcast.
    pub block_h: i64,
    /// A block's width in tiles, for matrix and row-padded.
    pub block_w: i64,
    /// For block-sharded: how many runs the input channels are divided into.
    pub in_splits: i64,
    /// For block-sharded: how many runs the output channels are divided into.
    pub out_splits: i64,

    /// For mesh tensors. Zero: each shard is a convolution of its own with `groups` groups. Nonzero: `groups`
    /// describes the whole weight, which is sharded over its output channels.
    pub global_groups: u32,
    /// As in tenport_convert_options_t.
    pub saturate: u32,
    /// As in tenport_convert_options_t.
    pub ties_away: u32,
    /// As in tenport_convert_options_t.
    pub use_allocator: u32,

    /// For the tiled layouts: folds a stride of a x b into the merged weight, and is a. W[o, c, r, s] moves to
    /// channel ((r % a) * b + s % b) * C + c, at tap (r / a, s / b).
    pub fold_height: i64,
    /// The b of that stride.
    pub fold_width: i64,
    /// For the tiled layouts: first takes depthwise-broadcast with this block_h, and prepares that as an
    /// ungrouped 1 x 1 weight. Default: off.
    pub broadcast_h: i64,
    /// For conv3d: ttnn's C_in_block, which divides the padded input channels. Default: 32 if the kernel's
    /// volume is odd and 16 if it is even, but at most those channels.
    pub in_block: i64,
    /// For the blocked layout: a string as tenport_desc_parse_layout takes, and tenport_desc_print_layout writes.
    pub layout_tag: [c_char; TENPORT_MAX_TAG_SIZE],
    /// For the blocked layout and XNNPACK's: the side data that lies beside the weights. Default: none.
    pub packing: *const tenport_packing_t,
    /// For tenport_conv_prepare_weights_into and tenport_conv_prepare_bias_into: nonzero promises that the buffer holds
    /// only zeros, as calloc's does. The padding and the gaps between groups are then not cleared again. Other calls ignore it.
    pub buffer_is_zeroed: u64,
}

// SAFETY: integers and a pointer only, without padding.
unsafe impl Growable for tenport_conv_options_t {}

// 5 stays unknown, because programs written for 1.0 use it as such.
const LAYOUTS: [(tenport_weight_layout_t, WeightLayout); 8] = [
    (TENPORT_WEIGHT_MATRIX, WeightLayout::Matrix),
    (TENPORT_WEIGHT_DENSE, WeightLayout::Dense),
    (TENPORT_WEIGHT_ROW_PADDED, WeightLayout::RowPadded),
    (TENPORT_WEIGHT_BLOCK_SHARDED, WeightLayout::BlockSharded),
    (TENPORT_WEIGHT_DEPTHWISE_BROADCAST, WeightLayout::DepthwiseBroadcast),
    (TENPORT_WEIGHT_CONV3D, WeightLayout::Conv3d),
    (TENPORT_WEIGHT_XNNPACK, WeightLayout::Xnnpack),
    (TENPORT_WEIGHT_XNNPACK_DEPTHWISE, WeightLayout::XnnpackDepthwise),
];

const ORDERS: [(tenport_weight_order_t, Order); 3] =
    [(TENPORT_ORDER_OIHW, Order::Oihw), (TENPORT_ORDER_HWIO, Order::Hwio), (TENPORT_ORDER_OHWI, Order::Ohwi)];

fn value_of<T: PartialEq>(choices: &[(i32, T)], meaning: T) -> i32 {
    choices.iter().find(|choice| choice.1 == meaning).expect("every choice is listed").0
}

impl tenport_conv_options_t {
    pub(super) unsafe fn packing(&self) -> Result<Option<Packing>> {
        let is_needed = matches!(self.layout, TENPORT_WEIGHT_XNNPACK | TENPORT_WEIGHT_XNNPACK_DEPTHWISE);
        if self.packing.is_null() { Ok(is_needed.then(Packing::default)) } else { read_packing(self.packing).map(Some) }
    }

    unsafe fn prepare(&self, weight: &TensorRef, groups: i64, destination: Destination) -> Result<TensorRef> {
        match self.packing()? {
            Some(packing) => packed::pack_weights(weight, groups, &self.checked()?, &packing, destination),
            None => conv::prepare_weights(weight, groups, &self.checked()?, destination),
        }
    }

    fn for_bias(&self) -> Result<WeightOptions> {
        ensure!(self.packing.is_null(), InvalidArgument, "packed weights hold their bias; give it with the weight");
        self.checked()
    }

    unsafe fn buffer(&self, start: *mut c_void, size: usize) -> Destination {
        Destination::Buffer(CallerBuffer::new(start.cast(), size).zeroed(self.buffer_is_zeroed != 0))
    }

    pub(super) fn checked(&self) -> Result<WeightOptions> {
        let layout = match (self.layout, read_tag(&self.layout_tag)?) {
            (TENPORT_WEIGHT_MATRIX | TENPORT_WEIGHT_BLOCKED, Some(tag)) => Ok(WeightLayout::Blocked(tag)),
            (TENPORT_WEIGHT_BLOCKED, None) => {
                Err(error!(InvalidArgument, "layout is blocked, but there is no layout_tag"))
            }
            (layout, Some(_)) => {
                Err(error!(InvalidArgument, "layout is {layout}, but a layout_tag needs the blocked one"))
            }
            (layout, None) => choice(&LAYOUTS, layout, "layout", "WEIGHT"),
        }?;
        Ok(WeightOptions {
            layout,
            order: choice(&ORDERS, self.order, "order", "ORDER")?,
            dtype: self.dtype.optional()?,
            transposed: self.transposed != 0,
            mirror: self.no_mirror == 0,
            target_groups: optional(self.target_groups, "target_groups")?,
            in_channels_multiple: optional(self.in_channels_multiple, "in_channels_multiple")?
                .unwrap_or(WeightOptions::of(layout).in_channels_multiple),
            out_channels_multiple: count(self.out_channels_multiple, "out_channels_multiple")?,
            block_h: count(self.block_h, "block_h")?,
            block_w: count(self.block_w, "block_w")?,
            in_splits: count(self.in_splits, "in_splits")?,
            out_splits: count(self.out_splits, "out_splits")?,
            full_inner: self.full_inner != 0,
            fold: [count(self.fold_height, "fold_height")?, count(self.fold_width, "fold_width")?],
            broadcast_h: optional(self.broadcast_h, "broadcast_h")?,
            in_block: optional(self.in_block, "in_block")?,
            rounding: rounding(self.saturate, self.ties_away),
        })
    }
}

impl From<WeightOptions> for tenport_conv_options_t {
    fn from(options: WeightOptions) -> Self {
        Self {
            layout: value_of(&LAYOUTS, options.layout),
            dtype: options.dtype.map(Into::into).unwrap_or_default(),
            order: value_of(&ORDERS, options.order),
            transposed: options.transposed.into(),
            no_mirror: (!options.mirror).into(),
            full_inner: options.full_inner.into(),
            target_groups: options.target_groups.unwrap_or(1) as i64,
            in_channels_multiple: options.in_channels_multiple as i64,
            out_channels_multiple: options.out_channels_multiple as i64,
            block_h: options.block_h as i64,
            block_w: options.block_w as i64,
            in_splits: options.in_splits as i64,
            out_splits: options.out_splits as i64,
            saturate: options.rounding.saturate.into(),
            ties_away: options.rounding.ties_away.into(),
            fold_height: options.fold[0] as i64,
            fold_width: options.fold[1] as i64,
            broadcast_h: options.broadcast_h.unwrap_or(0) as i64,
            in_block: options.in_block.unwrap_or(0) as i64,
            ..Self::zeroed()
        }
    }
}

/// The `target_groups` of the smallest merge whose groups fill whole tiles with their input and with their
/// output channels, or 1 if there is none. Of `options`, only `order` and `transposed` matter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_pick_target_groups(
    weight: *const tenport_desc_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    out: *mut i64,
) -> tenport_status_t {
    guard(|| {
        let (weight, options) = (read_source_desc(weight, "weight")?, read_options(options)?.checked()?);
        output(out, "out")?.write(conv::pick_target_groups(weight.shape(), groups, &options)? as i64);
        Ok(())
    })
}

/// Describes what tenport_conv_prepare_weights would make of such a weight, without any data.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast, or a 3-D kernel in one of ttnn's tiled layouts).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_describe_weights(
    weight: *const tenport_desc_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard(|| {
        let (weight, given) = (read_source_desc(weight, "weight")?, read_options(options)?);
        let result = match given.packing()? {
            Some(packing) => packed::describe_packed(&weight, groups, &given.checked()?, &packing),
            None => conv::describe_weights(&weight, groups, &given.checked()?),
        };
        write_desc(out, &result?)
    })
}

/// A new host tensor that holds a grouped convolution's weight as a kernel reads it, byte for byte.
/// The weight may have any dtype and layout. `groups` must divide its output channels, or its input
/// channels if it is transposed.
///
/// Errors: those of tenport_conv_describe_weights and tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_weights(
    weight: *const tenport_tensor_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let given = read_options(options)?;
        given.prepare(&*object(weight, "weight")?, groups, new_memory(given.use_allocator))
    })
}

/// Writes the bytes of tenport_conv_prepare_weights's result into `buffer`, which must not overlap the weight.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_conv_prepare_weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_weights_into(
    weight: *const tenport_tensor_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| {
        let given = read_options(options)?;
        given.prepare(&*object(weight, "weight")?, groups, given.buffer(buffer, size)).map(drop)
    })
}

/// Prepares every present shard, on the same mesh. Replicas are prepared once and share the result.
/// Replicated axes stay replicated and sharded ones become per-device; with `global_groups`, a blocked result
/// stays sharded, and so does a dense one without channel multiples. A layout that keeps groups apart needs whole
/// ones in each shard. Packed results are per-device.
///
/// Errors: TENPORT_UNSUPPORTED (`global_groups` with `transposed`, with `target_groups` above 1, or with
/// another sharding), and those of tenport_conv_prepare_weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_mesh_weights(
    weight: *const tenport_mesh_tensor_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let given = read_options(options)?;
        let scope = if given.global_groups != 0 { GroupScope::Global } else { GroupScope::PerShard };
        let (weight, destination) = (object(weight, "weight")?, new_memory(given.use_allocator));
        let result = match given.packing()? {
            Some(packing) => {
                packed::pack_mesh_weights(&weight, groups, &given.checked()?, &packing, scope, destination)
            }
            None => conv::prepare_mesh_weights(&weight, groups, &given.checked()?, scope, destination),
        };
        result.map(Arc::new)
    })
}

/// Describes what tenport_conv_prepare_bias would make of such a bias, without any data.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_describe_bias(
    bias: *const tenport_desc_t,
    options: *const tenport_conv_options_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard(|| {
        write_desc(out, &conv::describe_bias(&read_source_desc(bias, "bias")?, &read_options(options)?.for_bias()?)?)
    })
}

/// A new tiled host tensor [1, 1, 32, cols] with a bias [O] in its first row, at the columns of a weight
/// prepared with the same options. It uses `dtype`, `out_channels_multiple`, `block_w`, `out_splits`, the rounding
/// and `use_allocator`.
///
/// Errors: as tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_bias(
    bias: *const tenport_tensor_t,
    options: *const tenport_conv_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let given = read_options(options)?;
        conv::prepare_bias(&*object(bias, "bias")?, &given.for_bias()?, new_memory(given.use_allocator))
    })
}

/// Writes the bytes of tenport_conv_prepare_bias's result into `buffer`, which must not overlap the bias.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_bias_into(
    bias: *const tenport_tensor_t,
    options: *const tenport_conv_options_t,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| {
        let given = read_options(options)?;
        conv::prepare_bias(&*object(bias, "bias")?, &given.for_bias()?, given.buffer(buffer, size)).map(drop)
    })
}

/// Prepares every present shard of a bias, on the same mesh. Replicas are prepared once and share the
/// result, and sharded axes become per-device.
///
/// Errors: as tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_conv_prepare_mesh_bias(
    bias: *const tenport_mesh_tensor_t,
    options: *const tenport_conv_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let given = read_options(options)?;
        conv::prepare_mesh_bias(&*object(bias, "bias")?, &given.for_bias()?, new_memory(given.use_allocator))
            .map(Arc::new)
    })
}
