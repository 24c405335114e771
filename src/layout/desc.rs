//! A tensor's description, and the questions that every layout answers.

use super::{Blocking, Dims, Element, MAX_RANK, Tile};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use std::fmt;

/// Match on it without a wildcard, or ask one of [`Desc`]'s questions, so that a new layout cannot pass for another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    Strided(Dims),
    /// `padded` has at least two dimensions: a vector is one row, and a scalar is 1×1.
    Tiled {
        tile: Tile,
        padded: Dims,
    },
    Blocked(Box<Blocked>),
}

/// A layout with at least one inner block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub blocking: Blocking,
    /// From one cell to the next, in elements.
    pub strides: Dims,
    pub padded: Dims,
    /// An element's row-major number in the padded shape is written in these, the lowest first.
    pub digits: Vec<Digit>,
}

/// A digit of an element's number, and how many elements of storage each count of it skips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digit {
    pub radix: usize,
    pub stride: usize,
}

/// A dense layout apart from any shape: what a result is asked to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arrangement {
    #[default]
    RowMajor,
    Tiled(Tile),
    /// For one rank. Without blocks it gives permuted strides.
    Blocked(Blocking),
}

impl Arrangement {
    /// The default for a dtype: row-major, unless it exists only in tiles.
    pub fn default_for(dtype: DType) -> Self {
        if dtype.needs_tiles() { Self::Tiled(Tile::default()) } else { Self::RowMajor }
    }
}

impl fmt::Display for Arrangement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::RowMajor => write!(out, "row-major or strided"),
            Self::Tiled(tile) => write!(out, "in {}x{} tiles", tile.height(), tile.width()),
            Self::Blocked(blocking) => write!(out, "laid out as {blocking}"),
        }
    }
}

/// A tensor's description. One that exists is valid: its sizes and addresses fit `isize`.
#[derive(Debug, PartialEq, Eq)]
pub struct Desc {
    pub(super) element: Element,
    pub(super) shape: Dims,
    pub(super) layout: Layout,
    pub(super) count: i64,
    /// The lowest stored element and the one past the highest, counted from element `[0, …, 0]`.
    pub(super) reach: (i64, i64),
}

/// `SmallVec` clones an entry at a time, which a small call would notice.
impl Clone for Desc {
    #[inline]
    fn clone(&self) -> Self {
        let layout = self.strides().map_or_else(|| self.layout.clone(), |own| Layout::Strided(Dims::from_slice(own)));
        Self { shape: Dims::from_slice(&self.shape), layout, ..*self }
    }
}

impl Desc {
    pub fn element(&self) -> Element {
        self.element
    }

    pub fn dtype(&self) -> DType {
        self.element.dtype()
    }

    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of logical elements.
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// `None` for tiles and blocks, whose bytes no strides can index.
    pub fn strides(&self) -> Option<&[i64]> {
        match &self.layout {
            Layout::Strided(strides) => Some(strides),
            Layout::Tiled { .. } | Layout::Blocked(_) => None,
        }
    }

    /// Whether strides can index the bytes. Other layouts have padding, and are copied and stored as they are.
    #[inline]
    pub fn is_strided(&self) -> bool {
        self.strides().is_some()
    }

    /// Whether the elements, and any padding, fill the stored bytes in the order of [`Self::arrangement`].
    pub fn is_dense(&self) -> bool {
        match &self.layout {
            Layout::Strided(_) => self.is_contiguous(),
            Layout::Tiled { .. } => true,
            Layout::Blocked(blocked) => self.reach.1 == blocked.padded.iter().product::<i64>(),
        }
    }

    /// The description of a plain copy: strides become row-major, and tiles and blocks keep their padding. Encoded
    /// blocks that do not lie along the last dimension are decoded.
    pub fn densified(&self) -> Result<Self> {
        match &self.layout {
            Layout::Strided(_) => self.with_shape(&self.shape),
            Layout::Tiled { .. } => Ok(self.clone()),
            Layout::Blocked(own) => Self::blocked(self.element, &self.shape, own.blocking, None, Some(&own.padded)),
        }
    }

