//! Host tensors of any real dtype and layout, as float32 blocks whose place is known.

use crate::convert::{BlockReader, Cursor, IndexMap, Region, Scratch, staged};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::Rows;
use crate::kernels::profile::LANES;
use crate::layout::sort_few;
use crate::tensor::TensorRef;

/// Wide enough for long runs, and narrow enough that a transposed tensor is read a few rows at a time.
const MAX_COLS: usize = 1024;

/// The actual and the golden values, on the host. Their shapes differ at most by 1s.
pub type Pair = [TensorRef; 2];

/// A tensor as matrices: its dimensions of more than one entry, of which the last two are rows and columns.
pub struct Matrices {
    reader: BlockReader,
    map: IndexMap,
    /// The tensor's number for each dimension. `None` for those that make up a rank of two.
    dims: Vec<Option<usize>>,
    /// Whether blocks are read as bfloat16.
    is_bf16: bool,
    /// What the reader reads.
    tensor: TensorRef,
}

impl Matrices {
    pub fn of(tensor: &TensorRef) -> Result<Self> {
        let tensor = staged(tensor)?;
        let region = Region::of(&tensor);
        let (mut dims, axes): (Vec<_>, _) =
            (0..).map(Some).zip(region.map().axes.iter().copied()).filter(|(_, axis)| axis.len != 1).unzip();
        let mut map = IndexMap { origin: region.map().origin, axes };
        while dims.len() < 2 {
            dims.insert(0, None);
            map = map.repeat(0, 1);
        }
        Ok(Self { reader: BlockReader::new(*region.store(), DType::FLOAT32)?, map, dims, is_bf16: false, tensor })
    }

    fn corner(&self, mut matrix: usize) -> Cursor {
        let [outer @ .., down, across] = &self.map.axes[..] else { unreachable!("matrices have two dimensions") };
        let mut at = self.map.origin;
        for axis in outer.iter().rev() {
            (at, matrix) = (at + axis.step * (matrix % axis.len), matrix / axis.len);
        }
        Cursor { at, down: down.step, across: across.step }
    }

    /// The element at a row-major index, which is taken modulo their number.
    pub fn element(&self, index: usize, scratch: &Scratch) -> f32 {
        let [.., down, across] = &self.map.axes[..] else { unreachable!("matrices have two dimensions") };
        let (row, col) = (index / across.len, index % across.len);
        let cursor = self.corner(row / down.len).moved(row % down.len, col);
        // SAFETY: each coordinate is below its extent, and the reader gives float32.
        unsafe { self.reader.read(&cursor, 1, 1, scratch).0.start.cast::<f32>().read_unaligned() }
    }

    /// # Safety
    /// The block lies inside its matrix, and within the reader's capacity.
    unsafe fn read(&self, BlockBounds { matrix, row, col, rows, cols }: BlockBounds, scratch: &Scratch) -> Rows {
        let cursor = self.corner(matrix).moved(row, col);
        // SAFETY: promised by the caller. Rows that adjoin are cast faster as one.
        unsafe {
            if cursor.down == cursor.across * cols {
                Rows {
                    stride: (cols * if self.is_bf16 { 2 } else { 4 }) as isize,
                    ..self.reader.read(&cursor, 1, rows * cols, scratch).0
                }
            } else {
                self.reader.read(&cursor, rows, cols, scratch).0
            }
        }
    }
}

/// Where a block lies.
#[derive(Clone, Copy)]
pub struct BlockBounds {
    pub matrix: usize,
    pub row: usize,
    pub col: usize,
    pub rows: usize,
    pub cols: usize,
}

/// Both sides of a pair that has elements, cut alike.
pub struct PairReader {
    sides: [Matrices; 2],
    /// As [`Matrices`] has them, for the actual side.
    pub dims: Vec<Option<usize>>,
    pub extents: Vec<usize>,
    /// The rows of a block.
    band: usize,
}

