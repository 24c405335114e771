//! Planning a convolution as ttnn does.

use crate::conv::prepared;
use crate::errors::raise;
use crate::tensor::Tensor;
use crate::values::{FromPython, Object, ToPython, wrong_type};
use crate::wait::interruptible;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenport_rs::{self as rs, sys::*};

choices! { Arch(i32):
    "custom" = TENPORT_CHIP_CUSTOM, "wormhole" = TENPORT_CHIP_WORMHOLE, "blackhole" = TENPORT_CHIP_BLACKHOLE
}
choices! { Shards(i32):
    "interleaved" = TENPORT_MEMORY_LAYOUT_INTERLEAVED, "height" = TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED,
    "width" = TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED, "block" = TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED
}
choices! { Slices(i32):
    "none" = TENPORT_SLICE_NONE, "l1_full" = TENPORT_SLICE_L1_FULL, "dram_height" = TENPORT_SLICE_DRAM_HEIGHT,
    "dram_width" = TENPORT_SLICE_DRAM_WIDTH
}

options! { rs::ConvConfig:
    weights_dtype, input_dtype, output_dtype, input_tiled as bool, input_in_l1 as bool, input_shard_layout as Shards,
    input_shards_col_major as bool, input_grid_x, input_grid_y, input_shard_height, input_shard_width, input_channels,
    shard_layout as Shards, act_block_h_override, act_block_w_div, output_grid_x, output_grid_y,
    override_sharding_config as bool, core_grid_x, core_grid_y, reshard_if_not_optimal as bool,
    transpose_shards as bool, full_inner_dim as bool, enable_activation_reuse as bool, enable_act_double_buffer as bool,
    enable_weights_double_buffer as bool, config_tensors_in_dram as bool, output_row_major as bool,
    slice_type as Slices, num_slices, packer_l1_acc as bool, fp32_dest_acc_en as bool;
    enable_kernel_stride_folding: bool => |config, folds| {
        config.enable_kernel_stride_folding = if folds { TENPORT_FOLDING_ON } else { TENPORT_FOLDING_OFF }
    }
}

/// A field of a `tenport.ConvLayer`, or of a plain tuple in its order.
fn field<'py, T: FromPyObjectOwned<'py>>(
    layer: &Bound<'py, PyTuple>,
    index: usize,
    name: &str,
    due: &str,
) -> PyResult<T> {
    let value = layer.get_item(index)?;
    value.extract().map_err(|_| wrong_type(&value, name, due))
}

fn layer_struct(layer: &Bound<PyTuple>) -> PyResult<rs::ConvLayer> {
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
    Ok(rs::ConvLayer {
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

/// Read once, since a model's layers share a few.
#[pyclass(frozen)]
pub struct ConvConfig(rs::ConvConfig);

#[pymethods]
impl ConvConfig {
    #[new]
    fn new(config: &Bound<PyAny>) -> PyResult<Self> {
        FromPython::from_python(config, "config").map(Self)
    }
}

#[pyclass(frozen)]
pub struct ConvPlan {
    how: rs::Preparation,
    /// ttnn's logical shape for the result.
    #[pyo3(get)]
    shape: (i64, i64, i64, i64),
}

#[pymethods]
impl ConvPlan {
    /// `chip` has the fields of a `tenport_chip_t`.
    #[new]
    fn new(
        bias: bool,
        layer: &Bound<PyTuple>,
        config: &ConvConfig,
        chip: &Bound<PyAny>,
        mirror: &Bound<PyAny>,
    ) -> PyResult<Self> {
        let (Arch(arch), grid_x, grid_y, free_l1) = FromPython::from_python(chip, "chip")?;
        let chip = rs::Chip { arch, grid_x, grid_y, free_l1, ..Default::default() };
        let (mut how, shape) = rs::Preparation::plan(bias, &layer_struct(layer)?, &config.0, &chip).map_err(raise)?;
        how.options.no_mirror = (!mirror.is_truthy()?).into();
        Ok(Self { how, shape: shape.into() })
    }

    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.how.options.to_python(py)
    }

    /// The shape that `source` has once it is prepared.
    fn padded_shape<'py>(&self, py: Python<'py>, source: &Tensor) -> Object<'py> {
        prepared(&self.how, source).map(|result| result.shape().to_vec()).to_python(py)
    }

    /// `address` is writable for `size` bytes.
    unsafe fn prepare_into(&self, py: Python, source: &Tensor, address: usize, size: usize) -> PyResult<()> {
        let bytes = std::slice::from_raw_parts_mut(address as *mut u8, size);
        interruptible(py, || self.how.prepare_into(source, bytes)).map_err(raise)
    }

    fn prepare_mesh<'py>(&self, source: &Bound<'py, PyAny>) -> Object<'py> {
        let (py, source) = (source.py(), FromPython::from_python(source, "source")?);
        interruptible(py, || self.how.prepare_mesh(&source)).to_python(py)
    }
}
