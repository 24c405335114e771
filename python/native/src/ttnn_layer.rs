//! The keywords of ttnn's preparation calls, with its configs and devices, in the planner's terms.
//!
//! A model's start leaves little of this code in the cache, and there each Python frame costs as much as planning.
//! `bindings` is `tenport.ttnn._bindings`, which has what is needed of ttnn and of the package.

use crate::conv_plan::{ConvPlan, layer_struct};
use crate::interpreter::call;
use crate::values::{FromPython, Object, Options, keywords};
use pyo3::exceptions::{PyKeyError, PyNotImplementedError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use tenport_rs::{self as rs, sys::*};

/// An attribute, by a name that is made once.
macro_rules! get {
    ($object:expr, $name:ident) => {{
        let object = &$object;
        object.getattr(pyo3::intern!(object.py(), stringify!($name)))?
    }};
}

/// The result of one of ttnn's getters, which run no Python code.
macro_rules! ask {
    ($object:expr, $name:ident) => {{
        let object = &$object;
        object.call_method0(pyo3::intern!(object.py(), stringify!($name)))?
    }};
}

/// A keyword that must have been given.
macro_rules! required {
    ($given:expr, $name:ident) => {
        $crate::ttnn_layer::present(&$given.$name, stringify!($name))?
    };
}
pub(crate) use {ask, get, required};

macro_rules! keyword_struct {
    ($($name:ident),*) => {
        #[derive(Default)]
        pub struct Keywords<'py> {
            $(pub $name: Option<Bound<'py, PyAny>>,)*
            pub has_others: bool,
        }

        impl<'py> Keywords<'py> {
            pub fn read(given: &Bound<'py, PyDict>) -> PyResult<Self> {
                let mut known = Self::default();
                for (name, value) in given {
                    match name.cast::<PyString>()?.to_str()? {
                        $(stringify!($name) => known.$name = Some(value),)*
                        _ => known.has_others = true,
                    }
                }
                Ok(known)
            }
        }
    };
}

keyword_struct! {
    weight_tensor, bias_tensor, input_memory_config, input_layout, weights_format, in_channels, out_channels, batch_size,
    input_height, input_width, kernel_size, stride, padding, output_padding, dilation, has_bias, groups, device,
    input_dtype, output_dtype, conv_config, compute_config, slice_config, dram_slice_config, mirror_kernel,
    input_channels
}

pub fn present<'a, 'py>(value: &'a Option<Bound<'py, PyAny>>, name: &'static str) -> PyResult<&'a Bound<'py, PyAny>> {
    value.as_ref().ok_or_else(|| PyKeyError::new_err(name))
}

/// A keyword that is neither missing nor None.
pub fn optional<'a, 'py>(value: &'a Option<Bound<'py, PyAny>>) -> Option<&'a Bound<'py, PyAny>> {
    value.as_ref().filter(|value| !value.is_none())
}

/// What a member of one of ttnn's enumerations stands for.
pub fn meaning<T: Copy>(member: &Bound<PyAny>, meanings: &[(&str, T)]) -> PyResult<Option<T>> {
    let name = get!(member, _name_);
    let name = name.cast::<PyString>()?.to_str()?;
    Ok(meanings.iter().find(|known| known.0 == name).map(|known| known.1))
}

pub fn is_named(member: &Bound<PyAny>, name: &str) -> PyResult<bool> {
    Ok(meaning(member, &[(name, ())])?.is_some())
}

pub const FLOATS: &[(&str, rs::DType)] = &[
    ("BFLOAT16", rs::DType::BFLOAT16),
    ("FLOAT32", rs::DType::FLOAT32),
    ("BFLOAT8_B", rs::DType(TENPORT_BFLOAT8_B)),
    ("BFLOAT4_B", rs::DType(TENPORT_BFLOAT4_B)),
];
const SHARDS: &[(&str, i32)] = &[
    ("HEIGHT_SHARDED", TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED),
    ("BLOCK_SHARDED", TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED),
    ("WIDTH_SHARDED", TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED),
];
const CHIPS: &[(&str, i32)] = &[("WORMHOLE_B0", TENPORT_CHIP_WORMHOLE), ("BLACKHOLE", TENPORT_CHIP_BLACKHOLE)];

/// The same for a member that the planner must have rules for.
fn planned<T: Copy>(member: &Bound<PyAny>, name: &str, meanings: &[(&str, T)]) -> PyResult<T> {
    match meaning(member, meanings)? {
        Some(meaning) => Ok(meaning),
        None => Err(PyNotImplementedError::new_err(format!("{name} is {}", get!(member, _name_)))),
    }
}

/// Sets the fields that ttnn's object has under the same names.
macro_rules! copy_fields {
    ($config:ident, $object:expr, $($name:ident),*) => {
        $($config.set(stringify!($name), Some(&get!($object, $name)).filter(|value| !value.is_none()))?;)*
    };
}

impl<'py> Keywords<'py> {
    pub fn plan(
        &self,
        bindings: &Bound<'py, PyAny>,
        dtype: rs::DType,
        is_bias: bool,
        transposed: bool,
    ) -> PyResult<ConvPlan> {
        let py = bindings.py();
        let flag = |value: &Option<Bound<'py, PyAny>>| value.as_ref().map_or(Ok(true), Bound::is_truthy);
        let layer = (
            required!(self, in_channels),
            required!(self, out_channels),
            (required!(self, input_height), required!(self, input_width)),
            required!(self, kernel_size),
            required!(self, stride),
            required!(self, padding),
            required!(self, dilation),
            required!(self, groups),
            required!(self, batch_size),
            flag(&self.has_bias)?,
            transposed,
            self.output_padding.clone().map_or_else(|| (0, 0).into_pyobject(py).map(Bound::into_any), Ok)?,
        );
        let config = self.config(bindings, dtype)?;
        let chip = chip_of(bindings, required!(self, device), &config)?;
        let mut plan = ConvPlan::of(is_bias, layer_struct(&layer.into_pyobject(py)?)?, &config, &chip)?;
        plan.how.options.no_mirror = (!flag(&self.mirror_kernel)?).into();
        Ok(plan)
    }

    fn config(&self, bindings: &Bound<'py, PyAny>, dtype: rs::DType) -> PyResult<rs::ConvConfig> {
        let memory = required!(self, input_memory_config);
        let conv = optional(&self.conv_config).map_or_else(|| default_config(bindings), |conv| Ok(conv.clone()))?;
        let mut config = rs::ConvConfig { weights_dtype: dtype.0, ..Default::default() };
        copy_fields! {
            config, conv, enable_kernel_stride_folding, act_block_h_override, act_block_w_div, override_sharding_config,
            reshard_if_not_optimal, transpose_shards, full_inner_dim, enable_activation_reuse, enable_act_double_buffer,
            enable_weights_double_buffer, config_tensors_in_dram
        }
        if let Some(compute) = optional(&self.compute_config) {
            copy_fields!(config, compute, packer_l1_acc, fp32_dest_acc_en);
        }
        config.set("input_channels", optional(&self.input_channels))?;

        let (is_sharded, slices) = (ask!(memory, is_sharded).is_truthy()?, optional(&self.slice_config));
        let slices = slices.or(optional(&self.dram_slice_config));
        let has_cores =
            config.override_sharding_config != 0 || get!(conv, override_output_sharding_config).is_truthy()?;
        if is_sharded || has_cores || slices.is_some() {
            for (name, value) in keywords(&call(&get!(bindings, placement_of), (&conv, memory, slices))?)? {
                config.set(name.extract()?, Some(&value))?;
            }
        }
        // In C, zero would mean the default.
        if config.act_block_w_div < 1 {
            return Err(PyValueError::new_err("act_block_w_div is 0; it must be at least 1"));
        }
        config.input_in_l1 = match meaning(&get!(memory, buffer_type), &[("L1", true), ("DRAM", false)])? {
            Some(in_l1) if in_l1 || !is_sharded => in_l1.into(),
            _ => {
                let message = "input_memory_config is neither in L1 nor interleaved in DRAM";
                return Err(PyNotImplementedError::new_err(message));
            }
        };
        config.input_dtype = planned(required!(self, input_dtype), "input_dtype", FLOATS)?.0;
        if let Some(dtype) = optional(&self.output_dtype) {
            config.output_dtype = planned(dtype, "output_dtype", FLOATS)?.0;
        }
        if let Some(layout) = Some(get!(conv, shard_layout)).filter(|layout| !layout.is_none()) {
            config.shard_layout = planned(&layout, "shard_layout", SHARDS)?;
        }
        config.input_tiled = planned(required!(self, input_layout), "input_layout", &[("TILE", 1), ("ROW_MAJOR", 0)])?;
        config.output_row_major = is_named(&get!(conv, output_layout), "ROW_MAJOR")?.into();
        Ok(config)
    }
}

fn default_config<'py>(bindings: &Bound<'py, PyAny>) -> Object<'py> {
    bindings.call_method0(intern!(bindings.py(), "Conv2dConfig"))
}

