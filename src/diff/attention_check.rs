//! ggml's flash attention, computed again for some of its tokens.

use super::culprit::Share;
use super::noise::{ACTIVATION_UNIT, Load};
use super::row_check::{LEAST_ERROR, float_attribute};
use super::steps::{dot, floats, largest};
use super::values::{dims, shape};
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::Operand;

/// So many tokens are checked, evenly spread back from the last. All of them would cost as much as the run.
const MAX_TOKENS: usize = 32;

/// The first head of a token that is over `margin` times its noise off. Sinks and ALiBi are left unchecked.
pub fn wrong_attention(op: &OpRecord, load: Load, unit: f64, margin: f64) -> Result<Option<String>> {
    let attributes = ["scale", "max_bias", "logit_softcap"].map(|name| float_attribute(op, name));
    let ([Some(scale), Some(0.0), Some(cap)], [queries, keys, values, mask]) = (attributes, &op.inputs[..]) else {
        return Ok(None);
    };
    let [[batches, heads, tokens, depth], keyed @ [stores, groups, cells, _], valued, masked, made] =
        [queries, keys, values, mask, &op.outputs[0]].map(|record| dims(shape(record)));
    let width = valued[3];
    let fits = keyed[3] == depth
        && valued[..3] == keyed[..3]
        && [batches % stores, heads % groups] == [0, 0]
        && masked[2] >= tokens
        && masked[3] == cells
        && made == [batches, tokens, heads, width];
    let mut operands: [Vec<f32>; 5] = Default::default();
    for (values, operand) in operands.iter_mut().zip((0..4).map(Operand::Input).chain([Operand::Output(0)])) {
        let Some(tensor) = load(operand)?.filter(|_| fits) else { return Ok(None) };
        *values = floats(&tensor)?;
    }
    let [queries, keys, values, mask, output] = &operands;
    let kernel = Kernel { scale, cap, unit, margin };
    for token in (0..tokens).rev().step_by(tokens.div_ceil(MAX_TOKENS)) {
        for (batch, head) in (0..batches * heads).map(|at| (at / heads, at % heads)) {
            let group = batch / (batches / stores) * groups + head / (heads / groups);
            let found = row(output, (batch * tokens + token) * heads + head, width);
            let (due, noise) = kernel.attend(
                row(queries, (batch * heads + head) * tokens + token, depth),
                row(keys, group, cells * depth),
                row(values, group, cells * width),
                row(mask, (batch % masked[0] * masked[1] + head % masked[1]) * masked[2] + token, cells),
            );
            let errors: Vec<_> = found.iter().zip(&due).map(|(found, due)| found - due).collect();
            let (error, size) = (norm(&errors), norm(&due));
            // What a wholly masked row gives is the kernel's choice, and NaNs are left to the golden values.
            if size > 0.0 && error.is_finite() && error > margin * noise + LEAST_ERROR {
                return Ok(Some(format!(
                    "Head {head} of token {token} is {} off what its own inputs give, where rounding explains {}.",
                    Share(error / size),
                    Share(noise / size)
                )));
            }
        }
    }
    Ok(None)
}

struct Kernel {
    scale: f64,
    cap: f64,
    unit: f64,
    margin: f64,
}

impl Kernel {
    /// One query's result, and the length of the error that rounding explains in it.
    fn attend(&self, query: &[f32], keys: &[f32], values: &[f32], mask: &[f32]) -> (Vec<f32>, f64) {
        let (half, width) = (DType::FLOAT16.unit_roundoff(), values.len() / mask.len());
        // The query may be rounded to int8, and its products summed in half precision.
        let step = largest(query) * ACTIVATION_UNIT / 12f64.sqrt();
        let seen = (0..mask.len()).filter(|&cell| mask[cell] > f32::NEG_INFINITY).map(|cell| {
            let key = row(keys, cell, query.len());
            let score = self.scale * dot(query, key);
            let noise = self.scale.abs() * step * norm(key) + half * score.abs();
            let score = if self.cap == 0.0 { score } else { self.cap * (score / self.cap).tanh() };
            (score + f64::from(mask[cell]), noise, row(values, cell, width))
        });
        let seen: Vec<_> = seen.collect();
        let top = seen.iter().map(|cell| cell.0).fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = seen.iter().map(|cell| (cell.0 - top).exp()).sum();
        let share = |score: f64| (score - top).exp() / total;

        let mut due = vec![0.0; width];
        for &(score, _, value) in &seen {
            let share = share(score) as f32;
            due.iter_mut().zip(value).for_each(|(due, value)| *due += share * value);
        }
        let (mut moved, mut terms, size) = (0.0, 0.0, norm(&due));
        for &(score, noise, value) in &seen {
            // A wrong score draws the result to its value, by more than in proportion if the noise is large.
            let pull = share(score) * (self.margin * noise).exp_m1() / self.margin;
            let length = norm(value);
            moved += pull.powi(2) * (length.powi(2) - 2.0 * dot(value, &due) + size.powi(2)).abs();
            terms += share(score) * length;
        }
        // The sum may be rounded to half precision after each cell.
        (due, moved.sqrt() + terms * (self.unit + half * (seen.len() as f64).sqrt()))
    }
}

fn row(all: &[f32], index: usize, width: usize) -> &[f32] {
    &all[index * width..][..width]
}

fn norm(values: &[f32]) -> f64 {
    dot(values, values).sqrt()
}
