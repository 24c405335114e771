//! `(value - zero_point) * scale + offset`, with each step rounded to float32 and the result to a dtype, as torch does it.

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

/// The elements that are computed at a time, so that all steps run in the first cache.
const PANEL: usize = 4096;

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
        if block.rows == 0 || block.cols == 0 {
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
        let room = (width * height).next_multiple_of(16);
        let mut buffer = Box::<[u64]>::new_uninit_slice(2 * room + 8);
        let panel = buffer.as_mut_ptr().cast::<u8>();
        let panel = panel.wrapping_add(panel.align_offset(64));
        let (factors, spare) = (panel.wrapping_add(4 * room), panel.wrapping_add(8 * room));

        for row in (0..block.rows).step_by(height) {
            for col in (0..block.cols).step_by(width) {
                let (rows, cols) = (height.min(block.rows - row), width.min(block.cols - col));
                let part = Block { out: panel, stride: 4 * cols as isize, ..block.part((row, col), (rows, cols), 0) };
                let mut to = out;
                to.start = out.at(row, col);
                // SAFETY: the part lies in every operand, each buffer holds it, and `to` is its place in `out`.
                unsafe {
                    self.values.read(part, spare);
                    self.steps.iter().for_each(|(kernel, operand)| operand.apply(*kernel, part, [factors, spare]));
                    if self.round.is_identity() {
                        (self.moves)(out_of(&part).grid(4), to, rows, cols);
                    } else if !turned && cols >= 32 {
                        self.round.run(out_of(&part), to.rows(), rows, cols);
                    } else {
                        let rounded = Rows { start: spare, stride: (cols * self.size) as isize };
                        self.round.run(out_of(&part), rounded, 1, rows * cols);
                        (self.moves)(rounded.grid(self.size), to, rows, cols);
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
    let formula = Scaled {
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
