//! How a description appears to PJRT, and how a buffer of PJRT's is described.

use super::abi::{self, Opaque};
use super::plugin::{Plugin, call, items};
use crate::device::backend::check_dense;
use crate::device::format::Stored;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Blocking, Desc, Dims, Element, Layout, from_xla_tiles, xla_tiles};
use std::ffi::c_int;

/// The element types that a plugin takes, a bit each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Types(u64);

impl Types {
    pub const ALL: Self = Self(u64::MAX);

    /// These, and the bytes that all others travel as.
    pub fn of(dtypes: &[DType]) -> Result<Self> {
        dtypes.iter().try_fold(Self(1 << abi::TYPE_U8), |types, &dtype| {
            let unknown = || error!(InvalidArgument, "dtypes has {dtype}, which is no element type of PJRT's");
            Ok(Self(types.0 | 1 << Self::ALL.element_type(dtype).ok_or_else(unknown)?))
        })
    }

    /// `None` for tiles, blocks and the dtypes that are not taken, which travel as a vector of bytes.
    pub fn native(self, desc: &Desc) -> Option<c_int> {
        self.element_type(desc.dtype()).filter(|_| desc.is_strided())
    }

    pub fn element_type(self, dtype: DType) -> Option<c_int> {
        let found =
            abi::TYPES.iter().find(|entry| (entry.2, entry.3, 1) == (dtype.code(), dtype.bits(), dtype.lanes()));
        found.map(|entry| entry.1).filter(|element_type| self.0 >> element_type & 1 != 0)
    }
}

/// A dense array with its dimensions in any order, and any tiles of XLA's.
#[derive(Clone)]
pub struct Shape {
    pub element_type: c_int,
    pub dims: Dims,
    minor_to_major: Dims,
    /// The sides of all tiles, and how many each has.
    tile_sides: Dims,
    tile_ranks: Vec<usize>,
}

impl Shape {
    pub fn of(Stored { desc, device_layout }: &Stored, types: Types) -> Self {
        if let Some((layout, element_type)) = device_layout.zip(types.element_type(desc.dtype())) {
            let tiles = xla_tiles(&layout);
            let (tile_sides, tile_ranks) = (tiles.concat().into(), tiles.iter().map(|tile| tile.len()).collect());
            return Self { tile_sides, tile_ranks, ..Self::ordered(element_type, desc.shape(), layout.order().rev()) };
        }
        match types.native(desc).zip(desc.minor_to_major()) {
            Some((element_type, order)) => Self::ordered(element_type, desc.shape(), order),
            None => Self::row_major(abi::TYPE_U8, &[desc.byte_size() as i64]),
        }
    }

    fn ordered(element_type: c_int, dims: &[i64], minor_to_major: impl Iterator<Item = usize>) -> Self {
        let minor_to_major = minor_to_major.map(|dim| dim as i64).collect();
        Self { element_type, dims: dims.into(), minor_to_major, tile_sides: Dims::new(), tile_ranks: Vec::new() }
    }

    fn row_major(element_type: c_int, dims: &[i64]) -> Self {
        Self::ordered(element_type, dims, (0..dims.len()).rev())
    }

    /// As a download gives it.
    pub fn untiled(self) -> Self {
        Self { tile_sides: Dims::new(), tile_ranks: Vec::new(), ..self }
    }

    pub fn is_tiled(&self) -> bool {
        !self.tile_ranks.is_empty()
    }

    pub fn blocking(&self) -> Result<Blocking> {
        let mut sides = &self.tile_sides[..];
        let tiles = self.tile_ranks.iter().map_while(|&rank| sides.split_off(..rank));
        from_xla_tiles(&self.minor_to_major, tiles).map_err(|error| error!(Unsupported, "the buffer's layout: {error}"))
    }

