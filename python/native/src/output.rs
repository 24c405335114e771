//! Writing into the caller's memory: every `out` argument.

use crate::description::key;
use crate::errors::raise;
use crate::hold::torch_owners;
use crate::import::share_quietly;
use crate::package::in_python;
use crate::producer::Producer;
use crate::streams::is_cuda;
use crate::tensor::{Tensor, is_host};
use crate::values::{Object, ToPython};
use crate::view::reinterpret;
use crate::wait::interruptible;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::slice;
use tenport_rs::{self as rs, sys::*};

pub struct Output {
    /// The argument, if a framework counts the writes to its memory.
    watched: Option<Py<PyAny>>,
    tensor: Py<Tensor>,
}

from_python!(|given, _| -> Output {
    let py = given.py();
    let (tensor, is_watched) = match given.cast_exact::<Tensor>() {
        Ok(tensor) => (tensor.clone(), !torch_owners(py, tensor.get()).is_empty()),
        Err(_) => {
            let producer = Producer::of(given)?;
            match share_quietly(given, producer, None)? {
                Some(tensor) => (Bound::new(py, tensor)?, !matches!(producer, Producer::NumPy)),
                None => (in_python!(py, memory_of(given))?.cast_into()?, true),
            }
        }
    };
    if tensor.get().is_read_only() {
        return Err(PyValueError::new_err("out is read-only"));
    }
    Ok(Self { watched: is_watched.then(|| given.clone().unbind()), tensor: tensor.unbind() })
});

impl Output {
    pub fn tensor(&self) -> &Tensor {
        self.tensor.get()
    }

    /// Whether it may stand for the result's bytes.
    fn is_bytes(&self) -> bool {
        self.tensor().dtype().0 == TENPORT_UINT8 && self.tensor().is_contiguous()
    }

    /// Tells the memory's framework of a write. A call that is refused has written nothing, unlike a cancelled one.
    pub fn written<T>(&self, py: Python, result: rs::Result<T>) -> PyResult<T> {
        let is_refused = result.as_ref().is_err_and(|error| error.status != TENPORT_ABORTED);
        if let Some(given) = self.watched.as_ref().filter(|_| !is_refused) {
            in_python!(py, mark_written(given))?;
        }
        result.map_err(raise)
    }

    /// Lets `write` fill the bytes of a described result. The output is a tensor like that, or a buffer of bytes.
    pub fn fill<'py>(
        self,
        py: Python<'py>,
        result: rs::Result<rs::Desc>,
        write: impl FnOnce(&mut [u8]) -> rs::Result<()> + Send,
    ) -> Object<'py> {
        let (tensor, result) = (self.tensor(), result.map_err(raise)?);
        let held = tensor.describe().map_err(raise)?;
        let (fits, data, size) = (key(&held) == key(&result), tensor.data(), held.byte_size);
        if !fits && !self.is_bytes() {
            let wanted = format!("{}, or {} contiguous uint8 bytes", result.to_python(py)?, result.byte_size);
            return Err(PyValueError::new_err(format!("out is {}; it must be {wanted}", held.to_python(py)?)));
        }
        if is_cuda(tensor.location().0) {
            tensor.wait(py)?;
            self.written(py, interruptible(py, || write_through_host(tensor, result.byte_size.min(size), write)))?;
        } else if !is_host(tensor.location().0) || tensor.has_context() || (size > 0 && data.is_null()) {
            let place = format!("on {} or is still being filled", held.device.to_python(py)?);
            return Err(PyValueError::new_err(format!(
                "out is {place}; it must be ready in host memory, or be CUDA's"
            )));
        } else {
            // SAFETY: the tensor is dense, writable and on the host. Keeping others away from it is left to the program.
            let bytes = unsafe { bytes_of(tensor) };
            self.written(py, interruptible(py, || write(bytes)))?;
        }
        match fits {
            true => self.tensor.into_any().to_python(py),
            false => reinterpret(py, tensor, result, 0, None, None).to_python(py),
        }
    }

    /// `Tensor.convert` with `out`.
    #[inline]
    pub fn convert<'py>(self, py: Python<'py>, source: &Tensor, options: &rs::ConvertOptions) -> Object<'py> {
        let out = self.tensor();
        if self.is_bytes() && (options.dtype.bits != 0 || options.layout != 0 || out.shape() != source.shape()) {
            let result = source.describe().and_then(|desc| desc.convert(options));
            return self.fill(py, result, |bytes| source.convert_into(options, bytes));
        }
        // SAFETY: keeping others away from the destination is left to the program.
        let copy = || unsafe { source.copy_to(options, out) };
        let is_plain = out.is_at_hand() && !out.has_context();
        self.written(
            py,
            if is_plain { source.work(py, copy) } else { out.wait(py).map(|()| interruptible(py, copy))? },
        )?;
        self.tensor.into_any().to_python(py)
    }
}

/// # Safety
/// The tensor is dense, writable and on the host, and nothing else uses it meanwhile.
#[expect(clippy::mut_from_ref, reason = "a handle does not own its tensor's contents")]
unsafe fn bytes_of(tensor: &rs::Tensor) -> &mut [u8] {
    match tensor.byte_size() {
        0 => &mut [],
        size => slice::from_raw_parts_mut(tensor.data().cast(), size),
    }
}

/// Lets `write` fill the first `size` stored bytes of a device's tensor.
fn write_through_host(
    out: &rs::Tensor,
    size: usize,
    write: impl FnOnce(&mut [u8]) -> rs::Result<()>,
) -> rs::Result<()> {
    let staging = rs::Tensor::zeros(&rs::Desc::new(rs::DType(TENPORT_UINT8), &[size as i64]))?;
    // SAFETY: the staging tensor is new. Keeping others away from `out` is left to the program.
    unsafe {
        write(bytes_of(&staging))?;
        staging.copy_to(&Default::default(), &out.view_bytes()?.slice(0, 0, size as i64, 1)?)
    }
}
