use super::boundary::{
    Growable, Handle, get, guard, object, output, produce, read_options, release, retain, write_struct,
};
use super::checkpoint::read_path;
use super::hooks::{tenport_hooks_t, write_id};
use super::op::TENPORT_HOOK_AFTER_OP;
use super::status::tenport_status_t;
use crate::diff::{self, Checker, Row, SharedDiff};
use crate::error::{ensure, error};
use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

/// A run's ops beside those of a golden run, and which of them is at fault.
pub struct tenport_diff_t;

impl Handle for tenport_diff_t {
    type Object = SharedDiff;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_diff_options_t {
    pub struct_size: usize,
    /// The relative error that one op may add, where that is more than its dtypes explain: for quantised weights,
    /// or for arithmetic that is coarser than the dtype.
    pub tolerance: f64,
    /// For tenport_hooks_subscribe_diff only. Not 0: put the golden values in after each op, and never stop.
    pub repair: u64,
}

// SAFETY: numbers only, without padding.
unsafe impl Growable for tenport_diff_options_t {}

/// What was found of an op. Later releases may add values.
pub type tenport_verdict_t = i32;
/// Its inputs and dtypes explain its error.
pub const TENPORT_VERDICT_SOUND: tenport_verdict_t = 0;
/// They do not, or it failed, or it gave another shape.
pub const TENPORT_VERDICT_CULPRIT: tenport_verdict_t = 1;
/// It follows a culprit that was not repaired, or has no values, or gave indices that rounding may have changed.
pub const TENPORT_VERDICT_UNJUDGED: tenport_verdict_t = 2;
/// The golden run has no such op.
pub const TENPORT_VERDICT_UNPAIRED: tenport_verdict_t = 3;
/// It is a golden op, and the actual run has no such op.
pub const TENPORT_VERDICT_MISSING: tenport_verdict_t = 4;

/// The strings are never NULL, and live as long as the diff.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_diff_op_t {
    pub struct_size: usize,
    pub verdict: tenport_verdict_t,
    /// The output that the figures are about, or -1 if none was compared. They are NaN then.
    pub output: i32,
    pub index: u64,
    pub name: *const c_char,
    pub scope: *const c_char,
    pub location: *const c_char,
    /// Of its golden counterpart: 0 and "" if it is unpaired.
    pub golden_index: u64,
    pub golden_name: *const c_char,
    /// The relative L2 error, without masked values. It is infinite if a NaN or an infinity meets another value.
    pub error: f64,
    /// The largest such error among its inputs.
    pub carried_error: f64,
    /// As in tenport_comparison_t, to about six digits.
    pub pcc: f64,
    pub max_abs_error: f64,
    /// Why it is a culprit, or "".
    pub reason: *const c_char,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_diff_op_t {}

impl tenport_diff_op_t {
    fn of(row: &Row, shared: &SharedDiff) -> Self {
        let measured = row.finding.output.map(|(_, measured)| measured);
        Self {
            struct_size: size_of::<Self>(),
            verdict: row.finding.verdict as tenport_verdict_t,
            output: row.finding.output.map_or(-1, |(number, _)| number as i32),
            index: row.op.index,
            name: shared.lend(&row.op.name),
            scope: shared.lend(&row.op.scope),
            location: shared.lend(&row.op.location),
            golden_index: row.golden.map_or(0, |golden| golden.index),
            golden_name: shared.lend(row.golden.map_or("", |golden| &golden.name)),
            error: row.error().unwrap_or(f64::NAN),
            carried_error: measured.map_or(f64::NAN, |_| row.finding.carried),
            pcc: measured.map_or(f64::NAN, |measured| measured.pcc),
            max_abs_error: measured.map_or(f64::NAN, |measured| measured.largest),
            reason: shared.lend(&row.reason().unwrap_or_default()),
        }
    }
}

/// A list of a diff's ops.
pub type tenport_diff_list_t = i32;
/// The actual run's, in order.
pub const TENPORT_DIFF_OPS: tenport_diff_list_t = 0;
/// The culprits among them. There is at most one, unless the run was repaired.
pub const TENPORT_DIFF_CULPRITS: tenport_diff_list_t = 1;
/// The golden ops that stayed unpaired.
pub const TENPORT_DIFF_MISSING: tenport_diff_list_t = 2;

/// The form of a report.
pub type tenport_report_format_t = i32;
/// The verdict and a short table.
pub const TENPORT_REPORT_TEXT: tenport_report_format_t = 0;
/// One line of JSON with every op.
pub const TENPORT_REPORT_JSON: tenport_report_format_t = 1;
/// A page that needs no other file, with charts of the error.
pub const TENPORT_REPORT_HTML: tenport_report_format_t = 2;

/// Compares two dumps, each a folder or one run's log, from the same runtime or from different ones. The culprit is
/// the first op whose error is beyond what its inputs carried and its dtypes explain. Finding one is a success.
///
/// Errors: those with which tenport_hooks_replay refuses a dump, and TENPORT_INVALID_ARGUMENT if no outputs pair.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_create(
    golden: *const c_char,
    actual: *const c_char,
    options: *const tenport_diff_options_t,
    out: *mut *mut tenport_diff_t,
) -> tenport_status_t {
    produce(out, || {
        let (golden, actual) = (read_path(golden, "golden")?, read_path(actual, "actual")?);
        let options = read_options(options)?;
        ensure!(
            options.repair == 0,
            InvalidArgument,
            "repair is set, but only a run that is under way can be repaired"
        );
        let found = diff::diff(golden, actual, options.tolerance)?;
        Ok(Arc::new(SharedDiff::new(found)))
    })
}

