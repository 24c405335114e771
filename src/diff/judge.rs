//! Whether the stretch that ends in a pair explains that pair's error.

use super::codes::{Misfit, has_coded_weight, misfit};
use super::curves::{OffCurve, off_curve};
use super::ggml::Rerunner;
use super::graph::{Input, Output, Stretch};
use super::kinds::{Precision, exponentiates, rectifies, scales, stores};
use super::measure::{Measured, measure};
use super::order::Order;
use super::rule::{Excuse, Jump, Level};
use super::runs::{Run, Runs, Side, Sure, Values};
use super::stray::{RELATED, Stray};
use super::stretch_noise::stretch_noise;
use super::values::{cast, element_count, is_discrete, is_float, shape, whole};
use super::weights::{Moments, Weight, is_weight};
use crate::dtype::DType;
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::mesh::AnyTensor;
use std::collections::BTreeSet;
use std::iter::successors;

#[derive(Clone, Copy)]
pub enum Fault {
    Failed,
    Shape,
    /// Beyond what the rule lets its inputs and dtypes explain.
    Jump(Jump),
    /// Against the reference on the same inputs, with the error that rounding would explain.
    Own(Measured, f64),
    /// Computed again from the golden values, with the error that rounding would explain.
    Rerun(Measured, f64),
    /// An input that no op made, with its error.
    Input(usize, f64),
    Stray(Stray),
    Misfit(Misfit),
    OffCurve(OffCurve),
    MissingWeight(Weight),
    /// Indices or truth values, from equal inputs.
    Unequal,
    /// A last write went into another part of its tensor, which this view chose.
    Misplaced(usize),
}

/// What has shown a stretch to be sound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    Rule,
    Reference,
    Rerun,
}

#[derive(Clone, Copy)]
pub enum Ruling {
    Sound(Proof),
    Unjudged,
    Fault(Fault),
}

/// An actual output beside a golden one.
#[derive(Clone, Copy)]
pub struct Match {
    pub actual: Output,
    pub golden: Output,
    pub order: Order,
    /// Whether the two ops are the same call, so that their inputs and attributes correspond.
    pub is_namesake: bool,
    pub measured: Option<Measured>,
}

#[derive(Clone, Copy)]
pub struct Judged {
    pub pair: Match,
    pub ruling: Ruling,
    pub excuse: Excuse,
    pub precision: Precision,
}

pub struct Judge<'a> {
    pub(super) runs: &'a Runs,
    pub(super) values: &'a Values<'a>,
    pub(super) pair: Match,
    /// The actual one, and the golden one.
    pub(super) stretches: [Stretch; 2],
    pub(super) precision: Precision,
    pub(super) excuse: Excuse,
    /// Whether the op's weight has proved to be its counterpart's.
    pub(super) has_golden_weight: bool,
}

impl<'a> Judge<'a> {
    pub fn new(runs: &'a Runs, values: &'a Values<'a>, pair: Match) -> Self {
        let (actual, golden) = (runs.stretch(Side::Actual, pair.actual.op), runs.stretch(Side::Golden, pair.golden.op));
        let precision = Precision::of(runs.actual.records(&actual)).beside(Precision::of(runs.golden.records(&golden)));
        let code_noise = actual.ops.iter().filter_map(|op| runs.code_noises.get(op).copied()).reduce(f64::hypot);
        let precision = Precision { code_noise, ..precision };
        let (graph, op) = (&runs.actual.graph, &runs.actual.ops[pair.actual.op]);
        let inputs = &graph.nodes[pair.actual.op].inputs;
        let is_unknown =
            graph.is_partial() && (inputs.is_empty() || inputs.iter().any(|input| input.producer.is_none()));
        let known = actual.starts.iter().map(|start| runs.sure[start].level);
        let carried =
            known.fold(if is_unknown || !actual.is_whole { runs.worst } else { Level::default() }, Level::max);
        let counts = actual.starts.iter().map(|&start| runs.actual.output(start)).chain(op.inputs.first());
        // The noise of codes is that of the whole stretch already, however many ops make and decode them.
        let most = if code_noise.is_some() { runs.golden.graph.steps(&golden).count() } else { usize::MAX };
        let [steps, fewer] = [usize::MAX, most].map(|most| graph.steps(&actual).count().min(most).max(1) as f64);
        // A product may cancel, which grows the noise of its weight several times. It leaves the scale alone.
        let steps = if has_coded_weight(&runs.actual, &actual) { steps } else { fewer };
        let step_error = Precision { block_unit: 0.0, ..precision }.step_error().max(runs.settings.tolerance);
        let excuse = Excuse {
            carried,
            own: step_error * steps.sqrt(),
            not_in_scale: step_error * (steps.sqrt() - fewer.sqrt()),
            noise: Level::default(),
            input_count: counts.filter_map(element_count).max().unwrap_or(0),
        };
        Self { runs, values, pair, stretches: [actual, golden], precision, excuse, has_golden_weight: false }
    }

