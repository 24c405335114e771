//! A `tenport_function_t` as a Python callable.

use crate::errors::check_status;
use crate::package::in_python;
use crate::producer::Producer;
use crate::streams::{Stream, is_elsewhere, ready_on, record};
use crate::tensor::Tensor;
use crate::torch::Loan;
use crate::values::List;
use crate::{capsule, import};
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::{SmallVec, smallvec};
use std::ffi::c_void;
use std::ptr;
use tenport_rs::{self as rs, sys::*};

/// A `tenport_function_t` that is not NULL.
type EntryPoint = <tenport_function_t as IntoIterator>::Item;

#[pyclass(frozen)]
struct Function {
    function: EntryPoint,
    user_data: usize,
    output_count: usize,
    /// Whatever keeps the code and `user_data` alive.
    _owner: Py<PyAny>,
}

/// A built-in function, because PyO3's `__call__` would pack the arguments into a tuple.
const CALL: &ffi::PyMethodDef = &ffi::PyMethodDef {
    ml_name: c"tenport_function".as_ptr(),
    ml_meth: ffi::PyMethodDefPointer { PyCFunctionFast: call },
    ml_flags: ffi::METH_FASTCALL,
    ml_doc: c"Calls a C function with any frameworks' tensors.".as_ptr(),
};

#[pyfunction]
pub unsafe fn wrap_function(
    address: std::num::NonZeroUsize,
    user_data: usize,
    output_count: usize,
    owner: Bound<PyAny>,
) -> PyResult<Bound<PyAny>> {
    let (py, function) = (owner.py(), std::mem::transmute::<usize, EntryPoint>(address.get()));
    let state = Bound::new(py, Function { function, user_data, output_count, _owner: owner.unbind() })?;
    Bound::from_owned_ptr_or_err(
        py,
        ffi::PyCFunction_NewEx(ptr::from_ref(CALL).cast_mut(), state.as_ptr(), ptr::null_mut()),
    )
}

unsafe extern "C" fn call(
    state: *mut PyObject,
    arguments: *mut *mut PyObject,
    count: ffi::Py_ssize_t,
) -> *mut PyObject {
    Python::attach_unchecked(|py| {
        let arguments = (0..count).map(|index| Borrowed::from_ptr(py, *arguments.offset(index)));
        let result = Borrowed::from_ptr(py, state).cast_unchecked::<Function>().get().call(py, arguments);
        result.map_err(|error| error.restore(py)).map_or(ptr::null_mut(), Bound::into_ptr)
    })
}

impl Function {
    #[inline]
    fn call<'a, 'py>(
        &self,
        py: Python<'py>,
        arguments: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (mut inputs, mut loans, mut caller) = (List::<Tensor>::new(), List::new(), None);
        for argument in arguments {
            inputs.push(if let Ok(tensor) = argument.cast_exact::<Tensor>() {
                tensor.get().clone()
            } else {
                let producer = Producer::of(&argument)?;
                caller.get_or_insert((argument, producer.table()));
                if let Producer::Torch(_, functions) = producer {
                    let loan = Loan::default();
                    let tensor = import::argument(&argument, producer, Some(&loan))?;
                    loans.push((loan, argument, functions));
                    tensor
                } else {
                    import::argument(&argument, producer, None)?
                }
            });
        }
        let allocator = caller.and_then(|(_, table)| table?.managed_tensor_allocator);
        let outcome = share_streams(&mut inputs).and_then(|moved| {
            let (status, outputs) = py.detach(|| self.run(&inputs, allocator));
            let called = check_status(status);
            // The function may have queued work on these, which their later uses must wait for.
            let returned = moved.iter().try_for_each(|(input, stream)| record(input, *stream));
            called.and(returned).map(|()| outputs)
        });
        drop(inputs);
        // SAFETY: each loan is with its argument, and the tensors are dropped.
        loans.drain(..).for_each(|(loan, argument, functions)| unsafe { loan.end(&argument, functions) });

        let mut results = outcome?.into_iter().enumerate().map(|(index, output)| match (output, caller) {
            (None, _) => Err(PyRuntimeError::new_err(format!("the function succeeded, but left output {index} NULL"))),
            (Some(tensor), None) => Ok(Bound::new(py, Tensor::made(tensor)?)?.into_any()),
            (Some(tensor), Some((like, table))) => in_type_of(&like, table, Tensor::made(tensor)?),
        });
        match self.output_count {
            0 | 1 => results.next().unwrap_or_else(|| Ok(py.None().into_bound(py))),
            _ => Ok(PyTuple::new(py, results.collect::<PyResult<Vec<_>>>()?)?.into_any()),
        }
    }

