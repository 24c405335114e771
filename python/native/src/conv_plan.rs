//! A planned convolution. Most layers take less time to prepare than ctypes would take to describe them.

use crate::errors::check_status;
use crate::options::{Flag, as_bytes};
use crate::tensor::Tensor;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use tenport_sys::*;

/// A field of a `tenport.ConvLayer`, or of a plain tuple in its order.
fn field<'py, T: FromPyObjectOwned<'py>>(
    layer: &Bound<'py, PyTuple>,
    index: usize,
    name: &str,
    due: &str,
) -> PyResult<T> {
    let value = layer.get_item(index)?;
    value.extract().map_err(|_| PyTypeError::new_err(format!("{name} is {value:?}; it must be {due}")))
}

fn layer_struct(layer: &Bound<PyTuple>) -> PyResult<tenport_conv_layer_t> {
    let count = |index, name| field::<i64>(layer, index, name, "an integer");
    let pair = |index, name| field::<[i64; 2]>(layer, index, name, "two integers, a height and a width");
    let (input, kernel, stride) = (pair(2, "the input's size")?, pair(3, "kernel_size")?, pair(4, "stride")?);
    let (padding, dilation) = (field::<Vec<i64>>(layer, 5, "padding", "two or four integers")?, pair(6, "dilation")?);
    let (groups, batch_size, extra) = (count(7, "groups")?, count(8, "batch_size")?, pair(11, "output_padding")?);
    let [padding_top, padding_bottom, padding_left, padding_right] = match padding[..] {
        [height, width] => [height, height, width, width],
        [top, bottom, left, right] => [top, bottom, left, right],
        _ => return Err(PyValueError::new_err(format!("padding is {padding:?}; it must have two or four sides"))),
    };
    // In C, zero would mean the default.
    for (name, counts) in
        [("groups", [groups; 2]), ("batch_size", [batch_size; 2]), ("stride", stride), ("dilation", dilation)]
    {
        if counts.contains(&0) {
            return Err(PyValueError::new_err(format!("{name} must be at least 1, not 0")));
        }
    }
    Ok(tenport_conv_layer_t {
        in_channels: count(0, "in_channels")?,
        out_channels: count(1, "out_channels")?,
        groups,
        batch_size,
        input_height: input[0],
        input_width: input[1],
        kernel_height: kernel[0],
        kernel_width: kernel[1],
        stride_height: stride[0],
        stride_width: stride[1],
        dilation_height: dilation[0],
        dilation_width: dilation[1],
        padding_top,
        padding_bottom,
        padding_left,
        padding_right,
        output_padding_height: extra[0],
        output_padding_width: extra[1],
        has_bias: layer.get_item(9)?.is_truthy()?.into(),
        transposed: layer.get_item(10)?.is_truthy()?.into(),
        ..Default::default()
    })
}

#[pyclass(frozen)]
pub struct ConvPlan {
    options: tenport_conv_options_t,
    /// `None` in the plan of a bias.
    groups: Option<i64>,
    /// ttnn's logical shape for the result.
    #[pyo3(get)]
    shape: (i64, i64, i64, i64),
}

#[pymethods]
impl ConvPlan {
    /// `config` holds a `tenport_conv_config_t`, and `chip` the fields of a `tenport_chip_t`.
    #[new]
    unsafe fn new(
        py: Python,
        is_bias: bool,
        layer: &Bound<PyTuple>,
        config: &[u8],
        chip: (i32, i32, i32, i32),
        mirror: Flag,
    ) -> PyResult<Self> {
        assert_eq!(config.len(), size_of::<tenport_conv_config_t>());
        let (layer, config) = (layer_struct(layer)?, config.as_ptr().cast::<tenport_conv_config_t>().read_unaligned());
        let (arch, grid_x, grid_y, free_l1) = chip;
        let chip = tenport_chip_t { arch, grid_x, grid_y, free_l1, ..Default::default() };
        let (mut options, mut shape) = (tenport_conv_options_t::default(), [0; 4]);
        let plan = if is_bias { tenport_conv_plan_bias } else { tenport_conv_plan_weights };
        check_status(py, plan(&layer, &config, &chip, &mut options, shape.as_mut_ptr()))?;
        options.no_mirror = (!mirror.0).into();
        Ok(Self { options, groups: (!is_bias).then_some(layer.groups), shape: shape.into() })
    }

    /// The bytes of a `tenport_conv_options_t`.
    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        as_bytes(py, &self.options)
    }

    /// The shape that `source` has once it is prepared.
    fn padded_shape(&self, py: Python, source: &Tensor) -> PyResult<(i64, i64, i64, i64)> {
        let result = source.prepared(py, self.groups, &self.options)?;
        Ok(std::array::from_fn::<_, 4, _>(|dim| result.shape[dim]).into())
    }

    /// `address` is writable for `size` bytes.
    unsafe fn prepare_into(&self, py: Python, source: &Tensor, address: usize, size: usize) -> PyResult<()> {
        check_status(py, source.prepare_into(py, self.groups, &self.options, (address, size)))
    }
}

/// As a weight, or without `groups` as a bias.
impl Tensor {
    pub fn prepared(
        &self,
        py: Python,
        groups: Option<i64>,
        options: &tenport_conv_options_t,
    ) -> PyResult<tenport_desc_t> {
        let (mut given, mut result) = (tenport_desc_t::default(), tenport_desc_t::default());
        // SAFETY: the pointers are live.
        let status = unsafe {
            tenport_tensor_describe(self.handle(), &mut given);
            match groups {
                Some(groups) => tenport_conv_describe_weights(&given, groups, options, &mut result),
                None => tenport_conv_describe_bias(&given, options, &mut result),
            }
        };
        check_status(py, status).map(|()| result)
    }

    /// # Safety
    /// `address` is writable for `size` bytes.
    pub unsafe fn prepare_into(
        &self,
        py: Python,
        groups: Option<i64>,
        options: &tenport_conv_options_t,
        (address, size): (usize, usize),
    ) -> tenport_status_t {
        py.detach(|| match groups {
            Some(groups) => tenport_conv_prepare_weights_into(self.handle(), groups, options, address as _, size),
            None => tenport_conv_prepare_bias_into(self.handle(), options, address as _, size),
        })
    }
}
