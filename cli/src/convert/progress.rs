//! The bar on a terminal, which moves as the library reports.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tenport::Executor;

const STYLE: &str = "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";

pub fn bar(activity: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(STYLE).expect("a valid template");
    ProgressBar::new(bytes).with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}

/// Runs a task that stands for `bytes` of the bar.
pub fn track(bar: &ProgressBar, bytes: u64, task: impl FnOnce() -> Result<()>) -> Result<()> {
    if bar.is_hidden() {
        return task();
    }
    let (bar, shown) = (bar.clone(), Arc::new(AtomicU64::new(0)));
    // Each pass of the task starts again from 0, but the bar never goes back.
    let advance = move |fraction: f64| {
        let done = (fraction * bytes as f64) as u64;
        bar.inc(done.saturating_sub(shown.fetch_max(done, Relaxed)));
        Ok(())
    };
    advance(0.0)?;
    Executor { progress: Some(Box::new(advance.clone())), ..Executor::default() }.during(task)??;
    Ok(advance(1.0)?)
}
