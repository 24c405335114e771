//! `(value - zero_point) * scale + offset`, with each step rounded to float32 and the result to a dtype, as torch does it.

use super::buffers::{Buffers, PANEL};
use super::code_tables::CodeTables;
use crate::convert::{Operand, Region, dense_in, out_of, stored_order};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::kernels::arithmetic::{Operation, RunKernel};
use crate::kernels::cast::Cast;
use crate::kernels::moves::MoveKernel;
use crate::kernels::{Isa, Rows};
use crate::layout::Dims;
use crate::tensor::{Block, Footprint, Formula, Stage, Tensor, TensorRef};
use std::sync::Arc;

/// Each tensor has, in each dimension, an entry for each block or one for all. Leading dimensions may be missing.
#[derive(Clone, Default)]
pub struct Affine {
    pub scale: Option<TensorRef>,
    pub zero_point: Option<TensorRef>,
    pub offset: Option<TensorRef>,
    /// Divide by the scale. Multiplying by its reciprocal would round differently.
    pub divide: bool,
    /// The extents of a block in the last dimensions; 1 in the others. The last block may be short.
    pub block: Option<Dims>,
    /// By default float32.
    pub dtype: Option<DType>,
}

struct Scaled {
    values: Operand,
    steps: Vec<(RunKernel, Operand)>,
    round: Cast,
    /// For elements of the result, and their size.
    moves: MoveKernel,
    size: usize,
    tables: Option<CodeTables>,
}

/// For both methods, `part` lies in every operand, and has float32 values in the buffers' panel.
impl Scaled {
    unsafe fn apply_steps(&self, part: Block, buffers: &Buffers) {
        for (kernel, operand) in &self.steps {
            // SAFETY: each buffer holds the part.
            unsafe { operand.apply(*kernel, part, [buffers.factors, buffers.spare]) };
        }
    }

    unsafe fn rounded(&self, part: Block, buffers: &Buffers) -> Rows {
        let rounded = Rows { start: buffers.spare, stride: (part.cols * self.size) as isize };
        // SAFETY: each buffer holds the part.
        unsafe { self.round.run(out_of(&part), rounded, 1, part.rows * part.cols) };
        rounded
    }
}

/// Returns whether tables have filled the block. The contract is that of [`Formula::compute`].
unsafe fn looks_up(scaled: &Scaled, block: Block) -> bool {
    // SAFETY: the same promise.
    scaled.tables.as_ref().is_some_and(|tables| unsafe {
        tables.look_up(&scaled.values, block, |part, buffers| {
            scaled.apply_steps(part, buffers);
            scaled.rounded(part, buffers)
        })
    })
}

/// Whether the values lie closer together down the block than across it.
fn reads_better_turned(block: &Block) -> bool {
    let runs_down = block.down != 0 && block.down.abs() < block.across.abs() && block.rows >= 8;
    block.rows > 1 && (block.cols == 1 || runs_down)
}

