//! `tenport diff`.

use crate::diff_checkpoints;
use crate::library::Diff;
use crate::text::{printable_json, printable_lines};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use tenport_sys::*;

/// Finds the first wrong op of a run, by comparing its dump with a golden one. Or compares two checkpoints by name.
///
/// The exit status is 0 if the run passes, 1 if it does not, and 2 if the dumps cannot be compared.
#[derive(clap::Args)]
pub struct Arguments {
    /// The dump of the run that is trusted: a folder, or one run's .jsonl file
    golden: PathBuf,
    /// The dump of the run to check, from the same runtime or from another
    actual: PathBuf,
    /// Print one line of JSON with every op, in place of the table
    #[arg(long)]
    json: bool,
    /// Also write a page with the error along the run, and the culprit's heat map
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The relative error that one op may add, as 0.05 or 5%, where that is more than its dtypes explain
    #[arg(long, default_value_t = 0.0, value_name = "ERROR", value_parser = share)]
    tolerance: f64,
}

fn share(text: &str) -> Result<f64> {
    if let Some(percent) = text.strip_suffix('%') {
        return Ok(percent.parse::<f64>()? / 100.0);
    }
    let share: f64 = text.parse()?;
    // Whoever types 5 means 5%, and every run would pass.
    ensure!(share < 1.0, "a plain number must be under 1; write {text}% for a percentage");
    Ok(share)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if diff_checkpoints::applies(&arguments.golden, &arguments.actual)? {
        ensure!(arguments.html.is_none(), "--html is for dumps, and these are checkpoints");
        return diff_checkpoints::run(&arguments.golden, &arguments.actual, arguments.tolerance, arguments.json);
    }
    let diff = Diff::of(&arguments.golden, &arguments.actual, arguments.tolerance)?;
    if let Some(path) = &arguments.html {
        fs::write(path, diff.report(TENPORT_REPORT_HTML)?).with_context(|| path.display().to_string())?;
    }
    if arguments.json {
        println!("{}", printable_json(&diff.report(TENPORT_REPORT_JSON)?));
    } else {
        print!("{}", printable_lines(&diff.report(TENPORT_REPORT_TEXT)?));
    }
    Ok(u8::from(!diff.has_passed()).into())
}
