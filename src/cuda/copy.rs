//! Copies between the host and a CUDA tensor. Each is queued on the tensor's own stream, so it waits for no other.

use super::abi::*;
use super::driver::{Gpu, call};
use super::memory::{Pinned, is_pinned};
use super::order::{wait_for, wait_while_busy};
use super::stream::{GpuStream, Marker};
use crate::error::Result;
use crate::event;
use crate::layout::Runs;
use crate::tensor::Tensor;
use std::mem;

/// The widest pitch that a device takes in a copy of rows.
const MAX_PITCH: usize = i32::MAX as usize;

/// Queued copies. Dropping this waits for them, so no memory is given back while they use it, even after a failure.
struct Queued {
    stream: GpuStream,
    end: Option<Marker>,
}

impl Queued {
    fn start(tensor: &Tensor, queue: impl FnOnce(GpuStream) -> Result<()>) -> Result<Self> {
        event::check_may_wait()?;
        let mut queued = Self { stream: GpuStream::of(tensor)?, end: None };
        queue(queued.stream)?;
        queued.end = Some(queued.stream.mark()?);
        Ok(queued)
    }

    fn wait(mut self) -> Result<()> {
        self.end.take().map_or(Ok(()), |end| end.wait())?;
        mem::forget(self);
        Ok(())
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        // SAFETY: a tensor's stream is alive. If this fails too, the device has stopped for good.
        _ = unsafe { call!(self.stream.gpu, cuStreamSynchronize(self.stream.handle)) };
    }
}

/// A copy, and the staging buffer that it uses.
pub struct InFlight {
    /// It comes first, and so is waited for before the buffer is dropped.
    queued: Queued,
    buffer: Pinned,
}

impl InFlight {
    pub fn wait(self) -> Result<Pinned> {
        self.queued.wait().map(|()| self.buffer)
    }
}

#[derive(Clone, Copy)]
enum Direction {
    ToHost,
    ToDevice,
}

/// Starts copying the runs of a CUDA tensor into a buffer, where they adjoin.
///
/// # Safety
/// The runs are the tensor's, whose memory outlives the copy.
pub unsafe fn download(tensor: &Tensor, runs: &Runs) -> Result<InFlight> {
    let buffer = Pinned::new(tensor.device(), runs.size())?;
    // SAFETY: the caller's promise, and the buffer holds the runs.
    let queue = |stream| unsafe { queue_runs(stream, Direction::ToHost, tensor, runs, buffer.as_ptr()) };
    Ok(InFlight { queued: Queued::start(tensor, queue)?, buffer })
}

/// The reverse of [`download`].
///
/// # Safety
/// The same, and the buffer holds the runs.
pub unsafe fn upload(tensor: &Tensor, runs: &Runs, buffer: Pinned) -> Result<InFlight> {
    // SAFETY: the caller's promise.
    let queue = |stream| unsafe { queue_runs(stream, Direction::ToDevice, tensor, runs, buffer.as_ptr()) };
    Ok(InFlight { queued: Queued::start(tensor, queue)?, buffer })
}

/// Copies all stored bytes and waits, if a device can reach both tensors. False if one needs a staging buffer.
///
/// # Safety
/// They lie apart and have the same size, which is not 0. One is a CUDA tensor, and the other is ready and in no file.
pub unsafe fn copy_directly(from: &Tensor, to: &Tensor) -> Result<bool> {
    let (source, result, len) = (from.stored_range().start, to.stored_range().start, from.byte_size());
    // SAFETY: the caller's promise, and both outlive the wait.
    let queued = unsafe {
        match (from.is_cuda(), to.is_cuda()) {
            (true, true) => {
                // Its stream may still be reading the old values.
                wait_for(to).and_then(|()| wait_while_busy(from))?;
                let (context, [source, result]) = (Gpu::of(to.device())?.context(), [source, result].map(address));
                Queued::start(from, |GpuStream { gpu, handle }| match gpu.context() {
                    own if own == context => call!(gpu, cuMemcpyDtoDAsync_v2(result, source, len, handle)),
                    own => call!(gpu, cuMemcpyPeerAsync(result, context, source, own, len, handle)),
                })
            }
            (true, false) if is_pinned(Gpu::of(from.device())?, to) => {
                wait_while_busy(from)?;
                Queued::start(from, |stream| queue_run(stream, Direction::ToHost, source, result, len))
            }
            (false, true) if is_pinned(Gpu::of(to.device())?, from) => {
                wait_while_busy(to)?;
                Queued::start(to, |stream| queue_run(stream, Direction::ToDevice, result, source, len))
            }
            _ => return Ok(false),
        }
    };
    queued?.wait().map(|()| true)
}

fn address(device: *mut u8) -> CUdeviceptr {
    device.addr() as CUdeviceptr
}

unsafe fn queue_run(stream: GpuStream, way: Direction, device: *mut u8, host: *mut u8, len: usize) -> Result<()> {
    let GpuStream { gpu, handle } = stream;
    // SAFETY: the caller vouches for both addresses.
    unsafe {
        match way {
            Direction::ToHost => call!(gpu, cuMemcpyDtoHAsync_v2(host.cast(), address(device), len, handle)),
            Direction::ToDevice => call!(gpu, cuMemcpyHtoDAsync_v2(address(device), host.cast(), len, handle)),
        }
    }
}

/// One call takes all runs along a step, as the rows of a matrix. The step with the most runs makes the fewest calls.
unsafe fn queue_runs(stream: GpuStream, way: Direction, tensor: &Tensor, runs: &Runs, host: *mut u8) -> Result<()> {
    let (mut rows, mut device_pitch, mut runs_apart, mut inner_runs) = (1, 0, 1, 1);
    for &(count, distance) in &runs.steps {
        if count > rows && (runs.len..=MAX_PITCH).contains(&distance) {
            (rows, device_pitch, runs_apart) = (count, distance, inner_runs);
        }
        inner_runs *= count;
    }
    (0..runs.count() / rows).try_for_each(|matrix| {
        let first = matrix / runs_apart * runs_apart * rows + matrix % runs_apart;
        let device = tensor.stored_range().start.wrapping_add(runs.start_of(first));
        let (host, host_pitch) = (host.wrapping_add(first * runs.pitch), runs_apart * runs.pitch);
        if rows == 1 {
            // SAFETY: the run lies in the tensor, and has its place in the buffer.
            return unsafe { queue_run(stream, way, device, host, runs.len) };
        }
        let mut copy = CUDA_MEMCPY2D { WidthInBytes: runs.len, Height: rows, ..Default::default() };
        let on_device = (CU_MEMORYTYPE_UNIFIED, address(device), device_pitch);
        match way {
            Direction::ToHost => {
                (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = on_device;
                (copy.dstMemoryType, copy.dstHost, copy.dstPitch) = (CU_MEMORYTYPE_HOST, host.cast(), host_pitch);
            }
            Direction::ToDevice => {
                (copy.srcMemoryType, copy.srcHost, copy.srcPitch) = (CU_MEMORYTYPE_HOST, host.cast(), host_pitch);
                (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = on_device;
            }
        }
        // SAFETY: as above, for each of the rows.
        unsafe { call!(stream.gpu, cuMemcpy2DAsync_v2(&copy, stream.handle)) }
    })
}
