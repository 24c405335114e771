//! The formats of the compressed-tensors package.
//!
//! Its config gives each scheme to classes of modules, which a file does not record. So a weight takes the scheme
//! that its tensors fit, and is refused if several fit and would read it differently.

use super::stored::{Stored, numbers, unpacked};
use super::weight::{Weight, swapping_last_two, with_rank};
use crate::convert::{self, Destination, Options};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims, MAX_RANK};
use crate::mesh::AnyTensor;
use crate::tensor::{Tensor, TensorRef};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

const FORMATS: [&str; 10] = [
    "dense",
    "fakequant",
    "float-quantized",
    "int-quantized",
    "mixed-precision",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
    "naive-quantized",
    "nvfp4-pack-quantized",
    "pack-quantized",
];

#[derive(Deserialize)]
pub struct Compressed {
    format: Option<String>,
    #[serde(default)]
    config_groups: BTreeMap<String, Group>,
    sparsity_config: Option<Sparsity>,
    transform_config: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Group {
    format: Option<String>,
    weights: Option<Scheme>,
}

#[derive(Deserialize)]
struct Sparsity {
    format: Option<String>,
}

#[derive(Deserialize)]
struct Scheme {
    num_bits: u8,
    #[serde(rename = "type")]
    kind: String,
    symmetric: Option<bool>,
    strategy: Option<String>,
    group_size: Option<i64>,
    block_structure: Option<[i64; 2]>,
}

/// One weight's tensors.
struct Parts {
    values: TensorRef,
    packed: bool,
    shape: Option<TensorRef>,
    scale: TensorRef,
    global_scale: Option<TensorRef>,
    zero_point: Option<TensorRef>,
}

impl Compressed {
    pub fn checked(self) -> Result<Self> {
        let sparsity = self.sparsity_config.as_ref().map(|sparsity| &sparsity.format);
        let formats = self.config_groups.values().map(|group| &group.format).chain([&self.format]).chain(sparsity);
        for format in formats.flatten() {
            let known = FORMATS.contains(&format.as_str());
            ensure!(
                known,
                Unsupported,
                "compressed-tensors' format {format:?} is not supported; these are: {FORMATS:?}"
            );
        }
        for Scheme { num_bits, kind, .. } in self.schemes() {
            let known = matches!((kind.as_str(), num_bits), ("int" | "float", 4 | 8));
            ensure!(
                known,
                Unsupported,
                "{num_bits}-bit {kind} weights are not supported; 4 and 8-bit int and float are"
            );
        }
        let rotated = self.transform_config.as_ref().is_some_and(|transforms| !transforms.is_empty());
        ensure!(!rotated, Unsupported, "a transform_config is not supported: the weights are those of a rotated model");
        Ok(self)
    }

    pub fn take(&self, name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
        let stem = name.strip_suffix("_packed").unwrap_or(name);
        let part = |end: &str| format!("{stem}_{end}");
        if !(stem == "weight" || stem.ends_with(".weight")) || stored.get(&part("scale")).is_none() {
            return Ok(None);
        }
        let parts = Parts {
            values: stored.require(name)?,
            packed: stem != name,
            shape: stored.take(&part("shape")),
            scale: stored.require(&part("scale"))?,
            global_scale: stored.take(&part("global_scale")),
            zero_point: stored.take(&part("zero_point")),
        };
        let reordered = stored.get(&part("g_idx")).is_some();
        ensure!(!reordered, Unsupported, "its groups are in activation order (weight_g_idx), which is not supported");
        if parts.values.desc().dtype().is_wide_float() {
            // Calibrated, but saved without compression.
            stored.0.insert(name.into(), AnyTensor::Single(parts.values));
            return Ok(None);
        }

        let mut readings = self.schemes().map(|scheme| scheme.read(&parts)).collect::<Vec<_>>();
        readings.sort_by_key(Result::is_err);
        let mut readings = readings.into_iter();
        let weight = readings.next().ok_or_else(|| error!(BadFile, "the config has no scheme for weights"))??;
        let alike =
            readings.flatten().all(|other| other.block == weight.block && other.codes.desc() == weight.codes.desc());
        ensure!(alike, Unsupported, "several of the config's groups fit it, and they would give different values");
        Ok(Some((stem.into(), weight)))
    }

    fn schemes(&self) -> impl Iterator<Item = &Scheme> {
        self.config_groups.values().filter_map(|group| group.weights.as_ref())
    }
}

impl Scheme {
    fn read(&self, parts: &Parts) -> Result<Weight> {
        let mut weight = Weight::new(self.codes(parts)?, &parts.scale)?;
        weight.block = self.block(&weight)?;
        weight.zero_point = self.zero_point(parts, &weight)?;
        if let Some(global) = &parts.global_scale {
            ensure!(global.desc().count() == 1, BadFile, "its global scale has shape {:?}", global.desc().shape());
            weight.divisor = Some(global.reshape(&[])?);
        }
        // The package computes in the scale's dtype, and in bfloat16 if that is too narrow.
        let scale = weight.scale.desc().dtype();
        let narrow = weight.codes.desc().dtype() == DType::FLOAT4 || !scale.is_wide_float();
        Ok(Weight { rounding: if narrow { DType::BFLOAT16 } else { scale }, ..weight })
    }

