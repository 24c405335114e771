//! Reads any patch of a store whose encoded blocks lie along rows.

use super::store::Patch;
use crate::encoding::ggml::GROUP;
use crate::encoding::{Encoding, MAX_EXTENT};
use crate::kernels::encoded_blocks::{BlockKernel, EncodedBlocks};
use crate::kernels::moves::MoveKernel;
use crate::kernels::shuffles::LINE;
use crate::kernels::{Grid, Rows, prefetch};
use crate::layout::Tile;
use std::mem::MaybeUninit;

/// The rows that are decoded together before they are transposed.
const BAND: usize = 16;
/// How many rows ahead, and how many bytes of each, are prefetched.
const BELOW: isize = 16;
const MAX_PREFETCHED: usize = 1280;

#[derive(Clone, Copy)]
pub struct RowBlocks {
    pub base: *mut u8,
    pub encoding: &'static Encoding,
    pub decode: BlockKernel,
    /// For float32.
    pub moves: MoveKernel,
}

#[repr(align(64))]
struct Band([[MaybeUninit<f32>; MAX_EXTENT]; BAND]);

impl RowBlocks {
    /// # Safety
    /// The patch lies in the store, and `out` has its shape in float32.
    #[inline(never)]
    pub unsafe fn read(self, patch: Patch, out: Rows) {
        let extent = self.encoding.extent;
        let is_within = |step: isize, count: usize| count > 1 && step as usize & (extent - 1) != 0;
        // SAFETY: promised by the caller. A tensor holds the whole block of each of its elements.
        unsafe {
            match (is_within(patch.down, patch.rows), is_within(patch.across, patch.cols)) {
                (false, _) if patch.across == 1 && (patch.offset as usize | patch.cols) & (extent - 1) == 0 => {
                    self.read_whole(patch, out)
                }
                (false, _) => self.read_parts(patch, out.grid(4)),
                (true, false) => self.read_parts(patch.transposed(), out.grid(4).transposed()),
                (true, true) => (0..patch.rows).for_each(|row| {
                    let offset = patch.offset + row as isize * patch.down;
                    self.read_parts(Patch { offset, rows: 1, ..patch }, out.at(row, 0).grid(4))
                }),
            }
        }
    }

    unsafe fn decode(self, first: isize, step: isize, count: usize, out: Rows) {
        let blocks =
            EncodedBlocks { base: self.base, encoding: self.encoding, tile: Tile::default(), first, step, count };
        // SAFETY: the caller vouches for the blocks, and for a row of `out` for each.
        unsafe { (self.decode)(blocks, out) }
    }

    /// Rows of whole blocks go straight to their places.
    unsafe fn read_whole(self, patch: Patch, out: Rows) {
        let Encoding { extent, code_bytes, .. } = *self.encoding;
        let count = patch.cols >> extent.trailing_zeros();
        // The processor does not foresee short runs, so each asks for the same columns further down, or for its sequel.
        let ahead = if patch.rows > 1 { patch.down.wrapping_mul(BELOW) } else { patch.cols as isize };
        // SAFETY: the blocks are the patch's.
        unsafe {
            if patch.cols == GROUP {
                return self.decode(patch.offset, patch.down, patch.rows, out);
            }
            for row in 0..patch.rows {
                let first = patch.offset + row as isize * patch.down;
                let next = (first.wrapping_add(ahead) >> extent.trailing_zeros()).wrapping_mul(code_bytes as isize);
                for line in (0..(count * code_bytes).min(MAX_PREFETCHED) + LINE - 1).step_by(LINE) {
                    prefetch(self.base.wrapping_offset(next), line);
                }
                self.decode(first, extent as isize, count, Rows { start: out.row(row), stride: 4 * extent as isize });
            }
        }
    }

    /// Decodes a band of rows that lie whole blocks apart, and moves on what the patch has of them.
    unsafe fn read_parts(self, patch: Patch, out: Grid) {
        let (extent, step) = (self.encoding.extent as isize, patch.across);
        let mut band = Band([[MaybeUninit::uninit(); MAX_EXTENT]; BAND]);
        let held = Rows { start: band.0.as_mut_ptr().cast(), stride: 4 * MAX_EXTENT as isize };
        for row in (0..patch.rows).step_by(BAND) {
            let (rows, mut col) = (BAND.min(patch.rows - row), 0);
            while col < patch.cols {
                let at = patch.offset + row as isize * patch.down + col as isize * step;
                let within = at & (extent - 1);
                // Adjacent columns fill the band. Others stay in one block, since the next may not be the tensor's.
                let room =
                    if step < 0 { within } else { (if step == 1 { MAX_EXTENT as isize } else { extent }) - 1 - within };
                let cols =
                    room.checked_div(step.abs()).map_or(usize::MAX, |steps| steps as usize + 1).min(patch.cols - col);
                let span = if step == 1 {
                    (within as usize + cols).next_multiple_of(extent as usize)
                } else {
                    extent as usize
                };
                let from = Grid { across: 4 * step, ..held.at(0, 4 * within as usize).grid(4) };
                // SAFETY: each of these blocks holds an element of the patch, and the band has room for them.
                unsafe {
                    self.read_whole(Patch { offset: at - within, rows, cols: span, ..patch }, held);
                    let to = Grid { start: out.at(row, col), ..out };
                    // The kernels are quickest with the result's rows as their own.
                    match to.across == 4 {
                        true => (self.moves)(from, to, rows, cols),
                        false => (self.moves)(from.transposed(), to.transposed(), cols, rows),
                    }
                }
                col += cols;
            }
        }
    }
}
