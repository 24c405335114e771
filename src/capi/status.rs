use crate::error::{Error, Result};
use crate::os;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_void};

/// The result of a call. Later releases may add values.
pub type tenport_status_t = i32;

/// Success.
pub const TENPORT_OK: tenport_status_t = 0;
/// An argument is NULL, unknown, inconsistent or beyond a limit.
pub const TENPORT_INVALID_ARGUMENT: tenport_status_t = 1;
/// The request is well-formed, but cannot be done for this dtype, device or version.
pub const TENPORT_UNSUPPORTED: tenport_status_t = 2;
/// A value does not fit the integer dtype that it is cast to.
pub const TENPORT_OUT_OF_RANGE: tenport_status_t = 3;
/// Host or device memory ran out.
pub const TENPORT_OUT_OF_MEMORY: tenport_status_t = 4;
/// The caller's buffer is too small.
pub const TENPORT_BUFFER_TOO_SMALL: tenport_status_t = 5;
/// The destination is read-only.
pub const TENPORT_READ_ONLY: tenport_status_t = 6;
/// Only a copy could give the result, and the call makes none.
pub const TENPORT_COPY_REQUIRED: tenport_status_t = 7;
/// There is no such file, tensor name or device.
pub const TENPORT_NOT_FOUND: tenport_status_t = 8;
/// The operating system failed to read or write a file.
pub const TENPORT_IO_ERROR: tenport_status_t = 9;
/// A file is truncated, damaged or of another kind.
pub const TENPORT_BAD_FILE: tenport_status_t = 10;
/// The data is not in this process: an absent shard, or an operand that the runtime cannot give.
pub const TENPORT_UNAVAILABLE: tenport_status_t = 11;
/// The call would have to wait, inside a completion callback.
pub const TENPORT_WOULD_BLOCK: tenport_status_t = 12;
/// A wait ended before its event completed.
pub const TENPORT_TIMED_OUT: tenport_status_t = 13;
/// A device backend failed.
pub const TENPORT_DEVICE_ERROR: tenport_status_t = 14;
/// A callback stopped the work, or the work was abandoned.
pub const TENPORT_ABORTED: tenport_status_t = 15;
/// A bug in the library.
pub const TENPORT_INTERNAL_ERROR: tenport_status_t = 16;
/// Values are not as close to the expected ones as they should be.
pub const TENPORT_MISMATCH: tenport_status_t = 17;

/// Frees the `user_data` that came with a callback or a buffer. It runs once, on any thread. NULL means
/// that there is nothing to free.
pub type tenport_destructor_t = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

macro_rules! statuses {
    ($($variant:ident = $status:ident),+) => {
        pub(super) fn status_of(error: &Error) -> tenport_status_t {
            match error {
                $(Error::$variant(_) => $status,)+
                Error::Os { errno: os::ENOENT, .. } => TENPORT_NOT_FOUND,
                Error::Os { errno: os::ENOMEM, .. } => TENPORT_OUT_OF_MEMORY,
                Error::Os { .. } => TENPORT_IO_ERROR,
            }
        }

        /// The outcome that C code reports with a status. One that is not known becomes an `unknown` error.
        pub(super) fn outcome_of(status: tenport_status_t, message: &CStr, unknown: fn(String) -> Error) -> Result<()> {
            match status {
                TENPORT_OK => Ok(()),
                $($status => Err(Error::$variant(message.to_string_lossy().into())),)+
                _ => Err(unknown(format!("{} ({status})", message.to_string_lossy()))),
            }
        }

        fn name_of(status: tenport_status_t) -> &'static str {
            match status {
                TENPORT_OK => "TENPORT_OK\0",
                $($status => concat!(stringify!($status), "\0"),)+
                _ => "unknown status\0",
            }
        }
    };
}

statuses!(
    InvalidArgument = TENPORT_INVALID_ARGUMENT,
    Unsupported = TENPORT_UNSUPPORTED,
    OutOfRange = TENPORT_OUT_OF_RANGE,
    OutOfMemory = TENPORT_OUT_OF_MEMORY,
    BufferTooSmall = TENPORT_BUFFER_TOO_SMALL,
    ReadOnly = TENPORT_READ_ONLY,
    CopyRequired = TENPORT_COPY_REQUIRED,
    NotFound = TENPORT_NOT_FOUND,
    Io = TENPORT_IO_ERROR,
    BadFile = TENPORT_BAD_FILE,
    Unavailable = TENPORT_UNAVAILABLE,
    WouldBlock = TENPORT_WOULD_BLOCK,
    TimedOut = TENPORT_TIMED_OUT,
    Device = TENPORT_DEVICE_ERROR,
    Aborted = TENPORT_ABORTED,
    Internal = TENPORT_INTERNAL_ERROR,
    Mismatch = TENPORT_MISMATCH
);

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LAST_ERRNO: Cell<i32> = const { Cell::new(0) };
    static ERRORS_RECORDED: Cell<u64> = const { Cell::new(0) };
}

/// Changes whenever this thread's last error does.
pub(super) fn errors_recorded() -> u64 {
    ERRORS_RECORDED.get()
}

/// Every message leaves the library here. It may quote a file or a path, so whatever would steer a terminal is escaped.
pub(super) fn message_of(error: &Error) -> CString {
    // These pass on the words of a backend or a callback.
    let may_have_lines = matches!(error, Error::Device(_) | Error::Aborted(_));
    let mut message = String::new();
    for character in error.to_string().chars() {
        let sets_direction = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || sets_direction) && !(may_have_lines && character == '\n') {
            message.extend(character.escape_debug());
        } else {
            message.push(character);
        }
    }
    CString::new(message).unwrap_or_default()
}

#[cold]
pub(super) fn record_error(error: &Error) -> tenport_status_t {
    ERRORS_RECORDED.set(errors_recorded() + 1);
    LAST_ERRNO.set(if let Error::Os { errno, .. } = error { *errno } else { 0 });
    let _ = LAST_ERROR.try_with(|last| last.replace(message_of(error)));
    status_of(error)
}

/// The message of the calling thread's last failed call, or "" if none has failed. Never NULL.
///
/// The string is borrowed, and valid until this thread's next failing call. It is safe to print: the control characters
/// of a file or a path are escaped.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// The `errno` behind the calling thread's last failed call, such as ENOSPC, or 0 if the operating system had no part in it.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_last_errno() -> i32 {
    LAST_ERRNO.get()
}

/// The name of a status, such as "TENPORT_OK", as a static string.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_status_name(status: tenport_status_t) -> *const c_char {
    name_of(status).as_ptr().cast()
}
