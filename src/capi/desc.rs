use super::boundary::{Growable, checked_rank, guard_without_casts, read_struct, write_struct};
use super::dtype::tenport_dtype_t;
use super::status::tenport_status_t;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Arrangement, Blocking, Desc, Dims, Element, InnerBlock, Layout, MAX_BLOCKS, Tile};
use crate::tensor::{Device, Memory, Stream};
use std::ptr;

/// The most dimensions that a tensor or a mesh can have.
pub const TENPORT_MAX_RANK: usize = 64;

/// The most dimensions of a blocked layout, and the most inner blocks.
pub const TENPORT_MAX_BLOCKS: usize = 12;

/// How elements are stored. Later releases may add values.
pub type tenport_layout_t = i32;
/// Only as an input: tiles for a block float, blocked or strided if that is given, otherwise row-major.
pub const TENPORT_LAYOUT_DEFAULT: tenport_layout_t = 0;
/// Contiguous, the last dimension varying fastest.
pub const TENPORT_LAYOUT_ROW_MAJOR: tenport_layout_t = 1;
/// Any other strides: permuted, gapped, zero or negative.
pub const TENPORT_LAYOUT_STRIDED: tenport_layout_t = 2;
/// The last two dimensions are padded and cut into tiles. There are no strides.
pub const TENPORT_LAYOUT_TILE: tenport_layout_t = 3;
/// Dimensions are padded and cut into inner blocks, as in oneDNN and XLA. There are no strides.
/// A layout that is given without blocks is reported as row-major or strided.
pub const TENPORT_LAYOUT_BLOCKED: tenport_layout_t = 4;

/// An inner block: index i of dimension `dim` lies at entry i / step % length of it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_block_t {
    /// The dimension that the block cuts.
    pub dim: i32,
    /// The number of entries in the block.
    pub length: i32,
    /// The indices from one entry to the next. Default: the product of the lengths of the dimension's later blocks,
    /// as in oneDNN.
    pub step: i32,
}

/// Stands in `tenport_desc_t.strides` for a tiled or blocked tensor. No tensor can be indexed with it.
pub const TENPORT_NO_STRIDE: i64 = -9223372036854775807;

/// Where memory is, laid out and numbered as DLPack's DLDevice. Every DLPack device type is carried through.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_device_t {
    /// A DLDeviceType. As an input, 0 means TENPORT_DEVICE_CPU.
    pub device_type: i32,
    /// Which device of that type it is.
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
    /// The type of the stored elements.
    pub dtype: tenport_dtype_t,
    /// How the elements are stored.
    pub layout: tenport_layout_t,
    /// Where the memory is. Default: the host.
    pub device: tenport_device_t,
    /// Nonzero if the data must not be written.
    pub read_only: u32,
    /// Nonzero if each element of a sub-byte dtype has a byte to itself. Otherwise they are packed, low bits first.
    pub subbyte_padded: u32,
    /// For tiles: 1, 2, 4, 8, 16 or 32. Default 32.
    pub tile_height: i32,
    /// For tiles: 16 or 32. Default 32.
    pub tile_width: i32,
    /// The number of dimensions. A scalar has 0.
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
    /// The logical extents, without padding. The first `rank` entries count.
    pub shape: [i64; TENPORT_MAX_RANK],
    /// The distance between neighbours in each dimension, in elements. TENPORT_NO_STRIDE for tiles and blocks.
    pub strides: [i64; TENPORT_MAX_RANK],
    /// The shape with the padding of tiles or blocks. The same as `shape` for other layouts.
    pub padded_shape: [i64; TENPORT_MAX_RANK],
    /// For a device tensor that a layout policy stores as another dtype: the one that it had, and that
    /// conversions give by default. Otherwise zero.
    pub logical_dtype: tenport_dtype_t,
    /// Output only: as tenport_tensor_element_bits.
    pub element_bits: u32,

    /// For the blocked layout: the entries of `blocks`. It is oneDNN's inner_nblks.
    pub block_count: usize,
    /// The outermost first, as oneDNN's inner_idxs and inner_blks. Together they make a cell, which has no gaps.
    pub blocks: [tenport_block_t; TENPORT_MAX_BLOCKS],
    /// The dimensions in which cells follow each other, the outermost first. Default: that of `outer_strides`,
    /// or else 0, 1, 2 and so on.
    pub outer_order: [i32; TENPORT_MAX_BLOCKS],
    /// From one cell to the next in each dimension, in elements, as oneDNN's strides. Default: no gaps.
    pub outer_strides: [i64; TENPORT_MAX_BLOCKS],

    /// Input only: nonzero if `strides` count bytes, as ggml's `nb` do in reverse order. For a dtype of ggml's the last
    /// one goes from block to block. tenport_desc_complete turns them into elements.
    pub strides_in_bytes: u32,
    /// Output only: the elements that are encoded together in a block float or a type of ggml's. 0 for other dtypes.
    pub encoded_block_elements: u16,
    /// Output only: the bytes of those elements, with their scales.
    pub encoded_block_bytes: u16,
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
        Layout::Blocked(_) => TENPORT_LAYOUT_BLOCKED,
    }
}

