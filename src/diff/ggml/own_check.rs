//! Holds a kernel to its own inputs, whatever noise those carry.

use super::array::{Array, Rounding};
use super::attention::Attention;
use super::compute::{compute, is_known};
use super::moves;
use super::product::{self, Errors};
use crate::diff::culprit::Share;
use crate::diff::graph::Output;
use crate::diff::kinds::{multiplies, ranks, stores};
use crate::diff::runs::{Runs, Side, Values};
use crate::diff::steps::dot;
use crate::diff::values::{rounding, shape};
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::tensor::TensorRef;

/// How many times its noise one row may be off.
const OVER_NOISE: f64 = 5.0;
/// Below float16's least normal value, a row may be all underflow.
const LEAST_ERROR: f64 = 1.0 / 16384.0;

pub enum Outcome {
    /// Also for an op that is not known.
    Unrefuted,
    Wrong(String),
    /// This operand has no values.
    Unchecked(Operand),
}

pub fn own_check(runs: &Runs, values: &Values, op: usize) -> Result<Outcome> {
    let (record, node) = (&runs.actual.ops[op], &runs.actual.graph.nodes[op]);
    if !is_known(record) {
        return Ok(Outcome::Unrefuted);
    }
    let mut operands = Vec::new();
    for (operand, described) in record.operands() {
        let Some(found) = load(runs, values, op, operand)? else {
            // What a program is given has no noise to hide a fault, and a view is checked with the op that reads it.
            let is_given = matches!(operand, Operand::Input(number) if node.inputs[number].producer.is_none());
            let is_excused = node.is_view || (is_given && described.direction != Direction::Plain);
            return Ok(if is_excused { Outcome::Unrefuted } else { Outcome::Unchecked(operand) });
        };
        operands.push(found);
    }
    let (inputs, output) = (&operands[..record.inputs.len()], Array::of(&operands[record.inputs.len()])?);
    // A backend may sum in half precision.
    let unit = (DType::BFLOAT16.unit_roundoff() / 2.0).max(runs.settings.tolerance / OVER_NOISE);
    let is_product = multiplies(record);
    let Errors { rows, scale: [off, noise] } = if is_product {
        product::errors(record, inputs, &output, unit)?
    } else {
        Errors { rows: errors(record, inputs, output, unit)?, ..Errors::default() }
    };
    // Infinities and NaNs are left to the golden values.
    let is_wrong = |&[error, _, noise]: &[f64; 3]| error.is_finite() && error > OVER_NOISE * noise;
    let by_scale = if is_wrong(&[off, 1.0, noise]) {
        let (off, noise) = (Share(off), Share(noise));
        Outcome::Wrong(format!(
            "Its scale is {off} off the product of its own inputs, where rounding explains {noise}."
        ))
    } else {
        Outcome::Unrefuted
    };
    Ok(rows.iter().position(is_wrong).map_or(by_scale, |row| {
        let ([error, size, noise], due) =
            (rows[row], if is_product { "the product of its own inputs" } else { "what its own inputs give" });
        let (error, noise) = (Share(error / size), Share(noise / size));
        Outcome::Wrong(format!("Row {row} of its output0 is {error} off {due}, where rounding explains {noise}."))
    }))
}

/// An input is taken from the op that made it, since this one or any other may have overwritten it.
fn load(runs: &Runs, values: &Values, op: usize, operand: Operand) -> Result<Option<TensorRef>> {
    let (run, record) = (&runs.actual, &runs.actual.ops[op]);
    let made = |at: Output| values.whole(Side::Actual, at.op, Operand::Output(at.number));
    let number = match operand {
        Operand::Input(_) if record.name == "VIEW" => return moves::base(run, op).map_or(Ok(None), made),
        // Only the rows that are written are checked.
        Operand::Input(2) if stores(record) => return made(Output { op, number: 0 }),
        Operand::Input(number) => number,
        Operand::Output(number) => return made(Output { op, number }),
    };
    let (input, described) = (run.graph.nodes[op].inputs[number], &record.inputs[number]);
    let is_intact = |at: &Output| input.writer.is_none() && shape(run.output(*at)) == shape(described);
    match input.producer.filter(is_intact).map_or(Ok(None), made)? {
        None if described.direction == Direction::Plain => values.whole(Side::Actual, op, operand),
        found => Ok(found),
    }
}

/// For each row of the output, the lengths of its error, of its due values, and of the error that rounding explains.
fn errors(op: &OpRecord, inputs: &[TensorRef], mut output: Array, unit: f64) -> Result<Vec<[f64; 3]>> {
    let Some(due) = compute(op, inputs, Rounding::default())? else { return Ok(Vec::new()) };
    let (mut due, width) = (Array::of(&due)?, output.dims[3]);
    if ranks(op) {
        // Ties may be broken either way, so the values are compared that the indices pick.
        let keys = Array::of(&inputs[0])?;
        for (at, index) in output.values.iter_mut().enumerate().chain(due.values.iter_mut().enumerate()) {
            *index = keys.row(at / width).get(*index as usize).map_or(f32::MAX.sqrt(), |&key| key.max(-1e4));
        }
    }
    let is_attention = op.name == "FLASH_ATTN_EXT";
    let arrays = inputs.iter().filter(|_| is_attention).map(Array::of).collect::<Result<Vec<_>>>()?;
    let (attention, unit) = (Attention::of(op, &arrays), unit.max(rounding(&op.outputs[0]) / 2.0));
    let rows = output.values.chunks_mut(width).enumerate().map(|(row, errors)| {
        let due = due.row(row);
        errors.iter_mut().zip(due).for_each(|(error, due)| *error -= due);
        let (error, size) = (dot(errors, errors).sqrt(), dot(due, due).sqrt());
        let noise = match &attention {
            Some(_) if size == 0.0 => f64::INFINITY,
            Some(attention) if error > OVER_NOISE * unit * size => attention.noise(row, due, unit, OVER_NOISE),
            _ => unit * size,
        };
        [error, size, noise + LEAST_ERROR / OVER_NOISE]
    });
    Ok(rows.collect())
}
