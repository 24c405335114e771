//! Shapes, strides and indices, and boxes of indices.

use smallvec::SmallVec;

pub const MAX_RANK: usize = 64;

pub(super) const INLINE_RANK: usize = 5;

pub type Dims = SmallVec<[i64; INLINE_RANK]>;

pub fn without_leading_ones(shape: &[i64]) -> &[i64] {
    &shape[shape.iter().take_while(|&&extent| extent == 1).count()..]
}

/// Of a row-major index.
pub fn coordinates(mut index: usize, shape: &[i64]) -> Dims {
    let mut coordinates = Dims::from_slice(shape);
    for entry in coordinates.iter_mut().rev() {
        let extent = *entry as usize;
        (*entry, index) = ((index % extent) as i64, index / extent);
    }
    coordinates
}

/// A box within a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub start: Dims,
    pub shape: Dims,
}

impl Window {
    /// The first index and the one past the last, in each dimension.
    fn bounds(&self) -> impl Iterator<Item = (i64, i64)> {
        self.start.iter().zip(&self.shape).map(|(&start, &len)| (start, start + len))
    }

    fn between(bounds: impl Iterator<Item = (i64, i64)>) -> Self {
        let (start, shape) = bounds.map(|(start, end)| (start, end - start)).unzip();
        Self { start, shape }
    }

    /// The elements that lie in both, if there are any.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let shared = || self.bounds().zip(other.bounds()).map(|(a, b)| (a.0.max(b.0), a.1.min(b.1)));
        shared().all(|(start, end)| start < end).then(|| Self::between(shared()))
    }

    pub fn holds(&self, other: &Self) -> bool {
        self.bounds().zip(other.bounds()).all(|(outer, inner)| outer.0 <= inner.0 && inner.1 <= outer.1)
    }

    /// The same box, counted from the start of `outer`.
    pub fn seen_from(&self, outer: &Self) -> Self {
        let start = self.start.iter().zip(&outer.start).map(|(own, outer)| own - outer).collect();
        Self { start, shape: self.shape.clone() }
    }
}
