//! The weights of a quantised run beside the golden ones. Its values are so noisy that a wrong weight may not show in
//! them, but each weight must lie within its own steps.

use super::runs::{Runs, Side, Values};
use super::steps::{Row, SCALED_ELEMENTS, Steps};
use super::values::element_count;
use super::weights::is_weight;
use crate::error::Result;
use crate::hooks::Operand;
use crate::layout::without_leading_ones;
use crate::tensor::TensorRef;

/// Plain rounding stays within 1.8 times its mean noise. Quantisers that clip, or that weigh the errors, need more.
const OVER_NOISE: f64 = 3.0;
/// Weights that are further apart are in another order, as llama.cpp's queries and keys are.
const RELATED: f64 = 0.7;

/// A weight that is further off than its steps explain. The figures are relative.
#[derive(Clone, Copy)]
pub struct Stray {
    pub op: usize,
    pub number: usize,
    /// The worst row, unless most are too far off.
    pub row: Option<usize>,
    pub error: f64,
    pub noise: f64,
}

/// How a weight compares with those of a golden op.
#[derive(Clone, Copy)]
pub enum Likeness {
    Unavailable,
    Unrelated,
    Equal,
    Strays(Stray),
}

impl Likeness {
    /// Of an actual op's input. `unit` is the rounding of the two ops' floats.
    pub fn of(runs: &Runs, values: &Values, [op, golden]: [usize; 2], number: usize, unit: f64) -> Result<Self> {
        let (record, other) = (&runs.actual.ops[op], &runs.golden.ops[golden]);
        let is_candidate = |&at: &usize| {
            is_weight(&runs.golden, golden, at)
                && element_count(&other.inputs[at]) == element_count(&record.inputs[number])
        };
        let mut found = Self::Unrelated;
        for at in (0..other.inputs.len()).filter(is_candidate) {
            let ours = values.whole(Side::Actual, op, Operand::Input(number))?;
            let Some((ours, theirs)) = ours.zip(values.whole(Side::Golden, golden, Operand::Input(at))?) else {
                return Ok(Self::Unavailable);
            };
            let is_same_call = record.name == other.name && at == number;
            let transposed =
                (theirs.desc().rank() == 2 && !is_same_call).then(|| theirs.permute(&[1, 0])).transpose()?;
            for theirs in [theirs].into_iter().chain(transposed) {
                if without_leading_ones(theirs.desc().shape()) == without_leading_ones(ours.desc().shape()) {
                    match compare((op, number), &ours, &theirs, unit, runs.settings.tolerance)? {
                        (error, _) if !is_same_call && !(..RELATED).contains(&error) => {}
                        (_, None) => return Ok(Self::Equal),
                        (_, Some(stray)) => found = Self::Strays(stray),
                    }
                }
            }
        }
        Ok(found)
    }
}

/// The relative error of the whole, and what strays.
fn compare(
    (op, number): (usize, usize),
    actual: &TensorRef,
    golden: &TensorRef,
    unit: f64,
    tolerance: f64,
) -> Result<(f64, Option<Stray>)> {
    let [ours, theirs] = [actual, golden].map(|side| side.desc().dtype().unit_roundoff().max(unit));
    // The steps are those of the golden values, so that a wrong scale cannot excuse itself.
    let rows = Steps { extent: SCALED_ELEMENTS, unit: ours.hypot(theirs) }.rows(golden, Some(actual))?;
    let mean = Row::mean(&rows);
    // The scale of a row that is next to nothing may underflow, so each may have the usual noise.
    let excess = |row: &Row| {
        let allowed = OVER_NOISE * (row.noise.max(mean.noise).sqrt() + tolerance * row.values.sqrt());
        if row.error.is_nan() && !row.values.is_nan() { f64::INFINITY } else { row.error.sqrt() - allowed }
    };
    let strays = || rows.iter().map(excess).enumerate().filter(|&(_, excess)| excess > 0.0);
    let found = strays().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(worst, _)| {
        let row = (2 * strays().count() < rows.len()).then_some(worst);
        let shown = row.map_or(mean, |row| rows[row]);
        Stray { op, number, row, error: shown.share(shown.error), noise: shown.share(shown.noise) }
    });
    Ok((mean.share(mean.error), found))
}
