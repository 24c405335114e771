//! Tensors side by side.

use super::operand::Operand;
use super::order::{dense_in, stored_order};
use crate::convert::memory::{Bounds, Place, Region, cut};
use crate::error::{Result, ensure};
use crate::layout::Element;
use crate::tensor::{Block, Footprint, Formula, Stage, Tensor, TensorRef};
use std::ptr;
use std::sync::Arc;

/// Whatever the dimension, a join is a matrix whose columns are shared out among the pieces.
struct Joined {
    pieces: Vec<Operand>,
    /// The first column of each piece, and the end of the last.
    seams: Vec<isize>,
    /// The columns and the rows.
    lens: [isize; 2],
    size: usize,
}

impl Joined {
    fn piece_at(&self, col: isize) -> usize {
        self.seams.partition_point(|&seam| seam <= col) - 1
    }

    /// Calls `each` with the block's parts, at their positions in their pieces.
    fn parts(&self, block: Block, mut each: impl FnMut(&Operand, Block)) {
        let piece_at = |col: isize| self.piece_at(col);
        let bounds = |dim: usize, place: &Place| {
            let piece = (dim == 0).then(|| piece_at(place.index));
            let within = piece.map_or(0..self.lens[1], |piece| self.seams[piece]..self.seams[piece + 1]);
            Bounds { down: within.clone(), across: within }
        };
        cut::<4>(block, self.size, &self.lens, bounds, |part, places| {
            let (col, row, piece) = (places[0], places[1], piece_at(places[0].index));
            let (first, width) = (self.seams[piece], self.seams[piece + 1] - self.seams[piece]);
            let at = row.index * width + col.index - first;
            let part = Block { at, down: row.down * width + col.down, across: row.across * width + col.across, ..part };
            each(&self.pieces[piece], part)
        });
    }
}

impl Formula for Joined {
    fn staged(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<Arc<dyn Formula>> {
        let (cols, rows) = elements.split(self.lens[0]);
        let (first, last) = (self.piece_at(cols.start), self.piece_at(cols.end - 1));
        let piece = |piece: usize| {
            let (seam, next) = (self.seams[piece], self.seams[piece + 1]);
            let (start, end) = (cols.start.max(seam), cols.end.min(next));
            self.pieces[piece].staged(&rows.placed(start - seam, next - seam).widened(end - start), stage)
        };
        let pieces = (first..=last).map(piece).collect::<Result<_>>()?;
        Ok(Arc::new(Self { pieces, seams: self.seams[first..=last + 1].into(), ..*self }))
    }

    unsafe fn compute(&self, block: Block) {
        // SAFETY: a part lies in its piece, which is not cast.
        self.parts(block, |piece, part| unsafe { piece.read(part, ptr::null_mut()) })
    }

    fn in_place(&self, block: Block) -> Option<Block> {
        let mut found = None;
        self.parts(block, |piece, part| {
            found = found.or_else(|| part.is_all_of(&block).then(|| piece.in_place(part))?)
        });
        found
    }
}

/// The tensors lack dimension `dim` of `shape` if they are stacked. `keeps_order` follows how the largest is stored.
pub fn join(tensors: &[TensorRef], shape: &[i64], dim: usize, keeps_order: bool) -> Result<TensorRef> {
    let dtype = tensors[0].logical_dtype();
    for (index, other) in tensors.iter().map(|tensor| tensor.logical_dtype()).enumerate() {
        ensure!(
            other == dtype,
            InvalidArgument,
            "tensor {index} is {other}, but tensor 0 is {dtype}; they must be alike"
        );
    }
    ensure!(!Element::from(dtype).has_parts(), Unsupported, "{dtype} cannot be joined, but a view of its lanes can");
    let element = Element::new(dtype, tensors[0].logical().element.is_padded());

    let tensors =
        Tensor::sharing_downloads(tensors).iter().map(|tensor| tensor.to_host()).collect::<Result<Vec<_>>>()?;
    let largest = tensors.iter().max_by_key(|tensor| tensor.desc().count()).filter(|_| keeps_order);
    let own_order = largest.map_or_else(|| (0..shape.len()).collect(), |tensor| stored_order(&Region::of(tensor)));
    let mut order = own_order.clone();
    if order.len() < shape.len() {
        order.iter_mut().filter(|own| **own >= dim).for_each(|own| *own += 1);
        order.insert(dim, dim);
    }
    let desc = dense_in(&order, element, shape)?;

    let rows = order.iter().take_while(|&&outer| outer != dim).map(|&outer| shape[outer] as isize).product();
    let (mut pieces, mut seams) = (Vec::new(), vec![0]);
    for tensor in tensors.iter().filter(|tensor| tensor.desc().count() > 0) {
        pieces.push(Operand::new(tensor, &own_order, dtype)?);
        seams.push(seams[seams.len() - 1] + tensor.desc().count() as isize / rows);
    }
    let joined = Joined { lens: [seams[pieces.len()], rows], pieces, seams, size: dtype.whole_bytes() };
    let steps = 1 + tensors.iter().map(|tensor| tensor.steps()).max().unwrap_or(0);
    Tensor::from_formula(desc, joined, &tensors, steps)
}
