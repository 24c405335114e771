//! A diff: both runs' ops, what was found, and the verdict.

use super::culprit::{Culprit, Share, Title};
use super::graph::Output;
use super::matcher::{Finding, Matcher, Pace, Verdict};
use super::results::{Compared, default_bound, result_of};
use super::rule::Excuse;
use super::runs::Runs;
use super::values::element_count;
use crate::dump::{OpRecord, OperandRecord};
use crate::error::{Result, error};
use std::cell::OnceCell;

pub struct Diff {
    pub(super) matcher: Matcher,
    was_killed: bool,
    /// Outputs that the runtime did not let a repair replace.
    pub(super) unrepaired: usize,
    missing: OnceCell<Vec<usize>>,
}

/// An op of either run.
pub struct Row<'a> {
    pub op: &'a OpRecord,
    pub golden: Option<&'a OpRecord>,
    pub finding: &'a Finding,
    pub culprit: Option<&'a Culprit>,
    pub is_view: bool,
}

impl Row<'_> {
    pub fn reason(&self) -> Option<String> {
        self.culprit.map(|culprit| culprit.reasons.join(" "))
    }

    /// The relative L2 error, without masks.
    pub fn error(&self) -> Option<f64> {
        self.finding.output.map(|(_, measured)| measured.level.whole)
    }
}

impl Diff {
    pub(super) fn new(matcher: Matcher, was_killed: bool) -> Self {
        Self { matcher, was_killed, unrepaired: 0, missing: OnceCell::new() }
    }

    pub(super) fn edit(&mut self) -> &mut Matcher {
        self.missing.take();
        &mut self.matcher
    }

    pub fn culprits(&self) -> &[Culprit] {
        &self.matcher.culprits
    }

