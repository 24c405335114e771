//! The golden ops that an actual one may stand for: by the user's word, by name and dataflow, or by values.

use super::graph::Output;
use super::judge::Match;
use super::kinds::{is_elementwise, is_update, stores, writes};
use super::measure::measure;
use super::order::Order;
use super::runs::{Run, Runs, Side, Values};
use super::settings::{Settings, matches};
use super::sketch::Sketch;
use super::values::{block_dtype, element_count, is_float, is_real, is_vector, shape, whole};
use super::weights::is_weight;
use crate::convert::Scratch;
use crate::dump::{OpRecord, OperandRecord};
use crate::error::Result;
use crate::layout::{sort_few, without_leading_ones};
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

/// How many outputs of the same size are tried, before and after the place where the counterpart is expected.
const REACH: usize = 32;
/// The distance within which sketches may be one value with an error.
const RELATED: f32 = 0.5;
/// Within this distance a likeness outweighs the order of the runs.
const CLOSE: f32 = 0.1;
/// How many of the nearest are measured in full.
const CHOICES: usize = 3;

pub struct Candidates {
    /// Golden ops by name and scope, in order, as are the next four.
    named: HashMap<(String, String), Vec<usize>>,
    /// The ops that compute with a value, also through views.
    readers: HashMap<Output, Vec<usize>>,
    /// By their number of elements, and whether they are floats.
    sized: HashMap<(usize, bool), Vec<Output>>,
    /// The same for what ops write in place.
    written: HashMap<(usize, bool), Vec<Output>>,
    /// For each of the user's pairs, those that are still to come.
    asked: Vec<VecDeque<usize>>,
    sketches: HashMap<Output, Option<Sketch>>,
    /// The golden ops that have a counterpart.
    pub is_taken: Vec<bool>,
    /// The golden op after the latest sure pair.
    pub next: usize,
}

fn size(operand: &OperandRecord) -> Option<(usize, bool)> {
    Some((element_count(operand).filter(|_| is_real(operand))?, is_float(operand)))
}

impl Candidates {
    pub fn new(golden: &Run, settings: &Settings) -> Self {
        let (mut named, mut readers, mut sized) = (HashMap::new(), HashMap::new(), HashMap::new());
        for (op, (record, node)) in golden.ops.iter().zip(&golden.graph.nodes).enumerate() {
            push(&mut named, (record.name.clone(), record.scope.clone()), op);
            if !node.is_view {
                node.inputs.iter().filter_map(|input| input.source).for_each(|source| push(&mut readers, source, op));
            }
            for (number, output) in record.outputs.iter().enumerate().filter(|(_, output)| output.has_values()) {
                // Another runtime may compute a result that is a part of a value here.
                let is_part = |source| element_count(golden.output(source)) != element_count(output);
                if !node.is_view || (golden.graph.is_sink(op) && node.inputs[0].source.is_some_and(is_part)) {
                    size(output).into_iter().for_each(|size| push(&mut sized, size, Output { op, number }));
                }
            }
        }
        let is_written = |at: &Output| writes(&golden.ops[at.op]);
        let written =
            sized.iter().map(|(&size, all)| (size, all.iter().copied().filter(is_written).collect())).collect();
        let computing = || (0..golden.ops.len()).filter(|&op| !golden.graph.nodes[op].is_view);
        let asked = settings
            .pairs
            .iter()
            .map(|[_, theirs]| computing().filter(|&op| matches(theirs, &golden.ops[op])).collect());
        let is_taken = vec![false; golden.ops.len()];
        Self { named, readers, sized, written, asked: asked.collect(), sketches: HashMap::new(), is_taken, next: 0 }
    }

    pub fn by_request(&mut self, settings: &Settings, op: &OpRecord) -> Option<usize> {
        let at = settings.pairs.iter().position(|[ours, _]| matches(ours, op))?;
        self.asked[at].pop_front()
    }

    /// The op of the same name and scope that reads the counterpart of one of its inputs, or else the next of them.
    pub fn by_name(&self, runs: &Runs, op: usize, partner: impl Fn(Output) -> Option<Output>) -> Option<usize> {
        let (record, node) = (&runs.actual.ops[op], &runs.actual.graph.nodes[op]);
        let same = self.named.get(&(record.name.clone(), record.scope.clone()))?;
        let is_free = |&other: &usize| !self.is_taken[other] && runs.golden.graph.nodes[other].is_view == node.is_view;
        let latest = node.inputs.iter().filter_map(|input| partner(input.source?)).max();
        let readers =
            latest.and_then(|source| self.readers.get(&source)).filter(|_| !node.is_view).map_or(&[][..], |all| all);
        let near = readers[readers.partition_point(|&other| other + 4 * REACH < self.next)..].iter().take(REACH);
        let by_dataflow = near.copied().filter(is_free).find(|other| same.binary_search(other).is_ok());
        by_dataflow.or(same[same.partition_point(|&other| other < self.next)..]
            .iter()
            .copied()
            .take(REACH)
            .find(is_free))
    }

