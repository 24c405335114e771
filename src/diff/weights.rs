//! The inputs that no op made, in two stretches that may order or fuse them differently.

use super::graph::Stretch;
use super::runs::{Run, Runs, Side, Values};
use super::values::{element_count, is_activation, is_float, is_vector, whole, with_floats};
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::mesh::AnyTensor;

/// What stays the same when values are permuted.
#[derive(Clone, Copy)]
pub struct Moments {
    count: usize,
    sum: f64,
    squares: f64,
    magnitudes: f64,
    /// Quantisers of blocks may round more often one way, which moves the sum by any multiple of the noise.
    is_biased: bool,
}

impl Moments {
    /// Of real values, without those of masks.
    pub fn of(values: Option<AnyTensor>) -> Result<Option<Self>> {
        let Some(tensor) = values.map_or(Ok(None), |values| whole(&values))? else { return Ok(None) };
        let is_biased = tensor.desc().dtype().has_row_blocks();
        let mut moments = Self { count: tensor.desc().count(), sum: 0.0, squares: 0.0, magnitudes: 0.0, is_biased };
        with_floats(&tensor, |values| {
            for value in
                values.iter().filter(|value| value.is_nan() || value.abs() < 6e4).map(|&value| f64::from(value))
            {
                (moments.sum, moments.squares) = (moments.sum + value, moments.squares + value * value);
                moments.magnitudes += value.abs();
            }
        })?;
        Ok(Some(moments))
    }

    /// Equal values all round the same way, so the sum may move by more than noise.
    pub fn matches(self, other: Self, unit: f64) -> bool {
        let both_nan = self.sum.is_nan() && other.sum.is_nan();
        let noise = unit * (4.0 * other.squares.sqrt() + other.sum.abs());
        let is_near = ((self.sum - other.sum).abs() <= noise || self.is_biased || other.is_biased)
            && (self.squares - other.squares).abs() <= 3.0 * unit * other.squares;
        self.count == other.count && (is_near || both_nan)
    }

    /// The root mean square.
    pub fn size(self) -> f64 {
        (self.squares / self.count as f64).sqrt()
    }

    /// Whether all have one magnitude, as ones, zeros and a Hadamard matrix do.
    fn is_constant(self) -> bool {
        self.squares * self.count as f64 <= self.magnitudes * self.magnitudes * (1.0 + 1e-9)
    }
}

#[derive(Clone, Copy)]
pub struct Weight {
    pub op: usize,
    pub number: usize,
    moments: Moments,
    /// Whether it multiplies positions, as the frequencies of a rotary embedding do. A kernel may compute those itself.
    is_frequency: bool,
}

/// Those of either stretch that the other lacks.
pub struct Unmatched {
    actual: Vec<Weight>,
    golden: Vec<Weight>,
    matched: usize,
    /// Whether all the actual ones had values.
    has_all: bool,
}

/// Whether an op only reads an input of floats that no op made. Of what it writes, a dump has only the new values.
pub fn is_weight(run: &Run, op: usize, number: usize) -> bool {
    let record = &run.ops[op].inputs[number];
    let is_given = run.graph.nodes[op].inputs[number].source.is_none() && record.direction == Direction::Plain;
    is_given && is_activation(record) && element_count(record).is_some()
}

impl Unmatched {
    pub fn of(runs: &Runs, values: &Values, [actual, golden]: [&Stretch; 2], unit: f64) -> Result<Self> {
        let ((actual, has_all), (golden, _)) =
            (weights(runs, values, Side::Actual, actual)?, weights(runs, values, Side::Golden, golden)?);
        let without = |these: &[Weight], those: &[Weight]| -> Vec<_> {
            these
                .iter()
                .copied()
                .filter(|one| {
                    !those.iter().any(|other| {
                        one.moments.matches(other.moments, unit) || other.moments.matches(one.moments, unit)
                    })
                })
                .collect()
        };
        let (only_actual, only_golden) = (without(&actual, &golden), without(&golden, &actual));
        // One whose values are not to be had may stand for any.
        let matched = if has_all { actual.len() - only_actual.len() } else { 0 };
        Ok(Self { matched, has_all, actual: only_actual, golden: only_golden })
    }

    /// The first gain or bias that only one side has. A golden constant may be left out.
    pub fn vector(&self, runs: &Runs, side: Side) -> Option<Weight> {
        let weights = if side == Side::Actual { &self.actual } else { &self.golden };
        let counts = |weight: &Weight| {
            is_vector(&runs.side(side).ops[weight.op].inputs[weight.number])
                && (side == Side::Actual || !weight.moments.is_constant())
                && !weight.is_frequency
        };
        weights.iter().copied().find(counts).filter(|_| self.has_all)
    }

    /// The first actual weight that has a golden one's size, but not its values. Folded weights say nothing.
    pub fn wrong(&self) -> Option<Weight> {
        if self.actual.len() != self.golden.len() {
            return None;
        }
        self.actual.iter().copied().find(|one| self.golden.iter().any(|other| other.moments.count == one.moments.count))
    }

    /// A golden weight that the actual run neither reads nor has folded into another. Constants may be left out.
    pub fn missing(&self) -> Option<Weight> {
        let has_all_others = self.matched > 0 && self.actual.is_empty();
        self.golden
            .iter()
            .copied()
            .find(|weight| has_all_others && !weight.moments.is_constant() && !weight.is_frequency)
    }
}

/// Those that have values, and whether that is all.
fn weights(runs: &Runs, values: &Values, side: Side, stretch: &Stretch) -> Result<(Vec<Weight>, bool)> {
    const MAX_STEPS: usize = 32;
    let (run, mut found, mut has_all) = (runs.side(side), Vec::new(), true);
    for op in run.graph.steps(stretch).filter(|&op| run.ops[op].outputs.iter().any(is_float)).take(MAX_STEPS) {
        let is_frequency = run.graph.nodes[op].inputs.iter().zip(&run.ops[op].inputs).any(|(input, record)| {
            is_float(record) && input.producer.is_some_and(|made| !run.graph.nodes[made.op].is_data)
        });
        for number in (0..run.ops[op].inputs.len()).filter(|&number| is_weight(run, op, number)) {
            let moments = Moments::of(values.load(side, op, Operand::Input(number))?)?;
            has_all &= moments.is_some();
            found.extend(moments.map(|moments| Weight { op, number, moments, is_frequency }));
        }
    }
    Ok((found, has_all))
}
