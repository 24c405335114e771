//! Which golden output each actual one is compared with: first by names, then by values, then by order.
//!
//! Each step takes only what the earlier ones left, in time proportional to the number of ops.

use super::graph::{Graph, Output, element_count};
use super::sketch::{Order, Sketch};
use super::values::{has_real_values, is_float, whole};
use crate::compare::without_leading_ones;
use crate::convert::Scratch;
use crate::error::Result;
use crate::hooks::{DumpReader, OpRecord, Operand, OperandRecord};
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// How many outputs of the same size are tried, before and after the place where the counterpart is expected.
const REACH: usize = 32;
/// The distances within which sketches may be one value with an error, and within which they surely are.
const RELATED: f32 = 0.5;
const ALIKE: f32 = 0.1;
/// How many of its nearest candidates an output keeps.
const CHOICES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Name,
    Values,
    Order,
}

#[derive(Clone, Copy)]
pub struct Partner {
    pub golden: Output,
    pub order: Order,
    pub basis: Basis,
}

pub struct Pairing {
    /// For each actual op's outputs.
    pub partners: Vec<Vec<Option<Partner>>>,
    /// The golden op of each actual one that has its name, even if they have no outputs.
    pub namesakes: Vec<Option<usize>>,
    /// Whether nothing in the actual run looks like the golden one's last result.
    pub ends_early: bool,
    /// For each golden op's outputs.
    taken: Vec<Vec<bool>>,
    golden_named: Vec<bool>,
}

/// What two ops of one runtime share.
#[derive(PartialEq, Eq, Hash)]
pub struct Signature<'a>(&'a str, &'a str, smallvec::SmallVec<[Option<&'a [i64]>; 1]>);

impl<'a> Signature<'a> {
    pub fn of(op: &'a OpRecord) -> Self {
        Self(&op.name, &op.scope, op.outputs.iter().map(shape).collect())
    }
}

fn shape(operand: &OperandRecord) -> Option<&[i64]> {
    operand.outline.as_ref().map(|outline| without_leading_ones(&outline.shape))
}

/// The items of both sides by their keys, each group in order, and the groups in the order of their first items.
fn groups<K: Hash + Eq, T>(sides: [impl Iterator<Item = (K, T)>; 2]) -> Vec<[Vec<T>; 2]> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<[Vec<T>; 2]>::new());
    for (side, items) in sides.into_iter().enumerate() {
        for (key, item) in items {
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Default::default);
            groups[place][side].push(item);
        }
    }
    groups
}

/// Golden first, here and below.
type Runs<'a> = [&'a DumpReader; 2];

impl Pairing {
    pub fn of(runs: Runs, graphs: &[Graph; 2]) -> Result<Self> {
        let [golden, actual] = runs.map(DumpReader::ops);
        let mut pairing = Self {
            partners: actual.iter().map(|op| vec![None; op.outputs.len()]).collect(),
            namesakes: vec![None; actual.len()],
            ends_early: false,
            taken: golden.iter().map(|op| vec![false; op.outputs.len()]).collect(),
            golden_named: vec![false; golden.len()],
        };
        let common = golden.iter().zip(actual).take_while(|(a, b)| Signature::of(a) == Signature::of(b)).count();
        // If the actual run is the golden one as far as it got, that settles it.
        let is_prefix = common + usize::from(actual.last().is_some_and(|op| op.failure.is_some())) >= actual.len();
        let common = if is_prefix { common } else { 0 };
        (0..common).for_each(|op| pairing.join_ops(op, op));
        // Where one run has more of a kind, their order cannot tell which are the extra ones.
        for [golden, actual] in groups([golden, actual].map(|ops| ops.iter().map(Signature::of).zip(0..).skip(common)))
        {
            if golden.len() == actual.len() {
                golden.into_iter().zip(actual).for_each(|(golden, actual)| pairing.join_ops(golden, actual));
            }
        }
        let resembled = pairing.by_values(runs)?;
        pairing.by_order(runs, graphs);

        let last = golden.iter().rposition(|op| op.outputs.iter().any(OperandRecord::has_values));
        let is_missed = |last| !pairing.has_golden(last) && (is_prefix || resembled != Some(last));
        pairing.ends_early = last.is_some_and(is_missed);
        Ok(pairing)
    }

    pub fn has_golden(&self, op: usize) -> bool {
        self.golden_named[op] || self.taken[op].contains(&true)
    }

    pub fn has_actual(&self, op: usize) -> bool {
        self.namesakes[op].is_some() || self.partners[op].iter().any(Option::is_some)
    }

    fn join(&mut self, golden: Output, actual: Output, order: Order, basis: Basis) {
        let (partner, taken) =
            (&mut self.partners[actual.op][actual.number], &mut self.taken[golden.op][golden.number]);
        if partner.is_none() && !*taken {
            (*partner, *taken) = (Some(Partner { golden, order, basis }), true);
        }
    }

    fn join_ops(&mut self, golden: usize, actual: usize) {
        (self.namesakes[actual], self.golden_named[golden]) = (Some(golden), true);
        for number in 0..self.taken[golden].len().min(self.partners[actual].len()) {
            self.join(Output { op: golden, number }, Output { op: actual, number }, Order::RowMajor, Basis::Name);
        }
    }

