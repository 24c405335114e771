//! In a quantised run, the golden op that has an actual one's role, however unlike their values are.
//! An op that stayed unpaired would be judged with later ones, whose noise may hide any fault.

use super::candidates::Candidates;
use super::graph::Output;
use super::kinds::{adds, is_product, rotates, scales};
use super::measure::measure;
use super::order::{Move, Order};
use super::runs::{Run, Runs, Side, Values};
use super::stray::{Likeness, RELATED};
use super::values::{element_count, shape};
use super::weights::{Moments, is_weight};
use crate::error::Result;
use crate::hooks::Operand;

/// How many golden ops before and after the expected place may have a product's weight.
const REACH: [usize; 2] = [32, 128];
const MAX_HEAD: i64 = 512;

/// For a product or a gain, the op that has its weight. Failing that, one that applies another weight of that shape
/// to the counterpart of its input. If the weight is not to be had, the outputs decide among those.
pub fn by_weight(
    runs: &Runs,
    values: &Values,
    known: &Candidates,
    op: usize,
    partner: &dyn Fn(Output) -> Option<Output>,
) -> Result<Option<(usize, Order)>> {
    let (record, inputs) = (&runs.actual.ops[op], &runs.actual.graph.nodes[op].inputs);
    let weight = (0..inputs.len()).find(|&number| is_weight(&runs.actual, op, number));
    let Some(number) = weight.filter(|_| inputs.len() == 2) else { return Ok(None) };
    let readers = inputs[1 - number].source.and_then(partner).map_or(&[][..], |source| known.readers(source));
    let has_values = values.load(Side::Actual, op, Operand::Input(number))?.is_some();
    let near = known.next.saturating_sub(REACH[0])..runs.golden.ops.len().min(known.next + REACH[1]);
    let others = near.filter(|golden| has_values && is_product(record) && !readers.contains(golden));
    let is_alike = |&golden: &usize| {
        let other = &runs.golden.ops[golden];
        !known.is_taken[golden]
            && ((is_product(record) && is_product(other)) || (scales(record) && scales(other)))
            && other.outputs.iter().map(element_count).eq(record.outputs.iter().map(element_count))
    };
    let (mut nearest, mut is_known) = (None::<(f64, usize)>, true);
    for golden in readers.iter().copied().take(REACH[0]).chain(others).filter(is_alike) {
        let (error, order) = order_of(runs, values, [op, golden])?;
        // A product pairs only once it has its bias.
        let found = (runs.golden.ops[golden].inputs.len() == 2).then_some((golden, order));
        match Likeness::of(runs, values, [op, golden], number, 0.0, order)? {
            Likeness::Equal | Likeness::Strays(_) => return Ok(found),
            Likeness::Unrelated(None) => {}
            _ if !readers.contains(&golden) => {}
            Likeness::Unavailable if error < RELATED => return Ok(found),
            Likeness::Unavailable if found.is_none() => is_known = false,
            Likeness::Unavailable | Likeness::Unrelated(_) => {
                // Only their sizes tell wrong keys from wrong values.
                let distance = (size(values, Side::Actual, op)? / size(values, Side::Golden, golden)?).ln().abs();
                nearest = nearest.filter(|&(least, _)| least <= distance).or(Some((distance, golden)));
            }
        }
    }
    Ok(nearest.filter(|_| is_known).map(|(_, golden)| (golden, Order::RowMajor)))
}

fn size(values: &Values, side: Side, op: usize) -> Result<f64> {
    Ok(Moments::of(values.output(side, Output { op, number: 0 })?)?.map_or(f64::NAN, Moments::size))
}

/// The least error of two outputs, and its order.
/// Queries and keys may be laid out for the other convention of rotary embeddings, in heads of any size.
fn order_of(runs: &Runs, values: &Values, [op, golden]: [usize; 2]) -> Result<(f64, Order)> {
    let [ours, theirs] = [op, golden].map(|op| Output { op, number: 0 });
    let width = shape(runs.actual.output(ours)).last().copied();
    let both = values.output(Side::Actual, ours)?.zip(values.output(Side::Golden, theirs)?);
    let (Some((actual, due)), Some(width)) = (both, width) else { return Ok((f64::INFINITY, Order::RowMajor)) };
    let may_move = is_product(&runs.actual.ops[op]) && shape(runs.golden.output(theirs)).last() == Some(&width);
    let heads = (4..=MAX_HEAD).step_by(2).filter(|head| may_move && width % head == 0).map(Move::Interleave);
    let mut best = (f64::INFINITY, Order::RowMajor);
    for order in [Order::RowMajor].into_iter().chain(heads.flat_map(|head| [Order::Actual(head), Order::Golden(head)]))
    {
        let error = measure(&actual, &due, order)?.map(|measured| measured.level.whole);
        best = error.filter(|&error| error < best.0).map_or(best, |error| (error, order));
    }
    Ok(best)
}

/// For a rotary embedding, the sum that ends the rotation of its input's counterpart: `x * cos + turned * sin`.
pub fn by_rotation(runs: &Runs, known: &Candidates, op: usize) -> Option<Output> {
    let (record, golden) = (&runs.actual.ops[op], &runs.golden);
    let input = runs.actual.graph.nodes[op].inputs.first().filter(|_| rotates(record))?.source?;
    let scaled = known.readers(runs.sure.get(&input)?.golden).iter().filter(|&&op| scales(&golden.ops[op]));
    let mut sums = scaled.flat_map(|&op| known.readers(Output { op, number: 0 })).copied();
    let is_as_large = |sum: usize| {
        let sizes = |run: &Run, op: usize| run.ops[op].outputs.first().and_then(element_count);
        sizes(golden, sum) == sizes(&runs.actual, op) && sizes(&runs.actual, op) == sizes(&runs.actual, input.op)
    };
    sums.find(|&sum| adds(&golden.ops[sum]) && !known.is_taken[sum] && is_as_large(sum))
        .map(|op| Output { op, number: 0 })
}
