//! Any text is refused as a layout, or gives one that prints as itself and has a place for each element.

use super::calls::{MAX_BYTES, init, last_error, succeeds};
use super::input::Input;
use crate::capi::desc::tenport_desc_t;
use crate::capi::layout::{tenport_desc_parse_layout, tenport_desc_print_layout};
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::layout::{Arrangement, Desc, Tag};
use crate::tensor::Tensor;
use std::ffi::{CStr, CString};

const VALID: [&str; 11] = [
    "nChw16c",
    "gOIhw4i16o4i",
    "aBCde8c8b",
    "OhwI32o",
    "OIHW2i8o",
    "KRSC",
    "aBx16b",
    "ba",
    "{1,0:T(8,128)(2,1)}",
    "{0,2,1:T(4)(2)S(1)}",
    "{}",
];
const SPLICES: [&str; 16] =
    ["1", "2", "0", "2147483647", "a", "B", "c", "i", "(", ")", "(2,2)", ",", ",3", ":", "*", "é"];

/// An input is the text itself if it is printable. Otherwise it edits a valid layout.
pub fn check(data: &[u8]) {
    let input = &mut Input::new(data);
    let text = if data.iter().all(u8::is_ascii_graphic) { data.to_vec() } else { edited(input) };
    let tag = str::from_utf8(&text).ok().and_then(|text| Tag::parse(text).ok());
    let rank = tag.map_or(2, |tag| tag.blocking.rank());
    let shape: Vec<i64> = (0..rank).map(|_| input.pick(&[2, 1, 3, 5, 17, 0])).collect();

    let Some(desc) = (unsafe { parsed(&shape, &CString::new(text).unwrap()) }) else { return };
    let blocking = tag.expect("only the C call accepts it").blocking;
    assert_eq!(Tag::parse(&blocking.to_string()).map(|tag| tag.blocking), Ok(blocking));
    for notation in [c"xla".as_ptr(), std::ptr::null()] {
        let mut printed = [0; 1024];
        if succeeds(unsafe { tenport_desc_print_layout(&desc, notation, printed.as_mut_ptr(), printed.len()) }) {
            let again = unsafe { parsed(&shape, CStr::from_ptr(printed.as_ptr())) };
            assert_eq!(again.unwrap_or_else(|| panic!("{blocking}: {}", last_error())).byte_size, desc.byte_size);
        }
    }
    if desc.byte_size <= MAX_BYTES / 16 {
        let values: Vec<u8> = (1..=desc.element_count as u16).flat_map(u16::to_ne_bytes).collect();
        let source = Tensor::from_bytes(Desc::row_major(DType::BFLOAT16, &shape).unwrap(), &values).unwrap();
        let options = Options { arrangement: Arrangement::Blocked(blocking), ..Options::default() };
        let blocked = convert::convert(&source, &options, Destination::Fresh).unwrap();
        assert_eq!(blocked.byte_size(), desc.byte_size);
        assert!(convert::convert(&blocked, &Options::default(), Destination::Fresh).unwrap().bytes() == values);
    }
}

unsafe fn parsed(shape: &[i64], text: &CStr) -> Option<tenport_desc_t> {
    let mut desc = tenport_desc_t { dtype: DType::BFLOAT16.into(), rank: shape.len() as i32, ..init() };
    desc.shape[..shape.len()].copy_from_slice(shape);
    succeeds(tenport_desc_parse_layout(&mut desc, text.as_ptr())).then_some(desc)
}

fn edited(input: &mut Input) -> Vec<u8> {
    let mut text = input.pick(&VALID).as_bytes().to_vec();
    for _ in 0..input.below(6) {
        let at = input.below(text.len() + 1);
        let end = text.len().min(at + input.below(2));
        let new = if input.rarely() { vec![input.any::<u8>().max(1)] } else { input.pick(&SPLICES).into() };
        text.splice(at..end, new);
    }
    text
}
