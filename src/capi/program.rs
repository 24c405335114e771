use super::boundary::{Handle, get, guard, object, produce, read_options, read_struct, release, retain};
use super::conv::tenport_conv_options_t;
use super::convert::{caller_buffer, new_memory, tenport_convert_options_t};
use super::desc::{read_source_desc, tenport_desc_t, write_desc};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::convert::HeldProgram;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::{conv, device};
use std::ffi::{c_char, c_void};
use std::sync::Arc;

/// A conversion or a weight preparation that has been planned for one description. It holds no address, so it runs on
/// any memory, and on several threads at once.
pub struct tenport_program_t;

impl Handle for tenport_program_t {
    type Ref = Arc<HeldProgram>;
}

unsafe fn compile(
    desc: *const tenport_desc_t,
    name: &str,
    compile: impl FnOnce(&Desc) -> Result<HeldProgram>,
) -> Result<Arc<HeldProgram>> {
    let given = read_struct(desc, name)?;
    let bit_offset = given.bit_offset;
    ensure!(
        bit_offset == 0,
        InvalidArgument,
        "{name}->bit_offset is {bit_offset}; a program's source starts at its address"
    );
    let source = read_source_desc(desc, name)?;
    let program = compile(&source)?;
    Ok(Arc::new(if source == given.checked()? { program } else { program.only_for_tensors() }))
}

/// Plans tenport_tensor_convert for sources of this description, whose `bit_offset` is 0.
///
/// Errors: TENPORT_UNSUPPORTED (no such cast).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_compile_convert(
    source: *const tenport_desc_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_program_t,
) -> tenport_status_t {
    produce(out, || {
        compile(source, "source", |source| {
            let given = read_options(options)?;
            let options = given.checked()?;
            let call = Box::new(move |source: &_, to| device::read(source, &options, to));
            HeldProgram::new(source, &options, new_memory(given.use_allocator), call)
        })
    })
}

/// Plans tenport_conv_prepare_weights for weights of this description, whose `bit_offset` is 0. The program keeps a copy
/// of a packing's vectors, and writes those beside whichever weight it runs on.
///
/// Errors: as tenport_conv_describe_weights.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_compile_conv_weights(
    weight: *const tenport_desc_t,
    groups: i64,
    options: *const tenport_conv_options_t,
    out: *mut *mut tenport_program_t,
) -> tenport_status_t {
    produce(out, || {
        compile(weight, "weight", |weight| {
            let given = read_options(options)?;
            let (options, new_memory) = (given.checked()?, new_memory(given.use_allocator));
            match given.packing()? {
                Some(packing) => conv::packed::compile_packed(weight, groups, &options, &packing, new_memory),
                None => conv::compile_weights(weight, groups, options, new_memory),
            }
        })
    })
}

/// Describes the program's result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_describe(
    program: *const tenport_program_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard(|| write_desc(out, object(program, "program")?.result()))
}

/// One line that says which loops the program runs, and why. It is for people, and lives as long as the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_explain(program: *const tenport_program_t) -> *const c_char {
    get(program, |program| program.explanation.as_ptr())
}

/// Writes the result's bytes into `buffer`. `source` is element [0, ..., 0] of host memory with the description that
/// was compiled, and `source_size` covers its stored bytes. Both may have any alignment, and must not overlap. A run that
/// succeeds allocates nothing, except that a thread gets its block buffers when it first takes a task that needs them.
///
/// Errors: as tenport_tensor_convert_into, and TENPORT_INVALID_ARGUMENT if the description had a `logical_dtype`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_run(
    program: *const tenport_program_t,
    source: *const c_void,
    source_size: usize,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| object(program, "program")?.run((source.cast_mut().cast(), source_size), (buffer.cast(), size)))
}

/// Runs the program on any tensor of the dtype and shape that were compiled; one that lies otherwise is planned anew.
/// `out` is a tensor over `buffer`, or in new memory if that is NULL and `size` is 0. The options' `use_allocator` applies to that.
/// It only borrows `buffer`, which must outlive it and its views and exports.
///
/// Errors: as tenport_tensor_convert_into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_run_tensor(
    program: *const tenport_program_t,
    source: *const tenport_tensor_t,
    buffer: *mut c_void,
    size: usize,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    let destination = (!buffer.is_null() || size > 0).then(|| caller_buffer(buffer, size));
    produce(out, || object(program, "program")?.run_on(&*object(source, "source")?, destination))
}

/// Adds a reference, which the caller releases, and returns `program`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_retain(program: *const tenport_program_t) -> *mut tenport_program_t {
    retain(program)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_program_release(program: *mut tenport_program_t) {
    release(program)
}