    /// The figures without a ruling.
    pub fn observe(self) -> Judged {
        Judged { pair: self.pair, ruling: Ruling::Unjudged, excuse: self.excuse, precision: self.precision }
    }

    pub fn judge(mut self, may_replay: bool, rerun: Option<Rerunner>) -> Result<Judged> {
        let ruling = self.rule(may_replay, rerun)?;
        Ok(Judged { ruling, ..self.observe() })
    }

    fn rule(&mut self, may_replay: bool, rerun: Option<Rerunner>) -> Result<Ruling> {
        let Self { runs, pair, .. } = *self;
        let (actual, golden) = (runs.actual.output(pair.actual), runs.golden.output(pair.golden));
        let mut records = runs.actual.records(&self.stretches[0]).chain(runs.golden.records(&self.stretches[1]));
        let is_ignored = records.any(|op| runs.settings.ignores(op));
        drop(records);
        if runs.actual.ops[pair.actual.op].failure.is_some() {
            let is_due = runs.golden.ops[pair.golden.op].failure.is_some() || is_ignored;
            return Ok(if is_due { Ruling::Unjudged } else { Ruling::Fault(Fault::Failed) });
        }
        let Some(measured) = pair.measured else {
            let counts = [actual, golden].map(element_count);
            let differs = counts[0].zip(counts[1]).is_some_and(|(actual, golden)| actual != golden);
            let is_fault = differs && !is_ignored && self.excuse.carried.whole.is_finite();
            return Ok(if is_fault { Ruling::Fault(Fault::Shape) } else { Ruling::Unjudged });
        };
        if let Some(view) = self.misplaced_write().filter(|_| !is_ignored) {
            return Ok(Ruling::Fault(Fault::Misplaced(view)));
        }
        if measured.level.whole == 0.0 || self.is_cancelled_mean(measured)? {
            return Ok(Ruling::Sound(Proof::Rule));
        }
        if is_ignored {
            return Ok(Ruling::Unjudged);
        }
        if rerun.is_none() && self.is_other_step(measured) {
            return Ok(Ruling::Unjudged);
        }
        if self.precision.block_unit > 0.0 {
            self.excuse.noise = stretch_noise(runs, self.values, &self.stretches, measured)?;
        }
        if let Some(fault) = self.wrong_weight()? {
            return Ok(Ruling::Fault(fault));
        }
        if self.precision.code_bits.is_some() {
            // A quantiser may move a bias to make up for the mean of its noise.
            let allowed = self.precision.step_error().max(runs.settings.tolerance) * measured.size;
            if let Some(misfit) = misfit(runs, self.values, &self.stretches, allowed)? {
                return Ok(Ruling::Fault(Fault::Misfit(misfit)));
            }
        }
        if !runs.code_noises.is_empty()
            && let Some(found) = off_curve(runs, self.values, &self.stretches)?
        {
            return Ok(Ruling::Fault(Fault::OffCurve(found)));
        }
        if let Some(rerun) = rerun.filter(|_| measured.specials == 0)
            && let Some(ruling) = self.by_rerun(rerun)?
        {
            return Ok(ruling);
        }
        if let Some(fault) = self.missing_weight()? {
            return Ok(Ruling::Fault(fault));
        }
        if let Some(within_range) = self.without_overflow(measured)? {
            return self.by_rule(within_range);
        }
        if is_discrete(actual) && self.has_equal_inputs()? {
            return Ok(Ruling::Fault(Fault::Unequal));
        }
        if may_replay && let Some(ruling) = self.by_reference(measured)? {
            return Ok(ruling);
        }
        self.by_rule(measured)
    }

