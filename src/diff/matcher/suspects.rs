//! Makes a judged pair a sure one or a suspect, and clears or accuses the suspects before it.

use super::{Finding, Matcher, Pace, Suspect, Verdict};
use crate::diff::blame::blame;
use crate::diff::codes::{Flaw, Misfit};
use crate::diff::culprit::Culprit;
use crate::diff::curves::OffCurve;
use crate::diff::graph::Output;
use crate::diff::judge::{Fault, Judged, Match, Proof, Ruling};
use crate::diff::kinds::{adds, is_product, rotates, scales, stores};
use crate::diff::rule::Level;
use crate::diff::runs::{Run, Side, Sure, Values};
use crate::diff::values::{block_dtype, is_activation, is_discrete};
use crate::diff::weights::is_weight;
use crate::error::Result;

/// With so many suspects open, the first is the culprit.
const MAX_SUSPECTS: usize = 24;
/// Later culprits get none, so that a run in which all is wrong stays quick and its page small.
const MAX_PICTURES: usize = 16;
/// A pair by values that is further off may be two different steps, even if both runs read it alike.
const MAX_ERROR_TO_CONFIRM: f64 = 0.4;

fn has_wrong_bias(fault: Fault) -> bool {
    matches!(fault, Fault::Misfit(Misfit { flaw: Flaw::Bias(_), .. }))
}

impl Matcher {
    pub(super) fn settle(&mut self, judged: &[Judged], values: &Values) -> Result<()> {
        let fault = judged
            .iter()
            .find_map(|judged| if let Ruling::Fault(fault) = judged.ruling { Some((*judged, fault)) } else { None });
        let has_elements = |judged: &&Judged| judged.pair.measured.is_some_and(|measured| measured.count > 0);
        let is_sound = |judged: &&Judged| matches!(judged.ruling, Ruling::Sound(_));
        let usual =
            judged.iter().filter(has_elements).find(is_sound).or(judged.iter().find(has_elements)).or(judged.first());
        let Some(shown) = fault.map(|(judged, _)| judged).or(usual.copied()) else { return Ok(()) };
        let (op, golden, error) = (shown.pair.actual.op, shown.pair.golden.op, |judged: &Judged| {
            judged.pair.measured.map(|found| found.level.whole)
        });

        // Of two ops that are like one golden output, the nearer keeps it.
        if let Some(place) = self.suspects.iter().position(|suspect| suspect.judged.pair.golden == shown.pair.golden) {
            let was_early = matches!(self.suspects[place].fault, Fault::Misfit(Misfit { flaw: Flaw::NoBias, .. }));
            if fault.is_some_and(|(_, fault)| !(was_early && has_wrong_bias(fault)))
                && error(&shown) >= error(&self.suspects[place].judged)
            {
                return Ok(());
            }
            let replaced = self.suspects.remove(place);
            self.release(&replaced);
        }
        if self.confirm_inputs(&shown, values)? {
            // Its inputs are sure pairs now, which may explain it.
            let again = judged.iter().map(|judged| self.judge(judged.pair, values)).collect::<Result<Vec<_>>>()?;
            return self.settle(&again, values);
        }
        let verdict = if is_sound(&&shown) { Verdict::Sound } else { Verdict::Unjudged };
        let output = shown
            .pair
            .measured
            .filter(|measured| measured.count > 0)
            .map(|measured| (shown.pair.actual.number, measured));
        self.findings[op] =
            Finding { verdict, golden: Some(golden), output, carried: shown.excuse.carried.whole, is_checked: false };
        self.candidates.is_taken[golden] = true;
        judged.iter().try_for_each(|judged| self.note_result(judged.pair, values))?;

        let Some((judged, fault)) = fault else {
            self.close_stretch(&shown, values)?;
            judged.iter().for_each(|judged| self.join(judged));
            return Ok(());
        };
        let is_same_call = judged.pair.is_namesake && self.reads_alike(op, golden).1;
        // Attention dilutes a wrong rotation, and no pair reads it. Its scale may be made up for later, but a
        // quantised run is too noisy to show that. Nor need it show a wrong sum of the same terms again.
        let (record, is_noisy) = (&self.runs.actual.ops[op], self.runs.is_quantised());
        let keeps_scale = judged.pair.measured.is_some_and(|found| found.level.scale < found.level.whole / 2.0);
        let is_same_sum = is_noisy && adds(record) && self.reads_alike(op, golden) == (2, true);
        let has_same_role =
            adds(&self.runs.golden.ops[golden]) && (is_same_sum || (rotates(record) && (keeps_scale || is_noisy)));
        let has_same_weight = judged.pair.is_namesake && record.name != self.runs.golden.ops[golden].name;
        let is_certain = matches!(fault, Fault::Failed | Fault::Misplaced(_))
            || ((is_same_call || (has_same_role && is_noisy)) && self.pace != Pace::Dump);
        let is_confirmed = is_same_call
            || is_certain
            || has_same_role
            || has_same_weight
            || has_wrong_bias(fault)
            || matches!(
                fault,
                Fault::Input(..) | Fault::Stray(_) | Fault::OffCurve(OffCurve { is_complete: true, .. })
            );
        self.suspects.push(Suspect { judged, fault, is_confirmed });
        if is_certain {
            self.accuse(self.suspects.len() - 1, values)?;
        } else if self.suspects.len() > MAX_SUSPECTS {
            self.accuse(0, values)?;
        }
        Ok(())
    }

