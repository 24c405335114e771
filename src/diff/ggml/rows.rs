//! ggml's ops that make each row from one row of their first input.

use super::array::{Array, Rounding, integers, number};
use crate::dump::OpRecord;
use std::collections::BinaryHeap;

/// A gated one, which has GLU in its name, also multiplies a second value.
pub fn activation(name: &str) -> Option<fn(f32) -> f32> {
    Some(match name {
        "SILU" | "SWIGLU" => |x| x * sigmoid(x),
        "GELU" | "GEGLU" => |x| x * sigmoid(1.595_769 * (x + 0.044_715 * x * x * x)),
        "GELU_ERF" | "GEGLU_ERF" => |x| x * normal_cdf(x),
        "GELU_QUICK" | "GEGLU_QUICK" => |x| x * sigmoid(1.702 * x),
        "RELU" | "REGLU" => |x| x.max(0.0),
        "SIGMOID" => sigmoid,
        "SOFTPLUS" => |x| x.max(0.0) + (-x.abs()).exp().ln_1p(),
        "TANH" => f32::tanh,
        "EXP" => f32::exp,
        "SQRT" => f32::sqrt,
        "SQR" => |x| x * x,
        "NEG" => |x| -x,
        _ => return None,
    })
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// Abramowitz and Stegun's formula 26.2.17.
fn normal_cdf(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let terms = [1.330_274_4, -1.821_256, 1.781_477_9, -0.356_563_8, 0.319_381_53];
    let tail = terms.iter().fold(0.0, |sum, term| (sum + term) * t) * 0.398_942_3 * (-x * x / 2.0).exp();
    if x < 0.0 { tail } else { 1.0 - tail }
}

/// `made` has the output's dimensions.
pub fn apply(op: &OpRecord, inputs: &[Array], made: [usize; 4], rounding: Rounding) -> Option<Vec<f32>> {
    let (x, others) = inputs.split_first()?;
    let (width, number) = (x.dims[3], |name| number(op, name));
    let each_row = |change: &dyn Fn(usize, &mut [f32])| {
        let mut values = x.values.clone();
        values.chunks_mut(width).enumerate().for_each(|(at, row)| change(at, row));
        Some(values)
    };
    let each = |function: &dyn Fn(f32) -> f32| Some(x.values.iter().map(|&x| function(x)).collect());
    let both = |function: fn(f32, f32) -> f32| {
        let [other] = others else { return None };
        each_row(&|at, row| {
            row.iter_mut().zip(other.repeated_row(x.dims, at).iter().cycle()).for_each(|(x, &y)| *x = function(*x, y));
        })
    };
    let sums = |by: usize| Some(x.values.chunks(width).map(|row| (sum(row, 1) / by as f64) as f32).collect());
    match (op.name.as_str(), others) {
        ("ADD", _) => both(|x, y| x + y),
        ("SUB", _) => both(|x, y| x - y),
        ("MUL", _) => both(|x, y| x * y),
        ("DIV", _) => both(|x, y| x / y),
        ("SCALE", []) => number("scale").zip(number("bias")).and_then(|(scale, bias)| each(&|x| x * scale + bias)),
        ("CLAMP", []) => number("min").zip(number("max")).and_then(|(min, max)| each(&|x| x.min(max).max(min))),
        ("FILL", []) => {
            each(&|_| f32::from_bits(*integers(op, "op_params").and_then(<[_]>::first).unwrap_or(&0) as u32))
        }
        ("SUM_ROWS", []) => sums(1),
        ("MEAN", []) => sums(width),
        ("REPEAT", []) => {
            let rows = (0..made[..3].iter().product()).map(|at| x.repeated_row(made, at).iter().cycle().take(made[3]));
            Some(rows.flatten().copied().collect())
        }
        ("ADD_ID", [biases, ids]) => {
            let is_row = |id: &f32| (0.0..biases.dims[2] as f32).contains(id);
            let fits = ids.values.len() * width == x.values.len() && ids.values.iter().all(is_row);
            fits.then(|| {
                each_row(&|at, row| row.iter_mut().zip(biases.row(ids.values[at] as usize)).for_each(|(x, y)| *x += y))
            })?
        }
        (name @ ("NORM" | "RMS_NORM" | "L2_NORM"), []) => {
            let eps = f64::from(number("eps")?);
            each_row(&|_, row| {
                let mean = if name == "NORM" { sum(row, 1) / width as f64 } else { 0.0 };
                row.iter_mut().for_each(|x| *x -= mean as f32);
                let squares = sum(row, 2);
                divide(
                    row,
                    if name == "L2_NORM" { squares.sqrt().max(eps) } else { (squares / width as f64 + eps).sqrt() },
                );
            })
        }
        ("SOFT_MAX", _) => {
            let (scale, biases) = (number("scale")?, Biases::of(op, others, x.dims)?);
            each_row(&|at, row| {
                row.iter_mut().for_each(|x| *x *= scale);
                biases.softmax(at, row);
            })
        }
        ("ARGSORT", []) => {
            let sign = if number("order")? == 0.0 { 1.0 } else { -1.0 };
            each_row(&|_, row| {
                // Rounding makes ties, which may be broken either way.
                let tie = |at: usize| if rounding.unit > 0.0 { width - at } else { at };
                let keys = (0..width).map(|at| u64::from(rank(sign * row[at])) << 32 | tie(at) as u64);
                let order = BinaryHeap::from_iter(keys).into_sorted_vec();
                row.iter_mut().zip(order).for_each(|(x, key)| *x = tie(key as u32 as usize) as f32);
            })
        }
        ("SWIGLU_OAI", _) => {
            let (alpha, limit) = (number("alpha")?, number("limit")?);
            gate(op, x, others, &|x, y| x.min(limit) * sigmoid(alpha * x.min(limit)) * (y.min(limit).max(-limit) + 1.0))
        }
        (name, _) => match activation(name)? {
            function if name.contains("GLU") => gate(op, x, others, &|x, y| function(x) * y),
            function => each(&function),
        },
    }
}

/// Ordered as the floats are.
fn rank(value: f32) -> u32 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | 1 << 31 }
}