/// Subscribes a callback that compares each op with the one of the same name, scope and shapes in the dump `golden`,
/// and adds it to the new diff. It stops the program at the culprit with TENPORT_MISMATCH. With `repair` it puts the
/// golden values in where the runtime allows, so that one run finds every fault. `out_id` may be NULL.
///
/// Errors: those with which tenport_hooks_replay refuses a dump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_subscribe_diff(
    hooks: *mut tenport_hooks_t,
    golden: *const c_char,
    options: *const tenport_diff_options_t,
    out: *mut *mut tenport_diff_t,
    out_id: *mut u64,
) -> tenport_status_t {
    write_id(out_id, 0);
    produce(out, || {
        let (hooks, options) = (object(hooks, "hooks")?, read_options(options)?);
        let checker = Checker::new(read_path(golden, "golden")?, options.tolerance, options.repair != 0)?;
        let diff = checker.diff.clone();
        hooks.subscribe(TENPORT_HOOK_AFTER_OP, move |op| checker.check(op), |id| write_id(out_id, id));
        Ok(diff)
    })
}

/// Adds a reference, which the caller releases, and returns `diff`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_retain(diff: *const tenport_diff_t) -> *mut tenport_diff_t {
    retain(diff)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_release(diff: *mut tenport_diff_t) {
    release(diff)
}

/// Succeeds if the actual run passes, as far as it has come.
///
/// Errors: TENPORT_MISMATCH, which says why: there is a culprit, the run ends before the golden one's last result
/// or goes on for as long again, or no op has been compared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_check(diff: *const tenport_diff_t) -> tenport_status_t {
    guard(|| object(diff, "diff")?.lock().check())
}

/// The length of a list, which is 0 for one that is not known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_op_count(diff: *const tenport_diff_t, list: tenport_diff_list_t) -> usize {
    get(diff, |diff| match (diff.lock(), list) {
        (diff, TENPORT_DIFF_OPS) => diff.op_count(),
        (diff, TENPORT_DIFF_CULPRITS) => diff.culprit_count(),
        (diff, TENPORT_DIFF_MISSING) => diff.missing_count(),
        _ => 0,
    })
}

/// One op of a list.
///
/// Errors: TENPORT_NOT_FOUND past its end. So for index 0 of the culprits, that means that there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_op(
    diff: *const tenport_diff_t,
    list: tenport_diff_list_t,
    index: usize,
    out: *mut tenport_diff_op_t,
) -> tenport_status_t {
    guard(|| {
        let shared = object(diff, "diff")?;
        let diff = shared.lock();
        let row = match list {
            TENPORT_DIFF_OPS => (index < diff.op_count()).then(|| diff.row(index)),
            TENPORT_DIFF_CULPRITS => diff.culprit_row(index),
            TENPORT_DIFF_MISSING => diff.missing().get(index).map(|&at| diff.missing_row(at)),
            _ => return Err(error!(InvalidArgument, "list is {list}; it must be a TENPORT_DIFF_* value, 0 to 2")),
        };
        let row = row.ok_or_else(|| error!(NotFound, "index is {index}, which is past the end of the list"))?;
        write_struct(out, "out", &tenport_diff_op_t::of(&row, &shared))
    })
}

/// A report in UTF-8, which lives as long as the diff. So a live diff keeps each different report that it has given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_report(
    diff: *const tenport_diff_t,
    format: tenport_report_format_t,
    out: *mut *const c_char,
) -> tenport_status_t {
    guard(|| {
        let out = output(out, "out")?.write(ptr::null());
        let write = match format {
            TENPORT_REPORT_TEXT => diff::text,
            TENPORT_REPORT_JSON => diff::json,
            TENPORT_REPORT_HTML => diff::html,
            _ => {
                return Err(error!(InvalidArgument, "format is {format}; it must be a TENPORT_REPORT_* value, 0 to 2"));
            }
        };
        let shared = object(diff, "diff")?;
        *out = shared.lend(&write(&shared.lock()));
        Ok(())
    })
}
