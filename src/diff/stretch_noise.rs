//! What the quantised operands of two stretches add up to in the pair that ends them.

use super::graph::{Input, Stretch};
use super::kinds::adds;
use super::measure::Measured;
use super::rule::Level;
use super::runs::{Runs, Side, Values};
use crate::error::Result;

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