    /// The running mean of centred values is all rounding. In both runs it must be next to nothing beside their spread.
    fn is_cancelled_mean(&self, measured: Measured) -> Result<bool> {
        let Self { runs, values, pair, .. } = *self;
        if runs.golden.output(pair.golden).name != "running_mean" || pair.golden.number == 0 {
            return Ok(false);
        }
        let Some(variance) = values.output(Side::Golden, Output { number: 0, ..pair.golden })? else {
            return Ok(false);
        };
        let spread = measure(&variance, &variance, Order::RowMajor)?.map_or(0.0, |found| found.size.sqrt());
        let rounding = Precision::of([&runs.golden.ops[pair.golden.op]]).step_error();
        Ok(measured.specials == 0
            && measured.size <= rounding * spread
            && measured.level.absolute <= self.excuse.own * spread)
    }

    /// Nothing reads the whole tensor after a last write, so only the views that it goes through tell where it went.
    fn misplaced_write(&self) -> Option<usize> {
        let Self { runs, pair, .. } = *self;
        let written =
            runs.actual.ops[pair.actual.op].inputs.iter().position(|input| input.direction == Direction::InPlace);
        let number = written.filter(|_| pair.is_namesake && runs.golden.graph.is_sink(pair.golden.op))?;
        let view = |run: &Run, op: usize, number: usize| {
            Some(run.graph.nodes[op].inputs.get(number)?.producer?.op).filter(|&op| run.graph.nodes[op].is_view)
        };
        let both = |ours, theirs, number| view(&runs.actual, ours, number).zip(view(&runs.golden, theirs, number));
        let mut views =
            successors(both(pair.actual.op, pair.golden.op, number), |&(ours, theirs)| both(ours, theirs, 0));
        let differ = |&(ours, theirs): &(usize, usize)| {
            let (ours, theirs) = (&runs.actual.ops[ours], &runs.golden.ops[theirs]);
            let is_part = element_count(&ours.outputs[0]) < element_count(&ours.inputs[0]);
            is_part
                && ours.name == theirs.name
                && shape(&ours.inputs[0]) == shape(&theirs.inputs[0])
                && ours.attributes != theirs.attributes
        };
        views.find(differ).map(|(ours, _)| ours)
    }

    /// The error beside golden values that have overflowed too, if float16's range explains every infinity.
    fn without_overflow(&self, measured: Measured) -> Result<Option<Measured>> {
        let Self { runs, values, pair, .. } = *self;
        let is_half =
            runs.actual.output(pair.actual).outline.as_ref().is_some_and(|outline| outline.dtype == DType::FLOAT16);
        if !is_half || measured.specials == 0 || measured.level.has_nan {
            return Ok(None);
        }
        let golden = values.output(Side::Golden, pair.golden)?.map_or(Ok(None), |golden| whole(&golden))?;
        let Some((actual, golden)) = values.output(Side::Actual, pair.actual)?.zip(golden) else { return Ok(None) };
        let found = measure(&actual, &AnyTensor::Single(cast(&golden, DType::FLOAT16)?), pair.order)?;
        Ok(found.filter(|found| found.specials == 0))
    }

    /// After rounding has changed an index, a program may take other steps, as when a router picks another expert.
    /// Then two ops of one name need not be one step of the model, if they read other indices or unrelated values.
    fn is_other_step(&self, measured: Measured) -> bool {
        let Self { runs, stretches: [ours, theirs], .. } = self;
        let reads_other = |at: &Output| {
            let is_index = is_discrete(runs.actual.output(*at));
            let is_data = runs.actual.graph.nodes[at.op].is_data;
            let Sure { golden, level, .. } = runs.sure[at];
            if is_index {
                is_data && !theirs.starts.contains(&golden)
            } else {
                level.whole > RELATED && measured.level.whole > RELATED
            }
        };
        runs.has_flipped && measured.specials == 0 && ours.starts.iter().any(reads_other)
    }

    /// A cache has other rows than what is put into it, but the same errors, and one more rounding.
    fn has_only_stored_errors(&self, measured: Measured) -> bool {
        let starts: BTreeSet<_> = self.stretches[0].starts.iter().collect();
        let squares = starts.into_iter().map(|start| {
            let count = element_count(self.runs.actual.output(*start)).unwrap_or(0);
            self.runs.sure[start].level.absolute.powi(2) * count as f64
        });
        let stored = (squares.sum::<f64>() / measured.count as f64).sqrt();
        measured.level.absolute <= stored + (self.excuse.own + self.excuse.noise.whole) * measured.size
    }

