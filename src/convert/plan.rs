//! What a result is made of, before it has any memory.

use super::jobs::Jobs;
use super::options::{Options, Rounding};
use super::region::Region;
use super::staging::Staging;
use crate::error::{Error, Result};
use crate::layout::{Desc, Dims, Layout, Window};
use crate::tensor::TensorRef;
use smallvec::SmallVec;
use std::any::Any;
use std::sync::Arc;

/// A box of a result's values.
#[derive(Clone)]
pub struct Piece {
    /// The index of its first element. Empty for the very first.
    pub at: Dims,
    /// A host tensor of the result's rank, in any dtype and layout.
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

    /// A piece that reads no file and has this part of the window, and more where the layout has no such view.
    pub(super) fn staged(&self, wanted: &Window, staging: &mut Staging) -> Result<Self> {
        let (Window { start: mut at, shape }, mut view) = (self.window(), self.values.clone());
        for dim in (0..shape.len()).filter(|&dim| wanted.shape[dim] < shape[dim]) {
            match view.slice(dim, wanted.start[dim] - at[dim], wanted.shape[dim], 1) {
                Err(Error::CopyRequired(_)) => {}
                sliced => (view, at[dim]) = (sliced?, wanted.start[dim]),
            }
        }
        Ok(Self { at, values: staging.whole(&view)? })
    }
}

/// An index map that is no box: it spreads one tensor over a result of another shape.
pub trait Scatter: Send + Sync {
    /// Whether some of the result gets no value, and so is zero.
    fn leaves_gaps(&self) -> bool;

    /// Adds the jobs that move the values. No two tasks may write the same element.
    fn schedule(&self, values: &Region, result: &Region, jobs: &mut Jobs) -> Result<()>;
}

/// Every result in host memory is made from one of these: at once, in a [`Batch`](super::Batch) with others,
/// or a range at a time.
#[derive(Clone)]
pub struct Plan {
    pub(super) pieces: SmallVec<[Piece; 1]>,
    pub(super) scatter: Option<Arc<dyn Scatter>>,
    pub(super) result: Desc,
    /// Where the result starts among the pieces. Empty unless the plan is a part of another.
    pub(super) origin: Dims,
    pub(super) rounding: Rounding,
    pub(super) pad_value: f64,
    /// Blocks that are copied as they are keep their padding. A conversion writes it, since oneDNN relies on its zeros.
    is_copy: bool,
}

impl Plan {
    /// The pieces hold each of the result's elements once.
    #[inline]
    pub fn new(pieces: impl IntoIterator<Item = Piece>, result: Desc, rounding: Rounding, pad_value: f64) -> Self {
        Self {
            pieces: pieces.into_iter().collect(),
            scatter: None,
            result,
            origin: Dims::new(),
            rounding,
            pad_value,
            is_copy: false,
        }
    }

    /// Any tensor's values in another dtype and layout. A device tensor is downloaded now.
    #[inline]
    pub fn convert(source: &TensorRef, options: &Options) -> Result<Self> {
        let result = options.result(source.logical().element.dtype(), source.desc().shape())?;
        Ok(Self::new([Piece::whole(source.to_host()?)], result, options.rounding, options.pad_value))
    }

    /// Any tensor's values, dense: tiles as they are, anything else row-major.
    pub fn copy(source: &TensorRef) -> Result<Self> {
        if let Some(plan) = source.as_postponed().and_then(|plan| (plan as &dyn Any).downcast_ref::<Self>()) {
            return Ok(plan.clone());
        }
        let source = source.to_host()?;
        let result = source.desc().densified()?;
        Ok(Self { is_copy: true, ..Self::new([Piece::whole(source)], result, Rounding::default(), 0.0) })
    }

    /// Any tensor's values, where `scatter` puts them in a dense result.
    pub fn scatter(
        source: &TensorRef,
        scatter: impl Scatter + 'static,
        result: Desc,
        rounding: Rounding,
    ) -> Result<Self> {
        let plan = Self::new([Piece::whole(source.to_host()?)], result, rounding, 0.0);
        Ok(Self { scatter: Some(Arc::new(scatter)), ..plan })
    }

    /// The plan for the box of this one's result that starts at `start`, and that `result` describes.
    pub fn part(&self, start: &[i64], result: Desc) -> Self {
        assert!(self.scatter.is_none() && self.origin.is_empty(), "only whole plans of boxes can be cut");
        Self { origin: start.into(), ..Self::new(self.pieces.iter().cloned(), result, self.rounding, self.pad_value) }
    }

    /// The same plan, with copies of what it reads of files.
    pub(super) fn staged(&self, staging: &mut Staging) -> Result<Self> {
        let mut staged = self.clone();
        for piece in staged.pieces.iter_mut().filter(|piece| piece.values.reads_files()) {
            let own = piece.window();
            // A range of a tiled vector has a dimension more.
            let last = |entries: &[i64]| entries[entries.len() - own.shape.len()..].into();
            let part = || Window { start: last(&self.origin), shape: last(self.result.shape()) };
            if let Some(wanted) = if self.origin.is_empty() { Some(own.clone()) } else { own.overlap(&part()) } {
                *piece = piece.staged(&wanted, staging)?;
            }
        }
        // What is left has nothing of the part.
        staged.pieces.retain(|piece| !piece.values.reads_files());
        Ok(staged)
    }

    /// The tensor that has just the result's elements, if one does.
    pub(super) fn only_piece(&self) -> Option<&TensorRef> {
        let [piece] = &self.pieces[..] else { return None };
        (self.scatter.is_none() && self.origin.is_empty()).then_some(&piece.values)
    }

    /// A tensor whose stored bytes are the result's.
    pub(super) fn ready_made(&self) -> Option<&TensorRef> {
        let result = &self.result;
        let pads =
            matches!(result.layout(), Layout::Blocked(_)) && result.padded_shape() != result.shape() && !self.is_copy;
        self.only_piece().filter(|values| !pads && values.has_bytes_of(result, self.pad_value))
    }
}
