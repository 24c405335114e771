use super::boundary::{Growable, array, read_struct};
use super::dtype::tenport_dtype_t;
use super::lazy;
use super::numbers::{choice, optional};
use super::tensor::tenport_tensor_t;
use crate::conv::packed::{Field, MAX_FIELDS, Packing, Place};
use crate::error::{Result, ensure, error};

/// Where a field lies. Fields of one place follow each other in the order in which they are listed.
pub type tenport_field_place_t = i32;
/// Before each panel's weights, with an entry for each of its channels.
pub const TENPORT_FIELD_HEAD: tenport_field_place_t = 0;
/// After each panel's weights.
pub const TENPORT_FIELD_TAIL: tenport_field_place_t = 1;
/// After the last panel, from the next multiple of its dtype's size on: [padded groups, padded outputs of a group].
pub const TENPORT_FIELD_END: tenport_field_place_t = 2;

/// Side data with an entry for each output channel: values[o] + sum_factor * (the sum of o's stored weights). Channels
/// that only pad get zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_side_field_t {
    /// A vector for the output channels of all groups. It has the field's dtype; a float field also takes float32 and
    /// the weight's dtype. Default: zeros.
    pub values: *const tenport_tensor_t,
    /// The type of each entry.
    pub dtype: tenport_dtype_t,
    /// Where the entries lie.
    pub place: tenport_field_place_t,
    /// It must fit int32. Unless it is 0, the weights are int8 and the field is int32. The arithmetic is modulo 2^32.
    pub sum_factor: i64,
}

/// oneDNN's int32 buffers after int8 weights. Both bits give both, in this order.
pub type tenport_compensation_t = u32;
/// -128 times each channel's sum of weights, for a signed input.
pub const TENPORT_COMPENSATION_S8S8: tenport_compensation_t = 1;
/// -1 times that sum, for an input with a zero point.
pub const TENPORT_COMPENSATION_ZERO_POINT: tenport_compensation_t = 2;

/// Weights with side data, as a CPU runtime's kernel reads them. The result is a vector of the weights' dtype that
/// holds all the bytes. A weight of rank 2 is a fully connected layer's. What the layout has no use for is refused.
///
/// With a `layout_tag`, a panel is one block of the groups and of their outputs, as far as the tag starts with those in order:
/// 8 outputs of a group in "gOhwI8o4i", 16 groups in "Goihw16g", and the whole weight in "hwio".
///
/// The vectors are read during the call. A program keeps a copy of their values, and writes those on every run. For a
/// mesh they are the whole weight's, which must be replicated or sharded over its output channels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_packing_t {
    pub struct_size: usize,
    /// For a `layout_tag`: at most 8 fields.
    pub fields: *const tenport_side_field_t,
    /// The entries of `fields`.
    pub field_count: usize,
    /// For a `layout_tag`: what each int8 weight is multiplied by before it is stored and summed, with ties to even. It
    /// is 1 or 0.5. Default: 1, but with TENPORT_COMPENSATION_S8S8 what oneDNN takes on this processor, which is 0.5 on
    /// x86 without VNNI.
    pub scale_adjust: f64,
    /// For a `layout_tag`, and XNNPACK's depthwise layout, whose primary tile it is: zeros follow each panel's weights,
    /// up to the size that a kernel of this many taps would give them. Default: the kernel's taps.
    pub panel_taps: i64,
    /// XNNPACK's sr, also for a `layout_tag` whose blocks are this many inputs, outputs, and perhaps inputs: at place j of
    /// the first block, output n has the inputs of place (j + n) % panel_rotation. Default 1.
    pub panel_rotation: i64,

    /// For XNNPACK's layouts, which need it: nr, or a depthwise kernel's channel tile.
    pub panel_outputs: i64,
    /// XNNPACK's kr. Default 1.
    pub panel_inputs: i64,
    /// For XNNPACK's layouts: int32 for int8 weights, and otherwise a float. Default: zeros.
    pub bias: *const tenport_tensor_t,
    /// For XNNPACK's int8 panels, which need it: input scale * weight scale / output scale, as float32.
    pub scale: *const tenport_tensor_t,
    /// For XNNPACK's int8 panels: as the kernel sees it, which is 128 more in those that make their input unsigned.
    pub input_zero_point: i32,

    /// For a `layout_tag`: oneDNN's fields, which follow the caller's own.
    pub compensation: tenport_compensation_t,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_packing_t {}

const PLACES: [(tenport_field_place_t, Place); 3] =
    [(TENPORT_FIELD_HEAD, Place::Head), (TENPORT_FIELD_TAIL, Place::Tail), (TENPORT_FIELD_END, Place::End)];

impl tenport_side_field_t {
    fn checked(&self) -> Result<Field> {
        let factor = self.sum_factor;
        Ok(Field {
            place: choice(&PLACES, self.place, "place", "FIELD")?,
            dtype: self.dtype.optional()?.ok_or_else(|| error!(InvalidArgument, "dtype is missing"))?,
            sum_factor: factor
                .try_into()
                .map_err(|_| error!(InvalidArgument, "sum_factor is {factor}; it must fit int32"))?,
        })
    }
}

pub(super) unsafe fn read_packing(packing: *const tenport_packing_t) -> Result<Packing> {
    let given = read_struct(packing, "packing")?;
    let (count, compensation) = (given.field_count, given.compensation);
    ensure!(count <= MAX_FIELDS, InvalidArgument, "there are {count} fields; the limit is {MAX_FIELDS}");
    ensure!(
        compensation < 4,
        InvalidArgument,
        "compensation is {compensation}; it must be TENPORT_COMPENSATION_* bits"
    );
    let fields = array(given.fields, count, "fields")?.iter().enumerate().map(|(index, field)| {
        let checked = field.checked().map_err(|error| error.context(format_args!("fields[{index}]")))?;
        Ok((checked, lazy::optional(field.values)))
    });
    Ok(Packing {
        fields: fields.collect::<Result<_>>()?,
        panel_outputs: optional(given.panel_outputs, "panel_outputs")?,
        panel_inputs: optional(given.panel_inputs, "panel_inputs")?,
        panel_rotation: optional(given.panel_rotation, "panel_rotation")?,
        panel_taps: optional(given.panel_taps, "panel_taps")?,
        bias: lazy::optional(given.bias),
        scale: lazy::optional(given.scale),
        input_zero_point: given.input_zero_point,
        compensates_sign: compensation & TENPORT_COMPENSATION_S8S8 != 0,
        compensates_zero_point: compensation & TENPORT_COMPENSATION_ZERO_POINT != 0,
        scale_adjust: Some(given.scale_adjust).filter(|&adjust| adjust != 0.0),
    })
}
