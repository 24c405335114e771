//! The activations of a run in integer codes, whose noise may hide a wrong one. The golden run's inputs and outputs
//! trace each function's curve. The actual run's own must lie on it, however far off they are themselves.

use super::graph::{Output, Stretch};
use super::kinds::{Precision, converts_codes, is_elementwise};
use super::runs::{Run, Runs, Side, Values};
use super::values::{element_count, floats, holds_codes, is_float};
use crate::error::Result;
use crate::hooks::Operand;
use std::collections::{BinaryHeap, HashMap};

/// About so many elements of a tensor are read.
const SAMPLES: usize = 1 << 13;
/// Fewer trace no curve.
const MIN_SAMPLES: usize = 64;
/// What two runtimes' functions may differ by, as the two forms of GELU do.
const MAX_ERROR: f64 = 0.005;
/// Inputs that are further apart are not one value of the model.
const MAX_INPUT_DISTANCE: f64 = 0.5;
/// The same for outputs that are in no pair.
const MAX_OUTPUT_DISTANCE: f64 = 0.25;

#[derive(Clone, Copy)]
pub struct OffCurve {
    /// The actual op to name.
    pub op: usize,
    /// The golden function's last op.
    pub golden: usize,
    /// The relative error beyond what the codes' steps explain.
    pub error: f64,
    /// Whether the function ends before its stretch does, so that no later op can complete it.
    pub is_complete: bool,
}

/// Elementwise ops that compute a function of one value.
struct Function {
    input: Output,
    /// In order, so the last gives the result.
    ops: Vec<usize>,
}

/// Some elements of a function's input and output.
struct Points {
    inputs: Vec<f32>,
    outputs: Vec<f32>,
    /// How far rounding may have moved each output.
    slack: Vec<f32>,
}

/// The first function of an actual stretch that is not its counterpart in the golden one.
pub fn off_curve(runs: &Runs, values: &Values, [ours, theirs]: &[Stretch; 2]) -> Result<Option<OffCurve>> {
    let Runs { actual, golden, settings, .. } = runs;
    let (functions, mut curves) = (Function::all(actual, ours), Vec::new());
    for due in Function::all(golden, theirs).into_iter().filter(|_| !functions.is_empty()) {
        if !due.ops.iter().any(|&op| golden.ops[op].operands().any(|(_, operand)| holds_codes(operand))) {
            curves.extend(due.points(runs, values, Side::Golden)?.map(|points| (due, points)));
        }
    }
    for function in functions.iter().filter(|_| !curves.is_empty()) {
        let is_complete = !function.ends(ours);
        let computing = function.ops.iter().copied().find(|&op| !converts_codes(&actual.ops[op]));
        // Codes may clip as an activation does, but only a pair shows that they stand for one.
        let Some(op) = computing.or((!is_complete).then(|| function.last())) else { continue };
        let Some(points) = function.points(runs, values, Side::Actual)? else { continue };
        let is_like = |(due, curve): &&(Function, Points)| {
            due.ends(theirs) != is_complete
                && element_count(golden.output(due.input)) == element_count(actual.output(function.input))
                && (!is_complete || distance(&points.outputs, &curve.outputs) < MAX_OUTPUT_DISTANCE)
        };
        let alike = curves.iter().filter(is_like).map(|each| (distance(&points.inputs, &each.1.inputs), each));
        let nearest = alike.filter(|(apart, _)| *apart < MAX_INPUT_DISTANCE).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, (due, curve))) = nearest else { continue };
        let error = points.error_beside(curve);
        if error > MAX_ERROR.max(settings.tolerance) {
            return Ok(Some(OffCurve { op, golden: due.last(), error, is_complete }));
        }
    }
    Ok(None)
}

