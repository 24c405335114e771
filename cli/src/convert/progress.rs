//! Follows files while the library writes them: for the bar on a terminal, and to keep them out of the page cache.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const STYLE: &str = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
const INTERVAL: Duration = Duration::from_millis(50);
/// The end of a file that is left alone, since it is still on its way to the disk.
const IN_FLIGHT: u64 = 16 << 20;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(bytes: u64) -> Self {
        let style = ProgressStyle::with_template(STYLE).expect("a valid template");
        Self(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// Advances by `size` in all, as the file in `workplace` grows while `write` runs.
    pub fn watch<T>(&self, size: u64, workplace: &Path, write: impl FnOnce() -> T) -> T {
        let (writing, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut shown = 0;
                while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let Some((file, written)) = draft_in(workplace) else { continue };
                    if written > IN_FLIGHT {
                        uncache(&file, written - IN_FLIGHT);
                    }
                    let gained = written.clamp(shown, size) - shown;
                    self.0.inc(gained);
                    shown += gained;
                }
                self.0.inc(size - shown);
            });
            let _writing = writing;
            write()
        })
    }
}

fn draft_in(workplace: &Path) -> Option<(File, u64)> {
    let file = File::open(fs::read_dir(workplace).ok()?.next()?.ok()?.path()).ok()?;
    let length = file.metadata().ok()?.len();
    Some((file, length))
}

/// Drops those of the first `length` bytes that are on the disk. A model would otherwise push all else out of the
/// cache, and reusing the same few pages is quicker than finding new ones.
pub fn uncache(file: &File, length: u64) {
    // SAFETY: the descriptor is open, and this is only advice.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, length as _, libc::POSIX_FADV_DONTNEED) };
}
