//! What the weights of a failed stretch of ggml's say about the op at fault. Its error may show only much later.

use super::culprit::Title;
use super::ggml::Rerun;
use super::graph::{Output, Stretch};
use super::kinds::{Precision, adds, is_ggml, is_product, multiplies, rotates, scales};
use super::order::{Move, Order};
use super::runs::{Runs, Side, Values};
use super::values::{element_count, is_vector};
use super::weights::{Unmatched, is_weight};
use crate::error::Result;

/// The op to name, and a sentence. The actual stretch is the first.
pub fn clue(runs: &Runs, values: &Values, rerun: &Rerun, stretches: [&Stretch; 2]) -> Result<Option<(usize, String)>> {
    let (Runs { actual, golden, .. }, [ours, theirs]) = (runs, stretches);
    if !actual.records(ours).all(is_ggml) {
        return Ok(None);
    }
    let steps = || actual.graph.steps(ours);
    if let Some(op) = steps().find(|&op| rerun.has_transposed_weight(op)) {
        return Ok(Some((op, "Its weight is the golden one transposed.".into())));
    }
    let is_interleaved = |at: &&Output| {
        matches!(runs.sure[at].order, Order::Actual(Move::Interleave(_)) | Order::Golden(Move::Interleave(_)))
    };
    let is_rotated = |op: usize| {
        let mut rotations = steps().filter(|&later| rotates(&actual.ops[later]));
        rotations.any(|later| {
            let before = runs.stretch(Side::Actual, later);
            before.ops.contains(&op) || before.starts.iter().any(|at| at.op == op)
        })
    };
    let paired = ours.starts.iter().filter(is_interleaved).map(|at| at.op);
    if let Some(op) = paired.chain(steps().filter(|&op| rerun.has_interleaved_weight(op))).find(|&op| !is_rotated(op)) {
        return Ok(Some((op, "Its weight has the golden rows in another order.".into())));
    }

    let unit = Precision::of(actual.records(ours).chain(golden.records(theirs))).of_floats().step_error();
    let unmatched = Unmatched::of(runs, values, stretches, unit)?;
    let Some(lacking) = unmatched.vector(runs, Side::Golden) else { return Ok(None) };
    let reader = &golden.ops[lacking.op];
    if let Some(other) = unmatched.vector(runs, Side::Actual) {
        let (own, due) = (&actual.ops[other.op], &reader.inputs[lacking.number]);
        let is_alike = element_count(&own.inputs[other.number]) == element_count(due) && (scales(own) || adds(own));
        return Ok(is_alike.then(|| (other.op, "Its vector has the values of no golden weight.".into())));
    }
    // The golden run adds a bias in its product, or in a sum after it.
    let op = if is_product(reader) {
        let size = reader.outputs.first().and_then(element_count);
        let is_biased = |op: usize| {
            steps().filter(|&sum| adds(&actual.ops[sum])).any(|sum| {
                matches!(&actual.graph.nodes[sum].inputs[..], [term, _] if term.source.is_some_and(|at| at.op == op))
                    && is_vector(&actual.ops[sum].inputs[1])
            })
        };
        let is_like = |op: usize| multiplies(&actual.ops[op]) && element_count(&actual.ops[op].outputs[0]) == size;
        steps().find(|&op| is_like(op) && is_weight(actual, op, 0) && !is_biased(op))
    } else {
        let mut terms = golden.graph.nodes[lacking.op].inputs.iter().filter(|_| adds(reader));
        terms
            .find_map(|term| runs.partners.get(&term.source?))
            .map(|at| at.op)
            .filter(|&op| multiplies(&actual.ops[op]))
    };
    Ok(op.map(|op| (op, format!("Its output does not get the bias of the golden {}.", Title(reader)))))
}