    /// Confirms the suspects that an op reads as its counterpart reads theirs. True if one became the culprit.
    fn confirm_inputs(&mut self, reader: &Judged, values: &Values) -> Result<bool> {
        let reads = |run: &Run, op: usize, at: Output| {
            run.graph.nodes[op]
                .inputs
                .iter()
                .filter_map(|input| input.source)
                .any(|source| source == at || run.before_codes(source) == Some(at))
        };
        // A quantised product pairs only once it has its bias.
        let addends =
            self.runs.actual.graph.nodes[reader.pair.actual.op].inputs.iter().filter_map(|input| input.source);
        let is_open_product = |at: &Output| {
            !self.runs.sure.contains_key(at) && self.runs.noises.borrow().contains_key(&(Side::Actual, at.op))
        };
        let readers: Vec<_> = addends.filter(is_open_product).map(|at| at.op).chain([reader.pair.actual.op]).collect();
        for place in 0..self.suspects.len() {
            let Suspect { judged: Judged { pair, .. }, is_confirmed, fault } = &mut self.suspects[place];
            if readers.iter().any(|&op| reads(&self.runs.actual, op, pair.actual))
                && reads(&self.runs.golden, reader.pair.golden.op, pair.golden)
            {
                let is_coarse = reader.precision.is_coarse() || !self.runs.code_noises.is_empty();
                let is_harmless = !is_coarse && matches!(reader.ruling, Ruling::Sound(_));
                let is_near =
                    pair.is_namesake || pair.measured.is_some_and(|found| found.level.whole < MAX_ERROR_TO_CONFIRM);
                let is_other_factor = !self.runs.code_noises.is_empty()
                    && scales(&self.runs.actual.ops[pair.actual.op])
                    && scales(&self.runs.golden.ops[pair.golden.op])
                    && pair.measured.is_some_and(|found| found.level.scale > 0.9 * found.level.whole);
                *is_confirmed |= !is_harmless && (is_near || is_other_factor || reader.pair.is_namesake);
                // A rerun carries its error on undiluted, so there is nothing to wait for.
                let is_multiplied =
                    matches!(fault, Fault::Rerun(..)) && is_product(&self.runs.golden.ops[reader.pair.golden.op]);
                if *is_confirmed && (reader.pair.is_namesake || is_multiplied) {
                    return self.accuse(self.first_before(place), values).map(|()| true);
                }
            }
        }
        Ok(false)
    }

    /// The first confirmed suspect in this one's stretch, or beside it if that is a namesake's.
    fn first_before(&self, place: usize) -> usize {
        let before = self.runs.stretch(Side::Actual, self.suspects[place].judged.pair.actual.op).ops;
        let leads = |Suspect { judged: Judged { pair, .. }, is_confirmed, .. }: &Suspect| {
            *is_confirmed && (pair.is_namesake || before.binary_search(&pair.actual.op).is_ok())
        };
        self.suspects.iter().position(leads).unwrap_or(place)
    }