    pub fn culprit_row(&self, number: usize) -> Option<Row<'_>> {
        self.culprits().get(number).map(|culprit| self.row(culprit.op))
    }

    pub fn op_count(&self) -> usize {
        self.matcher.findings.len()
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        let (Matcher { runs, findings, culprits, .. }, at) = (&self.matcher, position);
        let culprit = culprits.binary_search_by_key(&at, |culprit| culprit.op).ok().map(|found| &culprits[found]);
        let golden = findings[at].golden.map(|golden| &runs.golden.ops[golden]);
        Row {
            op: &runs.actual.ops[at],
            golden,
            finding: &findings[at],
            culprit,
            is_view: runs.actual.graph.nodes[at].is_view,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.op_count()).map(|position| self.row(position))
    }

    /// The positions of the golden ops without a counterpart.
    pub fn missing(&self) -> &[usize] {
        let is_taken = &self.matcher.candidates.is_taken;
        self.missing.get_or_init(|| (0..is_taken.len()).filter(|&at| !is_taken[at]).collect())
    }

    pub fn missing_row(&self, position: usize) -> Row<'_> {
        const MISSING: &Finding = &Finding { verdict: Verdict::Missing, ..Finding::UNPAIRED };
        let (op, is_view) =
            (&self.matcher.runs.golden.ops[position], self.matcher.runs.golden.graph.nodes[position].is_view);
        Row { op, golden: Some(op), finding: MISSING, culprit: None, is_view }
    }

    /// The result that is furthest off. `None` until the golden run's last one has been compared.
    pub(super) fn result(&self) -> Option<Compared> {
        self.matcher.results.worst()
    }

    pub(super) fn bound(&self) -> f64 {
        let [actual, golden] = self.matcher.precisions;
        // A token that rounding sends to another expert may be off by any share, which is no fault.
        let is_routed = self.matcher.has_router && self.matcher.is_rerun_since_router;
        // Nor is what quantisation makes of a model whose every step is right.
        let is_proven = actual.block_unit > 0.0 && self.matcher.is_rerun_throughout;
        self.matcher.runs.settings.max_error.unwrap_or(if is_routed || is_proven {
            1.0
        } else {
            default_bound(actual.beside(golden))
        })
    }

    /// What the steps' own errors can add up to in a fine dtype, where only the rule has judged them.
    fn drift_bound(&self) -> f64 {
        let Matcher { runs, precisions: [actual, golden], replayed, .. } = &self.matcher;
        let precision = actual.beside(*golden);
        let own = precision.step_error().max(runs.settings.tolerance);
        let is_measured =
            *replayed > 0 || runs.has_flipped || runs.settings.max_error.is_some() || !runs.settings.ignore.is_empty();
        if is_measured || precision.is_coarse() { f64::INFINITY } else { 2.0 * Excuse::drift(own, self.op_count()) }
    }

    /// Where the run starts to compute a result that was compared with nothing.
    fn unchecked(&self) -> Option<usize> {
        let Matcher { runs: runs @ Runs { actual, .. }, findings, pace, .. } = &self.matcher;
        let has_values = |output: &OperandRecord| *pace != Pace::Dump || output.has_values();
        let ops = (0..findings.len())
            .filter(|&op| result_of(actual, op, has_values).is_some() && !runs.settings.ignores(&actual.ops[op]));
        let is_open = |&op: &usize| findings[op].golden.is_none() && !findings[op].is_checked;
        let is_result =
            |&op: &usize| actual.graph.is_sink(op) && actual.graph.nodes[op].is_data && !actual.graph.is_partial();
        let is_ignored = |&op: &usize| {
            actual.graph.source(Output { op, number: 0 }).is_some_and(|at| runs.settings.ignores(&actual.ops[at.op]))
        };
        let is_open = |op: &usize| is_open(op) && !is_ignored(op);
        ops.clone().rev().take_while(is_open).last().or(ops.filter(is_result).find(is_open))
    }

    /// The last op that made an infinity out of finite values.
    fn last_overflow(&self) -> Option<usize> {
        (0..self.op_count())
            .rfind(|&op| self.row(op).error().is_some_and(f64::is_infinite) && self.row(op).finding.carried.is_finite())
    }

    /// Why the actual run does not pass, in a sentence or two.
    pub fn objection(&self) -> Option<String> {
        let title = |op| Title(self.row(op).op);
        let (result, is_read) = (self.result(), |at| !self.matcher.candidates.readers(at).is_empty());
        Some(if let [first, others @ ..] = self.culprits() {
            match others.len() {
                0 => format!("The culprit is {}.", title(first.op)),
                others => format!("The first of {} culprits is {}.", others + 1, title(first.op)),
            }
        } else if self.rows().all(|row| row.error().is_none()) {
            "No op could be compared with a golden one.".into()
        } else if self.was_killed {
            format!("The run did not finish. It ends with {}.", title(self.op_count() - 1))
        } else if let Some(op) = self.matcher.first_suspect() {
            format!("Nothing so far explains the error of {}.", title(op))
        } else if result.is_none() {
            format!("The run never reaches the golden one's last result. It ends with {}.", title(self.op_count() - 1))
        } else if let Some(at) = self.matcher.results.lacking(&self.matcher.runs, is_read) {
            let golden = Title(&self.matcher.runs.golden.ops[at.op]);
            format!("The run lacks the result of the golden {golden}. Ignore that op if it is not due.")
        } else if let Some(op) = self.unchecked() {
            format!("The run goes on unchecked from {}. Ignore those ops if they are no part of it.", title(op))
        } else if let Some((op, cause)) = &self.matcher.unchecked {
            format!("The run's noise could hide a fault in {}, which was not checked: {cause}.", title(*op))
        } else {
            let Compared { op, error, .. } = result?;
            let cause = match self.last_overflow() {
                _ if error <= self.bound() && error <= self.drift_bound() => return None,
                Some(op) if error.is_infinite() => format!("It comes of an overflow in {}", title(op)),
                _ if self.matcher.runs.has_flipped => "Rounding has changed an index or a mask on the way".into(),
                _ => "No one op is at fault: the error drifts".into(),
            };
            format!("The result of {} is {} off. {cause}.", title(op), Share(error))
        })
    }

    pub fn headline(&self) -> String {
        self.objection().unwrap_or_else(|| "No culprit: the run passes.".into())
    }

    pub fn check(&self) -> Result<()> {
        let Some(objection) = self.objection() else { return Ok(()) };
        let reasons = self.culprits().first().map_or(&[][..], |culprit| &culprit.reasons);
        Err(error!(Mismatch, "{}", [&[objection], reasons].concat().join(" ")))
    }

    /// The ops that compute, and how many of them lie in a stretch that was judged.
    pub fn checked(&self) -> [usize; 2] {
        let steps = || {
            self.rows()
                .filter(|row| !row.is_view && row.op.outputs.iter().any(|output| element_count(output) > Some(0)))
        };
        [steps().filter(|row| row.finding.is_checked).count(), steps().count()]
    }

    /// The results' error, and how much was checked, in a few sentences.
    pub(super) fn census(&self) -> String {
        let results = match self.result() {
            Some(result) => format!(
                "The results are {} off, and may be {}.",
                Share(result.error),
                Share(self.bound().min(self.drift_bound()))
            ),
            None => "The results were not compared.".into(),
        };
        let ([checked, steps], replayed) = (self.checked(), self.matcher.replayed);
        let mut census = format!("{results} {checked} of the {steps} ops that compute were checked");
        census += &if replayed > 0 { format!(", {replayed} of them against the reference.") } else { ".".into() };
        if self.unrepaired > 0 {
            census += &format!(" Outputs that the runtime did not let a repair replace: {}.", self.unrepaired);
        }
        census
    }

    /// The runs of ops that share the start of their scopes, as a model's layers do: each one's name and first op.
    pub(super) fn layers(&self) -> Vec<(&str, usize)> {
        let mut layers: Vec<(&str, usize)> = Vec::new();
        for (position, op) in self.matcher.runs.actual.ops.iter().enumerate() {
            let scope = op.scope.trim_start_matches('/');
            // Up to the first number, or else the first name.
            let from = scope.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
            let layer = &scope[..scope[from..].find(['.', '/']).map_or(scope.len(), |end| from + end)];
            if layers.last().is_none_or(|(last, _)| *last != layer && !layer.is_empty()) {
                layers.push((layer, position));
            }
        }
        layers
    }
}
