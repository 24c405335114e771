//! Symmetric int8 codes, in torch's arithmetic. Only the scales are computed now; the codes stay lazy.

use super::channels::{along, tensor_of, vector};
use super::magnitudes::largest_magnitudes;
use super::scaled::{Affine, readable, scaled_and_rounded};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::feature;
use crate::kernels::cast::Cast;
use crate::kernels::{DefaultFloatMode, Isa};
use crate::tensor::TensorRef;

/// The codes, and a scale for each entry of `dim` or one for all. Without `given` scales, the largest magnitude
/// becomes ±127: kernels that add two products in 16 bits count on weights without -128.
pub fn quantize(
    values: &TensorRef,
    dtype: DType,
    dim: Option<usize>,
    given: Option<&TensorRef>,
) -> Result<(TensorRef, TensorRef)> {
    ensure!(dtype == DType::INT8, Unsupported, "dtype is {dtype}; the codes can only be int8");
    let shape = values.desc().shape();
    let broadcast_shape = along(shape, dim)?;
    let scale_shape = dim.map_or(&[][..], |dim| &shape[dim..=dim]);
    let given = given.map(|given| given_scales(given, scale_shape, &broadcast_shape)).transpose()?;

    feature::CONVERT.require()?;
    let values = readable("values", values)?;
    let (mut scales, _mode) = (largest_magnitudes(&values, dim)?, DefaultFloatMode::enter());
    if let Some(channel) = scales.iter().position(|largest| !largest.is_finite()) {
        let what = if scales[channel].is_nan() { "a NaN" } else { "an infinity or a number too large for float32" };
        let place = dim.map_or_else(String::new, |dim| format!(" at index {channel} of dimension {dim}"));
        return Err(error!(InvalidArgument, "the values hold {what}{place}, which has no int8 code"));
    }
    scales.iter_mut().for_each(|scale| *scale = (*scale / 127.0).max(f32::EPSILON));
    let scales = given.unwrap_or(scales);

    // Dividing would round some values the other way than torch does.
    let affine = Affine { scale: Some(tensor_of(&broadcast_shape, |at| 1.0 / scales[at])?), ..Affine::default() };
    let codes = scaled_and_rounded(&values, &affine, DType::INT8, Cast::to_nearest_int8(Isa::current()))?;
    Ok((codes, tensor_of(scale_shape, |at| scales[at])?))
}

fn given_scales(given: &TensorRef, due: &[i64], broadcast_shape: &[i64]) -> Result<Vec<f32>> {
    let (shape, count) = (given.desc().shape(), due.iter().product::<i64>() as usize);
    ensure!(
        given.desc().count() == count && (shape.len() <= 1 || shape == broadcast_shape),
        InvalidArgument,
        "scale has shape {shape:?}, but the values need {due:?} {}",
        if due.is_empty() { "unless dim names their channels" } else { "for that dim" }
    );
    let (scales, _mode) = (vector("scale", given, count)?, DefaultFloatMode::enter());
    match scales.iter().position(|&scale| !(scale > 0.0 && scale.is_normal())) {
        Some(at) => {
            Err(error!(InvalidArgument, "scale[{at}] is {:?}; it must be a positive, normal float32", scales[at]))
        }
        None => Ok(scales),
    }
}
