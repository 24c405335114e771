use super::boundary::{Growable, checked_rank, guard, read_struct, write_struct};
use super::dtype::tenport_dtype_t;
use super::status::tenport_status_t;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Arrangement, Desc, Element, Layout, Tile};
use crate::tensor::{Device, Memory};
use std::ptr;

/// The most dimensions that a tensor or a mesh can have.
pub const TENPORT_MAX_RANK: usize = 64;

/// How elements are stored. Later releases may add values.
pub type tenport_layout_t = i32;
/// Only as an input: tiles for a block float, strided if strides are given, otherwise row-major.
pub const TENPORT_LAYOUT_DEFAULT: tenport_layout_t = 0;
/// Contiguous, the last dimension varying fastest.
pub const TENPORT_LAYOUT_ROW_MAJOR: tenport_layout_t = 1;
/// Any other strides: permuted, gapped, zero or negative.
pub const TENPORT_LAYOUT_STRIDED: tenport_layout_t = 2;
/// The last two dimensions are padded and cut into tiles. There are no strides.
pub const TENPORT_LAYOUT_TILE: tenport_layout_t = 3;

/// Stands in `tenport_desc_t.strides` for a tiled tensor. No tensor can be indexed with it.
pub const TENPORT_NO_STRIDE: i64 = -9223372036854775807;

/// Where memory is, laid out and numbered as DLPack's DLDevice. Every DLPack device type is carried through.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_device_t {
    /// A DLDeviceType. As an input, 0 means TENPORT_DEVICE_CPU.
    pub device_type: i32,
    pub device_id: i32,
}

/// Host memory: DLPack's kDLCPU.
pub const TENPORT_DEVICE_CPU: i32 = 1;

/// Everything about a tensor but its data. It is a plain value: copy it freely.
///
/// As an input, `dtype`, `rank` and `shape` are enough for a row-major host tensor. A description that the
/// library filled can be passed back as it is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_desc_t {
    pub struct_size: usize,
    pub dtype: tenport_dtype_t,
    pub layout: tenport_layout_t,
    pub device: tenport_device_t,
    /// Nonzero if the data must not be written.
    pub read_only: u32,
    /// Nonzero if each element of a sub-byte dtype has a byte to itself. Otherwise they are packed, low bits first.
    pub subbyte_padded: u32,
    /// For tiles: 1, 2, 4, 8, 16 or 32. Default 32.
    pub tile_height: i32,
    /// For tiles: 16 or 32. Default 32.
    pub tile_width: i32,
    pub rank: i32,
    /// The entries of `padded_shape`: `rank`, but at least 2 for tiles. Default: the least padding.
    pub padded_rank: i32,
    /// From the data pointer to element [0, ..., 0], in bits. The library gives 0, except where a packed view
    /// starts inside a byte, or where the data pointer is a handle (OpenCL, Vulkan, Metal).
    pub bit_offset: u64,
    /// Output only: the product of `shape`.
    pub element_count: i64,
    /// Output only: the stored bytes, from the lowest address to the highest.
    pub byte_size: usize,
    pub shape: [i64; TENPORT_MAX_RANK],
    /// In elements. TENPORT_NO_STRIDE for tiles.
    pub strides: [i64; TENPORT_MAX_RANK],
    /// The shape with the tiles' padding. The same as `shape` for other layouts.
    pub padded_shape: [i64; TENPORT_MAX_RANK],
    /// For a device tensor that a layout policy stores as another dtype: the one that it had, and that
    /// conversions give by default. Otherwise zero.
    pub logical_dtype: tenport_dtype_t,
    /// Output only: as tenport_tensor_element_bits.
    pub element_bits: u32,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_desc_t {}

impl tenport_device_t {
    pub(super) fn checked(self) -> Result<Device> {
        Device::new(if self.device_type == 0 { TENPORT_DEVICE_CPU } else { self.device_type }, self.device_id)
    }
}

impl From<Device> for tenport_device_t {
    fn from(device: Device) -> Self {
        Self { device_type: device.kind, device_id: device.id }
    }
}

pub(super) fn layout_of(desc: &Desc) -> tenport_layout_t {
    match desc.layout() {
        Layout::Strided(_) if desc.is_contiguous() => TENPORT_LAYOUT_ROW_MAJOR,
        Layout::Strided(_) => TENPORT_LAYOUT_STRIDED,
        Layout::Tiled { .. } => TENPORT_LAYOUT_TILE,
    }
}

/// What a layout and the sides of its tile ask for. Strides count as row-major.
pub(super) fn arrangement_of(
    layout: tenport_layout_t,
    dtype: Option<DType>,
    height: i32,
    width: i32,
) -> Result<Arrangement> {
    let side = |given: i32| if given == 0 { 32 } else { given.into() };
    let tiled = || Tile::new(side(height), side(width)).map(Arrangement::Tiled);
    match layout {
        TENPORT_LAYOUT_DEFAULT if dtype.is_some_and(DType::is_block_float) => tiled(),
        TENPORT_LAYOUT_TILE => tiled(),
        TENPORT_LAYOUT_DEFAULT | TENPORT_LAYOUT_ROW_MAJOR | TENPORT_LAYOUT_STRIDED => {
            ensure!((height, width) == (0, 0), InvalidArgument, "a {height}x{width} tile needs the tile layout");
            Ok(Arrangement::RowMajor)
        }
        _ => Err(error!(InvalidArgument, "layout is {layout}; it must be a TENPORT_LAYOUT_* value, 0 to 3")),
    }
}

