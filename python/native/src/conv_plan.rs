//! Planning a convolution as ttnn does.

use crate::capsule;
use crate::errors::raise;
use crate::tensor::Tensor;
use crate::values::{FromPython, Object, ToPython, wrong_type};
use crate::wait::interruptible;
use pyo3::exceptions::{PyNotImplementedError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tenport_rs::{self as rs, sys::*};

/// A result of this size takes some ten microseconds, on one thread.
const BRIEF_BYTES: usize = 128 << 10;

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

pub fn layer_struct(layer: &Bound<PyTuple>) -> PyResult<rs::ConvLayer> {
    let count = |index, name| field::<i64>(layer, index, name, "an integer");
    let pair = |index, name| field::<[i64; 2]>(layer, index, name, "two integers, a height and a width");
    let (input, kernel, stride) = (pair(2, "the input's size")?, pair(3, "kernel_size")?, pair(4, "stride")?);
    let dilation = pair(6, "dilation")?;
    let (groups, batch_size, extra) = (count(7, "groups")?, count(8, "batch_size")?, pair(11, "output_padding")?);
    let [padding_top, padding_bottom, padding_left, padding_right] = match pair(5, "padding") {
        Ok([height, width]) => [height, height, width, width],
        Err(_) => field::<Vec<i64>>(layer, 5, "padding", "two or four integers")?.try_into().map_err(|padding| {
            PyValueError::new_err(format!("padding is {padding:?}; it must have two or four sides"))
        })?,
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

#[pyclass(frozen)]
pub struct ConvPlan {
    pub how: rs::Preparation,
    layer: rs::ConvLayer,
    /// ttnn's logical shape for the result.
    #[pyo3(get)]
    pub shape: (i64, i64, i64, i64),
}

impl ConvPlan {
    pub fn of(is_bias: bool, layer: rs::ConvLayer, config: &rs::ConvConfig, chip: &rs::Chip) -> PyResult<Self> {
        let (how, shape) = rs::Preparation::plan(is_bias, &layer, config, chip).map_err(raise)?;
        Ok(Self { how, layer, shape: shape.into() })
    }

    /// The plan has the dtype, so the source's does not matter.
    pub fn result(&self, source: &Tensor) -> rs::Result<rs::Desc> {
        self.how.describe(&rs::Desc::new(rs::DType::FLOAT32, source.shape()))
    }
}

#[pymethods]
impl ConvPlan {
    /// `chip` has the fields of a `tenport_chip_t`.
    #[new]
    fn new(bias: bool, layer: &Bound<PyTuple>, config: &Bound<PyAny>, chip: &Bound<PyAny>) -> PyResult<Self> {
        let config = FromPython::from_python(config, "config")?;
        let (Arch(arch), grid_x, grid_y, free_l1) = FromPython::from_python(chip, "chip")?;
        Self::of(bias, layer_struct(layer)?, &config, &rs::Chip { arch, grid_x, grid_y, free_l1, ..Default::default() })
    }

    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.how.options.to_python(py)
    }

    /// ttnn takes a weight that is not the layer's, and then follows partly the one and partly the other.
    pub fn check(&self, py: Python, source: &Tensor) -> PyResult<()> {
        let rs::ConvLayer { in_channels, out_channels, groups, kernel_height, kernel_width, .. } = self.layer;
        let (shape, printed) = (source.shape(), |shape| PyTuple::new(py, shape));
        if self.how.groups.is_none() {
            if shape.last() == Some(&out_channels) && source.element_count() == out_channels {
                return Ok(());
            }
            let message = format!("the bias has the shape {}, but out_channels is {out_channels}", printed(shape)?);
            return Err(PyValueError::new_err(message));
        }
        let (first, second) =
            if self.layer.transposed != 0 { (in_channels, out_channels) } else { (out_channels, in_channels) };
        let due = [first, second / groups, kernel_height, kernel_width];
        let is_1d = (self.layer.input_height, kernel_height) == (1, 1);
        if shape == due || is_1d && shape == [due[0], due[1], kernel_width] {
            return Ok(());
        }
        let message =
            format!("the weight has the shape {}, but the layer's is {}", printed(shape)?, PyTuple::new(py, due)?);
        Err(PyNotImplementedError::new_err(message))
    }

    /// The shape that `source` has once it is prepared.
    fn padded_shape<'py>(&self, py: Python<'py>, source: &Tensor) -> Object<'py> {
        self.result(source).map_err(raise)?.shape().to_python(py)
    }

    /// `capsule` has the bytes of a new ttnn tensor, which nothing else uses yet.
    pub unsafe fn prepare_into(&self, source: &Tensor, capsule: &Bound<PyAny>, is_zeroed: bool) -> PyResult<()> {
        let (stored, mut how) = (capsule::consume(capsule)?, self.how);
        how.options.buffer_is_zeroed = is_zeroed.into();
        let bytes = match stored.byte_size() {
            0 => &mut [],
            size => std::slice::from_raw_parts_mut(stored.data().cast(), size),
        };
        // The result, which may be far larger than the source, says how long it takes.
        let is_brief = bytes.len() <= BRIEF_BYTES && source.is_at_hand() && !source.has_context();
        let mut prepare = || how.prepare_into(source, bytes);
        if is_brief { prepare() } else { interruptible(capsule.py(), prepare) }.map_err(raise)
    }

    fn prepare_mesh<'py>(&self, source: &Bound<'py, PyAny>) -> Object<'py> {
        let (py, source) = (source.py(), FromPython::from_python(source, "source")?);
        interruptible(py, || self.how.prepare_mesh(&source)).to_python(py)
    }
}
