//! How one element is stored.

use crate::dtype::DType;
use std::ops::Range;

/// A dtype, and for sub-byte dtypes whether each element is padded to whole bytes or packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    dtype: DType,
    padded: bool,
}

impl Element {
    pub fn new(dtype: DType, padded: bool) -> Self {
        Self { dtype, padded: padded && dtype.is_subbyte() }
    }

    pub fn dtype(self) -> DType {
        self.dtype
    }

    pub fn is_padded(self) -> bool {
        self.padded
    }

    /// Whether elements share bytes.
    pub fn is_packed(self) -> bool {
        self.dtype.is_subbyte() && !self.padded
    }

    /// The distance between neighbouring elements, unless they are encoded.
    pub fn stored_bits(self) -> usize {
        if self.padded { self.dtype.whole_bytes() * 8 } else { self.dtype.element_bits() }
    }

    /// The fewest adjacent elements of a strided tensor that fill whole bytes, and those bytes.
    pub fn unit(self) -> (usize, usize) {
        if let Some(encoding) = self.dtype.encoding().filter(|_| self.dtype.has_row_blocks()) {
            return (encoding.extent, encoding.code_bytes);
        }
        let elements = 8 >> self.stored_bits().trailing_zeros().min(3);
        (elements, elements * self.stored_bits() / 8)
    }

    /// The stored bits from the lowest to the highest of these positions. An encoded element takes its whole block.
    #[inline(never)]
    pub fn bit_range(self, positions: Range<i128>) -> Range<i128> {
        let (elements, bytes) = self.unit();
        let (shift, bits) =
            if self.dtype.has_row_blocks() { (elements.ilog2(), 8 * bytes) } else { (0, self.stored_bits()) };
        (positions.start >> shift) * bits as i128..-(-positions.end >> shift) * bits as i128
    }

    /// Kernels move elements of up to 8 bits or of 2, 4, 8 or 16 bytes. Other vectors must be moved in parts.
    pub fn has_parts(self) -> bool {
        let bits = self.stored_bits();
        bits > 8 && !(bits.is_power_of_two() && bits <= 128)
    }
}

impl From<DType> for Element {
    fn from(dtype: DType) -> Self {
        Self { dtype, padded: false }
    }
}
