//! Which op of a failed stretch to name, and why.

use super::clues::clue;
use super::codes::{Flaw, Misfit};
use super::culprit::{Culprit, Share, Title};
use super::curves::OffCurve;
use super::ggml::Rerun;
use super::graph::{Output, Stretch};
use super::judge::{Fault, Judged};
use super::kinds::{Precision, converts_codes, exponentiates, is_fusions, multiplies, normalises, rotates, stores};
use super::measure::{Measured, Slice, measure};
use super::order::Order;
use super::rule::Jump;
use super::runs::{Run, Runs, Side, Values};
use super::stray::Stray;
use super::values::{block_dtype, element_count, is_activation, is_real, shape};
use super::weights::{Moments, Unmatched, is_weight};
use crate::dump::OpRecord;
use crate::error::Result;
use crate::hooks::Operand;
use std::collections::HashSet;

/// How many ops a reason names.
const MAX_LISTED: usize = 12;

pub fn blame(
    runs: &Runs,
    values: &Values,
    rerun: &Rerun,
    judged: &Judged,
    fault: Fault,
    draws: bool,
) -> Result<Culprit> {
    let pair = judged.pair;
    // After a gross fault nothing pairs any more, so the stretch may be the rest of the run.
    let actual = runs.stretch_within(Side::Actual, pair.actual.op, usize::MAX);
    let golden = runs.stretch_within(Side::Golden, pair.golden.op, usize::MAX);
    let mut culprit = Culprit { op: pair.actual.op, reasons: symptoms(runs, judged, fault), picture: None };
    if let (true, Some(measured), Fault::Jump(_) | Fault::Own(..) | Fault::Rerun(..)) = (draws, pair.measured, fault)
        && let Some(ours) = values.output(Side::Actual, pair.actual)?
        && let Some(theirs) = values.output(Side::Golden, pair.golden)?
    {
        culprit.illustrate(measured, [&ours, &theirs], pair.order)?;
    }
    match fault {
        Fault::Failed | Fault::Input(..) | Fault::Misplaced(_) => return Ok(culprit),
        Fault::Stray(Stray { op, .. }) | Fault::Misfit(Misfit { op, .. }) | Fault::OffCurve(OffCurve { op, .. }) => {
            return Ok(Culprit { op, ..culprit });
        }
        _ => {}
    }

    let (ours, theirs) = differing_steps(runs, &actual, &golden);
    let (op, cause) = if let Some(view) = broken_view(runs, values, &actual.ops)? {
        (view, Some("It should only move or round its input's values, but it changes them.".into()))
    } else if let Some((op, cause)) = clue(runs, values, rerun, [&actual, &golden])? {
        (op, Some(cause))
    } else if let Some(weight) = Unmatched::of(runs, values, [&actual, &golden], judged.precision.step_error())?.wrong()
        && !rerun.has_golden_weight(weight.op)
    {
        (
            weight.op,
            Some(format!(
                "Its {} has the values of no golden weight.",
                input(&runs.actual.ops[weight.op], weight.number)
            )),
        )
    } else {
        // A write to a cache computes nothing, nor does a change to codes or back.
        let computes = |op: &OpRecord| !stores(op) && !converts_codes(op);
        let ours: Vec<_> = ours.iter().copied().filter(|&op| computes(&runs.actual.ops[op])).collect();
        // Step for step alike, the first would have paired if it were right.
        let theirs: Vec<_> = theirs.iter().copied().filter(|&op| computes(&runs.golden.ops[op])).collect();
        let is_step_for_step = sizes(&runs.actual, &ours).eq(sizes(&runs.golden, &theirs));
        let starts = if is_step_for_step { &[][..] } else { &actual.starts };
        let likely = likeliest_in_rerun(&runs.actual, rerun, &ours).filter(|_| matches!(fault, Fault::Rerun(..)));
        (likely.or(first_on_the_way(runs, starts, &ours)).unwrap_or(pair.actual.op), None)
    };
    if op != pair.actual.op {
        let shown = format!("The error shows at {}:", Title(&runs.actual.ops[pair.actual.op]));
        culprit.reasons.insert(0, shown);
    }
    match (&ours[..], &theirs[..]) {
        ([], []) => {}
        ([], _) => culprit.reasons.push(format!("The run lacks the golden {} before it.", list(&runs.golden, &theirs))),
        (_, []) => culprit.reasons.push(format!("The golden run lacks {}.", list(&runs.actual, &ours))),
        _ => culprit.reasons.push(format!(
            "The error came in within {}, in place of the golden {}.",
            list(&runs.actual, &ours),
            list(&runs.golden, &theirs)
        )),
    }
    culprit.reasons.splice(..0, cause);
    Ok(Culprit { op, ..culprit })
}

