//! PJRT buffers over other libraries' memory.

use super::backend::PjrtBackend;
use super::buffer::destroyer;
use super::plugin::call;
use super::shape::Shape;
use crate::cuda;
use crate::device::backend::{Backend, Pointer};
use crate::device::context::Context;
use crate::error::{Result, ensure};
use crate::event;
use crate::tensor::{Stream, TensorRef};
use std::ffi::c_void;
use std::sync::Arc;

/// What XLA's CPU code needs of a buffer.
const HOST_ALIGNMENT: usize = 64;

/// The tensor's deleter may run on a thread of the plugin's, so the client must not be destroyed until it has.
type Kept = (TensorRef, Arc<Context>);

/// A device tensor that shares the memory of `tensor`, on the client's device with the same DLPack numbers.
pub fn view(context: &Arc<Context>, tensor: &TensorRef) -> Result<TensorRef> {
    let backend = PjrtBackend::of(context)?;
    context.check_process()?;
    tensor.wait()?;
    // A context's transfer is over by now. Another library's tensor is ready only in the order of its stream.
    let is_complete = tensor.on_device().is_some() || tensor.device().is_host();
    let stream = if is_complete { Stream::DEFAULT } else { Stream::current(tensor.device()) };
    if let Some(plain) = tensor.as_cuda()?.filter(|_| cuda::has_driver()) {
        // To a plugin, no stream means that the work is over.
        if stream == Stream::DEFAULT { cuda::wait_for(&plain) } else { cuda::order_before(&plain, stream) }?;
    }
    let stream = stream.handle().expose_provenance() as isize;
    let (logical_dtype, tensor) = (tensor.logical_dtype(), tensor.pinned()?);
    let (desc, memory) = (tensor.desc(), tensor.memory());
    let device = backend.client.handle_of(memory.device)?;

    let dense = desc.is_dense() && (!desc.is_strided() || memory.bit_offset == 0);
    ensure!(
        dense,
        CopyRequired,
        "PJRT views only row-major memory, and the strides are {:?}",
        desc.strides().unwrap_or_default()
    );
    ensure!(!backend.packs(desc), CopyRequired, "PJRT packs {} in its own way", desc.dtype());
    let aligned = !memory.device.is_host() || memory.data.addr().is_multiple_of(HOST_ALIGNMENT);
    ensure!(
        aligned,
        CopyRequired,
        "PJRT views only {HOST_ALIGNMENT}-byte aligned memory, and the data is at {:p}",
        memory.data
    );

    let (plugin, shape) = (backend.client.plugin, Shape::of(&desc.clone().into(), backend.types()));
    let (mut layout, kept) = (shape.layout(), Box::<Kept>::into_raw(Box::new((tensor.clone(), context.clone()))));
    // SAFETY: the plugin keeps `kept`, and so the memory, until it calls `release`. It does not if it refuses.
    unsafe {
        let made = call!(
            plugin,
            Client_CreateViewOfDeviceBuffer_Args {
                client: backend.client.handle.get(),
                device_buffer_ptr: memory.data.cast(),
                dims: shape.dims.as_ptr(),
                num_dims: shape.dims.len(),
                element_type: shape.element_type,
                layout: &raw mut layout,
                device,
                on_delete_callback: Some(release),
                on_delete_callback_arg: kept.cast(),
                stream,
            }
        );
        let buffer = made.inspect_err(|_| drop(Box::from_raw(kept)))?.buffer;
        let owner = destroyer(plugin, buffer);
        let logical_dtype = Some(logical_dtype).filter(|&dtype| dtype != desc.dtype().decoded());
        context.wrap(
            Pointer::new(buffer),
            Some((desc.clone(), memory.device.id)),
            memory.read_only,
            logical_dtype,
            None,
            || owner,
        )
    }
}

unsafe extern "C" fn release(_data: *mut c_void, kept: *mut c_void) {
    // SAFETY: the plugin calls this once, with what it was given.
    let kept = unsafe { Box::from_raw(kept.cast::<Kept>()) };
    event::as_callback(move || drop(kept));
}
