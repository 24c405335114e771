use super::boundary::{Growable, guard, object, produce, read_options};
use super::desc::{
    TENPORT_LAYOUT_DEFAULT, TENPORT_LAYOUT_STRIDED, arrangement_of, read_source_desc, tenport_desc_t, tenport_layout_t,
    write_desc,
};
use super::dtype::tenport_dtype_t;
use super::layout::{TENPORT_MAX_TAG_SIZE, read_tag};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::convert::{self, CallerBuffer, Destination, Options, Rounding};
use crate::device::Format;
use crate::error::{Result, ensure};
use crate::layout::Arrangement;
use crate::{device, dlpack};
use std::ffi::{c_char, c_void};

/// The dtype and layout of a result, and how values are rounded on the way.
///
/// Floats round to nearest, ties to even, once. Floats become integers toward zero. Complex to real is refused.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_convert_options_t {
    pub struct_size: usize,
    /// Default: the source's (before any layout policy), but float32 for block floats that leave their tiles.
    pub dtype: tenport_dtype_t,
    /// Row-major, tiled or blocked. Default: blocked if there is a `layout_tag`, tiled if `dtype` is a block float,
    /// otherwise row-major.
    pub layout: tenport_layout_t,
    /// For tiles: the rows of one. Default 32.
    pub tile_height: i32,
    /// For tiles: the columns of one. Default 32.
    pub tile_width: i32,
    /// The value in the padding. With 0, tiles that are copied as they are keep their padding.
    /// In a block float it counts toward the shared exponent, so a huge one wipes out the values beside it.
    pub pad_value: f64,
    /// Nonzero clamps what an integer dtype cannot hold (NaN gives 0) instead of failing, and clamps
    /// overflow in 8-, 6- and 4-bit floats.
    pub saturate: u32,
    /// Nonzero packs block floats with ties away from zero. No effect on any other result.
    pub ties_away: u32,
    /// Nonzero gives each element of a sub-byte dtype a byte to itself.
    pub subbyte_padded: u32,
    /// Nonzero allocates the result, or each shard, through this thread's allocator, if one is set: see
    /// tenport_env_set_allocator.
    pub use_allocator: u32,
    /// For the blocked layout: a string such as "nChw16c", as tenport_desc_parse_layout takes.
    pub layout_tag: [c_char; TENPORT_MAX_TAG_SIZE],
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_convert_options_t {}

impl tenport_convert_options_t {
    #[inline(always)]
    pub(super) fn checked(&self) -> Result<Options> {
        ensure!(
            self.layout != TENPORT_LAYOUT_STRIDED,
            InvalidArgument,
            "layout is strided; a result is row-major or tiled, or has a layout tag"
        );
        let (dtype, blocking) = (self.dtype.optional()?, read_tag(&self.layout_tag)?.map(|tag| tag.blocking));
        Ok(Options {
            dtype,
            arrangement: arrangement_of(self.layout, dtype, (self.tile_height, self.tile_width), blocking)?,
            subbyte_padded: self.subbyte_padded != 0,
            rounding: rounding(self.saturate, self.ties_away),
            pad_value: self.pad_value,
        })
    }

    /// As a choice of how a device stores a tensor. `None` if it chooses nothing.
    pub(super) fn device_format(&self) -> Result<Option<Format>> {
        let chooses = self.dtype != tenport_dtype_t::default()
            || self.layout != TENPORT_LAYOUT_DEFAULT
            || self.subbyte_padded != 0
            || self.layout_tag[0] != 0;
        let format = Format { options: self.checked()?, in_xla_notation: self.layout_tag[0] == b'{' as c_char };
        Ok(chooses.then_some(format))
    }
}

pub(super) fn rounding(saturate: u32, ties_away: u32) -> Rounding {
    Rounding { saturate: saturate != 0, ties_away: ties_away != 0 }
}

pub(super) fn new_memory(use_allocator: u32) -> Destination {
    if use_allocator != 0 { Destination::Allocator(dlpack::env::allocate) } else { Destination::Fresh }
}

pub(super) unsafe fn caller_buffer(buffer: *mut c_void, size: usize) -> Destination {
    Destination::Buffer(CallerBuffer::new(buffer.cast(), size))
}

/// Writes the logical values row-major into `buffer`, as `dtype`, in one pass from any layout.
/// TENPORT_DTYPE_DEFAULT gives tenport_tensor_logical_dtype. Sub-byte elements come packed.
///
/// Errors: as tenport_tensor_convert_into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_read(
    tensor: *const tenport_tensor_t,
    dtype: tenport_dtype_t,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| {
        let options = Options { dtype: dtype.optional()?, ..Options::default() };
        device::read(&*object(tensor, "tensor")?, &options, caller_buffer(buffer, size)).map(drop)
    })
}

/// Describes what tenport_tensor_convert would make of such a tensor, without any data.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_desc_convert(
    desc: *const tenport_desc_t,
    options: *const tenport_convert_options_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard(|| write_desc(out, &convert::describe(&read_source_desc(desc, "desc")?, &read_options(options)?.checked()?)?))
}

/// A new host tensor with the same values in another dtype and layout, made in one pass. It is always a copy.
///
/// Errors: TENPORT_OUT_OF_RANGE (the message gives the first index), TENPORT_OUT_OF_MEMORY,
/// TENPORT_UNSUPPORTED (no such cast, or device memory that is neither a context's nor CUDA's).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_convert(
    tensor: *const tenport_tensor_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let options = read_options(options)?;
        device::read(&*object(tensor, "tensor")?, &options.checked()?, new_memory(options.use_allocator))
    })
}

/// Writes the bytes of tenport_tensor_convert's result into `buffer`, which must not overlap the tensor.
/// A cast that can overflow is checked beforehand, so a failure leaves the buffer as it was.
/// Only cancelling, or the failed download of a device tensor, may leave it partly written.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_convert_into(
    tensor: *const tenport_tensor_t,
    options: *const tenport_convert_options_t,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| {
        let options = read_options(options)?.checked()?;
        device::read(&*object(tensor, "tensor")?, &options, caller_buffer(buffer, size)).map(drop)
    })
}

/// Writes the tensor's values into `destination`, a host or CUDA tensor of the same shape in any dtype and layout.
/// Its elements must not overlap each other, nor its address range, gaps included, the source's. `options`
/// gives the rounding and the pad value; a dtype or a layout in it must be the destination's.
///
/// Errors: TENPORT_READ_ONLY, and those of tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_copy_to(
    tensor: *const tenport_tensor_t,
    options: *const tenport_convert_options_t,
    destination: *mut tenport_tensor_t,
) -> tenport_status_t {
    guard(|| {
        let (given, destination) = (read_options(options)?, object(destination, "destination")?);
        let (options, desc) = (given.checked()?, destination.desc());
        let has_layout = match options.arrangement {
            Arrangement::Blocked(blocking) if desc.lies_as(blocking) => true,
            Arrangement::Blocked(blocking) => {
                Arrangement::Blocked(blocking.for_rank(desc.rank())?) == desc.arrangement()
            }
            asked => given.layout == 0 || asked == desc.arrangement(),
        };
        ensure!(
            options.dtype.is_none_or(|dtype| dtype == desc.dtype()) && has_layout,
            InvalidArgument,
            "options ask for another dtype or layout than the destination's, which is {} {:?} and {}",
            desc.dtype(),
            desc.shape(),
            desc.arrangement()
        );
        convert::assign(&*object(tensor, "tensor")?, &destination, options.rounding, options.pad_value)
    })
}
