//! A run's results, which are the values that no op reads, and how far they may be off.

use super::graph::Output;
use super::kinds::{Precision, keeps_side_outputs, stores};
use super::measure::Measured;
use super::runs::{Run, Runs};
use super::settings::Settings;
use super::values::{element_count, is_activation, is_discrete};
use crate::dump::OperandRecord;
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Clone, Copy)]
pub struct Compared {
    /// The actual op.
    pub op: usize,
    /// Relative for numbers. For indices and truth values it is the share that differs.
    pub error: f64,
    /// Whether the values behind it are far nearer than those that it shows.
    pub is_misarranged: bool,
}

pub struct Results {
    /// The golden results, by the computed value that each shows, and by themselves.
    by_source: HashMap<Output, Vec<Output>>,
    /// The golden run's last one. No run passes without it.
    pub last: Option<Output>,
    /// By the golden result.
    pub compared: BTreeMap<Output, Option<Compared>>,
    /// Side outputs that outlive the run. Each needs a sound pair but has no bound, which a mean of about zero would miss.
    kept: Vec<Output>,
}

/// An op's first output that has elements.
pub fn result_of(run: &Run, op: usize, has_values: impl Fn(&OperandRecord) -> bool) -> Option<Output> {
    let number = run.ops[op].outputs.iter().position(|output| has_values(output) && element_count(output) > Some(0))?;
    Some(Output { op, number })
}

impl Results {
    pub fn of(golden: &Run, settings: &Settings) -> Self {
        let (graph, ops) = (&golden.graph, (0..golden.ops.len()).filter(|&op| !settings.ignores(&golden.ops[op])));
        let mut outputs = ops.clone().filter_map(|op| result_of(golden, op, OperandRecord::has_values));
        let last = outputs.next_back();
        // Tokens, flags and scalars may be equal by chance, so the values that they come from count too.
        let is_computed = |at: &Output| {
            is_activation(golden.output(*at)) && graph.nodes[at.op].is_data && !graph.nodes[at.op].is_view
        };
        let behind =
            last.filter(|&last| !is_activation(golden.output(last))).and_then(|_| outputs.clone().rfind(is_computed));
        let is_result = |at: &Output| graph.is_sink(at.op) && graph.source(*at).is_some() && !graph.is_partial();
        let compared: BTreeMap<_, _> =
            outputs.filter(is_result).chain(behind).chain(last).map(|at| (at, None)).collect();
        let mut by_source = HashMap::<_, Vec<_>>::new();
        for &at in compared.keys() {
            graph
                .source(at)
                .filter(|&source| source != at)
                .into_iter()
                .chain([at])
                .for_each(|key| by_source.entry(key).or_default().push(at));
        }
        let is_left = |at: &Output| {
            let output = golden.output(*at);
            !graph.nodes[at.op].is_read[at.number] && output.has_values() && element_count(output) > Some(0)
        };
        let kept = ops
            .filter(|&op| keeps_side_outputs(&golden.ops[op]) && !graph.is_partial())
            .flat_map(|op| (0..golden.ops[op].outputs.len()).map(move |number| Output { op, number }));
        Self { by_source, last, compared, kept: kept.filter(is_left).collect() }
    }

    /// The results that show a golden value.
    pub fn showing(&self, source: Output) -> &[Output] {
        self.by_source.get(&source).map_or(&[], |results| results)
    }

    /// `behind` is the error of the computed values that the actual op shows.
    pub fn note(&mut self, result: Output, op: usize, record: &OperandRecord, measured: Measured, behind: f64) {
        let share = measured.mismatches as f64 / measured.count.max(1) as f64;
        let error = if is_discrete(record) { share } else { measured.level.whole };
        let is_misarranged = measured.count > 1 && measured.level.whole > 0.05 + 10.0 * behind;
        self.compared.insert(result, Some(Compared { op, error, is_misarranged }));
    }

    /// The one that is furthest off, once the last has been compared.
    pub fn worst(&self) -> Option<Compared> {
        self.compared[&self.last?]?;
        self.compared.values().flatten().copied().max_by(|a, b| a.error.total_cmp(&b.error))
    }

    /// Those that nothing was compared with yet.
    pub fn open(&self, runs: &Runs) -> BTreeSet<Output> {
        let results = self.compared.iter().filter(|(_, found)| found.is_none()).map(|(at, _)| at);
        results.chain(self.kept.iter().filter(|at| !runs.partners.contains_key(at))).copied().collect()
    }

    /// The first that the actual run lacks. Positions and sizes do not count, nor do other views of a compared value.
    /// A cache of ggml's is judged by what attention reads from it, so beside one, no look at a value that `is_read` counts.
    pub fn lacking(&self, runs: &Runs, is_read: impl Fn(Output) -> bool) -> Option<Output> {
        let (graph, has_cache) = (&runs.golden.graph, runs.actual.ops.iter().any(stores));
        let is_open = |source| !(runs.partners.contains_key(&source) || (has_cache && is_read(source)));
        let counts = |at: Output| graph.nodes[at.op].is_data && graph.source(at).is_some_and(is_open);
        self.open(runs).into_iter().find(|&at| counts(at))
    }
}

/// What the results of a sound port are within, however well each step is explained.
pub fn default_bound(precision: Precision) -> f64 {
    match precision.step_error() {
        ..1e-3 => 0.05,
        ..1e-2 => 0.25,
        _ => 0.5,
    }
}
