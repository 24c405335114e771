//! What the judge finds in a pair's inputs and weights, before it looks at their effect.

use super::judge::{Fault, Judge, nearest};
use super::measure::{Measured, measure};
use super::order::Order;
use super::runs::Side;
use super::stray::Likeness;
use super::values::{block_dtype, is_float, shape};
use super::weights::{Unmatched, is_weight};
use crate::error::Result;
use crate::hooks::{Direction, Operand};

impl Judge<'_> {
    /// One input of two namesakes.
    pub(super) fn measure_input(&self, number: usize) -> Result<Option<Measured>> {
        let Self { runs, values, pair, .. } = *self;
        let records = [&runs.actual.ops[pair.actual.op], &runs.golden.ops[pair.golden.op]];
        let [Some(ours), Some(theirs)] = records.map(|op| op.inputs.get(number)) else { return Ok(None) };
        let is_same_call = pair.is_namesake && records[0].inputs.len() == records[1].inputs.len();
        if !is_same_call || ours.direction != Direction::Plain || ours.name != theirs.name {
            return Ok(None);
        }
        let golden = values.load(Side::Golden, pair.golden.op, Operand::Input(number))?;
        let Some((actual, golden)) = values.load(Side::Actual, pair.actual.op, Operand::Input(number))?.zip(golden)
        else {
            return Ok(None);
        };
        Ok(nearest(&actual, &golden, [shape(ours), shape(theirs)])?.map(|(measured, _)| measured))
    }

    /// A weight or an input is at fault as soon as it differs by more than a rounding, whatever comes of that.
    pub(super) fn wrong_weight(&mut self) -> Result<Option<Fault>> {
        let Self { runs, values, pair, .. } = *self;
        if runs.actual.graph.is_partial() {
            return Ok(None);
        }
        let unit = self.precision.of_floats().step_error();
        let allowed = unit.max(runs.settings.tolerance);
        let (op, golden) = (&runs.actual.ops[pair.actual.op], &runs.golden.ops[pair.golden.op]);
        let has_blocks =
            |number: usize| [op, golden].iter().any(|op| op.inputs.get(number).and_then(block_dtype).is_some());
        // Within one golden step nothing can be folded into a weight, so it is the golden one in any runtime.
        let is_comparable = runs.is_quantised() && runs.golden.graph.steps(&self.stretches[1]).count() == 1;
        for at in runs.actual.graph.steps(&self.stretches[0]) {
            let is_namesake = pair.is_namesake && at == pair.actual.op;
            for number in (0..runs.actual.ops[at].inputs.len()).filter(|&number| is_weight(&runs.actual, at, number)) {
                if !if is_namesake { has_blocks(number) || op.name != golden.name } else { is_comparable } {
                    continue;
                }
                match Likeness::of(runs, values, [at, pair.golden.op], number, unit, pair.order)? {
                    Likeness::Strays(stray) => return Ok(Some(Fault::Stray(stray))),
                    Likeness::Unrelated(Some(stray)) if is_namesake => return Ok(Some(Fault::Stray(stray))),
                    Likeness::Equal => self.has_golden_weight |= at == pair.actual.op,
                    _ => {}
                }
            }
        }
        let inputs =
            runs.actual.graph.nodes[pair.actual.op].inputs.iter().zip(&runs.golden.graph.nodes[pair.golden.op].inputs);
        let given = inputs.enumerate().filter(|(_, (ours, theirs))| ours.source.or(theirs.source).is_none());
        for (number, _) in given.filter(|&(number, _)| !has_blocks(number)) {
            let Some(Measured { level, size, .. }) = self.measure_input(number)? else { continue };
            let is_exact = !is_float(&runs.actual.ops[pair.actual.op].inputs[number]);
            // float16 rounds its least values more coarsely.
            let underflows = self.precision.has_float16 && level.absolute < 3e-8;
            if level.whole > if is_exact { 0.0 } else { allowed }
                && !underflows
                && size.is_finite()
                && !self.was_written(number)?
            {
                return Ok(Some(Fault::Input(number, level.whole)));
            }
        }
        Ok(None)
    }

    /// Rounding may hide that a small bias or a gain of about 1 is left out.
    pub(super) fn missing_weight(&self) -> Result<Option<Fault>> {
        let Self { runs, values, pair, precision, stretches: [ref ours, ref theirs], .. } = *self;
        let is_one_step = [runs.actual.graph.steps(ours).count(), runs.golden.graph.steps(theirs).count()] == [1, 1];
        let may_hide = precision.is_coarse() && precision.code_bits.is_none() && !runs.actual.graph.is_partial();
        if (pair.is_namesake && is_one_step) || !may_hide {
            return Ok(None);
        }
        let allowed = precision.step_error().max(runs.settings.tolerance);
        Ok(Unmatched::of(runs, values, [ours, theirs], allowed)?.missing().map(Fault::MissingWeight))
    }

    /// Whether an input has its op's result in it, as a cache has that nobody declared.
    fn was_written(&self, number: usize) -> Result<bool> {
        let Self { values, pair, .. } = *self;
        let input = values.load(Side::Actual, pair.actual.op, Operand::Input(number))?;
        let Some((input, output)) = input.zip(values.output(Side::Actual, pair.actual)?) else { return Ok(false) };
        let has_computed_input = !self.stretches[0].starts.is_empty();
        Ok(has_computed_input
            && measure(&input, &output, Order::RowMajor)?.is_some_and(|found| found.level.whole == 0.0))
    }

    pub(super) fn has_equal_inputs(&self) -> Result<bool> {
        let Self { runs, pair, .. } = *self;
        let (op, node) = (&runs.actual.ops[pair.actual.op], &runs.actual.graph.nodes[pair.actual.op]);
        for (number, (record, input)) in op.inputs.iter().zip(&node.inputs).enumerate() {
            let is_equal = match self.measure_input(number)? {
                Some(measured) => measured.level.whole == 0.0,
                None if is_float(record) => {
                    input.producer.and_then(|at| runs.sure.get(&at)).is_some_and(|sure| sure.level.whole == 0.0)
                }
                None => self.excuse.carried.whole == 0.0 && self.precision.unit == 0.0,
            };
            if !is_equal {
                return Ok(false);
            }
        }
        Ok(pair.is_namesake)
    }
}
