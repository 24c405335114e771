//! Block formats, in which adjacent elements share a scale. Each is a row of one table, which all other code asks.

pub mod block_float;
pub mod ggml;

use ggml::{GROUP, Group, integers, k_quants, lattices, levels};

/// The dtype code of ttnn's block floats. It and all later codes are encodings, far from DLPack's numbers.
pub const BLOCK_FLOAT: u8 = 128;
/// With ggml's number of a block type added, its dtype code.
pub const GGML: u8 = 160;

pub const ENCODINGS: &[Encoding] = &[
    Encoding {
        name: "bfloat8_b",
        code: BLOCK_FLOAT,
        bits: 8,
        extent: block_float::EXTENT,
        code_bytes: 16,
        storage: Storage::Tiles(block_float::decode::<8>),
        significant_bits: 7,
        fits_bfloat16: true,
        encode: Some(block_float::encode::<8>),
    },
    Encoding {
        name: "bfloat4_b",
        code: BLOCK_FLOAT,
        bits: 4,
        extent: block_float::EXTENT,
        code_bytes: 8,
        storage: Storage::Tiles(block_float::decode::<4>),
        significant_bits: 3,
        fits_bfloat16: true,
        encode: Some(block_float::encode::<4>),
    },
    // The name, ggml's number, the bits of a code, and the significant bits.
    of_ggml("q4_0", 2, 4, 3, integers::q4_0),
    of_ggml("q4_1", 3, 4, 3, integers::q4_1),
    of_ggml("q5_0", 6, 5, 4, integers::q5_0),
    of_ggml("q5_1", 7, 5, 4, integers::q5_1),
    of_ggml("q8_0", 8, 8, 7, integers::q8_0),
    of_ggml("q2_k", 10, 2, 1, k_quants::q2_k),
    of_ggml("q3_k", 11, 3, 2, k_quants::q3_k),
    of_ggml("q4_k", 12, 4, 3, k_quants::q4_k),
    of_ggml("q5_k", 13, 5, 4, k_quants::q5_k),
    of_ggml("q6_k", 14, 6, 5, k_quants::q6_k),
    of_ggml("iq2_xxs", 16, 2, 1, lattices::iq2_xxs),
    of_ggml("iq2_xs", 17, 2, 1, lattices::iq2_xs),
    of_ggml("iq3_xxs", 18, 3, 2, lattices::iq3_xxs),
    of_ggml("iq1_s", 19, 1, 0, lattices::iq1_s),
    of_ggml("iq4_nl", 20, 4, 3, levels::iq4_nl),
    of_ggml("iq3_s", 21, 3, 2, lattices::iq3_s),
    of_ggml("iq2_s", 22, 2, 1, lattices::iq2_s),
    of_ggml("iq4_xs", 23, 4, 3, levels::iq4_xs),
    of_ggml("iq1_m", 29, 1, 0, lattices::iq1_m),
    of_ggml("tq1_0", 34, 2, 1, integers::tq1_0),
    of_ggml("tq2_0", 35, 2, 1, integers::tq2_0),
    of_ggml("mxfp4", 39, 4, 2, levels::mxfp4),
    of_ggml("nvfp4", 40, 4, 2, levels::nvfp4),
];

/// The sizes follow from the function that unpacks a block.
const fn of_ggml<const BYTES: usize, const GROUPS: usize>(
    name: &'static str,
    number: u8,
    bits: u8,
    significant_bits: u32,
    unpack: fn(&[u8; BYTES], &mut [Group; GROUPS]),
) -> Encoding {
    // SAFETY: references are passed as pointers are, and callers of an `Unpack` give valid ones.
    let storage =
        Storage::Rows(unsafe { std::mem::transmute::<fn(&[u8; BYTES], &mut [Group; GROUPS]), Unpack>(unpack) });
    let (code, extent) = (GGML + number, GROUP * GROUPS);
    Encoding {
        name,
        code,
        bits,
        extent,
        code_bytes: BYTES,
        storage,
        significant_bits,
        fits_bfloat16: false,
        encode: None,
    }
}

pub struct Encoding {
    pub name: &'static str,
    /// With `bits`, the dtype. Those are one code's, and say nothing of sizes.
    pub code: u8,
    pub bits: u8,
    /// The elements of a block, which adjoin along one dimension. A power of two.
    pub extent: usize,
    /// A block's bytes, without a scale that is stored apart.
    pub code_bytes: usize,
    pub storage: Storage,
    /// The precision of a block's largest value.
    pub significant_bits: u32,
    /// Whether bfloat16 holds every value exactly.
    pub fits_bfloat16: bool,
    /// `None` for a format that is only read.
    pub encode: Option<Encode>,
}

/// Where the blocks lie. Match on it without a wildcard, so that the compiler lists what a new variant must decide.
#[derive(Clone, Copy)]
pub enum Storage {
    /// Only in tiles, where a block is the row of a face. Its scale is one byte, and a tile starts with all of those.
    Tiles(Decode),
    /// One after another along a strided dimension, each with its scales.
    Rows(Unpack),
}

/// One block. `values` has room for its extent, at any alignment.
pub type Decode = unsafe fn(scale: *const u8, codes: *const u8, values: *mut f32);
pub type Encode = unsafe fn(values: *const f32, ties_away: bool, scale: *mut u8, codes: *mut u8);
/// `groups` has room for the block's extent.
pub type Unpack = unsafe fn(block: *const u8, groups: *mut Group);

/// The most elements that any block has.
pub const MAX_EXTENT: usize = {
    let (mut most, mut row) = (0, 0);
    while row < ENCODINGS.len() {
        most = if ENCODINGS[row].extent > most { ENCODINGS[row].extent } else { most };
        row += 1;
    }
    most
};

/// The place in [`ENCODINGS`] of a dtype's row.
#[inline]
pub const fn row_of(code: u8, bits: u8) -> Option<usize> {
    if code >= BLOCK_FLOAT { find(code, bits) } else { None }
}

#[inline(never)]
const fn find(code: u8, bits: u8) -> Option<usize> {
    let mut row = 0;
    while row < ENCODINGS.len() {
        if ENCODINGS[row].code == code && ENCODINGS[row].bits == bits {
            return Some(row);
        }
        row += 1;
    }
    None
}
