use crate::Result;
use tenport_sys::*;

handle! {
    /// A run's ops beside those of a golden run, and which of them is at fault.
    Diff, tenport_diff_t, tenport_diff_retain, tenport_diff_release
}

impl Diff {
    methods! {
        /// Fails with `TENPORT_MISMATCH` unless the actual run passes.
        pub fn check() -> Result<()> = call tenport_diff_check();
        pub fn report(format: tenport_report_format_t) -> Result<String> = make tenport_diff_report(format);
    }
}