/// What a layout asks for, with the sides of its tile or with its blocks. Strides count as row-major.
pub(super) fn arrangement_of(
    layout: tenport_layout_t,
    dtype: Option<DType>,
    (height, width): (i32, i32),
    blocking: Option<Blocking>,
) -> Result<Arrangement> {
    let side = |given: i32| if given == 0 { 32 } else { given.into() };
    let tiled = || Tile::new(side(height), side(width)).map(Arrangement::Tiled);
    let arrangement = match (layout, blocking) {
        (TENPORT_LAYOUT_DEFAULT | TENPORT_LAYOUT_BLOCKED, Some(blocking)) => Ok(Arrangement::Blocked(blocking)),
        (TENPORT_LAYOUT_BLOCKED, None) => {
            Err(error!(InvalidArgument, "layout is blocked, but no tag or blocks say how; give a tag such as nChw16c"))
        }
        (TENPORT_LAYOUT_DEFAULT, None) if dtype.is_some_and(DType::needs_tiles) => return tiled(),
        (TENPORT_LAYOUT_TILE, None) => return tiled(),
        (TENPORT_LAYOUT_DEFAULT | TENPORT_LAYOUT_ROW_MAJOR | TENPORT_LAYOUT_STRIDED, None) => Ok(Arrangement::RowMajor),
        (TENPORT_LAYOUT_ROW_MAJOR..=TENPORT_LAYOUT_TILE, Some(blocking)) => {
            Err(error!(InvalidArgument, "layout is {layout}, but {blocking} needs the blocked layout"))
        }
        _ => Err(error!(InvalidArgument, "layout is {layout}; it must be a TENPORT_LAYOUT_* value, 0 to 4")),
    }?;
    ensure!((height, width) == (0, 0), InvalidArgument, "a {height}x{width} tile needs the tile layout");
    Ok(arrangement)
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
        if let Some(encoding) = desc.dtype().encoding() {
            let bytes = encoding.code_bytes + usize::from(desc.dtype().needs_tiles());
            (out.encoded_block_elements, out.encoded_block_bytes) = (encoding.extent as u16, bytes as u16);
        }
        out.shape[..rank].copy_from_slice(desc.shape());
        out.padded_shape[..padded.len()].copy_from_slice(padded);
        match desc.layout() {
            Layout::Strided(strides) => out.strides[..rank].copy_from_slice(strides),
            Layout::Tiled { tile, .. } => {
                out.strides[..rank].fill(TENPORT_NO_STRIDE);
                (out.tile_height, out.tile_width) = (tile.height() as i32, tile.width() as i32);
            }
            Layout::Blocked(blocked) => {
                out.strides[..rank].fill(TENPORT_NO_STRIDE);
                out.outer_strides[..rank].copy_from_slice(&blocked.strides);
                out.outer_order.iter_mut().zip(blocked.blocking.order()).for_each(|(field, dim)| *field = dim as i32);
                out.block_count = blocked.blocking.blocks().len();
                for (field, &InnerBlock { dim, len, step }) in out.blocks.iter_mut().zip(blocked.blocking.blocks()) {
                    *field = tenport_block_t { dim, length: len, step };
                }
            }
        }
        out
    }

    /// Rewrites every field that follows from `desc`, and keeps those about the memory.
    pub(super) fn with(&self, desc: &Desc) -> Result<Self> {
        Ok(Self { logical_dtype: self.logical_dtype, ..Self::new(desc, self.memory(ptr::null_mut())?) })
    }

    pub(super) fn element(&self) -> Result<Element> {
        Ok(Element::new(self.dtype.checked()?, self.subbyte_padded != 0))
    }

    fn given_outer_strides(&self, rank: usize) -> Option<&[i64]> {
        self.outer_strides.get(..rank).filter(|strides| strides.iter().any(|&stride| stride != 0))
    }

    /// The fields of the blocked layout, if any is set.
    fn blocking(&self, shape: &[i64]) -> Result<Option<Blocking>> {
        let (rank, count, has_order) = (shape.len(), self.block_count, self.outer_order != [0; MAX_BLOCKS]);
        if count == 0 {
            ensure!(self.blocks[0].length == 0, InvalidArgument, "blocks is set, but block_count is 0");
            if !has_order && self.outer_strides == [0; MAX_BLOCKS] {
                return Ok(None);
            }
        }
        ensure!(count <= MAX_BLOCKS, InvalidArgument, "block_count is {count}; the limit is {MAX_BLOCKS}");
        let dim =
            |place: usize| self.outer_order.get(place).filter(|_| has_order).map_or(place as i64, |&dim| dim.into());
        let blocks = self.blocks.map(|block| InnerBlock { dim: block.dim, len: block.length, step: block.step });
        let blocking = Blocking::new(&(0..rank).map(dim).collect::<Dims>(), &blocks[..count])?;
        let strides = self.given_outer_strides(rank).filter(|_| !has_order);
        let padded = if self.padded_rank == self.rank { &self.padded_shape[..rank] } else { shape };
        Ok(Some(strides.map_or(blocking, |strides| blocking.ordered_by(strides, padded))))
    }

    /// Nothing that the caller wrote is ignored: strides or padding that contradict the layout are refused.
    pub(super) fn checked(&self) -> Result<Desc> {
        let (element, rank) = (self.element()?, checked_rank(self.rank, "rank")?);
        let (shape, strides) = (&self.shape[..rank], &self.strides[..rank]);
        let padded =
            Some(&self.padded_shape[..checked_rank(self.padded_rank, "padded_rank")?]).filter(|p| !p.is_empty());
        ensure!(
            padded.is_some() || self.padded_shape[0] == 0,
            InvalidArgument,
            "padded_shape is set, but padded_rank is 0"
        );
        let has_strides = strides.iter().any(|&stride| stride != 0 && stride != TENPORT_NO_STRIDE);

        let tile = (self.tile_height, self.tile_width);
        match arrangement_of(self.layout, Some(element.dtype()), tile, self.blocking(shape)?)? {
            Arrangement::RowMajor => {}
            Arrangement::Blocked(blocking) => {
                ensure!(self.strides_in_bytes == 0, InvalidArgument, "strides_in_bytes is set for a blocked layout");
                ensure!(
                    !has_strides,
                    InvalidArgument,
                    "strides are {strides:?}, but a blocked tensor has outer_strides"
                );
                return Desc::blocked(element, shape, blocking, self.given_outer_strides(rank), padded);
            }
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
        let desc = match self.strides_in_bytes {
            0 => Desc::strided(element, shape, strides),
            _ => Desc::with_byte_strides(element, shape, strides),
        }?;
        ensure!(
            self.layout != TENPORT_LAYOUT_ROW_MAJOR || desc.is_contiguous(),
            InvalidArgument,
            "strides {strides:?} are not row-major for shape {shape:?}; use TENPORT_LAYOUT_STRIDED"
        );
        Ok(desc)
    }

    pub(super) fn memory(&self, data: *mut u8) -> Result<Memory> {
        let (device, read_only) = (self.device.checked()?, self.read_only != 0);
        Ok(Memory { data, bit_offset: self.bit_offset, device, read_only, stream: Stream::of_new_tensor(device) })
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
    guard_without_casts(|| {
        let given = read_struct(desc, "desc")?;
        write_struct(desc, "desc", &given.with(&given.checked()?)?)
    })
}
