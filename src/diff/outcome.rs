//! A diff: both runs' ops, and what was found.

use super::culprit::{Culprit, Share, Title};
use super::ledger::{Finding, Ledger, Verdict};
use crate::error::{Result, error};
use crate::hooks::{DumpReader, OpRecord};
use std::cell::OnceCell;
use std::sync::Arc;

pub struct Diff {
    pub(super) golden: Arc<DumpReader>,
    pub(super) ops: Vec<OpRecord>,
    pub(super) ledger: Ledger,
    pub(super) ends_early: bool,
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
    pub(super) fn new(golden: Arc<DumpReader>, ops: Vec<OpRecord>, ledger: Ledger, ends_early: bool) -> Self {
        Self { golden, ops, ledger, ends_early, unrepaired: 0, missing: OnceCell::new() }
    }

    /// Adds the op that the ledger has recorded last.
    pub(super) fn push(&mut self, op: OpRecord) {
        self.ops.push(op);
        self.missing.take();
    }

    pub fn culprit_count(&self) -> usize {
        self.ledger.culprits.len()
    }

    pub fn culprit_row(&self, number: usize) -> Option<Row<'_>> {
        self.ledger.culprits.get(number).map(|culprit| self.row(culprit.op))
    }

    pub fn missing_count(&self) -> usize {
        self.golden.ops().len() - self.ledger.paired.len()
    }

    pub fn op_count(&self) -> usize {
        self.ops.len()
    }

    pub fn row(&self, position: usize) -> Row<'_> {
        let (finding, culprits) = (&self.ledger.findings[position], &self.ledger.culprits);
        let culprit = culprits.binary_search_by_key(&position, |culprit| culprit.op).ok().map(|at| &culprits[at]);
        Row { op: &self.ops[position], golden: finding.golden.map(|at| &self.golden.ops()[at]), finding, culprit }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.ops.len()).map(|position| self.row(position))
    }

    /// The positions of the golden ops without a counterpart.
    pub fn missing(&self) -> &[usize] {
        self.missing
            .get_or_init(|| (0..self.golden.ops().len()).filter(|at| !self.ledger.paired.contains(at)).collect())
    }

    pub fn missing_row(&self, position: usize) -> Row<'_> {
        const MISSING: &Finding = &Finding { verdict: Verdict::Missing, golden: None, output: None, carried: 0.0 };
        let op = &self.golden.ops()[position];
        Row { op, golden: Some(op), finding: MISSING, culprit: None }
    }

    pub(super) fn count(&self, verdict: Verdict) -> usize {
        self.ledger.findings.iter().filter(|finding| finding.verdict == verdict).count()
    }

    /// The ops after the last pair. An error of theirs reaches nothing that is compared.
    fn tail(&self) -> &[OpRecord] {
        let last = self.ledger.findings.iter().rposition(|finding| finding.golden.is_some());
        &self.ops[last.map_or(0, |last| last + 1)..]
    }

    /// Why the actual run does not pass, in one sentence.
    pub fn objection(&self) -> Option<String> {
        let tail = self.tail();
        if let Some(first) = self.ledger.culprits.first() {
            let others = self.ledger.culprits.len() - 1;
            let title = Title(&self.ops[first.op]);
            Some(if others == 0 {
                format!("The culprit is {title}.")
            } else {
                format!("The first of {} culprits is {title}.", others + 1)
            })
        } else if self.count(Verdict::Sound) == 0 {
            Some("No op could be compared with a golden one.".into())
        } else if tail.len() >= self.golden.ops().len().max(2) {
            let (count, first) = (tail.len(), Title(&tail[0]));
            Some(format!("The run goes on unchecked for {count} ops, from {first}. Did the program run twice?"))
        } else {
            let last = self.ops.last().filter(|_| self.ends_early);
            last.map(|last| {
                format!("The run never reaches the golden one's last result. It ends with {}.", Title(last))
            })
        }
    }

    pub fn headline(&self) -> String {
        self.objection().unwrap_or_else(|| {
            let sound = self.rows().filter(|row| row.finding.verdict == Verdict::Sound);
            let verdict = match sound.filter_map(|row| row.error()).fold(0.0, f64::max) {
                0.0 => "No culprit: every output that was judged is equal.".into(),
                error => format!(
                    "No culprit: inputs and dtypes explain every error, of which the largest is {}.",
                    Share(error)
                ),
            };
            match self.tail().first() {
                Some(first) => format!("{verdict} Nothing is checked from {} on.", Title(first)),
                None => verdict,
            }
        })
    }

    pub fn check(&self) -> Result<()> {
        let Some(objection) = self.objection() else { return Ok(()) };
        let reasons = self.ledger.culprits.first().map_or(&[][..], |culprit| &culprit.reasons);
        Err(error!(Mismatch, "{}", [&[objection], reasons].concat().join(" ")))
    }

    /// How the ops were paired and judged, in a few sentences.
    pub(super) fn census(&self) -> String {
        let paired = self.ledger.findings.iter().filter(|finding| finding.golden.is_some()).count();
        let (actual, golden) = (self.ops.len(), self.golden.ops().len());
        let mut census = format!("{paired} of {actual} actual ops are paired with one of {golden} golden ops.");
        let unjudged = self.count(Verdict::Unjudged);
        if unjudged > 0 && self.ledger.is_judging() {
            census +=
                &format!(" Not judged, for lack of values or because an index may differ by rounding: {unjudged}.");
        }
        if self.unrepaired > 0 {
            census += &format!(" Outputs that the runtime did not let a repair replace: {}.", self.unrepaired);
        }
        census
    }
}
