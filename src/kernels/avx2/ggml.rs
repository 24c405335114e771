//! Decoders for ggml's types. Those without one of their own are unpacked first, and only expanded here.

use crate::encoding::ggml::{GROUP, Group, k_quants, levels};
use crate::kernels::encoded_blocks::{BlockKernel, EncodedBlocks};
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;
use std::slice;

pub fn decoder(name: &str) -> BlockKernel {
    match name {
        "q4_0" => of_nibbles::<false, false>,
        "q4_1" => of_nibbles::<false, true>,
        "q5_0" => of_nibbles::<true, false>,
        "q5_1" => of_nibbles::<true, true>,
        "q8_0" => q8_0,
        "q4_k" => with_minimums::<false>,
        "q5_k" => with_minimums::<true>,
        "q6_k" => q6_k,
        "tq1_0" => tq1_0,
        "tq2_0" => tq2_0,
        "mxfp4" => mxfp4,
        "iq4_nl" => iq4_nl,
        "iq4_xs" => iq4_xs,
        _ => through_groups,
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn through_groups(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_group(values, |Group { codes, scales, minimums }, out| {
        for part in 0..4 {
            let scaled = scaled(signed(codes.as_ptr().add(8 * part).cast()), _mm256_set1_ps(scales[part / 2]));
            _mm256_storeu_ps(out.add(8 * part), _mm256_sub_ps(scaled, _mm256_set1_ps(minimums[part / 2])));
        }
    });
}

/// Q4_0, Q4_1, Q5_0 and Q5_1. Without an offset, the middle code stands for 0.
#[target_feature(enable = "avx2,f16c")]
unsafe fn of_nibbles<const HAS_FIFTH: bool, const HAS_OFFSET: bool>(blocks: EncodedBlocks, values: Rows) {
    let middle = _mm256_set1_epi32(if HAS_OFFSET { 0 } else { 8 << usize::from(HAS_FIFTH) });
    blocks.for_each_in_rows(values, |block, out| {
        let (scale, fifths) = (f16_at(block), block.add(if HAS_OFFSET { 4 } else { 2 }));
        // Unlike a sum, a difference has one order, which decides between two NaNs.
        let offset = if HAS_OFFSET { f16_at(block.add(2)) } else { _mm256_setzero_ps() };
        let sign = _mm256_and_ps(_mm256_cmp_ps(offset, offset, _CMP_ORD_Q), _mm256_set1_ps(-0.0));
        let high = _mm256_set1_epi32(if HAS_FIFTH { fifths.cast::<i32>().read_unaligned() } else { 0 });
        let high = _mm256_srlv_epi32(high, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        let high = [
            _mm256_slli_epi32(high, 4),
            _mm256_srli_epi32(high, 4),
            _mm256_srli_epi32(high, 12),
            _mm256_srli_epi32(high, 20),
        ];
        for part in 0..2 {
            for (half, low) in nibbles(fifths.add(4 * usize::from(HAS_FIFTH) + 8 * part)).into_iter().enumerate() {
                let codes = _mm256_or_si256(low, _mm256_and_si256(high[2 * half + part], _mm256_set1_epi32(16)));
                let value = scaled(_mm256_sub_epi32(codes, middle), scale);
                let value = if HAS_OFFSET { _mm256_sub_ps(value, _mm256_xor_ps(offset, sign)) } else { value };
                _mm256_storeu_ps(out.add(16 * half + 8 * part), value);
            }
        }
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn tq1_0(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let levels = scaled(_mm256_setr_epi32(-1, 0, 1, 0, -1, 0, 1, 0), f16_at(block.add(52)));
        // Stores the first digit of each fraction of 256, and returns the rest.
        let take_digit = |fractions: __m256i, at: usize| {
            let tripled = _mm256_mullo_epi16(_mm256_and_si256(fractions, _mm256_set1_epi32(255)), _mm256_set1_epi32(3));
            _mm256_storeu_ps(out.add(at), _mm256_permutevar_ps(levels, _mm256_srli_epi32(tripled, 8)));
            tripled
        };
        for part in 0..6 {
            let (start, step) = if part < 4 { (8 * part, 32) } else { (128 + 8 * part, 16) };
            (0..5).fold(unsigned(block.add(8 * part)), |fractions, digit| take_digit(fractions, start + step * digit));
        }
        let last = _mm256_cvtepu8_epi32(_mm_set1_epi32(block.add(48).cast::<i32>().read_unaligned()));
        take_digit(_mm256_mullo_epi16(last, _mm256_setr_epi32(1, 1, 1, 1, 3, 3, 3, 3)), 240);
        take_digit(_mm256_mullo_epi16(last, _mm256_setr_epi32(9, 9, 9, 9, 27, 27, 27, 27)), 248);
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn tq2_0(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let levels = scaled(_mm256_setr_epi32(-1, 0, 1, 2, -1, 0, 1, 2), f16_at(block.add(64)));
        for part in 0..8 {
            let mut codes = unsigned(block.add(8 * part));
            for group in 0..4 {
                _mm256_storeu_ps(
                    out.add(part / 4 * 128 + GROUP * group + part % 4 * 8),
                    _mm256_permutevar_ps(levels, codes),
                );
                codes = _mm256_srli_epi32(codes, 2);
            }
        }
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn q8_0(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let scale = f16_at(block);
        for part in 0..4 {
            _mm256_storeu_ps(out.add(8 * part), scaled(signed(block.add(2 + 8 * part)), scale));
        }
    });
}

/// Q4_K, or with fifth bits Q5_K.
#[target_feature(enable = "avx2,f16c")]
unsafe fn with_minimums<const HAS_FIFTH: bool>(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let (factors, mut both) = (k_quants::six_bit_factors(slice::from_raw_parts(block, 16)), [[0f32; 8]; 2]);
        for which in 0..2 {
            let factors = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(factors[which] as i64));
            _mm256_storeu_ps(both[which].as_mut_ptr(), scaled(factors, f16_at(block.add(2 * which))));
        }
        let (low, mut high) = (block.add(if HAS_FIFTH { 48 } else { 16 }), [_mm256_setzero_si256(); 4]);
        for (part, high) in high.iter_mut().enumerate().filter(|_| HAS_FIFTH) {
            *high = _mm256_slli_epi32(unsigned(block.add(16 + 8 * part)), 4);
        }
        for pair in 0..4 {
            for (part, high) in high.iter_mut().enumerate() {
                for (group, codes) in (2 * pair..).zip(nibbles(low.add(32 * pair + 8 * part))) {
                    let codes = _mm256_or_si256(codes, _mm256_and_si256(*high, _mm256_set1_epi32(16)));
                    let (scale, minimum) = (_mm256_set1_ps(both[0][group]), _mm256_set1_ps(both[1][group]));
                    _mm256_storeu_ps(out.add(GROUP * group + 8 * part), _mm256_sub_ps(scaled(codes, scale), minimum));
                    *high = _mm256_srli_epi32(*high, 1);
                }
            }
        }
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn q6_k(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let (scale, mut scales) = (f16_at(block.add(208)), [0f32; 8]);
        for half in 0..2 {
            _mm256_storeu_ps(scales.as_mut_ptr(), scaled(signed(block.add(192 + 8 * half)), scale));
            let bytes = |at: usize| _mm256_loadu_si256(block.add(at).cast());
            let (first, second, high) = (bytes(64 * half), bytes(64 * half + 32), bytes(128 + 32 * half));
            let groups = [
                (first, _mm256_slli_epi16(high, 4)),
                (second, _mm256_slli_epi16(high, 2)),
                (_mm256_srli_epi16(first, 4), high),
                (_mm256_srli_epi16(second, 4), _mm256_srli_epi16(high, 2)),
            ];
            for (group, (low, high)) in groups.into_iter().enumerate() {
                let low = _mm256_and_si256(low, _mm256_set1_epi8(15));
                let codes = _mm256_or_si256(low, _mm256_and_si256(high, _mm256_set1_epi8(48)));
                let (codes, out) = (_mm256_sub_epi8(codes, _mm256_set1_epi8(32)), out.add(128 * half + GROUP * group));
                store(_mm256_castsi256_si128(codes), _mm256_set1_ps(scales[2 * group]), out);
                store(_mm256_extracti128_si256(codes, 1), _mm256_set1_ps(scales[2 * group + 1]), out.add(16));
            }
        }
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn mxfp4(blocks: EncodedBlocks, values: Rows) {
    let table = std::array::from_fn(|code| levels::twice_e2m1(code as u8));
    blocks.for_each_in_rows(values, |block, out| {
        store_levels(&table, block.add(1), _mm256_set1_ps(levels::half_of_e8m0(block.read())), out)
    });
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn iq4_nl(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| store_levels(&levels::NONLINEAR, block.add(2), f16_at(block), out));
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn iq4_xs(blocks: EncodedBlocks, values: Rows) {
    blocks.for_each_in_rows(values, |block, out| {
        let (scale, head) = (f16_at(block), block.cast::<[u8; 8]>().read());
        for group in 0..8 {
            let scale = _mm256_mul_ps(scale, _mm256_set1_ps(levels::iq4_xs_factor(&head, group)));
            store_levels(&levels::NONLINEAR, block.add(8 + 16 * group), scale, out.add(GROUP * group));
        }
    });
}

/// A group whose nibbles pick from a table.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn store_levels(table: &[i8; 16], codes: *const u8, scale: __m256, out: *mut f32) {
    let (table, codes) = (_mm_loadu_si128(table.as_ptr().cast()), _mm_loadu_si128(codes.cast()));
    store(_mm_shuffle_epi8(table, _mm_and_si128(codes, _mm_set1_epi8(15))), scale, out);
    store(_mm_shuffle_epi8(table, _mm_and_si128(_mm_srli_epi16(codes, 4), _mm_set1_epi8(15))), scale, out.add(16));
}

/// Sixteen signed codes.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn store(codes: __m128i, scale: __m256, out: *mut f32) {
    _mm256_storeu_ps(out, scaled(_mm256_cvtepi8_epi32(codes), scale));
    _mm256_storeu_ps(out.add(8), scaled(_mm256_cvtepi8_epi32(_mm_unpackhi_epi64(codes, codes)), scale));
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn scaled(codes: __m256i, scale: __m256) -> __m256 {
    _mm256_mul_ps(scale, _mm256_cvtepi32_ps(codes))
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn f16_at(field: *const u8) -> __m256 {
    _mm256_cvtph_ps(_mm_set1_epi16(field.cast::<i16>().read_unaligned()))
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn signed(bytes: *const u8) -> __m256i {
    _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes.cast()))
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn unsigned(bytes: *const u8) -> __m256i {
    _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes.cast()))
}

/// The low nibbles of eight bytes, and their high ones.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn nibbles(bytes: *const u8) -> [__m256i; 2] {
    let bytes = unsigned(bytes);
    [_mm256_and_si256(bytes, _mm256_set1_epi32(15)), _mm256_srli_epi32(bytes, 4)]
}
