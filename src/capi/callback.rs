use super::boundary::guard_without_casts;
use super::status::{
    TENPORT_OK, errors_recorded, outcome_of, tenport_last_error, tenport_status_name, tenport_status_t,
};
use crate::error::{Error, Result};
use crate::panics;
use std::ffi::{CStr, c_char};

/// Runs a C callback that returns a status. Its message is the last error, if it left a new one.
#[inline]
pub(super) fn call_back(callback: impl FnOnce() -> tenport_status_t) -> Result<()> {
    let before = errors_recorded();
    let status = panics::foreign(callback);
    if status == TENPORT_OK {
        return Ok(());
    }
    let message = if errors_recorded() == before { tenport_status_name(status) } else { tenport_last_error() };
    // SAFETY: both are C strings.
    outcome_of(status, unsafe { CStr::from_ptr(message) }, Error::Aborted)
}

/// Lets a callback fail as the library's calls do: `return tenport_set_last_error(TENPORT_ABORTED, "why");`.
///
/// Copies `message`, which may be NULL or the last error itself, to this thread's last error, and returns
/// `status`. An unknown status becomes TENPORT_ABORTED. TENPORT_OK changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_set_last_error(status: tenport_status_t, message: *const c_char) -> tenport_status_t {
    let message = if message.is_null() { tenport_status_name(status) } else { message };
    guard_without_casts(|| outcome_of(status, CStr::from_ptr(message), Error::Aborted))
}
