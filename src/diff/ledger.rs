//! The findings on the ops so far, and the errors that they hand on.

use super::case::Case;
use super::culprit::Culprit;
use super::graph::{Graph, element_count};
use super::measure::Measured;
use super::rule::{Excuse, Level};
use super::values::rounding;
use crate::compare::check_limit;
use crate::error::Result;
use crate::hooks::OpRecord;
use std::collections::HashSet;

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
}

/// What the run so far says about the next op's inputs.
pub struct History {
    pub excuse: Excuse,
    /// The largest errors of any output.
    pub worst: Level,
    /// For each input, whether it may come from an op.
    pub is_computed: Vec<bool>,
}

#[derive(Default)]
pub struct Ledger {
    pub findings: Vec<Finding>,
    pub culprits: Vec<Culprit>,
    /// Whether ops after a culprit are judged, which is fair only if it was repaired.
    goes_on: bool,
    /// The positions of the golden ops that are paired.
    pub paired: HashSet<usize>,
    graph: Graph,
    /// Of each op's outputs.
    levels: Vec<Box<[Level]>>,
    worst: Level,
    tolerance: f64,
}

impl Ledger {
    pub fn new(tolerance: f64, goes_on: bool) -> Result<Self> {
        check_limit("tolerance", tolerance)?;
        Ok(Self { tolerance, goes_on, ..Self::default() })
    }

    pub fn is_judging(&self) -> bool {
        self.goes_on || self.culprits.is_empty()
    }

    pub fn history(&self, op: &OpRecord, golden: Option<&OpRecord>) -> History {
        let (producers, is_partial) = self.graph.resolve(op);
        let known = producers.iter().flatten().map(|output| self.levels[output.op][output.number]);
        let is_unknown = is_partial && (producers.is_empty() || producers.contains(&None));
        let carried = known.fold(if is_unknown { self.worst } else { Level::default() }, Level::max);
        let operands = [op].into_iter().chain(golden).flat_map(OpRecord::operands);
        let own = Excuse::own_error(operands.map(|(_, operand)| rounding(operand)).fold(0.0, f64::max));
        let input_count = op.inputs.iter().zip(&producers).filter(|(_, producer)| producer.is_some());
        let input_count = input_count.map(|(input, _)| input).chain(op.inputs.first()).filter_map(element_count).max();
        History {
            excuse: Excuse { carried, own: own.max(self.tolerance), input_count: input_count.unwrap_or(0) },
            worst: self.worst,
            is_computed: producers.iter().map(|producer| is_partial || producer.is_some()).collect(),
        }
    }

    /// `shown` is the output at fault, if one is. `levels` are what the outputs hand on.
    pub fn record(&mut self, case: &Case, shown: Option<usize>, levels: Box<[Level]>) {
        let measured = (0..).zip(&case.outputs).filter_map(|(number, measured)| Some((number, (*measured)?)));
        let output = measured.filter(|(number, measured)| shown.map_or(measured.count > 0, |shown| shown == *number));
        let output = output.min_by_key(|(number, _)| !case.can_judge(*number));
        let verdict = match output {
            _ if case.golden.is_none() => Verdict::Unpaired,
            Some((number, _)) if self.is_judging() && case.can_judge(number) => Verdict::Sound,
            _ => Verdict::Unjudged,
        };
        let golden = case.golden.map(|(_, position)| position);
        self.paired.extend(golden);
        self.findings.push(Finding { verdict, golden, output, carried: case.excuse.carried.whole });
        self.worst = levels.iter().copied().filter(|level| level.whole.is_finite()).fold(self.worst, Level::max);
        self.levels.push(levels);
        self.graph.push(case.op);
    }

    pub fn accuse(&mut self, culprit: Culprit) {
        self.findings[culprit.op].verdict = Verdict::Culprit;
        self.culprits.push(culprit);
    }
}
