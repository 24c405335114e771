//! One float32 operation in place, whose second operand may be the same for a run of columns.

use super::rows::Rows;

#[derive(Clone, Copy)]
pub enum Operation {
    Subtract,
    Multiply,
    Divide,
    Add,
}

/// The columns that share an operand: `first` at the start of a row, and then `len` at a time.
#[derive(Clone, Copy)]
pub struct Runs {
    pub first: usize,
    pub len: usize,
}

impl Runs {
    pub fn count(self, cols: usize) -> usize {
        1 + cols.saturating_sub(self.first).div_ceil(self.len)
    }
}

/// Each row of `operands` has a value for each run.
pub type RunKernel = unsafe fn(values: Rows, operands: Rows, rows: usize, cols: usize, runs: Runs);

#[inline(always)]
fn apply<const OPERATION: u8>(value: f32, operand: f32) -> f32 {
    match OPERATION {
        _ if OPERATION == Operation::Subtract as u8 => value - operand,
        _ if OPERATION == Operation::Multiply as u8 => value * operand,
        _ if OPERATION == Operation::Divide as u8 => value / operand,
        _ => value + operand,
    }
}

/// Short runs are the rule, so whole groups of 16 are spelt out: the compiler's own loop would start at 32 or 64.
#[inline(always)]
unsafe fn line<const OPERATION: u8>(values: *mut f32, len: usize, operand: impl Fn(usize) -> f32) {
    let mut at = 0;
    while at + 16 <= len {
        let mut group = values.add(at).cast::<[f32; 16]>().read();
        for (index, value) in group.iter_mut().enumerate() {
            *value = apply::<OPERATION>(*value, operand(at + index));
        }
        values.add(at).cast::<[f32; 16]>().write(group);
        at += 16;
    }
    for at in at..len {
        *values.add(at) = apply::<OPERATION>(*values.add(at), operand(at));
    }
}

/// Both buffers are aligned for float32.
#[inline(always)]
pub unsafe fn by_runs<const OPERATION: u8>(values: Rows, operands: Rows, rows: usize, cols: usize, runs: Runs) {
    for row in 0..rows {
        let (values, mut operands) = (values.row(row).cast::<f32>(), operands.row(row).cast::<f32>());
        if runs.len == 1 {
            line::<OPERATION>(values, cols, |col| *operands.add(col));
            continue;
        }
        let (mut start, mut end) = (0, runs.first);
        while start < cols {
            let operand = *operands;
            line::<OPERATION>(values.add(start), end.min(cols) - start, |_| operand);
            (start, end, operands) = (end, end.saturating_add(runs.len), operands.add(1));
        }
    }
}
