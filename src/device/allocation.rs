//! What a device tensor and its views hold on to.

use super::backend::{DeviceBuffer, Part, Pointer};
use super::context::Context;
use super::format::Stored;
use crate::cuda::OwnedStream;
use crate::error::{Result, error};
use crate::event::{Event, lock};
use crate::layout::Desc;
use crate::tensor::{Device, Memory, Owner, Tensor, TensorRef};
use once_cell::race::OnceBox;
use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

/// One buffer of a context.
pub struct Allocation {
    /// Empty until the backend has been asked. It comes before `context`, which must outlive it.
    buffer: OnceLock<DeviceBuffer>,
    /// Completes once there is a buffer, or there never will be.
    pub(super) made: Arc<Event>,
    pub(super) stored: Stored,
    pub(super) index: usize,
    /// Made when a consumer's work on the buffer is recorded, and waits for it. Transfers of the buffer then go here, so
    /// that the backend's own streams wait for no kernel.
    pub(super) own_stream: OnceBox<OwnedStream>,
    context: Arc<Context>,
}

/// A tensor's way to its allocation.
pub(super) struct Storage {
    pub allocation: Arc<Allocation>,
    /// Set for tensors that one call reads together.
    pub shared: Option<SharedDownload>,
}

impl Storage {
    pub fn of(tensor: &Tensor) -> Option<&Self> {
        (&*tensor.on_device()?.storage as &dyn Any).downcast_ref()
    }
}

impl Allocation {
    pub(super) fn new(context: &Arc<Context>, index: usize, stored: Stored) -> Arc<Self> {
        let (buffer, own_stream) = Default::default();
        Arc::new(Self { buffer, made: Event::new(), stored, index, own_stream, context: context.clone() })
    }

    /// `None` unless the tensor is in a context.
    pub fn of(tensor: &Tensor) -> Option<&Arc<Self>> {
        Storage::of(tensor).map(|storage| &storage.allocation)
    }

    /// The same, but `None` for a view that is not the whole buffer as it was made.
    pub fn of_whole(tensor: &Tensor) -> Option<&Arc<Self>> {
        let at_start = tensor.on_device()?.bit_offset == 0;
        Self::of(tensor).filter(|allocation| at_start && allocation.stored.desc == *tensor.desc())
    }

    /// The same as [`Self::of`], for a tensor that a transfer must be able to use.
    pub(super) fn usable(tensor: &Tensor) -> Result<&Arc<Self>> {
        let no_context = || error!(InvalidArgument, "the tensor is on {}, but in no device context", tensor.device());
        let allocation = Self::of(tensor).ok_or_else(no_context)?;
        allocation.context.check_process().map(|()| allocation)
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub(super) fn device(&self) -> Device {
        self.context.device(self.index)
    }

    /// The backend's handle, once [`Self::made`] has succeeded.
    pub fn handle(&self) -> Pointer {
        self.buffer.get().map_or(Pointer::NULL, |buffer| buffer.handle)
    }

    pub(super) fn set_buffer(&self, buffer: DeviceBuffer) {
        assert!(self.buffer.set(buffer).is_ok(), "an allocation gets one buffer");
        self.made.complete(Ok(()));
    }

    /// Whether the backend may move the buffer's bytes on its own streams.
    pub(super) fn is_unused_by_kernels(&self) -> bool {
        self.own_stream.get().is_none()
    }

    /// A plain CUDA tensor over the buffer, which exists. `None` unless the engine can work there.
    pub(super) fn in_place(self: &Arc<Self>, desc: &Desc, bit_offset: u64, hint: i32) -> Option<Result<TensorRef>> {
        let (device, backend) = (self.device(), self.context.backend().in_place()?);
        let stream = self.own_stream.get().map_or_else(|| backend.stream(device, hint), |own| Ok(own.get()));
        let memory = |stream| Memory { data: self.handle().get(), bit_offset, device, read_only: false, stream };
        // SAFETY: it is no host memory, and the owner keeps it.
        Some(stream.and_then(|it| unsafe { Tensor::wrap(desc.clone(), memory(it), || Owner::Shared(self.clone())) }))
    }

    /// The whole buffer as the backend reads and writes it in host memory.
    pub(super) fn host_form(&self) -> Result<Desc> {
        self.context.repacked(&self.stored.untiled()?, true)
    }

    /// What to download to get these bytes.
    pub(super) fn part_for(&self, bytes: Range<usize>) -> Part {
        let is_less = bytes.len() < self.stored.desc.byte_size();
        let reads_parts = || !self.stored.has_device_tiles() && self.context.reads_parts(&self.stored.desc);
        (bytes.is_empty() || (is_less && reads_parts())).then_some(bytes)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // In a forked child, the backend's locks may be held by threads that are gone.
        if self.context.origin.is_inherited() {
            std::mem::forget(self.buffer.take());
        } else if let Some(own) = self.own_stream.get() {
            own.release_after((self.buffer.take(), self.context.clone()));
        }
    }
}

/// The bytes of its buffer that a device tensor reaches.
pub(super) fn reach(tensor: &Tensor) -> Range<usize> {
    let bit_offset = tensor.on_device().map_or(0, |place| place.bit_offset);
    let (low, len) = tensor.desc().byte_range((bit_offset % 8) as u8);
    let start = ((bit_offset / 8) as usize).wrapping_add_signed(low);
    start..start + len
}

/// Host memory for a part of a buffer, and the event which says that it is filled.
pub(super) type Mirror = (TensorRef, Arc<Event>);

/// One download that several tensors of a buffer are read from.
pub(super) struct SharedDownload {
    pub part: Part,
    /// The readers yet to come, and the mirror that is kept for them.
    state: Mutex<(usize, Option<Mirror>)>,
}

impl SharedDownload {
    /// `None` if downloading each tensor by itself moves no more bytes.
    pub fn of(allocation: &Allocation, tensors: &[&Tensor]) -> Option<Self> {
        let reaches: Vec<_> = tensors.iter().map(|tensor| reach(tensor)).filter(|bytes| !bytes.is_empty()).collect();
        let all = reaches.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
        let cost = |bytes: &Range<usize>| {
            allocation.part_for(bytes.clone()).map_or(allocation.stored.desc.byte_size(), |part| part.len()) as u128
        };
        let saves = allocation.context.backend().in_place().is_none() && cost(&all) < reaches.iter().map(cost).sum();
        saves.then(|| Self { part: allocation.part_for(all), state: Mutex::new((tensors.len(), None)) })
    }

    /// The mirror, and whether the caller is the one to fill it. It is let go after the last reader, so that a call
    /// which goes through many buffers does not keep them all.
    pub fn join(&self, allocate: impl FnOnce() -> Result<TensorRef>) -> Result<(Mirror, bool)> {
        let (readers, kept) = &mut *lock(&self.state);
        let (mirror, is_first) = match kept.take() {
            Some(mirror) => (mirror, false),
            None => ((allocate()?, Event::new()), true),
        };
        *readers = readers.saturating_sub(1);
        *kept = (*readers > 0).then(|| mirror.clone());
        Ok((mirror, is_first))
    }
}
