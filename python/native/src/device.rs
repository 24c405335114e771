//! Events, contexts and transfers.

use crate::callback::Callback;
use crate::errors::{exception, send};
use crate::interpreter::call;
use crate::output::Output;
use crate::streams::{is_cuda, on_stream};
use crate::tensor::Tensor;
use crate::values::Count;
use crate::wait::{wait_for_event, wait_for_tensor};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
use std::ffi::CString;
use std::path::PathBuf;
use std::time::Duration;
use tenport_rs::{self as rs, Context, ConvertOptions, Event, MeshTensor, PjrtOption, Transfer};

options!(Transfer: name, wait_for, stream, after_queued_work, format);

from_python!(|value, name| -> PjrtOption {
    match () {
        () if value.is_instance_of::<PyBool>() => bool::from_python(value, name).map(Self::Bool),
        () if value.is_instance_of::<PyInt>() => i64::from_python(value, name).map(Self::Int),
        () if value.is_instance_of::<PyFloat>() => f32::from_python(value, name).map(Self::Float),
        () if value.is_instance_of::<PyString>() => CString::from_python(value, name).map(Self::Text),
        () => Vec::from_python(value, name).map(Self::Ints),
    }
});

/// The callback gets an exception or None. One that it raises has nobody to go to, and is printed.
fn report(callback: &Callback, result: rs::Result<()>) {
    _ = callback.run(|callable| {
        let py = callable.py();
        if let Err(error) = call(callable, (result.err().map(|error| exception(py, error).into_value(py)),)) {
            error.write_unraisable(py, Some(callable));
        }
        Ok(())
    });
}

/// The plugin takes the stream on which the memory is ready from the thread's environment. XLA refuses a CUDA stream that
/// is not its own, and with none the library waits for the tensor's.
fn pjrt_view(context: &Context, tensor: &Tensor) -> rs::Result<rs::Tensor> {
    let stream = if is_cuda(tensor.location().0) { std::ptr::null_mut() } else { tensor.stream() };
    on_stream(tensor.device(), stream, || context.pjrt_view(tensor))
}

functions! { |py|
    fn event_create() = Event::new();
    fn event_is_complete(event: Event) = event.is_complete();
    fn event_wait(event: Event, timeout: Option<f64>) = wait_for_event(py, &event, timeout);
    fn event_check(event: Event) = event.wait(Duration::ZERO);
    fn event_complete(event: Event, error: Option<Py<PyAny>>) = {
        let result = error.map_or(Ok(()), |error| Err(send(py, PyErr::from_value(error.into_bound(py)), None)));
        py.detach(|| event.complete(result))
    };
    fn event_add_callback(event: Event, callback: Callback) =
        py.detach(|| event.add_callback(move |result| report(&callback, result)));
    fn wait_for_shards(x: MeshTensor) = x.shards().flatten().try_for_each(|shard| wait_for_tensor(py, &shard));

    fn context_cuda() = py.detach(Context::cuda);
    fn context_host(devices: Count, capacity: Option<Count>) =
        py.detach(|| Context::host(devices.0 as usize, capacity.map_or(0, |bytes| bytes.0 as usize)));
    fn context_pjrt(path: PathBuf, option: Vec<(CString, PjrtOption)>) =
        // SAFETY: the program vouches for its plugin, as for any module that it imports.
        py.detach(|| unsafe { Context::pjrt(path, &option) });
    fn context_devices(context: Context) =
        Vec::from_iter((0..context.device_count()).map(|at| (context.device(at), context.device_name(at))));
    fn set_pjrt_dtypes(context: Context, dtypes: Vec<rs::DType>) = py.detach(|| context.set_pjrt_dtypes(&dtypes));
    fn set_layout_policy(context: Context, policy: Option<Callback>) = py.detach(|| match policy {
        Some(policy) => context.set_layout_policy(move |name, logical| policy.call((logical, name))),
        None => context.clear_layout_policy(),
    });
    fn context_view(context: Context, x: Tensor) = x.wait(py).map(|()| py.detach(|| pjrt_view(&context, &x)));
    fn upload(context: Context, x: Tensor, device: i32, how: Transfer) = py.detach(|| context.upload(&x, device, &how));
    fn upload_mesh(context: Context, x: MeshTensor, how: Transfer) = py.detach(|| context.upload_mesh(&x, &how));
    fn copy(context: Context, x: Tensor, device: i32, how: Transfer) = py.detach(|| context.copy(&x, device, &how));
    fn download(x: Tensor, format: ConvertOptions, how: Transfer) = py.detach(|| x.download(&format, &how));
    fn download_mesh(x: MeshTensor, format: ConvertOptions, how: Transfer) = py.detach(|| x.download(&format, &how));
    fn transfer_to(x: Tensor, how: Transfer, out: Output) =
        // SAFETY: keeping others away from the destination is left to the program.
        out.written(py, py.detach(|| unsafe { x.transfer_to(&how, out.tensor()) }));
}
