//! Fills the layouts that are a matrix, one panel at a time.
//!
//! A weight is contiguous along its taps and channels, and a tile along its outputs. A panel holds some
//! channels and taps of 32 outputs, transposed and cast, in the source's order: `[channel][tap][output]`.
//! So the source is read in long runs, and each tap's rows then go to their tile together.

use super::WeightOptions;
use super::geometry::Geometry;
use super::matrix::Matrix;
use crate::convert::{Axis, Cursor, Ends, IndexMap, Job, Mover, Pos, Region, Scheduler, Scratch, Store};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Tile;
use std::ops::Range;
use std::ptr;

/// A panel is one tile wide.
const WIDTH: usize = Tile::MAX_SIDE;
const MAX_PANEL_BYTES: usize = 128 << 10;

struct Panels {
    weight: Store,
    /// `[groups, outputs, channels, planes, tap lines, taps]`. Kernel rows that adjoin in memory are one line.
    filters: IndexMap,
    result: Store,
    /// The result's first element, and its steps.
    corner: Cursor,
    geometry: Geometry,
    matrix: Matrix,
    mirror: bool,
    dtype: DType,
    load: Mover,
    store: Mover,
    panel_channels: usize,
    panel_taps: usize,
    /// Panels along the channels, the tap lines of all planes, a line, and the outputs.
    counts: [usize; 4],
    traffic: usize,
}

/// What one panel covers.
struct Panel {
    channels: Range<usize>,
    line: usize,
    taps: Range<usize>,
    outputs: Range<usize>,
    col: usize,
}

/// `filters` is [`Geometry::filters`] of `weight`, and `result` has the matrix's shape.
pub fn schedule(
    scheduler: &mut Scheduler,
    weight: &Region,
    mut filters: IndexMap,
    result: &Region,
    geometry: &Geometry,
    matrix: Matrix,
    options: &WeightOptions,
) -> Result<()> {
    while let [.., rows, cols] = filters.axes[3..]
        && (cols.len == 1 || rows.len == 1 || rows.step == cols.step * cols.len)
    {
        filters.axes.truncate(filters.axes.len() - 2);
        filters.axes.push(Axis { len: rows.len * cols.len, step: if cols.len == 1 { rows.step } else { cols.step } });
    }
    while filters.axes.len() < 6 {
        filters = filters.repeat(3, 1);
    }
    let dtype = result.store().element.dtype().decoded();
    let panel = Store::plain(ptr::null_mut(), dtype);
    let (lines, taps) = (filters.axes[3].len * filters.axes[4].len, filters.axes[5].len);
    let [.., down, across] = result.map().axes[..] else { unreachable!("the result is a matrix") };

    let max_rows = MAX_PANEL_BYTES / (WIDTH * dtype.whole_bytes());
    let panel_channels = (512 / taps).next_multiple_of(32).max(32).min(1 << (max_rows / taps).max(8).ilog2());
    let panel_taps = taps.min(max_rows / panel_channels);
    let strips = geometry.outputs.len().div_ceil(matrix.run_outputs) * matrix.run_outputs.div_ceil(WIDTH);

    let traffic = geometry.outputs.len()
        * (geometry.group_channels * geometry.repeats).max(WIDTH)
        * lines
        * taps
        * 2
        * dtype.whole_bytes();
    let job = Panels {
        load: Mover::new(weight.store(), &panel, options.rounding)?,
        store: Mover::new(&panel, result.store(), options.rounding)?,
        counts: [geometry.channels().div_ceil(panel_channels), lines, taps.div_ceil(panel_taps), strips],
        weight: *weight.store(),
        result: *result.store(),
        corner: Cursor { at: result.map().origin, down: down.step, across: across.step },
        mirror: options.mirrors(),
        filters,
        geometry: geometry.clone(),
        matrix,
        dtype,
        panel_channels,
        panel_taps,
        traffic,
    };
    scheduler.push(job, "panels: the result is a matrix of filters");
    Ok(())
}

