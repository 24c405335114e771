//! A block is one register of bytes.

use crate::encoding::block_float::{decode, unit};
use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, lookahead, prefetch};
use crate::kernels::shuffles::LINE;
use crate::layout::FACE;
use std::arch::aarch64::*;
use std::array::from_fn;
use std::mem::transmute;

/// Sixteen values as their four bytes, the lowest first, and their exponents.
#[inline(always)]
unsafe fn load<const FROM_BF16: bool>(row: *const u8) -> (uint8x16x4_t, uint8x16_t) {
    let bytes = match FROM_BF16 {
        true => uint8x16x4_t(vdupq_n_u8(0), vdupq_n_u8(0), vld2q_u8(row).0, vld2q_u8(row).1),
        false => vld4q_u8(row),
    };
    (bytes, vsraq_n_u8::<7>(vaddq_u8(bytes.3, bytes.3), bytes.2))
}

/// A code in each byte. A value's upper two bytes hold all that is kept of it. The lower ones of float32 only tell
/// whether it is a tie.
#[inline(always)]
unsafe fn encode<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    (uint8x16x4_t(lowest, low, middle, top), exponents): (uint8x16x4_t, uint8x16_t),
    shared: uint8x16_t,
) -> uint8x16_t {
    let splat = |byte: u8| vdupq_n_u8(byte);
    // A negative count shifts to the right, and from 9 bits on nothing is left to round.
    let aligning = vnegq_s8(vreinterpretq_s8_u8(vminq_u8(vsubq_u8(shared, exponents), splat(16))));
    let shifts = vaddq_s8(aligning, vdupq_n_s8(BITS as i8 - 9));
    let mut significands = vandq_u8(vorrq_u8(middle, splat(0x80)), vtstq_u8(exponents, exponents));
    if !TIES_AWAY {
        // Taking one away makes a tie, and nothing else, round down. Bits that aligning loses take no part.
        let mut goes_down = vbicq_u8(splat(1), vshlq_u8(significands, shifts));
        if !FROM_BF16 {
            goes_down = vandq_u8(goes_down, vceqzq_u8(vorrq_u8(low, vshlq_u8(lowest, aligning))));
        }
        significands = vqsubq_u8(significands, goes_down);
    }
    let magnitudes = vminq_u8(vrshlq_u8(significands, shifts), splat(0x7F >> (8 - BITS)));
    let signs = vandq_u8(top, vtstq_u8(magnitudes, magnitudes));
    vbslq_u8(splat(1 << (BITS - 1)), if BITS == 8 { signs } else { vshrq_n_u8::<4>(signs) }, magnitudes)
}

pub unsafe fn pack<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let ahead = lookahead(values.stride);
    blocks.of_block_floats::<BITS>().write_each(|index, exponent, out| {
        prefetch(values.row(index), ahead);
        let row = load::<FROM_BF16>(values.row(index));
        let shared = vmaxvq_u8(row.1);
        let codes = encode::<BITS, TIES_AWAY, FROM_BF16>(row, vdupq_n_u8(shared));
        if BITS == 8 {
            vst1q_u8(out, codes);
        } else {
            let pairs = vreinterpretq_u16_u8(codes);
            vst1_u8(out, vmovn_u16(vsraq_n_u16::<4>(pairs, pairs)));
        }
        exponent.write(shared);
    });
}

/// Packs a face whose blocks are the columns of `values`. The maxima are then vertical, and only codes are transposed.
pub unsafe fn pack_columns<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let mut shared = vdupq_n_u8(0);
    // A copy, because rows whose distance is a power of two would evict each other before they are read again.
    let rows: [_; FACE] = from_fn(|index| {
        prefetch(values.row(index), 4 * LINE);
        let row = load::<FROM_BF16>(values.row(index));
        shared = vmaxq_u8(shared, row.1);
        row
    });
    let codes = |row: usize| encode::<BITS, TIES_AWAY, FROM_BF16>(rows[row], shared);
    // Each line is one byte of every block. Zipping four lines, and then storing four vectors of words, transposes them.
    let line = |at: usize| if BITS == 8 { codes(at) } else { vsliq_n_u8::<4>(codes(2 * at), codes(2 * at + 1)) };
    let mut words = [[vdupq_n_u32(0); 4]; 4];
    for (at, words) in words.iter_mut().enumerate().take(BITS / 2) {
        let (even, odd) = (vzipq_u8(line(4 * at), line(4 * at + 2)), vzipq_u8(line(4 * at + 1), line(4 * at + 3)));
        *words = transmute::<[uint8x16x2_t; 2], [uint32x4_t; 4]>([vzipq_u8(even.0, odd.0), vzipq_u8(even.1, odd.1)]);
    }
    let (exponents, out) = blocks.of_block_floats::<BITS>().first_block();
    vst1q_u8(exponents, shared);
    for four in 0..4 {
        let ([a, b, c, d], out) = (words.map(|words| words[four]), out.add(8 * BITS * four).cast());
        if BITS == 8 { vst4q_u32(out, uint32x4x4_t(a, b, c, d)) } else { vst2q_u32(out, uint32x4x2_t(a, b)) }
    }
}

pub unsafe fn unpack<const BITS: usize>(blocks: EncodedBlocks, values: Rows) {
    blocks.of_block_floats::<BITS>().for_each(|index, exponent, codes| {
        let (exponent, out) = (exponent.read(), values.row(index));
        if exponent == 255 {
            return decode::<BITS>(&exponent, codes, out.cast());
        }
        // Each byte gets its code in its top bits.
        let codes = if BITS == 8 {
            vld1q_u8(codes)
        } else {
            let pairs = vcombine_u8(vld1_u8(codes), vdup_n_u8(0));
            vzip1q_u8(vshlq_n_u8::<4>(pairs), pairs)
        };
        let magnitudes = vshlq_u8(vandq_u8(codes, vdupq_n_u8(0x7F)), vdupq_n_s8(BITS as i8 - 8));
        let (signs, unit) = (vandq_u8(codes, vdupq_n_u8(0x80)), vdupq_n_f32(unit::<BITS>(exponent)));
        for four in 0..4 {
            // An index past the table gives a zero byte.
            let spread = |bytes, byte: u32| {
                let places = [0, 1, 2, 3].map(|lane| !(!(4 * four + lane) << (8 * byte) & 0xFF << (8 * byte)));
                vreinterpretq_u32_u8(vqtbl1q_u8(bytes, vreinterpretq_u8_u32(vld1q_u32(places.as_ptr()))))
            };
            let value = vreinterpretq_u32_f32(vmulq_f32(vcvtq_f32_u32(spread(magnitudes, 0)), unit));
            out.cast::<uint32x4_t>().add(four as usize).write_unaligned(vorrq_u32(value, spread(signs, 3)));
        }
    });
}
