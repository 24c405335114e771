//! Reads a tensor by its position in a formula. Each of its elements may stand for a block of positions, as a scale does.

use crate::convert::memory::{Bounds, Codec, Cursor, Place, Pos, Region, Store, cut};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::arithmetic::{RunKernel, Runs};
use crate::kernels::cast::Cast;
use crate::kernels::{Isa, Rows};
use crate::tensor::{Block, Footprint, Stage, TensorRef};

#[derive(Clone, Copy)]
struct Dim {
    len: isize,
    /// The positions that share an element.
    block: isize,
    step: Pos,
}

impl Dim {
    /// One dimension for this one and the next outer one, if their elements keep one step.
    fn merged(self, outer: Self) -> Option<Self> {
        let len = self.len * outer.len;
        if self.block >= self.len {
            return Some(Self { len, block: self.len * outer.block, step: outer.step });
        }
        let adjoins = self.len % self.block == 0 && self.step * (self.len / self.block) as usize == outer.step;
        (outer.block == 1 && adjoins).then_some(Self { len, ..self })
    }

    /// Whether a step skips whole blocks, and so always moves by the same number of elements.
    fn keeps_pace(self, step: isize) -> bool {
        self.block == 1 || step % self.block == 0
    }

    /// Whether the columns run through this dimension's blocks, and cross their edges at one place in every row.
    fn has_runs(self, place: &Place) -> bool {
        (1..self.block).contains(&place.across) && self.block % place.across == 0 && self.keeps_pace(place.down)
    }

    fn moved(self, positions: isize) -> Pos {
        let forward = self.step * (positions / self.block).unsigned_abs();
        if positions < 0 { forward.reversed() } else { forward }
    }
}

#[derive(Clone)]
pub struct Operand {
    tensor: TensorRef,
    store: Store,
    /// The innermost first.
    dims: Vec<Dim>,
    lens: Vec<isize>,
    codec: Codec,
    cast: Cast,
    /// Of an element, once it is cast.
    size: usize,
}

impl Operand {
    /// Each of the tensor's elements, as `dtype`. Positions run through its dimensions in `order`.
    pub fn new(tensor: &TensorRef, order: &[usize], dtype: DType) -> Result<Self> {
        let axes = Region::new(tensor.desc()).map().axes.clone();
        let dims = order.iter().map(|&dim| Dim { len: axes[dim].len as isize, block: 1, step: axes[dim].step });
        Self::with_dims(tensor, dims, dtype)
    }

    /// The same as float32, each for a block of `shape`. The tensor may lack leading dimensions.
    pub fn of_blocks(tensor: &TensorRef, order: &[usize], shape: &[i64], block: &[i64]) -> Result<Self> {
        let axes = Region::new(tensor.desc()).map().axes.clone();
        let dims = order.iter().map(|&dim| {
            let len = shape[dim] as isize;
            match (dim + axes.len()).checked_sub(shape.len()).map(|dim| axes[dim]) {
                Some(axis) if axis.len > 1 => Dim { len, block: block[dim] as isize, step: axis.step },
                _ => Dim { len, block: len, step: Pos::default() },
            }
        });
        Self::with_dims(tensor, dims, DType::FLOAT32)
    }

    fn with_dims(tensor: &TensorRef, given: impl DoubleEndedIterator<Item = Dim>, dtype: DType) -> Result<Self> {
        let mut dims = Vec::from_iter(given.rev().filter(|dim| dim.len > 1));
        dims.dedup_by(|outer, inner| inner.merged(*outer).map(|merged| *inner = merged).is_some());
        if dims.is_empty() {
            dims.push(Dim { len: 1, block: 1, step: Pos::default() });
        }
        let (element, isa) = (tensor.desc().element(), Isa::current());
        Ok(Self {
            cast: Cast::new(element.dtype().decoded(), dtype, false, isa)?,
            codec: Codec::reader(element, isa),
            lens: dims.iter().map(|dim| dim.len).collect(),
            size: dtype.whole_bytes(),
            tensor: tensor.clone(),
            store: *Region::of(tensor).store(),
            dims,
        })
    }

    /// As [`Formula::staged`](crate::tensor::Formula), for an operand that is all of its tensor.
    pub fn staged(&self, positions: &Footprint, stage: &mut dyn Stage) -> Result<Self> {
        let elements = match self.dims[..] {
            [Dim { block: 1, step, .. }] => positions.placed(0, step.offset),
            _ => {
                let (mut rows, mut first, mut steps) = (positions.clone(), 0, Vec::new());
                for dim in &self.dims {
                    let indices;
                    (indices, rows) = rows.split(dim.len);
                    let (start, last) = (indices.start / dim.block, (indices.end - 1) / dim.block);
                    first += start * dim.step.offset;
                    steps.push((last + 1 - start, dim.step.offset));
                }
                Footprint::new(first, steps)
            }
        };
        let tensor = stage.part(&self.tensor, &elements)?;
        Ok(Self { store: *Region::of(&tensor).store(), tensor, ..self.clone() })
    }

