//! Ops that can be held to their own operands, whatever noise those carry: ggml's products, attention and row-wise ops.

use super::attention_check::wrong_attention;
use super::culprit::Share;
use super::kinds::{is_ggml_softmax, multiplies_by_experts, multiplies_rows};
use super::noise::{ACTIVATION_UNIT, Load};
use super::row_check::wrong_row;
use super::runs::Run;
use super::steps::{SCALED_ELEMENTS, dot, largest, visit_rows};
use super::values::{block_dtype, dims, element_count, is_activation, is_real, rounding, shape, with_floats};
use super::weights::is_weight;
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::Operand;

/// A row of a product is checked through so many sums of its values, with random signs. The same sums of the
/// weight's rows predict them, which costs one pass over the weight.
const SUMS: usize = 16;
/// How many times its noise one row may be off.
const OVER_NOISE: f64 = 5.0;
/// A block's scale is a float16, so no step is finer than what its underflow leaves.
const LEAST_STEP: f32 = 1e-5;

/// Why an op's output cannot come from its operands. `None` also if they are not to be had.
pub fn contradiction(op: &OpRecord, load: Load, tolerance: f64) -> Result<Option<String>> {
    // A backend may sum in half precision.
    let unit = (DType::BFLOAT16.unit_roundoff() / 2.0).max(tolerance / OVER_NOISE);
    let has_rows = |record| is_activation(record) && shape(record).last() > Some(&1) && shape(record).len() <= 4;
    let numbers = &op.inputs[..op.inputs.len() - usize::from(multiplies_by_experts(op))];
    if op.outputs.len() != 1 || op.failure.is_some() || !numbers.iter().chain(&op.outputs).all(has_rows) {
        return Ok(None);
    }
    if multiplies_rows(op) || multiplies_by_experts(op) {
        return wrong_product(op, load, unit);
    }
    if op.name == "FLASH_ATTN_EXT" {
        return wrong_attention(op, load, unit, OVER_NOISE);
    }
    // Sinks, of which each head has one, take a share of the sum.
    let has_no_sinks =
        op.inputs.len() <= 2 && op.inputs.iter().all(|input| shape(input).last() == shape(&op.outputs[0]).last());
    match wrong_row(op, load, OVER_NOISE * unit)? {
        None if is_ggml_softmax(op) && has_no_sinks => wrong_softmax(op, load, unit),
        found => Ok(found),
    }
}

/// For a product whose blocks are not to be had, the input of its golden counterpart that has their values.
pub fn stand_in(op: &OpRecord, golden: &Run, other: usize) -> Option<usize> {
    let (blocks, record) = (op.inputs.first().filter(|input| block_dtype(input).is_some())?, &golden.ops[other]);
    let has_rows = multiplies_rows(record) || record.name.ends_with("linear");
    (0..record.inputs.len())
        .find(|&at| has_rows && is_weight(golden, other, at) && shape(&record.inputs[at]) == shape(blocks))
}

/// This holds with ALiBi too, and needs no input.
fn wrong_softmax(op: &OpRecord, load: Load, unit: f64) -> Result<Option<String>> {
    let Some(output) = load(Operand::Output(0))? else { return Ok(None) };
    let mut sums = vec![0.0; dims(shape(&op.outputs[0]))[..3].iter().product()];
    visit_rows(&output, &mut |row, _, values| sums[row] += values.iter().copied().map(f64::from).sum::<f64>())?;
    let row = sums.iter().position(|sum| (sum - 1.0).abs() > OVER_NOISE * unit);
    Ok(row.map(|row| format!("Row {row} of its output0 adds up to {:.3}, and not to 1.", sums[row])))
}

/// The sums of one row of a product.
#[derive(Clone, Copy, Default)]
struct Row {
    /// The output's sums, less the due ones.
    errors: [f64; SUMS],
    due: [f64; SUMS],
    /// What rounding these very activations to int8 changes. Such errors need not cancel.
    rounded: [f64; SUMS],
    /// The square of what errors of that size change if they are unrelated.
    noise: f64,
}

