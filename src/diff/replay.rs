//! Runs a golden stretch again on the actual run's values. What is left of the error then is the stretch's own.

use super::graph::{Output, Stretch};
use super::kinds::Precision;
use super::runs::{Runs, Side, Values};
use super::values::{cast, is_float, is_real, whole, with_floats};
use crate::dump::OperandRecord;
use crate::error::{Error, Result};
use crate::hooks::{Direction, Operand};
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use std::collections::HashMap;

/// A longer stretch is left to the rule, so that the cost stays in proportion to the run.
const MAX_STEPS: usize = 64;

#[derive(Clone, Copy)]
pub enum Mode {
    /// From the actual run's values, as exactly as the golden run.
    Exact,
    /// The same with every weight and every step rounded, which shows what rounding does to this very stretch.
    Rounded(Precision),
    /// From the golden run's own values, which must give its output again.
    Control,
}

/// `None` if the reference cannot run the stretch.
pub fn replay(
    runs: &Runs,
    values: &Values,
    stretch: &Stretch,
    target: Output,
    mode: Mode,
) -> Result<Option<AnyTensor>> {
    let golden = &runs.golden;
    let is_fit = stretch.is_whole && !golden.graph.is_partial() && golden.graph.steps(stretch).count() <= MAX_STEPS;
    let Some(reference) = values.reference.filter(|_| is_fit) else { return Ok(None) };
    let round = |tensor: TensorRef, record: &OperandRecord| match mode {
        Mode::Rounded(precision) if is_float(record) && is_real(record) => rounded(&tensor, precision),
        _ => Ok(tensor),
    };
    let mut made = HashMap::<Output, TensorRef>::new();
    for &op in &stretch.ops {
        let (record, node) = (&golden.ops[op], &golden.graph.nodes[op]);
        let is_changed = |at: Output| made.contains_key(&at) || runs.partners.contains_key(&at);
        if node.inputs.iter().any(|input| input.writer.is_some()) {
            return Ok(None);
        }
        let is_rounded_target = op == target.op && matches!(mode, Mode::Rounded(_)) && !node.inputs.is_empty();
        if !is_rounded_target && !node.inputs.iter().filter_map(|input| input.producer).any(is_changed) {
            continue;
        }
        let mut inputs = Vec::new();
        for (number, (input, described)) in node.inputs.iter().zip(&record.inputs).enumerate() {
            let found = match input.producer {
                Some(at) if made.contains_key(&at) => Some(made[&at].clone()),
                Some(at) if runs.partners.contains_key(&at) && !matches!(mode, Mode::Control) => {
                    stand_in(runs, values, at)?
                }
                Some(at) => single(values.output(Side::Golden, at)?)?,
                // A dump has only its new values.
                None if described.direction != Direction::Plain => None,
                None => single(values.load(Side::Golden, op, Operand::Input(number))?)?,
            };
            let Some(found) = found else { return Ok(None) };
            inputs.push(round(found, described)?);
        }
        let Some(outputs) = reference(record, &inputs)? else { return Ok(None) };
        made.extend(outputs.into_iter().enumerate().map(|(number, output)| (Output { op, number }, output)));
    }
    match made.remove(&target) {
        Some(result) => Ok(Some(AnyTensor::Single(result))),
        None if matches!(mode, Mode::Rounded(_)) => Ok(None),
        None => values.output(Side::Golden, target),
    }
}

fn single(values: Option<AnyTensor>) -> Result<Option<TensorRef>> {
    values.map_or(Ok(None), |values| whole(&values))
}

/// A golden output's partner, in its shape and dtype.
fn stand_in(runs: &Runs, values: &Values, golden: Output) -> Result<Option<TensorRef>> {
    let actual = runs.partners[&golden];
    let (Some(tensor), Some(outline)) =
        (single(values.output(Side::Actual, actual)?)?, &runs.golden.output(golden).outline)
    else {
        return Ok(None);
    };
    match cast(&runs.sure[&actual].order.restore(&tensor, &outline.shape)?, outline.dtype.decoded()) {
        Err(Error::OutOfRange(_)) => Ok(None),
        cast => cast.map(Some),
    }
}

/// Inlined, its logarithm is taken ahead in every mode, and valgrind reports the precision that the others lack.
#[inline(never)]
fn rounded(tensor: &TensorRef, precision: Precision) -> Result<TensorRef> {
    // A mask's value stays as it is.
    const MASK: f32 = 6e4;
    let unit = precision.of_floats().step_error();
    let dropped = (24.0 + unit.log2().round()).clamp(1.0, 22.0) as u32;
    let is_matrix = tensor.desc().shape().iter().filter(|&&extent| extent > 1).count() > 1;
    let copy = with_floats(tensor, |values| {
        let largest = || values.iter().map(|value| value.abs()).filter(|&size| size < MASK).fold(0.0, f32::max);
        let size = || {
            let squares = values.iter().filter(|value| value.abs() < MASK).map(|&value| f64::from(value).powi(2));
            (squares.sum::<f64>() / values.len() as f64).sqrt()
        };
        let step = match precision.code_bits {
            // The channel with the largest value has the coarsest scale. Narrow codes have more noise.
            Some(bits) if is_matrix => {
                let measured = precision.code_noise.map_or(0.0, |noise| noise * 12f64.sqrt() * size());
                (largest() / (1 << (bits - 1)) as f32).max(measured as f32)
            }
            _ if precision.has_float16 => 2f32.powi(-24),
            _ => 0.0,
        };
        for value in values.iter_mut().filter(|value| value.abs() < 1e30) {
            *value = f32::from_bits((value.to_bits() + (1 << (dropped - 1))) >> dropped << dropped);
            if value.abs() < MASK.min(step * 4096.0) {
                *value = (*value / step).round_ties_even() * step;
            }
        }
    })?;
    let dtype = tensor.desc().dtype().decoded();
    if dtype == copy.desc().dtype() { Ok(copy) } else { cast(&copy, dtype) }
}
