//! Finds the blocks of an encoded tensor, and moves them to and from rows of values.

use super::rows::Rows;
use crate::encoding::ggml::{GROUP, Group};
use crate::encoding::{BLOCK_FLOAT, ENCODINGS, Encoding, MAX_EXTENT, Storage, row_of};
use crate::layout::{FACE, Tile};

/// Evenly spaced blocks of an encoded tensor. Positions count elements in storage order.
#[derive(Clone, Copy)]
pub struct EncodedBlocks {
    pub base: *mut u8,
    pub encoding: &'static Encoding,
    /// Unused for blocks that lie along rows.
    pub tile: Tile,
    pub first: isize,
    pub step: isize,
    pub count: usize,
}

impl EncodedBlocks {
    /// For a kernel of one format, whose sizes then are constants.
    #[inline(always)]
    pub fn of_block_floats<const BITS: usize>(self) -> Self {
        Self { encoding: const { &ENCODINGS[block_float_row(BITS)] }, ..self }
    }

    /// The addresses of its scale and its codes.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    #[inline(always)]
    pub fn first_block(self) -> (*mut u8, *mut u8) {
        let mut first = (self.base, self.base);
        Self { count: 1, ..self }.for_each(|_, scale, codes| first = (scale, codes));
        first
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn part(self, start: usize, count: usize) -> Self {
        Self { first: self.first + start as isize * self.step, count, ..self }
    }

    /// For blocks in tiles, calls `each` with every block's number, its scale's address and its codes' address.
    #[inline(always)]
    pub fn for_each(self, mut each: impl FnMut(usize, *mut u8, *mut u8)) {
        let code_bytes = self.encoding.code_bytes;
        let (per_tile, scales) = (self.tile.elements() / FACE, self.tile.scale_bytes());
        let (shift, tile_bytes) = (per_tile.trailing_zeros(), scales + per_tile * code_bytes);
        for index in 0..self.count {
            let block = (self.first + index as isize * self.step) as usize / FACE;
            let (tile, within) = (self.base.wrapping_add((block >> shift) * tile_bytes), block & (per_tile - 1));
            each(index, tile.wrapping_add(within), tile.wrapping_add(scales + within * code_bytes));
        }
    }

    /// The same for a kernel that writes the blocks. It adds the zeros that pad a small tile's scales.
    #[inline(always)]
    pub unsafe fn write_each(self, mut each: impl FnMut(usize, *mut u8, *mut u8)) {
        let per_tile = self.tile.elements() / FACE;
        self.for_each(|index, scale, codes| {
            each(index, scale, codes);
            if per_tile < 16 && codes == scale.add(16) {
                // The tile's first block.
                match per_tile {
                    1 => scale.add(1).write_bytes(0, 15),
                    2 => scale.add(2).write_bytes(0, 14),
                    4 => scale.add(4).write_bytes(0, 12),
                    _ => scale.add(8).write_bytes(0, 8),
                }
            }
        });
    }

    /// For blocks along rows, calls `each` with every block's address and that of its values.
    #[inline(always)]
    pub fn for_each_in_rows(self, values: Rows, mut each: impl FnMut(*const u8, *mut f32)) {
        let Encoding { extent, code_bytes, .. } = *self.encoding;
        let bytes = |position: isize| (position >> extent.trailing_zeros()).wrapping_mul(code_bytes as isize);
        let blocks = Rows { start: self.base.wrapping_offset(bytes(self.first)), stride: bytes(self.step) };
        for index in 0..self.count {
            each(blocks.row(index), values.row(index).cast());
        }
    }

    /// The same for each group that the blocks unpack to. Several are unpacked first, because a wide load of narrow
    /// stores would wait for them.
    #[inline(always)]
    pub unsafe fn for_each_group(self, values: Rows, mut each: impl FnMut(&Group, *mut f32)) {
        const BATCH: usize = MAX_EXTENT / GROUP;
        let Encoding { storage: Storage::Rows(unpack), extent, .. } = *self.encoding else { unreachable!() };
        let (mut groups, mut places, mut held) = ([Group::default(); BATCH], [std::ptr::null_mut(); BATCH], 0);
        let mut left = self.count;
        self.for_each_in_rows(
            values,
            #[inline(always)]
            |block, out| {
                unpack(block, groups.as_mut_ptr().add(held));
                for start in (0..extent).step_by(GROUP) {
                    (places[held % BATCH], held) = (out.add(start), held + 1);
                }
                left -= 1;
                if held == BATCH || left == 0 {
                    for (group, &out) in groups.iter().zip(&places).take(std::mem::take(&mut held)) {
                        each(group, out);
                    }
                }
            },
        );
    }
}

pub const fn block_float_row(bits: usize) -> usize {
    row_of(BLOCK_FLOAT, bits as u8).unwrap()
}

/// Moves each block to or from one row of values.
pub type BlockKernel = unsafe fn(blocks: EncodedBlocks, values: Rows);

/// The kernels of one encoding. Of each pair, the first rounds ties to even, and the second away from zero.
#[derive(Clone, Copy)]
pub struct BlockKernels {
    pub decode: BlockKernel,
    pub encode: Option<[Encoder; 2]>,
    /// From rows of bfloat16, where that is faster than widening them first.
    pub encode_bf16: Option<[Encoder; 2]>,
}

#[derive(Clone, Copy)]
pub struct Encoder {
    pub rows: BlockKernel,
    /// For one whole face, whose blocks are the columns of the values.
    pub columns: Option<BlockKernel>,
}

impl Encoder {
    pub fn of_rows(rows: BlockKernel) -> Self {
        Self { rows, columns: None }
    }
}

impl BlockKernels {
    /// Loops over the row's own functions, which serve any encoding.
    pub fn portable(encoding: &Encoding) -> Self {
        let encoders = [encode::<false>, encode::<true>].map(Encoder::of_rows);
        let decode = match encoding.storage {
            Storage::Tiles(_) => decode_tiles,
            Storage::Rows(_) => decode_rows,
        };
        Self { decode, encode: encoding.encode.and(Some(encoders)), encode_bf16: None }
    }
}

unsafe fn decode_tiles(blocks: EncodedBlocks, values: Rows) {
    let Storage::Tiles(decode) = blocks.encoding.storage else { unreachable!() };
    blocks.for_each(|index, scale, codes| decode(scale, codes, values.row(index).cast()));
}

unsafe fn decode_rows(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_group(values, |group, out| group.expand(out));
}

unsafe fn encode<const TIES_AWAY: bool>(blocks: EncodedBlocks, values: Rows) {
    let encode = blocks.encoding.encode.expect("a format that is only read has no encoding kernel");
    blocks.write_each(|index, scale, codes| encode(values.row(index).cast(), TIES_AWAY, scale, codes));
}
