use super::announcement::tenport_op_info_t;
use super::boundary::{
    Growable, Handle, array, get, guard, lend, object, output, produce, read_options, release, retain, write_struct,
};
use super::callback::call_back;
use super::checkpoint::read_path;
use super::hooks::{tenport_hooks_t, write_id};
use super::op::TENPORT_HOOK_AFTER_OP;
use super::replay::Pointees;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::diff::{self, Checker, Reference, Row, Settings, SharedDiff};
use crate::dump::OpRecord;
use crate::error::{Result, ensure, error};
use crate::feature::{self, Feature};
use crate::tensor::{Tensor, TensorRef};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;
use std::sync::Arc;

/// A run's ops beside those of a golden run, and which of them is at fault.
pub struct tenport_diff_t;

impl Handle for tenport_diff_t {
    type Ref = Arc<SharedDiff>;
    const FEATURE: Option<Feature> = Some(feature::DIFF);
}

/// Runs the golden run's `op` on `inputs`, which are borrowed, must not be changed, and have that op's dtypes. It puts a
/// new reference in each entry of `outputs`, or leaves them NULL if it cannot run the op. The library releases those,
/// also after a failure. The arrays' lengths are the op's counts.
///
/// Any status but TENPORT_OK ends the diff. It runs only within tenport_diff_create, on the caller's thread.
pub type tenport_diff_reference_t = Option<
    unsafe extern "C" fn(
        user_data: *mut c_void,
        op: *const tenport_op_info_t,
        inputs: *const *const tenport_tensor_t,
        outputs: *mut *mut tenport_tensor_t,
    ) -> tenport_status_t,
>;

/// What a diff allows, pairs and ignores.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_diff_options_t {
    pub struct_size: usize,
    /// The relative error that one op or weight may add, as a share under 1, where that is more than its dtypes
    /// explain: for weights that were quantised and are floats again, or for arithmetic that is coarser than its dtype.
    pub tolerance: f64,
    /// For tenport_hooks_subscribe_diff only. Not 0: put the golden values in after each op, and never stop.
    pub repair: u64,
    /// The most that the results may be off, as a share under 1. `tolerance` does not lift it. Default: 0.05, or 0.25 if
    /// a run has bfloat16 or bfloat8_b, or 0.5 if it has integer codes or coarser floats.
    pub max_error: f64,
    /// Shell patterns for the names or scopes of ops that are neither judged nor results.
    pub ignore: *const *const c_char,
    /// The entries of `ignore`.
    pub ignore_count: usize,
    /// Ops to pair by their patterns, and not by their names or values.
    pub pairs: *const tenport_diff_pair_t,
    /// The entries of `pairs`.
    pub pair_count: usize,
    /// For tenport_diff_create only, as are the next two. It measures each op's own error, which is otherwise estimated.
    pub reference: tenport_diff_reference_t,
    /// The first argument of `reference`.
    pub user_data: *mut c_void,
    /// A safetensors file to write if there is a culprit, with its operands, its golden outputs and its attributes.
    pub culprit_file: *const c_char,
}

// SAFETY: numbers and pointers only, without padding.
unsafe impl Growable for tenport_diff_options_t {}

/// Two shell patterns for the names or scopes of ops. The ops that match them are paired in order.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_diff_pair_t {
    /// For the ops of the run that is judged.
    pub actual: *const c_char,
    /// For the ops of the golden run.
    pub golden: *const c_char,
}

impl tenport_diff_options_t {
    unsafe fn settings(&self) -> Result<Settings> {
        let pattern = |pattern: *const c_char, list: &str| -> Result<CString> {
            ensure!(!pattern.is_null(), InvalidArgument, "{list} holds NULL");
            Ok(CStr::from_ptr(pattern).into())
        };
        let ignore = array(self.ignore, self.ignore_count, "ignore")?.iter().map(|&each| pattern(each, "ignore"));
        let both = |pair: &tenport_diff_pair_t| Ok([pattern(pair.actual, "pairs")?, pattern(pair.golden, "pairs")?]);
        Ok(Settings {
            tolerance: self.tolerance,
            max_error: (self.max_error != 0.0).then_some(self.max_error),
            ignore: ignore.collect::<Result<_>>()?,
            pairs: array(self.pairs, self.pair_count, "pairs")?.iter().map(both).collect::<Result<_>>()?,
        })
    }

