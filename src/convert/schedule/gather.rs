//! A small copy to contiguous memory is one task: a gather, and one call of a cast.

use super::cell::{self, FROM, Span, TO};
use super::jobs::{Ends, Job};
use crate::convert::memory::{Region, Scratch};
use crate::convert::options::Rounding;
use crate::error::Result;
use crate::kernels::cast::Cast;
use crate::kernels::moves::MoveKernel;
use crate::kernels::shuffles::{ShuffleKernel, Tables};
use crate::kernels::{Grid, Isa, Rows};
use crate::threads::BYTES_PER_THREAD;

/// Up to here, a gather is quicker whatever the strides.
const MAX_SCATTERED_ELEMENTS: usize = 4096;
/// The same for a source of long rows.
const MAX_GATHERED_BYTES: usize = 128 << 10;

pub struct Gather {
    /// Where each side starts, and its size, in bytes.
    origin: [isize; 2],
    bytes: [usize; 2],
    count: usize,
    /// `None` for a contiguous source.
    way: Option<Way>,
    cast: Option<Cast>,
}

/// Offsets and steps count bytes of the source's dtype.
enum Way {
    Listed(ShuffleKernel, Tables),
    /// The kernel, a grid's rows and columns, and where each grid starts.
    Grids(MoveKernel, [Span; 2], Vec<[isize; 2]>),
}

impl Gather {
    /// `None` unless both sides are plain strides, and another schedule would take longer to start than this to end.
    pub fn new(from: &Region, to: &Region, rounding: Rounding) -> Result<Option<Self>> {
        let (stores, count) = ([to.store(), from.store()], to.map().count());
        let dtypes = stores.map(|store| store.element.dtype());
        let sizes = dtypes.map(|dtype| dtype.whole_bytes());
        let (bytes, casts) = (sizes.map(|size| size * count), dtypes[TO] != dtypes[FROM]);
        if bytes[TO].saturating_add(bytes[FROM]) >= 2 * BYTES_PER_THREAD
            || stores.iter().any(|store| store.tiling.is_some() || store.element.is_packed())
        {
            return Ok(None);
        }
        let (origin, spans) = cell::spans_of([to.map(), from.map()]);
        let is_dense = |side| (0..spans.len()).all(|dim| spans[dim].steps[side] == cell::count(&spans[..dim]) as isize);
        let has_long_rows = || {
            spans[0].len * sizes[FROM] >= 32
                && matches!(spans[0].steps[FROM], 0 | 1)
                && bytes[FROM] <= MAX_GATHERED_BYTES
        };
        if !is_dense(TO) || !(is_dense(FROM) || count <= MAX_SCATTERED_ELEMENTS || has_long_rows()) {
            return Ok(None);
        }
        Ok(Some(Self {
            origin: [TO, FROM].map(|side| origin[side] * sizes[side] as isize),
            way: (!is_dense(FROM)).then(|| Way::new(spans, sizes[FROM])),
            cast: casts.then(|| Cast::new(dtypes[FROM], dtypes[TO], rounding.saturate, Isa::current())).transpose()?,
            bytes,
            count,
        }))
    }
}

impl Way {
    fn new(mut spans: cell::Spans, size: usize) -> Self {
        // A grid's rows should adjoin in the source, so that it transposes in vectors, or else be many.
        let worth = |&dim: &usize| (spans[dim].len >= 4 && spans[dim].steps[FROM] == 1, spans[dim].len);
        let (cols, row_dim, isa) = (spans[0], (1..spans.len()).max_by_key(worth), Isa::current());
        if spans.len() > 2 && row_dim.is_some_and(|dim| cols.len * spans[dim].len < 64) {
            // Such grids would cost more to start than to move, so a table lists where some dozens of elements are.
            let inner = (1..spans.len()).find(|&inner| cell::count(&spans[..inner]) >= 16).unwrap_or(spans.len());
            let (inner, outer) = spans.split_at(inner);
            let tables =
                Tables { cols: cell::offsets(inner, FROM, size), rows: vec![0], planes: cell::planes(outer, size) };
            return Self::Listed(isa.shufflers(size, &tables, false)[1], tables);
        }
        let rows = row_dim.map_or(Span { len: 1, steps: [0; 2] }, |dim| spans.remove(dim));
        let in_bytes = |span: Span| Span { steps: span.steps.map(|step| step * size as isize), ..span };
        Self::Grids(isa.mover(size, false), [rows, cols].map(in_bytes), cell::planes(&spans[1..], size))
    }

    unsafe fn gather(&self, from: *mut u8, to: *mut u8) {
        // SAFETY: the tables, or the grids, have each element once, and these kernels read nothing ahead.
        unsafe {
            match self {
                Self::Listed(kernel, tables) => kernel(from, to, tables),
                Self::Grids(moves, [rows, cols], planes) => planes.iter().for_each(|plane| {
                    let grid = |start: *mut u8, side: usize| Grid {
                        start: start.wrapping_offset(plane[side]),
                        down: rows.steps[side],
                        across: cols.steps[side],
                    };
                    moves(grid(from, FROM), grid(to, TO), rows.len, cols.len)
                }),
            }
        }
    }
}

impl Job for Gather {
    fn tasks(&self) -> usize {
        1
    }

    fn traffic(&self) -> usize {
        self.bytes[TO] + self.bytes[FROM]
    }

    fn panel_bytes(&self) -> usize {
        if self.way.is_some() && self.cast.is_some() { self.bytes[FROM] } else { 0 }
    }

    unsafe fn run(&self, _: usize, ends: &Ends, scratch: &Scratch) -> bool {
        let (from, to) =
            (ends.source.base.wrapping_offset(self.origin[FROM]), ends.result.base.wrapping_offset(self.origin[TO]));
        let row = |start| Rows { start, stride: 0 };
        // SAFETY: both sides have `count` elements, and the panel holds the source's.
        unsafe {
            match (&self.way, &self.cast) {
                (None, None) => to.copy_from_nonoverlapping(from, self.bytes[TO]),
                (Some(way), None) => way.gather(from, to),
                (None, Some(cast)) => return cast.run(row(from), row(to), 1, self.count),
                (Some(way), Some(cast)) => {
                    way.gather(from, scratch.panel());
                    return cast.run(row(scratch.panel()), row(to), 1, self.count);
                }
            }
        }
        true
    }
}
