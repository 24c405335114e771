//! A runtime in Rust whose one op casts to bfloat16. Every frontend in the process hears it announce the op.

use std::ffi::c_void;
use tenport_rs::sys::{TENPORT_HOOK_AFTER_OP, tenport_status_t, tenport_tensor_t};
use tenport_rs::{DType, Error, Hooks, OpInfo, Operand, Provider, Result, Tensor, status_of};

fn run(input: &Tensor) -> Result<Tensor> {
    let (result, hooks) = (input.cast(DType::BFLOAT16)?, Hooks::global());
    if hooks.is_listening(TENPORT_HOOK_AFTER_OP) {
        let output = Operand { id: 1, description: result.describe()?, ..Operand::default() };
        let op = OpInfo { name: c"rust.cast".into(), outputs: vec![output], ..OpInfo::default() };
        let provider = Provider { fetch: &|_| Ok(vec![Some(result.clone())]), store: None };
        hooks.announce(TENPORT_HOOK_AFTER_OP, &op, &provider)?;
    }
    Ok(result)
}

/// A `tenport_function_t`, which any frontend can call.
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
    let has_one_each = (input_count, output_count) == (1, 1);
    // SAFETY: there is one input, which is lent for the call.
    let input = has_one_each.then(|| unsafe { Tensor::share(*inputs) }).flatten();
    let result = input.ok_or_else(|| Error::invalid("the program has one input and one output")).and_then(|x| run(&x));
    // SAFETY: there is room for one output, which the caller releases.
    status_of(result.map(|result| unsafe { outputs.write(result.into_raw()) }))
}
