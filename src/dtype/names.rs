//! Dtype names, as NumPy, ml_dtypes, ttnn and ggml spell them. Vector dtypes end in `_x<lanes>`.

use super::{DType, code, small_float::SmallFloat};
use crate::encoding::ENCODINGS;
use crate::error::{Error, error};
use crate::process::ForkSafeLazy;
use std::{fmt, str::FromStr};

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.bits;
        match self.code {
            code::INT => write!(f, "int{bits}"),
            code::UINT => write!(f, "uint{bits}"),
            code::FLOAT => write!(f, "float{bits}"),
            code::HANDLE => write!(f, "handle{bits}"),
            code::BFLOAT => write!(f, "bfloat{bits}"),
            code::COMPLEX => write!(f, "complex{bits}"),
            code::BOOL => write!(f, "bool"),
            code::BCOMPLEX => write!(f, "bcomplex{bits}"),
            other => match self.encoding() {
                Some(encoding) => f.write_str(encoding.name),
                None => f.write_str(SmallFloat::of_code(other).ok_or(fmt::Error)?.name),
            },
        }?;
        if self.lanes > 1 { write!(f, "_x{}", self.lanes) } else { Ok(()) }
    }
}

impl fmt::Debug for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl DType {
    /// Every dtype of one lane.
    pub fn scalars() -> &'static [(DType, String)] {
        static ALL: ForkSafeLazy<Vec<(DType, String)>> = ForkSafeLazy::new(|| {
            let widths = [1, 2, 4, 6, 8, 16, 32, 64, 128];
            let plain = (0..=code::BCOMPLEX).flat_map(|code| widths.map(|bits| DType::new(code, bits, 1))).flatten();
            let encoded = ENCODINGS.iter().map(|encoding| DType::scalar(encoding.code, encoding.bits));
            plain.chain(encoded).map(|dtype| (dtype, dtype.to_string())).collect()
        });
        &ALL
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let vector = name.rsplit_once("_x").and_then(|(lane, count)| Some((lane, count.parse().ok()?)));
        let (lane, lanes) = vector.unwrap_or((name, 1));
        // ggml writes q4_K, and its Python package Q4_K.
        let is_it =
            |dtype: DType, known: &str| known == lane || (known.eq_ignore_ascii_case(lane) && dtype.has_row_blocks());
        match DType::scalars().iter().find(|(dtype, known)| is_it(*dtype, known)) {
            Some((dtype, _)) => DType::new(dtype.code, dtype.bits, lanes),
            None => Err(error!(
                InvalidArgument,
                "unknown dtype {name:?}; names look like float32, bfloat16, int8, bool, float8_e4m3fn, bfloat8_b or q4_k"
            )),
        }
    }
}
