//! Fills the layouts that are a matrix, one panel at a time.
//!
//! A weight is contiguous along its taps and channels, and a tile along its outputs. A panel holds some
//! channels and taps of 32 outputs, transposed and cast, in the source's order: `[channel][tap][output]`.
//! So the source is read in long runs, and each tap's rows then go to their tile together. Block floats are
//! packed in that order too, straight from the source where it has whole faces.

use super::WeightOptions;
use super::geometry::Geometry;
use super::matrix::Matrix;
use super::tile_rows::{PanelRows, TileRows};
use crate::convert::{Axis, Cursor, Ends, IndexMap, Job, Mover, Pos, Region, Scheduler, Scratch, Store};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{FACE, Tile};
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
    /// Takes the place of `store` for the usual results. That then only packs a panel of block floats.
    tile_rows: Option<TileRows>,
    /// From the weight into a panel of block floats.
    pack: Option<Mover>,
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

/// The part of a panel that one group fills: blocks along the inner way and the outputs, one for each outer step.
struct Share {
    source: Pos,
    row: usize,
    cols: Range<usize>,
    outer: Way,
    inner: Way,
}

/// A way down a panel: its length, its step in the source, and its step in the panel's rows.
#[derive(Clone, Copy)]
struct Way {
    len: usize,
    in_source: Pos,
    in_panel: usize,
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
    let panel_channels = panel_channels.min(geometry.channels());
    let panel_taps = if taps * panel_channels <= max_rows { taps } else { 1 << (max_rows / panel_channels).ilog2() };
    let strips = geometry.outputs.len().div_ceil(matrix.run_outputs) * matrix.run_outputs.div_ceil(WIDTH);

