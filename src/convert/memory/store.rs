//! How elements lie in host memory, and a block of them as patches with constant strides.

use super::cut::{Bounds, cut};
use super::index_map::{Cursor, Pos};
use crate::dtype::DType;
use crate::kernels::Rows;
use crate::layout::{Blocked, Digit, Element, FACE, Tile};
use crate::tensor::{Lazy, Tensor};
use smallvec::SmallVec;
use std::ptr::{self, NonNull};

/// A destination of this size would not stay in the cache anyway.
pub const STREAM_FROM: usize = 15 << 20;

/// A part of a block that has constant strides in storage. They count elements.
#[derive(Clone, Copy)]
pub struct Patch {
    /// The corner within the block.
    pub corner: (usize, usize),
    pub rows: usize,
    pub cols: usize,
    pub offset: isize,
    pub down: isize,
    pub across: isize,
    /// If not 0, the patch's rows lie this far apart within one row of the block.
    pub fold: usize,
}

impl Patch {
    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, down: self.across, across: self.down, ..self }
    }
}

/// How a store's positions become offsets, if they are none already.
#[derive(Clone, Copy)]
pub enum Tiling {
    Faces(Faces),
    /// It lies in the description that the store was made from.
    Blocks(NonNull<Blocked>),
    /// They count the elements of encoded blocks, which lie along rows.
    RowBlocks,
}

#[derive(Clone, Copy)]
pub struct Faces {
    pub tile: Tile,
    pub padded_cols: usize,
}

impl Faces {
    #[inline(always)]
    fn offset(self, at: Pos) -> isize {
        let (row, col) = (at.row as usize, at.col as usize);
        let (height, width, face_height) = (self.tile.height(), self.tile.width(), self.tile.face_height());
        let (row_in_tile, col_in_tile, row_in_face) = (row & (height - 1), col & (width - 1), row & (face_height - 1));
        let tile = (row - row_in_tile) * self.padded_cols + (col - col_in_tile) * height;
        let face = (row_in_tile - row_in_face) * width + (col_in_tile & FACE) * face_height;
        at.offset + (tile + face + row_in_face * FACE + col % FACE) as isize
    }

    /// How many steps from `at` keep one stride, and that stride.
    #[inline(always)]
    fn run(self, at: Pos, step: Pos) -> (usize, isize) {
        let within = |index: isize, step: isize, side: usize| match step {
            1 => side - (index as usize & (side - 1)),
            -1 => (index as usize & (side - 1)) + 1,
            _ => 1,
        };
        match step {
            Pos { row: 0, col: 0, offset } => (usize::MAX, offset),
            Pos { row: 0, col, offset: 0 } => (within(at.col, col, FACE), col),
            Pos { row, col: 0, offset: 0 } => (within(at.row, row, self.tile.face_height()), row * FACE as isize),
            _ => (1, 0),
        }
    }
}

/// Where a tensor's element `[0, …, 0]` is: all of a store that does not follow from a description.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: *mut u8,
    first_bit: u8,
    lazy: Option<NonNull<Lazy>>,
}

// SAFETY: it only names memory. Those who access it answer for that.
unsafe impl Sync for Address {}

impl Address {
    pub fn plain(base: *mut u8) -> Self {
        Self { base, first_bit: 0, lazy: None }
    }

    #[inline]
    pub fn of(tensor: &Tensor) -> Self {
        let memory = tensor.memory();
        assert!(tensor.on_device().is_none() && memory.device.is_host(), "an address in device memory");
        Self { base: memory.data, first_bit: memory.bit_offset as u8, lazy: tensor.lazy().map(Into::into) }
    }
}

/// How elements are stored, and once it has been given an [`Address`], where.
#[derive(Clone, Copy)]
pub struct Store {
    pub base: *mut u8,
    pub first_bit: u8,
    pub element: Element,
    pub tiling: Option<Tiling>,
    /// Too large to stay in the cache, so writes may bypass it.
    pub streams: bool,
    /// Computes the elements, in place of `base`. The tensor that has it keeps it alive.
    pub lazy: Option<NonNull<Lazy>>,
}

// SAFETY: a store only names memory. Those who access it answer for that.
unsafe impl Send for Store {}
// SAFETY: as above.
unsafe impl Sync for Store {}

