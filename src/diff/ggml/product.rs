//! ggml's products: computed in full, or checked in one pass over the weight.

use super::array::{Array, Rounding, blur_blocks, indices, random};
use crate::diff::noise::ACTIVATION_UNIT;
use crate::diff::steps::{SCALED_ELEMENTS, dot, largest, visit_rows};
use crate::diff::values::{block_dtype, dims, element_count, shape};
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::tensor::TensorRef;

/// A row of a product is checked through so many sums of its values, with random signs. The same sums of the
/// weight's rows predict them, which costs one pass over the weight.
const SUMS: usize = 16;
/// A block's scale is a float16, so no step is finer than what its underflow leaves.
const LEAST_STEP: f32 = 1e-5;

/// The sums of one row of a product.
#[derive(Clone, Copy, Default)]
struct Row {
    due: [f64; SUMS],
    /// What rounding these very activations to int8 changes. Such errors need not cancel.
    rounded: [f64; SUMS],
    /// The square of what errors of that size change if they are unrelated.
    noise: f64,
}

/// For each row of a product, which of the weight's matrices makes it. `None` if the operands do not fit.
fn matrices(op: &OpRecord, inputs: &[TensorRef]) -> Result<Option<Vec<usize>>> {
    let [[outer, inner, width, terms], given, made] =
        [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|record| dims(shape(record)));
    if terms == 1 || given[3] != terms || made[3] != width || made[..2] != given[..2] {
        return Ok(None);
    }
    let Some(choices) = op.inputs.get(2) else {
        // Neighbouring matrices share a weight, as heads share their keys.
        let shared = |at: usize| at / given[1] / (given[0] / outer) * inner + at % given[1] / (given[1] / inner);
        let fits = made[2] == given[2] && given[0] % outer == 0 && given[1] % inner == 0;
        return Ok(fits.then(|| (0..made[..3].iter().product()).map(|row: usize| shared(row / made[2])).collect()));
    };
    // A token has one row for all of its experts, or one for each.
    let fits = [outer, made[0]] == [1, 1]
        && [1, made[2]].contains(&given[2])
        && element_count(choices) == Some(made[1] * made[2]);
    Ok(indices(&inputs[2], inner)?.filter(|_| fits))
}

pub fn multiply(op: &OpRecord, inputs: &[TensorRef], rounding: Rounding) -> Result<Option<Vec<f32>>> {
    let Some(matrices) = matrices(op, inputs)? else { return Ok(None) };
    let ([outer, inner, width, _], mut factor) = (dims(shape(&op.inputs[0])), Array::of(&inputs[1])?);
    if let Some(extent) = rounding.activation_extent {
        blur_blocks(&mut factor.values, extent, ACTIVATION_UNIT);
    }
    let mut rows = vec![Vec::new(); outer * inner];
    matrices.iter().enumerate().for_each(|(row, &matrix)| rows[matrix].push(row));
    let uses = dims(shape(&op.outputs[0]))[2] / factor.dims[2];
    let (mut output, mut weights) = (vec![0.0; matrices.len() * width], Vec::new());
    visit_rows(&inputs[0], &mut |at, col, values| {
        values.clone_into(&mut weights);
        blur_blocks(&mut weights, SCALED_ELEMENTS, rounding.weight_unit);
        for &row in &rows[at / width] {
            output[row * width + at % width] += dot(&weights, &factor.row(row / uses)[col..][..weights.len()]) as f32;
        }
    })?;
    Ok(Some(output))
}

#[derive(Default)]
pub struct Errors {
    /// For each row of the output, about how long its error is, its due values are, and the error that rounding explains.
    pub rows: Vec<[f64; 3]>,
    /// How far the scale of the whole is off, and what rounding explains of that. Most noise averages out of it.
    pub scale: [f64; 2],
}

pub fn errors(op: &OpRecord, inputs: &[TensorRef], output: &Array, unit: f64) -> Result<Errors> {
    let [[outer, inner, width, terms], given, made] =
        [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|record| dims(shape(record)));
    let Some(matrices) = matrices(op, inputs)? else { return Ok(Errors::default()) };
    let count = SUMS.min(width);
    let mut sums = vec![0f32; outer * inner * count * terms];
    visit_rows(&inputs[0], &mut |row, col, values| {
        let (sum, sign) = (row / width * count + row % width % SUMS, sign(row % width));
        sums[sum * terms + col..].iter_mut().zip(values).for_each(|(sum, value)| *sum += sign * value);
    })?;

    let mut rows = vec![Row::default(); matrices.len()];
    let uses = made[2] / given[2];
    let extent = block_dtype(&op.inputs[0]).map_or(SCALED_ELEMENTS, DType::block_extent);
    let mut changes = Vec::new();
    visit_rows(&inputs[1], &mut |at, col, values| {
        for (row, matrix) in rows[at * uses..][..uses].iter_mut().zip(&matrices[at * uses..]) {
            for (block, values) in values.chunks(extent).enumerate() {
                let step = ((largest(values) * ACTIVATION_UNIT) as f32).max(LEAST_STEP);
                changes.clear();
                changes.extend(values.iter().map(|value| (value / step).round() * step - value));
                for sum in 0..count {
                    let weights = &sums[(matrix * count + sum) * terms + col + block * extent..][..values.len()];
                    row.due[sum] += dot(weights, values);
                    row.rounded[sum] += dot(weights, &changes);
                    row.noise += dot(weights, weights) * f64::from(step).powi(2) / 12.0;
                }
            }
        }
    })?;

    let length = |sums: &[f64; SUMS]| sums.iter().map(|sum| sum * sum).sum::<f64>().sqrt();
    let (mut squares, mut excess, mut bias, mut variance) = (0.0, 0.0, 0.0, 0.0);
    let errors = rows.iter().enumerate().map(|(at, row)| {
        let mut errors = row.due;
        output.row(at).iter().enumerate().for_each(|(col, value)| errors[col % SUMS] -= f64::from(sign(col) * value));
        let along = |sums: &[f64; SUMS]| sums.iter().zip(&row.due).map(|(sum, due)| sum * due).sum::<f64>();
        squares += along(&row.due);
        excess -= along(&errors);
        bias += along(&row.rounded);
        variance += along(&row.due) * row.noise / count as f64;
        [length(&errors), length(&row.due), row.noise.sqrt().max(length(&row.rounded)) + unit * length(&row.due)]
    });
    let rows = errors.collect();
    Ok(Errors { rows, scale: [excess.abs() / squares, (bias.abs() + variance.sqrt()) / squares + unit] })
}

fn sign(index: usize) -> f32 {
    random(index as u64).signum()
}