    /// The golden ops that compute with a value.
    pub fn readers(&self, source: Output) -> &[usize] {
        self.readers.get(&source).map_or(&[], |all| all)
    }

    /// The most similar output that is in no sure pair. Indices, masks and constants must be equal.
    /// The values are taken `without_noise` if a rerun has them. If one is `due`, only its order is sought.
    pub fn by_values(
        &mut self,
        runs: &Runs,
        values: &Values,
        actual: Output,
        without_noise: Option<TensorRef>,
        may_be_padded: bool,
        due: Option<Output>,
    ) -> Result<Option<Match>> {
        let record = runs.actual.output(actual);
        let Some((key, noisy)) = size(record).zip(values.output(Side::Actual, actual)?) else { return Ok(None) };
        let ours = without_noise.clone().map_or_else(|| noisy.clone(), AnyTensor::Single);
        let Some(tensor) = whole(&ours)? else { return Ok(None) };
        let (scratch, mut near) = (Scratch::new()?, Vec::new());
        let own = Sketch::of(&tensor, &scratch)?;
        let same = self.sized.get(&key).map_or(&[][..], |all| all);
        let middle = same.partition_point(|other| other.op < self.next);
        // Among equals, those that come next.
        let (before, after) = (same[..middle].iter().rev().take(REACH), same[middle..].iter().take(REACH));
        let mut tried: Vec<_> = after.chain(before).map(|&other| (other, None)).collect();
        // A graph's updates all come after it, however long ago the golden run made them. They pair about in order.
        if let Some(written) = self.written.get(&key).filter(|_| is_update(&runs.actual.ops[actual.op])) {
            let open = &written[written.partition_point(|at| runs.partners.contains_key(at)).saturating_sub(REACH)..];
            let open = &open[..open.len().min(2 * REACH)];
            tried.retain(|(other, _)| !open.contains(other));
            tried.splice(..0, open.iter().map(|&other| (other, None)));
        }
        if may_be_padded {
            for op in self.next.saturating_sub(REACH)..runs.golden.ops.len().min(self.next + 2 * REACH) {
                let Some(other) =
                    runs.golden.ops[op].outputs.first().filter(|other| size(other).is_some_and(|size| size.1 == key.1))
                else {
                    continue;
                };
                let orders =
                    Order::paddings(shape(record), shape(other)).filter(|_| !runs.golden.graph.nodes[op].is_view);
                tried.extend(orders.map(|order| (Output { op, number: 0 }, Some(order))));
            }
        }
        if let Some(due) = due {
            tried = vec![(due, None)];
        }
        for (other, padding) in tried.into_iter().filter(|(other, _)| !runs.partners.contains_key(other)) {
            if let Entry::Vacant(unknown) = self.sketches.entry(other) {
                let theirs = values.output(Side::Golden, other)?.map_or(Ok(None), |theirs| whole(&theirs))?;
                unknown.insert(theirs.map(|theirs| Sketch::of(&theirs, &scratch)).transpose()?);
            }
            let Some(theirs) = &self.sketches[&other] else { continue };
            let (distance, order) = match padding {
                None => own.distance(theirs),
                Some(order) => (
                    Sketch::of(&order.restore(&tensor, shape(runs.golden.output(other)))?, &scratch)?
                        .distance(theirs)
                        .0,
                    order,
                ),
            };
            near.extend((distance < RELATED || due.is_some()).then_some((distance, other, order)));
        }
        if runs.is_quantised() {
            drop_other_layers(runs, actual.op, &mut near);
            // A product's noise may hide that its bias is still to come, so it pairs only with its like.
            let (op, inputs) = (actual.op, &runs.actual.ops[actual.op].inputs);
            let weights =
                |run: &Run, op: usize| (0..run.ops[op].inputs.len()).filter(|&at| is_weight(run, op, at)).count();
            if inputs.iter().any(|input| block_dtype(input).is_some()) && weights(&runs.actual, op) == 1 {
                near.retain(|(_, at, _)| weights(&runs.golden, at.op) == 1);
            }
        }
        if !runs.code_noises.is_empty() {
            drop_later_layers(runs, actual.op, &mut near);
        }
        sort_few(&mut near, |each| each.0.to_bits());
        let mut best = None::<(f64, Match)>;
        for &(distance, golden, order) in near.iter().take(CHOICES).filter(|each| each.0 <= 2.0 * near[0].0 + 0.01) {
            let Some(theirs) = values.output(Side::Golden, golden)? else { continue };
            let Some(measured) = measure(&ours, &theirs, order)? else { continue };
            // A NaN says nothing about which is nearer.
            let error = match () {
                () if measured.specials > 0 => 1.0 + f64::from(distance),
                // A few massive values are alike in every layer, and their noise would decide.
                () if runs.is_quantised() => measured.level.overall(),
                () => measured.level.whole,
            };
            // A cache that is mostly empty looks like any other.
            if stores(&runs.actual.ops[actual.op]) && error > f64::from(RELATED) {
                continue;
            }
            let must_be_equal = !key.1 || runs.actual.ops[actual.op].inputs.is_empty() && key.0 == 1;
            if (!must_be_equal || error == 0.0) && best.is_none_or(|(least, _)| error < least) {
                let measured = if without_noise.is_some() { measure(&noisy, &theirs, order)? } else { Some(measured) };
                best = Some((error, Match { actual, golden, order, is_namesake: false, measured }));
            }
        }
        Ok(best.map(|(_, found)| found))
    }
}

