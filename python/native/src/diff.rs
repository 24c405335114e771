//! Finding the first wrong op of a run.

use crate::callback::Callback;
use crate::wait::interruptible;
use pyo3::prelude::*;
use std::path::PathBuf;
use tenport_rs::{self as rs, Diff, DiffOptions, sys::*};

choices!(List(i32): "ops" = TENPORT_DIFF_OPS, "culprits" = TENPORT_DIFF_CULPRITS, "missing" = TENPORT_DIFF_MISSING);
choices!(Format(i32): "text" = TENPORT_REPORT_TEXT, "json" = TENPORT_REPORT_JSON, "html" = TENPORT_REPORT_HTML);
choices! { Verdict(i32):
    "sound" = TENPORT_VERDICT_SOUND, "culprit" = TENPORT_VERDICT_CULPRIT, "unjudged" = TENPORT_VERDICT_UNJUDGED,
    "unpaired" = TENPORT_VERDICT_UNPAIRED, "missing" = TENPORT_VERDICT_MISSING
}

options! { DiffOptions: tolerance, max_error, ignore, pairs, repair, culprit_file;
    reference: Callback => |options, run| options.reference = Some(Box::new(move |op, inputs| run.call((op, inputs))))
}
record! { rs::DiffOp:
    index, name, scope, location, verdict as Verdict, golden_index, golden_name, output, error, carried_error, pcc,
    max_abs_error, reason
}

functions! { |py|
    fn diff_create(golden: PathBuf, actual: PathBuf, options: DiffOptions) =
        interruptible(py, || Diff::new(golden, actual, &options));
    fn subscribe_diff(hooks: rs::Hooks, golden: PathBuf, options: DiffOptions) =
        py.detach(|| hooks.subscribe_diff(&golden, &options));
    fn diff_check(diff: Diff) = py.detach(|| diff.check());
    fn diff_report(diff: Diff, format: Format) = py.detach(|| diff.report(format.0));
    fn diff_ops(diff: Diff, list: List) =
        py.detach(|| Vec::from_iter((0..diff.op_count(list.0)).map(|index| diff.op(list.0, index))));
}
