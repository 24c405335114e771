use super::boundary::{Growable, c_string, guard, object, read_options};
use super::checkpoint::read_path;
use super::hooks::{DUMP_POINTS, record, tenport_hooks_t, write_id};
use super::status::tenport_status_t;
use crate::dump::{Dump, DumpMode};
use crate::error::error;
use crate::feature;
use std::ffi::c_char;

/// What a dump keeps, and in which form.
pub type tenport_dump_mode_t = i64;
/// Every operand, in a checkpoint for each op that any safetensors reader opens.
pub const TENPORT_DUMP_FILES: tenport_dump_mode_t = 0;
/// Every operand, in one log for the run, where equal bytes are stored once.
pub const TENPORT_DUMP_VALUES: tenport_dump_mode_t = 1;
/// The same log with the values of outputs only. Inputs are never fetched.
pub const TENPORT_DUMP_OUTPUTS: tenport_dump_mode_t = 2;

/// The options of tenport_hooks_subscribe_dump_with.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_dump_options_t {
    pub struct_size: usize,
    /// A shell pattern such as "*conv*", for an op's name or its scope. NULL matches every op.
    pub filter: *const c_char,
    /// Default: TENPORT_DUMP_FILES. Set TENPORT_DUMP_VALUES for a log.
    pub mode: tenport_dump_mode_t,
}

// SAFETY: integers and pointers only, without padding.
unsafe impl Growable for tenport_dump_options_t {}

/// Subscribes a callback that saves the operands after each op whose name or scope matches `filter`, a shell
/// pattern such as "*conv*". NULL matches every op. `out_id` may be NULL.
///
/// `folder` is created if need be. The run becomes a log, as with TENPORT_DUMP_VALUES: `run-<number>.jsonl` and
/// `run-<number>.bin`. Each subscription, and each process, is a run of its own. It is complete once the subscription
/// has ended or the process exits, unless that is inside a program. A failed save stops the program.
///
/// Errors: TENPORT_IO_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_subscribe_dump(
    hooks: *mut tenport_hooks_t,
    folder: *const c_char,
    filter: *const c_char,
    out_id: *mut u64,
) -> tenport_status_t {
    let options =
        tenport_dump_options_t { struct_size: size_of::<tenport_dump_options_t>(), filter, mode: TENPORT_DUMP_VALUES };
    tenport_hooks_subscribe_dump_with(hooks, folder, &options, out_id)
}

/// As tenport_hooks_subscribe_dump, in any mode. NULL options mean every op, and TENPORT_DUMP_FILES.
///
/// With TENPORT_DUMP_FILES each op becomes a checkpoint `<number>-<name>.safetensors`, numbered on from the files
/// already there, with every character of the name but letters, digits and dots as '_'. It holds "input0",
/// "output0" and so on, and the op's strings and ids as metadata. Unavailable operands are left out.
///
/// Errors: TENPORT_IO_ERROR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_subscribe_dump_with(
    hooks: *mut tenport_hooks_t,
    folder: *const c_char,
    options: *const tenport_dump_options_t,
    out_id: *mut u64,
) -> tenport_status_t {
    guard(|| {
        write_id(out_id, 0);
        feature::FILES.require()?;
        let (hooks, options) = (object(hooks, "hooks")?, read_options(options)?);
        let mode = match options.mode {
            TENPORT_DUMP_FILES => DumpMode::Files,
            TENPORT_DUMP_VALUES => DumpMode::Values,
            TENPORT_DUMP_OUTPUTS => DumpMode::Outputs,
            mode => return Err(error!(InvalidArgument, "mode is {mode}; it must be a TENPORT_DUMP_* value, 0 to 2")),
        };
        let dump = Dump::new(read_path(folder, "folder")?, c_string(options.filter, "filter").unwrap_or(c"*"), mode)?;
        hooks.subscribe(DUMP_POINTS, move |op| record(&dump, op), |id| write_id(out_id, id));
        Ok(())
    })
}
