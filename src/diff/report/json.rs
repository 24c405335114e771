//! One object on one line. A figure that is not finite is null.

use crate::diff::outcome::{Diff, Row};
use serde::Serialize;

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    summary: String,
    result_error: Option<f64>,
    max_error: f64,
    checked_ops: usize,
    computing_ops: usize,
    culprit: Option<Op<'a>>,
    ops: Vec<Op<'a>>,
    missing: Vec<Op<'a>>,
}

#[derive(Serialize)]
struct Op<'a> {
    index: u64,
    name: &'a str,
    scope: &'a str,
    location: &'a str,
    verdict: &'static str,
    golden_index: Option<u64>,
    golden_name: Option<&'a str>,
    #[serde(flatten)]
    figures: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Figures {
    output: usize,
    error: f64,
    carried_error: f64,
    pcc: f64,
    max_abs_error: f64,
    non_finite_mismatches: u64,
}

impl<'a> From<Row<'a>> for Op<'a> {
    fn from(row: Row<'a>) -> Self {
        let Row { op, golden, finding, .. } = row;
        Self {
            index: op.index,
            name: &op.name,
            scope: &op.scope,
            location: &op.location,
            verdict: finding.verdict.name(),
            golden_index: golden.map(|golden| golden.index),
            golden_name: golden.map(|golden| &*golden.name),
            figures: finding.output.map(|(output, measured)| Figures {
                output,
                error: measured.level.whole,
                carried_error: finding.carried,
                pcc: measured.pcc,
                max_abs_error: measured.largest,
                non_finite_mismatches: measured.specials,
            }),
            reason: row.reason(),
        }
    }
}

pub fn json(diff: &Diff) -> String {
    let [checked_ops, computing_ops] = diff.checked();
    let report = Report {
        passed: diff.objection().is_none(),
        summary: diff.headline(),
        result_error: diff.result().map(|result| result.error),
        max_error: diff.bound(),
        checked_ops,
        computing_ops,
        culprit: diff.culprit_row(0).map(Op::from),
        ops: diff.rows().map(Op::from).collect(),
        missing: diff.missing().iter().map(|&at| diff.missing_row(at).into()).collect(),
    };
    serde_json::to_string(&report).expect("strings and numbers always have a JSON form") + "\n"
}
