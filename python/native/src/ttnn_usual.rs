//! The usual preparation call of ttnn's in one native call: a plain bfloat16 or float32 ttnn tensor on the host, whose
//! layer has a plan. Everything else, and every refusal, is left to `tenport.ttnn._convolutions`.

use crate::capsule::read_as;
use crate::conv_plan::ConvPlan;
use crate::errors::raise;
use crate::interpreter::{call, call_with};
use crate::tensor::Tensor;
use crate::ttnn_layer::{FLOATS, Keywords, ask, get, is_named, meaning, optional, required};
use crate::values::{Object, ToPython};
use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyTuple};
use tenport_rs as rs;

struct Job<'py> {
    source: Tensor,
    plan: ConvPlan,
    device: Bound<'py, PyAny>,
    /// The result's, as ttnn's member.
    dtype: Bound<'py, PyAny>,
}

/// The tensor on the device, or None before anything was done.
#[pyfunction]
pub fn ttnn_prepare_usual<'py>(
    bindings: &Bound<'py, PyAny>,
    is_bias: bool,
    transposed: bool,
    given: &Bound<'py, PyDict>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Job { source, plan, device, dtype } = match job(bindings, is_bias, transposed, &Keywords::read(given)?) {
        Ok(Some(job)) => job,
        Err(error) if !error.is_instance_of::<PyException>(given.py()) => return Err(error),
        _ => return Ok(None),
    };
    let host = allocate(bindings, &dtype, &plan, plan.result(&source).map_err(raise)?.shape(), &device)?;
    // SAFETY: the tensor is new, and `job` has seen that ttnn's are zeroed.
    unsafe { plan.prepare_into(&source, &first_capsule(bindings, &ask!(host, host_buffer))?, true) }?;
    call(&get!(bindings, to_device), (&host, device, ask!(host, memory_config))).map(Some)
}

fn job<'py>(
    bindings: &Bound<'py, PyAny>,
    is_bias: bool,
    transposed: bool,
    given: &Keywords<'py>,
) -> PyResult<Option<Job<'py>>> {
    if !suits_signature(given, is_bias, transposed) {
        return Ok(None);
    }
    let x = if is_bias { required!(given, bias_tensor) } else { required!(given, weight_tensor) };
    if !x.get_type().is(get!(bindings, Tensor)) || !is_named(&ask!(x, storage_type), "HOST")? {
        return Ok(None);
    }
    let (device, own) = (required!(given, device).clone(), get!(x, dtype));
    let wanted = optional(&given.conv_config).map(|conv| conv.getattr(intern!(x.py(), "weights_dtype"))).transpose()?;
    let dtype = match wanted.filter(|wanted| !wanted.is_none()) {
        Some(wanted) => wanted,
        None if is_bias => return Ok(None),
        None => own.clone(),
    };
    let format = if transposed { "IOHW" } else { "OIHW" };
    let is_trusted = call_with(&get!(bindings, doubt), &get!(ask!(device, arch), _name_))?.is_none()
        && call_with(&get!(bindings, difference), &PyBool::new(x.py(), true))?.is_none()
        && get!(bindings, ALLOCATES_ZEROS).get_item(get!(dtype, _name_))?.is_truthy()?;
    if !is_trusted || !(is_bias || required!(given, weights_format).extract::<&str>()? == format) {
        return Ok(None);
    }
    let (Some(source), Some(result)) = (borrow_plain(bindings, x, &own)?, meaning(&dtype, FLOATS)?) else {
        return Ok(None);
    };
    let plan = given.plan(bindings, result, is_bias, transposed)?;
    plan.check(x.py(), &source)?;
    Ok(Some(Job { source, plan, device, dtype }))
}

/// Whether each keyword that only some of the four calls take is there just where it may be.
fn suits_signature(given: &Keywords, is_bias: bool, transposed: bool) -> bool {
    let (of_weights, of_transposed_weights) = (!is_bias, !is_bias && transposed);
    let allowed = [
        (&given.weight_tensor, of_weights),
        (&given.weights_format, of_weights),
        (&given.bias_tensor, is_bias),
        (&given.slice_config, !transposed),
        (&given.dram_slice_config, transposed),
        (&given.output_padding, of_transposed_weights),
        (&given.mirror_kernel, of_transposed_weights),
        (&given.input_channels, false),
    ];
    !given.has_others
        && given.has_bias.is_some() == of_weights
        && allowed.iter().all(|(value, may)| *may || value.is_none())
}

fn first_capsule<'py>(bindings: &Bound<'py, PyAny>, held: &Bound<'py, PyAny>) -> Object<'py> {
    Ok(ask!(held.call_method1(intern!(held.py(), "get_shard"), (get!(bindings, FIRST_DEVICE),))?, __dlpack__))
}

fn borrow_plain<'py>(
    bindings: &Bound<'py, PyAny>,
    x: &Bound<'py, PyAny>,
    dtype: &Bound<PyAny>,
) -> PyResult<Option<Tensor>> {
    let (held, dtype) = (ask!(x, host_buffer), meaning(dtype, &FLOATS[..2])?);
    let is_plain = is_named(&get!(x, layout), "ROW_MAJOR")? && ask!(held, shape).eq(get!(bindings, ONE_DEVICE))?;
    let Some(dtype) = dtype.filter(|_| is_plain) else { return Ok(None) };
    read_as(first_capsule(bindings, &held)?, dtype, &get!(x, shape))
}

/// A `Tensor` over a host ttnn tensor, for a call that only reads it. None unless it is row-major bfloat16 or float32,
/// without padding, on one device.
#[pyfunction]
pub fn ttnn_borrow<'py>(bindings: &Bound<'py, PyAny>, x: &Bound<'py, PyAny>) -> PyResult<Option<Tensor>> {
    borrow_plain(bindings, x, &get!(x, dtype))
}

/// As the package's `allocate`, which takes all but the sizes that ttnn allocates quickly for one chip.
fn allocate<'py>(
    bindings: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    plan: &ConvPlan,
    padded: &[i64],
    device: &Bound<'py, PyAny>,
) -> Object<'py> {
    let (py, shape) = (bindings.py(), <[i64; 4]>::from(plan.shape));
    let is_quick = padded.iter().product::<i64>() < get!(bindings, LOAD_FROM_ELEMENTS).extract()?;
    if !is_quick || ask!(device, get_num_devices).extract::<i64>()? != 1 {
        let name = rs::DType(plan.how.options.dtype).to_python(py)?;
        return call(&get!(bindings, allocate), (name, (32, 32), plan.shape, PyTuple::new(py, padded)?, device));
    }
    let as_shape = |extents: &[i64]| call_with(&get!(bindings, Shape), PyTuple::new(py, extents)?.as_any());
    let is_least = (2..4).all(|dim| padded[dim] == (shape[dim] + 31) / 32 * 32);
    let allocated = as_shape(if is_least { &shape } else { padded })?;
    let spec = call(&get!(bindings, TensorSpec), (&allocated, dtype, get!(bindings, TILE_LAYOUT)))?;
    let host = call(&get!(bindings, allocate_tensor_on_host), (spec, device))?;
    if is_least { Ok(host) } else { call(&get!(bindings, reshape), (host, as_shape(&shape)?, allocated)) }
}
