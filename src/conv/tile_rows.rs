//! Copies a panel's rows into a matrix of 32 x 32 tiles, as stored bytes. No exponent is shared between two rows, so a
//! panel of block floats can be packed in the source's order, and its rows put in their places afterwards.

use crate::convert::Store;
use crate::dtype::DType;
use crate::layout::{FACE, Tile};
use std::ops::Range;

const SIDE: usize = Tile::MAX_SIDE;
/// A tile has so many rows of faces. In a tile of block floats, an exponent for each comes first.
const FACE_ROWS: usize = SIDE * SIDE / FACE;

/// Rows of a panel, which has plain rows of 32 elements, or is a column of tiles if it holds block floats.
#[derive(Clone, Copy)]
pub struct PanelRows {
    pub panel: *const u8,
    pub first: usize,
    pub step: usize,
}

#[derive(Clone, Copy)]
pub struct TileRows {
    kernel: unsafe fn(PanelRows, *mut u8, usize, Range<usize>),
    pub is_encoded: bool,
    pub tile_bytes: usize,
    /// From a tile to the one below it.
    band_bytes: usize,
}

impl TileRows {
    /// `None` for a rarer dtype, and for a result so large that it should bypass the cache.
    pub fn new(result: &Store, cols: usize) -> Option<Self> {
        let (dtype, tile_bytes) = (result.element.dtype(), Tile::default().bytes(result.element));
        let kernel = match dtype {
            _ if result.streams => return None,
            DType::FLOAT32 => copy::<64, false>,
            DType::BFLOAT16 => copy::<32, false>,
            DType::BFLOAT8_B => copy::<16, true>,
            DType::BFLOAT4_B => copy::<8, true>,
            _ => return None,
        };
        Some(Self { kernel, is_encoded: dtype != dtype.decoded(), tile_bytes, band_bytes: cols / SIDE * tile_bytes })
    }

    /// # Safety
    /// The panel has as many rows, and these rows of the tiles at `col` lie in the result and are this thread's.
    #[inline(always)]
    pub unsafe fn copy(&self, from: PanelRows, result: *mut u8, rows: Range<usize>, col: usize) {
        // SAFETY: the same promise.
        unsafe { (self.kernel)(from, result.add(col / SIDE * self.tile_bytes), self.band_bytes, rows) }
    }
}

/// A face's row has `BYTES`, without its exponent.
unsafe fn copy<const BYTES: usize, const ENCODED: bool>(
    PanelRows { panel, first: mut source, step }: PanelRows,
    strip: *mut u8,
    band_bytes: usize,
    mut rows: Range<usize>,
) {
    let exponents = if ENCODED { FACE_ROWS } else { 0 };
    // Among the tile's rows of faces, a row's left half. The right one is a face further on.
    let left_half = |row: usize| (row & FACE) * 2 + row % FACE;
    while !rows.is_empty() {
        let (tile, first) = (strip.wrapping_add(rows.start / SIDE * band_bytes), left_half(rows.start));
        let in_face = rows.len().min(FACE - rows.start % FACE);
        for left in first..first + in_face {
            for half in 0..2 {
                let (from, to) = (left_half(source) + half * FACE, left + half * FACE);
                // SAFETY: both rows lie in their tiles, or the panel's among its plain rows.
                unsafe {
                    let values = if ENCODED {
                        let packed = panel.add(source / SIDE * FACE_ROWS * (1 + BYTES));
                        tile.add(to).write(packed.add(from).read());
                        packed.add(exponents + from * BYTES)
                    } else {
                        panel.add((2 * source + half) * BYTES)
                    };
                    tile.add(exponents + to * BYTES).copy_from_nonoverlapping(values, BYTES);
                }
            }
            source += step;
        }
        rows.start += in_face;
    }
}
