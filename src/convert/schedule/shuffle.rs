//! A copy that transposes, a cell at a time. A kernel moves plain elements straight to their places. To be unpacked or
//! computed, or to be cast, packed or streamed, a cell passes through a buffer.

use super::cell::{self, Cell, FROM, Span, Spans, TO};
use super::jobs::{Ends, Job};
use crate::convert::memory::{Cursor, IndexMap, Mover, Pos, Region, Scratch, Store};
use crate::convert::options::Rounding;
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::shuffles::{READ_AHEAD, ShuffleKernel, Tables};
use crate::layout::MAX_RANK;
use smallvec::SmallVec;
use std::ptr;

const TASK_BYTES: usize = 32 << 10;
/// Below this, building tables costs more than it saves.
const LEAST_ELEMENTS: usize = 2048;

/// A cell's way between a store and a buffer.
struct Stage {
    mover: Mover,
    run: usize,
    /// The runs that lie evenly apart in the store, and where each such set starts.
    lines: Span,
    offsets: Vec<isize>,
}

pub struct Shuffle {
    stores: [Store; 2],
    /// What the result's address must be a multiple of.
    pub alignment: usize,
    origin: [isize; 2],
    outer: Spans,
    cells_per_task: usize,
    /// The source's elements in whole bytes, and one cell of them.
    buffer: Store,
    cell_bytes: usize,
    tables: Tables,
    kernels: [ShuffleKernel; 2],
    /// From this offset of the source on, reading ahead could leave it.
    safe_below: isize,
    /// If not 0, such a cell lies within this many bytes, which are first copied to where there is room to read ahead.
    last_bytes: usize,
    stages: [Option<Box<Stage>>; 2],
}

impl Shuffle {
    /// `None` unless the copy transposes strided regions, and a walk would be slower. What it leaves out goes to `rests`.
    pub fn new(
        from: &Region,
        to: &Region,
        is_lazy: bool,
        may_align: bool,
        rounding: Rounding,
        rests: &mut Vec<[IndexMap; 2]>,
    ) -> Result<Option<Self>> {
        let (source, result) = (from.store(), to.store());
        if source.tiling.is_some() || result.tiling.is_some() || to.map().count() < LEAST_ELEMENTS {
            return Ok(None);
        }
        let buffer = Store::plain(ptr::null_mut(), source.element.dtype());
        let size = buffer.element.dtype().whole_bytes();
        let Some(mut cell) = Cell::of([to.map(), from.map()], size, result.streams, rests) else {
            return Ok(None);
        };

        let keeps_bits = result.element == buffer.element;
        let alignment = (keeps_bits && result.streams && may_align).then(|| stream_alignment(&cell, size)).flatten();
        let streams = alignment.is_some();
        let stages_source = source.element.is_packed() || is_lazy;
        let stages_result = !keeps_bits || streams != result.streams;
        if (stages_source || stages_result) && cell.is_matrix(size) {
            return Ok(None);
        }
        let mut stage = |side: usize, from: &Store, to: &Store| {
            let (run, lines, offsets) = cell.stage(side);
            Mover::new(from, to, rounding).map(|mover| Box::new(Stage { mover, run, lines, offsets }))
        };
        let stages = [
            stages_result.then(|| stage(TO, &buffer, result)).transpose()?,
            stages_source.then(|| stage(FROM, source, &buffer)).transpose()?,
        ];

        let (tables, cell_bytes) = (cell.tables(size), cell.count() * size);
        let safe_below = if stages_source || tables.rows.len() * cell.run * size >= READ_AHEAD {
            isize::MAX
        } else {
            from.end_without_gaps.map_or(isize::MIN, |end| end - cell.last_column() - (READ_AHEAD / size) as isize)
        };
        let span = cell.last_column() as usize * size + tables.rows.len() * cell.run * size;
        let ascends = || tables.cols.iter().chain(tables.planes.iter().map(|plane| &plane[FROM])).all(|&at| at >= 0);
        let is_compact = from.end_without_gaps.is_some() && !stages_source && span <= 2 * cell_bytes && ascends();
        Ok(Some(Self {
            last_bytes: if is_compact { span } else { 0 },
            stores: [*result, *source],
            alignment: alignment.unwrap_or(1),
            origin: cell.origin,
            cells_per_task: TASK_BYTES.div_ceil(cell_bytes),
            kernels: Isa::current().shufflers(cell.run * size, &tables, streams),
            outer: cell.outer,
            buffer,
            cell_bytes,
            tables,
            safe_below,
            stages,
        }))
    }