impl tenport_desc_t {
    pub(super) fn new(desc: &Desc, memory: Memory) -> Self {
        let (rank, padded) = (desc.rank(), desc.padded_shape());
        let mut out = Self {
            struct_size: size_of::<Self>(),
            dtype: desc.dtype().into(),
            layout: layout_of(desc),
            device: memory.device.into(),
            read_only: memory.read_only.into(),
            subbyte_padded: desc.element().is_padded().into(),
            rank: rank as i32,
            padded_rank: padded.len() as i32,
            bit_offset: memory.bit_offset,
            element_count: desc.count() as i64,
            element_bits: desc.element().stored_bits() as u32,
            byte_size: desc.byte_range((memory.bit_offset % 8) as u8).1,
            ..Self::zeroed()
        };
        out.shape[..rank].copy_from_slice(desc.shape());
        out.padded_shape[..padded.len()].copy_from_slice(padded);
        match desc.layout() {
            Layout::Strided(strides) => out.strides[..rank].copy_from_slice(strides),
            Layout::Tiled { tile, .. } => {
                out.strides[..rank].fill(TENPORT_NO_STRIDE);
                (out.tile_height, out.tile_width) = (tile.height() as i32, tile.width() as i32);
            }
        }
        out
    }

    /// Nothing that the caller wrote is ignored: strides or padding that contradict the layout are refused.
    pub(super) fn checked(&self) -> Result<Desc> {
        let dtype = self.dtype.checked()?;
        let element = Element::new(dtype, self.subbyte_padded != 0);
        let rank = checked_rank(self.rank, "rank")?;
        let (shape, strides) = (&self.shape[..rank], &self.strides[..rank]);
        let padded =
            Some(&self.padded_shape[..checked_rank(self.padded_rank, "padded_rank")?]).filter(|p| !p.is_empty());
        ensure!(
            padded.is_some() || self.padded_shape[0] == 0,
            InvalidArgument,
            "padded_shape is set, but padded_rank is 0"
        );
        let has_strides = strides.iter().any(|&stride| stride != 0 && stride != TENPORT_NO_STRIDE);

        match arrangement_of(self.layout, Some(dtype), self.tile_height, self.tile_width)? {
            Arrangement::RowMajor => {}
            Arrangement::Tiled(tile) => {
                ensure!(!has_strides, InvalidArgument, "strides are {strides:?}, but a tiled tensor has none");
                return Desc::tiled(element, shape, tile, padded);
            }
        }
        let unpadded = padded.is_none_or(|padded| padded == shape);
        ensure!(
            unpadded,
            InvalidArgument,
            "padded_shape differs from shape {shape:?}; without tiles, express gaps as strides"
        );
        if !has_strides && self.layout != TENPORT_LAYOUT_STRIDED {
            return Desc::row_major(element, shape);
        }
        let desc = Desc::strided(element, shape, strides)?;
        ensure!(
            self.layout != TENPORT_LAYOUT_ROW_MAJOR || desc.is_contiguous(),
            InvalidArgument,
            "strides {strides:?} are not row-major for shape {shape:?}; use TENPORT_LAYOUT_STRIDED"
        );
        Ok(desc)
    }

    pub(super) fn memory(&self, data: *mut u8) -> Result<Memory> {
        Ok(Memory { data, bit_offset: self.bit_offset, device: self.device.checked()?, read_only: self.read_only != 0 })
    }
}

pub(super) unsafe fn read_desc(desc: *const tenport_desc_t, name: &str) -> Result<Desc> {
    read_struct(desc, name)?.checked()
}

/// What a conversion would see of the tensor that is described.
pub(super) unsafe fn read_source_desc(desc: *const tenport_desc_t, name: &str) -> Result<Desc> {
    let given = read_struct(desc, name)?;
    let stored = given.checked()?;
    match given.logical_dtype.optional()? {
        Some(dtype) => Desc::dense(dtype.into(), stored.shape(), Arrangement::default_for(dtype)),
        None => Ok(stored),
    }
}

/// Describes a result that would be made in host memory.
pub(super) unsafe fn write_desc(out: *mut tenport_desc_t, desc: &Desc) -> Result<()> {
    write_struct(out, "out", &tenport_desc_t::new(desc, Memory::host(ptr::null_mut())))
}

/// Checks a description and fills in what follows from it: layout, strides, padding, element count and byte size.
/// Strides and padding that are set count as given, so zero them before completing it again with another shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_desc_complete(desc: *mut tenport_desc_t) -> tenport_status_t {
    guard(|| {
        let given = read_struct(desc, "desc")?;
        let complete = tenport_desc_t::new(&given.checked()?, given.memory(ptr::null_mut())?);
        write_struct(desc, "desc", &tenport_desc_t { logical_dtype: given.logical_dtype, ..complete })
    })
}