    /// How a copy of any shape is laid out.
    pub fn arrangement(&self) -> Arrangement {
        match &self.layout {
            Layout::Strided(_) => Arrangement::RowMajor,
            Layout::Tiled { tile, .. } => Arrangement::Tiled(*tile),
            Layout::Blocked(blocked) => Arrangement::Blocked(blocked.blocking),
        }
    }

    pub fn padded_shape(&self) -> &[i64] {
        match &self.layout {
            Layout::Strided(_) => &self.shape,
            Layout::Tiled { padded, .. } => padded,
            Layout::Blocked(blocked) => &blocked.padded,
        }
    }

    /// Whether a dense tensor's last byte has bits that belong to no element.
    pub fn has_spare_bits(&self) -> bool {
        let cells = self.padded_shape().iter().fold(1, |cells, &len| cells * (len as usize % 8) % 8);
        self.element().is_packed() && !(cells * self.element().stored_bits()).is_multiple_of(8)
    }

    /// The stored bytes, from the lowest address to the highest, gaps included.
    pub fn byte_size(&self) -> usize {
        self.byte_range(0).1
    }

    /// Where the stored bytes start, counted from the byte that holds element `[0, …, 0]`, and their number.
    #[inline(always)]
    pub fn byte_range(&self, first_bit: u8) -> (isize, usize) {
        let (low, high) = self.reach;
        if low == high {
            return (0, 0);
        }
        match self.layout {
            Layout::Tiled { tile, .. } => (0, high as usize / tile.elements() * tile.bytes(self.element)),
            Layout::Strided(_) | Layout::Blocked(_) if !self.element.is_packed() && !self.dtype().is_encoded() => {
                let size = self.dtype().whole_bytes() as i64;
                ((low * size) as isize, ((high - low) * size) as usize)
            }
            Layout::Strided(_) | Layout::Blocked(_) => {
                let (bits, first_bit) = (self.element.bit_range(low.into()..high.into()), i128::from(first_bit));
                let start = (bits.start + first_bit) >> 3;
                (start as isize, (((bits.end + first_bit + 7) >> 3) - start) as usize)
            }
        }
    }

    /// The element type and arrangement of a copy, for another shape.
    pub fn with_shape(&self, shape: &[i64]) -> Result<Self> {
        Self::dense(self.element_of_copy(shape), shape, self.arrangement())
    }

    /// With the least padding.
    #[inline]
    pub fn dense(element: Element, shape: &[i64], arrangement: Arrangement) -> Result<Self> {
        match arrangement {
            Arrangement::RowMajor => Self::row_major(element, shape),
            Arrangement::Tiled(tile) => Self::tiled(element, shape, tile, None),
            Arrangement::Blocked(blocking) => Self::blocked(element, shape, blocking, None, None),
        }
    }
}

/// The element count. As in NumPy, an empty shape's other extents must not overflow either.
pub(super) fn checked_count(element: Element, shape: &[i64]) -> Result<i64> {
    ensure!(shape.len() <= MAX_RANK, InvalidArgument, "rank is {}; the limit is {MAX_RANK}", shape.len());
    let (mut count, mut empty) = (1i64, false);
    for (dim, &extent) in shape.iter().enumerate() {
        ensure!(extent >= 0, InvalidArgument, "shape[{dim}] is {extent}; extents cannot be negative");
        empty |= extent == 0;
        count = count.checked_mul(extent.max(1)).ok_or_else(|| too_large(element, shape))?;
    }
    if fits_memory(count, element) { Ok(if empty { 0 } else { count }) } else { Err(too_large(element, shape)) }
}

#[inline]
pub(super) fn fits_memory(elements: i64, element: Element) -> bool {
    // The values of such blocks must have a description too, and are larger than any block.
    let each = if element.dtype().has_row_blocks() { size_of::<f32>() } else { element.stored_bits().div_ceil(8) };
    elements.checked_mul(each as i64).is_some_and(|bytes| isize::try_from(bytes).is_ok())
}

#[cold]
pub(super) fn too_large(element: Element, shape: &[i64]) -> Error {
    error!(InvalidArgument, "shape {shape:?} of {} overflows the address space", element.dtype())
}