/// For each row of a product, which of the weight's matrices makes it. `None` if the operands do not fit.
fn matrices(op: &OpRecord, load: Load) -> Result<Option<Vec<usize>>> {
    let [[outer, inner, width, terms], given, made] =
        [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|record| dims(shape(record)));
    if given[3] != terms || made[3] != width || made[..2] != given[..2] {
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
        && is_real(choices)
        && element_count(choices) == Some(made[1] * made[2]);
    let Some(choices) = load(Operand::Input(2))?.filter(|_| fits) else { return Ok(None) };
    let mut experts = None;
    with_floats(&choices, |ids| {
        experts = ids.iter().map(|&id| (0.0..inner as f32).contains(&id).then_some(id as usize)).collect();
    })?;
    Ok(experts)
}

fn wrong_product(op: &OpRecord, load: Load, unit: f64) -> Result<Option<String>> {
    let [[outer, inner, width, terms], given, made] =
        [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|record| dims(shape(record)));
    let Some(matrices) = matrices(op, load)? else { return Ok(None) };
    let (Some(weight), Some(factor), Some(output)) =
        (load(Operand::Input(0))?, load(Operand::Input(1))?, load(Operand::Output(0))?)
    else {
        return Ok(None);
    };
    let count = SUMS.min(width);
    let mut sums = vec![0f32; outer * inner * count * terms];
    // A stand-in of another dtype differs by both their steps. These are the squares, for each column of blocks.
    let (dtype, mut steps) = (weight.desc().dtype(), vec![0.0; terms.div_ceil(SCALED_ELEMENTS)]);
    let is_other = block_dtype(&op.inputs[0]).is_some_and(|own| own != dtype);
    let step_unit = rounding(&op.inputs[0]).hypot(dtype.unit_roundoff());
    visit_rows(&weight, &mut |row, col, values| {
        if is_other {
            let blocks = steps[col / SCALED_ELEMENTS..].iter_mut().zip(values.chunks(SCALED_ELEMENTS));
            blocks.for_each(|(squares, block)| *squares += (largest(block) * step_unit).powi(2));
        }
        let (sum, sign) = (row / width * count + row % width % SUMS, sign(row % width));
        sums[sum * terms + col..].iter_mut().zip(values).for_each(|(sum, value)| *sum += sign * value);
    })?;

    let mut rows = vec![Row::default(); matrices.len()];
    let uses = made[2] / given[2];
    let extent = block_dtype(&op.inputs[0]).map_or(SCALED_ELEMENTS, DType::block_extent);
    let mut changes = Vec::new();
    visit_rows(&factor, &mut |at, col, values| {
        for (row, matrix) in rows[at * uses..][..uses].iter_mut().zip(&matrices[at * uses..]) {
            let blocks = steps[col / SCALED_ELEMENTS..].iter().zip(values.chunks(SCALED_ELEMENTS));
            row.noise += blocks.map(|(squares, block)| squares * dot(block, block) / 12.0).sum::<f64>();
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
    rows.iter_mut().for_each(|row| row.errors = row.due.map(|due| -due));
    visit_rows(&output, &mut |row, col, values| {
        (col..).zip(values).for_each(|(col, value)| rows[row].errors[col % SUMS] += f64::from(sign(col) * value));
    })?;

    let squares = |sums: &[f64; SUMS]| sums.iter().map(|sum| sum * sum).sum::<f64>();
    Ok(rows.iter().enumerate().find_map(|(at, row)| {
        let (error, size) = (squares(&row.errors).sqrt(), squares(&row.due).sqrt());
        let noise = row.noise.max(squares(&row.rounded)).sqrt() + unit * size;
        (error > OVER_NOISE * noise).then(|| {
            format!(
                "Row {at} of its output0 is about {} off the product of its own inputs, where rounding explains {}.",
                Share(error / size),
                Share(noise / size)
            )
        })
    }))
}

fn sign(index: usize) -> f32 {
    let mixed = (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    if (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 63 == 0 { 1.0 } else { -1.0 }
}
