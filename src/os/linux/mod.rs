//! What Linux has beyond POSIX. `no_extras.rs` stands in for it elsewhere.

mod pagemap;

pub use pagemap::Pagemap;

use super::posix::{call, until_done};
use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Of a file's private mapping.
pub const TRUNCATION_DROPS_WRITTEN_PAGES: bool = true;

/// The bytes are whole huge pages.
pub fn advise_huge_pages(start: *mut u8, len: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE) };
}

/// Copies in one pass, and fails at a lost page. `None` in the emulators and sandboxes that lack the call.
///
/// # Safety
/// Both ranges are mapped, and `to` may be written.
pub unsafe fn copy_in_kernel(from: *const u8, to: *mut u8, len: usize) -> Option<io::Result<()>> {
    let part = |start: *const u8, done, len| libc::iovec { iov_base: start.wrapping_add(done) as _, iov_len: len };
    // SAFETY: the caller's promise.
    let outcome = until_done(len, |done, next| unsafe {
        let thread = libc::syscall(libc::SYS_gettid) as _;
        libc::process_vm_readv(thread, &part(to, done, next), 1, &part(from, done, next), 1, 0)
    });
    let is_lacking = |error: &io::Error| matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM));
    (!outcome.as_ref().is_err_and(is_lacking)).then_some(outcome)
}

/// How many mappings of any kind the process has, and may have.
pub fn count_and_limit() -> Option<(usize, usize)> {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n');
    Some((lines.map_while(|line| line.ok()).count(), limit))
}

pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// Sends written bytes on to the disk. This is only a hint: a sync reports what fails.
pub fn start_writeback(file: &File, start: usize, len: usize) {
    // SAFETY: the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

/// A new file that has no name until [`give_name`], if the file system can do that.
pub fn create_unnamed(folder: &Path) -> Option<File> {
    let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder).ok()?;
    fs::exists(link_to(&file)).ok()?.then_some(file)
}

pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
    let (from, to, here) = (CString::new(link_to(file))?, c_path(path)?, libc::AT_FDCWD);
    // SAFETY: both are C strings.
    call(|| unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) }).map(drop)
}

fn link_to(file: &File) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}

/// Without its list, a file's group would get the permissions of all whom the list names.
pub fn copy_access_list(path: &Path, to: &File) -> io::Result<()> {
    const MAX_BYTES: usize = 64 << 10;
    let (name, from, mut room) = (c"system.posix_acl_access".as_ptr(), c_path(path)?, Vec::with_capacity(MAX_BYTES));
    let list: *mut u8 = room.as_mut_ptr();
    // SAFETY: both names are C strings, and the list has this room.
    unsafe {
        match call(|| libc::getxattr(from.as_ptr(), name, list.cast(), MAX_BYTES)) {
            Ok(len) => _ = call(|| libc::fsetxattr(to.as_raw_fd(), name, list.cast(), len, 0))?,
            // The new file may have inherited one from the folder.
            Err(_) => _ = libc::fremovexattr(to.as_raw_fd(), name),
        }
    }
    Ok(())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}
