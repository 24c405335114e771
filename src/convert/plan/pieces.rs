//! What a result is made of, before it has any memory.

use super::staging::Staging;
use crate::convert::compile::Conversion;
use crate::convert::destination::Destination;
use crate::convert::options::{Options, Rounding};
use crate::convert::source::join;
use crate::error::{Error, Result};
use crate::feature;
use crate::layout::{Desc, Dims, Layout, Window};
use crate::tensor::TensorRef;
use smallvec::SmallVec;
use std::any::Any;

/// A box of a result's values.
#[derive(Clone)]
pub struct Piece {
    /// The index of its first element. Empty for the very first.
    pub at: Dims,
    /// A host tensor of the result's rank, in any layout. A plan's only piece may be a CUDA tensor.
    pub values: TensorRef,
}

impl Piece {
    pub fn whole(values: TensorRef) -> Self {
        Self { at: Dims::new(), values }
    }

    pub(super) fn window(&self) -> Window {
        let (mut start, shape) = (self.at.clone(), Dims::from_slice(self.values.desc().shape()));
        start.resize(shape.len(), 0);
        Window { start, shape }
    }

    /// As [`Self::narrowed`], in a piece that reads no file.
    pub(super) fn staged(&self, wanted: &Window, staging: &mut Staging) -> Result<Self> {
        let Self { at, values } = self.narrowed(wanted)?;
        Ok(Self { at, values: staging.whole(&values)? })
    }

    /// A piece that has this part of the window, and more where the layout has no such view.
    fn narrowed(&self, wanted: &Window) -> Result<Self> {
        let (Window { start: mut at, shape }, mut view) = (self.window(), self.values.clone());
        for dim in (0..shape.len()).filter(|&dim| wanted.shape[dim] < shape[dim]) {
            let (first, side) = (wanted.start[dim] - at[dim], view.desc().block_side(dim));
            let (start, end) = (first / side * side, (first + wanted.shape[dim] + side - 1) / side * side);
            match view.slice(dim, start, end - start, 1) {
                Err(Error::CopyRequired(_)) => {}
                sliced => (view, at[dim]) = (sliced?, at[dim] + start),
            }
        }
        Ok(Self { at, values: view })
    }

    /// One lazy piece for those of a grid, which are in row-major order and agree in the dimensions before `dim`.
    fn joined(pieces: &[Self], dim: usize) -> Result<Self> {
        if let [only] = pieces {
            return Ok(only.clone());
        }
        let slices =
            pieces.chunk_by(|a, b| a.at[dim] == b.at[dim]).map(|slice| Ok(Self::joined(slice, dim + 1)?.values));
        let mut slices = slices.collect::<Result<Vec<_>>>()?;
        let mut shape = Dims::from_slice(slices[0].desc().shape());
        shape[dim] = slices.iter().map(|slice| slice.desc().shape()[dim]).sum();
        let values = if slices.len() == 1 { slices.remove(0) } else { join(&slices, &shape, dim, true)? };
        Ok(Self { at: pieces[0].at.clone(), values })
    }
}

#[derive(Clone)]
pub struct Plan {
    pub(super) pieces: SmallVec<[Piece; 1]>,
    pub(super) conversion: Conversion,
    /// Where the result starts among the pieces. Empty unless the plan is a part of another.
    origin: Dims,
}

impl Plan {
    /// The pieces form a grid that holds each of the result's elements once.
    pub fn new(pieces: impl IntoIterator<Item = Piece>, result: Desc, rounding: Rounding, pad_value: f64) -> Self {
        let conversion = Conversion::new(result, rounding, pad_value);
        Self { pieces: pieces.into_iter().collect(), conversion, origin: Dims::new() }
    }

    /// Any tensor's values in another dtype and layout. A device tensor is downloaded now, unless it is CUDA's.
    pub fn convert(source: &TensorRef, options: &Options) -> Result<Self> {
        feature::CONVERT.require()?;
        let result = options.result(source.logical().element.dtype(), source.desc().shape())?;
        Ok(Self::new([Piece::whole(source.for_plan()?)], result, options.rounding, options.pad_value))
    }

    /// Any tensor's values, dense: tiles as they are, anything else row-major.
    pub fn copy(source: &TensorRef) -> Result<Self> {
        feature::CONVERT.require()?;
        if let Some(plan) = source.as_postponed().and_then(|plan| (plan as &dyn Any).downcast_ref::<Self>()) {
            return Ok(plan.clone());
        }
        let source = source.for_plan()?;
        let result = source.desc().densified()?;
        let mut plan = Self::new([Piece::whole(source)], result, Rounding::default(), 0.0);
        plan.conversion.is_copy = true;
        Ok(plan)
    }

