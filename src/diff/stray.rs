//! The weights of a quantised run beside the golden ones. Its values are so noisy that a wrong weight may not show in
//! them, but each weight must lie within its own steps.

use super::order::{Move, Order};
use super::runs::{Runs, Side, Values};
use super::steps::{Row, SCALED_ELEMENTS, Steps};
use super::values::{cast, element_count};
use super::weights::is_weight;
use crate::dtype::DType;
use crate::error::Result;
use crate::hooks::Operand;
use crate::layout::without_leading_ones;
use crate::tensor::TensorRef;

/// Plain rounding stays within 1.8 times its mean noise. Quantisers that clip, or that weigh the errors, need more.
const OVER_NOISE: f64 = 3.0;
/// Weights that are further apart are two different ones, or in another order.
pub const RELATED: f64 = 0.7;

/// A weight that is further off than its steps explain. The figures are relative.
#[derive(Clone, Copy)]
pub struct Stray {
    pub op: usize,
    pub number: usize,
    /// The worst row, unless most are too far off.
    pub row: Option<usize>,
    pub error: f64,
    pub noise: f64,
    /// Whether only its scale is off, by `error`.
    pub is_scaled: bool,
}

/// How a weight compares with those of a golden op.
#[derive(Clone, Copy)]
pub enum Likeness {
    Unavailable,
    /// With the figures of one that has its shape.
    Unrelated(Option<Stray>),
    Equal,
    Strays(Stray),
}

impl Likeness {
    /// Of an actual op's input. `unit` is the rounding of the two ops' floats, and `order` that of their outputs.
    pub fn of(
        runs: &Runs,
        values: &Values,
        [op, golden]: [usize; 2],
        number: usize,
        unit: f64,
        order: Order,
    ) -> Result<Self> {
        let (record, other) = (&runs.actual.ops[op], &runs.golden.ops[golden]);
        let is_candidate = |&at: &usize| {
            is_weight(&runs.golden, golden, at)
                && element_count(&other.inputs[at]) == element_count(&record.inputs[number])
        };
        let mut found = Self::Unrelated(None);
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
                    let [own, other] = [&ours, &theirs].map(|side| side.desc().dtype().unit_roundoff().max(unit));
                    let theirs = arranged(theirs, order)?;
                    match compare((op, number), &ours, &theirs, own.hypot(other), runs.settings.tolerance)? {
                        (error, stray) if !is_same_call && !(..RELATED).contains(&error) => {
                            if matches!(found, Self::Unrelated(None)) {
                                found = Self::Unrelated(stray);
                            }
                        }
                        (_, None) => return Ok(Self::Equal),
                        (_, Some(stray)) => found = Self::Strays(stray),
                    }
                }
            }
        }
        Ok(found)
    }
}

/// A golden weight with its rows in the order of the actual product's columns.
fn arranged(weight: TensorRef, order: Order) -> Result<TensorRef> {
    let (Order::Actual(Move::Interleave(_)) | Order::Golden(Move::Interleave(_)), 2) = (order, weight.desc().rank())
    else {
        return Ok(weight);
    };
    let columns = cast(&weight, DType::FLOAT32)?.permute(&[1, 0])?;
    order.arrange(&columns, columns.desc().shape())?.permute(&[1, 0])
}

/// The relative error of the whole, and what strays.
pub fn compare(
    (op, number): (usize, usize),
    actual: &TensorRef,
    golden: &TensorRef,
    unit: f64,
    tolerance: f64,
) -> Result<(f64, Option<Stray>)> {
    // The steps are those of the golden values, so that a wrong scale cannot excuse itself.
    let rows = Steps { extent: SCALED_ELEMENTS, unit }.rows(golden, Some(actual))?;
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
        Stray { op, number, row, error: shown.share(shown.error), noise: shown.share(shown.noise), is_scaled: false }
    });
    let [is_ours, is_theirs] = [actual, golden].map(|side| side.desc().dtype().has_row_blocks());
    let scaled = wrong_scale(mean, is_theirs, tolerance).filter(|_| is_ours || is_theirs);
    let found = found.or(scaled.map(|(error, noise)| Stray { op, number, row: None, error, noise, is_scaled: true }));
    Ok((mean.share(mean.error), found))
}

/// How far a weight's scale is off and may be, if that is too far. Noise averages out of a least-squares gain, but
/// quantisers shrink a weight, by up to their noise where they clip many of its values.
fn wrong_scale(mean: Row, is_golden_shrunk: bool, tolerance: f64) -> Option<(f64, f64)> {
    let gain = (mean.values + mean.others - mean.error) / 2.0 / mean.values;
    let noise = (mean.error / mean.values - (gain - 1.0).powi(2)).max(mean.noise / mean.values).sqrt();
    let allowed = tolerance + if gain < 1.0 || is_golden_shrunk { 1.1 * noise + noise * noise } else { 0.4 * noise };
    ((gain - 1.0).abs() > allowed).then_some(((gain - 1.0).abs(), allowed))
}
