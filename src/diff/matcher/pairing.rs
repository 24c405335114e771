//! Chooses an op's counterpart among the candidates.

use super::{Finding, Matcher, Verdict};
use crate::diff::culprit::Culprit;
use crate::diff::graph::{Input, Output};
use crate::diff::judge::{Fault, Judge, Judged, Match, Ruling, nearest};
use crate::diff::kinds::{adds, is_dropout, keeps_side_outputs, multiplies, stores};
use crate::diff::measure::measure;
use crate::diff::order::Order;
use crate::diff::roles::{by_rotation, by_weight};
use crate::diff::runs::{Side, Sure, Values};
use crate::diff::stray::RELATED;
use crate::diff::values::{element_count, is_float, shape};
use crate::diff::weights::is_weight;
use crate::error::Result;
use crate::tensor::TensorRef;

/// Beyond so many, the run is surely wrong, and running the reference would only cost time.
const MAX_SUSPECTS_TO_REPLAY: usize = 6;

impl Matcher {
    /// The counterpart of an actual output, sure or not.
    pub(super) fn partner(&self, at: Output) -> Option<Output> {
        let mut suspects = self.suspects.iter().map(|suspect| suspect.judged.pair);
        self.runs
            .sure
            .get(&at)
            .map(|sure| sure.golden)
            .or_else(|| suspects.find(|pair| pair.actual == at).map(|pair| pair.golden))
    }

    pub(super) fn measured(&self, actual: Output, golden: Output, is_namesake: bool, values: &Values) -> Result<Match> {
        let (op, other) = (&self.runs.actual.ops[actual.op], &self.runs.golden.ops[golden.op]);
        let is_larger = |(ours, theirs)| element_count(ours) > element_count(theirs);
        // Padding comes from the inputs. An op that adds its own has the wrong shape.
        let may_be_padded =
            self.may_be_padded || op.inputs.is_empty() || op.inputs.iter().zip(&other.inputs).any(is_larger);
        let shapes = [shape(&op.outputs[actual.number]), shape(&other.outputs[golden.number])];
        let found = match values.output(Side::Actual, actual)?.zip(values.output(Side::Golden, golden)?) {
            Some((ours, theirs)) => nearest(&ours, &theirs, if may_be_padded { shapes } else { [&[], &[]] })?,
            None => None,
        };
        let order = found.map_or(Order::RowMajor, |(_, order)| order);
        Ok(Match { actual, golden, order, is_namesake, measured: found.map(|(measured, _)| measured) })
    }

    pub(super) fn judge(&self, pair: Match, values: &Values) -> Result<Judged> {
        let judge = Judge::new(&self.runs, values, pair);
        let is_read = &self.runs.golden.graph.nodes[pair.golden.op].is_read;
        let is_aside = pair.golden.number > 0 && !is_read[pair.golden.number] && is_read.contains(&true);
        if self.is_judging() && (!is_aside || keeps_side_outputs(&self.runs.golden.ops[pair.golden.op])) {
            judge.judge(self.suspects.len() <= MAX_SUSPECTS_TO_REPLAY, self.rerunner(values))
        } else {
            Ok(judge.observe())
        }
    }

