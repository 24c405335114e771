//! The bytes that ttnn 0.81.1 produced, through the C ABI.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::capi::{conv::*, convert::*, desc::*, dtype::*, status::*, tensor::*};
use serde_json::Value;
use std::ffi::{CStr, CString};
use std::{fs, mem, ptr, slice};

fn check(status: tenport_status_t) {
    // SAFETY: the message is a C string.
    assert_eq!(status, TENPORT_OK, "{:?}", unsafe { CStr::from_ptr(tenport_last_error()) });
}

/// The result of a case, and the same written into a buffer full of garbage.
unsafe fn run(case: &Value, input: *const tenport_tensor_t) -> (*mut tenport_tensor_t, Vec<u8>) {
    let (mut dtype, mut result) = (tenport_dtype_t::default(), ptr::null_mut());
    check(tenport_dtype_parse(CString::new(case["dtype"].as_str().unwrap()).unwrap().as_ptr(), &mut dtype));
    let number = |key: &str| case[key].as_i64().unwrap_or(0);
    let side = |side: usize| case["tile"][side].as_i64().unwrap_or(0) as i32;
    let tiles = tenport_convert_options_t {
        struct_size: size_of::<tenport_convert_options_t>(),
        dtype,
        layout: TENPORT_LAYOUT_TILE,
        tile_height: side(0),
        tile_width: side(1),
        ..mem::zeroed()
    };
    let layouts = ["matrix", "dense", "row_padded", "block_sharded", "depthwise_broadcast"];
    let conv = tenport_conv_options_t {
        struct_size: size_of::<tenport_conv_options_t>(),
        layout: layouts.iter().position(|&name| case["layout"] == name).unwrap_or(0) as i32,
        dtype,
        transposed: (case["transposed"] == true).into(),
        no_mirror: (case["mirror"] == false).into(),
        full_inner: (case["full_inner"] == true).into(),
        block_h: number("block_h"),
        block_w: number("block_w"),
        in_splits: number("in_splits"),
        out_splits: number("out_splits"),
        ..mem::zeroed()
    };
    let op = case["op"].as_str().unwrap();
    check(match op {
        "tilize" => tenport_tensor_convert(input, &tiles, &mut result),
        "bias" => tenport_conv_prepare_bias(input, &conv, &mut result),
        _ => tenport_conv_prepare_weights(input, number("groups"), &conv, &mut result),
    });
    let mut reused = vec![0xA5u8; tenport_tensor_byte_size(result)];
    let (buffer, size) = (reused.as_mut_ptr().cast(), reused.len());
    check(match op {
        "tilize" => tenport_tensor_convert_into(input, &tiles, buffer, size),
        "bias" => tenport_conv_prepare_bias_into(input, &conv, buffer, size),
        _ => tenport_conv_prepare_weights_into(input, number("groups"), &conv, buffer, size),
    });
    (result, reused)
}

#[test]
fn all_77_cases_are_byte_equal_to_ttnn() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/vectors");
    let cases: Vec<Value> = serde_json::from_slice(&fs::read(format!("{folder}/cases.json")).unwrap()).unwrap();
    let file = fs::read(format!("{folder}/ttnn.safetensors")).unwrap();
    let stored = safetensors::SafeTensors::deserialize(&file).unwrap();
    assert_eq!(cases.len(), 77);
    for case in &cases {
        let named = |key: &str| case[key].as_str().map(|name| stored.tensor(name).unwrap());
        let (values, expected) = (named("input").unwrap(), named("bytes").unwrap());
        // SAFETY: every pointer is live and as long as is said.
        unsafe {
            let mut desc = tenport_desc_t { struct_size: size_of::<tenport_desc_t>(), ..mem::zeroed() };
            (desc.dtype, desc.rank) = (crate::dtype::DType::FLOAT32.into(), values.shape().len() as i32);
            desc.shape.iter_mut().zip(values.shape()).for_each(|(to, &from)| *to = from as i64);
            let mut input = ptr::null_mut();
            check(tenport_tensor_create(&desc, values.data().as_ptr().cast(), values.data().len(), &mut input));

            let (result, reused) = run(case, input);
            let shape = slice::from_raw_parts(tenport_tensor_shape(result), tenport_tensor_rank(result) as usize);
            assert_eq!(Value::from(shape), case["shape"], "{case}");
            assert!(
                slice::from_raw_parts(tenport_tensor_data(result).cast::<u8>(), reused.len()) == expected.data(),
                "{case}"
            );
            assert!(reused == expected.data(), "into a buffer: {case}");
            if let Some(decoded) = named("decoded") {
                let mut read = vec![0u8; decoded.data().len()];
                check(tenport_tensor_read(result, tenport_dtype_t::default(), read.as_mut_ptr().cast(), read.len()));
                assert!(read == decoded.data(), "decoding: {case}");
            }
            tenport_tensor_release(result);
            tenport_tensor_release(input);
        }
    }
}
