//! Compares the results, which pairs and the views of them show.

use super::{Finding, Matcher, Verdict};
use crate::diff::blame::broken_view;
use crate::diff::culprit::Culprit;
use crate::diff::graph::Output;
use crate::diff::judge::Match;
use crate::diff::measure::{Measured, measure};
use crate::diff::order::Order;
use crate::diff::results::result_of;
use crate::diff::runs::{Run, Runs, Side, Values};
use crate::diff::values::{element_count, shape};
use crate::error::Result;
use crate::layout::without_leading_ones;

impl Matcher {
    /// The golden results that show a pair's values. One of the very same shape must also have them in the same order.
    pub(super) fn note_result(&mut self, pair: Match, values: &Values) -> Result<()> {
        let (Some(measured), Runs { actual, golden, .. }) = (pair.measured, &self.runs) else { return Ok(()) };
        for result in self.results.showing(pair.golden).to_vec() {
            let is_arranged = result != pair.golden || pair.order != Order::RowMajor;
            let found = if is_arranged && dims(golden, result) == dims(actual, pair.actual) {
                in_order(values, pair.actual, result)?
            } else {
                Some(measured)
                    .filter(|_| element_count(golden.output(result)) == element_count(golden.output(pair.golden)))
            };
            if let Some(found) = found {
                self.results.note(result, pair.actual.op, actual.output(pair.actual), found, measured.level.whole);
            }
        }
        Ok(())
    }

    /// A view is judged with the op that reads it. Only where it shows a result is it held to that.
    pub(super) fn follow_view(&mut self, op: usize, values: &Values) -> Result<()> {
        let runs = &self.runs;
        let Some(actual) = result_of(&runs.actual, op, |_| true) else { return Ok(()) };
        let source = runs.actual.graph.source(actual);
        let partner = source.and_then(|source| self.partner(source));
        let namesake =
            self.candidates.by_name(runs, op, |_| None).and_then(|golden| result_of(&runs.golden, golden, |_| true));
        let namesake = namesake
            .filter(|&golden| runs.golden.graph.source(golden) == partner && partner.is_some() == source.is_some());
        let shown = partner.or(namesake).map(|shown| self.results.showing(shown).to_vec()).unwrap_or_default();
        let result = shown.iter().copied().rfind(|&result| dims(&runs.golden, result) == dims(&runs.actual, actual));
        let Some(golden) = result.or(namesake) else {
            // A look at an earlier value is harmless. A part of the last result, or of what has no pair, is another result.
            let is_other = |last| element_count(runs.golden.output(last)) != element_count(runs.actual.output(actual));
            let is_part = self.results.last.is_some_and(|last| shown.contains(&last) && is_other(last));
            self.findings[op].is_checked =
                !is_part && source.is_none_or(|source| self.findings[source.op].golden.is_some());
            return self.check_view(op, !shown.is_empty(), values);
        };
        let before = source.map(|source| &self.findings[source.op]);
        let is_sound = self.is_judging() && before.is_none_or(|before| before.verdict == Verdict::Sound);
        let carried = before.and_then(|before| before.output).map_or(0.0, |(_, measured)| measured.level.whole);
        let verdict = if is_sound { Verdict::Sound } else { Verdict::Unjudged };
        self.findings[op] = Finding { verdict, golden: Some(golden.op), carried, ..Finding::UNPAIRED };
        self.candidates.is_taken[golden.op] = true;
        if let Some(measured) = result.map_or(Ok(None), |result| in_order(values, actual, result))? {
            (self.findings[op].output, self.findings[op].is_checked) = (Some((actual.number, measured)), true);
            let behind = if source.is_some() { carried } else { measured.level.whole };
            self.results.note(golden, op, self.runs.actual.output(actual), measured, behind);
        }
        self.check_view(op, !shown.is_empty(), values)
    }

    fn check_view(&mut self, op: usize, shows_result: bool, values: &Values) -> Result<()> {
        if shows_result
            && self.is_judging()
            && self.suspects.is_empty()
            && broken_view(&self.runs, values, &[op])?.is_some()
        {
            let reason = "It should only move or round its input's values, but it changes them.";
            self.record(Culprit { op, reasons: vec![reason.into()], picture: None });
        }
        Ok(())
    }
}

fn dims(run: &Run, at: Output) -> &[i64] {
    without_leading_ones(shape(run.output(at)))
}

fn in_order(values: &Values, actual: Output, golden: Output) -> Result<Option<Measured>> {
    let both = values.output(Side::Actual, actual)?.zip(values.output(Side::Golden, golden)?);
    both.map_or(Ok(None), |(actual, golden)| measure(&actual, &golden, Order::RowMajor))
}
