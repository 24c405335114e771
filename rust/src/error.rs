use std::ffi::CString;
use std::fmt;
use tenport_sys::*;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call.
#[derive(Clone, Debug)]
pub struct Error {
    /// Such as `TENPORT_OUT_OF_RANGE`.
    pub status: tenport_status_t,
    /// 0 if the operating system had no part in it.
    pub errno: i32,
    pub message: String,
}

impl Error {
    pub fn new(status: tenport_status_t, message: impl Into<String>) -> Self {
        Self { status, errno: 0, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(TENPORT_INVALID_ARGUMENT, message)
    }

    #[cold]
    fn last(status: tenport_status_t) -> Self {
        Self { status, errno: get!(tenport_last_errno()), message: get!(tenport_last_error()) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The result for a status that a C call on this thread has just returned.
#[inline]
pub fn check(status: tenport_status_t) -> Result<()> {
    if status == TENPORT_OK { Ok(()) } else { Err(Error::last(status)) }
}

/// The reverse of [`check`], for a function that C calls: a failure's message becomes this thread's last error.
#[inline]
pub fn status_of(result: Result<()>) -> tenport_status_t {
    let Err(Error { status, message, .. }) = result else { return TENPORT_OK };
    // An error is never a success, on which C would trust outputs that were not written.
    let status = if status == TENPORT_OK { TENPORT_ABORTED } else { status };
    get!(tenport_set_last_error(status, &CString::new(message.replace('\0', "\\0")).unwrap_or_default()))
}
