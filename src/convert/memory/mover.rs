//! Moves one block: read it, cast it, write it. Stages that have nothing to do are skipped.

use super::codec::Codec;
use super::index_map::{Cursor, Pos};
use super::scratch::{LARGE_BLOCK_BYTES, Scratch};
use super::store::{Address, Store};
use crate::convert::options::Rounding;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::kernels::cast::Cast;
use crate::kernels::{DefaultFloatMode, Grid, Isa, Rows};
use crate::layout::{FACE, Tile};

const BLOCK_BYTES: usize = 32 << 10;

/// A block's logical elements, and its size with the tile padding that it also covers.
#[derive(Clone, Copy)]
pub struct Extent {
    pub rows: usize,
    pub cols: usize,
    pub padded_rows: usize,
    pub padded_cols: usize,
}

impl Extent {
    pub fn unpadded(rows: usize, cols: usize) -> Self {
        Self { rows, cols, padded_rows: rows, padded_cols: cols }
    }
}

/// What the blocks of a walk must fit.
#[derive(Clone, Copy)]
pub struct Room {
    /// The most elements, padding included.
    pub capacity: usize,
    /// Columns are cut at its multiples, so that a block holds whole tiles, vectors and encoded blocks.
    pub alignment: usize,
}

impl Room {
    pub fn shared_with(self, other: Self) -> Self {
        Self { capacity: self.capacity.min(other.capacity), alignment: self.alignment.max(other.alignment) }
    }
}

/// A pad value as one element of a plain row. 0 gives zero bits in any dtype.
pub fn pad_bits(dtype: DType, mut value: f64, rounding: Rounding) -> Result<[u8; 16]> {
    let mut bits = [0; 16];
    if value.to_bits() != 0 {
        let _mode = DefaultFloatMode::enter();
        let cast = Cast::new(DType::FLOAT64, dtype.decoded(), rounding.saturate, Isa::current());
        let cast = cast.map_err(|error| error.context("pad_value"))?;
        bits[..8].copy_from_slice(&value.to_ne_bytes());
        let [from, to] = [(&raw mut value).cast(), bits.as_mut_ptr()].map(|start| Rows { start, stride: 0 });
        // SAFETY: one float64 becomes one element of at most 16 bytes.
        let fits = cast.is_identity() || unsafe { cast.run(from, to, 1, 1) };
        ensure!(fits || rounding.saturate, OutOfRange, "pad_value {value} does not fit {dtype}");
    }
    Ok(bits)
}

/// The kernels for one pair of element types, picked once.
#[derive(Clone)]
pub struct Mover {
    reader: Codec,
    cast: Cast,
    writer: Codec,
    pad: [u8; 16],
    block_bytes: usize,
    alignment: usize,
}

impl Mover {
    pub fn new(from: &Store, to: &Store, rounding: Rounding) -> Result<Self> {
        Self::pick(from, to, rounding, false)
    }

    /// `pads` says that rows must also hold a pad value, in the destination's own precision.
    fn pick(from: &Store, to: &Store, rounding: Rounding, pads: bool) -> Result<Self> {
        let (isa, dtypes) = (Isa::current(), (from.element.dtype(), to.element.dtype()));
        let writer = Codec::writer(to, dtypes.0.fits_bfloat16() && !pads, rounding.ties_away, isa)?;
        Ok(Self {
            cast: Cast::new(dtypes.0.decoded(), writer.dtype, rounding.saturate, isa)?,
            reader: Codec::reader(from.element, isa),
            writer,
            pad: [0; 16],
            alignment: Tile::MAX_SIDE.max(dtypes.1.block_extent()),
            block_bytes: if to.streams && from.tiling.is_none() && to.tiling.is_none() {
                LARGE_BLOCK_BYTES
            } else {
                BLOCK_BYTES
            },
        })
    }

