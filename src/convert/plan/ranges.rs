//! Produces a result's bytes a range at a time, so that saving it needs no memory of its size.

use super::pieces::{Piece, Plan};
use super::staging::Staging;
use crate::convert::destination::Target;
use crate::error::Result;
use crate::layout::{Desc, Dims, Layout, Window};
use crate::tensor::{Buffer, Memory, Owner, Tensor, TensorRef};
use crate::threads::progress;
use std::io::Write;
use std::slice;

const RANGE_BYTES: usize = 4 << 20;

/// Takes a dense result's bytes in order.
pub(super) trait RangeSink {
    /// Initialised memory for the next range. `len` is the same each time.
    fn room(&mut self, len: usize) -> Result<*mut u8>;

    /// # Safety
    /// The last room starts with the next `len` bytes.
    unsafe fn take(&mut self, len: usize) -> Result<()>;
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Option<Buffer>,
}

impl RangeSink for Writer<'_> {
    fn room(&mut self, len: usize) -> Result<*mut u8> {
        let buffer = self.buffer.take().map_or_else(|| Buffer::zeroed(len), Ok)?;
        Ok(self.buffer.insert(buffer).as_ptr())
    }

    unsafe fn take(&mut self, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        let bytes = self.buffer.as_ref().map(|buffer| unsafe { slice::from_raw_parts(buffer.as_ptr(), len) });
        Ok(self.out.write_all(bytes.unwrap_or_default())?)
    }
}

impl Plan {
    /// Writes the bytes of a dense result. Bytes that are in memory already are written from where they are.
    /// Tensors that are written one after another should share their `staging`.
    pub fn write_to(&self, out: &mut impl Write, staging: &mut Staging) -> Result<()> {
        let is_ready =
            |it: &&TensorRef| self.conversion.may_keep_bytes() && it.has_bytes_of(&self.conversion.result, 0.0);
        let Some(tensor) = self.only_piece().filter(is_ready) else {
            return self.write_ranges(RANGE_BYTES, out, staging);
        };
        for (index, chunk) in chunks(tensor, staging)?.enumerate() {
            progress::report(index * RANGE_BYTES, tensor.byte_size())?;
            let chunk = chunk?;
            // SAFETY: callers of the library keep writers away from a tensor that is being read.
            out.write_all(unsafe { chunk.stored_bytes() }?)?;
        }
        Ok(())
    }

    pub fn write_ranges(&self, range_bytes: usize, out: &mut impl Write, staging: &mut Staging) -> Result<()> {
        self.make_ranges(range_bytes, &mut Writer { out, buffer: None }, staging)
    }

    pub(super) fn make_ranges(
        &self,
        range_bytes: usize,
        sink: &mut dyn RangeSink,
        staging: &mut Staging,
    ) -> Result<()> {
        let (plan, ranges) = (self.sliceable()?, Ranges::new(&self.conversion.result, range_bytes));
        let room_bytes = ranges.largest_bits.div_ceil(8) + 1;
        // A range of packed elements may end inside a byte, which the next one completes.
        let (mut carried, mut carried_bits) = (0, 0);
        let mut staged = None;
        for range in 0..ranges.count() {
            progress::report(range, ranges.count())?;
            let (start, desc) = ranges.describe(range)?;
            let is_packed = desc.is_strided() && desc.element().is_packed();
            let bits = carried_bits + if is_packed { desc.count() * ranges.cell_bits } else { 8 * desc.byte_size() };
            let room = sink.room(room_bytes)?;
            let memory = Memory { bit_offset: carried_bits as u64, ..Memory::host(room) };
            // SAFETY: the room holds any range after the carried bits, and the tensor is not used once it is taken.
            let target = Target::staging(unsafe {
                room.write(carried);
                Tensor::wrap(desc.clone(), memory, || Owner::Borrowed)?
            });
            let mut part = plan.part(&start, desc);
            if let Some(whole) = self.only_piece().filter(|whole| whole.reads_files()) {
                let wanted = ranges.source_window(&start, part.conversion.result.shape(), whole.desc());
                let piece = match staged.take().filter(|piece: &Piece| piece.window().holds(&wanted)) {
                    Some(piece) => piece,
                    None => {
                        staging.next_round();
                        progress::part(range, 0, ranges.count(), || self.pieces[0].staged(&wanted, staging))?
                    }
                };
                part.pieces[0] = staged.insert(piece).clone();
            }
            progress::part(range, 1, ranges.count(), || part.fill(&target))?;

            carried_bits = bits % 8;
            // SAFETY: the room holds the range and a byte more, and the jobs that wrote it have ended.
            unsafe {
                carried = room.add(bits / 8).read() & ((1 << carried_bits) - 1);
                sink.take(bits / 8)?;
            }
        }
        if carried_bits > 0 {
            // SAFETY: the room holds a byte.
            unsafe { sink.room(room_bytes).map(|room| room.write(carried)).and_then(|()| sink.take(1)) }?;
        }
        Ok(())
    }
}

