//! Tensors that a transfer fills, and tensors in a device context's buffers.

use super::{Device, Logical, Memory, OnDevice, Owner, Tensor, TensorRef};
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::event::Event;
use crate::feature;
use crate::layout::{Desc, Element};
use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;

impl Tensor {
    pub fn in_storage(desc: Desc, device: Device, read_only: bool, place: OnDevice, ready: Arc<Event>) -> TensorRef {
        let bit_offset = if device.has_addresses() { place.bit_offset % 8 } else { place.bit_offset };
        let memory = Memory { bit_offset, device, read_only, ..Memory::host(ptr::null_mut()) };
        Self::new(desc, memory, Owner::Device(Box::new(place)), Some(ready))
    }

    /// Stand-ins for tensors that one call is about to read, once each. Views of one buffer then download it once.
    pub fn sharing_downloads<'a>(tensors: impl IntoIterator<Item = &'a TensorRef>) -> Vec<TensorRef> {
        let tensors: Vec<_> = tensors.into_iter().collect();
        let (mut stand_ins, mut by_buffer) = (Vec::new(), HashMap::<*const (), Vec<_>>::new());
        for (index, &tensor) in tensors.iter().enumerate() {
            stand_ins.push(tensor.clone());
            if let Some(place) = tensor.on_device() {
                by_buffer.entry(Arc::as_ptr(&place.storage).cast()).or_default().push((index, place));
            }
        }
        for places in by_buffer.into_values() {
            let readers: Vec<_> = places.iter().map(|&(index, _)| &**tensors[index]).collect();
            let Some(storage) = places[0].1.storage.shared_by(&readers) else { continue };
            for ((index, place), Self { desc, memory, ready, .. }) in places.into_iter().zip(readers) {
                let owner = Owner::Device(Box::new(OnDevice { storage: storage.clone(), ..place.clone() }));
                stand_ins[index] = Self::new(desc.clone(), *memory, owner, ready.clone());
            }
        }
        stand_ins
    }

    /// This host tensor, for readers who must wait until `ready` says that it is filled.
    pub fn awaiting(&self, ready: Arc<Event>) -> TensorRef {
        Self::new(self.desc.clone(), self.memory, Owner::Base(self.to_ref()), Some(ready))
    }

    /// This host tensor, for a transfer that waits for it by other means.
    pub fn unguarded(&self) -> Result<TensorRef> {
        self.check_stored()?;
        self.check_host_memory()?;
        Ok(Self::new(self.desc.clone(), self.memory, Owner::Base(self.to_ref()), None))
    }

    #[inline]
    pub fn on_device(&self) -> Option<&OnDevice> {
        match &self.owner {
            Owner::Device(place) if feature::DEVICES.is_built => Some(place),
            _ => None,
        }
    }

    /// Whether it is CUDA memory in no context's buffer, which the engine reads and writes on its stream.
    #[inline]
    pub fn is_cuda(&self) -> bool {
        self.memory.device.is_cuda() && self.on_device().is_none()
    }

    /// Whether it is such a tensor, or lies in a buffer of the CUDA backend.
    #[inline]
    pub fn has_cuda_memory(&self) -> bool {
        self.memory.device.is_cuda() && self.on_device().is_none_or(|place| place.storage.is_cuda())
    }

    /// A tensor of the first kind over this one's stored elements, if there is one. It waits for a context's transfer.
    pub fn as_cuda(&self) -> Result<Option<TensorRef>> {
        match self.on_device() {
            Some(place) => place.storage.as_cuda(self),
            None => Ok(self.is_cuda().then(|| self.to_ref())),
        }
    }

    /// Whether the memory is ready, and lies in no file and in no context's buffer.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.ready.is_none() && matches!(self.base().owner, Owner::Borrowed | Owner::Buffer(_) | Owner::Foreign(_))
    }

    pub fn ready(&self) -> &Arc<Event> {
        self.ready.as_ref().unwrap_or_else(|| Event::succeeded())
    }

    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.ready.as_ref().map_or(Ok(()), |ready| ready.wait(None))
    }

    pub fn logical(&self) -> Logical {
        self.on_device().map_or_else(|| Logical::of(&self.desc), |place| place.logical)
    }

    /// The dtype that reading gives by default.
    pub fn logical_dtype(&self) -> DType {
        self.logical().element.dtype().decoded()
    }

    /// The description of what [`Self::to_host`] gives, without touching data.
    pub fn host_desc(&self) -> Result<Desc> {
        let (stored, logical) = (&self.desc, self.logical());
        if stored.dtype().decoded() != self.logical_dtype() {
            logical.desc(stored.shape())
        } else if self.on_device().is_none() || !stored.is_strided() {
            Ok(stored.clone())
        } else {
            let dtype = stored.element_of_copy(stored.shape()).dtype();
            Desc::row_major(Element::new(dtype, logical.element.is_padded()), stored.shape())
        }
    }

    /// Where the data is, or `None` if it is not ready or its backend does not say.
    #[inline(always)]
    pub fn located(&self) -> Option<Memory> {
        if self.ready.as_ref().is_some_and(|ready| !ready.has_succeeded()) {
            return None;
        }
        let Some(place) = self.on_device() else { return Some(self.memory) };
        let skipped = (place.bit_offset - self.memory.bit_offset) / 8;
        Some(Memory { data: place.storage.address()?.wrapping_add(skipped as usize), ..self.memory })
    }

    /// Where a ready tensor's data is, for another library to use.
    #[inline(always)]
    pub fn shared_memory(&self) -> Result<Memory> {
        self.located().ok_or_else(|| error!(CopyRequired, "the device's backend does not share this memory"))
    }

    /// A plain tensor over the same memory, for another library to hold.
    pub fn pinned(&self) -> Result<TensorRef> {
        self.check_stored()?;
        let Some(place) = self.on_device() else { return self.lend_unchanged().map(|()| self.to_ref()) };
        let (pin, memory) = (place.storage.clone().pin()?, self.shared_memory()?);
        // SAFETY: the pin keeps the buffer, which holds this tensor, where it is.
        unsafe { Self::wrap(self.desc.clone(), memory, || Owner::Shared(pin)) }
    }
}
