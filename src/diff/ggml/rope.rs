//! ggml's rotary embedding with one position for each token, also with YaRN and with factors for its frequencies.

use super::array::{Array, number};
use crate::dump::OpRecord;
use std::f32::consts::TAU;

const NEIGHBOURS: f32 = 0.0;
const HALVES: f32 = 2.0;

/// The first input is `[batches, tokens, heads, width]`.
pub fn rotate(op: &OpRecord, inputs: &[Array]) -> Option<Vec<f32>> {
    let ([x, positions, factors @ ..], number) = (inputs, |name| number(op, name)) else { return None };
    let ([_, tokens, heads, width], rotated, mode) = (x.dims, number("n_dims")?, number("mode")?);
    let (pairs, factors) = (rotated as usize / 2, factors.first().map_or(&[][..], |factors| &factors.values));
    if ![NEIGHBOURS, HALVES].contains(&mode) || positions.values.len() != tokens || 2 * pairs > width {
        return None;
    }
    let (base, scale, extension) = (number("freq_base")?, number("freq_scale")?, number("ext_factor")?);
    let gain = number("attn_factor")? * if extension == 0.0 { 1.0 } else { 1.0 - 0.1 * scale.ln() };
    // YaRN leaves the pairs alone that turn often within the trained context, and scales those that hardly turn.
    let context = number("n_ctx_orig")?;
    let pair_turning = |turns: f32| rotated * (context / (turns * TAU)).ln() / (2.0 * base.ln());
    let low = pair_turning(number("beta_fast")?).floor().max(0.0);
    let high = pair_turning(number("beta_slow")?).ceil().min(rotated - 1.0);

    let (mut values, ratio) = (x.values.clone(), base.powf(-2.0 / rotated));
    for (token, rows) in values.chunks_mut(heads * width).enumerate() {
        let mut angle = positions.values[token % tokens];
        for pair in 0..pairs {
            let ramp = ((pair as f32 - low) / (high - low).max(0.001)).clamp(0.0, 1.0);
            let kept = if extension == 0.0 { 0.0 } else { (1.0 - ramp) * extension };
            let (sin, cos) = (angle / factors.get(pair).unwrap_or(&1.0) * (scale * (1.0 - kept) + kept)).sin_cos();
            let (a, b) = if mode == HALVES { (pair, pair + pairs) } else { (2 * pair, 2 * pair + 1) };
            for row in rows.chunks_mut(width) {
                (row[a], row[b]) = (gain * (row[a] * cos - row[b] * sin), gain * (row[a] * sin + row[b] * cos));
            }
            angle *= ratio;
        }
    }
    Some(values)
}