impl Function {
    /// Those of a stretch, each as long as it can be.
    fn all(run: &Run, stretch: &Stretch) -> Vec<Self> {
        let mut found = HashMap::<usize, Self>::new();
        // One op may read a value's codes, and another the floats that are in a pair already.
        let decodings = stretch.starts.iter().map(|at| at.op).filter(|&op| converts_codes(&run.ops[op]));
        for op in decodings.chain(run.graph.steps(stretch)) {
            let Some(read) = elementwise_inputs(run, op) else { continue };
            let origin = |at: &Output| found.get(&at.op).map_or(*at, |before| before.input);
            let Some(input) = read.first().map(origin).filter(|&input| read.iter().all(|at| origin(at) == input))
            else {
                continue;
            };
            let before = read.iter().filter_map(|at| found.get(&at.op)).flat_map(|before| &before.ops);
            let mut ops: Vec<_> = before.copied().chain([op]).collect();
            ops.sort();
            ops.dedup();
            found.insert(op, Self { input, ops });
        }
        let inner: Vec<_> = found.values().flat_map(|each| each.ops.iter().rev().skip(1).copied()).collect();
        inner.iter().for_each(|op| drop(found.remove(op)));
        stretch.ops.iter().filter_map(|op| found.remove(op)).map(|function| function.without_first_codes(run)).collect()
    }

    /// An input that is only turned into codes or back is known exactly after that.
    fn without_first_codes(mut self, run: &Run) -> Self {
        while let [first, ref others @ ..] = self.ops[..]
            && converts_codes(&run.ops[first])
            && others.iter().any(|&op| !converts_codes(&run.ops[op]))
            && others.iter().all(|&op| place_of(run, op, self.input).is_none())
        {
            self.input = Output { op: self.ops.remove(0), number: 0 };
        }
        self
    }

    fn last(&self) -> usize {
        self.ops[self.ops.len() - 1]
    }

    fn ends(&self, stretch: &Stretch) -> bool {
        stretch.ops.last() == Some(&self.last())
    }

    /// `None` if some values are not to be had.
    fn points(&self, runs: &Runs, values: &Values, side: Side) -> Result<Option<Points>> {
        let run = runs.side(side);
        // Codes are followed by their scale among an op's inputs, and the last scale is that of its output.
        let read = |op: usize| {
            let is_scale = |input| is_float(input) && element_count(input) == Some(1);
            let scale = run.ops[op].inputs.iter().rposition(is_scale).map(|number| (op, number));
            decoded(run, values, side, Output { op, number: 0 }, scale)
        };
        let scale = place_of(run, self.ops[0], self.input).map(|number| (self.ops[0], number + 1));
        let Some((input, output)) = decoded(run, values, side, self.input, scale)?.zip(read(self.last())?) else {
            return Ok(None);
        };
        let sizes = input.values.iter().zip(&output.values).map(|(x, y)| x.abs().max(y.abs()));
        let unit = Precision::of(self.ops.iter().map(|&op| &run.ops[op])).unit as f32;
        let mut slack: Vec<_> = sizes.clone().map(|size| 4.0 * unit * size).collect();
        for (place, &op) in self.ops.iter().enumerate().filter(|(_, op)| !is_float(&run.ops[**op].outputs[0])) {
            let Some(codes) = read(op)? else { return Ok(None) };
            // A later step may multiply these codes by the input, as SiLU does its sigmoid.
            let is_result = self.ops[place + 1..].iter().all(|&later| converts_codes(&run.ops[later]));
            let coded = run.graph.nodes[op].inputs[0].producer.filter(|_| converts_codes(&run.ops[op]));
            let coded = coded.map_or(Ok(None), |at| decoded(run, values, side, at, None))?;
            for (at, (slack, size)) in slack.iter_mut().zip(sizes.clone()).enumerate() {
                let rounding = codes.rounding(at, coded.as_ref());
                *slack += rounding * if is_result { 1.0 } else { 2.0 * size.max(1.0) };
            }
        }
        Ok(Some(Points { inputs: input.values, outputs: output.values, slack }))
    }
}

/// The values that an elementwise op reads beside constant scalars. `None` for any other op.
fn elementwise_inputs(run: &Run, op: usize) -> Option<Vec<Output>> {
    let record = &run.ops[op];
    let [output] = &record.outputs[..] else { return None };
    let count = element_count(output).filter(|&count| count >= MIN_SAMPLES && is_elementwise(record))?;
    let inputs = record.inputs.iter().zip(&run.graph.nodes[op].inputs);
    let varying = inputs.filter(|(record, input)| {
        element_count(record) != Some(1) || input.source.is_some_and(|at| run.graph.nodes[at.op].is_data)
    });
    varying
        .map(|(record, input)| {
            input.producer.filter(|_| input.writer.is_none() && element_count(record) == Some(count))
        })
        .collect()
}

