//! A runtime in Rust whose one op casts to bfloat16. Every frontend in the process hears it announce the op.
#![allow(unsafe_op_in_unsafe_fn)]

use std::ffi::c_void;
use std::ptr;
use tenport_sys::*;

/// A `tenport_function_t`.
///
/// # Safety
/// The arguments are as tenport.h says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn runtime_run(
    _user_data: *mut c_void,
    inputs: *const *const tenport_tensor_t,
    input_count: usize,
    outputs: *mut *mut tenport_tensor_t,
    output_count: usize,
) -> tenport_status_t {
    if (input_count, output_count) != (1, 1) {
        return tenport_set_last_error(TENPORT_INVALID_ARGUMENT, c"the program has one input and one output".as_ptr());
    }
    let options = tenport_convert_options_t { dtype: TENPORT_BFLOAT16, ..Default::default() };
    match tenport_tensor_convert(*inputs, &options, outputs) {
        TENPORT_OK => announce(*outputs),
        failure => failure,
    }
}

unsafe fn announce(result: *mut tenport_tensor_t) -> tenport_status_t {
    let mut desc = tenport_desc_t::default();
    tenport_tensor_describe(result, &mut desc);
    let output = tenport_operand_t {
        id: 1,
        desc: &desc,
        mesh: ptr::null(),
        placements: ptr::null(),
        runtime_data: result.cast(),
        extension: ptr::null(),
    };
    let op = tenport_op_info_t { name: c"rust.cast".as_ptr(), outputs: &output, output_count: 1, ..Default::default() };
    let provider = tenport_operand_provider_t { fetch: Some(fetch), ..Default::default() };
    tenport_hooks_announce(tenport_hooks_global(), TENPORT_HOOK_AFTER_OP, &op, &provider)
}

unsafe extern "C" fn fetch(
    _user_data: *mut c_void,
    operand: *const tenport_operand_t,
    shards: *mut *mut tenport_tensor_t,
    _shard_count: usize,
) -> tenport_status_t {
    *shards = tenport_tensor_retain((*operand).runtime_data.cast());
    TENPORT_OK
}
