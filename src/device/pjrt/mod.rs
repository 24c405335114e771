//! The backend over any PJRT plugin.

pub mod abi;
mod client;
mod plugin;
mod shape;
mod view;

pub use client::OptionValue;
pub use plugin::Plugin;
pub use view::view;

use super::{Adopted, Backend, Context, DeviceBuffer, DeviceInfo, Pointer, Transfer};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::event::Event;
use crate::layout::Desc;
use crate::process::Origin;
use crate::tensor::Device;
use abi::Opaque;
use plugin::{call, items};
use shape::Shape;
use std::any::Any;
use std::sync::Arc;

pub struct PjrtBackend {
    pub plugin: Plugin,
    pub client: Pointer,
    infos: Vec<DeviceInfo>,
    /// The `PJRT_Device` of each of `infos`.
    handles: Vec<Pointer>,
    _owner: Box<dyn Send + Sync>,
}

/// Runs `release` when the result is dropped, but not in a forked child, which lacks the plugin's threads.
fn on_drop(release: impl Fn() + Send + Sync + 'static) -> impl Send + Sync {
    struct Guard<F: Fn()>(F, Origin);
    impl<F: Fn()> Drop for Guard<F> {
        fn drop(&mut self) {
            if !self.1.is_inherited() {
                self.0()
            }
        }
    }
    Guard(release, Origin::here())
}

impl PjrtBackend {
    pub fn of(context: &Context) -> Option<&Self> {
        (context.backend() as &dyn Any).downcast_ref()
    }

    fn handle_of(&self, device: Device) -> Result<Opaque> {
        let index = self.infos.iter().position(|info| info.device == device);
        index.map(|index| self.handles[index].get()).ok_or_else(|| {
            let (count, first) = (self.infos.len(), self.infos[0].device);
            error!(NotFound, "the PJRT client has no {device}; it has {count} devices, starting with {first}")
        })
    }

    unsafe fn own(&self, buffer: Opaque) -> DeviceBuffer {
        let (plugin, buffer) = (self.plugin, Pointer::new(buffer));
        DeviceBuffer::new(buffer, on_drop(move || _ = call!(plugin, Buffer_Destroy_Args { buffer: buffer.get() })))
    }

    unsafe fn ready_event(&self, buffer: Pointer) -> Result<Pointer> {
        Ok(Pointer::new(call!(self.plugin, Buffer_ReadyEvent_Args { buffer: buffer.get() })?.event))
    }
}

/// Gives `done` the outcome of a PJRT event.
unsafe fn forward(plugin: Plugin, event: Result<Pointer>, done: Arc<Event>) {
    match event {
        Ok(event) => plugin.when(event, move |outcome| _ = done.complete(outcome)),
        Err(error) => _ = done.complete(Err(error)),
    }
}

