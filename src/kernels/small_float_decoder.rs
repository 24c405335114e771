//! How vector kernels decode floats of 8 and 4 bits. bfloat16 holds all their values, so they are worked out in 16 bits.

use crate::dtype::small_float::SmallFloat;

/// A format as a line through its normal numbers, and a table of corrections for the 16 magnitudes around zero:
/// the subnormals above it, and the infinities and NaNs that wrap around below it.
pub struct SmallFloatDecoder {
    pub shift: i32,
    pub base: u16,
    /// The patterns at the top that the table covers.
    pub wrapped: u8,
    /// The low and the high bytes. A 4-bit format has whole values here.
    pub table: [[u8; 16]; 2],
    /// What the pattern 0x80 has beyond its sign.
    pub negative_zero: u16,
}

impl SmallFloatDecoder {
    /// `None` if the format needs a larger table.
    pub const fn of(code: u8) -> Option<Self> {
        let format = SmallFloat::of_code(code).unwrap();
        let values = format.values();
        let mut words = [0u16; 256];
        let mut at = 0;
        while at < 256 {
            (words[at], at) = ((values[at].to_bits() >> 16) as u16, at + 1);
        }
        let step = words[65].wrapping_sub(words[64]);
        let (shift, base) = (step.trailing_zeros() as i32, words[64].wrapping_sub(step.wrapping_mul(64)));
        let wrapped = if format.bits == 4 { 0 } else { 8 };
        let mut table = [[0; 16]; 2];
        at = 0;
        while at < if format.bits == 4 { 16 } else { 128 } {
            let line = if format.bits == 4 { 0 } else { base.wrapping_add(step.wrapping_mul(at as u16)) };
            let (entry, [low, high]) = ((at + wrapped) % 128, words[at].wrapping_sub(line).to_le_bytes());
            if entry < 16 {
                (table[0][entry], table[1][entry]) = (low, high);
            } else if line != words[at] {
                return None;
            }
            at += 1;
        }
        let is_signed = format.bits == 4 || (format.bits == 8 && words[192] == words[64] | 0x8000);
        if is_signed {
            Some(Self { shift, base, wrapped: wrapped as u8, table, negative_zero: words[128] & 0x7FFF })
        } else {
            None
        }
    }

    /// The low and the high byte of the correction for 0x80, where that is NaN.
    pub const fn nan_correction(&self) -> [u8; 2] {
        (self.negative_zero | 0x8000).wrapping_sub(self.base).to_le_bytes()
    }
}

pub const fn has_decoder(code: u8) -> bool {
    SmallFloatDecoder::of(code).is_some()
}
