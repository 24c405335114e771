//! Where each tap, input channel and output channel lands in the layouts that are a matrix.

use super::geometry::{Geometry, round_up};
use super::{WeightLayout, WeightOptions};
use crate::error::{Result, ensure};
use std::iter;
use std::ops::Range;

/// `block_sharded`, of which `matrix` and `row_padded` are the cases with one run and other padding,
/// and `conv3d` is the case with no padding.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub rows: usize,
    pub cols: usize,
    /// Input channels come in runs of this many, whose rows are adjacent for each tap.
    run_channels: usize,
    /// Output channels come in runs of this many, whose columns are adjacent.
    pub run_outputs: usize,
    pub cols_per_run: usize,
    rows_per_run: usize,
    rows_per_kernel_row: usize,
}

/// A tap's first row within each run, and the first of the folded channels that are its own.
#[derive(Clone, Copy)]
pub struct Tap {
    row: usize,
    first_channel: usize,
}

impl Matrix {
    pub fn tiled(geometry: &Geometry, options: &WeightOptions) -> Result<Self> {
        let WeightOptions { in_splits, out_splits, block_h, block_w, .. } = *options;
        let (channels, outputs) = (geometry.padded_channels, geometry.padded_outputs);
        ensure!(
            channels.is_multiple_of(in_splits),
            InvalidArgument,
            "in_splits is {in_splits}; it must divide the {channels} input channels"
        );
        ensure!(
            outputs.is_multiple_of(out_splits),
            InvalidArgument,
            "out_splits is {out_splits}; it must divide the {outputs} output channels"
        );
        let (run_channels, run_outputs) = (channels / in_splits, outputs / out_splits);
        let [kernel_rows, kernel_cols] = [0, 1].map(|axis| geometry.kernel_2d()[axis].div_ceil(geometry.fold[axis]));

        let filled = round_up(kernel_cols.checked_mul(run_channels), 1)?;
        let rows_per_kernel_row = match options.layout {
            WeightLayout::RowPadded => {
                let least = filled.div_ceil(32);
                ensure!(
                    block_h >= least,
                    InvalidArgument,
                    "block_h is {block_h}, but a kernel row's {filled} values need at least {least} tiles"
                );
                32 * block_h
            }
            WeightLayout::BlockSharded if !options.full_inner => round_up(Some(filled), 32)?,
            _ => filled,
        };
        let rows_per_run = round_up(kernel_rows.checked_mul(rows_per_kernel_row), 32 * block_h)?;
        let cols_per_run = round_up(Some(run_outputs), 32 * block_w)?;
        let (rows, cols) =
            (round_up(rows_per_run.checked_mul(in_splits), 1)?, round_up(cols_per_run.checked_mul(out_splits), 1)?);
        Ok(Self { rows, cols, run_channels, run_outputs, cols_per_run, rows_per_run, rows_per_kernel_row })
    }

    pub fn conv3d(geometry: &Geometry, in_block: Option<usize>) -> Result<Self> {
        let ([kernel_rows, kernel_cols], channels) = (geometry.kernel_2d(), geometry.padded_channels);
        let (taps, cols) = (kernel_rows * kernel_cols, geometry.padded_outputs);
        let run_channels = in_block.unwrap_or_else(|| channels.clamp(1, if taps % 2 == 1 { 32 } else { 16 }));
        ensure!(
            channels.is_multiple_of(run_channels),
            InvalidArgument,
            "in_block is {run_channels}; it must divide the {channels} padded input channels"
        );
        Ok(Self {
            rows: round_up(taps.checked_mul(channels), 1)?,
            cols,
            run_channels,
            run_outputs: cols,
            cols_per_run: cols,
            rows_per_run: round_up(taps.checked_mul(run_channels), 1)?,
            rows_per_kernel_row: round_up(kernel_cols.checked_mul(run_channels), 1)?,
        })
    }

    /// Where each tap lands, from `first` on. A weight with few channels would notice a division for each.
    pub fn taps(&self, geometry: &Geometry, first: usize) -> impl Iterator<Item = Tap> {
        let ([_, kernel_cols], [down, across], channels) = (geometry.kernel_2d(), geometry.fold, geometry.channels());
        let (row, mut col) = (first / kernel_cols, first % kernel_cols);
        // The kernel's row and column, each as a folded one and a phase within that.
        let mut digits = [[row / down, row % down], [col / across, col % across]];
        let next =
            |[folded, phase]: [usize; 2], fold| if phase + 1 < fold { [folded, phase + 1] } else { [folded + 1, 0] };
        iter::repeat_with(move || {
            let [rows, cols] = digits;
            col = if col + 1 < kernel_cols { col + 1 } else { 0 };
            digits = if col > 0 { [rows, next(cols, across)] } else { [next(rows, down), [0, 0]] };
            Tap {
                row: rows[0] * self.rows_per_kernel_row + cols[0] * self.run_channels,
                first_channel: (rows[1] * across + cols[1]) * channels,
            }
        })
    }

    /// The rows that some merged channels of one tap fill, in order, as ranges of adjacent rows.
    #[inline(always)]
    pub fn rows_of(&self, tap: Tap, channels: &Range<usize>, repeats: usize) -> impl Iterator<Item = Range<usize>> {
        let (run, mut left) = (self.run_channels, channels.len() * repeats);
        let start = (tap.first_channel + channels.start) * repeats;
        let (mut index, mut within) = if start < run { (0, start) } else { (start / run, start % run) };
        iter::from_fn(move || {
            let (first, len) = (index * self.rows_per_run + tap.row + within, left.min(run - within));
            (index, within, left) = (index + 1, 0, left - len);
            (len > 0).then(|| first..first + len)
        })
    }
}
