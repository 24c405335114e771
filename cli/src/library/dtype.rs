use super::{check, text};
use serde::{Serialize, Serializer};
use std::ffi::CString;
use std::fmt;
use std::str::FromStr;
use tenport_sys::*;

#[derive(Clone, Copy)]
pub struct DType(pub tenport_dtype_t);

impl DType {
    pub const BFLOAT16: Self = Self(TENPORT_BFLOAT16);
    pub const FLOAT16: Self = Self(TENPORT_FLOAT16);
    pub const FLOAT32: Self = Self(TENPORT_FLOAT32);
    pub const FLOAT64: Self = Self(TENPORT_FLOAT64);

    pub fn is_block_float(self) -> bool {
        self.0.code == TENPORT_CODE_BLOCK_FLOAT
    }

    pub fn is_float(self) -> bool {
        let small = TENPORT_CODE_FLOAT8_E3M4..=TENPORT_CODE_FLOAT4_E2M1FN;
        matches!(self.0.code, TENPORT_CODE_FLOAT | TENPORT_CODE_BFLOAT | TENPORT_CODE_BLOCK_FLOAT)
            || small.contains(&self.0.code)
    }

    /// Whether a model can be dequantised to it.
    pub fn is_a_models(self) -> bool {
        [Self::BFLOAT16, Self::FLOAT16, Self::FLOAT32].contains(&self)
    }
}

impl PartialEq for DType {
    fn eq(&self, Self(other): &Self) -> bool {
        (self.0.code, self.0.bits, self.0.lanes) == (other.code, other.bits, other.lanes)
    }
}

impl Serialize for DType {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl FromStr for DType {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let mut dtype = TENPORT_DTYPE_DEFAULT;
        // SAFETY: both pointers are valid for the call.
        check(unsafe { tenport_dtype_parse(CString::new(name)?.as_ptr(), &mut dtype) })?;
        Ok(Self(dtype))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = [0; TENPORT_DTYPE_NAME_SIZE];
        // SAFETY: the buffer has this size, and holds a C string whether or not the call writes one.
        out.pad(&unsafe {
            tenport_dtype_name(self.0, name.as_mut_ptr(), name.len());
            text(name.as_ptr())
        })
    }
}