    /// A buffer as it lies. One whose plugin does not say is row-major, which downloads then ask for.
    ///
    /// # Safety
    /// The buffer is the plugin's, and alive.
    pub unsafe fn of_buffer(plugin: Plugin, buffer: Opaque) -> Result<Self> {
        // SAFETY: the caller's promise, and what a buffer tells lives as long as it does.
        unsafe {
            let dynamic = call!(plugin, Buffer_DynamicDimensionIndices_Args { buffer });
            let dynamic = dynamic.map_or(&[][..], |found| items(found.dynamic_dim_indices, found.num_dynamic_dims));
            ensure!(dynamic.is_empty(), Unsupported, "the buffer's dimensions {dynamic:?} are dynamic");
            let dims = call!(plugin, Buffer_Dimensions_Args { buffer })?;
            let element_type = call!(plugin, Buffer_ElementType_Args { buffer })?.r#type;
            let shape = Self::row_major(element_type, items(dims.dims, dims.num_dims));
            match call!(plugin, Buffer_GetMemoryLayout_Args { buffer }) {
                Ok(found) => shape.with_layout(&found.layout),
                Err(_) => Ok(shape),
            }
        }
    }

    /// Whether the plugin says that the buffer's memory is laid out as this shape. Where only downloads see the memory,
    /// tiles that nobody asked for do not matter: they are undone on the way.
    ///
    /// # Safety
    /// As for [`Self::of_buffer`].
    pub unsafe fn is_layout_of(&self, plugin: Plugin, buffer: Opaque, only_downloaded: bool) -> bool {
        // SAFETY: the caller's promise.
        let found = unsafe {
            call!(plugin, Buffer_GetMemoryLayout_Args { buffer }).and_then(|found| self.with_layout(&found.layout))
        };
        let Ok(found) = found else { return false };
        if self.is_tiled() {
            return found.blocking() == self.blocking();
        }
        let matters = |dim: &&i64| self.dims[**dim as usize] > 1 && !self.dims.contains(&0);
        (only_downloaded || !found.is_tiled())
            && found.minor_to_major.iter().filter(matters).eq(self.minor_to_major.iter().filter(matters))
    }