/// The steps of both stretches, without the same calls at their ends.
fn differing_steps(runs: &Runs, actual: &Stretch, golden: &Stretch) -> (Vec<usize>, Vec<usize>) {
    let steps = |run: &Run, stretch| run.graph.steps(stretch).collect::<Vec<_>>();
    let (mut ours, mut theirs) = (steps(&runs.actual, actual), steps(&runs.golden, golden));
    while let (Some(&a), Some(&g)) = (ours.last(), theirs.last()) {
        let (a, g) = (&runs.actual.ops[a], &runs.golden.ops[g]);
        let is_last = ours.len() == 1 && theirs.len() == 1;
        if (&a.name, &a.scope) != (&g.name, &g.scope) || (a.attributes != g.attributes && !is_last) {
            break;
        }
        ours.pop();
        theirs.pop();
    }
    (ours, theirs)
}

fn sizes<'a>(run: &'a Run, steps: &'a [usize]) -> impl Iterator<Item = Option<usize>> + 'a {
    steps.iter().filter_map(|&op| run.ops[op].outputs.first().filter(|output| is_activation(output))).map(element_count)
}

/// The first step that computes with activations, as opposed to those that only make masks and sizes.
fn first_on_the_way(runs: &Runs, starts: &[Output], steps: &[usize]) -> Option<usize> {
    let starts = starts.iter().copied().filter(|&start| is_activation(runs.actual.output(start)));
    let reached: HashSet<Output> = starts.collect();
    let computes = |op: &usize| runs.actual.ops[*op].outputs.iter().any(is_activation);
    let reads_start = |op: &usize| {
        runs.actual.graph.nodes[*op].inputs.iter().any(|input| input.source.is_some_and(|at| reached.contains(&at)))
    };
    let steps = || steps.iter().copied();
    steps().filter(computes).find(reads_start).or(steps().find(computes)).or(steps().next())
}

/// A product has nothing to get wrong but a weight that is no golden one, and attention has the most.
/// A sound rotation would have paired.
fn likeliest_in_rerun(run: &Run, rerun: &Rerun, steps: &[usize]) -> Option<usize> {
    let has_other_weight = |op: usize| {
        run.ops[op].inputs.first().and_then(block_dtype).is_some()
            && is_weight(run, op, 0)
            && !rerun.has_golden_weight(op)
    };
    // So would the norm before a projection, if nothing up to it were wrong.
    let last_projection = steps.iter().rposition(|&op| multiplies(&run.ops[op]) && is_weight(run, op, 0));
    let norm = steps[..last_projection.unwrap_or(0)].iter().position(|&op| normalises(&run.ops[op]));
    let steps = norm.map_or(steps, |norm| &steps[..=norm]);
    let computing = steps.iter().copied().filter(|&op| run.ops[op].outputs.iter().any(is_activation));
    computing.min_by_key(|&op| {
        let record = &run.ops[op];
        (!has_other_weight(op), !rotates(record), !exponentiates(record), multiplies(record))
    })
}

/// The first of these views, casts and copies whose values are not its input's.
pub fn broken_view(runs: &Runs, values: &Values, ops: &[usize]) -> Result<Option<usize>> {
    for &op in ops.iter().filter(|&&op| runs.actual.graph.nodes[op].is_view).take(64) {
        let (record, input) = (&runs.actual.ops[op], runs.actual.graph.nodes[op].inputs[0]);
        let (before, after) = (&record.inputs[0], &record.outputs[0]);
        if element_count(before) != element_count(after) || !is_real(before) || !is_activation(after) {
            continue;
        }
        let given = match (values.load(Side::Actual, op, Operand::Input(0))?, input.producer) {
            (None, Some(at)) if input.writer.is_none() => values.output(Side::Actual, at)?,
            (given, _) => given,
        };
        let made = values.load(Side::Actual, op, Operand::Output(0))?;
        // Fused kernels round in other places, so their result has as much noise again as the nodes' has.
        let carried = input.source.and_then(|at| runs.sure.get(&at)).filter(|_| is_fusions(record));
        if let (Some(sure), Some(made), Some(given)) = (carried, &made, &given)
            && measure(made, given, Order::RowMajor)?.is_some_and(|change| change.level.whole <= 2.0 * sure.level.whole)
        {
            continue;
        }
        let moments = Moments::of(made)?.zip(Moments::of(given)?);
        if moments.is_some_and(|(after, before)| !after.matches(before, 2.0 * Precision::of([record]).step_error())) {
            return Ok(Some(op));
        }
    }
    Ok(None)
}

fn list(run: &Run, ops: &[usize]) -> String {
    let name = |&op: &usize| format!("{} ({})", run.ops[op].index, run.ops[op].name);
    match ops {
        [only] => format!("op {}", name(only)),
        [first, .., last] if ops.len() > MAX_LISTED => {
            format!("{} ops from {} to {}", ops.len(), name(first), name(last))
        }
        _ => format!("ops {}", ops.iter().map(name).collect::<Vec<_>>().join(", ")),
    }
}

fn input(op: &OpRecord, number: usize) -> String {
    let name = Some(&op.inputs[number].name).filter(|name| !name.is_empty()).map(|name| format!(" ({name})"));
    format!("{}{}", Operand::Input(number), name.unwrap_or_default())
}