    /// A sound stretch clears the mere likenesses in it. A confirmed suspect was only diluted.
    fn close_stretch(&mut self, end: &Judged, values: &Values) -> Result<()> {
        let (stretch, is_sound) =
            (self.runs.stretch(Side::Actual, end.pair.actual.op), matches!(end.ruling, Ruling::Sound(_)));
        let Some(measured) = end.pair.measured else { return Ok(()) };
        let is_rerun = matches!(end.ruling, Ruling::Sound(Proof::Rerun))
            || measured.level.whole == 0.0
            || stores(&self.runs.actual.ops[end.pair.actual.op]);
        self.is_rerun_throughout &= is_rerun;
        self.is_rerun_since_router &= is_rerun || !self.has_router;
        let is_within = |suspect: &Suspect| stretch.ops.binary_search(&suspect.judged.pair.actual.op).is_ok();
        // Two runs may take the same steps on values in another order, as on the experts that a router has picked.
        let is_made_up_for = |Suspect { judged, fault, .. }: &Suspect| {
            matches!((fault, end.ruling), (Fault::Rerun(..), Ruling::Sound(Proof::Rerun))) && !judged.pair.is_namesake
        };
        let is_diluted = |suspect: &Suspect| suspect.is_confirmed && is_within(suspect) && !is_made_up_for(suspect);
        let first = self.suspects.iter().position(is_diluted).map(|place| self.first_before(place));
        if let Some(beside) = first.filter(|&first| !is_within(&self.suspects[first])) {
            self.accuse(beside, values)?;
        }
        if let Some(place) = self.suspects.iter().position(is_diluted) {
            self.accuse(place, values)?;
        }
        while let Some(place) = self.suspects.iter().position(is_within) {
            let cleared = self.suspects.remove(place);
            self.release(&cleared);
        }
        // The noise of several steps would hide a wrong weight, so a quantised op counts only if it has a counterpart.
        let golden = self.runs.stretch(Side::Golden, end.pair.golden.op);
        let is_one_step = self.runs.golden.graph.steps(&golden).count() == 1;
        for &op in &stretch.ops {
            let has_blocks = |(number, input)| block_dtype(input).is_some() && is_weight(&self.runs.actual, op, number);
            let is_hidden = !is_one_step
                && self.findings[op].golden.is_none()
                && !self.rerun.has_golden_weight(op)
                && self.runs.actual.ops[op].inputs.iter().enumerate().any(has_blocks);
            self.findings[op].is_checked |= is_sound && !is_hidden;
            if is_sound && is_hidden && !self.runs.actual.graph.nodes[op].is_view {
                self.leave_unchecked(op, "no golden op nearby has its weight".into());
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, suspect: &Suspect) {
        let pair = suspect.judged.pair;
        (self.findings[pair.actual.op], self.candidates.is_taken[pair.golden.op]) = (Finding::UNPAIRED, false);
        for &result in self.results.showing(pair.golden).to_vec().iter() {
            self.results.compared.insert(result, None);
        }
    }

    pub(super) fn join(&mut self, judged: &Judged) {
        let Match { actual, golden, order, measured: Some(measured), is_namesake } = judged.pair else { return };
        let record = self.runs.actual.output(actual);
        // A near index may pick a far value.
        let has_flipped = measured.level.whole > 0.0 && is_discrete(record);
        self.runs.has_flipped |= has_flipped && self.runs.golden.graph.nodes[golden.op].is_read[golden.number];
        self.replayed += usize::from(matches!(judged.ruling, Ruling::Sound(Proof::Reference)) && actual.number == 0);
        // Masks and constants are alike anywhere in a run, so they do not tell how far it has come.
        if is_namesake || (is_activation(record) && measured.level.density < 1.0) {
            self.candidates.next = if is_namesake { golden.op + 1 } else { self.candidates.next.max(golden.op + 1) };
        }
        self.runs.join(
            actual,
            Sure { golden, order, is_namesake, level: if has_flipped { Level::UNBOUNDED } else { measured.level } },
        );
    }

    pub(super) fn accuse(&mut self, place: usize, values: &Values) -> Result<()> {
        let Suspect { judged, fault, .. } = self.suspects.remove(place);
        let culprit = blame(&self.runs, values, &self.rerun, &judged, fault, self.culprits.len() < MAX_PICTURES)?;
        self.record(culprit);
        self.rerun.forget_after(judged.pair.actual.op);
        self.join(&judged);
        if !self.is_judging() {
            std::mem::take(&mut self.suspects).iter().for_each(|suspect| self.join(&suspect.judged));
        }
        Ok(())
    }

    pub(super) fn record(&mut self, culprit: Culprit) {
        if self.pace != Pace::Repairing {
            let later = self.findings[culprit.op..].iter_mut().filter(|finding| finding.verdict == Verdict::Sound);
            later.for_each(|finding| finding.verdict = Verdict::Unjudged);
        }
        (self.findings[culprit.op].verdict, self.findings[culprit.op].is_checked) = (Verdict::Culprit, true);
        let place = self.culprits.partition_point(|other| other.op < culprit.op);
        if self.culprits.get(place).is_none_or(|other| other.op != culprit.op) {
            self.culprits.insert(place, culprit);
        }
    }
}
