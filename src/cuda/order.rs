//! Lets work on another stream, or the host, see a tensor's values.

use super::abi::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
use super::driver::Gpu;
use super::stream::{GpuStream, Marker};
use crate::error::{Result, ensure};
use crate::event::{self, lock};
use crate::tensor::{Device, Stream, Tensor, TensorRef};
use std::sync::Mutex;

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
    let order = || {
        ensure!(tensor.is_cuda(), Unsupported, "Tenport orders only CUDA's streams, and it is on {device}");
        GpuStream::of(tensor)?.mark()?.hold_back(stream)
    };
    order().map_err(|error| error.context(format_args!("the tensor's stream is {own:p}, not {:p}", stream.handle())))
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

/// The end of the work that consumers have queued on a buffer which has no stream of its own.
#[derive(Default)]
pub struct LastUse(Mutex<Option<Marker>>);

impl LastUse {
    pub fn extend(&self, device: Device, stream: Stream) -> Result<()> {
        let (gpu, mut last) = (Gpu::of(device)?, lock(&self.0));
        last.as_ref().map_or(Ok(()), |earlier| earlier.hold_back(stream))?;
        *last = Some(GpuStream { gpu, handle: stream.handle() }.mark()?);
        Ok(())
    }

    pub fn hold_back(&self, stream: impl FnOnce() -> Result<Stream>) -> Result<()> {
        lock(&self.0).as_ref().map_or(Ok(()), |end| end.hold_back(stream()?))
    }
}

/// Waits for what is queued on a CUDA tensor's stream.
pub fn wait_for(tensor: &Tensor) -> Result<()> {
    event::check_may_wait()?;
    GpuStream::of(tensor)?.mark()?.wait()
}
