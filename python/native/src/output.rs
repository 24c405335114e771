//! The `out` arguments that need no Python: ready, writable host memory that has a shortcut. `tenport._output` takes the
//! rest, and has the messages for what does not fit.

use crate::errors::check_status;
use crate::hold::torch_owners;
use crate::import::share_quietly;
use crate::options::bytes_of;
use crate::package::in_python;
use crate::producer::Producer;
use crate::tensor::Tensor;
use crate::view;
use pyo3::prelude::*;
use tenport_sys::*;

struct Output<'a, 'py> {
    given: &'a Bound<'py, PyAny>,
    tensor: Bound<'py, Tensor>,
    /// A framework counts its memory's writes.
    is_watched: bool,
}

impl<'a, 'py> Output<'a, 'py> {
    #[inline]
    fn of(given: &'a Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let (tensor, is_watched) = match given.cast_exact::<Tensor>() {
            Ok(tensor) => (tensor.clone(), !torch_owners(given.py(), tensor.get()).is_empty()),
            Err(_) => {
                let producer = Producer::of(given)?;
                let Some(tensor) = share_quietly(given, producer, None)? else { return Ok(None) };
                (Bound::new(given.py(), tensor)?, !matches!(producer, Producer::NumPy))
            }
        };
        let own = tensor.get();
        let is_usable = own.is_at_hand() && !own.has_context() && !own.get(tenport_tensor_is_read_only);
        Ok(is_usable.then_some(Self { given, tensor, is_watched }))
    }

    /// Whether it may stand for the result's bytes.
    fn is_bytes(&self) -> bool {
        let tensor = self.tensor.get();
        bytes_of(&tensor.get(tenport_tensor_dtype)) == bytes_of(&TENPORT_UINT8)
            && tensor.get(tenport_tensor_is_contiguous)
    }

    fn written(self, status: tenport_status_t) -> PyResult<Bound<'py, Tensor>> {
        check_status(self.given.py(), status)?;
        if self.is_watched {
            in_python!(self.given.py(), mark_written(self.given))?;
        }
        Ok(self.tensor)
    }
}

#[inline]
pub fn convert_into<'py>(
    source: &Tensor,
    options: &tenport_convert_options_t,
    out: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, Tensor>>> {
    let Some(output) = Output::of(out)? else { return Ok(None) };
    let destination = output.tensor.get();
    if output.is_bytes()
        && (options.dtype.bits != 0 || options.layout != 0 || destination.extents() != source.extents())
    {
        return Ok(None);
    }
    // SAFETY: the pointers are live.
    let status =
        source.work(out.py(), || unsafe { tenport_tensor_copy_to(source.handle(), options, destination.handle()) });
    output.written(status).map(Some)
}

/// Prepares a weight, or without `groups` a bias. `options` is the address of a `tenport_conv_options_t`.
#[pyfunction]
#[pyo3(signature = (source, groups, options, out, /))]
pub unsafe fn prepare_into<'py>(
    source: &Tensor,
    groups: Option<i64>,
    options: usize,
    out: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, Tensor>>> {
    let Some(output) = Output::of(out)? else { return Ok(None) };
    let (py, options, destination) = (out.py(), &*(options as *const tenport_conv_options_t), output.tensor.get());
    let (result, mut held) = (source.prepared(py, groups, options)?, tenport_desc_t::default());
    check_status(py, tenport_tensor_describe(destination.handle(), &mut held))?;
    let fits = bytes_of(&held) == bytes_of(&result);
    if !fits && !output.is_bytes() {
        return Ok(None);
    }
    let status =
        source.prepare_into(py, groups, options, (destination.get(tenport_tensor_data) as usize, held.byte_size));
    let written = output.written(status)?;
    Ok(Some(if fits { written } else { Bound::new(py, view::reinterpret(py, written.get(), &result, 0)?)? }))
}
