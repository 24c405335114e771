use super::boundary::{array, checked_rank, guard_without_casts, read_struct, text, write_struct, write_text};
use super::desc::{read_desc, tenport_desc_t};
use super::status::tenport_status_t;
use crate::error::{Result, ensure, error};
use crate::layout::{Blocking, Desc, Tag, from_xla_tiles};
use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::mem::offset_of;

/// The bytes of a `layout_tag` field, with its NUL.
pub const TENPORT_MAX_TAG_SIZE: usize = 96;

/// A `layout_tag` field, unless it is empty.
#[inline]
pub(super) fn read_tag(field: &[c_char; TENPORT_MAX_TAG_SIZE]) -> Result<Option<Tag>> {
    if field[0] == 0 {
        return Ok(None);
    }
    // Parsing would be half of a small call, and the next one mostly has the same tag.
    thread_local!(static LAST: Cell<Option<([c_char; TENPORT_MAX_TAG_SIZE], Tag)>> = const { Cell::new(None) });
    if let Some((_, tag)) = LAST.get().filter(|(text, _)| text == field) {
        return Ok(Some(tag));
    }
    let bytes = field.map(|character| character.to_ne_bytes()[0]);
    let unended = |_| error!(InvalidArgument, "layout_tag has no NUL in its {TENPORT_MAX_TAG_SIZE} bytes");
    let tag = Tag::parse(&CStr::from_bytes_until_nul(&bytes).map_err(unended)?.to_string_lossy())?;
    LAST.set(Some((*field, tag)));
    Ok(Some(tag))
}

/// `blocking` gets the rank.
unsafe fn lay_out(desc: *mut tenport_desc_t, blocking: impl FnOnce(usize) -> Result<Blocking>) -> Result<()> {
    let given = read_struct(desc, "desc")?;
    let (size, least) =
        (desc.cast::<usize>().read(), offset_of!(tenport_desc_t, outer_strides) + size_of_val(&given.outer_strides));
    ensure!(
        size >= least,
        InvalidArgument,
        "desc->struct_size is {size}, which leaves no room for blocks; they need {least}"
    );
    let shape = &given.shape[..checked_rank(given.rank, "rank")?];
    write_struct(
        desc,
        "desc",
        &given.with(&Desc::blocked(given.element()?, shape, blocking(shape.len())?, None, None)?)?,
    )
}

/// Gives a description, which has its dtype and shape, the layout that `tag` spells, and completes it.
/// The tag is oneDNN's, in plain letters ("aBcd16b") or with names ("nChw16c", "gOIhw4i16o4i"), benchdnn's for any
/// rank ("aBx16b"), TVM's ("NCHW16c", "OIHW8i8o"), cuDNN's for a filter ("KRSC"), or XLA's layout
/// ("{1,0:T(8,128)(2,1)}"). The message for a bad one names the character at fault.
///
/// Errors: TENPORT_UNSUPPORTED (a tile with more dimensions than the tensor, or that does not divide the one before).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_desc_parse_layout(desc: *mut tenport_desc_t, tag: *const c_char) -> tenport_status_t {
    guard_without_casts(|| lay_out(desc, |_| Ok(Tag::parse(text(tag, "tag")?)?.blocking)))
}

/// As tenport_desc_parse_layout, from the arrays of a PJRT_Buffer_MemoryLayout_Tiled: `minor_to_major` has an
/// entry for each dimension, and `tile_dims` has the sides of `tile_count` tiles in a row, tile i having
/// `tile_ranks[i]`.
///
/// Errors: as tenport_desc_parse_layout.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_desc_set_xla_layout(
    desc: *mut tenport_desc_t,
    minor_to_major: *const i64,
    tile_dims: *const i64,
    tile_ranks: *const usize,
    tile_count: usize,
) -> tenport_status_t {
    guard_without_casts(|| {
        lay_out(desc, |rank| {
            let ranks = array(tile_ranks, tile_count, "tile_ranks")?;
            let mut sides = array(tile_dims, ranks.iter().fold(0, |sum, &rank| rank.saturating_add(sum)), "tile_dims")?;
            let tiles = ranks.iter().filter_map(|&rank| sides.split_off(..rank));
            from_xla_tiles(array(minor_to_major, rank, "minor_to_major")?, tiles)
        })
    })
}

/// Writes the tag of a blocked, permuted or row-major description, with its NUL, into `buffer`.
/// `notation` is "xla", or the names of the dimensions in their logical order: "nchw" or "goihw" for oneDNN's tag, "NCHW"
/// for TVM's, "KCRS" for cuDNN's. NULL gives oneDNN's plain letters, or XLA's layout where oneDNN has no tag.
///
/// Errors: TENPORT_UNSUPPORTED (ttnn's tiles, gaps, or more than the least padding), TENPORT_BUFFER_TOO_SMALL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_desc_print_layout(
    desc: *const tenport_desc_t,
    notation: *const c_char,
    buffer: *mut c_char,
    size: usize,
) -> tenport_status_t {
    guard_without_casts(|| {
        let blocking = read_desc(desc, "desc")?.blocking()?;
        let tag =
            if notation.is_null() { blocking.to_string() } else { blocking.spelt(text(notation, "notation")?)? };
        write_text(&tag, buffer, size)
    })
}