impl Backend for PjrtBackend {
    fn devices(&self) -> &[DeviceInfo] {
        &self.infos
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        let (plugin, shape) = (self.plugin, Shape::of(transfer.desc));
        let started = call!(
            plugin,
            Client_BufferFromHostBuffer_Args {
                client: self.client.get(),
                data: host.get(),
                r#type: shape.element_type,
                dims: shape.dims.as_ptr(),
                num_dims: shape.dims.len(),
                // The zero-copy semantics would hold the host memory until the buffer dies.
                host_buffer_semantics: abi::UNTIL_TRANSFER_COMPLETES,
                device: self.handle_of(transfer.device)?,
            }
        )?;
        let buffer = self.own(started.buffer);
        let (ready, host_done, done) = (self.ready_event(buffer.handle), host_done.clone(), transfer.done.clone());
        plugin.when(Pointer::new(started.done_with_host_buffer), move |outcome| {
            host_done.complete(Ok(()));
            match ready {
                Ok(ready) => plugin.when(ready, move |filled| _ = done.complete(filled.and(outcome))),
                Err(error) => _ = done.complete(Err(error)),
            }
        });
        Ok(buffer)
    }

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, host: Pointer) -> Result<()> {
        let (desc, mut layout) = (transfer.desc, Shape::of(transfer.desc).row_major());
        let dst_size = if desc.is_strided() && self.packs(desc.dtype()) { desc.count() } else { desc.byte_size() };
        let started = call!(
            self.plugin,
            Buffer_ToHostBuffer_Args { src: buffer.get(), host_layout: &raw mut layout, dst: host.get(), dst_size }
        )?;
        forward(self.plugin, Ok(Pointer::new(started.event)), transfer.done.clone());
        Ok(())
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        if from == transfer.device {
            return Ok(None); // PJRT forbids a copy within one device.
        }
        let dst_device = self.handle_of(transfer.device)?;
        let copy = match call!(self.plugin, Buffer_CopyToDevice_Args { buffer: buffer.get(), dst_device }) {
            Err(crate::error::Error::Unsupported(_)) => return Ok(None),
            started => self.own(started?.dst_buffer),
        };
        forward(self.plugin, self.ready_event(copy.handle), transfer.done.clone());
        Ok(Some(copy))
    }

    fn family(&self) -> Pointer {
        self.client
    }

    fn packs(&self, dtype: DType) -> bool {
        dtype.is_subbyte() && shape::element_type(dtype).is_some()
    }

    unsafe fn address(&self, buffer: Pointer, desc: &Desc) -> Option<*mut u8> {
        // PJRT does not say in which order it packs elements into a byte.
        let packed = desc.is_strided() && self.packs(desc.dtype());
        if packed || self.infos[0].device.kind == Device::OPAQUE_KIND {
            return None;
        }
        let layout = call!(self.plugin, Buffer_GetMemoryLayout_Args { buffer: buffer.get() }).ok()?.layout;
        let found = call!(self.plugin, Buffer_OpaqueDeviceMemoryDataPointer_Args { buffer: buffer.get() }).ok()?;
        shape::is_row_major(&layout).then_some(found.device_memory_ptr.cast())
    }

    unsafe fn pin(&self, buffer: Pointer) -> Result<Box<dyn Send + Sync>> {
        let plugin = self.plugin;
        call!(plugin, Buffer_IncreaseExternalReferenceCount_Args { buffer: buffer.get() })?;
        Ok(Box::new(on_drop(move || {
            _ = call!(plugin, Buffer_DecreaseExternalReferenceCount_Args { buffer: buffer.get() })
        })))
    }

    unsafe fn adopt(&self, handle: Pointer, given: Option<(Desc, i32)>) -> Result<Adopted> {
        ensure!(handle != Pointer::NULL, InvalidArgument, "buffer is NULL");
        let (plugin, buffer) = (self.plugin, handle.get());
        let device = Pointer::new(call!(plugin, Buffer_Device_Args { buffer })?.device);
        let index = self.handles.iter().position(|&handle| handle == device);
        let index = index.ok_or_else(|| error!(InvalidArgument, "the buffer is on a device of another PJRT client"))?;

        let dims = call!(plugin, Buffer_Dimensions_Args { buffer })?;
        let element_type = call!(plugin, Buffer_ElementType_Args { buffer })?.r#type;
        let shape = Shape { element_type, dims: items(dims.dims, dims.num_dims).into() };
        let mut desc = shape.desc()?;
        if let Some((given, _)) = given {
            let due = Shape::of(&given).desc()?;
            let (dtype, dims) = (desc.dtype(), desc.shape());
            ensure!(
                due == desc,
                InvalidArgument,
                "the buffer is {dtype} {dims:?}, but desc needs {} {:?}",
                due.dtype(),
                due.shape()
            );
            desc = if given.is_strided() && self.packs(given.dtype()) { due } else { given };
        }
        let ready = Event::new();
        forward(plugin, Ok(self.ready_event(handle)?), ready.clone());
        Ok(Adopted { desc, device_id: self.infos[index].device.id, ready: Some(ready) })
    }
}
