//! Produces a result's bytes a range at a time, so that saving it needs no memory of its size.

use super::destination::Target;
use super::plan::Plan;
use crate::error::Result;
use crate::layout::{Desc, Dims, Layout};
use crate::tensor::{Buffer, Memory, Owner, Pages, Tensor};
use std::io::Write;
use std::slice;

const RANGE_BYTES: usize = 4 << 20;
/// After this many elements, or bytes that exist already, the pages of mapped sources are given back.
const GIVE_BACK_AFTER: usize = 16 << 20;

impl Plan {
    /// Writes the bytes of a dense result of boxes. Bytes that exist already are written from where they are.
    pub fn write_to(&self, out: &mut impl Write) -> Result<()> {
        if let Some(tensor) = self.ready_made() {
            // SAFETY: callers of the library keep writers away from a tensor that is being read.
            let (bytes, pages) = (unsafe { tensor.stored_bytes() }?, Pages::for_any(tensor.sources()));
            for (index, chunk) in bytes.chunks(GIVE_BACK_AFTER).enumerate() {
                out.write_all(chunk)?;
                // With the chunk before, since a fault also maps the pages around it.
                // SAFETY: as above.
                unsafe {
                    pages.give_back(tensor, index.saturating_sub(1) * GIVE_BACK_AFTER..(index + 1) * GIVE_BACK_AFTER)
                };
            }
            return Ok(());
        }
        self.write_ranges(RANGE_BYTES, out)
    }

    pub fn write_ranges(&self, range_bytes: usize, out: &mut impl Write) -> Result<()> {
        let ranges = Ranges::new(&self.result, range_bytes);
        let buffer = Buffer::zeroed(ranges.largest_bits.div_ceil(8) + 1)?;
        // A range of packed elements may end inside a byte, which the next one completes.
        let (mut carried, mut carried_bits) = (0, 0);
        let sources = Tensor::sources_of(self.pieces.iter().map(|piece| &piece.values));
        let (pages, mut elements_read) = (Pages::for_any(&sources), 0);
        for range in 0..ranges.count() {
            let (start, desc) = ranges.describe(range)?;
            elements_read += desc.count();
            let bits =
                carried_bits + if desc.is_strided() { desc.count() * ranges.cell_bits } else { 8 * desc.byte_size() };
            let memory = Memory { bit_offset: carried_bits as u64, ..Memory::host(buffer.as_ptr()) };
            // SAFETY: the buffer holds any range after the carried bits, and outlives the tensor.
            let target = Target::staging(unsafe { Tensor::wrap(desc.clone(), memory, || Owner::Borrowed) }?);
            self.part(&start, desc).fill(&target)?;
            if elements_read >= GIVE_BACK_AFTER || range + 1 == ranges.count() {
                // SAFETY: callers of the library keep writers away from a tensor that is saved, and from its operands.
                sources.iter().for_each(|source| unsafe { pages.give_back(source, 0..usize::MAX) });
                elements_read = 0;
            }

            // SAFETY: the buffer is this function's own, and the jobs that wrote it have ended.
            let bytes = unsafe { slice::from_raw_parts_mut(buffer.as_ptr(), buffer.size()) };
            out.write_all(&bytes[..bits / 8])?;
            carried_bits = bits % 8;
            carried = bytes[bits / 8] & ((1 << carried_bits) - 1);
            bytes[0] = carried;
        }
        if carried_bits > 0 {
            out.write_all(&[carried])?;
        }
        Ok(())
    }
}

/// Cuts a dense description into boxes whose stored bytes follow one another.
struct Ranges<'a> {
    whole: &'a Desc,
    /// The dimensions, the innermost first.
    order: Dims,
    /// Of a cell, the least box that is stored in one place: an element, a tile, or the inner blocks.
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
                whole.element().stored_bits()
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
