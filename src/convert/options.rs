//! What a caller asks of a result.

use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::kernels::cast::Cast;
use crate::layout::{Arrangement, Desc, Element};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rounding {
    /// Clamp what an integer or a small float cannot hold.
    pub saturate: bool,
    /// Pack block floats with ties away from zero, not to even.
    pub ties_away: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// By default the source's, but float32 for an encoding, unless it stays in tiles.
    pub dtype: Option<DType>,
    pub arrangement: Arrangement,
    pub subbyte_padded: bool,
    pub rounding: Rounding,
    pub pad_value: f64,
}

/// By the pad value's bits, since 0 and -0 give other bytes.
impl PartialEq for Options {
    fn eq(&self, other: &Self) -> bool {
        let key = |&Self { dtype, subbyte_padded, rounding, pad_value, arrangement: _ }| {
            (dtype, subbyte_padded, rounding, pad_value.to_bits())
        };
        key(self) == key(other) && self.arrangement == other.arrangement
    }
}

impl Options {
    /// Options that give this description's element type and tiles.
    pub fn like(desc: &Desc) -> Self {
        Self {
            dtype: Some(desc.dtype()),
            arrangement: desc.arrangement(),
            subbyte_padded: desc.element().is_padded(),
            ..Self::default()
        }
    }

    /// Options that give the logical values of this description, row-major.
    pub fn logical(desc: &Desc) -> Self {
        Self { subbyte_padded: desc.element().is_padded(), ..Self::default() }
    }

    /// The description of the result, which has `shape` and comes from elements of `from`.
    #[inline]
    pub fn result(&self, from: DType, shape: &[i64]) -> Result<Desc> {
        let dtype = self.dtype.unwrap_or(match self.arrangement {
            Arrangement::Tiled(_) if from.needs_tiles() => from,
            Arrangement::RowMajor | Arrangement::Tiled(_) | Arrangement::Blocked(_) => from.decoded(),
        });
        let has_whole_rows = || shape.last().is_some_and(|len| len % dtype.block_extent() as i64 == 0);
        if dtype.has_row_blocks() && (dtype != from || !has_whole_rows()) {
            return Err(cannot_encode(dtype));
        }
        Cast::check(from.decoded(), dtype.decoded())?;
        Desc::dense(Element::new(dtype, self.subbyte_padded), shape, self.arrangement)
    }
}

#[cold]
pub fn cannot_encode(dtype: DType) -> Error {
    error!(Unsupported, "{dtype} cannot be encoded, only read or copied in whole blocks; convert to another dtype")
}
