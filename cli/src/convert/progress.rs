//! Follows files while the library writes them: for the bar on a terminal, and to keep them out of the page cache.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const STYLE: &str = "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
const INTERVAL: Duration = Duration::from_millis(50);
/// The end of a file that is left alone, since it is still on its way to the disk.
const IN_FLIGHT: u64 = 16 << 20;

pub fn bar(activity: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(STYLE).expect("a valid template");
    ProgressBar::new(bytes).with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}

/// Runs `write`, which reports each file that it has finished in `folder`, and the bytes that it stands for.
pub fn watch<T>(folder: &Path, bytes: u64, write: impl FnOnce(&(dyn Fn(&Path, u64) + Sync)) -> T) -> T {
    let (bar, finished) = (&bar("writing", bytes), &AtomicU64::new(0));
    let (folder, (writing, ended)) = (fs::canonicalize(folder).unwrap_or_default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        // The files are written just as well without it.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let mut written = finished.load(Relaxed);
                for (file, length) in drafts_in(&folder) {
                    if length > IN_FLIGHT {
                        uncache(&file, length - IN_FLIGHT);
                    }
                    written += length;
                }
                bar.set_position(written.clamp(bar.position(), bytes));
            }
        });
        bar.tick();
        let _writing = writing;
        write(&|path, size| {
            let _ = File::open(path).map(|file| uncache(&file, size));
            finished.fetch_add(size, Relaxed);
        })
    })
}

/// The files that this process has open for writing there, and their lengths. They need not have a name yet.
fn drafts_in(folder: &Path) -> impl Iterator<Item = (File, u64)> {
    let is_draft = move |link: &Path| {
        link.symlink_metadata().is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
            && fs::read_link(link).is_ok_and(|path| path.starts_with(folder) && link.is_file())
    };
    let links = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.path());
    links.filter(move |link| is_draft(link)).filter_map(|link| {
        let file = File::open(link).ok()?;
        let length = file.metadata().ok()?.len();
        Some((file, length))
    })
}

/// Drops those of the first `length` bytes that are on the disk. A model would otherwise push all else out of the
/// cache, and reusing the same few pages is quicker than finding new ones.
fn uncache(file: &File, length: u64) {
    // SAFETY: the descriptor is open, and this is only advice.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, length as _, libc::POSIX_FADV_DONTNEED) };
}
