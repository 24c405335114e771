//! The PJRT declarations agree with the official header: the C compiler checks each number.

#[path = "../src/device/pjrt/abi.rs"]
mod abi;
mod support;

use abi::{Api, CONSTANTS, SLOTS, STRUCTS, TYPES};
use std::{ffi::CStr, fs, mem::offset_of};
use tenport::capi::dtype::{tenport_dtype_name, tenport_dtype_t};

#[test]
fn offsets_slots_and_constants_match_the_header() {
    let mut facts = vec![("offsetof(PJRT_Api, pjrt_api_version)".to_owned(), offset_of!(Api, pjrt_api_version))];
    for &(name, size, fields) in STRUCTS {
        facts.push((format!("sizeof({name})"), size));
        for &(field, offset, size) in fields {
            let field = field.trim_start_matches("r#");
            facts.push((format!("offsetof({name}, {field})"), offset));
            facts.push((format!("sizeof((({name} *)0)->{field})"), size));
        }
    }
    let slot_offset = |slot| size_of::<Api>() + slot * size_of::<usize>();
    facts.extend(SLOTS.iter().map(|&(name, slot)| (format!("offsetof(PJRT_Api, {name})"), slot_offset(slot))));
    facts.extend(CONSTANTS.iter().map(|&(name, value)| (name.to_owned(), value as usize)));
    facts.extend(TYPES.iter().map(|&(name, value, ..)| (format!("PJRT_Buffer_Type_{name}"), value as usize)));

    let assertions =
        facts.iter().map(|(left, right)| format!("_Static_assert({left} == {right}, \"{left} is not {right}\");\n"));
    let source = support::LIBRARY_DIR.join("pjrt_abi.c");
    fs::write(&source, format!("#include <pjrt_c_api.h>\n{}", assertions.collect::<String>())).unwrap();
    support::run(support::compiler(false).args(["-std=c11", "-fsyntax-only"]).arg(source));
}

#[test]
fn element_types_are_the_dtypes_that_they_name() {
    let spellings =
        [("complex", "c"), ("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "s"), ("bool", "pred"), ("_", "")];
    for &(suffix, _, code, bits) in TYPES {
        let mut name = [0u8; 32];
        // SAFETY: the buffer has that size.
        unsafe { tenport_dtype_name(tenport_dtype_t { code, bits, lanes: 1 }, name.as_mut_ptr().cast(), name.len()) };
        let name = CStr::from_bytes_until_nul(&name).unwrap().to_string_lossy().into_owned();
        let short = spellings.iter().fold(name, |name, (long, short)| name.replace(long, short));
        assert_eq!(short.to_uppercase(), suffix);
    }
}