/// Whether two host tensors of one description store the same.
pub fn have_equal_bytes(a: &TensorRef, b: &TensorRef) -> Result<bool> {
    for (a, b) in chunks(a, &mut Staging::default())?.zip(chunks(b, &mut Staging::default())?) {
        // SAFETY: callers of the library keep writers away from a tensor that is being read.
        if unsafe { a?.stored_bytes()? != b?.stored_bytes()? } {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A tensor's stored bytes, a range at a time, in memory.
fn chunks(tensor: &TensorRef, staging: &mut Staging) -> Result<impl Iterator<Item = Result<TensorRef>>> {
    let (bytes, len) = (tensor.bytes_view()?, tensor.byte_size());
    Ok((0..len).step_by(RANGE_BYTES).map(move |start| {
        staging.next_round();
        let chunk = bytes.slice(0, start as i64, RANGE_BYTES.min(len - start) as i64, 1)?;
        progress::part(start, 0, len, || staging.whole(&chunk.to_host()?))
    }))
}

/// Cuts a dense description into boxes whose stored bytes follow one another.
struct Ranges<'a> {
    whole: &'a Desc,
    /// The dimensions, the innermost first.
    order: Dims,
    /// Of a cell, the least box that is stored in one place: an element or its encoded block, a tile, or the inner blocks.
    cell_bits: usize,
    /// The padded shape of a range that no edge cuts short, and its size.
    largest: Dims,
    largest_bits: usize,
}

impl<'a> Ranges<'a> {
    fn new(whole: &'a Desc, mut range_bytes: usize) -> Self {
        let mut largest = Dims::from_elem(1, whole.padded_shape().len());
        let mut order: Dims = (0..largest.len() as i64).rev().collect();
        let cell_bits = match whole.layout() {
            Layout::Strided(_) => {
                order = whole.minor_to_major().expect("results are dense").map(|dim| dim as i64).collect();
                largest = (0..order.len()).map(|dim| whole.block_side(dim)).collect();
                whole.element().bit_range(0..1).end as usize
            }
            Layout::Blocked(blocked) => {
                let (blocking, bits) = (&blocked.blocking, whole.element().stored_bits());
                order = blocking.order().rev().map(|dim| dim as i64).collect();
                largest = (0..order.len()).map(|dim| blocking.side(dim)).collect();
                // Only strides can start inside a byte.
                if !(blocking.volume() as usize * bits).is_multiple_of(8) {
                    range_bytes = range_bytes.max(whole.byte_size());
                }
                blocking.volume() as usize * bits
            }
            Layout::Tiled { tile, padded } => {
                largest[padded.len() - 2..].copy_from_slice(&[tile.height() as i64, tile.width() as i64]);
                8 * tile.bytes(whole.element())
            }
        };
        // Inner dimensions are taken whole, then as much of one as fits. That leaves no room for more.
        let mut bits = cell_bits;
        for &dim in &order {
            let (side, extent) = (&mut largest[dim as usize], whole.padded_shape()[dim as usize]);
            let cells = (8 * range_bytes / bits).min((extent / *side) as usize).max(1);
            (*side, bits) = (*side * cells as i64, bits * cells);
        }
        Self { whole, order, cell_bits, largest, largest_bits: bits }
    }

    /// Each dimension, the innermost first, with the number of ranges along it.
    fn counts(&self) -> impl Iterator<Item = (usize, usize)> {
        let count = |dim: usize| (self.whole.padded_shape()[dim] as usize).div_ceil(self.largest[dim] as usize);
        self.order.iter().map(move |&dim| (dim as usize, count(dim as usize)))
    }

    fn count(&self) -> usize {
        self.counts().map(|(_, count)| count).product()
    }

    /// What to read of a source for this range. Where the range takes short runs of it, as that of a transpose does,
    /// that includes the ranges that take the rest of those runs.
    fn source_window(&self, start: &[i64], shape: &[i64], source: &Desc) -> Window {
        let added = start.len() - source.rank();
        // A range of padding takes the last entry, which is near.
        let start = start[added..].iter().zip(source.shape()).map(|(&start, &extent)| start.min(extent - 1)).collect();
        let mut window = Window { start, shape: shape[added..].iter().map(|&len| len.max(1)).collect() };
        let Some(strides) = source.strides() else { return window };
        let distance = |dim: usize| strides[dim].unsigned_abs();
        let longest = (0..source.rank()).filter(|&dim| window.shape[dim] > 1).map(distance).max().unwrap_or(0);
        let is_cut = |dim: usize| window.shape[dim] < source.shape()[dim] && distance(dim) < longest;
        let inner_first = Vec::from_iter(self.order.iter().filter_map(|&dim| (dim as usize).checked_sub(added)));
        let taken_whole = inner_first.iter().rposition(|&dim| is_cut(dim)).map_or(0, |outermost| outermost + 1);
        for &dim in &inner_first[..taken_whole] {
            (window.start[dim], window.shape[dim]) = (0, source.shape()[dim]);
        }
        window
    }

    /// A range's first index in the padded shape, and its description.
    fn describe(&self, mut range: usize) -> Result<(Dims, Desc)> {
        let mut start = self.largest.clone();
        for (dim, count) in self.counts() {
            (start[dim], range) = (start[dim] * (range % count) as i64, range / count);
        }
        let clipped = |extents: &[i64]| -> Dims {
            let extents = std::iter::repeat_n(&1, start.len() - extents.len()).chain(extents);
            extents
                .zip(&start)
                .zip(&self.largest)
                .map(|((extent, start), &side)| (extent - start).clamp(0, side))
                .collect()
        };
        let (element, shape) = (self.whole.element(), clipped(self.whole.shape()));
        let desc = match self.whole.layout() {
            // Only the outermost dimension that moves is ever cut, so the strides hold for a range too.
            Layout::Strided(strides) => Desc::strided(element, &shape, strides),
            Layout::Blocked(own) => Desc::blocked(element, &shape, own.blocking, None, Some(&clipped(&own.padded))),
            Layout::Tiled { tile, padded } => Desc::tiled(element, &shape, *tile, Some(&clipped(padded))),
        };
        Ok((start, desc?))
    }
}