impl PairReader {
    pub fn of(pair: &Pair) -> Result<Self> {
        Ok(Self::cut([Matrices::of(&pair[0])?, Matrices::of(&pair[1])?]))
    }

    /// With the dimensions in the order in which the actual side stores them, so that it is not transposed.
    /// bfloat16 in rows of whole vectors stays as it is.
    pub fn as_stored(pair: &Pair) -> Result<Self> {
        let mut sides = [Matrices::of(&pair[0])?, Matrices::of(&pair[1])?];
        let distances: Vec<_> = sides[0].map.axes.iter().map(|axis| axis.step.distance()).collect();
        let mut order: Vec<_> = (0..distances.len()).collect();
        if pair[0].desc().is_strided() {
            // Those that only repeat come first.
            sort_few(&mut order, |&dim| distances[dim].wrapping_neg());
        }
        for side in &mut sides {
            side.map.axes = order.iter().map(|&dim| side.map.axes[dim]).collect();
            side.dims = order.iter().map(|&dim| side.dims[dim]).collect();
            let (store, width) = (*Region::of(&side.tensor).store(), side.map.axes[order.len() - 1].len);
            if store.element.dtype() == DType::BFLOAT16 && width.is_multiple_of(LANES) {
                (side.reader, side.is_bf16) = (BlockReader::new(store, DType::BFLOAT16)?, true);
            }
        }
        Ok(Self::cut(sides))
    }

    fn cut(sides: [Matrices; 2]) -> Self {
        let extents: Vec<_> = sides[0].map.axes.iter().map(|axis| axis.len).collect();
        assert!(sides[1].map.axes.iter().map(|axis| axis.len).eq(extents.iter().copied()) && !extents.contains(&0));
        let capacity = sides[0].reader.room().capacity.min(sides[1].reader.room().capacity);
        let band = capacity / extents[extents.len() - 1].min(MAX_COLS);
        Self { dims: sides[0].dims.clone(), sides, extents, band }
    }

    /// A matrix's height and width, and how many blocks it has down and across.
    fn grid(&self) -> ([usize; 2], [usize; 2]) {
        let [.., height, width] = self.extents[..] else { unreachable!("matrices have two dimensions") };
        ([height, width], [height.div_ceil(self.band), width.div_ceil(MAX_COLS)])
    }

    pub fn is_bf16(&self) -> [bool; 2] {
        self.sides.each_ref().map(|side| side.is_bf16)
    }

    pub fn count(&self) -> usize {
        self.extents[..self.extents.len() - 2].iter().chain(&self.grid().1).product()
    }

    fn bounds(&self, number: usize) -> BlockBounds {
        let ([height, width], [down, across]) = self.grid();
        let (matrix, row, col) =
            (number / across / down, number / across % down * self.band, number % across * MAX_COLS);
        BlockBounds { matrix, row, col, rows: self.band.min(height - row), cols: MAX_COLS.min(width - col) }
    }

    /// One side's block in row-major order, for a reader that gives float32.
    pub fn copy(&self, side: usize, number: usize, scratch: &Scratch, values: &mut Vec<f32>) -> BlockBounds {
        assert!(!self.sides[side].is_bf16);
        let block = self.bounds(number);
        values.resize(block.rows * block.cols, 0.0);
        // SAFETY: the block was cut to lie inside the matrix and within the capacity, and its rows have these sizes.
        unsafe {
            let found = self.sides[side].read(block, scratch);
            for (at, row) in values.chunks_mut(block.cols).enumerate() {
                found.start.offset(at as isize * found.stride).copy_to(row.as_mut_ptr().cast(), size_of_val(row));
            }
        }
        block
    }

    /// One of the blocks, with each side's values. They are valid until `scratch` is used again.
    pub fn read(&self, number: usize, scratch: &[Scratch; 2]) -> (BlockBounds, [Rows; 2]) {
        let block = self.bounds(number);
        // SAFETY: the block was cut to lie inside the matrix and within the capacity.
        (block, [0, 1].map(|side| unsafe { self.sides[side].read(block, &scratch[side]) }))
    }
}
