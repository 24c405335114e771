//! The fast path of scaled codes. For each run of them that shares its operands, only 16 codes are scaled and
//! rounded to bfloat16. A kernel looks the others up.

use super::buffers::{Buffers, PANEL};
use crate::convert::{Operand, out_of};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::cast::Cast;
use crate::kernels::code_tables::{CodeRuns, GROUP, TableKernel};
use crate::kernels::{Isa, Rows};
use crate::layout::Element;
use crate::tensor::Block;

#[derive(Clone, Copy)]
pub struct CodeTables {
    kernel: TableKernel,
    bits: usize,
    /// What the codes from 0 to 15 stand for.
    values: [f32; 16],
    longest_run: usize,
}

impl CodeTables {
    /// `None` if no kernel takes such codes. Operands are shared for `longest_run` positions, a power of two.
    pub fn new(codes: Element, only_scales: bool, longest_run: usize, isa: Isa) -> Result<Option<Self>> {
        let kernel = match codes.dtype() {
            DType::FLOAT8_E4M3 if only_scales => isa.look_up_e4m3,
            dtype if !dtype.is_encoded() && codes.stored_bits() == 4 => isa.look_up_nibbles,
            _ => return Ok(None),
        };
        let (mut first, mut values): ([u8; 16], _) = (std::array::from_fn(|code| code as u8), [0f32; 16]);
        let [from, to] = [first.as_mut_ptr(), values.as_mut_ptr().cast()].map(|start| Rows { start, stride: 0 });
        // SAFETY: both arrays have 16 elements.
        unsafe { Cast::new(codes.dtype(), DType::FLOAT32, false, isa)?.run(from, to, 1, 16) };
        Ok((longest_run >= GROUP).then_some(Self { kernel, bits: codes.stored_bits(), values, longest_run }))
    }

    /// Fills the block, or returns false if it must be computed value by value. `finish` scales and rounds the values
    /// of a part in the buffers' panel.
    ///
    /// # Safety
    /// As for [`Formula::compute`](crate::tensor::Formula).
    pub unsafe fn look_up(&self, codes: &Operand, block: Block, finish: impl Fn(Block, &Buffers) -> Rows) -> bool {
        let down = if block.rows > 1 { block.down } else { 0 };
        let run = 1 << (self.longest_run | block.cols | (block.at | down) as usize).trailing_zeros();
        let Some(codes) = (block.across == 1 && run >= GROUP).then(|| codes.stored_rows(block)).flatten() else {
            return false;
        };
        // A table's entries take the operands of 16 positions within its run.
        let entries = Block { across: (run / 16) as isize, cols: block.cols / run * 16, ..block };
        let width = entries.cols.min(PANEL);
        let height = entries.rows.min(PANEL / width);
        let buffers = Buffers::new(width * height);
        for row in (0..entries.rows).step_by(height) {
            for col in (0..entries.cols).step_by(width) {
                let (rows, cols) = (height.min(entries.rows - row), width.min(entries.cols - col));
                let part = entries.part((row, col), (rows, cols), 0);
                let (first, panel) = (col / 16 * run, buffers.panel.cast::<[f32; 16]>());
                // SAFETY: the panel holds the part, whose runs lie in the block.
                unsafe {
                    (0..rows * cols / 16).for_each(|table| panel.add(table).write(self.values));
                    let tables = finish(Block { out: buffers.panel, stride: 4 * cols as isize, ..part }, &buffers);
                    let codes = codes.at(row, first * self.bits / 8);
                    let runs = CodeRuns { codes, tables, rows, cols: cols / 16 * run, run };
                    if !(self.kernel)(&runs, out_of(&block).at(row, 2 * first)) {
                        return false;
                    }
                }
            }
        }
        true
    }
}