    fn codes(&self, Parts { values, packed, shape, .. }: &Parts) -> Result<TensorRef> {
        let (bits, kind, dtype) = (self.num_bits, self.kind.as_str(), values.desc().dtype());
        match (kind, packed, dtype) {
            ("int", false, DType::INT8) => Ok(values.clone()),
            ("float", false, _) if dtype.is_float() && dtype.bits() == bits => Ok(values.clone()),
            ("float", true, DType::UINT8) if bits == 4 => unpacked(values, DType::FLOAT4),
            ("int", true, DType::INT32) => {
                let shape = shape.as_ref().filter(|shape| shape.desc().count() <= MAX_RANK);
                let shape = numbers(shape.ok_or_else(|| error!(BadFile, "its weight_shape is missing"))?)?;
                self.unpack(values, &shape.iter().map(|&extent| extent as i64).collect::<Dims>())
            }
            _ => Err(error!(BadFile, "it is {dtype}, which does not hold the config's {bits}-bit {kind} weights")),
        }
    }

    /// Rows of int32 words hold unsigned codes, and are filled up at the end.
    fn unpack(&self, words: &TensorRef, shape: &[i64]) -> Result<TensorRef> {
        let (bits, codes) = (self.num_bits, unpacked(words, self.unsigned()?)?);
        match (shape.split_last(), codes.desc().shape().split_last()) {
            (Some((&columns, outer)), Some((&filled, stored)))
                if outer == stored && (filled - self.per_word() + 1..=filled).contains(&columns) =>
            {
                codes.slice(outer.len(), 0, columns, 1)
            }
            _ => Err(error!(BadFile, "{:?} words do not hold {shape:?} values of {bits} bits", words.desc().shape())),
        }
    }

    fn block(&self, weight: &Weight) -> Result<Dims> {
        let (shape, row) = (weight.shape(), [i64::MAX]);
        let sides = match (self.strategy.as_deref(), &self.group_size, &self.block_structure) {
            (Some("tensor"), ..) | (None, None, _) => shape,
            (Some("channel"), ..) | (None, Some(-1), _) => &row,
            (Some("group" | "tensor_group") | None, Some(size), _) => std::slice::from_ref(size),
            (Some("block"), _, Some(block)) => block,
            (Some(other), ..) => {
                return Err(error!(Unsupported, "the strategy {other:?} is unknown, or lacks its size"));
            }
        };
        let strategy = self.strategy.as_deref().unwrap_or("default");
        weight.fitting(sides).ok_or_else(|| weight.misfit(format_args!("the config's {strategy} strategy")))
    }

    /// Packing adds half the range to each code, so the zero point gets it too.
    fn zero_point(&self, parts: &Parts, weight: &Weight) -> Result<Option<TensorRef>> {
        let bias = if weight.codes.desc().dtype().code() == code::UINT { 1 << (self.num_bits - 1) } else { 0 };
        let (grid, Some(stored)) = (weight.scale.desc().shape(), &parts.zero_point) else {
            ensure!(self.symmetric != Some(false), BadFile, "its weight_zero_point is missing");
            return (bias > 0).then(|| Tensor::from_bytes(Desc::row_major(DType::UINT8, &[])?, &[bias])).transpose();
        };
        if bias > 0 && stored.desc().dtype() == DType::INT32 {
            return self.unpack_columns(stored, grid).map(Some);
        }
        let (stored, shape) = (with_rank(stored, grid.len())?, stored.desc().shape());
        ensure!(stored.desc().shape() == grid, BadFile, "its zero point has shape {shape:?}, and its scale {grid:?}");
        if bias == 0 {
            return Ok(Some(stored));
        }
        let biased = numbers(&stored)?.into_iter().flat_map(|point| ((point + f64::from(bias)) as i16).to_ne_bytes());
        Tensor::from_bytes(Desc::row_major(DType::new(code::INT, 16, 1)?, grid)?, &biased.collect::<Vec<_>>()).map(Some)
    }

    /// Zero points are packed down their columns. No view can undo that, so they are copied.
    fn unpack_columns(&self, words: &TensorRef, grid: &[i64]) -> Result<TensorRef> {
        let rank = words.desc().rank();
        ensure!(
            rank >= 2 && rank == grid.len(),
            BadFile,
            "its zero point has rank {rank}, and its scale {}",
            grid.len()
        );
        let order = swapping_last_two(rank);
        let columns = convert::convert(&words.permute(&order)?, &Options::default(), Destination::Fresh)?;
        let shape: Dims = order.iter().map(|&dim| grid[dim]).collect();
        self.unpack(&columns, &shape).map_err(|error| error.context("its zero point"))?.permute(&order)
    }

    fn unsigned(&self) -> Result<DType> {
        DType::new(code::UINT, self.num_bits, 1)
    }

    fn per_word(&self) -> i64 {
        32 / i64::from(self.num_bits)
    }
}
