//! Any text is refused as a dtype's name, or gives a dtype whose own name gives it back.

use super::calls::{last_error, succeeds};
use super::input::Input;
use crate::capi::dtype::*;
use crate::dtype::DType;
use std::ffi::CString;

/// An input is the text itself if it is printable. Otherwise it picks a valid name and an ending.
pub fn check(data: &[u8]) {
    let input = &mut Input::new(data);
    let (text, is_valid) = if data.iter().all(u8::is_ascii_graphic) {
        (data.to_vec(), false)
    } else {
        let name = input.pick(DType::scalars()).1.to_string();
        let ending = if input.any() { format!("_x{}", input.number(&[0, 1, 2, 4, 65535])) } else { String::new() };
        ((name + &ending).into_bytes(), ending.is_empty())
    };
    let (text, mut dtype) = (CString::new(text).unwrap(), tenport_dtype_t::default());
    if !succeeds(unsafe { tenport_dtype_parse(text.as_ptr(), &mut dtype) }) {
        return assert!(!is_valid, "{}", last_error());
    }
    let (mut name, mut again) = ([0; TENPORT_DTYPE_NAME_SIZE], tenport_dtype_t::default());
    assert!(succeeds(unsafe { tenport_dtype_name(dtype, name.as_mut_ptr(), name.len()) }), "{}", last_error());
    assert!(succeeds(unsafe { tenport_dtype_parse(name.as_ptr(), &mut again) }), "{}", last_error());
    assert_eq!((again.code, again.bits, again.lanes), (dtype.code, dtype.bits, dtype.lanes));
}
