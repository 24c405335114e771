//! ggml's ops that make each row from one row of their input, and are cheap to compute again.

use super::culprit::Share;
use super::noise::Load;
use super::steps::{floats, visit_rows};
use super::values::{dims, shape};
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::{Attribute, Operand};

/// Below float16's least normal value, a row may be all underflow.
pub const LEAST_ERROR: f64 = 1.0 / 16384.0;

#[derive(Clone, Copy)]
enum Function {
    Softmax {
        scale: f32,
    },
    Norm {
        eps: f64,
        centres: bool,
    },
    /// Times the second input, if there is one.
    Each(fn(f32) -> f32),
}

impl Function {
    fn of(op: &OpRecord) -> Option<Self> {
        let float = |name| float_attribute(op, name);
        Some(match (op.name.as_str(), op.inputs.len()) {
            ("SOFT_MAX", 1 | 2) if float("max_bias")? == 0.0 => Self::Softmax { scale: float("scale")? as f32 },
            ("NORM" | "RMS_NORM", 1) => Self::Norm { eps: float("eps")?, centres: op.name == "NORM" },
            ("SILU", 1) | ("SWIGLU", 2) => Self::Each(|x| x / (1.0 + (-x).exp())),
            ("GELU", 1) | ("GEGLU", 2) => Self::Each(|x| x / (1.0 + (-1.595_769 * (x + 0.044_715 * x * x * x)).exp())),
            ("RELU", 1) | ("REGLU", 2) => Self::Each(|x| x.max(0.0)),
            ("MUL", 2) if op.attributes.is_empty() => Self::Each(|x| x),
            _ => return None,
        })
    }

    /// `other` is the row of the mask or the factor, or else empty.
    fn apply(self, row: &mut [f32], other: &[f32]) {
        let sum = |row: &[f32], power| row.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>();
        let divide = |row: &mut [f32], by: f64| row.iter_mut().for_each(|x| *x /= by as f32);
        match self {
            Self::Softmax { scale } => {
                row.iter_mut().for_each(|x| *x *= scale);
                row.iter_mut().zip(other).for_each(|(x, mask)| *x += mask);
                let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                row.iter_mut().for_each(|x| *x = (*x - top).exp());
                divide(row, sum(row, 1));
            }
            Self::Norm { eps, centres } => {
                let mean = if centres { sum(row, 1) / row.len() as f64 } else { 0.0 };
                row.iter_mut().for_each(|x| *x -= mean as f32);
                divide(row, (sum(row, 2) / row.len() as f64 + eps).sqrt());
            }
            Self::Each(function) => {
                row.iter_mut().for_each(|x| *x = function(*x));
                row.iter_mut().zip(other).for_each(|(x, factor)| *x *= factor);
            }
        }
    }
}

/// The first row that is further than the share `allowed` from what the op's own inputs give.
pub fn wrong_row(op: &OpRecord, load: Load, allowed: f64) -> Result<Option<String>> {
    let Some(function) = Function::of(op) else { return Ok(None) };
    let made @ [_, matrices, height, width] = dims(shape(&op.outputs[0]));
    // The second input repeats, and a mask may have spare rows.
    let second = op.inputs.get(1).map_or(made, |input| dims(shape(input)));
    if dims(shape(&op.inputs[0])) != made || second[3] != width {
        return Ok(None);
    }
    let mut inputs = [Vec::new(), Vec::new()];
    for (number, values) in inputs.iter_mut().enumerate().take(op.inputs.len()) {
        let Some(input) = load(Operand::Input(number))? else { return Ok(None) };
        *values = floats(&input)?;
    }
    let ([mut due, others], Some(output)) = (inputs, load(Operand::Output(0))?) else { return Ok(None) };
    for (at, row) in due.chunks_mut(width).enumerate() {
        let matrix = at / height / matrices % second[0] * second[1] + at / height % matrices % second[1];
        let start = (matrix * second[2] + at % height % second[2]) * width;
        function.apply(row, others.get(start..start + width).unwrap_or_default());
    }

    let mut squares = vec![[0.0; 2]; due.len() / width];
    visit_rows(&output, &mut |row, col, values| {
        let [error, size] = &mut squares[row];
        for (&found, &due) in values.iter().zip(&due[row * width + col..]) {
            *error += f64::from(found - due).powi(2);
            *size += f64::from(due).powi(2);
        }
    })?;
    // Infinities and NaNs are left to the golden values.
    Ok(squares.iter().map(|row| row.map(f64::sqrt)).enumerate().find_map(|(at, [error, size])| {
        (error.is_finite() && error > allowed * size + LEAST_ERROR).then(|| {
            let (error, allowed) = (Share(error / size), Share(allowed));
            format!(
                "Row {at} of its output0 is {error} off what its own inputs give, where rounding explains {allowed}."
            )
        })
    }))
}

pub fn float_attribute(op: &OpRecord, name: &str) -> Option<f64> {
    op.attributes.iter().find_map(|(key, value)| match value {
        Attribute::Float(value) if key == name => Some(value.0),
        _ => None,
    })
}
