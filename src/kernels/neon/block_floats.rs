//! A block is one register of bytes.

use crate::encoding::block_float::{decode, unit};
use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, lookahead, prefetch};
use std::arch::aarch64::*;

/// A value's upper two bytes hold all that is kept of it. The lower ones of float32 only tell whether it is a tie.
pub unsafe fn pack<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let (splat, ahead) = (|byte: u8| vdupq_n_u8(byte), lookahead(values.stride));
    blocks.of_block_floats::<BITS>().write_each(|index, exponent, out| {
        let row = values.row(index);
        prefetch(row, ahead);
        let uint8x16x4_t(lowest, low, middle, top) = match FROM_BF16 {
            true => uint8x16x4_t(splat(0), splat(0), vld2q_u8(row).0, vld2q_u8(row).1),
            false => vld4q_u8(row),
        };
        let exponents = vsraq_n_u8::<7>(vaddq_u8(top, top), middle);
        let shared = vmaxvq_u8(exponents);
        // A negative count shifts to the right, and from 9 bits on nothing is left to round.
        let aligning = vnegq_s8(vreinterpretq_s8_u8(vminq_u8(vsubq_u8(splat(shared), exponents), splat(16))));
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
        if BITS == 8 {
            vst1q_u8(out, vbslq_u8(splat(0x80), signs, magnitudes));
        } else {
            let pairs = vreinterpretq_u16_u8(vbslq_u8(splat(8), vshrq_n_u8::<4>(signs), magnitudes));
            vst1_u8(out, vmovn_u16(vsraq_n_u16::<4>(pairs, pairs)));
        }
        exponent.write(shared);
    });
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
