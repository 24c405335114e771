//! An operand of ggml's as dense floats in four dimensions, an op's attributes, and noise that stands for rounding.

use crate::diff::steps::largest;
use crate::diff::values::{cast, dims};
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::Attribute;
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};

pub struct Array {
    pub dims: [usize; 4],
    pub values: Vec<f32>,
}

impl Array {
    /// Of a host tensor with elements, and at most four dimensions.
    pub fn of(tensor: &TensorRef) -> Result<Self> {
        Ok(Self { dims: dims(tensor.desc().shape()), values: elements(tensor, DType::FLOAT32)? })
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.dims[3]..][..self.dims[3]]
    }

    /// Its row for a row of an array of the dimensions `of`, along which it repeats.
    pub fn repeated_row(&self, of: [usize; 4], row: usize) -> &[f32] {
        let [outer, inner, height, _] = self.dims;
        self.row((row / of[2] / of[1] % outer * inner + row / of[2] % of[1] % inner) * height + row % of[2] % height)
    }
}

/// `None` unless each is below `limit`. A cache has more cells than float32 can count.
pub fn indices(tensor: &TensorRef, limit: usize) -> Result<Option<Vec<usize>>> {
    let all = elements::<f64>(tensor, DType::FLOAT64)?;
    Ok(all.into_iter().map(|index| (0.0..limit as f64).contains(&index).then_some(index as usize)).collect())
}

fn elements<T: Copy>(tensor: &TensorRef, dtype: DType) -> Result<Vec<T>> {
    assert!(dtype.whole_bytes() == size_of::<T>() && tensor.desc().count() > 0);
    let copy = cast(tensor, dtype)?;
    // SAFETY: the copy is aligned and dense, and holds floats of this size.
    Ok(unsafe { std::slice::from_raw_parts(copy.stored_range().start.cast(), copy.desc().count()) }.to_vec())
}

pub fn tensor_of(shape: &[i64], values: &[f32]) -> Result<TensorRef> {
    // SAFETY: floats have no padding.
    let bytes = unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
    Tensor::from_bytes(Desc::row_major(DType::FLOAT32, shape)?, bytes)
}

fn attribute<'a>(op: &'a OpRecord, name: &str) -> Option<&'a Attribute> {
    op.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
}

pub fn number(op: &OpRecord, name: &str) -> Option<f32> {
    match attribute(op, name)? {
        Attribute::Float(value) => Some(value.0 as f32),
        Attribute::Int(value) => Some(*value as f32),
        _ => None,
    }
}

pub fn integers<'a>(op: &'a OpRecord, name: &str) -> Option<&'a [i64]> {
    match attribute(op, name)? {
        Attribute::Ints(values) => Some(values),
        Attribute::Int(value) => Some(std::slice::from_ref(value)),
        _ => None,
    }
}

/// Spread evenly from -1 to 1.
pub fn random(seed: u64) -> f32 {
    let mixed = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as i32 as f32 / -(i32::MIN as f32)
}

fn random_for(index: usize, value: f32) -> f32 {
    random((index as u64) << 32 | u64::from(value.to_bits()))
}

/// Moves each value by up to this share of itself.
pub fn blur(values: &mut [f32], unit: f64) {
    values.iter_mut().enumerate().for_each(|(at, value)| *value *= 1.0 + unit as f32 * random_for(at, *value));
}

/// Moves each value by up to half a step, which is this share of the largest in its block.
pub fn blur_blocks(values: &mut [f32], extent: usize, unit: f64) {
    for block in values.chunks_mut(extent).filter(|_| unit > 0.0) {
        let half_step = (largest(block) * unit / 2.0) as f32;
        block.iter_mut().enumerate().for_each(|(at, value)| *value += half_step * random_for(at, *value));
    }
}

/// What is rounded inside an op. By default nothing is.
#[derive(Clone, Copy, Default)]
pub struct Rounding {
    /// Of floats.
    pub unit: f64,
    /// The step of a weight's blocks.
    pub weight_unit: f64,
    /// The blocks in which a product rounds its activations to int8.
    pub activation_extent: Option<usize>,
}