pub fn describe_stray(runs: &Runs, Stray { op, number, row, error, noise, is_scaled }: Stray) -> String {
    format!(
        "{} {} is {} off the golden one, where rounding explains {}.",
        row.map_or(if is_scaled { "The scale of its" } else { "Its" }.into(), |row| format!("Row {row} of its")),
        input(&runs.actual.ops[op], number),
        Share(error),
        Share(noise)
    )
}

/// What is wrong at the end of the stretch.
fn symptoms(runs: &Runs, judged: &Judged, fault: Fault) -> Vec<String> {
    let (pair, measured) = (judged.pair, judged.pair.measured.unwrap_or_default());
    let (op, golden) = (&runs.actual.ops[pair.actual.op], &runs.golden.ops[pair.golden.op]);
    let shard = measured.shard.map(|shard| format!(" in shard {shard}")).unwrap_or_default();
    let (output, Measured { count, specials, mismatches, .. }) =
        (format!("output{}{shard}", pair.actual.number), measured);
    let (error, carried) = (Share(measured.level.whole), Share(judged.excuse.carried.whole));
    let mut reasons = vec![match fault {
        Fault::Failed => format!("It failed: {}", op.failure.as_deref().unwrap_or_default()),
        Fault::Shape => {
            let (ours, theirs) = (shape(runs.actual.output(pair.actual)), shape(runs.golden.output(pair.golden)));
            format!("Its {output} has shape {ours:?}, where the golden one has {theirs:?}.")
        }
        Fault::Input(number, off) => {
            format!(
                "Its {} was {} off already, and no op of the run is to blame for that.",
                input(op, number),
                Share(off)
            )
        }
        Fault::Stray(stray) => describe_stray(runs, stray),
        Fault::Misfit(Misfit { golden: (reader, number), flaw, .. }) => {
            let reader = &runs.golden.ops[reader];
            let due = format!("{} of the golden {}", input(reader, number), Title(reader));
            match flaw {
                Flaw::Weight(error) => format!("At any scale, the codes of its weight are {} off {due}.", Share(error)),
                Flaw::Bias(error) => format!("Its bias is {} off {due}.", Share(error)),
                Flaw::NoBias => format!("It has nothing in place of {due}."),
            }
        }
        Fault::OffCurve(OffCurve { golden, error, .. }) => format!(
            "The function that starts here is not that of the golden {}. On its own inputs it is {} further off than rounding explains.",
            Title(&runs.golden.ops[golden]),
            Share(error)
        ),
        Fault::MissingWeight(weight) => {
            let reader = &runs.golden.ops[weight.op];
            format!("It has nothing in place of {} of the golden {}.", input(reader, weight.number), Title(reader))
        }
        Fault::Misplaced(view) => {
            format!("It writes into another part than the golden op, by {}.", Title(&runs.actual.ops[view]))
        }
        Fault::Unequal => format!("From equal inputs, {mismatches} of the {count} values of its {output} differ."),
        _ if specials > 0 => format!("Its {output} has a wrong NaN or infinity in {specials} of {count} values."),
        Fault::Own(own, _) if !is_activation(runs.actual.output(pair.actual)) && own.mismatches > 0 => {
            format!(
                "On the same inputs, the reference gives {} of the {count} values of its {output} otherwise.",
                own.mismatches
            )
        }
        Fault::Own(own, allowed) => format!(
            "Its {output} is {error} off, and {} off the reference on the same inputs, where rounding explains {}.",
            Share(own.level.overall()),
            Share(allowed)
        ),
        Fault::Rerun(own, allowed) => format!(
            "Its {output} is {error} off, and {} off when it is computed from the golden values, where rounding explains {}.",
            Share(own.level.overall()),
            Share(allowed)
        ),
        Fault::Jump(_) => format!(
            "Its {output} is {error} off, where the last pairs before it were {carried} off and rounding may add {}.",
            Share(judged.excuse.own + judged.excuse.noise.whole)
        ),
    }];
    if let Some((Measured { level, worst_slice, .. }, jump)) = match fault {
        Fault::Own(own, allowed) | Fault::Rerun(own, allowed) => {
            Some((own, if own.level.overall() > allowed { Jump::Whole } else { Jump::Slice }))
        }
        Fault::Jump(jump) => Some((measured, jump)),
        _ => None,
    } {
        if level.scale > level.whole * 0.8 || jump == Jump::Scale {
            reasons.push(format!("Its scale is {} off.", Share(level.scale)));
        }
        if let Some(Slice { dim, index }) =
            worst_slice.filter(|_| jump == Jump::Slice || level.slice > 3.0 * level.whole)
        {
            reasons.push(format!("The error stands out at index {index} of dimension {dim}."));
        }
    }
    for (name, value) in
        op.attributes.iter().filter(|(name, _)| pair.is_namesake && name != "dtype" && name != "device")
    {
        let other = golden.attributes.iter().find(|(other, expected)| other == name && expected != value);
        reasons
            .extend(other.map(|(_, expected)| format!("Its {name} is {value}, where the golden one is {expected}.")));
    }
    reasons
}
