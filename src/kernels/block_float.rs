//! Packs float32 into `bfloat8_b` and `bfloat4_b` and back, in blocks of 16 that share an exponent.

use super::rows::Rows;
use crate::layout::{FACE, Tile};

/// Some blocks of a block-float tensor. Positions count elements in storage order.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub base: *mut u8,
    pub tile: Tile,
    pub first: isize,
    pub step: isize,
    pub count: usize,
}

impl Blocks {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn part(self, start: usize, count: usize) -> Self {
        Self { first: self.first + start as isize * self.step, count, ..self }
    }

    /// Calls `each` with every block's number, its exponent's address and its elements' address.
    #[inline(always)]
    pub fn for_each<const BITS: usize>(self, mut each: impl FnMut(usize, *mut u8, *mut u8)) {
        let (per_tile, exponents) = (self.tile.elements() / FACE, self.tile.exponent_bytes());
        let (shift, tile_bytes) = (per_tile.trailing_zeros(), exponents + per_tile * 2 * BITS);
        for index in 0..self.count {
            let block = (self.first + index as isize * self.step) as usize / FACE;
            let (tile, within) = (self.base.wrapping_add((block >> shift) * tile_bytes), block & (per_tile - 1));
            each(index, tile.wrapping_add(within), tile.wrapping_add(exponents + within * 2 * BITS));
        }
    }

    /// Writes each block through `pack`, and the zeros that pad a small tile's exponents.
    #[inline(always)]
    pub unsafe fn write<const BITS: usize>(self, mut pack: impl FnMut(usize, *mut u8) -> u8) {
        let per_tile = self.tile.elements() / FACE;
        self.for_each::<BITS>(|index, exponent, codes| {
            exponent.write(pack(index, codes));
            if per_tile < 16 && codes == exponent.add(16) {
                // The tile's first block.
                match per_tile {
                    1 => exponent.add(1).write_bytes(0, 15),
                    2 => exponent.add(2).write_bytes(0, 14),
                    4 => exponent.add(4).write_bytes(0, 12),
                    _ => exponent.add(8).write_bytes(0, 8),
                }
            }
        });
    }
}

/// Moves each block to or from one row of 16 float32 values.
pub type BlockKernel = unsafe fn(blocks: Blocks, values: Rows);

pub unsafe fn pack<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(blocks: Blocks, values: Rows) {
    blocks.write::<BITS>(|index, out| {
        let words = match FROM_BF16 {
            true => values.row(index).cast::<[u16; FACE]>().read_unaligned().map(|half| u32::from(half) << 16),
            false => values.row(index).cast::<[u32; FACE]>().read_unaligned(),
        };
        let shared = words.iter().map(|word| word >> 23 & 0xFF).max().unwrap_or(0);
        let dropped = 25 - BITS as u32;
        let codes = words.map(|word| {
            let exponent = word >> 23 & 0xFF;
            let significand = if exponent == 0 { 0 } else { word & 0x7F_FFFF | 1 << 23 };
            // As in ttnn, the bits that this shift loses take no part in the rounding.
            let aligned = significand >> (shared - exponent).min(31);
            let tie_break = if TIES_AWAY { 1 } else { aligned >> dropped & 1 };
            let magnitude = ((aligned + (1 << (dropped - 1)) - 1 + tie_break) >> dropped).min((1 << (BITS - 1)) - 1);
            (if magnitude == 0 { 0 } else { word >> 31 << (BITS - 1) | magnitude }) as u8
        });
        if BITS == 8 {
            out.cast::<[u8; 16]>().write(codes);
        } else {
            out.cast::<[u8; 8]>().write(std::array::from_fn(|pair| codes[2 * pair] | codes[2 * pair + 1] << 4));
        }
        shared as u8
    });
}

pub unsafe fn unpack<const BITS: usize>(blocks: Blocks, values: Rows) {
    blocks.for_each::<BITS>(|index, exponent, codes| unpack_block::<BITS>(exponent.read(), codes, values.row(index)));
}

/// What magnitude 1 is worth under a shared exponent. It may be subnormal, and is exact.
#[inline(always)]
pub fn unit<const BITS: usize>(exponent: u8) -> f32 {
    let biased = i32::from(exponent) - (BITS as i32 - 2);
    f32::from_bits(if biased > 0 { (biased as u32) << 23 } else { 1 << (22 + biased) })
}

#[inline(always)]
pub unsafe fn unpack_block<const BITS: usize>(exponent: u8, codes: *const u8, out: *mut u8) {
    let (unit, top_bit) = (unit::<BITS>(exponent), 1 << (BITS - 2));
    let values: [u32; FACE] = std::array::from_fn(|i| {
        let code = u32::from(if BITS == 8 { codes.add(i).read() } else { codes.add(i / 2).read() >> (i % 2 * 4) & 15 });
        let magnitude = code & (2 * top_bit - 1);
        // Past the largest exponent the product is infinity, and the lower bits make it NaN.
        let payload = if exponent == 255 && magnitude > top_bit { (magnitude - top_bit) << (25 - BITS) } else { 0 };
        code >> (BITS - 1) << 31 | (magnitude as i32 as f32 * unit).to_bits() | payload
    });
    out.cast::<[u32; FACE]>().write_unaligned(values);
}
