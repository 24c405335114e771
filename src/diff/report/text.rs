//! A few lines: the verdict, the ops around the culprit or else the worst ones, and what stayed unpaired.

use crate::diff::culprit::{Share, Title};
use crate::diff::matcher::Verdict;
use crate::diff::outcome::{Diff, Row};
use std::collections::{BTreeMap, BTreeSet};

const MAX_CULPRITS: usize = 10;
const MAX_NAMES: usize = 6;
const DRIFT_ROWS: usize = 12;
const WORST_ROWS: usize = 5;

pub const COLUMNS: [&str; 9] = ["op", "name", "scope", "golden", "carried", "error", "pcc", "max error", "verdict"];
pub const NUMERIC_COLUMNS: [usize; 5] = [0, 4, 5, 6, 7];

pub fn cells(row: &Row) -> [String; 9] {
    let golden = row.golden.filter(|golden| (&golden.name, golden.index) != (&row.op.name, row.op.index));
    let measured = row.finding.output.map(|(_, measured)| measured);
    let finite = measured.filter(|measured| measured.level.whole.is_finite());
    [
        Some(row.op.index.to_string()),
        Some(row.op.name.clone()),
        Some(row.op.scope.clone()),
        golden.map(|golden| format!("{} {}", golden.index, golden.name)),
        measured.map(|_| Share(row.finding.carried).to_string()),
        row.error().map(|error| Share(error).to_string()),
        finite.map(|measured| format!("{:.6}", measured.pcc)),
        finite.map(|measured| format!("{:.2e}", measured.largest)),
        Some(row.finding.verdict.name().into()),
    ]
    .map(Option::unwrap_or_default)
}

/// The names of each run's unpaired ops, the commonest first, in a sentence.
pub fn unpaired(diff: &Diff) -> impl Iterator<Item = String> {
    let actual =
        diff.rows().filter(|row| row.golden.is_none() && !row.is_view).map(|row| &row.op.name).collect::<Vec<_>>();
    let golden = diff.missing().iter().map(|&at| diff.missing_row(at)).filter(|row| !row.is_view);
    let golden = golden.map(|row| &row.op.name).collect();
    [("actual", actual), ("golden", golden)].into_iter().filter(|(_, names)| !names.is_empty()).map(|(run, names)| {
        let mut counts = BTreeMap::new();
        names.into_iter().for_each(|name| *counts.entry(name).or_insert(0usize) += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut parts: Vec<_> = counts.iter().take(MAX_NAMES).map(|(name, count)| format!("{count} {name}")).collect();
        let others: usize = counts.iter().skip(MAX_NAMES).map(|(_, count)| count).sum();
        parts.extend((others > 0).then(|| format!("and {others} more")));
        format!("Unpaired in the {run} run: {}.", parts.join(", "))
    })
}

/// A name may hold anything, and a terminal would obey its control characters.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { printable.extend(c.escape_default()) } else { printable.push(c) });
    printable
}

fn shown_rows(diff: &Diff) -> BTreeSet<usize> {
    match diff.culprits() {
        // The error's growth, at the ends of some layers.
        [] if diff.objection().is_some() && diff.result().is_some() => {
            let (layers, count) = (diff.layers(), diff.op_count());
            let starts: Vec<_> =
                if layers.len() > 2 { layers.iter().map(|&(_, first)| first).collect() } else { (0..count).collect() };
            let ends = starts.iter().copied().skip(1).step_by(starts.len().div_ceil(DRIFT_ROWS)).chain([count]);
            ends.filter_map(|end| (0..end).rev().find(|&at| diff.row(at).error().is_some())).collect()
        }
        [] => {
            let sound = diff.rows().enumerate().filter(|(_, row)| row.finding.verdict == Verdict::Sound);
            let mut errors: Vec<_> =
                sound.filter_map(|(at, row)| Some((at, row.error().filter(|&error| error > 0.0)?))).collect();
            errors.sort_by(|a, b| b.1.total_cmp(&a.1));
            errors.into_iter().take(WORST_ROWS).map(|(at, _)| at).collect()
        }
        [only] => {
            let computes = |at: &usize| !diff.row(*at).is_view;
            let (before, after) =
                ((0..only.op).rev().filter(computes), (only.op + 1..diff.op_count()).filter(computes));
            before.take(2).chain([only.op]).chain(after.take(2)).collect()
        }
        several => several.iter().take(MAX_CULPRITS).map(|culprit| culprit.op).collect(),
    }
}

fn table(rows: Vec<[String; 9]>) -> Vec<String> {
    let used: Vec<_> = (0..COLUMNS.len()).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let rows: Vec<_> =
        [COLUMNS.map(String::from)].into_iter().chain(rows).map(|row| row.map(|cell| printable(&cell))).collect();
    let cell = |row: &[String; 9], at: usize| {
        let (text, width) = (&row[at], rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(80));
        if NUMERIC_COLUMNS.contains(&at) { format!("{text:>width$}") } else { format!("{text:width$}") }
    };
    rows.iter()
        .map(|row| used.iter().map(|&at| cell(row, at)).collect::<Vec<_>>().join("  ").trim_end().into())
        .collect()
}

pub fn text(diff: &Diff) -> String {
    let mut lines = vec![diff.headline()];
    for (number, culprit) in diff.culprits().iter().take(MAX_CULPRITS).enumerate() {
        lines.extend((number > 0).then(|| format!("Another is {}.", Title(diff.row(culprit.op).op))));
        lines.extend(culprit.reasons.iter().map(|reason| format!("  {reason}")));
    }
    let rows: Vec<_> = shown_rows(diff).into_iter().map(|at| cells(&diff.row(at))).collect();
    if !rows.is_empty() {
        lines.extend([vec![String::new()], table(rows), vec![String::new()]].concat());
    }
    lines.push(diff.census());
    lines.extend(unpaired(diff));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