    pub(super) fn pair(&mut self, op: usize, values: &Values) -> Result<Vec<Judged>> {
        let record = &self.runs.actual.ops[op];
        let (count, asked) = (record.outputs.len(), self.candidates.by_request(&self.runs.settings, record));
        let golden = asked.or_else(|| self.candidates.by_name(&self.runs, op, |at| self.partner(at)));
        if asked.is_none() && self.stores_other_rows(op, golden, values)? {
            return Ok(Vec::new());
        }
        let mut named = Vec::new();
        if let Some(golden) = golden {
            let other = &self.runs.golden.ops[golden];
            for number in 0..count.min(other.outputs.len()) {
                let (ours, theirs) = (Output { op, number }, Output { op: golden, number });
                named.push(self.judge(self.measured(ours, theirs, other.name == record.name, values)?, values)?);
            }
            if named.is_empty() {
                self.pair_without_outputs(op, golden);
            }
        }
        let has_failed = named.iter().any(|judged| matches!(judged.ruling, Ruling::Fault(_)));
        if asked.is_some() || (golden.is_some() && !has_failed) {
            return Ok(named);
        }
        if golden.is_some_and(|golden| self.stores_otherwise(op, golden)) {
            return Ok(Vec::new());
        }
        let (mut alike, exact) = (Vec::new(), self.without_noise(op, values)?);
        for number in 0..count {
            let actual = Output { op, number };
            let mut found =
                self.candidates.by_values(&self.runs, values, actual, exact.clone(), self.may_be_padded, None)?;
            let error = |pair: Match| pair.measured.map_or(f64::INFINITY, |measured| measured.level.whole);
            if named.is_empty() && number == 0 && exact.is_none() {
                found = self.inherit(op, found.map_or(f64::INFINITY, error), values)?.or(found);
                // Codes may clip a value as an activation does, but they add no bias.
                let is_rounded =
                    self.runs.actual.before_codes(actual).is_some_and(|at| self.runs.sure.contains_key(&at));
                found = found.filter(|pair| !is_rounded || !adds(&self.runs.golden.ops[pair.golden.op]));
                let rounded = self.rounded_result(op, values)?;
                found = rounded.filter(|&pair| found.is_none_or(|other| error(pair) <= error(other))).or(found);
            }
            if self.stores_other_rows(op, found.map(|pair| pair.golden.op), values)? {
                continue;
            }
            let is_better = |pair: &Match| {
                named
                    .get(number)
                    .is_none_or(|named| error(*pair) < 0.9 * error(named.pair) || named.pair.measured.is_none())
            };
            if let Some(pair) =
                found.filter(is_better).filter(|pair| !golden.is_some_and(|golden| self.is_mistaken(op, golden, pair)))
            {
                alike.push(self.judge(pair, values)?);
            }
        }
        // A sum that the golden run takes in another order is like the dropout of its largest term.
        alike.retain(|Judged { pair, ruling, .. }| {
            !matches!(ruling, Ruling::Fault(Fault::Rerun(..))) || !is_dropout(&self.runs.golden.ops[pair.golden.op])
        });
        let is_sound = !alike.is_empty() && alike.iter().all(|judged| !matches!(judged.ruling, Ruling::Fault(_)));
        if named.is_empty()
            && !is_sound
            && count == 1
            && let Some(pair) = self.by_role(op, values)?
        {
            return Ok(vec![self.judge(pair, values)?]);
        }
        // A namesake further on, with other inputs, is believed only if its values agree.
        let is_believed = golden.is_some_and(|golden| self.reads_alike(op, golden).0 > 0 || self.is_next(golden));
        Ok(if is_sound || !is_believed { alike } else { named })
    }

    /// An op's output as a rerun gives it. A product pairs by its weight, which costs far less than computing it.
    fn without_noise(&self, op: usize, values: &Values) -> Result<Option<TensorRef>> {
        let is_costly = multiplies(&self.runs.actual.ops[op]) && is_weight(&self.runs.actual, op, 0);
        let Some(rerun) = self.rerunner(values).filter(|_| !is_costly) else { return Ok(None) };
        Ok(rerun.result(op)?.map(|twins| twins.exact).filter(|_| is_float(&self.runs.actual.ops[op].outputs[0])))
    }

    fn by_role(&mut self, op: usize, values: &Values) -> Result<Option<Match>> {
        let actual = Output { op, number: 0 };
        if !self.runs.is_quantised() || !self.is_judging() {
            return Ok(None);
        }
        if let due @ Some(_) = by_rotation(&self.runs, &self.candidates, op) {
            let exact = self.without_noise(op, values)?;
            return self.candidates.by_values(&self.runs, values, actual, exact, false, due);
        }
        let Some((op, order)) = by_weight(&self.runs, values, &self.candidates, op, &|at| self.partner(at))? else {
            return Ok(None);
        };
        let golden = Output { op, number: 0 };
        let both = values.output(Side::Actual, actual)?.zip(values.output(Side::Golden, golden)?);
        let measured = both.map_or(Ok(None), |(ours, theirs)| measure(&ours, &theirs, order))?;
        // With its rows in an order of their own, only a later op can tell whether they are read rightly.
        let is_unlike = measured.is_some_and(|measured| measured.level.whole > RELATED);
        if let Some(rerun) = self.rerunner(values).filter(|_| is_unlike)
            && rerun.result(actual.op)?.is_some()
            && self.rerun.has_reordered_weight(actual.op)
        {
            return Ok(None);
        }
        Ok(Some(Match { actual, golden, order, is_namesake: true, measured }))
    }

    /// Noise would hide that other rows are written, so the rerun takes them on to the attention that reads them.
    fn stores_other_rows(&self, op: usize, golden: Option<usize>, values: &Values) -> Result<bool> {
        golden.zip(self.rerunner(values)).map_or(Ok(false), |(golden, rerun)| rerun.stores_other_rows(op, golden))
    }

    /// Whether two caches differ in size, or in what is done to values on their way in, as when keys are rotated
    /// before they are quantised. Then only what is read from them can be compared.
    fn stores_otherwise(&self, op: usize, golden: usize) -> bool {
        let sides = [(&self.runs.actual, op), (&self.runs.golden, golden)];
        if !sides.iter().all(|(run, op)| stores(&run.ops[*op]) && run.ops[*op].failure.is_none()) {
            return false;
        }
        let [ours, theirs] = sides.map(|(run, op)| run.graph.nodes[op].inputs[0].source);
        let [size, due] = sides.map(|(run, op)| run.ops[op].outputs.first().map(shape));
        size != due || ours.and_then(|at| self.partner(at)) != theirs
    }