fn chip_of(bindings: &Bound<PyAny>, device: &Bound<PyAny>, config: &rs::ConvConfig) -> PyResult<rs::Chip> {
    let grid = ask!(device, compute_with_storage_grid_size);
    // ttnn lists every block of L1 to tell what is free, and only slices from DRAM depend on that.
    let may_slice = config.input_in_l1 == 0 || config.slice_type != TENPORT_SLICE_NONE;
    let free_l1 = match may_slice {
        true => {
            let view = call(&get!(bindings, get_memory_view), (device, get!(bindings, L1)))?;
            i32::from_python(&get!(view, total_bytes_free_per_bank), "chip")?
        }
        false => 1,
    };
    let arch = meaning(&ask!(device, arch), CHIPS)?.unwrap_or(TENPORT_CHIP_CUSTOM);
    let (grid_x, grid_y) = (get!(grid, x).extract()?, get!(grid, y).extract()?);
    Ok(rs::Chip { arch, grid_x, grid_y, free_l1, ..Default::default() })
}

/// The plan for the keywords of a preparation call, and perhaps `input_channels`.
#[pyfunction]
pub fn ttnn_plan<'py>(
    bindings: &Bound<'py, PyAny>,
    dtype: &Bound<'py, PyAny>,
    is_bias: bool,
    transposed: bool,
    given: &Bound<'py, PyDict>,
) -> PyResult<ConvPlan> {
    Keywords::read(given)?.plan(bindings, FromPython::from_python(dtype, "weights_dtype")?, is_bias, transposed)
}