    #[inline]
    fn run(&self, inputs: &[Tensor], allocator: tenport_allocator_t) -> (i32, SmallVec<[Option<Output>; 2]>) {
        let _environment = Environment::enter(allocator, inputs);
        let handles: List<_> = inputs.iter().map(|input| input.as_ptr().cast_const()).collect();
        let mut outputs: List<_> = smallvec![ptr::null_mut(); self.output_count];
        // SAFETY: whoever wrapped the address promised a `tenport_function_t`, whose outputs are the caller's.
        unsafe {
            let user_data = self.user_data as *mut c_void;
            let status =
                (self.function)(user_data, handles.as_ptr(), handles.len(), outputs.as_mut_ptr(), outputs.len());
            let adopt = |output| on_current_stream(rs::Tensor::from_raw(output));
            (status, outputs.iter().map(|&output| (!output.is_null()).then(|| adopt(output))).collect())
        }
    }
}

type Output = rs::Result<rs::Tensor>;

/// Moves each input to the stream of the first one on its device. It gives those that moved as they were, with that stream.
#[inline]
fn share_streams(inputs: &mut [Tensor]) -> PyResult<Vec<(rs::Tensor, Stream)>> {
    let mut moved = Vec::new();
    for index in 0..inputs.len() {
        let device = inputs[index].location();
        if device.0 != kDLCPU
            && let Some(stream) = inputs.iter().find(|input| input.location() == device).map(|first| first.stream())
            && is_elsewhere(&inputs[index], stream)
        {
            let view = ready_on(&inputs[index], stream)?;
            moved.push((std::mem::replace(&mut inputs[index].inner, view), stream));
        }
    }
    Ok(moved)
}

/// A function fills its results on the current stream, even those that it made earlier on another.
#[inline]
fn on_current_stream(output: rs::Tensor) -> Output {
    let device = output.device();
    if device.device_type == kDLCPU {
        return Ok(output);
    }
    // SAFETY: the caller's stream is alive, and the wrapped tensor keeps its own memory.
    unsafe {
        match output.view_on_stream(tenport_env_stream(device)) {
            Err(error) if error.status == TENPORT_UNSUPPORTED => {
                let desc = output.describe()?;
                rs::Tensor::wrap(&desc, output.data(), usize::MAX, output)
            }
            view => view,
        }
    }
}

/// What the thread's environment held before a call. Dropping it puts that back.
struct Environment {
    allocator: tenport_allocator_t,
    streams: Vec<(tenport_device_t, *mut c_void)>,
}

impl Environment {
    #[inline]
    fn enter(allocator: tenport_allocator_t, inputs: &[Tensor]) -> Self {
        let mut streams = Vec::new();
        // Backwards, so that the first tensor on a device decides. A context's tensor has no stream to move to.
        for input in inputs.iter().rev() {
            let device = input.device();
            if device.device_type != kDLCPU {
                // SAFETY: the call takes any device and any stream.
                streams.push((device, unsafe { tenport_env_set_stream(device, input.stream()) }));
            }
        }
        // SAFETY: an exchange table's allocator lives as long as the process.
        Self { allocator: unsafe { tenport_env_set_allocator(allocator) }, streams }
    }
}

impl Drop for Environment {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the thread had these before.
        unsafe {
            tenport_env_set_allocator(self.allocator);
            for &(device, stream) in self.streams.iter().rev() {
                tenport_env_set_stream(device, stream);
            }
        }
    }
}

/// A result in the caller's own tensor type.
fn in_type_of<'py>(
    like: &Bound<'py, PyAny>,
    table: Option<&DLPackExchangeAPI>,
    tensor: Tensor,
) -> PyResult<Bound<'py, PyAny>> {
    let py = like.py();
    let is_plain = tensor.is_contiguous() && !tensor.is_read_only();
    if is_plain
        && tensor.is_at_hand()
        && tensor.dtype().0.bits >= 8
        && let Some(to_object) = table.and_then(|table| table.managed_tensor_to_py_object_no_sync)
    {
        let (managed, mut object) = (capsule::export_managed(py, &tensor, TENPORT_COPY_IF_NEEDED)?, ptr::null_mut());
        // SAFETY: the table consumes `managed`, and gives a new reference or sets an exception.
        return unsafe {
            to_object(managed, &mut object);
            Bound::from_owned_ptr_or_err(py, object.cast())
        };
    }
    in_python!(py, to_type_of(like, tensor))
}