    /// Whether an op that is the same call as `namesake` is only like that one transposed, or like another module's.
    fn is_mistaken(&self, op: usize, namesake: usize, found: &Match) -> bool {
        let (record, golden) = (&self.runs.actual.ops[op], &self.runs.golden);
        let is_same_call = !record.scope.is_empty() && self.reads_alike(op, namesake).1;
        let is_transposed = found.golden.op == namesake
            && shape(golden.output(found.golden)) == shape(self.runs.actual.output(found.actual));
        let other = &golden.ops[found.golden.op];
        is_same_call && (is_transposed || (other.name == record.name && other.scope != record.scope))
    }

    /// Takes over the counterpart of an input that was only like it, as a product is like its sum with a small bias.
    fn inherit(&mut self, op: usize, to_beat: f64, values: &Values) -> Result<Option<Match>> {
        let (actual, run) = (Output { op, number: 0 }, &self.runs.actual);
        let Some(input) = run.graph.nodes[op].inputs.iter().filter_map(|input| input.source).max() else {
            return Ok(None);
        };
        let is_alike = |sure: &&Sure| {
            !sure.is_namesake && sure.level.whole > 0.0 && shape(run.output(input)) == shape(run.output(actual))
        };
        let Some(&Sure { golden, order, level, .. }) = self.runs.sure.get(&input).filter(is_alike) else {
            return Ok(None);
        };
        let Some((ours, theirs)) = values.output(Side::Actual, actual)?.zip(values.output(Side::Golden, golden)?)
        else {
            return Ok(None);
        };
        let measured =
            measure(&ours, &theirs, order)?.filter(|found| found.level.whole < to_beat.min(1.1 * level.whole));
        if measured.is_some() && self.findings[input.op].verdict != Verdict::Culprit {
            self.runs.sure.remove(&input);
            self.runs.partners.remove(&golden);
            self.findings[input.op] = Finding::UNPAIRED;
            return Ok(Some(Match { actual, golden, order, is_namesake: false, measured }));
        }
        Ok(None)
    }

    /// A result that was turned into codes and back is that result again.
    fn rounded_result(&self, op: usize, values: &Values) -> Result<Option<Match>> {
        let actual = Output { op, number: 0 };
        let sure = self.runs.actual.before_codes(actual).and_then(|before| self.runs.sure.get(&before));
        let Some(&Sure { golden, order, .. }) = sure.filter(|sure| !self.results.showing(sure.golden).is_empty())
        else {
            return Ok(None);
        };
        let both = values.output(Side::Actual, actual)?.zip(values.output(Side::Golden, golden)?);
        let measured = both.map_or(Ok(None), |(ours, theirs)| measure(&ours, &theirs, order))?;
        Ok(measured.is_some().then_some(Match { actual, golden, order, is_namesake: false, measured }))
    }

    fn pair_without_outputs(&mut self, op: usize, golden: usize) {
        self.findings[op] = Finding { verdict: Verdict::Unjudged, golden: Some(golden), ..Finding::UNPAIRED };
        self.candidates.is_taken[golden] = true;
        if let (Some(failure), None, true) =
            (&self.runs.actual.ops[op].failure, &self.runs.golden.ops[golden].failure, self.is_judging())
        {
            self.record(Culprit { op, reasons: vec![format!("It failed: {failure}")], picture: None });
        }
    }

    /// Whether at most a few golden ops that compute were skipped to reach this one.
    fn is_next(&self, golden: usize) -> bool {
        let skipped = (self.candidates.next..golden).take(64);
        skipped.filter(|&op| !self.runs.golden.graph.nodes[op].is_view && !self.candidates.is_taken[op]).count() <= 4
    }

    /// Of an op's inputs, how many are counterparts of a golden op's, and whether all of them correspond.
    pub(super) fn reads_alike(&self, op: usize, golden: usize) -> (usize, bool) {
        let (ours, theirs) = (&self.runs.actual.graph.nodes[op].inputs, &self.runs.golden.graph.nodes[golden].inputs);
        let partners = ours
            .iter()
            .filter_map(|input| input.source)
            .filter_map(|at| self.partner(at).or_else(|| self.partner(self.runs.actual.before_codes(at)?)));
        let shared = partners.filter(|&partner| theirs.iter().any(|input| input.source == Some(partner))).count();
        let given = |inputs: &[Input]| inputs.iter().filter(|input| input.source.is_none()).count();
        (shared, ours.len() == theirs.len() && given(ours) == given(theirs) && shared + given(ours) == ours.len())
    }
}
