use crate::kernels::block_float::{Blocks, unit, unpack_block};
use crate::kernels::rows::{Rows, lookahead, prefetch};
use std::arch::x86_64::*;

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn pack<const BITS: usize, const TIES_AWAY: bool>(blocks: Blocks, values: Rows) {
    let splat = |value: i32| _mm256_set1_epi32(value);
    let ahead = lookahead(values.stride);
    let dropped = 25 - BITS as i32;
    blocks.write::<BITS>(|index, out| {
        let row = values.row(index).cast::<__m256i>();
        prefetch(row, ahead);
        let (low, high) = (_mm256_loadu_si256(row), _mm256_loadu_si256(row.add(1)));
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
    });
}

/// With eight bits of significand, two blocks fit one register, a lane each.
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn pack_bf16<const BITS: usize, const TIES_AWAY: bool>(blocks: Blocks, values: Rows) {
    let (bytes, words) = (|value: u8| _mm256_set1_epi8(value as i8), |value: i16| _mm256_set1_epi16(value));
    let pack_two = |first: *const __m128i, second: *const __m128i| {
        let (front, back) = (_mm256_loadu2_m128i(second, first), _mm256_loadu2_m128i(second.add(1), first.add(1)));
        let exponent = |halves| _mm256_srli_epi16(_mm256_add_epi16(halves, halves), 8);
        let exponents = _mm256_packus_epi16(exponent(front), exponent(back));
        let mut shared = _mm256_max_epu8(exponents, _mm256_alignr_epi8(exponents, exponents, 8));
        shared = _mm256_max_epu8(shared, _mm256_alignr_epi8(shared, shared, 4));
        shared = _mm256_max_epu8(shared, _mm256_alignr_epi8(shared, shared, 2));
        shared = _mm256_max_epu8(shared, _mm256_alignr_epi8(shared, shared, 1));

        // A product aligns each significand. One that is eight places down rounds to zero, as a subnormal does.
        let places = _mm256_subs_epu8(bytes(8), _mm256_sub_epi8(shared, exponents));
        let powers = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 8, 16, 32, 64, -128, 0, 0, 0, 0, 0, 0, 0));
        let factors = _mm256_andnot_si256(_mm256_cmpeq_epi8(exponents, bytes(0)), _mm256_shuffle_epi8(powers, places));
        let dropped = 16 - BITS as i32;
        let magnitude = |halves, factors| {
            let aligned =
                _mm256_mullo_epi16(_mm256_or_si256(_mm256_and_si256(halves, words(0x7F)), words(0x80)), factors);
            let drop = |value| _mm256_srl_epi16(value, _mm_cvtsi32_si128(dropped));
            let tie_break = if TIES_AWAY { words(1) } else { _mm256_and_si256(drop(aligned), words(1)) };
            drop(_mm256_add_epi16(_mm256_add_epi16(aligned, words((1 << (dropped - 1)) - 1)), tie_break))
        };
        let magnitudes = _mm256_packus_epi16(
            magnitude(front, _mm256_unpacklo_epi8(factors, bytes(0))),
            magnitude(back, _mm256_unpackhi_epi8(factors, bytes(0))),
        );
        let magnitudes = _mm256_min_epu8(magnitudes, bytes((1 << (BITS - 1)) - 1));
        let signs =
            _mm256_and_si256(_mm256_cmpgt_epi8(bytes(0), _mm256_packs_epi16(front, back)), bytes(1 << (BITS - 1)));
        let codes = _mm256_or_si256(magnitudes, _mm256_sign_epi8(signs, magnitudes));
        if BITS == 8 {
            return (codes, shared);
        }
        let pairs = _mm256_maddubs_epi16(codes, words(0x1001));
        (_mm256_packus_epi16(pairs, pairs), shared)
    };
    let ahead = lookahead(values.stride);
    for first in (0..blocks.count).step_by(2) {
        let second = (first + 1).min(blocks.count - 1);
        prefetch(values.row(first), ahead);
        prefetch(values.row(second), ahead);
        let (codes, shared) = pack_two(values.row(first).cast(), values.row(second).cast());
        let store = |index: usize, codes: __m128i, shared: __m128i| {
            blocks.only(index).write::<BITS>(|_, out| {
                if BITS == 8 {
                    _mm_storeu_si128(out.cast(), codes)
                } else {
                    _mm_storel_epi64(out.cast(), codes)
                }
                _mm_cvtsi128_si32(shared) as u8
            })
        };
        store(first, _mm256_castsi256_si128(codes), _mm256_castsi256_si128(shared));
        store(second, _mm256_extracti128_si256(codes, 1), _mm256_extracti128_si256(shared, 1));
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn unpack<const BITS: usize>(blocks: Blocks, values: Rows) {
    let ahead = lookahead(0);
    blocks.for_each::<BITS>(|index, exponent, codes| {
        prefetch(codes, ahead);
        let (exponent, out) = (exponent.read(), values.row(index));
        if exponent == 255 {
            return unpack_block::<BITS>(exponent, codes, out);
        }
        let unit = _mm256_set1_ps(unit::<BITS>(exponent));
        for half in 0..2 {
            // Each lane gets its code in its top bits.
            let codes = if BITS == 8 {
                _mm256_slli_epi32(_mm256_cvtepu8_epi32(_mm_loadl_epi64(codes.add(8 * half).cast())), 24)
            } else {
                let nibbles = _mm256_set1_epi32(codes.cast::<i32>().add(half).read_unaligned());
                _mm256_sllv_epi32(nibbles, _mm256_setr_epi32(28, 24, 20, 16, 12, 8, 4, 0))
            };
            let magnitude = _mm256_srlv_epi32(_mm256_slli_epi32(codes, 1), _mm256_set1_epi32(33 - BITS as i32));
            let sign = _mm256_castsi256_ps(_mm256_and_si256(codes, _mm256_set1_epi32(i32::MIN)));
            let value = _mm256_or_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(magnitude), unit), sign);
            _mm256_storeu_ps(out.cast::<f32>().add(8 * half), value);
        }
    });
}
