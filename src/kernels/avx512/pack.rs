//! Packs a face whose blocks are the columns of the values. It is the AVX2 kernel with a row in each vector.

use super::bytes::{bytes, transposed_lanes};
use crate::kernels::avx2;
use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, prefetch};
use crate::kernels::shuffles::LINE;
use crate::layout::FACE;
use std::arch::x86_64::*;

#[target_feature(enable = "avx512vbmi,bmi2")]
pub unsafe fn pack_columns<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let (exponents, out) = avx2::pack::face_to_write::<BITS>(blocks);
    let splat = |value: i32| _mm512_set1_epi32(value);
    let (mut rows, mut top) = ([splat(0); FACE], splat(0));
    for (index, row) in rows.iter_mut().enumerate() {
        prefetch(values.row(index), 4 * LINE);
        *row = if FROM_BF16 {
            let words = _mm512_castsi256_si512(_mm256_loadu_si256(values.row(index).cast()));
            _mm512_maskz_permutexvar_epi8(0xCCCC_CCCC_CCCC_CCCC, bytes!(at => at / 4 * 2 + at % 2), words)
        } else {
            _mm512_loadu_si512(values.row(index).cast())
        };
        top = _mm512_max_epu32(top, _mm512_add_epi32(*row, *row));
    }
    let shared = _mm512_srli_epi32(top, 24);
    let is_nonzero = _mm512_test_epi32_mask(shared, shared);
    // A block has an infinity or a NaN, or is so tiny that the power of two which aligns it is no float32.
    if _mm512_mask_cmpge_epu32_mask(is_nonzero, _mm512_sub_epi32(shared, splat(24)), splat(255 - 24)) != 0 {
        return avx2::pack::transpose_and_pack::<BITS, TIES_AWAY, FROM_BF16>(values, exponents, out);
    }
    let powers = _mm512_sub_epi32(splat(252 + if FROM_BF16 { BITS as i32 } else { 25 }), shared);
    let scales = _mm512_castsi512_ps(_mm512_maskz_slli_epi32(is_nonzero, powers, 23));

    let round = |row: usize| {
        let mut units = _mm512_mul_ps(_mm512_castsi512_ps(rows[row]), scales);
        if !FROM_BF16 {
            // The format drops the bits below the largest value's 24 before it rounds.
            let aligned = _mm512_roundscale_ps(units, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
            units = _mm512_mul_ps(aligned, _mm512_set1_ps(1.0 / (1 << (25 - BITS)) as f32));
        }
        let half = _mm512_or_si512(_mm512_and_si512(rows[row], splat(i32::MIN)), splat(0.5f32.to_bits() as i32));
        match TIES_AWAY {
            true => _mm512_cvttps_epi32(_mm512_add_ps(units, _mm512_castsi512_ps(half))),
            false => _mm512_cvtps_epi32(units),
        }
    };
    // Each lane of these has four rows of four columns.
    let mut fours = [splat(0); 4];
    for (four, row) in fours.iter_mut().zip([0, 4, 8, 12]) {
        let pair = |row: usize| _mm512_packs_epi32(round(row), round(row + 1));
        *four = _mm512_packs_epi16(pair(row), pair(row + 2));
    }
    _mm_storeu_si128(exponents.cast(), _mm512_cvtepi32_epi8(shared));
    for (index, four) in transposed_lanes(fours).into_iter().enumerate() {
        let signed = _mm512_permutexvar_epi8(bytes!(at => at % 16 * 4 + at / 16), four);
        let magnitudes = _mm512_min_epu8(_mm512_abs_epi8(signed), _mm512_set1_epi8(i8::MAX >> (8 - BITS)));
        let sign = _mm512_set1_epi8((1u8 << (BITS - 1)) as i8);
        let codes = _mm512_mask_add_epi8(magnitudes, _mm512_movepi8_mask(signed), magnitudes, sign);
        if BITS == 8 {
            _mm512_storeu_si512(out.add(64 * index).cast(), codes);
        } else {
            let pairs = _mm512_maddubs_epi16(codes, _mm512_set1_epi16(0x1001));
            _mm256_storeu_si256(out.add(32 * index).cast(), _mm512_cvtepi16_epi8(pairs));
        }
    }
}
