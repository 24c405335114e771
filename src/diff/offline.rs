//! Two dumps, with a few ops' tensors of each in memory at a time.

use super::matcher::{Matcher, Pace};
use super::outcome::Diff;
use super::runs::{Reference, Side, Values};
use super::settings::Settings;
use crate::checkpoint;
use crate::dump::DumpReader;
use crate::error::{Result, ensure};
use crate::hooks::Operand;
use std::collections::BTreeMap;
use std::path::Path;

pub fn diff(
    [golden, actual]: [&Path; 2],
    settings: Settings,
    reference: Option<Reference>,
    culprit_file: Option<&Path>,
) -> Result<Diff> {
    let (golden, actual) = (DumpReader::open(golden)?, DumpReader::open(actual)?);
    ensure!(!golden.is_cut_short, InvalidArgument, "the golden run did not finish, so its results are not known");
    let mut matcher = Matcher::new(golden.ops().to_vec(), settings, Pace::Dump)?;
    let load = |op, operand| actual.load(op, operand);
    let values = Values::new(&golden, &load, reference);
    actual.ops().iter().try_for_each(|op| matcher.push(op.clone(), &values).map(drop))?;
    if !actual.is_cut_short || matcher.first_suspect().is_some() {
        matcher.finish(&values)?;
    }
    let is_compared = !matcher.culprits.is_empty() || matcher.findings.iter().any(|finding| finding.output.is_some());
    ensure!(is_compared, InvalidArgument, "the dumps have no outputs in common, by name or by size, that hold values");
    culprit_file.map_or(Ok(()), |path| save_culprit(&matcher, &values, path))?;
    Ok(Diff::new(matcher, actual.is_cut_short))
}

/// The first culprit's operands, the golden outputs, and its attributes. Without a culprit nothing is written.
fn save_culprit(matcher: &Matcher, values: &Values, path: &Path) -> Result<()> {
    let Some(culprit) = matcher.culprits.first() else { return Ok(()) };
    let (record, mut tensors) = (&matcher.runs.actual.ops[culprit.op], Vec::new());
    for (number, input) in matcher.runs.actual.graph.nodes[culprit.op].inputs.iter().enumerate() {
        let operand = Operand::Input(number);
        // The op may have overwritten it, and a dump of outputs lacks it.
        let made =
            input.producer.filter(|_| input.writer.is_none()).map_or(Ok(None), |at| values.output(Side::Actual, at))?;
        let found = if made.is_some() { made } else { values.load(Side::Actual, culprit.op, operand)? };
        tensors.extend(found.map(|found| (operand.to_string(), found)));
    }
    let golden = matcher.findings[culprit.op].golden.map(|golden| (Side::Golden, golden, "golden."));
    for (side, op, prefix) in [(Side::Actual, culprit.op, "")].into_iter().chain(golden) {
        for operand in (0..matcher.runs.side(side).ops[op].outputs.len()).map(Operand::Output) {
            tensors.extend(values.load(side, op, operand)?.map(|found| (format!("{prefix}{operand}"), found)));
        }
    }
    let mut metadata = vec![("reason".to_owned(), culprit.reasons.join(" "))];
    let texts = [
        ("name", &record.name),
        ("scope", &record.scope),
        ("location", &record.location),
        ("debug_string", &record.debug_string),
    ];
    metadata.extend(texts.map(|(key, text)| (key.to_owned(), text.clone())));
    metadata.extend(record.attributes.iter().map(|(name, value)| (format!("attribute.{name}"), value.to_string())));
    metadata.extend(record.operands().map(|(operand, each)| (format!("{operand}.name"), each.name.clone())));
    let metadata = BTreeMap::from_iter(metadata);
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect();
    checkpoint::save(
        path,
        &tensors,
        &metadata.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect::<Vec<_>>(),
    )
}
