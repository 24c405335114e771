//! ttnn's block floats: a shared exponent, and for each element a sign and a magnitude in `BITS` bits.

pub const EXTENT: usize = 16;

pub unsafe fn encode<const BITS: usize>(values: *const f32, ties_away: bool, exponent: *mut u8, out: *mut u8) {
    // SAFETY: the caller gives a whole block.
    let words = unsafe { values.cast::<[u32; EXTENT]>().read_unaligned() };
    let shared = words.iter().map(|word| word >> 23 & 0xFF).max().unwrap_or(0);
    let dropped = 25 - BITS as u32;
    let codes = words.map(|word| {
        let exponent = word >> 23 & 0xFF;
        let significand = if exponent == 0 { 0 } else { word & 0x7F_FFFF | 1 << 23 };
        // As in ttnn, the bits that this shift loses take no part in the rounding.
        let aligned = significand >> (shared - exponent).min(31);
        let tie_break = u32::from(ties_away) | aligned >> dropped & 1;
        let magnitude = ((aligned + (1 << (dropped - 1)) - 1 + tie_break) >> dropped).min((1 << (BITS - 1)) - 1);
        (if magnitude == 0 { 0 } else { word >> 31 << (BITS - 1) | magnitude }) as u8
    });
    // SAFETY: as above.
    unsafe {
        exponent.write(shared as u8);
        if BITS == 8 {
            out.cast::<[u8; 16]>().write(codes);
        } else {
            out.cast::<[u8; 8]>().write(std::array::from_fn(|pair| codes[2 * pair] | codes[2 * pair + 1] << 4));
        }
    }
}

/// What magnitude 1 is worth under a shared exponent. It may be subnormal, and is exact.
#[inline(always)]
pub fn unit<const BITS: usize>(exponent: u8) -> f32 {
    let biased = i32::from(exponent) - (BITS as i32 - 2);
    f32::from_bits(if biased > 0 { (biased as u32) << 23 } else { 1 << (22 + biased) })
}

#[inline(always)]
pub unsafe fn decode<const BITS: usize>(exponent: *const u8, codes: *const u8, out: *mut f32) {
    // SAFETY: the caller gives a whole block.
    let (exponent, codes) = unsafe { (exponent.read(), std::slice::from_raw_parts(codes, EXTENT * BITS / 8)) };
    let (unit, top_bit) = (unit::<BITS>(exponent), 1 << (BITS - 2));
    let values: [u32; EXTENT] = std::array::from_fn(|i| {
        let code = u32::from(if BITS == 8 { codes[i] } else { codes[i / 2] >> (i % 2 * 4) & 15 });
        let magnitude = code & (2 * top_bit - 1);
        // Past the largest exponent the product is infinity, and the lower bits make it NaN.
        let payload = if exponent == 255 && magnitude > top_bit { (magnitude - top_bit) << (25 - BITS) } else { 0 };
        code >> (BITS - 1) << 31 | (magnitude as i32 as f32 * unit).to_bits() | payload
    });
    // SAFETY: as above.
    unsafe { out.cast::<[u32; EXTENT]>().write_unaligned(values) };
}