    fn buffer_bytes(&self) -> usize {
        self.cell_bytes.next_multiple_of(64)
    }

    unsafe fn move_cell(&self, stores: &[Store; 2], at: [isize; 2], scratch: &Scratch) -> bool {
        let size = self.buffer.element.dtype().whole_bytes() as isize;
        let start = |side: usize| match self.stages[side] {
            Some(_) => scratch.panel().wrapping_add(side * self.buffer_bytes()),
            None => stores[side].base.wrapping_offset(at[side] * size),
        };
        let pass = |side: usize| {
            let buffer = Store { base: start(side), ..self.buffer };
            // SAFETY: the cell lies in the store, and the buffer holds one.
            self.stages[side]
                .as_ref()
                .is_none_or(|stage| unsafe { stage.run(side, &stores[side], at[side], &buffer, scratch) })
        };
        pass(FROM);
        let (mut from, mut has_room) = (start(FROM), at[FROM] < self.safe_below);
        if !has_room && self.last_bytes > 0 {
            let copy = scratch.panel().wrapping_add(self.buffer_bytes());
            // SAFETY: the source has no gaps between the cell's elements, and the panel holds two cells after the result's.
            unsafe { copy.copy_from_nonoverlapping(from, self.last_bytes) };
            (from, has_room) = (copy, true);
        }
        // SAFETY: the tables describe one cell, and a kernel that reads ahead has room to.
        unsafe { self.kernels[usize::from(!has_room)](from, start(TO), &self.tables) };
        pass(TO)
    }
}

impl Job for Shuffle {
    fn tasks(&self) -> usize {
        cell::count(&self.outer).div_ceil(self.cells_per_task)
    }

    fn traffic(&self) -> usize {
        2 * self.cell_bytes * cell::count(&self.outer)
    }

    fn panel_bytes(&self) -> usize {
        self.buffer_bytes() + self.buffer_bytes().max(self.last_bytes) + READ_AHEAD
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let (first, mut at) = (task * self.cells_per_task, self.origin);
        let (mut index, mut rest) = (SmallVec::<[usize; MAX_RANK]>::new(), first);
        for span in &self.outer {
            at = [TO, FROM].map(|side| at[side] + (rest % span.len) as isize * span.steps[side]);
            index.push(rest % span.len);
            rest /= span.len;
        }
        let (stores, mut fits) = ([self.stores[TO].at(ends.result), self.stores[FROM].at(ends.source)], true);
        for _ in first..cell::count(&self.outer).min(first + self.cells_per_task) {
            // SAFETY: each cell lies in both regions, and belongs to one task.
            fits &= unsafe { self.move_cell(&stores, at, scratch) };
            for (index, span) in index.iter_mut().zip(&self.outer) {
                let next = if *index + 1 < span.len { *index + 1 } else { 0 };
                at = [TO, FROM].map(|side| at[side] + (next as isize - *index as isize) * span.steps[side]);
                *index = next;
                if next > 0 {
                    break;
                }
            }
        }
        fits
    }
}

/// The alignment of a result at which every cell can be streamed, if there is one.
fn stream_alignment(cell: &Cell, size: usize) -> Option<usize> {
    let starts = cell.outer.iter().fold(cell.origin[TO], |bits, span| bits | span.steps[TO]) as usize * size;
    cell.tables(size).stream_alignment(cell.run * size).filter(|&alignment| starts.is_multiple_of(alignment))
}

impl Stage {
    /// Returns false if a value did not fit its integer dtype.
    unsafe fn run(&self, side: usize, store: &Store, cell: isize, buffer: &Store, scratch: &Scratch) -> bool {
        let (run, lines, mut fits) = (self.run, self.lines, true);
        let (cols, down) = (run.min(self.mover.capacity()), Pos::linear(lines.steps[side]));
        let rows = self.mover.capacity() / cols;
        for (index, offset) in self.offsets.iter().enumerate() {
            let held = Cursor::dense(index * lines.len * run, run);
            let stored = Cursor { at: Pos::linear(cell + offset), down, ..held };
            for (row, col) in
                (0..lines.len).step_by(rows).flat_map(|row| (0..run).step_by(cols).map(move |col| (row, col)))
            {
                let ends = [(store, &stored.moved(row, col)), (buffer, &held.moved(row, col))];
                let size = (rows.min(lines.len - row), cols.min(run - col));
                // SAFETY: these runs are a part of the cell.
                fits &= unsafe { self.mover.move_cached(ends[1 - side], ends[side], size, scratch) };
            }
        }
        fits
    }
}