impl Store {
    /// Plain memory with each element in whole bytes.
    pub fn plain(base: *mut u8, dtype: DType) -> Self {
        Self { base, first_bit: 0, element: Element::new(dtype, true), tiling: None, streams: false, lazy: None }
    }

    #[inline(always)]
    pub fn at(&self, Address { base, first_bit, lazy }: Address) -> Self {
        Self { base, first_bit, lazy, ..*self }
    }

    #[inline(always)]
    pub fn has_row_blocks(&self) -> bool {
        matches!(self.tiling, Some(Tiling::RowBlocks))
    }

    /// The same elements in a matrix that is one tile wide, if this one has tiles.
    pub fn one_tile_wide(mut self) -> Self {
        if let Some(Tiling::Faces(faces)) = &mut self.tiling {
            faces.padded_cols = faces.tile.width();
        }
        self
    }

    /// The digits of a blocked store's positions.
    #[inline(always)]
    pub fn digits(&self) -> Option<&[Digit]> {
        let Some(Tiling::Blocks(blocked)) = self.tiling else { return None };
        // SAFETY: whoever uses a store keeps its description alive.
        Some(unsafe { &blocked.as_ref().digits })
    }

    /// Cuts a block into patches: one for strided memory, one a face for tiles.
    #[inline(always)]
    pub fn patches(&self, block: &Cursor, rows: usize, cols: usize, mut each: impl FnMut(Patch)) {
        let Some(Tiling::Faces(tiling)) = self.tiling else {
            if let Some(digits @ [_, ..]) = self.digits() {
                return patches_between_carries(digits, block, rows, cols, &mut each);
            }
            let (offset, down, across) = (block.at.offset, block.down.offset, block.across.offset);
            return each(Patch { corner: (0, 0), rows, cols, offset, down, across, fold: 0 });
        };
        let face_height = tiling.tile.face_height();
        let mut first_col = 0;
        if block.across == Pos::COL && block.at.col % FACE as isize == 0 && face_height < 8 && cols >= 4 * FACE {
            // Low faces would make tiny patches, so follow each row through its faces instead.
            let down = (face_height * FACE) as isize;
            for row in (0..rows).filter(|_| block.down.col == 0) {
                let offset = tiling.offset(block.at + block.down * row);
                each(Patch { corner: (row, 0), rows: cols / FACE, cols: FACE, offset, down, across: 1, fold: FACE });
                first_col = cols / FACE * FACE;
            }
        }
        let entangled = block.down.row * block.across.row != 0 || block.down.col * block.across.col != 0;
        let mut row = 0;
        while row < rows && first_col < cols {
            let start = block.at + block.down * row;
            let (height, down) = if entangled { (1, 0) } else { tiling.run(start, block.down) };
            let (height, mut col) = (height.min(rows - row), first_col);
            while col < cols {
                let at = start + block.across * col;
                let (width, across) = tiling.run(at, block.across);
                let (width, offset) = (width.min(cols - col), tiling.offset(at));
                each(Patch { corner: (row, col), rows: height, cols: width, offset, down, across, fold: 0 });
                col += width;
            }
            row += height;
        }
    }
}

/// This serves any block of a blocked store, but slowly. [`Region::strided_boxes`](super::Region) avoids it.
#[inline(never)]
fn patches_between_carries(digits: &[Digit], block: &Cursor, rows: usize, cols: usize, each: &mut dyn FnMut(Patch)) {
    let lens: SmallVec<[isize; 32]> = digits.iter().map(|digit| digit.radix as isize).collect();
    // In rows of bytes from address 0, a part's `out` is its corner.
    let whole = block.block(rows, cols, Rows { start: ptr::null_mut(), stride: cols as isize });
    let bounds = |digit: usize, _: &_| Bounds { down: 0..lens[digit], across: 0..lens[digit] };
    cut::<32>(whole, 1, &lens, bounds, |part, places| {
        let (mut offset, mut down, mut across) = (0, 0, 0);
        for (place, stride) in places.iter().zip(digits.iter().map(|digit| digit.stride as isize)) {
            (offset, down, across) =
                (offset + place.index * stride, down + place.down * stride, across + place.across * stride);
        }
        let corner = (part.out.addr() / cols, part.out.addr() % cols);
        let fold = if part.stride == whole.stride { 0 } else { part.stride as usize };
        each(Patch { corner, rows: part.rows, cols: part.cols, offset, down, across, fold });
    });
}
