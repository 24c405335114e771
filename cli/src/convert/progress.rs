//! A bar on standard error, if that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fs;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const STYLE: &str = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(bytes: u64) -> Self {
        let style = ProgressStyle::with_template(STYLE).expect("a valid template");
        Self(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    /// Advances by `size` in all, as the files in `workplace` grow while `write` runs.
    pub fn watch<T>(&self, size: u64, workplace: &Path, write: impl FnOnce() -> T) -> T {
        if self.0.is_hidden() {
            return write();
        }
        let (writing, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut shown = 0;
                while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let files = fs::read_dir(workplace).into_iter().flatten().flatten();
                    let written: u64 = files.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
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
