//! Packs a weight, some whole panels at a time. The engine's copies move a chunk's weights, and its sums and fields
//! follow while those are still in the cache. So the source is read once, and a lazy one is computed once.

use super::format::Format;
use super::places::Places;
use super::rotation::Rotation;
use super::sums::Sums;
use crate::convert::{Ends, IndexMap, Job, Jobs, Region, Scheduler, Scratch};
use crate::error::Result;
use crate::layout::Desc;
use std::ops::Range;

const CHUNK_BYTES: usize = 192 << 10;
/// Each is planned apart, so a very large weight gets larger ones.
const MAX_CHUNKS: usize = 256;

struct Chunk {
    /// Along the groups, and along their outputs. They adjoin in the result.
    panels: [Range<usize>; 2],
    has_padding: bool,
    moves: Jobs,
    /// The moves may point into it.
    _weights: Option<Desc>,
}

struct Packed {
    places: Places,
    format: Format,
    chunks: Vec<Chunk>,
    sums: Option<Sums>,
    rotation: Option<Rotation>,
}

/// `filters` is `weight` as `[groups, outputs, inputs, kernel…]`.
pub fn schedule(
    scheduler: &mut Scheduler,
    weight: &Region,
    filters: &IndexMap,
    places: &Places,
    format: &Format,
) -> Result<()> {
    if places.size == 0 {
        return Ok(());
    }
    let ([rows, cols], mut chunks) = (places.panels, Vec::new());
    let wanted = CHUNK_BYTES.div_ceil(places.stride.max(1)).max((rows * cols).div_ceil(MAX_CHUNKS));
    let evenly = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)));
    let (height, width) = (evenly(rows, wanted / cols), evenly(cols, wanted));
    for row in (0..rows).step_by(height) {
        for col in (0..cols).step_by(width) {
            let panels = [row..rows.min(row + height), col..cols.min(col + width)];
            chunks.push(Chunk::new(scheduler, weight, filters, places, format, panels)?);
        }
    }
    let needs_sums = (format.has_sums() || format.halves) && places.cells > 0;
    let sums = needs_sums.then(|| Sums::new(places, format)).transpose()?;
    let job = Packed { places: places.clone(), format: format.clone(), chunks, sums, rotation: Rotation::new(format) };
    scheduler.push(job, "packed: each task moves whole panels, and writes their fields");
    Ok(())
}

impl Chunk {
    fn new(
        outer: &Scheduler,
        weight: &Region,
        filters: &IndexMap,
        places: &Places,
        format: &Format,
        panels: [Range<usize>; 2],
    ) -> Result<Self> {
        let filters = (0..2).fold(filters.clone(), |filters, dim| {
            let channels = places.channels(dim, panels[dim].clone());
            filters.narrow(dim, channels.start, channels.len())
        });
        let has_padding =
            format.taps.is_some_and(|taps| taps != filters.axes[3..].iter().map(|axis| axis.len).product::<usize>())
                || filters.count() * format.dtype.whole_bytes() != panels[0].len() * panels[1].len() * places.cells;
        let (rounding, source_is_lazy) = (outer.rounding, outer.source_is_lazy);
        let mut scheduler = Scheduler { rounding, source_is_lazy, is_unaligned: true, ..Default::default() };
        let shape = Vec::from_iter(filters.axes.iter().map(|axis| axis.len as i64));
        let weights = (filters.count() > 0).then(|| places.weights(format, &shape)).transpose()?;
        if let Some(weights) = &weights {
            scheduler.copy(weight.remapped(filters), Region::new(weights))?;
        }
        Ok(Self { panels, has_padding, moves: scheduler.jobs, _weights: weights })
    }
}

impl Packed {
    /// Writes what a panel's fields hold without their vectors.
    unsafe fn write_fields(&self, panel: [usize; 2], sums: &[i32], result: *mut u8) {
        let [groups, outputs] = self.places.lanes;
        for (entries, field) in self.places.fields.iter().zip(&self.format.fields) {
            let (runs, len) = if entries.adjoin_after(outputs) { (1, groups * outputs) } else { (groups, outputs) };
            for run in 0..runs {
                let to = result.wrapping_add(entries.at(panel, run));
                if field.sum_factor == 0 || sums.is_empty() {
                    // SAFETY: the field has an entry for each lane.
                    unsafe { to.write_bytes(0, len * entries.size) };
                    continue;
                }
                for (lane, sum) in sums[run * len..][..len].iter().enumerate() {
                    // SAFETY: likewise, and they are int32.
                    unsafe { to.cast::<i32>().add(lane).write_unaligned(sum.wrapping_mul(field.sum_factor)) };
                }
            }
        }
    }
}

impl Job for Packed {
    fn tasks(&self) -> usize {
        self.chunks.len()
    }

    fn traffic(&self) -> usize {
        self.chunks.iter().fold(0usize, |sum, chunk| sum.saturating_add(chunk.moves.traffic)).max(self.places.size)
    }

    fn panel_bytes(&self) -> usize {
        let own = [self.sums.as_ref().map(Sums::room_bytes), self.rotation.as_ref().map(Rotation::room_bytes)];
        self.chunks.iter().map(|chunk| chunk.moves.panel_bytes).chain(own.into_iter().flatten()).max().unwrap_or(0)
    }

    unsafe fn run(&self, task: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let (Self { places, .. }, Chunk { panels: [rows, cols], has_padding, moves, .. }) = (self, &self.chunks[task]);
        let (result, mut own) = (ends.result.base, *ends);
        let start = result.wrapping_add(places.start_of([rows.start, cols.start]));
        own.result.base = start.wrapping_add(places.head);
        // SAFETY: the chunk's panels and their entries are this task's alone, and the gaps the first one's. The moves
        // were planned for the chunk's weights, and have ended before the scratch's panel is used again.
        unsafe {
            places.gaps.iter().filter(|_| task == 0).for_each(|gap| result.add(gap.start).write_bytes(0, gap.len()));
            if *has_padding {
                start.write_bytes(0, rows.len() * cols.len() * places.stride);
            }
            let fits = (0..moves.tasks).fold(true, |fits, task| fits & moves.run(task, &own, scratch));
            for panel in rows.clone().flat_map(|row| cols.clone().map(move |col| [row, col])) {
                let cells = result.add(places.start_of(panel) + places.head);
                self.rotation.iter().for_each(|rotation| rotation.apply(cells, places.cells, scratch.panel()));
                let sums = self.sums.as_ref().map_or(&[][..], |sums| sums.of(cells, scratch.panel()));
                self.write_fields(panel, sums, result);
            }
            fits
        }
    }
}
