//! CUDA's streams and events.

use super::abi::*;
use super::driver::{Gpu, call};
use super::memory::release_later;
use crate::error::Result;
use crate::tensor::{Device, Stream, Tensor};
use std::ffi::c_uint;
use std::ptr;

/// A stream with its device.
#[derive(Clone, Copy)]
pub(super) struct GpuStream {
    pub gpu: Gpu,
    pub handle: CUstream,
}

impl GpuStream {
    /// What is queued here runs after the work that is on `stream`. The per-thread default stream is another one in
    /// each thread, so the legacy stream stands in for it: that waits for them all.
    pub fn behind(device: Device, stream: Stream) -> Result<Self> {
        let handle = match stream.handle() {
            own if own.addr() <= CU_STREAM_PER_THREAD => ptr::without_provenance_mut(CU_STREAM_LEGACY),
            own => own,
        };
        Ok(Self { gpu: Gpu::of(device)?, handle })
    }

    pub fn of(tensor: &Tensor) -> Result<Self> {
        Self::behind(tensor.device(), tensor.memory().stream)
    }

    pub fn is_idle(self) -> Result<bool> {
        let mut is_idle = true;
        // SAFETY: a tensor's stream is alive.
        let asked =
            self.gpu.call("cuStreamQuery", |functions| match unsafe { (functions.cuStreamQuery)(self.handle) } {
                CUDA_ERROR_NOT_READY => {
                    is_idle = false;
                    CUDA_SUCCESS
                }
                result => result,
            });
        asked.map(|()| is_idle)
    }

    /// An event that happens when all that is queued now has run. Waiting for it spins, which suits a copy.
    pub fn mark(self) -> Result<Marker> {
        self.mark_with(CU_EVENT_DISABLE_TIMING)
    }

    /// The same for work of any length: waiting for it sleeps.
    pub fn mark_for_sleeper(self) -> Result<Marker> {
        self.mark_with(CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC)
    }

    fn mark_with(self, flags: c_uint) -> Result<Marker> {
        let mut marker = Marker { gpu: self.gpu, event: ptr::null_mut() };
        // SAFETY: the event is new, and a tensor's stream is alive.
        unsafe {
            call!(self.gpu, cuEventCreate(&mut marker.event, flags))?;
            call!(self.gpu, cuEventRecord(marker.event, self.handle))?;
        }
        Ok(marker)
    }
}

pub(super) struct Marker {
    gpu: Gpu,
    event: CUevent,
}

// SAFETY: any thread may use an event, and each call brings the event's context.
unsafe impl Send for Marker {}

impl Marker {
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { call!(self.gpu, cuEventSynchronize(self.event)) }
    }

    /// What is queued on `stream` from now on runs after the event. The host does not wait.
    pub fn hold_back(&self, stream: Stream) -> Result<()> {
        // SAFETY: the event is alive, and so is a stream that a caller names.
        unsafe { call!(self.gpu, cuStreamWaitEvent(stream.handle(), self.event, 0)) }
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !self.event.is_null() {
            // SAFETY: it is ours. The driver keeps it for the streams that still wait for it.
            _ = unsafe { call!(self.gpu, cuEventDestroy_v2(self.event)) };
        }
    }
}

/// A stream of the library's, which does not wait for the default stream.
pub struct OwnedStream {
    gpu: Gpu,
    stream: Stream,
}

impl OwnedStream {
    pub fn new(device: Device) -> Result<Self> {
        let (gpu, mut handle) = (Gpu::of(device)?, ptr::null_mut());
        // SAFETY: the call follows `cuda.h`.
        let made = unsafe { call!(gpu, cuStreamCreate(&mut handle, CU_STREAM_NON_BLOCKING)) };
        let owned = Self { gpu, stream: Stream::new(handle) };
        made.map(|()| owned)
    }

    pub fn get(&self) -> Stream {
        self.stream
    }

    /// Drops `held` on another thread, once all that is queued here has run.
    pub fn release_after(&self, held: impl Send + 'static) {
        let end = GpuStream { gpu: self.gpu, handle: self.stream.handle() }.mark_for_sleeper();
        release_later(move || drop((end.and_then(|end| end.wait()), held)));
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        if self.stream != Stream::DEFAULT {
            // SAFETY: it is ours.
            _ = unsafe { call!(self.gpu, cuStreamDestroy_v2(self.stream.handle())) };
        }
    }
}
