//! What the quantised operands of two stretches add up to in the pair that ends them.

use super::graph::{Input, Stretch};
use super::kinds::adds;
use super::measure::Measured;
use super::noise::Noise;
use super::rule::Level;
use super::runs::{Runs, Side, Values};
use super::values::element_count;
use super::weights::{Moments, is_weight};
use crate::error::Result;
use crate::hooks::Operand;

const SIDES: [Side; 2] = [Side::Actual, Side::Golden];

pub fn stretch_noise(runs: &Runs, values: &Values, stretches: &[Stretch; 2], measured: Measured) -> Result<Level> {
    let mut noises = [Vec::new(), Vec::new()];
    for (at, side) in SIDES.into_iter().enumerate() {
        for op in runs.side(side).graph.steps(&stretches[at]) {
            noises[at].extend(runs.noise(side, op, values)?.map(|noise| (op, noise)));
        }
    }
    let (mut total, lasts) = (Level::default(), stretches.each_ref().map(|stretch| stretch.ops[stretch.ops.len() - 1]));
    for (at, run) in SIDES.map(|side| runs.side(side)).into_iter().enumerate() {
        for (op, noise) in &noises[at] {
            let is_shared = noises[1 - at].iter().any(|(_, other)| noise.shares_operand(other));
            let mut level = if is_shared { noise.activations } else { noise.activations.plus(noise.stored) };
            let is_made = |input: &Input| input.source.is_some_and(|made| made.op == *op);
            let is_addend = adds(&run.ops[lasts[at]]) && run.graph.nodes[lasts[at]].inputs.iter().any(is_made);
            // The absolute error reaches the pair. Only the golden values can tell how far a product's terms cancel,
            // since a fault may shrink the actual ones.
            if (*op == lasts[at] || is_addend) && measured.size > 0.0 {
                if let Some(size) = stand_in(runs, values, SIDES[1 - at], lasts[1 - at], noise)? {
                    level.absolute = level.whole * size * noise.factor_norm;
                }
                level.whole = level.whole.max(level.absolute / measured.size);
            }
            // Where a few values are massive, their noise falls on slices that hold only the usual ones.
            let density = measured.level.density;
            total =
                total.plus(Level { slice: if density > 0.0 { level.whole / density } else { level.whole }, ..level });
        }
    }
    Ok(total)
}

/// For a weight without values, the root mean square of the one that the other run's op has.
fn stand_in(runs: &Runs, values: &Values, side: Side, op: usize, noise: &Noise) -> Result<Option<f64>> {
    let (run, count) = (runs.side(side), noise.unknown_elements());
    let is_alike = |&number: &usize| is_weight(run, op, number) && element_count(&run.ops[op].inputs[number]) == count;
    let Some(number) = (0..run.ops[op].inputs.len()).find(is_alike) else { return Ok(None) };
    Ok(Moments::of(values.load(side, op, Operand::Input(number))?)?.map(Moments::size).filter(|size| size.is_finite()))
}