fn place_of(run: &Run, op: usize, value: Output) -> Option<usize> {
    run.graph.nodes[op].inputs.iter().position(|input| input.producer == Some(value))
}

struct Decoded {
    values: Vec<f32>,
    /// Of codes, as are their least and their largest value.
    step: f32,
    ends: [f32; 2],
}

impl Decoded {
    /// At the ends of their range codes may have clipped a value. Only the floats that were `coded` tell by how much.
    fn rounding(&self, at: usize, coded: Option<&Self>) -> f32 {
        let value = self.values[at];
        let clipped = || coded.and_then(|coded| coded.values.get(at)).map_or(f32::INFINITY, |x| (x - value).abs());
        (self.step / 2.0).max(if self.ends.contains(&value) { clipped() } else { 0.0 })
    }
}

/// Samples of floats, or of codes whose scale is this input of this op, with the zero point after it.
fn decoded(
    run: &Run,
    values: &Values,
    side: Side,
    at: Output,
    scale: Option<(usize, usize)>,
) -> Result<Option<Decoded>> {
    let (record, load) = (run.output(at), |op, operand| values.whole(side, op, operand));
    let Some(tensor) = load(at.op, Operand::Output(at.number))? else { return Ok(None) };
    let all = floats(&tensor)?;
    // An odd stride falls in with few row lengths.
    let samples = all.iter().copied().step_by((all.len() / SAMPLES) | 1);
    if is_float(record) {
        return Ok(Some(Decoded { values: samples.collect(), step: 0.0, ends: [0.0; 2] }));
    }
    let Some((op, number)) = scale.filter(|_| holds_codes(record)) else { return Ok(None) };
    let scalar = |number: usize| -> Result<Option<f32>> {
        let given = run.ops[op].inputs.get(number).filter(|input| element_count(input) == Some(1));
        let tensor = given.map_or(Ok(None), |_| load(op, Operand::Input(number)))?;
        tensor.map(|tensor| Ok(floats(&tensor)?[0])).transpose()
    };
    let zero = if number + 1 == run.ops[op].inputs.len() { Some(0.0) } else { scalar(number + 1)? };
    let Some((step, zero)) = scalar(number)?.zip(zero) else { return Ok(None) };
    let ends = all.iter().fold([f32::MAX, f32::MIN], |[least, most], &code| [least.min(code), most.max(code)]);
    let decode = |code| (code - zero) * step;
    Ok(Some(Decoded { values: samples.map(decode).collect(), step, ends: ends.map(decode) }))
}

fn squares(values: impl Iterator<Item = f32>) -> f64 {
    values.map(|value| f64::from(value).powi(2)).sum()
}

/// Relative, and NaN if a value is not finite.
fn distance(found: &[f32], due: &[f32]) -> f64 {
    (squares(found.iter().zip(due).map(|(found, due)| found - due)) / squares(due.iter().copied())).sqrt()
}

/// Bits that are in the order of the values.
fn ordered(value: f32) -> u32 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | 1 << 31 }
}

impl Points {
    /// How far the outputs lie outside those of the curve's points on either side, as a share of the curve's values.
    fn error_beside(&self, curve: &Self) -> f64 {
        // A heap's sort is far less code than a slice's.
        let keys = curve.inputs.iter().enumerate().map(|(at, &x)| (ordered(x), at));
        let order: Vec<_> = BinaryHeap::from_iter(keys).into_sorted_vec().into_iter().map(|(_, at)| at).collect();
        let excess = |((&x, &y), &slack): ((&f32, &f32), &f32)| {
            let above = order.partition_point(|&at| curve.inputs[at] < x);
            // Two on either side, since the curve may turn between the nearest. Beyond its ends nothing is known.
            let Some(around) = above.checked_sub(2).and_then(|from| order.get(from..above + 2)) else { return 0.0 };
            let bounds = around.iter().map(|&at| [-1.0, 1.0].map(|way| curve.outputs[at] + way * curve.slack[at]));
            let [least, most] = bounds.fold([f32::MAX, f32::MIN], |all, one| [all[0].min(one[0]), all[1].max(one[1])]);
            ((least - y).max(y - most) - slack).max(0.0)
        };
        let excesses = self.inputs.iter().zip(&self.outputs).zip(&self.slack).map(excess);
        (squares(excesses) / squares(curve.outputs.iter().copied())).sqrt()
    }
}