/// Without a second input, the halves of each row are the two.
fn gate(op: &OpRecord, x: &Array, others: &[Array], function: &dyn Fn(f32, f32) -> f32) -> Option<Vec<f32>> {
    let pairs = |gates: &[f32], ups: &[f32]| Vec::from_iter(gates.iter().zip(ups).map(|(&x, &y)| function(x, y)));
    if let [ups] = others {
        return Some(pairs(&x.values, &ups.values));
    }
    let is_swapped = number(op, "swapped")? != 0.0;
    let halves = x.values.chunks(x.dims[3]).map(|row| row.split_at(row.len() / 2));
    Some(halves.flat_map(|(left, right)| if is_swapped { pairs(right, left) } else { pairs(left, right) }).collect())
}

fn sum(row: &[f32], power: i32) -> f64 {
    row.iter().map(|&x| f64::from(x).powi(power)).sum()
}

fn divide(row: &mut [f32], by: f64) {
    row.iter_mut().for_each(|x| *x /= by as f32);
}

/// What a softmax adds to the scores `[batches, heads, tokens, cells]`: a mask, its slope in ALiBi, and sinks.
pub struct Biases<'a> {
    scores: [usize; 4],
    mask: Option<&'a Array>,
    sinks: Option<&'a Array>,
    max_bias: f32,
}

impl<'a> Biases<'a> {
    /// `last` has the op's last inputs, of which either may be left out.
    pub fn of(op: &OpRecord, last: &'a [Array], scores: [usize; 4]) -> Option<Self> {
        let is_mask = |mask: &&Array| mask.dims[2] >= scores[2] && mask.dims[3] == scores[3];
        let mask = last.first().filter(is_mask);
        let sinks = match &last[usize::from(mask.is_some())..] {
            [] => None,
            [sinks] if sinks.values.len() == scores[1] => Some(sinks),
            _ => return None,
        };
        Some(Self { scores, mask, sinks, max_bias: number(op, "max_bias")? })
    }

    pub fn mask(&self, row: usize) -> &[f32] {
        self.mask.map_or(&[], |mask| mask.repeated_row(self.scores, row))
    }

    /// Turns a row of scores into shares.
    pub fn softmax(&self, row: usize, scores: &mut [f32]) {
        let (head, even) = (row / self.scores[2] % self.scores[1], 1 << self.scores[1].ilog2());
        let power = if head < even { (head + 1) as f32 } else { (head - even) as f32 + 0.5 };
        let slope = (-self.max_bias * power / even as f32).exp2();
        scores.iter_mut().zip(self.mask(row)).for_each(|(x, mask)| *x += slope * mask);
        let sink = self.sinks.map_or(f32::NEG_INFINITY, |sinks| sinks.values[head]);
        let top = scores.iter().copied().fold(sink, f32::max);
        scores.iter_mut().for_each(|x| *x = (*x - top).exp());
        divide(scores, sum(scores, 1) + f64::from((sink - top).exp()));
    }
}
