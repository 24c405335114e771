use crate::call::{c_string, written};
use crate::{Error, Result};
use std::fmt;
use std::str::FromStr;
use tenport_sys::*;

/// An element type. It parses from and prints as its name. `default()` asks for a call's default.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DType(pub tenport_dtype_t);

argument!(|dtype: DType| -> tenport_dtype_t { dtype.0 });
output!(|dtype: tenport_dtype_t| -> DType { DType(dtype) });

impl DType {
    pub const BFLOAT16: Self = Self(TENPORT_BFLOAT16);
    pub const FLOAT16: Self = Self(TENPORT_FLOAT16);
    pub const FLOAT32: Self = Self(TENPORT_FLOAT32);
    pub const FLOAT64: Self = Self(TENPORT_FLOAT64);

    pub fn is_block_float(self) -> bool {
        self.0.code == TENPORT_CODE_BLOCK_FLOAT
    }

    /// Whether it is one of ggml's block types, such as `q4_k`.
    pub fn is_ggml(self) -> bool {
        self.0.code >= TENPORT_CODE_GGML
    }

    pub fn is_float(self) -> bool {
        self.is_ggml()
            || matches!(self.0.code, TENPORT_CODE_FLOAT | TENPORT_CODE_BFLOAT | TENPORT_CODE_BLOCK_FLOAT)
            || (TENPORT_CODE_FLOAT8_E3M4..=TENPORT_CODE_FLOAT4_E2M1FN).contains(&self.0.code)
    }

    /// Fails if no dtype has this code, bits and lanes.
    pub fn name(self) -> Result<String> {
        written::<TENPORT_DTYPE_NAME_SIZE>(|buffer, size| call!(tenport_dtype_name(self, buffer, size)))
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        make!(tenport_dtype_parse(&c_string(name)?))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.name().unwrap_or_default())
    }
}

/// A Rust number that tensors are made from and read as.
///
/// # Safety
/// It has no padding, and any bits are a value of it.
pub unsafe trait Scalar: Copy + Default {
    const DTYPE: DType;
}

macro_rules! scalars {
    ($($rust:ty: $dtype:ident),*) => {$(
        // SAFETY: it is a primitive number.
        unsafe impl Scalar for $rust {
            const DTYPE: DType = DType($dtype);
        }
    )*};
}

scalars!(i8: TENPORT_INT8, i16: TENPORT_INT16, i32: TENPORT_INT32, i64: TENPORT_INT64, f32: TENPORT_FLOAT32);
scalars!(u8: TENPORT_UINT8, u16: TENPORT_UINT16, u32: TENPORT_UINT32, u64: TENPORT_UINT64, f64: TENPORT_FLOAT64);
