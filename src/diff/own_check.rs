//! Ops that can be held to their own operands, whatever noise those carry: ggml's products and its softmax.

use super::culprit::Share;
use super::kinds::multiplies_rows;
use super::noise::{ACTIVATION_UNIT, Load};
use super::runs::Run;
use super::steps::{SCALED_ELEMENTS, largest, visit_rows};
use super::values::{block_dtype, is_activation, rounding, shape};
use super::weights::is_weight;
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::{Direction, Operand};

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
    if op.outputs.len() != 1 || op.failure.is_some() || !op.operands().all(|(_, record)| has_rows(record)) {
        return Ok(None);
    }
    if multiplies_rows(op) && op.inputs.iter().all(|input| input.direction == Direction::Plain) {
        return wrong_product(op, load, unit);
    }
    // Sinks, of which each head has one, take a share of the sum.
    let has_no_sinks =
        op.inputs.len() <= 2 && op.inputs.iter().all(|input| shape(input).last() == shape(&op.outputs[0]).last());
    if op.name == "SOFT_MAX" && has_no_sinks { wrong_softmax(op, load, unit) } else { Ok(None) }
}

/// For a product whose blocks are not to be had, the input of its golden counterpart that has their values.
pub fn stand_in(op: &OpRecord, golden: &Run, other: usize) -> Option<usize> {
    let (blocks, record) = (op.inputs.first().filter(|input| block_dtype(input).is_some())?, &golden.ops[other]);
    let has_rows = multiplies_rows(record) || record.name.ends_with("linear");
    (0..record.inputs.len())
        .find(|&at| has_rows && is_weight(golden, other, at) && shape(&record.inputs[at]) == shape(blocks))
}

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

fn wrong_product(op: &OpRecord, load: Load, unit: f64) -> Result<Option<String>> {
    let [[outer, inner, width, terms], given, made] =
        [&op.inputs[0], &op.inputs[1], &op.outputs[0]].map(|record| dims(shape(record)));
    let is_product = given[3] == terms && made == [given[0], given[1], given[2], width];
    if !is_product || given[0] % outer != 0 || given[1] % inner != 0 {
        return Ok(None);
    }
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

    let mut rows = vec![Row::default(); given[..3].iter().product()];
    let extent = block_dtype(&op.inputs[0]).map_or(SCALED_ELEMENTS, DType::block_extent);
    let mut changes = Vec::new();
    visit_rows(&factor, &mut |at, col, values| {
        // Neighbouring matrices share a weight, as heads share their keys.
        let (row, matrix) = (&mut rows[at], at / given[2]);
        let matrix = matrix / given[1] / (given[0] / outer) * inner + matrix % given[1] / (given[1] / inner);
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

/// Of at most four dimensions, with ones before them.
fn dims(shape: &[i64]) -> [usize; 4] {
    std::array::from_fn(|dim| (dim + shape.len()).checked_sub(4).map_or(1, |dim| shape[dim] as usize))
}

fn sign(index: usize) -> f32 {
    let mixed = (index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    if (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 63 == 0 { 1.0 } else { -1.0 }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0f32; 8]);
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum::<f32>().into()
}
