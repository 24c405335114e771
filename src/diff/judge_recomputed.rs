//! Rulings from computing a stretch again: by a rerun of ggml's ops, or by the caller's reference.

use super::ggml::Rerunner;
use super::judge::{Fault, Judge, Proof, Ruling};
use super::kinds::{Precision, multiplies};
use super::measure::{Measured, measure};
use super::order::Order;
use super::replay::{Mode, replay};
use super::rule::Level;
use super::runs::Side;
use super::values::{block_dtype, is_discrete, is_float, shape};
use super::weights::is_weight;
use crate::dump::Outline;
use crate::error::Result;
use crate::mesh::AnyTensor;

/// How many times the noise that rounding makes in the reference a stretch may add: as a whole, and in one slice.
const OVER_NOISE: [f64; 2] = [3.0, 5.0];
/// What two runtimes' functions may differ by in a rerun, as the two forms of GELU do, or a sum in half precision.
const LEAST_IN_RERUN: f64 = 0.003;

impl Judge<'_> {
    /// `None` if the stretch cannot be computed again.
    pub(super) fn by_rerun(&self, rerun: Rerunner) -> Result<Option<Ruling>> {
        let Self { runs, values, pair, .. } = *self;
        let (op, sound) = (&runs.actual.ops[pair.actual.op], Ok(Some(Ruling::Sound(Proof::Rerun))));
        let is_same_product =
            self.has_golden_weight && multiplies(op) && op.inputs.len() == runs.golden.ops[pair.golden.op].inputs.len();
        // Only computing it tells whether another runtime reads a square weight the same way round.
        let is_square =
            op.inputs.first().is_some_and(|weight| matches!(shape(weight), [.., rows, cols] if rows == cols));
        let may_be_transposed = is_square && op.name != runs.golden.ops[pair.golden.op].name;
        if is_same_product && !may_be_transposed && rerun.reads_as(pair.actual.op, pair.golden.op)? {
            return sound;
        }
        let both = rerun.result(pair.actual.op)?.zip(values.output(Side::Golden, pair.golden)?);
        // The noise of the golden run's quantised weights is only known by taking them.
        let takes_weights = self.stretches[0].ops.iter().any(|&op| rerun.state.has_golden_weight(op));
        let is_blocked = |op: usize| {
            let mut inputs = runs.golden.ops[op].inputs.iter().enumerate();
            inputs.any(|(number, input)| block_dtype(input).is_some() && is_weight(&runs.golden, op, number))
        };
        let has_other_noise = Precision::of(runs.golden.records(&self.stretches[1])).code_bits.is_some()
            || (!takes_weights && runs.golden.graph.steps(&self.stretches[1]).any(is_blocked));
        let Some((twins, golden)) = both.filter(|_| !has_other_noise) else { return Ok(None) };
        let [exact, rounded] = [twins.exact, twins.rounded].map(AnyTensor::Single);
        let both = measure(&exact, &golden, pair.order)?.zip(measure(&rounded, &exact, Order::RowMajor)?);
        let Some((own, noise)) = both.filter(|(own, noise)| own.specials + noise.specials == 0) else {
            return Ok(None);
        };
        let (allowed, is_within) = within_noise(own.level, noise.level, LEAST_IN_RERUN.max(runs.settings.tolerance));
        if is_within { sound } else { Ok(Some(Ruling::Fault(Fault::Rerun(own, allowed)))) }
    }

    /// `None` if the reference cannot say.
    pub(super) fn by_reference(&self, measured: Measured) -> Result<Option<Ruling>> {
        let Self { runs, values, pair, precision, .. } = *self;
        let output = runs.actual.output(pair.actual);
        let (unit, is_discrete) = (precision.of_floats().step_error(), is_discrete(output));
        let is_one_rounding = |level: Level| !is_discrete && level.overall() <= 0.7 * unit && level.slice <= unit;
        if is_one_rounding(measured.level) {
            return Ok(Some(Ruling::Sound(Proof::Rule)));
        }
        // The reference does not round in blocks, so it cannot show what later steps make of that noise.
        if self.excuse.noise.whole > 0.0 && runs.actual.graph.steps(&self.stretches[0]).count() > 1 {
            return Ok(None);
        }
        let run = |mode| replay(runs, values, &self.stretches[1], pair.golden, mode);
        let (Some(actual), true) = (values.output(Side::Actual, pair.actual)?, unit > 1e-8 || is_discrete) else {
            return Ok(None);
        };
        let against = |expected: &AnyTensor| {
            let has_golden_shape = Outline::of(expected).shape == shape(runs.golden.output(pair.golden));
            if has_golden_shape { measure(&actual, expected, pair.order) } else { Ok(None) }
        };
        let Some(exact) = run(Mode::Exact)? else { return Ok(None) };
        let Some(own) = against(&exact)? else { return Ok(None) };
        let sound = Ok(Some(Ruling::Sound(Proof::Reference)));
        if own.level.whole == 0.0 || is_one_rounding(own.level) {
            return sound;
        }

        let Some(rounded) = run(Mode::Rounded(precision))? else { return Ok(None) };
        let Some(noise) = measure(&rounded, &exact, Order::RowMajor)?.map(|noise| noise.level) else { return Ok(None) };
        let noise = noise.plus(self.excuse.noise);
        let least = self.excuse.own.min(unit).max(runs.settings.tolerance);
        let (allowed, is_within) = within_noise(own.level, noise, least);
        if is_discrete {
            // Rounding may have made a tie, and an op that also gives the values may break ties as it likes.
            let has_values = runs.actual.ops[pair.actual.op].outputs.iter().any(is_float);
            if against(&rounded)?.is_some_and(|found| found.level.whole == 0.0) {
                return sound;
            } else if noise.whole > 0.0 || has_values {
                return Ok(Some(Ruling::Unjudged));
            }
        } else if !noise.whole.is_finite() {
            return Ok(None);
        } else if is_within {
            return sound;
        }
        // An op that draws random numbers, or whose record leaves something out, cannot be run again.
        let control = run(Mode::Control)?.zip(values.output(Side::Golden, pair.golden)?);
        let control = control.map_or(Ok(None), |(again, recorded)| measure(&again, &recorded, Order::RowMajor))?;
        let is_faithful =
            control.is_some_and(|found| found.level.overall() <= if is_discrete { 0.0 } else { allowed / 2.0 });
        // After a changed index the program may take other steps, as when a router picks another expert.
        let is_long = self
            .stretches
            .iter()
            .zip([&runs.actual, &runs.golden])
            .any(|(stretch, run)| run.graph.steps(stretch).count() > 1);
        let may_differ = is_long && !self.excuse.carried.whole.is_finite();
        Ok((is_faithful && !may_differ).then_some(Ruling::Fault(Fault::Own(own, allowed))))
    }
}

/// The error that a measured noise explains as a whole, and whether one is within that and within it in each slice.
fn within_noise(found: Level, noise: Level, least: f64) -> (f64, bool) {
    let allowed = OVER_NOISE[0] * (noise.overall() + least / 2.0);
    let in_slice = OVER_NOISE[1] * (noise.slice.max(noise.overall()) + least / 2.0);
    (allowed, found.overall() <= allowed && found.slice <= in_slice)
}
