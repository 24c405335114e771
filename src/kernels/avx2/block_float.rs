use crate::kernels::block_float::{Blocks, unit, unpack_block};
use crate::kernels::rows::{Rows, lookahead, prefetch};
use crate::layout::FACE;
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

/// Packs 16 blocks of bfloat16. With eight bits of significand, a register holds two: rows `i` and `i + 8`.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn pack_face<const BITS: usize, const TIES_AWAY: bool>(values: Rows, shared_out: *mut u8, codes_out: *mut u8) {
    let (bytes, words) = (|value: u8| _mm256_set1_epi8(value as i8), |value: i16| _mm256_set1_epi16(value));
    let load = |row: usize, half: usize| {
        _mm256_loadu2_m128i(values.row(row + 8).add(16 * half).cast(), values.row(row).add(16 * half).cast())
    };
    let (mut exponents, ahead) = ([bytes(0); 8], lookahead(values.stride));
    for (row, exponents) in exponents.iter_mut().enumerate() {
        prefetch(values.row(row), ahead);
        prefetch(values.row(row + 8), ahead);
        let exponent = |halves| _mm256_srli_epi16(_mm256_add_epi16(halves, halves), 8);
        *exponents = _mm256_packus_epi16(exponent(load(row, 0)), exponent(load(row, 1)));
    }
    // Each level halves the candidates of a row, and interleaves twice as many rows.
    let of_two = |at: usize| {
        let (a, b) = (exponents[at], exponents[at + 1]);
        _mm256_max_epu8(_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b))
    };
    let of_four = |a, b| _mm256_max_epu8(_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b));
    let (a, b) = (of_four(of_two(0), of_two(2)), of_four(of_two(4), of_two(6)));
    let of_eight = _mm256_max_epu8(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let shared = _mm256_max_epu8(of_eight, _mm256_shuffle_epi32(of_eight, 0b01_00_11_10));
    _mm_storeu_si128(shared_out.cast(), _mm256_castsi256_si128(_mm256_permute4x64_epi64(shared, 0b10_00)));

    // A product aligns each significand. One that is eight places down rounds to zero, as a subnormal does.
    let powers = _mm256_broadcastsi128_si256(_mm_setr_epi8(-128, 64, 32, 16, 8, 4, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0));
    let dropped = 16 - BITS as i32;
    let magnitude = |halves, factors| {
        let aligned = _mm256_mullo_epi16(_mm256_or_si256(_mm256_and_si256(halves, words(0x7F)), words(0x80)), factors);
        let drop = |value| _mm256_srl_epi16(value, _mm_cvtsi32_si128(dropped));
        let tie_break = if TIES_AWAY { words(1) } else { _mm256_and_si256(drop(aligned), words(1)) };
        drop(_mm256_add_epi16(_mm256_add_epi16(aligned, words((1 << (dropped - 1)) - 1)), tie_break))
    };
    for (row, &exponents) in exponents.iter().enumerate() {
        let (front, back) = (load(row, 0), load(row, 1));
        let places = _mm256_sub_epi8(_mm256_shuffle_epi8(shared, bytes(row as u8)), exponents);
        // A shuffle gives zero where the top bit is set.
        let index = _mm256_or_si256(_mm256_adds_epu8(places, bytes(0x70)), _mm256_cmpeq_epi8(exponents, bytes(0)));
        let factors = _mm256_shuffle_epi8(powers, index);
        let magnitudes = _mm256_packus_epi16(
            magnitude(front, _mm256_unpacklo_epi8(factors, bytes(0))),
            magnitude(back, _mm256_unpackhi_epi8(factors, bytes(0))),
        );
        let magnitudes = _mm256_min_epu8(magnitudes, bytes((1 << (BITS - 1)) - 1));
        let negative = _mm256_cmpgt_epi8(bytes(0), _mm256_packs_epi16(front, back));
        let signs = _mm256_sign_epi8(_mm256_and_si256(negative, bytes(1 << (BITS - 1))), magnitudes);
        let codes = _mm256_or_si256(magnitudes, signs);
        let (first, second) = (codes_out.add(2 * BITS * row).cast(), codes_out.add(2 * BITS * (row + 8)).cast());
        if BITS == 8 {
            _mm256_storeu2_m128i(second, first, codes);
        } else {
            let pairs = _mm256_maddubs_epi16(codes, words(0x1001));
            let pairs = _mm256_packus_epi16(pairs, pairs);
            _mm_storel_epi64(first, _mm256_castsi256_si128(pairs));
            _mm_storel_epi64(second, _mm256_extracti128_si256(pairs, 1));
        }
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn pack_bf16<const BITS: usize, const TIES_AWAY: bool>(blocks: Blocks, values: Rows) {
    if blocks.is_whole_face() {
        return blocks
            .part(0, 1)
            .for_each::<BITS>(|_, shared, codes| pack_face::<BITS, TIES_AWAY>(values, shared, codes));
    }
    let (mut face, mut shared, mut codes) = ([[0u16; FACE]; FACE], [0; FACE], [0u8; FACE * FACE]);
    for first in (0..blocks.count).step_by(FACE) {
        let part = blocks.part(first, FACE.min(blocks.count - first));
        (0..part.count).for_each(|row| face[row] = values.row(first + row).cast::<[u16; FACE]>().read_unaligned());
        let rows = Rows { start: face.as_mut_ptr().cast(), stride: 2 * FACE as isize };
        pack_face::<BITS, TIES_AWAY>(rows, shared.as_mut_ptr(), codes.as_mut_ptr());
        part.write::<BITS>(|row, out| {
            out.copy_from_nonoverlapping(codes.as_ptr().add(2 * BITS * row), 2 * BITS);
            shared[row]
        });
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
