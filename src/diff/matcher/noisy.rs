//! The checks of a run whose noise may hide a fault from the golden values.

use super::Matcher;
use crate::diff::blame::describe_stray;
use crate::diff::culprit::Culprit;
use crate::diff::ggml::{Outcome, Rerunner, own_check};
use crate::diff::graph::Output;
use crate::diff::judge::Match;
use crate::diff::kinds::{is_ggml_softmax, multiplies};
use crate::diff::runs::{Runs, Values};
use crate::diff::values::{block_dtype, element_count};
use crate::diff::weights::is_weight;
use crate::error::Result;

/// A run's first ops may not yet show that it is quantised, or that its ids tell its dataflow.
const FIRST_OPS: usize = 4;

impl Matcher {
    /// Whether either run is quantised, or rounding may make a router pick other experts.
    fn is_noisy(&self) -> bool {
        let precision = self.precisions[0].with(self.precisions[1]);
        precision.block_unit > 0.0 || (self.has_router && precision.is_coarse())
    }

    pub(super) fn rerunner<'a>(&'a self, values: &'a Values<'a>) -> Option<Rerunner<'a>> {
        let is_due = self.is_noisy() && self.is_judging() && !self.runs.actual.graph.is_partial();
        is_due.then_some(Rerunner { state: &self.rerun, runs: &self.runs, values })
    }

    /// Holds an op to its own inputs, and a weight that no pair has compared to the golden one.
    pub(super) fn check_alone(&mut self, op: usize, pair: Option<Match>, values: &Values) -> Result<()> {
        if op < FIRST_OPS || self.rerunner(values).is_some() {
            Rerunner { state: &self.rerun, runs: &self.runs, values }.advance(op)?;
        }
        let (Runs { actual, golden, settings, .. }, finding) = (&self.runs, &self.findings[op]);
        let is_exact = finding.output.is_some_and(|(_, measured)| measured.level.whole == 0.0);
        let record = &actual.ops[op];
        // In floats too, this tells which step of ggml's attention is wrong, where another runtime has no such steps.
        let is_foreign = (multiplies(record) || is_ggml_softmax(record))
            && pair.is_none_or(|pair| golden.ops[pair.golden.op].name != record.name);
        let is_computed = actual.graph.source(Output { op, number: 0 }).is_some();
        if !(self.is_noisy() || is_foreign)
            || !is_computed
            || !self.is_judging()
            || is_exact
            || settings.ignores(record)
        {
            return Ok(());
        }
        let reason = match (own_check(&self.runs, values, op)?, self.rerun.stray(op)) {
            (_, Some(stray)) => describe_stray(&self.runs, stray),
            (Outcome::Wrong(reason), _) => reason,
            (outcome, _) => {
                let lacking = match outcome {
                    Outcome::Unchecked(operand) => Some(format!("its {operand} has no values")),
                    _ => pair.and_then(|pair| self.lacking_golden_weight(pair)),
                };
                lacking.into_iter().for_each(|cause| self.leave_unchecked(op, cause));
                return Ok(());
            }
        };
        if let Some(suspect) = self.suspects.pop_if(|suspect| suspect.judged.pair.actual.op == op) {
            self.join(&suspect.judged);
        }
        self.record(Culprit { op, reasons: vec![reason], picture: None });
        Ok(())
    }

    /// The run then cannot pass, if its noise could hide a fault in that op.
    pub(super) fn leave_unchecked(&mut self, op: usize, cause: String) {
        if self.is_noisy() && self.unchecked.is_none() {
            self.unchecked = Some((op, cause));
        }
    }

    /// A weight that either op has in blocks, and that the golden dump does not hold.
    fn lacking_golden_weight(&self, pair: Match) -> Option<String> {
        let Runs { actual, golden, .. } = &self.runs;
        let (ours, theirs) = (&actual.ops[pair.actual.op].inputs, &golden.ops[pair.golden.op].inputs);
        let is_lacking = |&number: &usize| {
            let weight = &theirs[number];
            let is_quantised =
                |own| element_count(own) == element_count(weight) && block_dtype(own).or(block_dtype(weight)).is_some();
            is_weight(golden, pair.golden.op, number) && !weight.has_values() && ours.iter().any(is_quantised)
        };
        (0..theirs.len()).find(is_lacking).map(|number| format!("its golden counterpart's input{number} has no values"))
    }
}
