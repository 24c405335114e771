//! The error that an op's block-quantised operands explain in its output.

use super::rule::Level;
use super::steps::{Row, SCALED_ELEMENTS, Steps};
use super::values::{block_dtype, element_count, holds_codes, is_activation, rounding, shape, with_floats};
use crate::dump::{OpRecord, OperandRecord, Outline};
use crate::error::Result;
use crate::hooks::{Direction, Operand};
use crate::tensor::TensorRef;

/// A product with such a weight first rounds its activations to int8, in blocks as long as the weight's.
pub const ACTIVATION_UNIT: f64 = 1.0 / 127.0;

/// An op's operand on the host, if its values are to be had.
pub type Load<'a> = &'a dyn Fn(Operand) -> Result<Option<TensorRef>>;

/// The relative figures take a product's terms for unrelated. Where they cancel, only the absolute ones hold.
#[derive(Clone, Default)]
pub struct Noise {
    /// Of the quantised operands.
    pub stored: Level,
    /// Of the rounding that the op does itself.
    pub activations: Level,
    /// The first quantised operand, and its mean square if that is known.
    outline: Option<Outline>,
    power: Option<f64>,
}

impl Noise {
    /// `None` for an op without such operands.
    pub fn of(op: &OpRecord, load: Load) -> Result<Option<Self>> {
        let rows = |operand, steps: Steps| load(operand)?.map(|values| steps.rows(&values, None)).transpose();
        let mut found = None::<Self>;
        for (operand, record) in op.operands().filter(|(_, record)| element_count(record) > Some(0)) {
            let Some(dtype) = block_dtype(record) else { continue };
            let stored = rows(operand, Steps { extent: SCALED_ELEMENTS, unit: rounding(record) })?;
            let power = stored.as_deref().map(|rows| Row::mean(rows).values);
            let noise = found.get_or_insert_with(|| Self { outline: record.outline.clone(), power, ..Self::default() });
            let mut levels = [level(stored.as_deref(), rounding(record)), Level::default()];
            if let Some(factor) = other_factor(op, record) {
                let given = rows(factor, Steps { extent: dtype.block_extent(), unit: ACTIVATION_UNIT })?;
                let terms = shape(record).last().map_or(0.0, |&extent| extent as f64);
                levels = [
                    times(levels[0], given.as_deref(), terms),
                    times(level(given.as_deref(), ACTIVATION_UNIT), stored.as_deref(), terms),
                ];
            }
            // A NaN among the values excuses nothing.
            let [stored, activations] = levels.map(|level| Some(level).filter(|level| level.whole.is_finite()));
            noise.stored = noise.stored.max(stored.unwrap_or_default());
            noise.activations = noise.activations.max(activations.unwrap_or_default());
        }
        Ok(found)
    }

    /// Whether two runs read the same quantised values, which then explain no difference between them.
    /// Without their values, the dtype and shape decide.
    pub fn shares_operand(&self, other: &Self) -> bool {
        self.outline == other.outline && self.power.zip(other.power).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

/// The relative noise of the integer codes that an op multiplies or decodes. Whatever their scale is, their step is 1,
/// so the noise is 1 / √12 over their spread. `None` if there are none, or their values are not to be had.
pub fn code_noise(op: &OpRecord, load: Load) -> Result<Option<f64>> {
    let mut squares = 0.0;
    for (number, record) in op.inputs.iter().enumerate() {
        if !holds_codes(record) {
            continue;
        }
        let Some(codes) = load(Operand::Input(number))? else { return Ok(None) };
        let (mut sums, count) = ([0.0; 2], codes.desc().count() as f64);
        with_floats(&codes, |codes| {
            sums = codes.iter().map(|&code| f64::from(code)).fold(sums, |[sum, squares], x| [sum + x, squares + x * x]);
        })?;
        let variance = sums[1] / count - (sums[0] / count).powi(2);
        // Zeros and ones are a mask.
        squares += if variance > 0.25 { 1.0 / (12.0 * variance) } else { 0.0 };
    }
    Ok((squares > 0.0).then(|| f64::sqrt(squares)))
}

/// The activations `[..., k]` that an op multiplies with a weight `[..., n, k]` to give `[..., n]`.
fn other_factor(op: &OpRecord, weight: &OperandRecord) -> Option<Operand> {
    let (output, dims) = (op.outputs.first()?, shape(weight));
    let outputs = dims.iter().nth_back(1).unwrap_or(&1);
    let is_product =
        weight.direction == Direction::Plain && block_dtype(output).is_none() && shape(output).last() == Some(outputs);
    let is_factor = |input: &OperandRecord| {
        is_activation(input) && block_dtype(input).is_none() && shape(input).last() == dims.last()
    };
    op.inputs.iter().position(is_factor).filter(|_| is_product).map(Operand::Input)
}

/// Of rounding these rows. Without them it is one step of a block's root mean square, which is what blocks have whose
/// largest value is 3.5 times that.
fn level(rows: Option<&[Row]>, unit: f64) -> Level {
    let Some(rows) = rows else { return Level::even(unit, 0.0) };
    let mean = Row::mean(rows);
    let (whole, worst) = (mean.share(mean.noise), rows.iter().map(|row| row.noise).fold(0.0, f64::max));
    Level { slice_absolute: worst.sqrt(), ..Level::even(whole, mean.noise.sqrt()) }
}

/// One factor's noise in a product: each of the terms has it times a value of the other factor.
fn times(noise: Level, other: Option<&[Row]>, terms: f64) -> Level {
    let (usual, largest) = other
        .map_or((0.0, 0.0), |rows| (Row::mean(rows).values, rows.iter().map(|row| row.values).fold(0.0, f64::max)));
    let [usual, largest] = [usual, largest].map(|squares| (squares * terms).sqrt());
    let slice_absolute = (noise.slice_absolute * usual).max(noise.absolute * largest);
    Level { absolute: noise.absolute * usual, slice_absolute, ..noise }
}
