//! Fills tiles from any number of pieces. The tiles lead: a block collects the pieces that overlap it, and is
//! then padded and written once, so a seam may run through a tile or a shared exponent.

use super::index_map::Cursor;
use super::jobs::{Job, Jobs};
use super::mover::{Mover, Scratch};
use super::options::Rounding;
use super::region::Region;
use super::store::Store;
use super::walk::{Extent, Walk};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Dims, Window};
use std::ptr;

struct Source {
    /// Its place in the result.
    window: Window,
    values: Region,
    to_result: Mover,
    to_panel: Mover,
}

pub struct Mosaic {
    sources: Vec<Source>,
    /// The hull of each run of `run` sources, so that a block need not look at all of them.
    hulls: Vec<Window>,
    run: usize,
    result: Region,
    /// Of the panel, which collects a block that has a seam.
    dtype: DType,
    from_panel: Mover,
    walk: Walk<1>,
}

impl Mosaic {
    /// The windows hold each logical element of `result`, a region of tiled matrices, once.
    pub fn schedule(
        pieces: Vec<(Window, Region)>,
        result: Region,
        padded: &[i64],
        rounding: Rounding,
        pad_value: f64,
        jobs: &mut Jobs,
    ) -> Result<()> {
        let dtype = result.store().element.dtype().decoded();
        let panel = Store::plain(ptr::null_mut(), dtype);
        let from_panel = Mover::padding(&panel, result.store(), rounding, pad_value)?;
        let source = |(window, values): (Window, Region)| {
            let to_result = Mover::padding(values.store(), result.store(), rounding, pad_value)?;
            Ok(Source { to_result, to_panel: Mover::new(values.store(), &panel, rounding)?, window, values })
        };
        let sources: Vec<Source> = pieces.into_iter().map(source).collect::<Result<_>>()?;
        let movers = sources.iter().flat_map(|source| [&source.to_result, &source.to_panel]);
        let capacity = movers.map(Mover::capacity).fold(from_panel.capacity(), usize::min);

        let run = sources.len().isqrt().max(1);
        let hull = |run: &[Source]| run.iter().fold(run[0].window.clone(), |hull, source| hull.hull(&source.window));
        let (hulls, walk) =
            (sources.chunks(run).map(hull).collect(), Walk::over_tiles([result.map()], padded, capacity));
        let bytes = from_panel.traffic(padded.iter().product::<i64>() as usize);
        jobs.push(Self { sources, hulls, run, result, dtype, from_panel, walk }, bytes);
        Ok(())
    }

    /// The sources that have some of a block, with what they have.
    fn overlapping(&self, block: &Window) -> impl Iterator<Item = (&Source, Window)> {
        let runs = self.sources.chunks(self.run).zip(&self.hulls).filter(|(_, hull)| hull.overlap(block).is_some());
        runs.flat_map(|(run, _)| run).filter_map(|source| Some((source, source.window.overlap(block)?)))
    }

    /// # Safety
    /// The block is one of the walk's, and `scratch` has the job's panel.
    unsafe fn fill(&self, corner: &[usize], dst: &Cursor, extent: Extent, scratch: &Scratch) -> bool {
        let (row, col) = (corner.len() - 2, corner.len() - 1);
        let mut block =
            Window { start: corner.iter().map(|&at| at as i64).collect(), shape: Dims::from_elem(1, corner.len()) };
        (block.shape[row], block.shape[col]) = (extent.rows as i64, extent.cols as i64);
        let (to, panel) = ((self.result.store(), dst), Store::plain(scratch.panel(), self.dtype));
        let collected = Cursor::dense(0, extent.cols);

        let mut fits = true;
        for (source, shared) in self.overlapping(&block) {
            let map = source.values.map();
            let at = map.at(shared.seen_from(&source.window).start.iter().map(|&at| at as usize));
            let from = (source.values.store(), &Cursor { at, down: map.axes[row].step, across: map.axes[col].step });
            if shared.shape == block.shape {
                // SAFETY: the source has the whole block.
                return unsafe { source.to_result.move_block(from, to, extent, scratch) };
            }
            let Window { start, shape } = shared.seen_from(&block);
            let place = collected.moved(start[row] as usize, start[col] as usize);
            let part = Extent::unpadded(shape[row] as usize, shape[col] as usize);
            // SAFETY: the part lies in the source and in the block, which the panel holds.
            fits &= unsafe { source.to_panel.move_block(from, (&panel, &place), part, scratch) };
        }
        // SAFETY: the sources have filled the panel with the block's logical elements.
        fits & unsafe { self.from_panel.move_block((&panel, &collected), to, extent, scratch) }
    }
}

impl Job for Mosaic {
    fn tasks(&self) -> usize {
        self.walk.tasks()
    }

    fn panel_bytes(&self) -> usize {
        self.from_panel.capacity() * self.dtype.whole_bytes()
    }

    unsafe fn run(&self, task: usize, scratch: &Scratch) -> bool {
        let mut fits = true;
        self.walk.for_each_block_at(task, |corner, [dst], extent| {
            // SAFETY: the walk gives each block to one task.
            fits &= unsafe { self.fill(corner, dst, extent, scratch) };
        });
        fits
    }
}
