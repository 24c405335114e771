use crate::encoding::block_float::{decode, unit};
use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, lookahead, prefetch};
use std::arch::x86_64::*;

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn unpack<const BITS: usize>(blocks: EncodedBlocks, values: Rows) {
    let ahead = lookahead(0);
    blocks.of_block_floats::<BITS>().for_each(|index, exponent, codes| {
        prefetch(codes, ahead);
        let (exponent, out) = (exponent.read(), values.row(index));
        if exponent == 255 {
            return decode::<BITS>(&exponent, codes, out.cast());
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
