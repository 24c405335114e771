//! Block formats, in which adjacent elements share a scale. Each is a row of one table, which all other code asks.

pub mod block_float;

/// The dtype code of ttnn's block floats. It and all later codes are encodings, far from DLPack's numbers.
pub const BLOCK_FLOAT: u8 = 128;

pub const ENCODINGS: &[Encoding] = &[
    Encoding {
        name: "bfloat8_b",
        code: BLOCK_FLOAT,
        bits: 8,
        extent: block_float::EXTENT,
        code_bytes: 16,
        storage: Storage::Tiles,
        significant_bits: 7,
        fits_bfloat16: true,
        decode: block_float::decode::<8>,
        encode: Some(block_float::encode::<8>),
    },
    Encoding {
        name: "bfloat4_b",
        code: BLOCK_FLOAT,
        bits: 4,
        extent: block_float::EXTENT,
        code_bytes: 8,
        storage: Storage::Tiles,
        significant_bits: 3,
        fits_bfloat16: true,
        decode: block_float::decode::<4>,
        encode: Some(block_float::encode::<4>),
    },
];

pub struct Encoding {
    pub name: &'static str,
    /// With `bits`, the dtype.
    pub code: u8,
    pub bits: u8,
    /// The elements of a block, which adjoin along the last dimension. A power of two.
    pub extent: usize,
    /// A block's bytes, without its scale.
    pub code_bytes: usize,
    pub storage: Storage,
    /// The precision of a block's largest value.
    pub significant_bits: u32,
    /// Whether bfloat16 holds every value exactly.
    pub fits_bfloat16: bool,
    pub decode: Decode,
    /// `None` for a format that is only read.
    pub encode: Option<Encode>,
}

/// Where the blocks lie. Match on it without a wildcard, so that the compiler lists what a new variant must decide.
#[derive(Clone, Copy)]
pub enum Storage {
    /// Only in tiles, where a block is the row of a face. Its scale is one byte, and a tile starts with all of those.
    Tiles,
}

/// One block. `values` has room for its extent, at any alignment.
pub type Decode = unsafe fn(scale: *const u8, codes: *const u8, values: *mut f32);
pub type Encode = unsafe fn(values: *const f32, ties_away: bool, scale: *mut u8, codes: *mut u8);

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
    let mut row = 0;
    while code >= BLOCK_FLOAT && row < ENCODINGS.len() {
        if ENCODINGS[row].code == code && ENCODINGS[row].bits == bits {
            return Some(row);
        }
        row += 1;
    }
    None
}
