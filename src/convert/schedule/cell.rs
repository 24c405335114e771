//! Picks the part of a permuted copy that one call of a kernel moves: arithmetic only.
//!
//! A cell's columns are dimensions that adjoin in the destination, and its rows are dimensions that adjoin in the
//! source. So both are touched in long runs, however short each dimension is.

use super::walk::merged;
use crate::convert::memory::{Axis, IndexMap, Pos};
use crate::kernels::shuffles::Tables;
use crate::layout::sort_few;
use smallvec::SmallVec;

pub const TO: usize = 0;
pub const FROM: usize = 1;

/// Up to this many lines are woven together, and not transposed.
const MAX_WAYS: usize = 4;

#[derive(Clone, Copy)]
pub struct Span {
    pub len: usize,
    /// In elements: in the destination, and in the source.
    pub steps: [isize; 2],
}

/// The innermost first.
pub type Spans = SmallVec<[Span; 4]>;

/// Where strided maps of the destination and the source start, and their merged dimensions.
pub fn spans_of(maps: [&IndexMap; 2]) -> ([isize; 2], Spans) {
    let (origin, dims) = merged(maps);
    let spans = dims.iter().rev().map(|dim| Span { len: dim.len, steps: dim.steps.map(|step| step.offset) });
    (origin.map(|at| at.offset), spans.collect())
}

pub fn count(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.len).product()
}

/// Each index's offset on one side, times `scale`.
pub fn offsets(spans: &[Span], side: usize, scale: usize) -> Vec<isize> {
    let mut offsets = Vec::with_capacity(count(spans));
    offsets.push(0);
    for span in spans {
        let (inner, step) = (offsets.len(), span.steps[side] * scale as isize);
        if inner == 1 {
            offsets.extend((1..span.len as isize).map(|index| index * step));
        } else {
            (0..inner * (span.len - 1)).for_each(|before| offsets.push(offsets[before] + step));
        }
    }
    offsets
}

/// The same on both sides.
pub fn planes(spans: &[Span], scale: usize) -> Vec<[isize; 2]> {
    offsets(spans, TO, scale).into_iter().zip(offsets(spans, FROM, scale)).map(Into::into).collect()
}

#[derive(Clone)]
pub struct Cell {
    pub origin: [isize; 2],
    /// Elements that adjoin on both sides, and move as one.
    pub run: usize,
    /// The columns, the rows and the planes.
    groups: [Spans; 3],
    /// From cell to cell.
    pub outer: Spans,
}

impl Cell {
    /// `None` unless the copy transposes its elements of `size` bytes. What whole cells do not cover goes to `rests`.
    pub fn of(maps: [&IndexMap; 2], size: usize, streams: bool, rests: &mut Vec<[IndexMap; 2]>) -> Option<Self> {
        let (origin, mut outer) = spans_of(maps);
        let run = if outer.first()?.steps == [1, 1] { outer.remove(0).len } else { 1 };
        let (size, adjoins) = (size * run, |side: usize| outer.iter().any(|span| span.steps[side] == run as isize));
        let fills_rows = outer.first().is_some_and(|span| span.steps[FROM] == 0 && span.len * size >= 64);
        if fills_rows || !(size.is_power_of_two() && size <= 16 && adjoins(TO) && adjoins(FROM)) {
            return None;
        }
        let mut cell = Self { origin, run, groups: Default::default(), outer };
        // In the cache, writing many rows at once is what costs. Past it, reading many columns is.
        let (whole, longer) = if streams { ((128 << 10) / size, FROM) } else { ((16 << 10) / size, TO) };
        // Each side gets a vector's worth before either takes a dimension that both could use.
        cell.grow(TO, 32 / size, 256 / size, rests);
        cell.grow(FROM, 64 / size, 128 / size, rests);
        cell.grow(TO, 256 / size, 256 / size, rests);
        for side in [longer, 1 - longer] {
            let wanted = whole / count(&cell.groups[1 - side]);
            cell.grow(side, wanted / 2 + 1, wanted, rests);
        }
        while cell.count() <= whole / 2 * run && !cell.outer.is_empty() {
            let plane = cell.take(0, whole * run / cell.count(), rests);
            cell.groups[2].push(plane);
        }
        Some(cell)
    }

