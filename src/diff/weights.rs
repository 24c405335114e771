//! The inputs that no op made, in two stretches that may order or fuse them differently.

use super::graph::Stretch;
use super::runs::{Runs, Side, Values};
use super::values::{element_count, is_activation, is_float, whole, with_floats};
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::mesh::AnyTensor;

/// What stays the same when values are permuted.
#[derive(Clone, Copy)]
pub struct Moments {
    count: usize,
    sum: f64,
    squares: f64,
}

impl Moments {
    /// Of real values, without those of masks.
    pub fn of(values: Option<AnyTensor>) -> Result<Option<Self>> {
        let Some(tensor) = values.map_or(Ok(None), |values| whole(&values))? else { return Ok(None) };
        let mut moments = Self { count: tensor.desc().count(), sum: 0.0, squares: 0.0 };
        with_floats(&tensor, |values| {
            for value in
                values.iter().filter(|value| value.is_nan() || value.abs() < 6e4).map(|&value| f64::from(value))
            {
                (moments.sum, moments.squares) = (moments.sum + value, moments.squares + value * value);
            }
        })?;
        Ok(Some(moments))
    }

    /// Equal values all round the same way, so the sum may move by more than noise.
    pub fn matches(self, other: Self, unit: f64) -> bool {
        let both_nan = self.sum.is_nan() && other.sum.is_nan();
        let noise = unit * (4.0 * other.squares.sqrt() + other.sum.abs());
        let is_near =
            (self.sum - other.sum).abs() <= noise && (self.squares - other.squares).abs() <= 3.0 * unit * other.squares;
        self.count == other.count && (is_near || both_nan)
    }

    fn is_constant(self) -> bool {
        self.squares * self.count as f64 <= self.sum * self.sum * (1.0 + 1e-9)
    }
}

#[derive(Clone, Copy)]
pub struct Weight {
    pub op: usize,
    pub number: usize,
    moments: Moments,
}

/// Those of either stretch that the other lacks.
pub struct Unmatched {
    actual: Vec<Weight>,
    golden: Vec<Weight>,
    matched: usize,
}

impl Unmatched {
    pub fn of(runs: &Runs, values: &Values, [actual, golden]: [&Stretch; 2], unit: f64) -> Result<Self> {
        let (actual, golden) =
            (weights(runs, values, Side::Actual, actual)?, weights(runs, values, Side::Golden, golden)?);
        let without = |these: &[Weight], those: &[Weight]| -> Vec<_> {
            these
                .iter()
                .copied()
                .filter(|one| !those.iter().any(|other| one.moments.matches(other.moments, unit)))
                .collect()
        };
        let (only_actual, only_golden) = (without(&actual, &golden), without(&golden, &actual));
        Ok(Self { matched: actual.len() - only_actual.len(), actual: only_actual, golden: only_golden })
    }

    /// The first actual weight that has a golden one's size, but not its values. Folded weights say nothing.
    pub fn wrong(&self) -> Option<Weight> {
        if self.actual.len() != self.golden.len() {
            return None;
        }
        self.actual.iter().copied().find(|one| self.golden.iter().any(|other| other.moments.count == one.moments.count))
    }

    /// A golden weight that the actual run neither reads nor has folded into another. Ones and zeros may be left out.
    pub fn missing(&self) -> Option<Weight> {
        let has_all_others = self.matched > 0 && self.actual.is_empty();
        self.golden.iter().copied().find(|weight| has_all_others && !weight.moments.is_constant())
    }
}

fn weights(runs: &Runs, values: &Values, side: Side, stretch: &Stretch) -> Result<Vec<Weight>> {
    const MAX_STEPS: usize = 32;
    let (run, mut found) = (runs.side(side), Vec::new());
    for op in run.graph.steps(stretch).filter(|&op| run.ops[op].outputs.iter().any(is_float)).take(MAX_STEPS) {
        for (number, (input, record)) in run.graph.nodes[op].inputs.iter().zip(&run.ops[op].inputs).enumerate() {
            // Of what an op writes, a dump has only the new values.
            let is_given = input.source.is_none() && record.direction == Direction::Plain;
            if is_given && is_activation(record) && element_count(record).is_some() {
                let moments = Moments::of(values.load(side, op, Operand::Input(number))?)?;
                found.extend(moments.map(|moments| Weight { op, number, moments }));
            }
        }
    }
    Ok(found)
}
