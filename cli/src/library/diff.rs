use super::{c_path, check, produce, text};
use anyhow::Result;
use std::path::Path;
use std::ptr;
use tenport_sys::*;

pub struct Diff(*mut tenport_diff_t);

impl Diff {
    pub fn of(golden: &Path, actual: &Path, options: &tenport_diff_options_t) -> Result<Self> {
        let (golden, actual) = (c_path(golden)?, c_path(actual)?);
        // SAFETY: the paths are C strings, and the options are initialised.
        produce(|out| unsafe { tenport_diff_create(golden.as_ptr(), actual.as_ptr(), options, out) }).map(Self)
    }

    pub fn has_passed(&self) -> bool {
        // SAFETY: the handle is ours.
        unsafe { tenport_diff_check(self.0) == TENPORT_OK }
    }

    pub fn report(&self, format: tenport_report_format_t) -> Result<String> {
        let mut report = ptr::null();
        // SAFETY: the handle is ours, and after a success the report is a C string.
        unsafe { check(tenport_diff_report(self.0, format, &mut report)).map(|()| text(report)) }
    }
}

impl Drop for Diff {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { tenport_diff_release(self.0) }
    }
}
