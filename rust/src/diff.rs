use crate::call::{Argument, Output, c_path, c_string, lent};
use crate::hooks::give;
use crate::{Hooks, OpInfo, Result, Tensor, status_of};
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr;
use tenport_sys::*;

/// Runs a golden op on other inputs, which it must not change. Without a tensor for each output, it counts as not run.
pub type Reference = Box<dyn Fn(OpInfo, Vec<Tensor>) -> Result<Vec<Tensor>> + Sync>;

/// As `tenport_diff_options_t`.
#[derive(Default)]
pub struct DiffOptions {
    pub tolerance: f64,
    pub max_error: f64,
    pub ignore: Vec<String>,
    /// Patterns for actual ops and for golden ops, in turn.
    pub pairs: Vec<String>,
    pub repair: bool,
    pub reference: Option<Reference>,
    pub culprit_file: Option<PathBuf>,
}

impl DiffOptions {
    /// Lends them as C's struct.
    fn with_c<T>(&self, call: impl FnOnce(tenport_diff_options_t) -> Result<T>) -> Result<T> {
        let patterns = self.ignore.iter().chain(&self.pairs).map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = Vec::from_iter(patterns.iter().map(|pattern| pattern.as_ptr()));
        let (ignore, pairs) = pointers.split_at(self.ignore.len());
        let pair = |&[actual, golden]: &[_; 2]| tenport_diff_pair_t { actual, golden };
        let pairs = Vec::from_iter(pairs.as_chunks().0.iter().map(pair));
        let culprit_file = self.culprit_file.as_ref().map(c_path).transpose()?;
        call(tenport_diff_options_t {
            tolerance: self.tolerance,
            max_error: self.max_error,
            ignore: ignore.as_ptr(),
            ignore_count: ignore.len(),
            pairs: pairs.as_ptr(),
            pair_count: pairs.len(),
            repair: self.repair.into(),
            reference: self.reference.as_ref().and(Some(run_reference as _)),
            user_data: self.reference.as_ref().map_or(ptr::null_mut(), |run| ptr::from_ref(run).cast_mut().cast()),
            culprit_file: culprit_file.as_ref().to_c(),
            ..Default::default()
        })
    }
}

unsafe extern "C" fn run_reference(
    reference: *mut c_void,
    op: *const tenport_op_info_t,
    inputs: *const *const tenport_tensor_t,
    outputs: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    // SAFETY: `with_c` gave the reference. The library lends the op, and has an entry for each of its operands.
    status_of(unsafe {
        let inputs = lent(inputs, (*op).input_count).iter().map(|&input| Tensor::from_c(input)).collect();
        let (results, count) = ((*reference.cast::<Reference>())(OpInfo::from_c(op), inputs), (*op).output_count);
        results.map(|results| _ = give(results.into_iter().map(Some).collect(), outputs, count))
    })
}

macro_rules! diff_op {
    ($($field:ident: $kind:ty),*) => {
        /// What was found of one op, as in `tenport_diff_op_t`.
        #[derive(Clone, Debug)]
        pub struct DiffOp {
            $(pub $field: $kind),*
        }

        output!(|op: tenport_diff_op_t| -> DiffOp { Self { $($field: Output::from_c(op.$field)),* } });
    };
}

diff_op! {
    verdict: tenport_verdict_t, output: i32, index: u64, name: String, scope: String, location: String,
    golden_index: u64, golden_name: String, error: f64, carried_error: f64, pcc: f64, max_abs_error: f64, reason: String
}

handle! {
    /// A run's ops beside those of a golden run, and which of them is at fault.
    Diff, tenport_diff_t, tenport_diff_retain, tenport_diff_release
}

impl Diff {
    /// Compares two dumps. Finding a culprit is a success.
    pub fn new(golden: impl AsRef<Path>, actual: impl AsRef<Path>, options: &DiffOptions) -> Result<Self> {
        options.with_c(|options| make!(tenport_diff_create(&c_path(golden)?, &c_path(actual)?, &raw const options)))
    }

    methods! {
        /// Fails with `TENPORT_MISMATCH` unless the actual run passes.
        pub fn check() -> Result<()> = call tenport_diff_check();
        pub fn report(format: tenport_report_format_t) -> Result<String> = make tenport_diff_report(format);
        pub fn op_count(list: tenport_diff_list_t) -> usize = get tenport_diff_op_count(list);
        pub fn op(list: tenport_diff_list_t, index: usize) -> Result<DiffOp> = make tenport_diff_op(list, index);
    }
}

impl Hooks {
    /// Compares each op that is announced with a dump. Gives the growing diff, and the subscription's id.
    pub fn subscribe_diff(&self, golden: &Path, options: &DiffOptions) -> Result<(Diff, u64)> {
        options.with_c(|options| make_two!(tenport_hooks_subscribe_diff(self, &c_path(golden)?, &raw const options)))
    }
}
