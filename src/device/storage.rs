//! Allocations as the storage of tensors.

use super::allocation::{Allocation, SharedDownload, Storage};
use super::backend::Pointer;
use super::context::{Context, check_restorable};
use super::download;
use super::job::Request;
use crate::convert::{Destination, Options};
use crate::cuda::{self, OwnedStream};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::event::Event;
use crate::layout::{Arrangement, Desc};
use crate::tensor::{DeviceStorage, Logical, OnDevice, Stream, Tensor, TensorRef};
use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

impl Allocation {
    pub(super) fn tensor(self: &Arc<Self>, logical: Logical, read_only: bool, ready: Arc<Event>) -> TensorRef {
        let storage = Arc::new(Storage { allocation: self.clone(), shared: None });
        Tensor::in_storage(
            self.stored.desc.clone(),
            self.device(),
            read_only,
            OnDevice { storage, bit_offset: 0, logical },
            ready,
        )
    }
}

impl DeviceStorage for Storage {
    fn to_host(&self, tensor: &TensorRef) -> Result<TensorRef> {
        download::to_host(tensor)
    }

    fn to_host_as(&self, tensor: &TensorRef, is_logical: bool) -> Result<TensorRef> {
        let format = if is_logical { Options::logical(tensor.desc()) } else { Options::like(tensor.desc()) };
        download::download(tensor, &format, Destination::Fresh, &Request::default())?.to_host()
    }

    fn is_cuda(&self) -> bool {
        self.allocation.context().backend().in_place().is_some()
    }

    fn as_cuda(&self, tensor: &Tensor) -> Result<Option<TensorRef>> {
        let (allocation, place) = (&self.allocation, tensor.on_device());
        let Some(place) = place.filter(|_| self.is_cuda()) else {
            return Ok(None);
        };
        allocation.context().check_process()?;
        tensor.wait()?;
        let plain = allocation.in_place(tensor.desc(), place.bit_offset, 0).transpose()?;
        plain.map(|plain| plain.view(tensor.desc().clone(), 0, tensor.memory().read_only)).transpose()
    }

    fn record_stream(&self, stream: Stream) -> Result<()> {
        let device = self.allocation.device();
        ensure!(self.is_cuda(), Unsupported, "the context of {device} is not CUDA's own");
        let own = self.allocation.own_stream.get_or_try_init(|| OwnedStream::new(device).map(Box::new))?;
        cuda::order(device, stream, own.get())
    }

    fn order_before(&self, stream: Stream) -> Result<()> {
        self.allocation.context().check_process()?;
        self.allocation.own_stream.get().map_or(Ok(()), |own| cuda::order(self.allocation.device(), own.get(), stream))
    }

    fn shared_by(&self, tensors: &[&Tensor]) -> Option<Arc<dyn DeviceStorage>> {
        let shared = Some(SharedDownload::of(&self.allocation, tensors).filter(|_| self.shared.is_none())?);
        Some(Arc::new(Self { allocation: self.allocation.clone(), shared }))
    }

    fn address(&self) -> Option<*mut u8> {
        let Self { allocation, .. } = self;
        allocation.context().check_process().ok().filter(|()| allocation.made.has_succeeded())?;
        // SAFETY: the buffer is this backend's, and alive.
        unsafe { allocation.context().backend().address(allocation.handle(), &allocation.stored) }
    }

    fn pin(self: Arc<Self>) -> Result<Arc<dyn Any + Send + Sync>> {
        let context = self.allocation.context();
        context.check_process()?;
        // SAFETY: the buffer is this backend's, and a tuple drops the pin before the allocation.
        let pin = unsafe { context.backend().pin(self.allocation.handle()) }?;
        Ok(Arc::new((pin, self)))
    }
}

impl Context {
    /// A device tensor over a runtime's own buffer. `owner` is called only on success.
    ///
    /// # Safety
    /// `buffer` is one of the backend's, holds what `given` says, and lives as long as the owner.
    pub unsafe fn wrap<T: Send + Sync + 'static>(
        self: &Arc<Self>,
        buffer: Pointer,
        given: Option<(Desc, i32)>,
        read_only: bool,
        logical_dtype: Option<DType>,
        ready: Option<&Arc<Event>>,
        owner: impl FnOnce() -> T,
    ) -> Result<TensorRef> {
        self.check_process()?;
        // SAFETY: the caller's promise.
        let (stored, device_id) = unsafe { self.backend().describe(buffer, given) }?;
        let desc = &stored.desc;
        let (index, mut logical) = (self.index_of(device_id)?, Logical::of(desc));
        if let Some(dtype) = logical_dtype.filter(|&dtype| dtype != desc.dtype()) {
            check_restorable(desc, dtype)?;
            logical = Logical { element: dtype.decoded().into(), arrangement: Arrangement::RowMajor };
        }
        // SAFETY: as above.
        let (buffer, filled) = unsafe { self.backend().adopt(buffer, Box::new(owner()), ready.is_some()) };
        let allocation = Allocation::new(self, index, stored);
        allocation.set_buffer(buffer);
        Ok(allocation.tensor(logical, read_only, Event::all(ready.into_iter().chain(&filled))))
    }
}

/// A device tensor's buffer as soon as there is one, whether or not its contents have arrived.
pub fn wait_buffer(tensor: &Tensor, timeout: Option<Duration>) -> Result<Pointer> {
    Allocation::usable(tensor)?;
    let view = || error!(InvalidArgument, "the tensor is a view; only a whole device tensor has a buffer");
    let allocation = Allocation::of_whole(tensor).ok_or_else(view)?;
    allocation.made.wait(timeout)?;
    tensor.ready().outcome().unwrap_or(Ok(())).map(|()| allocation.handle())
}
