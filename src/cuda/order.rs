//! Lets work on another stream, or the host, see a tensor's values.

use super::abi::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
use super::stream::GpuStream;
use crate::error::{Error, Result, ensure};
use crate::event::{self, Event};
use crate::tensor::{Device, Stream, Tensor, TensorRef};
use crate::threads::{Queue, progress};
use std::time::Duration;

const REPORT_EVERY: Duration = Duration::from_millis(20);

/// Whether work on `stream` runs after the work that fills the tensor, with no more ordering.
pub fn is_ready_on(tensor: &Tensor, stream: Stream) -> bool {
    let own = tensor.memory().stream;
    if !tensor.is_cuda() {
        return own == stream || tensor.device().is_host();
    }
    // CUDA has two names for its legacy default stream, and one name for each thread's own.
    let [own, other] = [own, stream].map(|stream| stream.handle().addr().max(CU_STREAM_LEGACY));
    own == other && own != CU_STREAM_PER_THREAD
}

/// Makes `stream` wait for what is queued on the tensor's.
pub fn order_before(tensor: &Tensor, stream: Stream) -> Result<()> {
    if let Some(place) = tensor.on_device() {
        return place.storage.order_before(stream);
    }
    if is_ready_on(tensor, stream) {
        return Ok(());
    }
    let (device, own) = (tensor.device(), tensor.memory().stream.handle());
    let ordered = || {
        ensure!(tensor.is_cuda(), Unsupported, "Tenport orders only CUDA's streams, and it is on {device}");
        order(device, tensor.memory().stream, stream)
    };
    ordered().map_err(|error| error.context(format_args!("the tensor's stream is {own:p}, not {:p}", stream.handle())))
}

/// A view that is ready on `stream`.
pub fn view_on(tensor: &Tensor, stream: Stream) -> Result<TensorRef> {
    order_before(tensor, stream)?;
    let has_stream = !tensor.device().is_host() && tensor.on_device().is_none();
    Ok(if has_stream { tensor.with_stream(stream) } else { tensor.to_ref() })
}

/// The reverse of [`order_before`]: later uses of the tensor wait for what is queued on `stream`.
pub fn record_stream(tensor: &Tensor, stream: Stream) -> Result<()> {
    match tensor.on_device() {
        _ if tensor.device().is_host() => Ok(()),
        Some(place) => place.storage.record_stream(stream),
        None => order_before(&tensor.with_stream(stream), tensor.memory().stream),
    }
}

/// Makes `then` wait for what is queued on `first`. Both are streams of a CUDA device.
pub fn order(device: Device, first: Stream, then: Stream) -> Result<()> {
    GpuStream::behind(device, first)?.mark()?.hold_back(then)
}

/// Waits for what is queued on a CUDA tensor's stream. The call's progress callback can end the wait.
pub fn wait_for(tensor: &Tensor) -> Result<()> {
    event::check_may_wait()?;
    let end = GpuStream::of(tensor)?.mark_for_sleeper()?;
    if !progress::is_watched() {
        return end.wait();
    }
    // The driver's wait cannot be interrupted, so another thread does it.
    let reached = Event::new();
    let signal = reached.clone();
    Queue::default().push(move || {
        let outcome = end.wait();
        drop(end);
        signal.complete(outcome);
    });
    loop {
        match reached.wait(Some(REPORT_EVERY)) {
            Err(Error::TimedOut(_)) => progress::report(0, 1)?,
            outcome => return outcome,
        }
    }
}

/// Precedes a call's copies. They would wait by themselves, but a queued copy cannot be cancelled, and waiting for it spins.
pub fn wait_while_busy(tensor: &Tensor) -> Result<()> {
    event::check_may_wait()?;
    if GpuStream::of(tensor)?.is_idle()? { Ok(()) } else { wait_for(tensor) }
}