    /// The elements of one cell.
    pub fn count(&self) -> usize {
        self.run * count(&self.groups[TO]) * count(&self.groups[FROM]) * count(&self.groups[2])
    }

    /// Whether one long dimension would do for the columns, and one for the rows.
    pub fn is_matrix(&self, size: usize) -> bool {
        self.run == 1
            && [(TO, 64 / size), (FROM, 16)]
                .iter()
                .all(|&(side, least)| self.groups[side].first().is_some_and(|span| span.len >= least.max(16)))
            && count(&self.groups[TO]) >= 32
    }

    /// Adds dimensions that adjoin on a side until it has `enough` entries, aiming at `wanted`.
    fn grow(&mut self, side: usize, enough: usize, wanted: usize, rests: &mut Vec<[IndexMap; 2]>) {
        let (other, ways) = (1 - side, count(&self.groups[1 - side]));
        while let entries = count(&self.groups[side])
            && entries < enough.max(2)
            && let Some(next) = self.outer.iter().position(|span| span.steps[side] == (entries * self.run) as isize)
        {
            let across = self.outer[next].steps[other];
            let starts_the_other = ways == 1 && across == self.run as isize;
            let breaks_a_weave =
                (2..=MAX_WAYS).contains(&ways) && entries >= 32 && across as usize != self.run * ways * entries;
            if starts_the_other || breaks_a_weave {
                return;
            }
            let span = self.take(next, wanted.div_ceil(entries), rests);
            self.groups[side].push(span);
        }
    }

    /// About `wanted` entries of an outer dimension.
    fn take(&mut self, index: usize, wanted: usize, rests: &mut Vec<[IndexMap; 2]>) -> Span {
        let (Span { len, steps }, part) = (self.outer[index], wanted.next_power_of_two().max(2));
        if len < 2 * part {
            return self.outer.remove(index);
        }
        let nearby = [4, 3, 5, 6, 2, 7].into_iter().map(|quarters| part * quarters / 4);
        let part = nearby.filter(|&part| part > 1).find(|&part| len.is_multiple_of(part)).unwrap_or(part);
        if len % part > 0 {
            let mut rest = self.clone();
            rest.outer[index].len = len % part;
            rest.origin = [TO, FROM].map(|side| self.origin[side] + (len - len % part) as isize * steps[side]);
            rests.push([TO, FROM].map(|side| rest.map(side)));
        }
        self.outer[index] = Span { len: len / part, steps: steps.map(|step| step * part as isize) };
        Span { len: part, steps }
    }

    /// All cells on one side.
    fn map(&self, side: usize) -> IndexMap {
        let spans = self.groups.iter().flatten().chain(&self.outer);
        let axes = spans.map(|span| Axis { len: span.len, step: Pos::linear(span.steps[side]) });
        let run = Axis { len: self.run, step: Pos::linear(1) };
        IndexMap { origin: Pos::linear(self.origin[side]), axes: axes.chain([run]).collect() }
    }

    /// Moves one side into a buffer without gaps. Returns how many elements adjoin there as they did before, the
    /// next dimension as it was, and the offsets of all others.
    pub fn stage(&mut self, side: usize) -> (usize, Span, Vec<isize>) {
        let mut spans: SmallVec<[&mut Span; 8]> = self.groups.iter_mut().flatten().collect();
        sort_few(&mut spans, |span| (span.steps[side] <= 0, span.steps[side]));
        let (mut entries, mut apart) = (self.run, Spans::new());
        for span in spans {
            if !apart.is_empty() || span.steps[side] != entries as isize {
                apart.push(*span);
            }
            (span.steps[side], entries) = (entries as isize, entries * span.len);
        }
        let (lines, others) = apart.split_first().unwrap_or((&Span { len: 1, steps: [0; 2] }, &[]));
        (entries / count(&apart), *lines, offsets(others, side, 1))
    }

    /// For elements of `size` bytes.
    pub fn tables(&self, size: usize) -> Tables {
        let [cols, rows, others] = &self.groups;
        Tables { cols: offsets(cols, FROM, size), rows: offsets(rows, TO, size), planes: planes(others, size) }
    }

    /// The greatest offset at which a column starts in the source.
    pub fn last_column(&self) -> isize {
        let spans = self.groups[TO].iter().chain(&self.groups[2]);
        spans.map(|span| span.steps[FROM].max(0) * (span.len - 1) as isize).sum()
    }
}
