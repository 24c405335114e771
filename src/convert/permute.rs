//! A copy that transposes, a cell at a time. A kernel moves plain elements straight to their places. To be unpacked or
//! computed, or to be cast, packed or streamed, a cell passes through a buffer.

use super::cell::{self, Cell, FROM, Span, Spans, TO};
use super::index_map::{Cursor, IndexMap, Pos};
use super::mover::{Mover, Scratch};
use super::options::Rounding;
use super::region::Region;
use super::store::Store;
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::shuffles::{READ_AHEAD, ShuffleKernel, Tables};
use crate::tensor::TensorRef;
use smallvec::SmallVec;
use std::ptr;

const TASK_BYTES: usize = 64 << 10;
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

pub struct Permute {
    stores: [(Store, TensorRef); 2],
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
    stages: [Option<Box<Stage>>; 2],
}

impl Permute {
    /// `None` unless the copy transposes strided regions, and a walk would be slower. It also gives what it leaves out.
    pub fn new(to: &Region, from: &Region, rounding: Rounding) -> Result<Option<(Self, Vec<[IndexMap; 2]>)>> {
        let (source, result, mut rests) = (from.store(), to.store(), Vec::new());
        if source.tiling.is_some() || result.tiling.is_some() || to.map().count() < LEAST_ELEMENTS {
            return Ok(None);
        }
        let buffer = Store::plain(ptr::null_mut(), source.element.dtype());
        let size = buffer.element.dtype().whole_bytes();
        let Some(mut cell) = Cell::of([to.map(), from.map()], size, result.streams, &mut rests) else {
            return Ok(None);
        };

        let keeps_bits = result.element == buffer.element;
        let streams = keeps_bits && result.streams && can_stream(&cell, result, size);
        let stages_source = source.element.is_packed() || source.lazy.is_some();
        let stages_result = !keeps_bits || streams != result.streams;
        if (stages_source || stages_result) && cell.is_matrix() {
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
            from.end_without_gaps().map_or(isize::MIN, |end| end - cell.last_column() - (READ_AHEAD / size) as isize)
        };
        let permute = Self {
            stores: [to, from].map(|region| (*region.store(), region.tensor().clone())),
            origin: cell.origin,
            cells_per_task: TASK_BYTES.div_ceil(cell_bytes),
            kernels: Isa::current().shufflers(cell.run * size, &tables, streams),
            outer: cell.outer,
            buffer,
            cell_bytes,
            tables,
            safe_below,
            stages,
        };
        Ok(Some((permute, rests)))
    }

    /// About how many bytes it reads and writes.
    pub fn traffic(&self) -> usize {
        2 * self.cell_bytes * cell::count(&self.outer)
    }

    pub fn tasks(&self) -> usize {
        cell::count(&self.outer).div_ceil(self.cells_per_task)
    }

    pub fn panel_bytes(&self) -> usize {
        2 * self.buffer_bytes() + READ_AHEAD
    }

    fn buffer_bytes(&self) -> usize {
        self.cell_bytes.next_multiple_of(64)
    }

    /// # Safety
    /// As for a job's task.
    pub unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool {
        let (first, mut at) = (task * self.cells_per_task, self.origin);
        let (mut index, mut rest) = (SmallVec::<[usize; 8]>::new(), first);
        for span in &self.outer {
            at = [TO, FROM].map(|side| at[side] + (rest % span.len) as isize * span.steps[side]);
            index.push(rest % span.len);
            rest /= span.len;
        }
        let mut fits = true;
        for _ in first..cell::count(&self.outer).min(first + self.cells_per_task) {
            // SAFETY: each cell lies in both regions, and belongs to one task.
            fits &= unsafe { self.move_cell(at, scratch) };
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

    unsafe fn move_cell(&self, at: [isize; 2], scratch: &Scratch) -> bool {
        let size = self.buffer.element.dtype().whole_bytes() as isize;
        let start = |side: usize| match self.stages[side] {
            Some(_) => scratch.panel().wrapping_add(side * self.buffer_bytes()),
            None => self.stores[side].0.base.wrapping_offset(at[side] * size),
        };
        let pass = |side: usize| {
            let buffer = Store { base: start(side), ..self.buffer };
            // SAFETY: the cell lies in the store, and the buffer holds one.
            self.stages[side]
                .as_ref()
                .is_none_or(|stage| unsafe { stage.run(side, &self.stores[side].0, at[side], &buffer, scratch) })
        };
        pass(FROM);
        // SAFETY: the tables describe one cell, and a kernel that reads ahead has room to.
        unsafe { self.kernels[usize::from(at[FROM] >= self.safe_below)](start(FROM), start(TO), &self.tables) };
        pass(TO)
    }
}

fn can_stream(cell: &Cell, result: &Store, size: usize) -> bool {
    let starts = cell.outer.iter().fold(cell.origin[TO], |bits, span| bits | span.steps[TO]) as usize * size;
    let alignment = cell.tables(size).stream_alignment(cell.run * size);
    alignment.is_some_and(|alignment| (result.base.addr() | starts).is_multiple_of(alignment))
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