    /// # Safety
    /// The layout is one that a plugin gave for a live buffer.
    unsafe fn with_layout(&self, layout: &abi::Buffer_MemoryLayout) -> Result<Self> {
        let (tiled, rank) = (&layout.tiled, self.dims.len());
        if layout.r#type == abi::LAYOUT_STRIDES {
            // SAFETY: the type says which member of the union is set.
            let bytes = unsafe {
                let strided = &*std::ptr::from_ref(tiled).cast::<abi::Buffer_MemoryLayout_Strides>();
                items(strided.byte_strides, strided.num_byte_strides)
            };
            let element = Element::new(self.dtype()?, true);
            let size = element.dtype().whole_bytes() as i64;
            let strides: Dims = bytes.iter().filter(|&bytes| bytes % size == 0).map(|bytes| bytes / size).collect();
            let order = Desc::strided(element, &self.dims, &strides).ok().and_then(|desc| desc.minor_to_major());
            let refusal = || error!(Unsupported, "the buffer's byte strides {bytes:?} are no order of its dimensions");
            return Ok(Self::ordered(self.element_type, &self.dims, order.ok_or_else(refusal)?));
        }
        let kind = layout.r#type;
        ensure!(kind == abi::LAYOUT_TILED, Unsupported, "the buffer's layout has the unknown type {kind}");
        // SAFETY: as above.
        let (order, ranks, sides) = unsafe {
            let ranks = items(tiled.tile_dim_sizes, tiled.num_tiles);
            (items(tiled.minor_to_major, tiled.minor_to_major_size), ranks, items(tiled.tile_dims, ranks.iter().sum()))
        };
        let permutes = order.len() == rank && (0..rank as i64).all(|dim| order.contains(&dim));
        ensure!(permutes, Unsupported, "the buffer's minor_to_major {order:?} is no order of its {rank} dimensions");
        Ok(Self { minor_to_major: order.into(), tile_sides: sides.into(), tile_ranks: ranks.into(), ..self.clone() })
    }

    pub fn dtype(&self) -> Result<DType> {
        let unknown = || error!(Unsupported, "the buffer's PJRT element type {} is no tensor dtype", self.element_type);
        let (_, _, code, bits) = abi::TYPES.iter().find(|entry| entry.1 == self.element_type).ok_or_else(unknown)?;
        DType::new(*code, *bits, 1)
    }

    /// The strides without any tiles, for elements of this size.
    fn strides(&self, element_size: i64) -> Dims {
        let (mut strides, mut stride) = (self.dims.clone(), element_size);
        for &dim in &self.minor_to_major {
            strides[dim as usize] = stride;
            stride *= self.dims[dim as usize].max(1);
        }
        strides
    }

    pub fn byte_strides(&self) -> Result<Dims> {
        Ok(self.strides(self.dtype()?.whole_bytes() as i64))
    }

    fn stored(&self) -> Result<Stored> {
        let row_major = Desc::row_major(self.dtype()?, &self.dims)?;
        if self.is_tiled() {
            let layout = self.blocking()?;
            let desc = Desc::blocked(row_major.element(), &self.dims, layout, None, None)?;
            return Ok(Stored { desc, device_layout: Some(layout) });
        }
        let permuted = Desc::strided(row_major.element(), &self.dims, &self.strides(1))?;
        Ok(if permuted.is_contiguous() { row_major } else { permuted }.into())
    }

    /// A buffer's contents, checked against any description that it was given with. Where only downloads see the
    /// memory, tiles would just forbid views, so they are described only to a caller that names them.
    pub fn described(self, given: Option<Desc>, types: Types, only_downloaded: bool) -> Result<Stored> {
        let lying = if only_downloaded { self.clone().untiled() } else { self.clone() };
        let Some(given) = given else { return lying.stored() };
        let (dtype, dims) = (self.dtype()?, &self.dims[..]);
        let is_blocked = matches!(given.layout(), Layout::Blocked(_));
        if is_blocked && self.is_tiled() && (dtype, dims) == (given.dtype(), given.shape()) {
            let layout = self.blocking()?;
            ensure!(
                given.lies_as(layout),
                InvalidArgument,
                "the buffer lies as {}, and desc does not",
                layout.spelt("xla")?
            );
            return self.stored();
        }

        let due = Self::of(&given.densified()?.into(), types);
        let (due_dtype, due_dims) = (due.dtype()?, &due.dims[..]);
        let matches = (dtype, dims) == (due_dtype, due_dims);
        ensure!(matches, InvalidArgument, "the buffer is {dtype} {dims:?}, but desc needs {due_dtype} {due_dims:?}");
        if types.native(&given).is_none() {
            return check_dense(&given).map(|()| given.into());
        }
        let found = lying.stored()?;
        let (strides, due) = (found.desc.strides().unwrap_or_default(), given.strides().unwrap_or_default());
        let matches = given.is_contiguous() || strides == due;
        ensure!(matches, InvalidArgument, "the buffer has strides {strides:?}, but desc has {due:?}");
        Ok(found)
    }

    /// It borrows from the shape.
    pub fn layout(&self) -> abi::Buffer_MemoryLayout {
        let tiled = abi::Buffer_MemoryLayout_Tiled {
            minor_to_major: self.minor_to_major.as_ptr(),
            minor_to_major_size: self.minor_to_major.len(),
            tile_dims: self.tile_sides.as_ptr(),
            tile_dim_sizes: self.tile_ranks.as_ptr(),
            num_tiles: self.tile_ranks.len(),
            ..Default::default()
        };
        abi::Buffer_MemoryLayout { tiled, r#type: abi::LAYOUT_TILED, ..Default::default() }
    }
}