    /// One that fills tile padding with `value` instead of zero bits.
    pub fn padding(from: &Store, to: &Store, rounding: Rounding, value: f64) -> Result<Self> {
        let mover = Self::pick(from, to, rounding, value.to_bits() != 0)?;
        Ok(Self { pad: pad_bits(to.element.dtype(), value, rounding)?, ..mover })
    }

    pub fn with_large_blocks(self) -> Self {
        Self { block_bytes: LARGE_BLOCK_BYTES, ..self }
    }

    /// About how many bytes moving `count` elements reads and writes, those between the steps of a cast included.
    pub fn traffic(&self, count: usize) -> usize {
        count.saturating_mul(self.reader.size + self.writer.size + 4 * self.cast.steps())
    }

    /// The most elements, padding included, that a block may have.
    pub fn capacity(&self) -> usize {
        self.block_bytes / self.reader.size.max(self.writer.size)
    }

    pub fn room(&self) -> Room {
        Room { capacity: self.capacity(), alignment: self.alignment }
    }

    /// Returns false if a value did not fit its integer dtype.
    ///
    /// # Safety
    /// The stores have the element types given to `new`, the block lies inside both and within
    /// [`Self::capacity`], and no other thread uses its destination elements. A block-float
    /// destination is written in whole rows of faces.
    #[inline]
    pub unsafe fn move_block(
        &self,
        (from, src): (&Store, &Cursor),
        (to, dst): (&Store, &Cursor),
        extent: Extent,
        scratch: &Scratch,
    ) -> bool {
        let Extent { rows, cols, padded_rows, padded_cols } = extent;
        // A transposed source is read, decoded and cast in its own order, and the encoder transposes.
        if self.writer.writes_transposed(dst, padded_rows) && rows >= FACE && src.runs_down() {
            let extent = Extent { rows: cols, cols: rows, padded_rows: padded_cols, padded_cols: padded_rows };
            // SAFETY: it is the same block.
            return unsafe { self.move_block((from, &src.transposed()), (to, &dst.transposed()), extent, scratch) };
        }
        let padded = (rows, cols) != (padded_rows, padded_cols);
        let size = self.writer.size;
        let staged = scratch.rows(1, padded_cols * size);
        let mut fits = true;

        if self.cast.is_identity() && !padded {
            if from.has_row_blocks() && src.across == Pos::linear(1) && self.writer.rows_in_place(to, dst).is_some() {
                // SAFETY: the same promise.
                unsafe { self.decode_rows((from, src), (to, dst), (rows, cols), scratch) };
                return true;
            }
            // Narrow rows lie close together, so they can be filled in any order.
            let in_order = src.across.distance() <= 2 && from.tiling.is_none();
            // A row of one value is made in the cache, and then streamed.
            let in_order = in_order && !(to.streams && src.across == Pos::default());
            let streams = to.streams && cols * size >= 256 && self.reader.rows_in_place(from, src).is_some();
            let near = self.writer.rows_in_place(to, dst).filter(|rows| !streams && (rows.stride <= 512 || in_order));
            // SAFETY: the block lies inside both stores.
            unsafe {
                match near {
                    Some(destination) => self.reader.read(from, src, destination, rows, cols),
                    None => self.writer.write(to, dst, self.fetch(from, src, rows, cols, scratch), rows, cols),
                }
            }
            return true;
        }
        let distinct = |step: Pos, len: usize| if step == Pos::default() { len.min(1) } else { len };
        let (height, width) = (distinct(src.down, rows), distinct(src.across, cols));
        if let Some(result) = self.writer.rows_in_place(to, dst).filter(|_| !padded && height * width < rows * cols) {
            // What a broadcast repeats is cast once.
            let values = scratch.rows(1, width * size);
            let step = |len: usize, bytes: usize| if len > 1 { bytes as isize } else { 0 };
            let repeated = Grid { start: values.start, down: step(height, width * size), across: step(width, size) };
            // SAFETY: the block lies inside both stores, and a buffer holds it.
            unsafe {
                fits = self.cast.run(self.fetch_for_cast(from, src, height, width, scratch), values, height, width);
                (self.writer.moves)(repeated, result.grid(size), rows, cols);
            }
            return fits;
        }
        // SAFETY: the block lies inside both stores, and within the capacity, so `staged` holds it with its padding.
        unsafe {
            if rows > 0 && cols > 0 {
                if self.cast.is_identity() {
                    self.reader.read(from, src, staged, rows, cols);
                } else {
                    let source = self.fetch_for_cast(from, src, rows, cols, scratch);
                    let has_rows = dst.across == if to.tiling.is_some() { Pos::COL } else { Pos::linear(1) };
                    let suits_cast = !are_short(rows, cols) || dst.down == Pos::linear(cols as isize);
                    if !padded && self.writer.is_plain() && has_rows && suits_cast {
                        to.patches(
                            dst,
                            rows,
                            cols,
                            #[inline(always)]
                            |patch| {
                                let (values, stored) =
                                    (self.reader.in_block(source, &patch), self.writer.in_store(to, &patch));
                                fits &= self.cast.run(values, stored.rows(), patch.rows, patch.cols);
                            },
                        );
                        return fits;
                    }
                    fits = self.cast.run(source, staged, rows, cols);
                }
            }
            if padded {
                let pad = Grid { start: self.pad.as_ptr().cast_mut(), down: 0, across: 0 };
                (self.writer.moves)(pad, staged.at(0, cols * size).grid(size), rows, padded_cols - cols);
                (self.writer.moves)(pad, staged.at(rows, 0).grid(size), 1, (padded_rows - rows) * padded_cols);
            }
            self.writer.write(to, dst, staged, padded_rows, padded_cols);
        }
        fits
    }

