//! `tenport diff`.

use crate::diff_checkpoints;
use crate::text::{printable_json, printable_lines};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use tenport::sys::*;
use tenport::{Diff, DiffOptions};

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
    /// The most that the results may be off, whatever the ops explain [default: 5%, 25% or 50%, by the coarsest dtype]
    #[arg(long, value_name = "ERROR", value_parser = share)]
    max_error: Option<f64>,
    /// Leave out the ops whose name or scope matches this shell pattern
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    /// Pair the actual ops that match one pattern, in order, with the golden ops that match another
    #[arg(long, value_name = "ACTUAL=GOLDEN", value_parser = two_patterns)]
    pair: Vec<[String; 2]>,
    /// Write the culprit's inputs, outputs, golden outputs and attributes to this safetensors file
    #[arg(long, value_name = "FILE")]
    save_culprit: Option<PathBuf>,
}

fn two_patterns(text: &str) -> Result<[String; 2]> {
    let (actual, golden) = text.split_once('=').context("write two patterns with = between them")?;
    Ok([actual.into(), golden.into()])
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

fn compare(arguments: &Arguments) -> Result<Diff> {
    ensure!(arguments.max_error != Some(0.0), "--max-error must be more than 0");
    let options = DiffOptions {
        tolerance: arguments.tolerance,
        max_error: arguments.max_error.unwrap_or(0.0),
        ignore: arguments.ignore.clone(),
        pairs: arguments.pair.concat(),
        culprit_file: arguments.save_culprit.clone(),
        ..Default::default()
    };
    Ok(Diff::new(&arguments.golden, &arguments.actual, &options)?)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if diff_checkpoints::applies(&arguments.golden, &arguments.actual)? {
        let Arguments { html, max_error, ignore, pair, save_culprit, .. } = arguments;
        let is_plain =
            html.is_none() && max_error.is_none() && save_culprit.is_none() && ignore.len() + pair.len() == 0;
        ensure!(
            is_plain,
            "these are checkpoints, so only --json and --tolerance apply; the other options are for dumps"
        );
        return diff_checkpoints::run(&arguments.golden, &arguments.actual, arguments.tolerance, arguments.json);
    }
    let diff = compare(arguments)?;
    if let Some(path) = &arguments.html {
        fs::write(path, diff.report(TENPORT_REPORT_HTML)?).with_context(|| path.display().to_string())?;
    }
    if arguments.json {
        println!("{}", printable_json(&diff.report(TENPORT_REPORT_JSON)?));
    } else {
        print!("{}", printable_lines(&diff.report(TENPORT_REPORT_TEXT)?));
    }
    Ok(u8::from(diff.check().is_err()).into())
}
