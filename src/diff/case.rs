//! One op beside its golden counterpart, and whether it is at fault.

use super::measure::Measured;
use super::rule::{Excuse, Jump, Level};
use super::values::is_float;
use crate::compare::without_leading_ones;
use crate::hooks::{OpRecord, OperandRecord, Outline};

#[derive(Clone, Copy)]
pub enum Fault {
    Failed,
    /// Of the output with this number.
    Shape(usize),
    Values(usize, Jump),
}

pub struct Case<'a> {
    pub op: &'a OpRecord,
    /// The golden op, and its position.
    pub golden: Option<(&'a OpRecord, usize)>,
    /// Whether it was paired by name, so that operands and attributes correspond one to one.
    pub is_namesake: bool,
    /// For each output that could be compared.
    pub outputs: Vec<Option<Measured>>,
    pub excuse: Excuse,
}

/// Indices and truth values, as opposed to numbers, which small integers may be too.
fn is_discrete(operand: &OperandRecord) -> bool {
    let is_small_integer = |outline: &Outline| outline.dtype.is_integer() && outline.dtype.bits() <= 16;
    !is_float(operand) && operand.outline.as_ref().is_some_and(|outline| !is_small_integer(outline))
}

impl Case<'_> {
    /// The least error in a float may change which index is the largest, or which way a comparison goes.
    pub fn can_judge(&self, output: usize) -> bool {
        let (Some(Measured { level, .. }), carried) = (self.outputs[output], self.excuse.carried) else { return false };
        let may_flip =
            is_discrete(&self.op.outputs[output]) && (carried.whole > 0.0 || self.op.inputs.iter().any(is_float));
        level.whole == 0.0 || (level.has_nan && !carried.has_nan) || (carried.whole.is_finite() && !may_flip)
    }

    pub fn fault(&self) -> Option<Fault> {
        if self.op.failure.is_some() {
            return self.golden.is_none_or(|(golden, _)| golden.failure.is_none()).then_some(Fault::Failed);
        }
        (0..self.outputs.len()).find_map(|number| {
            let output = &self.op.outputs[number];
            if self.has_wrong_shape(number) && self.excuse.carried.whole.is_finite() {
                return Some(Fault::Shape(number));
            }
            let measured = self.outputs[number].filter(|_| self.can_judge(number))?;
            // A quantised value may round the other way.
            let is_quantised = !is_float(output) && (self.excuse.own > 0.0 || self.excuse.carried.whole > 0.0);
            let own = self.excuse.own.max(if is_quantised { 1.0 / 128.0 } else { 0.0 });
            let jump = Excuse { own, ..self.excuse }.jump(measured.level, measured.size, measured.count);
            jump.map(|jump| Fault::Values(number, jump))
        })
    }

    /// The actual and the golden shape of an output.
    pub fn shapes(&self, output: usize) -> Option<[&[i64]; 2]> {
        let golden = self.golden.filter(|_| self.is_namesake)?.0.outputs.get(output)?;
        Some([&self.op.outputs[output].outline.as_ref()?.shape, &golden.outline.as_ref()?.shape])
    }

    /// Equal sizes were compared in row-major order, and are judged by their values.
    fn has_wrong_shape(&self, output: usize) -> bool {
        let differ = |[actual, golden]: [&[i64]; 2]| without_leading_ones(actual) != without_leading_ones(golden);
        self.outputs[output].is_none() && self.shapes(output).is_some_and(differ)
    }

    /// The error that an output hands on to those who read it.
    pub fn level(&self, output: usize) -> Level {
        let Excuse { carried, own, .. } = self.excuse;
        match self.outputs[output] {
            // A near index may pick a far value.
            Some(measured) if measured.level.whole > 0.0 && is_discrete(&self.op.outputs[output]) => Level::UNBOUNDED,
            Some(measured) => measured.level,
            None => carried.max(Level::even(own, 0.0)),
        }
    }
}
