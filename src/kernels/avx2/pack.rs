//! Packs block floats from rows of float32, or of bfloat16.

use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, lookahead, prefetch};
use crate::layout::FACE;
use std::arch::x86_64::*;

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn pack<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let blocks = blocks.of_block_floats::<BITS>();
    // Only the small tiles have padding among their exponents.
    let adjoin = blocks.step == FACE as isize && blocks.tile.scale_bytes() * FACE == blocks.tile.elements();
    let (ahead, mut done) = (lookahead(values.stride), 0);
    while adjoin && done + 8 <= blocks.count {
        let (rows, mut is_packed) = (values.at(done, 0), false);
        (0..8).for_each(|block| prefetch(rows.row(block), ahead));
        blocks.part(done, 1).for_each(|_, exponents, codes| {
            // The next tile, which a transpose comes to only after those below this one.
            prefetch(codes, 144 * BITS);
            prefetch(codes, 144 * BITS + 64);
            is_packed = pack_eight::<BITS, TIES_AWAY, FROM_BF16>(rows, exponents, codes)
        });
        if !is_packed {
            break;
        }
        done += 8;
    }
    blocks.part(done, blocks.count - done).write_each(|index, exponent, out| {
        let row = values.row(done + index);
        prefetch(row, ahead);
        let half = |half: usize| match FROM_BF16 {
            true => _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(row.cast::<__m128i>().add(half))), 16),
            false => _mm256_loadu_si256(row.cast::<__m256i>().add(half)),
        };
        exponent.write(pack_one::<BITS, TIES_AWAY>(half(0), half(1), out))
    });
}

/// The greatest 16-bit values of each of eight vectors, in one of its own 32-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn maxima(vectors: &[__m256i; 8]) -> __m256i {
    let pair = |at: usize| {
        let (a, b) = (vectors[at], vectors[at + 1]);
        _mm256_max_epu16(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
    };
    let four = |a, b| _mm256_max_epu16(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    let (a, b) = (four(pair(0), pair(2)), four(pair(4), pair(6)));
    _mm256_max_epu16(_mm256_blend_epi32(a, b, 0xF0), _mm256_permute2x128_si256(a, b, 0x21))
}

/// A product with a power of two aligns each value, and the processor rounds it. Returns false, and writes nothing, if
/// a block has an infinity or a NaN, or is so tiny that its power of two is no float32.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn pack_eight<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    values: Rows,
    exponents: *mut u8,
    codes: *mut u8,
) -> bool {
    let (splat, zero) = (|value: i32| _mm256_set1_epi32(value), _mm256_setzero_si256());
    let load = |block: usize, half: usize| _mm256_loadu_si256(values.row(block).cast::<__m256i>().add(half));
    let unsigned = |bits| _mm256_add_epi16(bits, bits);
    let mut tops = [zero; 8];
    for (block, top) in tops.iter_mut().enumerate() {
        let first = unsigned(load(block, 0));
        *top = if FROM_BF16 { first } else { _mm256_max_epu16(first, unsigned(load(block, 1))) };
    }
    let top = maxima(&tops);
    let shared = _mm256_srli_epi32(if FROM_BF16 { _mm256_max_epu16(top, _mm256_slli_epi32(top, 16)) } else { top }, 24);
    let is_tiny = _mm256_and_si256(_mm256_cmpgt_epi32(splat(24), shared), _mm256_cmpgt_epi32(shared, zero));
    if _mm256_movemask_epi8(_mm256_or_si256(is_tiny, _mm256_cmpeq_epi32(shared, splat(255)))) != 0 {
        return false;
    }
    let words = _mm_packus_epi32(_mm256_castsi256_si128(shared), _mm256_extracti128_si256(shared, 1));
    _mm_storel_epi64(exponents.cast(), _mm_packus_epi16(words, words));

    // The format drops the bits below the largest value's 24 before it rounds. bfloat16 has none there that matter.
    let dropped = if FROM_BF16 { 0 } else { 25 - BITS as i32 };
    let scales = _mm256_slli_epi32(_mm256_sub_epi32(splat(252 + BITS as i32 + dropped), shared), 23);
    // A block of zeros and subnormals gets the scale 0.
    let scales: [f32; 8] = std::mem::transmute(_mm256_sign_epi32(scales, shared));
    let rounded = |bits: __m256i, block: usize| {
        let mut units = _mm256_mul_ps(_mm256_castsi256_ps(bits), _mm256_set1_ps(scales[block]));
        if !FROM_BF16 {
            let aligned = _mm256_round_ps(units, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
            units = _mm256_mul_ps(aligned, _mm256_set1_ps(1.0 / (1 << dropped) as f32));
        }
        let half = _mm256_or_ps(_mm256_and_ps(units, _mm256_set1_ps(-0.0)), _mm256_set1_ps(0.5));
        if TIES_AWAY { _mm256_cvttps_epi32(_mm256_add_ps(units, half)) } else { _mm256_cvtps_epi32(units) }
    };
    let signed = |block: usize| {
        let (low, high) = match load(block, 0) {
            halves if FROM_BF16 => (_mm256_unpacklo_epi16(zero, halves), _mm256_unpackhi_epi16(zero, halves)),
            first => (first, load(block, 1)),
        };
        _mm256_packs_epi32(rounded(low, block), rounded(high, block))
    };
    let order =
        if FROM_BF16 { _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7) } else { _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7) };
    let sign = _mm256_set1_epi8((1u8 << (BITS - 1)) as i8);
    for block in [0, 2, 4, 6] {
        let both = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(signed(block), signed(block + 1)), order);
        let magnitudes = _mm256_min_epu8(_mm256_abs_epi8(both), _mm256_set1_epi8(i8::MAX >> (8 - BITS)));
        let signs = if BITS == 8 { both } else { _mm256_cmpgt_epi8(zero, both) };
        let (both, out) = (_mm256_or_si256(magnitudes, _mm256_and_si256(signs, sign)), codes.add(2 * BITS * block));
        if BITS == 8 {
            _mm256_storeu_si256(out.cast(), both);
        } else {
            let pairs = _mm256_maddubs_epi16(both, _mm256_set1_epi16(0x1001));
            let bytes = _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
            _mm_storeu_si128(out.cast(), bytes);
        }
    }
    true
}

