//! Decoders for elements of 8 and 4 bits.

use crate::kernels::elementwise::{SmallToBf16, SmallToF32, SplitNibbles, by_sixteens};
use crate::kernels::rows::Rows;
use crate::kernels::small_float_decoder::SmallFloatDecoder;
use std::arch::aarch64::*;

/// Sixteen values as bfloat16.
#[inline(always)]
unsafe fn decode<const CODE: u8>(bytes: uint8x16_t) -> [uint16x8_t; 2] {
    let Some(decoder) = (const { &SmallFloatDecoder::of(CODE) }) else { unreachable!() };
    let splat = |byte: u8| vdupq_n_u8(byte);
    let widen = |low, high| [vreinterpretq_u16_u8(vzip1q_u8(low, high)), vreinterpretq_u16_u8(vzip2q_u8(low, high))];
    // An entry past the table gives zero.
    let look_up = |half: usize, entries| vqtbl1q_u8(vld1q_u8(decoder.table[half].as_ptr()), entries);
    if decoder.wrapped == 0 {
        let entries = vandq_u8(bytes, splat(15));
        return widen(look_up(0, entries), look_up(1, entries));
    }
    let entries = vandq_u8(vaddq_u8(bytes, splat(decoder.wrapped)), splat(0x7F));
    let (mut low, mut high) = (look_up(0, entries), veorq_u8(look_up(1, entries), vandq_u8(bytes, splat(0x80))));
    if decoder.negative_zero != 0 {
        let (is_nan, [nan_low, nan_high]) = (vceqq_u8(bytes, splat(0x80)), decoder.nan_correction());
        (low, high) = (vbslq_u8(is_nan, splat(nan_low), low), vbslq_u8(is_nan, splat(nan_high), high));
    }
    let ([first, last], base) = (widen(low, high), vdupq_n_u16(decoder.base));
    let (magnitudes, step) = (vandq_u8(bytes, splat(0x7F)), splat(1 << decoder.shift));
    [
        vmlal_u8(vaddq_u16(first, base), vget_low_u8(magnitudes), vget_low_u8(step)),
        vmlal_high_u8(vaddq_u16(last, base), magnitudes, step),
    ]
}

pub unsafe fn to_bf16<const CODE: u8>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<SmallToBf16<CODE>>((src, dst), rows, cols, |from, to| {
        to.cast::<[uint16x8_t; 2]>().write_unaligned(decode::<CODE>(vld1q_u8(from.cast())))
    })
}

pub unsafe fn to_f32<const CODE: u8>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<SmallToF32<CODE>>((src, dst), rows, cols, |from, to| {
        for (half, words) in decode::<CODE>(vld1q_u8(from.cast())).into_iter().enumerate() {
            let wide = [vshll_n_u16::<16>(vget_low_u16(words)), vshll_high_n_u16::<16>(words)];
            to.add(8 * half).cast::<[uint32x4_t; 2]>().write_unaligned(wide);
        }
    })
}

pub unsafe fn split_nibbles(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<SplitNibbles>((src, dst), rows, cols, |from, to| {
        let pairs = vld1q_u8(from);
        vst2q_u8(to.cast(), uint8x16x2_t(vandq_u8(pairs, vdupq_n_u8(15)), vshrq_n_u8::<4>(pairs)));
    })
}