    unsafe fn run_reference(&self, op: &OpRecord, inputs: &[TensorRef]) -> Result<Option<Vec<TensorRef>>> {
        let (mut pointees, mut outputs) = (Pointees::default(), vec![ptr::null_mut(); op.outputs.len()]);
        let (info, inputs) = (pointees.op(op, |_, _| Ok(None))?, inputs.iter().map(lend).collect::<Vec<_>>());
        let Some(reference) = self.reference else { return Ok(None) };
        let status = call_back(|| reference(self.user_data, &info, inputs.as_ptr(), outputs.as_mut_ptr()));
        let take =
            |&output: &*mut tenport_tensor_t| (!output.is_null()).then(|| TensorRef::from_raw(output.cast::<Tensor>()));
        let outputs: Vec<_> = outputs.iter().map(take).collect();
        status?;
        outputs.into_iter().map(|output| output.map(|output| output.to_host())).collect::<Option<_>>().transpose()
    }
}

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

/// What was found of one op. The strings are never NULL, and live as long as the diff.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_diff_op_t {
    pub struct_size: usize,
    /// Whether the op is at fault.
    pub verdict: tenport_verdict_t,
    /// The output that the figures are about, or -1 if none was compared. They are NaN then.
    pub output: i32,
    /// The op's position in its program.
    pub index: u64,
    /// Its name.
    pub name: *const c_char,
    /// The part of the model that it belongs to.
    pub scope: *const c_char,
    /// Where it came from in the frontend's source.
    pub location: *const c_char,
    /// The position of its golden counterpart, or 0 if it is unpaired.
    pub golden_index: u64,
    /// The name of that counterpart, or "".
    pub golden_name: *const c_char,
    /// The relative L2 error, without masked values. It is infinite if a NaN or an infinity meets another value.
    pub error: f64,
    /// The largest such error among its inputs.
    pub carried_error: f64,
    /// As in tenport_comparison_t, to about six digits.
    pub pcc: f64,
    /// As in tenport_comparison_t.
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
/// the first op whose error its inputs and dtypes do not explain. Finding one is a success.
///
/// Errors: those with which tenport_hooks_replay refuses a dump, and TENPORT_INVALID_ARGUMENT if the golden run did not
/// finish, no outputs pair, or `tolerance` or `max_error` is 1 or more. Also the status of a `reference` that fails, and
/// those of tenport_checkpoint_save for `culprit_file`.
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
        let reference: Reference = &|op, inputs| options.run_reference(op, inputs);
        let culprit_file = (!options.culprit_file.is_null()).then(|| read_path(options.culprit_file, "culprit_file"));
        let reference = options.reference.map(|_| reference);
        let found = diff::diff([golden, actual], options.settings()?, reference, culprit_file.transpose()?)?;
        Ok(Arc::new(SharedDiff::new(found)))
    })
}

/// Subscribes a callback that compares each op with its counterpart in the dump `golden`,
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
        let is_for_dumps = options.reference.is_some() || !options.culprit_file.is_null();
        ensure!(!is_for_dumps, InvalidArgument, "reference and culprit_file need a dump of the actual run");
        let checker = Checker::new(read_path(golden, "golden")?, options.settings()?, options.repair != 0)?;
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
/// Errors: TENPORT_MISMATCH, which says why: an error is unexplained, the results are too far off or were not compared,
/// or the run was killed or ends in ops that nothing checked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_check(diff: *const tenport_diff_t) -> tenport_status_t {
    guard(|| object(diff, "diff")?.lock().check())
}

/// The length of a list, which is 0 for one that is not known.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_diff_op_count(diff: *const tenport_diff_t, list: tenport_diff_list_t) -> usize {
    get(diff, |diff| match (diff.lock(), list) {
        (diff, TENPORT_DIFF_OPS) => diff.op_count(),
        (diff, TENPORT_DIFF_CULPRITS) => diff.culprits().len(),
        (diff, TENPORT_DIFF_MISSING) => diff.missing().len(),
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
