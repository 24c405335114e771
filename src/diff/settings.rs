//! What the user says about two runs.

use crate::compare::check_limit;
use crate::dump::OpRecord;
use crate::error::{Result, ensure};
use crate::hooks::matches_op;
use std::ffi::CString;

#[derive(Default)]
pub struct Settings {
    /// The relative error that one op may add, where that is more than its dtypes explain.
    pub tolerance: f64,
    /// The most that the results may be off. By default it follows from the dtypes.
    pub max_error: Option<f64>,
    /// Shell patterns for the names or scopes of ops that are not judged.
    pub ignore: Vec<CString>,
    /// Patterns for actual ops, each with one for the golden ops that they pair with in order.
    pub pairs: Vec<[CString; 2]>,
}

impl Settings {
    pub(super) fn check(&self) -> Result<()> {
        for (name, share) in [("tolerance", self.tolerance), ("max_error", self.max_error.unwrap_or(0.0))] {
            check_limit(name, share)?;
            ensure!(
                (..1.0).contains(&share),
                InvalidArgument,
                "{name} is {share}; it is a share under 1, so 5% is 0.05"
            );
        }
        Ok(())
    }

    pub(super) fn ignores(&self, op: &OpRecord) -> bool {
        self.ignore.iter().any(|pattern| matches(pattern, op))
    }
}

pub(super) fn matches(pattern: &CString, op: &OpRecord) -> bool {
    let [name, scope] = [&op.name, &op.scope].map(|text| CString::new(text.as_str()).unwrap_or_default());
    matches_op(pattern, &name, &scope)
}
