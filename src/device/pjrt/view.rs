//! PJRT buffers over other libraries' memory.

use super::PjrtBackend;
use super::plugin::call;
use super::shape::Shape;
use crate::device::{Backend, Context};
use crate::error::{Result, ensure, error};
use crate::event;
use crate::tensor::Tensor;
use std::ffi::c_void;
use std::sync::Arc;

/// What XLA's CPU code needs of a buffer.
const HOST_ALIGNMENT: usize = 64;

/// A device tensor that shares the memory of `tensor`, on the client's device with the same DLPack numbers.
pub fn view(context: &Arc<Context>, tensor: &Arc<Tensor>) -> Result<Arc<Tensor>> {
    let backend = PjrtBackend::of(context).ok_or_else(|| error!(Unsupported, "the context is not a PJRT context"))?;
    context.check_process()?;
    tensor.wait()?;
    let (logical_dtype, tensor) = (tensor.logical_dtype(), tensor.pinned()?);
    let (desc, memory) = (tensor.desc(), tensor.memory());
    let device = backend.handle_of(memory.device)?;

    let dense = desc.is_dense() && (!desc.is_strided() || memory.bit_offset == 0);
    ensure!(
        dense,
        CopyRequired,
        "PJRT views only row-major memory, and the strides are {:?}",
        desc.strides().unwrap_or_default()
    );
    let packed = desc.is_strided() && backend.packs(desc.dtype());
    ensure!(!packed, CopyRequired, "PJRT packs {} in its own way", desc.dtype());
    let aligned = !memory.device.is_host() || memory.data.addr().is_multiple_of(HOST_ALIGNMENT);
    ensure!(
        aligned,
        CopyRequired,
        "PJRT views only {HOST_ALIGNMENT}-byte aligned memory, and the data is at {:p}",
        memory.data
    );

    let shape = Shape::of(desc);
    let (mut layout, kept) = (shape.row_major(), Arc::into_raw(tensor.clone()));
    // SAFETY: the plugin keeps `kept`, and so the memory, until it calls `release`. It does not if it refuses.
    unsafe {
        let made = call!(
            backend.plugin,
            Client_CreateViewOfDeviceBuffer_Args {
                client: backend.client.get(),
                device_buffer_ptr: memory.data.cast(),
                dims: shape.dims.as_ptr(),
                num_dims: shape.dims.len(),
                element_type: shape.element_type,
                layout: &raw mut layout,
                device,
                on_delete_callback: Some(release),
                on_delete_callback_arg: kept.cast_mut().cast(),
            }
        );
        let buffer = backend.own(made.inspect_err(|_| drop(Arc::from_raw(kept)))?.buffer);
        let logical_dtype = Some(logical_dtype).filter(|&dtype| dtype != desc.dtype().decoded());
        context.wrap(
            buffer.handle,
            Some((desc.clone(), memory.device.id)),
            memory.read_only,
            logical_dtype,
            None,
            || buffer,
        )
    }
}

unsafe extern "C" fn release(_data: *mut c_void, tensor: *mut c_void) {
    // This may be the plugin's own thread and the last reference to a context.
    let tensor = Arc::from_raw(tensor.cast::<Tensor>());
    event::as_callback(move || drop(tensor));
}