    /// One side's unpaired outputs that have values to go by.
    fn free<'a>(&'a self, runs: Runs<'a>, side: usize) -> impl Iterator<Item = (Output, &'a OperandRecord)> {
        let outputs = runs[side].ops().iter().enumerate().flat_map(|(op, record)| {
            record.outputs.iter().enumerate().map(move |(number, output)| (Output { op, number }, output))
        });
        outputs.filter(move |&(Output { op, number }, output)| {
            let is_free = if side == 0 { !self.taken[op][number] } else { self.partners[op][number].is_none() };
            is_free && has_real_values(output) && element_count(output) > Some(0)
        })
    }

    /// The nearest two of one size go first, so that the steps within a fused op stay unpaired.
    /// Returns the last golden op that some actual one is like.
    fn by_values(&mut self, runs: Runs) -> Result<Option<usize>> {
        let sized = |side| self.free(runs, side).map(|(at, output)| ((element_count(output), is_float(output)), at));
        let (scratch, mut resembled) = (Scratch::new()?, None);
        for [golden, actual] in groups([sized(0), sized(1)]) {
            if golden.is_empty() || actual.is_empty() {
                continue;
            }
            let sketch = |side: usize, at: &Output| {
                let values = whole(&runs[side].load(at.op, Operand::Output(at.number))?)?;
                values.map(|values| Sketch::of(&values, &scratch)).transpose()
            };
            let sketches = golden.iter().map(|at| sketch(0, at)).collect::<Result<Vec<_>>>()?;
            let (mut candidates, mut near, mut next) = (Vec::new(), Vec::new(), 0usize);
            for (place, at) in actual.iter().enumerate() {
                let Some(own) = sketch(1, at)? else { continue };
                // After the last good match, and as far into the run as this one is.
                let around = |middle: usize| middle.saturating_sub(REACH)..golden.len().min(middle + REACH);
                let (first, second) = (around(next), around(place * golden.len() / actual.len()));
                near.clear();
                for other in first.clone().chain(second.filter(|other| !first.contains(other))) {
                    let found = sketches[other].as_ref().map(|sketch| own.distance(sketch));
                    near.extend(
                        found.filter(|found| found.0 < RELATED).map(|(distance, order)| (distance, other, order)),
                    );
                }
                // Among equals, those that come next.
                near.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.wrapping_sub(next).cmp(&b.1.wrapping_sub(next))));
                next = near.first().filter(|best| best.0 < ALIKE).map_or(next, |best| best.1 + 1);
                resembled =
                    resembled.max(near.iter().filter(|each| each.0 < ALIKE).map(|each| golden[each.1].op).max());
                candidates.extend(
                    near.iter().take(CHOICES).map(|&(distance, other, order)| (distance, *at, golden[other], order)),
                );
            }
            candidates.sort_by(|a, b| a.0.total_cmp(&b.0).then((a.1, a.2).cmp(&(b.1, b.2))));
            candidates
                .into_iter()
                .for_each(|(_, actual, golden, order)| self.join(golden, actual, order, Basis::Values));
        }
        Ok(resembled)
    }

    /// After a gross fault nothing looks alike. Ops that lead to no pair must not go unchecked for that reason.
    fn by_order(&mut self, runs: Runs, graphs: &[Graph; 2]) {
        let loose = [0, 1].map(|side| {
            let is_paired = |op| if side == 0 { self.has_golden(op) } else { self.has_actual(op) };
            let mut loose: Vec<_> = (0..runs[side].ops().len()).map(|op| !is_paired(op)).collect();
            for op in (0..loose.len()).rev() {
                if !loose[op] {
                    graphs[side].parents(op).for_each(|parent| loose[parent] = false);
                }
            }
            loose
        });
        let named = |side: usize| {
            let ops = runs[side].ops().iter().zip(0..).filter(|&(_, at): &(_, usize)| loose[side][at]);
            ops.map(|(op, at)| ((&op.name, &op.scope), at)).collect::<Vec<_>>().into_iter()
        };
        for [golden, actual] in groups([named(0), named(1)]) {
            golden.into_iter().zip(actual).for_each(|(golden, actual)| self.join_ops(golden, actual));
        }
        for by_shape in [true, false] {
            let key =
                |output| (shape(output).filter(|_| by_shape).map(Vec::from), element_count(output), is_float(output));
            let sized = |side: usize| {
                let outputs = self.free(runs, side).filter(|(at, _)| loose[side][at.op]);
                outputs.map(|(at, output)| (key(output), at)).collect::<Vec<_>>().into_iter()
            };
            for [golden, actual] in groups([sized(0), sized(1)]) {
                for (golden, actual) in golden.into_iter().zip(actual) {
                    self.join(golden, actual, Order::RowMajor, Basis::Order);
                }
            }
        }
    }
}

/// Pairs ops by name as they come, with no knowledge of those that follow.
pub struct Follower {
    /// The golden ops that are still to come, by the hashes of their signatures.
    waiting: HashMap<u64, VecDeque<usize>>,
    hasher: std::hash::RandomState,
    next: usize,
}

impl Follower {
    pub fn new(golden: &[OpRecord]) -> Self {
        let mut follower = Self { waiting: HashMap::new(), hasher: Default::default(), next: 0 };
        for (at, op) in golden.iter().enumerate() {
            follower.waiting.entry(follower.key(op)).or_default().push_back(at);
        }
        follower
    }

    fn key(&self, op: &OpRecord) -> u64 {
        std::hash::BuildHasher::hash_one(&self.hasher, Signature::of(op))
    }

    /// The first golden op like this one among those to come, and whether it is the very next.
    pub fn candidate(&mut self, op: &OpRecord, golden: &[OpRecord]) -> (Option<usize>, bool) {
        let (key, next) = (self.key(op), self.next);
        let found = self.waiting.get_mut(&key).and_then(|waiting| {
            waiting.drain(..waiting.partition_point(|&at| at < next));
            waiting.front().copied()
        });
        // One that failed has no shapes to go by.
        let failed = golden.get(next).filter(|next| op.failure.is_some() && next.name == op.name).map(|_| next);
        (failed.or(found), failed.or(found) == Some(next))
    }

    pub fn pass(&mut self, golden: usize) {
        self.next = self.next.max(golden + 1);
    }
}
