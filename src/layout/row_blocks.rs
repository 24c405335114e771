//! Strides of a dtype whose encoded blocks lie along rows, as ggml's do. A description holds only whole blocks.

use super::{Desc, Dims, Element};
use crate::error::{Result, ensure};

impl Desc {
    /// From strides that count bytes. Blocks lie along the last dimension, whose stride goes from one to the next.
    pub fn with_byte_strides(element: Element, shape: &[i64], given: &[i64]) -> Result<Self> {
        let (dtype, (elements, bytes)) = (element.dtype(), element.unit());
        ensure!(!element.is_packed(), InvalidArgument, "strides are in bytes, but packed {dtype} has no address");
        let unit = if elements > 1 { "block" } else { "element" };
        ensure!(
            shape.contains(&0) || shape.iter().zip(given).all(|(&len, stride)| len == 1 || stride % bytes as i64 == 0),
            InvalidArgument,
            "byte strides {given:?} must be multiples of {bytes}, the bytes of one {unit} of {dtype}"
        );
        let mut strides: Dims =
            given.iter().map(|stride| (stride / bytes as i64).saturating_mul(elements as i64)).collect();
        if let Some(last) = strides.last_mut().filter(|_| elements > 1) {
            ensure!(
                *last == elements as i64,
                InvalidArgument,
                "byte strides {given:?} must end in {bytes}, since the blocks of {dtype} follow each other along the \
                 last dimension; describe the tensor so, and then permute it"
            );
            *last = 1;
        }
        Self::strided(element, shape, &strides)
    }

    /// The dimension that the blocks of such a dtype lie along, if there are any.
    pub fn block_dim(&self) -> Option<usize> {
        let strides = self.strides().filter(|_| self.dtype().has_row_blocks() && self.count > 0)?;
        (0..self.rank()).find(|&dim| strides[dim] == 1 && self.shape[dim] > 1)
    }

    /// How many entries of a dimension a slice must keep together.
    pub fn block_side(&self, dim: usize) -> i64 {
        if self.block_dim() == Some(dim) { self.dtype().block_extent() as i64 } else { 1 }
    }

    /// What a row-major copy of this shape is made of. It keeps blocks only if they stay as they are.
    pub fn element_of_copy(&self, shape: &[i64]) -> Element {
        let (dtype, is_whole) = (self.dtype(), |len: &i64| len % self.dtype().block_extent() as i64 == 0);
        let along_rows = || self.strides().and_then(<[i64]>::last) == Some(&1) && shape.last().is_some_and(is_whole);
        if dtype.has_row_blocks() && !along_rows() { dtype.decoded().into() } else { self.element }
    }
}