    /// Decodes straight into plain rows. If those stream, it goes by short runs, so that one is decoded while the one
    /// before it is on its way to memory.
    #[inline(never)]
    unsafe fn decode_rows(
        &self,
        (from, src): (&Store, &Cursor),
        (to, dst): (&Store, &Cursor),
        (rows, cols): (usize, usize),
        scratch: &Scratch,
    ) {
        const RUN: usize = 1024;
        // SAFETY: as for `move_block`, and a run is a part of the block.
        unsafe {
            if let Some(result) = self.writer.rows_in_place(to, dst).filter(|_| !to.streams) {
                return self.reader.read(from, src, result, rows, cols);
            }
            for (row, col) in (0..rows).flat_map(|row| (0..cols).step_by(RUN).map(move |col| (row, col))) {
                let len = RUN.min(cols - col);
                self.writer.write(
                    to,
                    &dst.moved(row, col),
                    self.buffered(from, &src.moved(row, col), 1, len, scratch),
                    1,
                    len,
                );
            }
        }
    }

    /// Like [`Self::move_block`] without padding. Plain rows are in the cache, so they go to a store that streams as such.
    ///
    /// # Safety
    /// As for [`Self::move_block`].
    pub unsafe fn move_cached(
        &self,
        from: (&Store, &Cursor),
        to: (&Store, &Cursor),
        (rows, cols): (usize, usize),
        scratch: &Scratch,
    ) -> bool {
        // SAFETY: the same promise.
        unsafe {
            match self.reader.rows_in_place(from.0, from.1).filter(|_| self.cast.is_identity()) {
                Some(values) => self.writer.write(to.0, to.1, values, rows, cols),
                None => return self.move_block(from, to, Extent::unpadded(rows, cols), scratch),
            }
        }
        true
    }

