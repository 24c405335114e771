use super::{check, text};
use std::ffi::CString;
use std::fmt;
use std::str::FromStr;
use tenport_sys::*;

#[derive(Clone, Copy)]
pub struct DType(pub tenport_dtype_t);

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