/// Any 16 values, in integer arithmetic. Returns their exponent.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn pack_one<const BITS: usize, const TIES_AWAY: bool>(low: __m256i, high: __m256i, out: *mut u8) -> u8 {
    let (splat, dropped) = (|value: i32| _mm256_set1_epi32(value), 25 - BITS as i32);
    let exponent = |words| _mm256_srli_epi32(_mm256_slli_epi32(words, 1), 24);
    let mut shared = _mm256_max_epi32(exponent(low), exponent(high));
    shared = _mm256_max_epi32(shared, _mm256_permute2x128_si256(shared, shared, 1));
    shared = _mm256_max_epi32(shared, _mm256_shuffle_epi32(shared, 0b01_00_11_10));
    shared = _mm256_max_epi32(shared, _mm256_shuffle_epi32(shared, 0b10_11_00_01));

    let magnitudes = |words| {
        let significand = _mm256_or_si256(_mm256_and_si256(words, splat(0x7F_FFFF)), splat(1 << 23));
        // `sign` zeroes the lanes whose exponent is zero, and a shift of 32 or more gives zero.
        let significand = _mm256_sign_epi32(significand, exponent(words));
        let aligned = _mm256_srlv_epi32(significand, _mm256_sub_epi32(shared, exponent(words)));
        let odd = _mm256_and_si256(_mm256_srlv_epi32(aligned, splat(dropped)), splat(1));
        let bias = _mm256_add_epi32(splat((1 << (dropped - 1)) - 1), if TIES_AWAY { splat(1) } else { odd });
        _mm256_srlv_epi32(_mm256_add_epi32(aligned, bias), splat(dropped))
    };
    let magnitude = _mm256_packs_epi32(magnitudes(low), magnitudes(high));
    let magnitude = _mm256_min_epi16(magnitude, _mm256_set1_epi16((1 << (BITS - 1)) - 1));
    // Saturation keeps each word's sign.
    let sign =
        _mm256_and_si256(_mm256_srai_epi16(_mm256_packs_epi32(low, high), 15), _mm256_set1_epi16(1 << (BITS - 1)));
    let codes = _mm256_or_si256(magnitude, _mm256_sign_epi16(sign, magnitude));
    let codes = _mm_packus_epi16(_mm256_castsi256_si128(codes), _mm256_extracti128_si256(codes, 1));
    let codes = _mm_shuffle_epi32(codes, 0b11_01_10_00);
    if BITS == 8 {
        _mm_storeu_si128(out.cast(), codes);
    } else {
        let pairs = _mm_maddubs_epi16(codes, _mm_set1_epi16(0x1001));
        _mm_storel_epi64(out.cast(), _mm_packus_epi16(pairs, pairs));
    }
    _mm256_cvtsi256_si32(shared) as u8
}