    /// Like [`Self::move_block`] without padding, for a block of any size.
    ///
    /// # Safety
    /// As for [`Self::move_block`].
    pub unsafe fn move_large_block(
        &self,
        (from, src): (&Store, &Cursor),
        (to, dst): (&Store, &Cursor),
        (rows, cols): (usize, usize),
        scratch: &Scratch,
    ) -> bool {
        let band = self.capacity() / cols;
        (0..rows).step_by(band).fold(true, |fits, row| {
            let extent = Extent::unpadded(band.min(rows - row), cols);
            // SAFETY: a band of the block, within the capacity.
            fits & unsafe { self.move_block((from, &src.moved(row, 0)), (to, &dst.moved(row, 0)), extent, scratch) }
        })
    }

    /// The block as plain rows: where it is, if it is stored so, and otherwise in a buffer.
    #[inline]
    unsafe fn fetch(&self, from: &Store, src: &Cursor, rows: usize, cols: usize, scratch: &Scratch) -> Rows {
        // SAFETY: the same promise.
        self.reader
            .readable_in_place(from, src, rows, cols)
            .unwrap_or_else(|| unsafe { self.buffered(from, src, rows, cols, scratch) })
    }

    #[inline]
    unsafe fn fetch_for_cast(&self, from: &Store, src: &Cursor, rows: usize, cols: usize, scratch: &Scratch) -> Rows {
        // SAFETY: the same promise.
        unsafe {
            match are_short(rows, cols) && src.down != Pos::linear(cols as isize) {
                true => self.buffered(from, src, rows, cols, scratch),
                false => self.fetch(from, src, rows, cols, scratch),
            }
        }
    }

    #[inline]
    unsafe fn buffered(&self, from: &Store, src: &Cursor, rows: usize, cols: usize, scratch: &Scratch) -> Rows {
        let buffer = scratch.rows(0, cols * self.reader.size);
        // SAFETY: the block lies inside the store, and a buffer holds any block within the capacity.
        unsafe { self.reader.read(from, src, buffer, rows, cols) };
        buffer
    }
}

/// A cast would spend its time on the ends of such rows, so they are laid end to end for it.
fn are_short(rows: usize, cols: usize) -> bool {
    rows > 1 && cols < 128 && !cols.is_multiple_of(16)
}

/// Reads blocks of a store as plain rows of one dtype.
pub struct BlockReader {
    store: Store,
    mover: Mover,
}

impl BlockReader {
    pub fn new(store: Store, dtype: DType) -> Result<Self> {
        Ok(Self { store, mover: Mover::new(&store, &Store::plain(std::ptr::null_mut(), dtype), Rounding::default())? })
    }

    pub fn room(&self) -> Room {
        self.mover.room()
    }

    /// The same for the store at an address.
    pub fn at(&self, address: Address) -> Self {
        Self { store: self.store.at(address), mover: self.mover.clone() }
    }

    /// The block's values, valid until `scratch` is used again, and whether they all fitted the dtype.
    ///
    /// # Safety
    /// The block lies inside the store and fits [`Self::room`].
    pub unsafe fn read(&self, block: &Cursor, rows: usize, cols: usize, scratch: &Scratch) -> (Rows, bool) {
        // SAFETY: promised by the caller. `values` is the other buffer, which holds any block within the capacity.
        unsafe {
            if self.mover.cast.is_identity() {
                return (self.mover.fetch(&self.store, block, rows, cols, scratch), true);
            }
            let source = self.mover.fetch_for_cast(&self.store, block, rows, cols, scratch);
            let values = scratch.rows(1, cols * self.mover.writer.size);
            (values, self.mover.cast.run(source, values, rows, cols))
        }
    }

    /// Whether all of the block's values fit the dtype, which is another than the store's.
    ///
    /// # Safety
    /// As for [`Self::read`].
    pub unsafe fn fits(&self, block: &Cursor, rows: usize, cols: usize, scratch: &Scratch) -> bool {
        // SAFETY: as there.
        unsafe {
            let source = self.mover.fetch_for_cast(&self.store, block, rows, cols, scratch);
            self.mover.cast.holds_all(source, scratch.rows(1, cols * self.mover.writer.size), rows, cols)
        }
    }
}
