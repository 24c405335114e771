//! The library's one error type. Each variant but `Os` is one status code of the C ABI.

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! errors {
    ($($variant:ident),+) => {
        /// A message names the argument, its value and what would have been accepted.
        #[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
        pub enum Error {
            $(#[error("{0}")] $variant(String),)+
            /// A failed system call. Its status follows from `errno`.
            #[error("{message}")]
            Os { errno: i32, message: String },
        }

        impl Error {
            fn message_mut(&mut self) -> &mut String {
                let ($(Self::$variant(message))|+ | Self::Os { message, .. }) = self;
                message
            }
        }
    };
}

errors! {
    InvalidArgument, Unsupported, OutOfRange, OutOfMemory, BufferTooSmall, ReadOnly, CopyRequired, NotFound, Io, BadFile,
    Unavailable, WouldBlock, TimedOut, Device, Aborted, Internal, Mismatch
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
