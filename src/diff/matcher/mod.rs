//! Takes the actual run's ops one by one, for a dump and for a live run alike.
//!
//! A pair whose stretch explains its error is sure. Any other is a suspect, because it may be only a step within a
//! fused op: a later op may take its counterpart, or end a longer stretch that is sound.

mod noisy;
mod pairing;
mod showing;
mod suspects;

use crate::diff::candidates::{Candidates, has_padded_input};
use crate::diff::culprit::Culprit;
use crate::diff::ggml::Rerun;
use crate::diff::graph::{Graph, Output};
use crate::diff::judge::{Fault, Judged, Match};
use crate::diff::kinds::{Kind, Precision, ranks};
use crate::diff::measure::Measured;
use crate::diff::noise::code_noise;
use crate::diff::results::{Compared, Results, result_of};
use crate::diff::rule::Level;
use crate::diff::runs::{Run, Runs, Side, Values};
use crate::diff::settings::Settings;
use crate::diff::values::{element_count, is_activation};
use crate::dump::OpRecord;
use crate::error::Result;

/// The values are those of the C ABI.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Sound = 0,
    Culprit = 1,
    Unjudged = 2,
    Unpaired = 3,
    /// Of a golden op.
    Missing = 4,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["sound", "culprit", "unjudged", "unpaired", "missing"][self as usize]
    }
}

pub struct Finding {
    pub verdict: Verdict,
    /// The golden op's position.
    pub golden: Option<usize>,
    /// The output that matters most, with its number.
    pub output: Option<(usize, Measured)>,
    pub carried: f64,
    /// Whether it lies in a stretch that was judged.
    pub is_checked: bool,
}

impl Finding {
    pub const UNPAIRED: Self =
        Self { verdict: Verdict::Unpaired, golden: None, output: None, carried: 0.0, is_checked: false };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// A suspect can wait for the ops after it.
    Dump,
    /// The same call on the same inputs is the culprit at once.
    Live,
    /// The same, and judging goes on after it.
    Repairing,
}

struct Suspect {
    judged: Judged,
    fault: Fault,
    /// Whether it is no mere likeness: it is the same call on the same inputs, or both runs go on to read it alike.
    is_confirmed: bool,
}

pub struct Matcher {
    pub runs: Runs,
    pub findings: Vec<Finding>,
    pub culprits: Vec<Culprit>,
    pub results: Results,
    /// Of the whole actual run, and of the golden one.
    pub precisions: [Precision; 2],
    /// How many pairs the reference found sound.
    pub replayed: usize,
    /// The first op whose faults could hide in the run's noise, and why it was not checked.
    pub unchecked: Option<(usize, String)>,
    pub pace: Pace,
    pub candidates: Candidates,
    rerun: Rerun,
    pub has_router: bool,
    /// Whether a rerun has judged every stretch since the first router.
    pub is_rerun_since_router: bool,
    pub is_rerun_throughout: bool,
    suspects: Vec<Suspect>,
    may_be_padded: bool,
}

impl Matcher {
    pub fn new(golden: Vec<OpRecord>, settings: Settings, pace: Pace) -> Result<Self> {
        settings.check()?;
        let golden = Run { graph: Graph::of(&golden), ops: golden };
        Ok(Self {
            findings: Vec::new(),
            culprits: Vec::new(),
            results: Results::of(&golden, &settings),
            precisions: [Precision::default(), Precision::of(&golden.ops)],
            replayed: 0,
            unchecked: None,
            rerun: Rerun::new(&golden.ops),
            has_router: false,
            is_rerun_since_router: true,
            is_rerun_throughout: true,
            pace,
            candidates: Candidates::new(&golden, &settings),
            suspects: Vec::new(),
            may_be_padded: false,
            runs: Runs {
                golden,
                actual: Run::default(),
                settings,
                sure: Default::default(),
                partners: Default::default(),
                worst: Level::default(),
                has_flipped: false,
                noises: Default::default(),
                code_noises: Default::default(),
            },
        })
    }

    pub fn is_judging(&self) -> bool {
        self.pace == Pace::Repairing || self.culprits.is_empty()
    }

    /// The first op that is neither cleared nor accused yet.
    pub fn first_suspect(&self) -> Option<usize> {
        self.suspects.first().map(|suspect| suspect.judged.pair.actual.op)
    }

