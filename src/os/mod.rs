//! Every call of the operating system that `std` does not make portable.
//!
//! `system` is `posix` or `windows`, which have the same functions. `extras` is what only Linux can do, or a stand-in.
//! `images` finds the loaded programs and libraries. The other files are the same everywhere, and use those three.
//! TENPORT_PLAIN_POSIX=1 builds for Linux without its extras, which runs there the code that macOS runs.

pub mod atomic;
pub mod copies;
mod draft;
pub mod huge_pages;
pub mod mapping;
#[cfg(any(windows, test))]
mod pattern;

#[cfg(unix)]
mod posix;
#[cfg(windows)]
mod windows;
#[cfg(unix)]
use posix as system;
#[cfg(windows)]
use windows as system;

#[cfg(linux_extras)]
mod linux;
#[cfg(not(linux_extras))]
mod no_extras;
#[cfg(linux_extras)]
use linux as extras;
#[cfg(not(linux_extras))]
use no_extras as extras;

#[cfg(all(unix, not(target_os = "macos")))]
mod elf;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(all(unix, not(target_os = "macos")))]
use elf as images;
#[cfg(target_os = "macos")]
use macos as images;
#[cfg(windows)]
use windows::images;

pub use draft::Draft;
pub use extras::Pagemap;
pub use libc::{EEXIST, EISDIR, ELOOP, ENOENT, ENOMEM};
pub use system::{file, matches_shell_pattern, path_of, process};

use crate::error::Error;

impl From<std::io::Error> for Error {
    #[cold]
    fn from(error: std::io::Error) -> Self {
        match system::errno_of(&error) {
            Some(errno) => Self::Os { errno, message: error.to_string() },
            None => Self::Io(error.to_string()),
        }
    }
}