impl Formula for Scaled {
    fn staged(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<Arc<dyn Formula>> {
        let values = self.values.staged(elements, stage)?;
        let steps = self.steps.iter().map(|(kernel, operand)| Ok((*kernel, operand.staged(elements, stage)?)));
        Ok(Arc::new(Self { values, steps: steps.collect::<Result<_>>()?, round: self.round.clone(), ..*self }))
    }

    unsafe fn compute(&self, block: Block) {
        // SAFETY: the same promise.
        if block.rows == 0 || block.cols == 0 || unsafe { looks_up(self, block) } {
            return;
        }
        let (mut out, mut block) = (out_of(&block).grid(self.size), block);
        let turned = reads_better_turned(&block);
        if turned {
            out = out.transposed();
            block = Block { down: block.across, across: block.down, rows: block.cols, cols: block.rows, ..block };
        }
        // A turned panel is at least 32 high, which transposes in whole vectors.
        let width = block.cols.min(if turned { PANEL / block.rows.min(32) } else { PANEL });
        let height = block.rows.min(if PANEL / width >= 32 { PANEL / width / 32 * 32 } else { PANEL / width });
        let buffers = Buffers::new(width * height);
        let panel = buffers.panel;

        for row in (0..block.rows).step_by(height) {
            for col in (0..block.cols).step_by(width) {
                let (rows, cols) = (height.min(block.rows - row), width.min(block.cols - col));
                let part = Block { out: panel, stride: 4 * cols as isize, ..block.part((row, col), (rows, cols), 0) };
                let mut to = out;
                to.start = out.at(row, col);
                // SAFETY: the part lies in every operand, each buffer holds it, and `to` is its place in `out`.
                unsafe {
                    if turned && looks_up(self, part) {
                        (self.moves)(out_of(&part).grid(self.size), to, rows, cols);
                        continue;
                    }
                    self.values.read(part, buffers.spare);
                    self.apply_steps(part, &buffers);
                    if self.round.is_identity() {
                        (self.moves)(out_of(&part).grid(4), to, rows, cols);
                    } else if !turned && cols >= 32 {
                        self.round.run(out_of(&part), to.rows(), rows, cols);
                    } else {
                        (self.moves)(self.rounded(part, &buffers).grid(self.size), to, rows, cols);
                    }
                }
            }
        }
    }
}

pub fn scaled(values: &TensorRef, affine: &Affine) -> Result<TensorRef> {
    let dtype = affine.dtype.unwrap_or(DType::FLOAT32);
    let is_float = is_real(dtype) && !dtype.is_integer() && dtype.code() != code::BOOL && !dtype.is_encoded();
    ensure!(
        is_float && dtype.bits() <= 32,
        Unsupported,
        "dtype is {dtype}; scaled values round through float32 or a narrower float, and can then be converted"
    );
    scaled_and_rounded(values, affine, dtype, Cast::new(DType::FLOAT32, dtype, false, Isa::current())?)
}

/// `round` makes `dtype` of float32.
pub(super) fn scaled_and_rounded(values: &TensorRef, affine: &Affine, dtype: DType, round: Cast) -> Result<TensorRef> {
    let (shape, isa) = (values.desc().shape(), Isa::current());
    let block = full_block(affine.block.as_deref().unwrap_or_default(), shape)?;
    let scaling = if affine.divide { Operation::Divide } else { Operation::Multiply };
    let given = [
        ("zero_point", Operation::Subtract, &affine.zero_point),
        ("scale", scaling, &affine.scale),
        ("offset", Operation::Add, &affine.offset),
    ];

    let (mut operands, mut steps) = (vec![readable("values", values)?], Vec::new());
    let order = stored_order(&Region::of(&operands[0]));
    for (name, operation, tensor) in given {
        let Some(tensor) = tensor else { continue };
        check_shape(name, tensor.desc().shape(), shape, &block)?;
        let tensor = readable(name, tensor)?;
        steps.push((isa.arithmetic(operation), Operand::of_blocks(&tensor, &order, shape, &block)?));
        operands.push(tensor);
    }
    let size = dtype.whole_bytes();
    let only_scales = affine.zero_point.is_none() && affine.offset.is_none();
    let run = steps.iter().fold(PANEL, |run, (_, operand)| run.min(operand.shared_run()));
    let tables =
        (dtype == DType::BFLOAT16).then(|| CodeTables::new(operands[0].desc().element(), only_scales, run, isa));
    let formula = Scaled {
        tables: tables.transpose()?.flatten(),
        values: Operand::new(&operands[0], &order, DType::FLOAT32)?,
        steps,
        round,
        moves: isa.mover(size, false),
        size,
    };
    let steps = 1 + operands.iter().map(|operand| operand.steps()).sum::<usize>();
    Tensor::from_formula(dense_in(&order, dtype.into(), shape)?, formula, &operands, steps)
}

fn is_real(dtype: DType) -> bool {
    dtype.is_numeric() && !dtype.is_complex()
}

pub(super) fn readable(name: &str, tensor: &TensorRef) -> Result<TensorRef> {
    let dtype = tensor.logical_dtype();
    let hint = if dtype.lanes() > 1 { ", such as a view of its lanes" } else { "" };
    ensure!(is_real(dtype), Unsupported, "the dtype of {name} is {dtype}; scaling needs real numbers{hint}");
    tensor.to_host().map_err(|error| error.context(name))
}

fn full_block(given: &[i64], shape: &[i64]) -> Result<Dims> {
    ensure!(
        given.len() <= shape.len() && given.iter().all(|&side| side > 0),
        InvalidArgument,
        "block is {given:?}; values of shape {shape:?} take at most {} positive extents",
        shape.len()
    );
    Ok(std::iter::repeat_n(1, shape.len() - given.len()).chain(given.iter().copied()).collect())
}

fn check_shape(name: &str, given: &[i64], shape: &[i64], block: &[i64]) -> Result<()> {
    let due: Dims = shape.iter().zip(block).map(|(&len, &side)| (len as u64).div_ceil(side as u64) as i64).collect();
    let wanted = due.iter().rev().chain(std::iter::repeat(&1));
    ensure!(
        given.iter().rev().zip(wanted).all(|(given, wanted)| given == wanted || *given == 1),
        InvalidArgument,
        "{name} has shape {given:?}, but values of shape {shape:?} in blocks of {block:?} need {due:?}, \
         or a shape that broadcasts to it"
    );
    Ok(())
}