    let traffic = geometry.outputs.len()
        * (geometry.group_channels * geometry.repeats).max(WIDTH)
        * lines
        * taps
        * 2
        * dtype.whole_bytes();
    let tile_rows = options.layout.is_tiled().then(|| TileRows::new(result.store(), matrix.cols)).flatten();
    let packs = tile_rows.is_some_and(|rows| rows.is_encoded);
    let job = Panels {
        tile_rows,
        pack: packs.then(|| Mover::new(weight.store(), result.store(), options.rounding)).transpose()?,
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

    /// One group's share of a panel, if it has any.
    fn share(&self, panel: &Panel, group: usize) -> Option<Share> {
        let Geometry { merged, group_outputs, group_channels, .. } = self.geometry;
        let (first_output, first_channel) = (group * group_outputs, group % merged * group_channels);
        let outputs = overlap(first_output..first_output + group_outputs, &panel.outputs);
        let channels = overlap(first_channel..first_channel + group_channels, &panel.channels);
        let axes = &self.filters.axes[..];
        let (plane, line) = (panel.line / axes[4].len, panel.line % axes[4].len);
        let (taps, channel) = (panel.taps.len(), (!channels.is_empty()).then(|| channels.start - first_channel)?);

        let by_channel = Way { len: channels.len(), in_source: axes[2].step, in_panel: taps };
        let by_tap = Way { len: taps, in_source: axes[5].step, in_panel: 1 };
        let (outer, inner) = if taps > 1 && axes[2].step == axes[5].step * taps {
            (Way { len: 1, ..by_channel }, Way { len: channels.len() * taps, ..by_tap })
        } else if channels.len() < taps.min(8) || (taps >= 4 && axes[5].step.distance() == 1) {
            (by_channel, by_tap)
        } else {
            (by_tap, by_channel)
        };
        Some(Share {
            source: self.filters.at([group, outputs.start - first_output, channel, plane, line, panel.taps.start]),
            row: (channels.start - panel.channels.start) * taps,
            cols: outputs.start - panel.outputs.start..outputs.end - panel.outputs.start,
            outer,
            inner,
        })
    }

    /// Moves a share into the panel, whose first element and steps are `corner`.
    ///
    /// # Safety
    /// The mover is for these stores, and the panel's is this thread's.
    unsafe fn load(
        &self,
        share: &Share,
        mover: &Mover,
        stores: [&Store; 2],
        corner: Cursor,
        scratch: &Scratch,
    ) -> bool {
        let (Share { outer, inner, cols, .. }, across) = (share, self.filters.axes[1].step);
        (0..outer.len).fold(true, |fits, index| {
            let from = Cursor { at: share.source + outer.in_source * index, down: inner.in_source, across };
            let to = corner.moved(share.row + outer.in_panel * index, cols.start);
            let (to, size) = (Cursor { down: corner.down * inner.in_panel, ..to }, (inner.len, cols.len()));
            // SAFETY: the block has only outputs at hand, so it lies in the weight, and only those of the panel.
            fits & unsafe { mover.move_large_block((stores[0], &from), (stores[1], &to), size, scratch) }
        })
    }

    /// Fills `values`, or else `packed` if the rows of the result's tiles are copied from that.
    ///
    /// # Safety
    /// Both have room for a panel, and are this thread's.
    unsafe fn fill(&self, panel: &Panel, [weight, values, packed]: [&Store; 3], scratch: &Scratch) -> bool {
        let (groups, rows) = (self.groups(&panel.outputs), panel.channels.len() * panel.taps.len());
        let (plain, tiled) = (Cursor::dense(0, WIDTH), Cursor { at: Pos::default(), down: Pos::ROW, across: Pos::COL });
        let has_gaps = panel.outputs.len() < WIDTH || (groups.len() > 1 && self.geometry.merged > 1);
        // SAFETY: no panel has more rows than its room.
        unsafe {
            if let Some(pack) = self.pack.as_ref().filter(|_| !has_gaps && groups.len() == 1)
                && let Some(share) = self.share(panel, groups.start)
                && share.inner.in_panel == 1
                && share.inner.len.is_multiple_of(FACE)
            {
                return self.load(&share, pack, [weight, packed], tiled, scratch);
            }
            if has_gaps {
                values.base.write_bytes(0, rows * WIDTH * self.dtype.whole_bytes());
            }
            let shares = groups.filter_map(|group| self.share(panel, group));
            let fits =
                shares.fold(true, |fits, share| fits & self.load(&share, &self.load, [weight, values], plain, scratch));
            if self.pack.is_some() {
                self.store.move_large_block((values, &plain), (packed, &tiled), (rows, WIDTH), scratch);
            }
            fits
        }
    }

    fn value_bytes(&self) -> usize {
        self.panel_channels * self.panel_taps * WIDTH * self.dtype.whole_bytes()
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
        let tile_bytes = self.tile_rows.filter(|rows| rows.is_encoded).map_or(0, |rows| rows.tile_bytes);
        self.value_bytes() + (self.panel_channels * self.panel_taps).div_ceil(Tile::MAX_SIDE) * tile_bytes
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let Some(panel) = self.panel(task) else { return true };
        let (weight, result) = (self.weight.at(ends.source), self.result.at(ends.result));
        let values = Store::plain(scratch.panel(), self.dtype);
        let packed = Store { base: values.base.wrapping_add(self.value_bytes()), ..self.result.one_tile_wide() };
        // SAFETY: the two are the scratch's panel.
        let fits = unsafe { self.fill(&panel, [&weight, &values, &packed], scratch) };

        let ([kernel_rows, kernel_cols], taps) = (self.geometry.kernel_2d(), panel.taps.len());
        let first = panel.line * self.filters.axes[5].len + panel.taps.start;
        let first = if self.mirror { kernel_rows * kernel_cols - first - taps } else { first };
        // Tiles are padded to the panel's width, and block floats are written in whole blocks.
        let width = WIDTH.min(self.matrix.cols - panel.col);
        // Where values repeat there is one channel, whose row is read again and again.
        let step = if self.geometry.repeats > 1 { 0 } else { taps };
        let filled = if self.pack.is_some() { packed.base } else { values.base };
        for (index, tap) in self.matrix.taps(&self.geometry, first).take(taps).enumerate() {
            let mut from = PanelRows { panel: filled, first: if self.mirror { taps - 1 - index } else { index }, step };
            for rows in self.matrix.rows_of(tap, &panel.channels, self.geometry.repeats) {
                let count = rows.len();
                // SAFETY: the matrix gives each tap and channel rows of its own within the result.
                unsafe {
                    if let Some(tile_rows) = &self.tile_rows {
                        tile_rows.copy(from, result.base, rows, panel.col);
                    } else {
                        let from = Cursor::dense(from.first * WIDTH, step * WIDTH);
                        let to = self.corner.moved(rows.start, panel.col);
                        self.store.move_large_block((&values, &from), (&result, &to), (count, width), scratch);
                    }
                }
                from.first += count * step;
            }
        }
        fits
    }
}