/// Under coarse noise the same step of another layer may be as near, but it reads other values.
fn drop_other_layers(runs: &Runs, op: usize, near: &mut Vec<(f32, Output, Order)>) {
    let is_shared = |source| {
        let partner = runs.partners.get(&source);
        partner.is_some() && runs.actual.graph.nodes[op].inputs.iter().any(|input| input.source.as_ref() == partner)
    };
    let reads_alike =
        |op: usize| runs.golden.graph.nodes[op].inputs.iter().filter_map(|input| input.source).any(is_shared);
    let readers: Vec<_> = near.iter().map(|each| each.1.op).filter(|&op| reads_alike(op)).collect();
    near.retain(|(_, at, _)| {
        let (ops, other) = (&runs.golden.ops, &runs.golden.ops[at.op]);
        reads_alike(at.op) || !readers.iter().any(|&op| ops[op].name == other.name && ops[op].scope != other.scope)
    });
}

/// So may a step of a later layer, but the golden run takes weights to get there that the actual one has not read.
fn drop_later_layers(runs: &Runs, op: usize, near: &mut Vec<(f32, Output, Order)>) {
    let read = weight_count(runs, Side::Actual, op);
    // Any other kernel may have weights that it does not announce.
    let is_plain =
        |at: usize| is_elementwise(&runs.actual.ops[at]) || (at != op && runs.actual.ops[at].inputs.is_empty());
    let is_weightless = read == 0 && runs.actual.graph.steps(&runs.stretch(Side::Actual, op)).all(is_plain);
    // A byte may hold two codes.
    let is_due = |op: usize| weight_count(runs, Side::Golden, op) <= read.saturating_mul(2);
    let due: Vec<_> = near.iter().map(|each| each.1.op).filter(|&op| is_due(op)).collect();
    near.retain(|&(distance, at, _)| {
        let has_earlier_like = due.iter().any(|&op| runs.golden.ops[op].name == runs.golden.ops[at.op].name);
        due.contains(&at.op) || (!is_weightless && (distance <= CLOSE || !has_earlier_like))
    });
}

/// The elements of the constant matrices in an op's stretch. An object may hide any number.
fn weight_count(runs: &Runs, side: Side, op: usize) -> usize {
    let (run, stretch) = (runs.side(side), runs.stretch(side, op));
    let inputs = run.graph.steps(&stretch).flat_map(|op| run.ops[op].inputs.iter().zip(&run.graph.nodes[op].inputs));
    let constants = inputs.filter(|(_, input)| input.source.is_none_or(|at| run.ops[at.op].inputs.is_empty()));
    let counts = constants.filter(|(record, _)| !is_vector(record)).map(|(record, _)| element_count(record));
    counts.map(|count| count.unwrap_or(usize::MAX)).filter(|&count| count > 1).fold(0, usize::saturating_add)
}

fn push<K: std::hash::Hash + Eq, T>(groups: &mut HashMap<K, Vec<T>>, key: K, item: T) {
    groups.entry(key).or_default().push(item);
}

/// Whether one of the actual run's first inputs is a golden one with one dimension longer.
pub fn has_padded_input(runs: &Runs) -> bool {
    let given = |run: &Run| -> Vec<Vec<i64>> {
        let inputs =
            run.ops.iter().zip(&run.graph.nodes).take(REACH).flat_map(|(op, node)| op.inputs.iter().zip(&node.inputs));
        inputs
            .filter(|(_, input)| input.producer.is_none())
            .map(|(record, _)| without_leading_ones(shape(record)).into())
            .collect()
    };
    let (actual, golden) = (given(&runs.actual), given(&runs.golden));
    let is_padded = |ours: &Vec<i64>, theirs: &Vec<i64>| {
        Order::paddings(ours, theirs).next().is_some() && ours.iter().zip(theirs).filter(|(a, b)| a != b).count() == 1
    };
    let is_longer = |ours| golden.iter().any(|theirs| !actual.contains(theirs) && is_padded(ours, theirs));
    actual.iter().any(|ours| !golden.contains(ours) && is_longer(ours))
}