    /// The plan for the box of this one's result that starts at `start`, and that `result` describes.
    pub fn part(&self, start: &[i64], result: Desc) -> Self {
        assert!(self.origin.is_empty(), "only whole plans can be cut");
        let conversion = Conversion { result, is_copy: false, at: None, ..self.conversion };
        Self { pieces: self.pieces.clone(), conversion, origin: start.into() }
    }

    /// The tensor that has just the result's elements, if one does.
    pub(super) fn only_piece(&self) -> Option<&TensorRef> {
        let [piece] = &self.pieces[..] else { return None };
        self.origin.is_empty().then_some(&piece.values)
    }

    /// What the result needs of its source, if that is a CUDA tensor. A result that is all padding gets one element.
    pub(super) fn cuda_piece(&self) -> Result<Option<Piece>> {
        let Some(piece) = self.pieces.first().filter(|piece| piece.values.is_cuda()) else { return Ok(None) };
        let first_element = || Window { shape: Dims::from_elem(1, piece.values.desc().rank()), ..piece.window() };
        piece.narrowed(&self.share_of(piece).unwrap_or_else(first_element)).map(Some)
    }

    /// The same plan, whose parts each read only their own share of the source.
    pub(super) fn sliceable(&self) -> Result<Self> {
        let mut plan = self.clone();
        for piece in plan.pieces.iter_mut().filter(|it| it.values.is_cuda() && !it.values.desc().is_strided()) {
            piece.values = piece.values.to_host()?;
        }
        Ok(plan)
    }

    /// The pieces that the result needs, as host tensors that read no file.
    pub(super) fn sources(&self, staging: &mut Staging) -> Result<Vec<Piece>> {
        if let Some(Piece { at, values }) = self.cuda_piece()? {
            return Ok(vec![Piece { at, values: values.to_host()? }]);
        }
        let mut pieces = Vec::from_iter(self.pieces.iter().filter(|piece| self.share_of(piece).is_some()).cloned());
        if pieces.is_empty() {
            // Nothing of it is read, but the result may have padding.
            return Ok(Vec::from_iter(self.pieces.first().cloned()));
        }
        if pieces.len() > 1 && matches!(self.conversion.result.layout(), Layout::Tiled { .. }) {
            pieces = vec![self.join(pieces)?];
        }
        for piece in pieces.iter_mut().filter(|piece| piece.values.reads_files()) {
            *piece = piece.staged(&self.share_of(piece).expect("the others were left out"), staging)?;
        }
        Ok(pieces)
    }

    /// What a piece has of the result, if anything.
    fn share_of(&self, piece: &Piece) -> Option<Window> {
        let own = piece.window();
        // A range of a tiled vector has a dimension more.
        let last = |entries: &[i64]| entries[entries.len() - own.shape.len()..].into();
        let part = || Window { start: last(&self.origin), shape: last(self.conversion.result.shape()) };
        own.overlap(&if self.origin.is_empty() { own.clone() } else { part() })
    }

    /// Tiles are filled from the lazy join of their pieces, so that a seam may run through a tile or a shared exponent.
    fn join(&self, mut pieces: Vec<Piece>) -> Result<Piece> {
        if pieces.iter().any(|piece| piece.values.logical_dtype() != pieces[0].values.logical_dtype()) {
            // Shards on devices may stand for other dtypes than they store, and a join has one.
            let Conversion { ref result, rounding, .. } = self.conversion;
            let options = Options { dtype: Some(result.dtype().decoded()), rounding, ..Options::default() };
            for piece in &mut pieces {
                piece.values = Self::convert(&piece.values, &options)?.run(Destination::Fresh)?;
            }
        }
        pieces.sort_unstable_by(|a, b| a.at.cmp(&b.at));
        Piece::joined(&pieces, 0)
    }

    /// What is asked of one of the [`Self::sources`], or of some of one.
    pub(super) fn conversion_of(&self, piece: &Piece, is_first: bool) -> Conversion {
        let (at, rank) = (piece.window().start, self.conversion.result.rank());
        let entry = |index: &[i64], dim: usize| (dim + index.len()).checked_sub(rank).map_or(0, |dim| index[dim]);
        let is_whole = self.only_piece().is_some() && piece.values.desc().shape() == self.conversion.result.shape();
        let at = (!is_whole).then(|| (0..rank).map(|dim| entry(&at, dim) - entry(&self.origin, dim)).collect());
        Conversion { at, pads_blocks: is_first, ..self.conversion.clone() }
    }
}
