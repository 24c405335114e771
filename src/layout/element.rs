//! How one element is stored.

use crate::dtype::DType;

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

    /// The distance between neighbouring elements.
    pub fn stored_bits(self) -> usize {
        if self.padded { self.dtype.whole_bytes() * 8 } else { self.dtype.element_bits() }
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
