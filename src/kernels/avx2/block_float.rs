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