fn overlap(a: Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// Part `index` of the parts of `size` that `whole` is cut into.
fn part(whole: Range<usize>, index: usize, size: usize) -> Range<usize> {
    overlap(whole.start + index * size..whole.start + (index + 1) * size, &whole)
}

impl Panels {
    /// A task's panel, or `None` if it lies off the block diagonal.
    fn panel(&self, mut task: usize) -> Option<Panel> {
        let mut index = [0; 4];
        for (index, count) in index.iter_mut().zip(self.counts).rev() {
            (*index, task) = (task % count, task / count);
        }
        let [channel_part, line, tap_part, strip] = index;
        let (Geometry { merged, group_channels, .. }, matrix) = (&self.geometry, &self.matrix);

        let strips_per_run = matrix.run_outputs.div_ceil(WIDTH);
        let (output_run, strip) = (strip / strips_per_run, strip % strips_per_run);
        let outputs = part(part(self.geometry.outputs.clone(), output_run, matrix.run_outputs), strip, WIDTH);
        let groups = Some(self.groups(&outputs)).filter(|_| !outputs.is_empty())?;
        let used = match (groups.start % merged, groups.start % merged + groups.len()) {
            (first, end) if end <= *merged => first * group_channels..end * group_channels,
            _ => 0..merged * group_channels,
        };
        let channels = overlap(part(0..usize::MAX, channel_part, self.panel_channels), &used);
        let taps = part(0..self.filters.axes[5].len, tap_part, self.panel_taps);
        (!channels.is_empty()).then_some(Panel {
            channels,
            line,
            taps,
            outputs,
            col: output_run * matrix.cols_per_run + strip * WIDTH,
        })
    }

    fn groups(&self, outputs: &Range<usize>) -> Range<usize> {
        outputs.start / self.geometry.group_outputs..outputs.end.div_ceil(self.geometry.group_outputs)
    }

    /// Moves one group's share of a panel into it.
    ///
    /// # Safety
    /// `buffer` holds [`Job::panel_bytes`], and is this thread's.
    unsafe fn load_group(&self, panel: &Panel, group: usize, [weight, buffer]: [&Store; 2], scratch: &Scratch) -> bool {
        let Geometry { merged, group_outputs, group_channels, .. } = self.geometry;
        let (first_output, first_channel) = (group * group_outputs, group % merged * group_channels);
        let outputs = overlap(first_output..first_output + group_outputs, &panel.outputs);
        let channels = overlap(first_channel..first_channel + group_channels, &panel.channels);
        if channels.is_empty() {
            return true;
        }
        let axes = &self.filters.axes;
        let (plane, line) = (panel.line / axes[4].len, panel.line % axes[4].len);
        let corner =
            [group, outputs.start - first_output, channels.start - first_channel, plane, line, panel.taps.start];
        let source = self.filters.at(corner);
        let taps = panel.taps.len();
        let start = (channels.start - panel.channels.start) * taps * WIDTH + outputs.start - panel.outputs.start;

        // Each way through the panel: its length, and its step in the source and in the panel.
        let by_channel = (channels.len(), axes[2].step, taps * WIDTH);
        let by_tap = (taps, axes[5].step, WIDTH);
        let (outer, inner) = if taps > 1 && axes[2].step == axes[5].step * taps {
            ((1, Pos::default(), 0), (channels.len() * taps, axes[5].step, WIDTH))
        } else if channels.len() < taps.min(8) || (taps >= 4 && axes[5].step.distance() == 1) {
            (by_channel, by_tap)
        } else {
            (by_tap, by_channel)
        };
        (0..outer.0).fold(true, |fits, index| {
            let from = Cursor { at: source + outer.1 * index, down: inner.1, across: axes[1].step };
            let to = Cursor::dense(start + outer.2 * index, inner.2);
            let size = (inner.0, outputs.len());
            // SAFETY: the block has only outputs at hand, so it lies in the weight, and only those of the panel.
            fits & unsafe { self.load.move_large_block((weight, &from), (buffer, &to), size, scratch) }
        })
    }
}

impl Job for Panels {
    fn tasks(&self) -> usize {
        self.counts.iter().product()
    }

    fn traffic(&self) -> usize {
        self.traffic
    }

    fn panel_bytes(&self) -> usize {
        self.panel_channels * self.panel_taps * WIDTH * self.dtype.whole_bytes()
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let Some(panel) = self.panel(task) else { return true };
        let (weight, result) = (self.weight.at(ends.source), self.result.at(ends.result));
        let (buffer, groups) = (Store::plain(scratch.panel(), self.dtype), self.groups(&panel.outputs));
        let (channels, taps) = (panel.channels.len(), panel.taps.len());
        if panel.outputs.len() < WIDTH || (groups.len() > 1 && self.geometry.merged > 1) {
            // SAFETY: no panel is larger than `panel_bytes`.
            unsafe { buffer.base.write_bytes(0, channels * taps * WIDTH * self.dtype.whole_bytes()) };
        }
        // SAFETY: the buffer is the scratch's panel.
        let fits = groups
            .fold(true, |fits, group| fits & unsafe { self.load_group(&panel, group, [&weight, &buffer], scratch) });

        let ([kernel_rows, kernel_cols], line) = (self.geometry.kernel_2d(), self.filters.axes[5].len);
        // Tiles are padded to the panel's width, and block floats are written in whole blocks.
        let width = WIDTH.min(self.matrix.cols - panel.col);
        // Where values repeat there is one channel, whose row is read again and again.
        let next_channel = if self.geometry.repeats > 1 { 0 } else { taps * WIDTH };
        for (index, tap) in panel.taps.enumerate() {
            let tap = panel.line * line + tap;
            let tap = if self.mirror { kernel_rows * kernel_cols - 1 - tap } else { tap };
            let mut from = Cursor::dense(index * WIDTH, next_channel);
            for rows in self.matrix.rows_of(&self.geometry, tap, &panel.channels) {
                let (to, size) = (self.corner.moved(rows.start, panel.col), (rows.len(), width));
                // SAFETY: the matrix gives each tap and channel rows of its own within the result.
                unsafe { self.store.move_large_block((&buffer, &from), (&result, &to), size, scratch) };
                from = from.moved(rows.len(), 0);
            }
        }
        fits
    }
}
