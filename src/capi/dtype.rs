use super::boundary::{guard_without_casts, output, text, write_text};
use super::status::tenport_status_t;
use crate::dtype::DType;
use crate::error::Result;
use std::ffi::c_char;

/// An element type, laid out and numbered as DLPack's DLDataType. All zero means "the default" where a
/// call has one.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct tenport_dtype_t {
    /// A TENPORT_CODE_* value.
    pub code: u8,
    /// The width of one lane.
    pub bits: u8,
    /// 1, except in vector dtypes, which are copied but never cast.
    pub lanes: u16,
}

/// Signed integers. This and the other codes below 128 are DLPack's.
pub const TENPORT_CODE_INT: u8 = 0;
/// Unsigned integers.
pub const TENPORT_CODE_UINT: u8 = 1;
/// IEEE floats: float16, float32 and float64.
pub const TENPORT_CODE_FLOAT: u8 = 2;
/// Opaque handles, which are copied but never cast.
pub const TENPORT_CODE_HANDLE: u8 = 3;
/// bfloat16.
pub const TENPORT_CODE_BFLOAT: u8 = 4;
/// Complex numbers. `bits` counts both parts.
pub const TENPORT_CODE_COMPLEX: u8 = 5;
/// Truth values.
pub const TENPORT_CODE_BOOL: u8 = 6;
/// float8_e3m4, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E3M4: u8 = 7;
/// float8_e4m3, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E4M3: u8 = 8;
/// float8_e4m3b11fnuz, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E4M3B11FNUZ: u8 = 9;
/// float8_e4m3fn, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E4M3FN: u8 = 10;
/// float8_e4m3fnuz, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E4M3FNUZ: u8 = 11;
/// float8_e5m2, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E5M2: u8 = 12;
/// float8_e5m2fnuz, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E5M2FNUZ: u8 = 13;
/// float8_e8m0fnu, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT8_E8M0FNU: u8 = 14;
/// float6_e2m3fn, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT6_E2M3FN: u8 = 15;
/// float6_e3m2fn, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT6_E3M2FN: u8 = 16;
/// float4_e2m1fn, as in ml_dtypes.
pub const TENPORT_CODE_FLOAT4_E2M1FN: u8 = 17;
/// Complex numbers whose parts are bfloat16.
pub const TENPORT_CODE_BCOMPLEX: u8 = 18;
/// bfloat8_b and bfloat4_b: 16 elements share an exponent. They exist only in tiles.
pub const TENPORT_CODE_BLOCK_FLOAT: u8 = 128;
/// A block type of ggml's, such as q4_k, has this code plus its `ggml_type`. Its `bits` are those of one element's code,
/// without the scales. Its tensors are strided and hold whole blocks. They can be read and copied, but not encoded.
pub const TENPORT_CODE_GGML: u8 = 160;

/// Room for any dtype's name and its terminating NUL.
pub const TENPORT_DTYPE_NAME_SIZE: usize = 32;

impl tenport_dtype_t {
    pub(super) fn checked(self) -> Result<DType> {
        DType::new(self.code, self.bits, self.lanes)
    }

    pub(super) fn optional(self) -> Result<Option<DType>> {
        (self != Self::default()).then(|| self.checked()).transpose()
    }
}

impl From<DType> for tenport_dtype_t {
    fn from(dtype: DType) -> Self {
        Self { code: dtype.code(), bits: dtype.bits(), lanes: dtype.lanes() }
    }
}

/// The dtype that NumPy, ml_dtypes or ttnn calls `name`: "float32", "float8_e4m3fn", "bfloat8_b". ggml's block types
/// may be in any case, so "q4_K" from ggml_type_name gives q4_k.
/// A vector dtype ends in its lanes: "float4_e2m1fn_x2".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dtype_parse(name: *const c_char, out: *mut tenport_dtype_t) -> tenport_status_t {
    guard_without_casts(|| {
        output(out, "out")?.write(text(name, "name")?.parse::<DType>()?.into());
        Ok(())
    })
}

/// Writes a dtype's name, with its NUL, into `buffer`. TENPORT_DTYPE_NAME_SIZE bytes are always enough.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_dtype_name(
    dtype: tenport_dtype_t,
    buffer: *mut c_char,
    size: usize,
) -> tenport_status_t {
    guard_without_casts(|| write_text(&dtype.checked()?.to_string(), buffer, size))
}
