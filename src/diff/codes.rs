//! The weights and biases of a run in integer codes beside the golden ones. Its noise may hide a wrong one.

use super::graph::{Output, Stretch};
use super::kinds::{adds, converts_codes, has_outputs_in_columns, is_foldable};
use super::runs::{Run, Runs, Side, Values};
use super::values::{element_count, floats, holds_codes, is_discrete, is_vector};
use super::weights::is_weight;
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::tensor::TensorRef;

/// How far codes may be from the golden values: by three times the noise of rounding, which is 1 / √12 of a step,
/// or by a share of their spread, since a quantiser may clip.
const MAX_STEPS_OFF: f64 = 0.87;
const MAX_SHARE_OFF: f64 = 0.25;

/// An op and the number of one of its inputs.
type Place = (usize, usize);

#[derive(Clone, Copy)]
pub struct Misfit {
    /// The actual op to name.
    pub op: usize,
    /// The golden weight or bias.
    pub golden: Place,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    /// With the share of the codes' spread that the golden weight does not explain.
    Weight(f64),
    /// With its relative error.
    Bias(f64),
    /// A later op may still add it.
    NoBias,
}

/// The first in an actual stretch and a golden one. A bias may be `allowed` off, as a root mean square.
pub fn misfit(runs: &Runs, values: &Values, stretches: &[Stretch; 2], allowed: f64) -> Result<Option<Misfit>> {
    let (Runs { actual, golden, .. }, [ours, theirs]) = (runs, stretches);
    if actual.graph.is_partial() || golden.graph.is_partial() || !ours.is_whole || !theirs.is_whole {
        return Ok(None);
    }
    for (op, number) in constants(actual, ours).filter(|&(op, number)| holds_codes(&actual.ops[op].inputs[number])) {
        let in_blocks = actual.ops[op].attributes.iter().any(|(name, _)| name == "block_size");
        let codes = values.whole(Side::Actual, op, Operand::Input(number))?;
        let Some(codes) = codes.filter(|_| !in_blocks) else { continue };
        let (user, own) = user(actual, ours, (op, number));
        let mut nearest = None::<(f64, Place)>;
        for (other, at) in constants(golden, theirs).filter(|&(other, at)| is_weight(golden, other, at)) {
            let sides = [own.map(|own| (&actual.ops[user], own)), Some((&golden.ops[other], at))];
            let [ours, theirs] = sides.map(|side| side.and_then(|(op, number)| has_outputs_in_columns(op, number)));
            let is_transposed = ours.zip(theirs).map(|(ours, theirs)| ours != theirs);
            if element_count(&golden.ops[other].inputs[at]) == Some(codes.desc().count())
                && let Some(weight) = values.whole(Side::Golden, other, Operand::Input(at))?
                && let Some(error) = weight_error(&codes, &weight, is_transposed)?
                && nearest.is_none_or(|(least, _)| error < least)
            {
                nearest = Some((error, (other, at)));
            }
        }
        let found = match nearest {
            Some((error, golden)) if error > MAX_SHARE_OFF.max(runs.settings.tolerance) => {
                Some(Misfit { op: user, golden, flaw: Flaw::Weight(error) })
            }
            Some((_, (product, _))) => wrong_bias(runs, values, stretches, [user, product], allowed)?,
            None => None,
        };
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

pub fn has_coded_weight(run: &Run, stretch: &Stretch) -> bool {
    constants(run, stretch).any(|(op, number)| holds_codes(&run.ops[op].inputs[number]))
}

/// The inputs of a stretch's steps that no op made.
fn constants<'a>(run: &'a Run, stretch: &'a Stretch) -> impl Iterator<Item = Place> + 'a {
    let places = run.graph.steps(stretch).flat_map(|op| (0..run.ops[op].inputs.len()).map(move |number| (op, number)));
    places.filter(|&(op, number)| {
        run.graph.nodes[op].inputs[number].source.is_none() && run.ops[op].inputs[number].direction == Direction::Plain
    })
}

/// Whether an op only turns constant integers into floats.
fn decodes(run: &Run, op: usize) -> bool {
    let (record, inputs) = (&run.ops[op], &run.graph.nodes[op].inputs);
    converts_codes(record) && !record.outputs.is_empty() && inputs.iter().all(|input| input.source.is_none())
}

fn readers<'a>(run: &'a Run, stretch: &'a Stretch, op: usize) -> impl Iterator<Item = usize> + 'a {
    let reads = move |other: &usize| {
        run.graph.nodes[*other].inputs.iter().any(|input| input.source.is_some_and(|at| at.op == op))
    };
    run.graph.steps(stretch).filter(reads)
}

/// The op that computes with a constant, and the input as which it reads that, unless a view lies between.
fn user(run: &Run, stretch: &Stretch, (op, number): Place) -> (usize, Option<usize>) {
    let Some(reader) = readers(run, stretch, op).next().filter(|_| decodes(run, op)) else { return (op, Some(number)) };
    let made = Some(Output { op, number: 0 });
    (reader, run.graph.nodes[reader].inputs.iter().position(|input| input.producer == made))
}

/// `None` if the shapes differ. Each channel may have any scale and zero point, so a folded norm changes nothing.
fn weight_error(codes: &TensorRef, weight: &TensorRef, is_transposed: Option<bool>) -> Result<Option<f64>> {
    let (shape, mut least) = (codes.desc().shape(), None::<f64>);
    let transposed = (weight.desc().rank() == 2).then(|| weight.permute(&[1, 0])).transpose()?;
    let ways = [(false, Some(weight.clone())), (true, transposed)].into_iter();
    for weight in ways.filter(|(way, _)| is_transposed.is_none_or(|due| due == *way)).filter_map(|(_, weight)| weight) {
        if weight.desc().shape() == shape {
            let (codes, weight) = (floats(codes)?, floats(&weight)?);
            let errors = (0..2).map(|dim| unexplained(&codes, &weight, shape, dim));
            least = errors.chain(least).reduce(f64::min);
        }
    }
    Ok(least)
}

/// The share of the codes' spread that is left by the best line through each channel, or 0 if rounding explains that.
fn unexplained(codes: &[f32], weight: &[f32], shape: &[i64], dim: usize) -> f64 {
    let (channels, run) = (shape[dim] as usize, shape[dim + 1..].iter().product::<i64>() as usize);
    let (mut sums, count) = (vec![[0f64; 5]; channels], (codes.len() / channels) as f64);
    for ((codes, weight), channel) in codes.chunks(run).zip(weight.chunks(run)).zip((0..channels).cycle()) {
        for (&code, &value) in codes.iter().zip(weight) {
            let (c, w) = (f64::from(code), f64::from(value));
            sums[channel].iter_mut().zip([c, w, c * c, w * w, c * w]).for_each(|(sum, term)| *sum += term);
        }
    }
    let (mut left, mut spread) = (0.0, 0.0);
    for [c, w, cc, ww, cw] in sums {
        let [cc, ww, cw] = [cc - c * c / count, ww - w * w / count, cw - c * w / count];
        (left, spread) = (left + cc - if ww > 0.0 { cw * cw / ww } else { 0.0 }, spread + cc);
    }
    if left > MAX_STEPS_OFF.powi(2) * codes.len() as f64 { (left / spread).sqrt() } else { 0.0 }
}

/// For two products that have one weight. The golden bias is its product's own, or that of a sum after it.
fn wrong_bias(
    runs: &Runs,
    values: &Values,
    [ours, theirs]: &[Stretch; 2],
    [op, product]: [usize; 2],
    allowed: f64,
) -> Result<Option<Misfit>> {
    let Runs { actual, golden, .. } = runs;
    let is_bias = |&(at, number): &Place| {
        let is_added = || adds(&golden.ops[at]) && readers(golden, theirs, product).any(|reader| reader == at);
        is_weight(golden, at, number) && is_vector(&golden.ops[at].inputs[number]) && (at == product || is_added())
    };
    let is_folded = |at: usize| readers(golden, theirs, at).any(|reader| is_foldable(&golden.ops[reader]));
    let Some(bias) = constants(golden, theirs).find(is_bias).filter(|&(at, _)| !is_folded(at)) else { return Ok(None) };
    let Some(due) = values.whole(Side::Golden, bias.0, Operand::Input(bias.1))? else { return Ok(None) };
    let due = floats(&due)?;
    let distance = |found: &[f32]| {
        let squares = due.iter().zip(found).map(|(due, found)| f64::from(due - found).powi(2));
        (squares.sum::<f64>() / due.len() as f64).sqrt()
    };
    let size = distance(&vec![0.0; due.len()]);
    let mut nearest = None::<(f64, usize)>;
    for (at, number) in constants(actual, ours) {
        let record = &actual.ops[at].inputs[number];
        let operand = match () {
            () if element_count(record) != Some(due.len()) => continue,
            () if decodes(actual, at) && number == 0 => Operand::Output(0),
            () if decodes(actual, at) => continue,
            // An op that adds its bias as integers has its scale in other operands.
            () if is_discrete(record) => return Ok(None),
            () if is_weight(actual, at, number) && (at == op || adds(&actual.ops[at])) => Operand::Input(number),
            () => continue,
        };
        let Some(found) = values.whole(Side::Actual, at, operand)? else { return Ok(None) };
        let error = distance(&floats(&found)?);
        nearest = nearest.filter(|&(least, _)| least <= error).or(Some((error, user(actual, ours, (at, number)).0)));
    }
    Ok(match nearest {
        Some((error, _)) if error <= allowed => None,
        // Further on, that vector may be another product's.
        Some((error, op)) if theirs.ops.last() == Some(&bias.0) => {
            Some(Misfit { op, golden: bias, flaw: Flaw::Bias(error / size) })
        }
        _ => (size > allowed).then_some(Misfit { op, golden: bias, flaw: Flaw::NoBias }),
    })
}
