//! Lets work on another stream, or the host, see a tensor's values.

use super::abi::{CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
use super::stream::GpuStream;
use crate::error::{Result, ensure};
use crate::event;
use crate::tensor::{Stream, Tensor, TensorRef};

/// Whether work on `stream` runs after the work that fills the tensor, with no more ordering.
pub fn is_ready_on(tensor: &Tensor, stream: Stream) -> bool {
    let own = tensor.memory().stream;
    if !tensor.is_cuda() {
        return own == stream || tensor.device().is_host() || tensor.on_device().is_some();
    }
    // CUDA has two names for its legacy default stream, and one name for each thread's own.
    let [own, other] = [own, stream].map(|stream| stream.handle().addr().max(CU_STREAM_LEGACY));
    own == other && own != CU_STREAM_PER_THREAD
}

/// Makes `stream` wait for what is queued on the tensor's.
pub fn order_before(tensor: &Tensor, stream: Stream) -> Result<()> {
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

/// Waits for what is queued on a CUDA tensor's stream.
pub fn wait_for(tensor: &Tensor) -> Result<()> {
    event::check_may_wait()?;
    GpuStream::of(tensor)?.mark()?.wait()
}