    /// Calls `each` with parts of the block, their elements, and the runs of columns that share one.
    #[inline]
    fn parts(&self, block: Block, mut each: impl FnMut(Block, Cursor, Runs)) {
        // Runs need columns that move in one dimension only.
        let moved = |rest: &mut isize, len: &isize| Some(std::mem::replace(rest, *rest / len) % len != 0);
        let may_run = self.lens.iter().scan(block.across, moved).filter(|&moves| moves).count() == 1;
        let bounds = |dim: usize, place: &Place| {
            let dim = self.dims[dim];
            let reach = |is_free: bool| {
                let start = if is_free { 0 } else { place.index / dim.block * dim.block };
                start..if is_free { dim.len } else { dim.len.min(start + dim.block) }
            };
            let across = dim.keeps_pace(place.across) || (may_run && dim.has_runs(place));
            Bounds { down: reach(dim.keeps_pace(place.down)), across: reach(across) }
        };
        cut::<4>(block, self.size, &self.lens, bounds, |part, places| {
            let mut cursor = Cursor { at: Pos::default(), down: Pos::default(), across: Pos::default() };
            let mut runs = Runs { first: 1, len: 1 };
            for (dim, place) in self.dims.iter().zip(places) {
                let pace = |step| if dim.keeps_pace(step) { dim.moved(step) } else { Pos::default() };
                (cursor.at, cursor.down) = (cursor.at + dim.moved(place.index), cursor.down + pace(place.down));
                if may_run && dim.has_runs(place) {
                    let columns = |positions: isize| (positions as usize).div_ceil(place.across as usize);
                    runs = Runs { first: columns(dim.block - place.index % dim.block), len: columns(dim.block) };
                    cursor.across = dim.step;
                } else {
                    cursor.across = cursor.across + pace(place.across);
                }
            }
            each(part, cursor, runs)
        });
    }

    /// # Safety
    /// The cursor's elements lie in the tensor, and `out` holds them. So does `spare`, as float64, if they are cast.
    #[inline]
    unsafe fn load(&self, cursor: &Cursor, (rows, cols): (usize, usize), out: Rows, spare: *mut u8) {
        let store = &self.store;
        // SAFETY: promised by the caller.
        unsafe {
            if self.cast.is_identity() {
                return self.codec.read(store, cursor, out, rows, cols);
            }
            let in_place = self.codec.rows_in_place(store, cursor).filter(|_| cols >= 32);
            let stored = in_place.unwrap_or_else(|| {
                let buffer = Rows { start: spare, stride: (cols * self.codec.size) as isize };
                self.codec.read(store, cursor, buffer, rows, cols);
                buffer
            });
            let is_dense = |rows: Rows, size: usize| rows.stride == (cols * size) as isize;
            let is_one_row = is_dense(stored, self.codec.size) && is_dense(out, self.size);
            let (rows, cols) = if is_one_row { (1, rows * cols) } else { (rows, cols) };
            self.cast.run(stored, out, rows, cols);
        }
    }

    /// As [`Formula::in_place`](crate::tensor::Formula), for an operand without blocks that is not cast.
    pub fn in_place(&self, block: Block) -> Option<Block> {
        let mut found = None;
        self.parts(block, |part, cursor, _| {
            if part.is_all_of(&block) {
                found = self.codec.readable_in_place(&self.store, &cursor, part.rows, part.cols);
            }
        });
        found.map(|rows| Block { out: rows.start, stride: rows.stride, ..block })
    }

    /// The greatest power of two such that positions share an element from each of its multiples to the next.
    pub fn shared_run(&self) -> usize {
        let Dim { len, block, .. } = self.dims[0];
        let edges = if self.dims.len() > 1 { len } else { 0 } | if block < len { block } else { 0 };
        1 << edges.trailing_zeros().min(30)
    }

    /// The block's stored bytes, if each row is a run of them. For an operand without blocks.
    pub fn stored_rows(&self, block: Block) -> Option<Rows> {
        let (store, mut found) = (&self.store, None);
        self.parts(block, |part, cursor, _| found = part.is_all_of(&block).then_some(cursor));
        let is_strided = store.tiling.is_none() && store.lazy.is_none();
        let (cursor, bits) = (found.filter(|_| is_strided)?, store.element.stored_bits() as isize);
        let (first, down) = (isize::from(store.first_bit) + cursor.at.offset * bits, cursor.down.offset * bits);
        (cursor.across == Pos::linear(1) && (first | down) % 8 == 0)
            .then(|| Rows { start: store.base.wrapping_offset(first / 8), stride: down / 8 })
    }

    /// Fills the block, from an operand without blocks.
    ///
    /// # Safety
    /// As for [`Formula::compute`](crate::tensor::Formula). If the operand is cast, `spare` holds the block as float64.
    pub unsafe fn read(&self, block: Block, spare: *mut u8) {
        // SAFETY: a part's elements lie in the tensor, and its rows within the block's.
        self.parts(block, |part, cursor, _| unsafe {
            self.load(&cursor, (part.rows, part.cols), out_of(&part), spare)
        });
    }

    /// Combines the float32 values in the block's `out` with the operand's.
    ///
    /// # Safety
    /// As for [`Self::read`], with two such buffers.
    pub unsafe fn apply(&self, kernel: RunKernel, block: Block, [factors, spare]: [*mut u8; 2]) {
        self.parts(block, |part, cursor, mut runs| {
            if cursor.across == Pos::default() {
                runs = Runs { first: part.cols, len: part.cols.max(2) };
            }
            let (rows, cols) = (if cursor.down == Pos::default() { 1 } else { part.rows }, runs.count(part.cols));
            let factors = Rows { start: factors, stride: (cols * self.size) as isize };
            // SAFETY: a part has no more factors than values.
            unsafe {
                self.load(&cursor, (rows, cols), factors, spare);
                let factors = Rows { stride: if rows == 1 { 0 } else { factors.stride }, ..factors };
                kernel(out_of(&part), factors, part.rows, part.cols, runs);
            }
        });
    }
}

pub fn out_of(block: &Block) -> Rows {
    Rows { start: block.out, stride: block.stride }
}
