//! The library's one error type. Each variant but `Os` is one status code of the C ABI.

pub type Result<T> = std::result::Result<T, Error>;

/// A message names the argument, its value and what would have been accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidArgument(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    OutOfRange(String),
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0}")]
    BufferTooSmall(String),
    #[error("{0}")]
    ReadOnly(String),
    #[error("{0}")]
    CopyRequired(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Io(String),
    #[error("{0}")]
    BadFile(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    WouldBlock(String),
    #[error("{0}")]
    TimedOut(String),
    #[error("{0}")]
    Device(String),
    #[error("{0}")]
    Aborted(String),
    #[error("{0}")]
    Internal(String),
    #[error("{0}")]
    Mismatch(String),
    /// A failed system call. Its status follows from `errno`.
    #[error("{message}")]
    Os { errno: i32, message: String },
}

impl From<std::io::Error> for Error {
    #[cold]
    fn from(error: std::io::Error) -> Self {
        match error.raw_os_error() {
            Some(errno) => Self::Os { errno, message: error.to_string() },
            None => Self::Io(error.to_string()),
        }
    }
}

impl Error {
    /// The same error, its message led by what was being worked on.
    pub fn context(mut self, subject: impl std::fmt::Display) -> Self {
        self.message_mut().insert_str(0, &format!("{subject}: "));
        self
    }

    /// The same error, its message followed by the way forward.
    pub fn advising(mut self, advice: &str) -> Self {
        self.message_mut().extend([". ", advice]);
        self
    }

    fn message_mut(&mut self) -> &mut String {
        use Error::*;
        let (InvalidArgument(message)
        | Unsupported(message)
        | OutOfRange(message)
        | OutOfMemory(message)
        | BufferTooSmall(message)
        | ReadOnly(message)
        | CopyRequired(message)
        | NotFound(message)
        | Io(message)
        | BadFile(message)
        | Unavailable(message)
        | WouldBlock(message)
        | TimedOut(message)
        | Device(message)
        | Aborted(message)
        | Internal(message)
        | Mismatch(message)
        | Os { message, .. }) = self;
        message
    }
}

/// Cold, so that the compiler keeps failures out of the way of the paths that succeed.
#[cold]
#[inline(never)]
pub fn message(arguments: std::fmt::Arguments<'_>) -> String {
    arguments.to_string()
}

/// `error!(Unsupported, "rank {rank}")` builds an [`Error`].
macro_rules! error {
    ($variant:ident, $($message:tt)+) => { $crate::error::Error::$variant($crate::error::message(format_args!($($message)+))) };
}

/// Returns an error from the calling function unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $variant:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($variant, $($message)+));
        }
    };
}

pub(crate) use {ensure, error};
