//! XNNPACK's `sr`: its kernels rotate a vector of inputs instead of broadcasting each, so each output's weights are rotated.

use super::format::Format;
use crate::kernels::moves::MoveKernel;
use crate::kernels::{Grid, Isa};

const BAND_BYTES: usize = 8 << 10;

/// A cell is `[turns][outputs][piece]`.
pub struct Rotation {
    turns: usize,
    outputs: usize,
    piece: usize,
    /// A piece is moved in parts of this size.
    part: usize,
    moves: MoveKernel,
}

impl Rotation {
    pub fn new(format: &Format) -> Option<Self> {
        let [outputs, inputs] = format.rotated_blocks()?;
        let piece = inputs * format.dtype.whole_bytes();
        let part = 1 << piece.trailing_zeros().min(4);
        Some(Self { turns: format.rotation, outputs, piece, part, moves: Isa::current().mover(part, false) })
    }

    fn cell_bytes(&self) -> usize {
        self.turns * self.outputs * self.piece
    }

    pub fn room_bytes(&self) -> usize {
        BAND_BYTES.next_multiple_of(self.cell_bytes())
    }

    /// # Safety
    /// `cells` has whole ones in these bytes, and `room` has [`Self::room_bytes`].
    pub unsafe fn apply(&self, cells: *mut u8, bytes: usize, room: *mut u8) {
        let Self { turns, outputs, piece, .. } = *self;
        for start in (0..bytes).step_by(self.room_bytes()) {
            let (band, len) = (cells.wrapping_add(start), self.room_bytes().min(bytes - start));
            // SAFETY: the band fits the room.
            unsafe { room.copy_from_nonoverlapping(band, len) };
            // Outputs that lie `turns` apart are rotated alike.
            for (output, turn) in (1..turns.min(outputs)).flat_map(|output| (0..turns).map(move |turn| (output, turn)))
            {
                for part in (0..piece).step_by(self.part) {
                    let grid = |cells: *mut u8, turn: usize| Grid {
                        start: cells.wrapping_add((turn * outputs + output) * piece + part),
                        down: (turns * piece) as isize,
                        across: self.cell_bytes() as isize,
                    };
                    let (from, alike) = (grid(room, (turn + output) % turns), (outputs - output).div_ceil(turns));
                    // SAFETY: both grids lie within the band's cells.
                    unsafe { (self.moves)(from, grid(band, turn), alike, len / self.cell_bytes()) };
                }
            }
        }
    }
}
