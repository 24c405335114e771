use crate::Result;
use crate::call::{Argument, c_path, c_string};
use std::path::Path;
use tenport_sys::*;

/// As `tenport_diff_options_t`.
#[derive(Default)]
pub struct DiffOptions<'a> {
    pub tolerance: f64,
    pub max_error: f64,
    pub ignore: &'a [String],
    /// A pattern for actual ops, and one for golden ops.
    pub pairs: &'a [[String; 2]],
    pub culprit_file: Option<&'a Path>,
}

impl DiffOptions<'_> {
    /// Lends them as C's struct.
    fn with_c<T>(&self, call: impl FnOnce(tenport_diff_options_t) -> Result<T>) -> Result<T> {
        let patterns = self.ignore.iter().chain(self.pairs.as_flattened()).map(c_string).collect::<Result<Vec<_>>>()?;
        let pointers = Vec::from_iter(patterns.iter().map(|pattern| pattern.as_ptr()));
        let (ignore, pairs) = pointers.split_at(self.ignore.len());
        let culprit_file = self.culprit_file.map(c_path).transpose()?;
        call(tenport_diff_options_t {
            tolerance: self.tolerance,
            max_error: self.max_error,
            ignore: ignore.as_ptr(),
            ignore_count: ignore.len(),
            pairs: pairs.as_ptr(),
            pair_count: self.pairs.len(),
            culprit_file: culprit_file.as_ref().to_c(),
            ..Default::default()
        })
    }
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
    }
}
