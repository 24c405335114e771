//! Keeps files out of the page cache while the library writes them. A model would otherwise push all else out, and
//! reusing the same few pages is quicker than finding new ones.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(50);
/// The end of a file that is left alone, since it is still on its way to the disk.
const IN_FLIGHT: u64 = 16 << 20;

/// Runs `write`, and follows the files that it writes in `folder`.
pub fn spared<T>(folder: &Path, write: impl FnOnce() -> T) -> T {
    let (folder, (writing, ended)) = (fs::canonicalize(folder).unwrap_or_default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        // The files are written just as well without it.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                drafts_in(&folder).for_each(|draft| evict(&draft, IN_FLIGHT));
            }
        });
        let _writing = writing;
        write()
    })
}

/// Links to the files that this process has open for writing there. They need not have a name yet.
fn drafts_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let links = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.path());
    links.filter(move |link| {
        link.symlink_metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
            && fs::read_link(link).is_ok_and(|path| path.starts_with(folder) && link.is_file())
    })
}

/// Drops those of a file's pages that are on the disk, but for its last `kept` bytes.
pub fn evict(path: &Path, kept: u64) {
    let Ok(file) = File::open(path) else { return };
    let length = file.metadata().map_or(0, |file| file.len().saturating_sub(kept));
    if length > 0 {
        // SAFETY: the descriptor is open, and this is only advice.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, length as _, libc::POSIX_FADV_DONTNEED) };
    }
}