    /// A gain may mute the few massive values, beside which the errors of all the others had looked small.
    fn after_gain(&self, measured: Measured) -> Result<Level> {
        let Self { runs, values, pair, .. } = *self;
        let op = &runs.actual.ops[pair.actual.op];
        let gain = (0..op.inputs.len()).find(|&number| scales(op) && is_weight(&runs.actual, pair.actual.op, number));
        let gain = gain.map_or(Ok(None), |number| values.load(Side::Actual, pair.actual.op, Operand::Input(number)))?;
        let absolute = Moments::of(gain)?.map_or(0.0, Moments::size) * self.excuse.carried.absolute;
        let whole = absolute / measured.size;
        Ok(if whole.is_finite() { Level::even(whole, absolute) } else { Level::default() })
    }

    fn by_rule(&mut self, measured: Measured) -> Result<Ruling> {
        let Self { runs, pair, .. } = *self;
        let (op, output) = (&runs.actual.ops[pair.actual.op], runs.actual.output(pair.actual));
        let Excuse { carried, own, .. } = self.excuse;
        // The least error in a float may change which index is the largest, or which way a comparison goes.
        let may_flip = is_discrete(output) && (carried.whole > 0.0 || self.precision.unit > 0.0);
        let is_new_nan = measured.level.has_nan && !carried.has_nan;
        if !is_new_nan && (may_flip || !carried.whole.is_finite()) {
            return Ok(Ruling::Unjudged);
        }
        // What little a ReLU leaves may be any share off, but its errors are its input's.
        let grows = |found: f64, carried: f64| found > carried + own * measured.size;
        let has_grown = grows(measured.level.absolute, carried.absolute)
            || grows(measured.level.slice_absolute, 2.0 * carried.slice_absolute);
        if [op, &runs.golden.ops[pair.golden.op]].into_iter().all(rectifies) && !has_grown && measured.specials == 0 {
            return Ok(Ruling::Sound(Proof::Rule));
        }
        if stores(op) && self.has_only_stored_errors(measured) {
            return Ok(Ruling::Sound(Proof::Rule));
        }
        // A quantised value may round the other way.
        let is_quantised = !is_float(output) && (own > 0.0 || carried.whole > 0.0);
        self.excuse.own = own.max(if is_quantised { 1.0 / 128.0 } else { 0.0 });
        let exponentiates =
            runs.actual.records(&self.stretches[0]).chain(runs.golden.records(&self.stretches[1])).any(exponentiates);
        let jump = |excuse: Excuse| {
            let [carried, noise] =
                [excuse.carried, excuse.noise].map(|level| if exponentiates { level.exponentiated() } else { level });
            Excuse { carried, noise, ..excuse }.jump(measured.level, measured.size, measured.count)
        };
        if jump(self.excuse).is_some() {
            // A slice, a write through a view or an op that is not in the dump may leave more error in an input.
            let rearranged = Excuse { carried: runs.worst, input_count: 0, ..self.excuse };
            let is_explained = |input: &Input| input.source.is_none_or(|source| runs.sure.contains_key(&source));
            let inputs = &runs.actual.graph.nodes[pair.actual.op].inputs;
            for number in
                (0..op.inputs.len()).filter(|&number| is_explained(&inputs[number]) || inputs[number].writer.is_some())
            {
                let Some(input) = self.measure_input(number)? else { continue };
                let is_computed = runs.actual.graph.is_partial() || !self.stretches[0].starts.is_empty();
                let excuse = if is_computed { rearranged } else { Excuse { carried: Level::default(), ..rearranged } };
                if excuse.jump(input.level, input.size, input.count).is_none() {
                    self.excuse.carried = self.excuse.carried.max(input.level);
                } else if runs.actual.graph.is_partial() {
                    return Ok(Ruling::Fault(Fault::Input(number, input.level.whole)));
                }
            }
        }
        if runs.is_quantised() && jump(self.excuse).is_some() {
            self.excuse.carried = self.excuse.carried.max(self.after_gain(measured)?);
        }
        Ok(jump(self.excuse).map_or(Ruling::Sound(Proof::Rule), |jump| Ruling::Fault(Fault::Jump(jump))))
    }
}

/// Two values of one op, of which the actual one may be padded.
pub fn nearest(
    actual: &AnyTensor,
    golden: &AnyTensor,
    [ours, theirs]: [&[i64]; 2],
) -> Result<Option<(Measured, Order)>> {
    let mut best = measure(actual, golden, Order::RowMajor)?.map(|measured| (measured, Order::RowMajor));
    for order in Order::paddings(ours, theirs) {
        let found = measure(actual, golden, order)?.map(|measured| (measured, order));
        best = best.into_iter().chain(found).min_by(|a, b| a.0.level.whole.total_cmp(&b.0.level.whole));
    }
    Ok(best)
}