    /// Returns the op's pairs that are now sure, or accused.
    pub fn push(&mut self, record: OpRecord, values: &Values) -> Result<Vec<Match>> {
        let op = self.findings.len();
        self.precisions[0] = self.precisions[0].with(Precision::of([&record]));
        self.has_router |= ranks(&record);
        (self.rerun.unit, self.rerun.next) = (self.precisions[0].with(self.precisions[1]).unit, self.candidates.next);
        self.runs.actual.graph.push(&record);
        self.runs.actual.ops.push(record);
        self.findings.push(Finding::UNPAIRED);
        self.may_be_padded |= op < 32 && has_padded_input(&self.runs);
        if self.is_judging() && Kind::of(&self.runs.actual.ops[op]) != Kind::View {
            let noise = code_noise(&self.runs.actual.ops[op], &|operand| values.whole(Side::Actual, op, operand))?;
            self.runs.code_noises.extend(noise.map(|noise| (op, noise)));
        }
        if self.runs.actual.graph.nodes[op].is_view {
            self.follow_view(op, values)?;
            return self.check_alone(op, None, values).map(|()| Vec::new());
        }
        if self.is_judging() {
            self.runs.noise(Side::Actual, op, values)?;
        }
        let judged = self.pair(op, values)?;
        self.settle(&judged, values)?;
        self.check_alone(op, judged.first().map(|judged| judged.pair), values)?;
        Ok(judged.iter().map(|judged| judged.pair).filter(|pair| self.runs.sure.contains_key(&pair.actual)).collect())
    }

    /// After a dump's last op. Results that look like nothing are paired by size, and the last suspects are decided.
    pub fn finish(&mut self, values: &Values) -> Result<()> {
        let mut open = Vec::from_iter(self.results.open(&self.runs));
        let (actual, golden) = (&self.runs.actual, &self.runs.golden);
        let mut pairs = Vec::new();
        for op in (0..actual.ops.len()).rev().filter(|&op| actual.graph.is_sink(op) && !actual.graph.is_partial()) {
            let Some(ours) = result_of(actual, op, |output| output.has_values()).and_then(|at| actual.graph.source(at))
            else {
                continue;
            };
            let is_alike = |at: &Output| {
                let theirs = golden.graph.source(*at).filter(|theirs| !self.runs.partners.contains_key(theirs));
                theirs.is_some_and(|theirs| element_count(golden.output(theirs)) == element_count(actual.output(ours)))
            };
            if self.findings[ours.op].golden.is_none()
                && is_activation(actual.output(ours))
                && let Some(place) = open.iter().rev().take(32).position(is_alike)
            {
                pairs.extend(golden.graph.source(open.remove(open.len() - 1 - place)).map(|theirs| (ours, theirs)));
            }
        }
        for (actual, golden) in pairs.into_iter().rev() {
            let pair = self.measured(actual, golden, false, values)?;
            let judged = self.judge(pair, values)?;
            self.settle(&[judged], values)?;
        }
        // A mere likeness that led nowhere is no fault, unless it is a result or the results are missing.
        let has_results = self.results.worst().is_some();
        let counts = |suspect: &Suspect| {
            suspect.is_confirmed || !has_results || !self.results.showing(suspect.judged.pair.golden).is_empty()
        };
        if self.suspects.iter().any(counts) {
            let last =
                self.suspects.iter().rfind(|suspect| counts(suspect)).map(|suspect| suspect.judged.pair.actual.op);
            let before =
                last.map(|last| self.runs.stretch_within(Side::Actual, last, usize::MAX).ops).unwrap_or_default();
            let leads =
                |suspect: &Suspect| counts(suspect) || before.binary_search(&suspect.judged.pair.actual.op).is_ok();
            self.accuse(self.suspects.iter().position(leads).unwrap_or(0), values)?;
        }
        std::mem::take(&mut self.suspects).into_iter().for_each(|suspect| self.release(&suspect));
        if let Some(Compared { op, is_misarranged: true, .. }) = self.results.worst().filter(|_| self.is_judging()) {
            let reason =
                "Its values are sound, but the golden result shows other ones of them, or has them in another order.";
            self.record(Culprit { op, reasons: vec![reason.into()], picture: None });
        }
        Ok(())
    }
}
