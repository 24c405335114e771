//! Packs block floats from rows of float32, or of bfloat16.

use super::moves::{move_grid, transposed_squares};
use crate::kernels::encoded_blocks::EncodedBlocks;
use crate::kernels::rows::{Rows, lookahead, prefetch};
use crate::kernels::shuffles::LINE;
use crate::layout::FACE;
use std::arch::x86_64::*;

#[inline(never)]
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
        exponent.write(pack_one::<BITS, TIES_AWAY, FROM_BF16>(row, out))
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

/// For eight shared exponents, the powers of two whose products align the values. `None` if a block has an infinity or a
/// NaN, or is so tiny that its power of two is no float32.
#[inline]
#[target_feature(enable = "avx2")]
fn scales<const BITS: usize, const FROM_BF16: bool>(shared: __m256i) -> Option<__m256> {
    let (splat, zero) = (|value: i32| _mm256_set1_epi32(value), _mm256_setzero_si256());
    let is_tiny = _mm256_and_si256(_mm256_cmpgt_epi32(splat(24), shared), _mm256_cmpgt_epi32(shared, zero));
    let are_usual = _mm256_movemask_epi8(_mm256_or_si256(is_tiny, _mm256_cmpeq_epi32(shared, splat(255)))) == 0;
    let scales = _mm256_slli_epi32(_mm256_sub_epi32(splat(252 + if FROM_BF16 { BITS as i32 } else { 25 }), shared), 23);
    // A block of zeros and subnormals gets the scale 0.
    are_usual.then_some(_mm256_castsi256_ps(_mm256_sign_epi32(scales, shared)))
}

/// Eight values as signed integers, which the processor rounds.
#[inline]
#[target_feature(enable = "avx2")]
fn round<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(bits: __m256i, scales: __m256) -> __m256i {
    let mut units = _mm256_mul_ps(_mm256_castsi256_ps(bits), scales);
    if !FROM_BF16 {
        // The format drops the bits below the largest value's 24 before it rounds. bfloat16 has none there that matter.
        let aligned = _mm256_round_ps(units, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
        units = _mm256_mul_ps(aligned, _mm256_set1_ps(1.0 / (1 << (25 - BITS)) as f32));
    }
    let half = _mm256_or_ps(_mm256_and_ps(units, _mm256_set1_ps(-0.0)), _mm256_set1_ps(0.5));
    if TIES_AWAY { _mm256_cvttps_epi32(_mm256_add_ps(units, half)) } else { _mm256_cvtps_epi32(units) }
}

/// Writes the codes of two blocks, from signed bytes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn store_two<const BITS: usize>(signed: __m256i, out: *mut u8) {
    let magnitudes = _mm256_min_epu8(_mm256_abs_epi8(signed), _mm256_set1_epi8(i8::MAX >> (8 - BITS)));
    let signs = if BITS == 8 { signed } else { _mm256_cmpgt_epi8(_mm256_setzero_si256(), signed) };
    let codes = _mm256_or_si256(magnitudes, _mm256_and_si256(signs, _mm256_set1_epi8((1u8 << (BITS - 1)) as i8)));
    if BITS == 8 {
        _mm256_storeu_si256(out.cast(), codes)
    } else {
        let pairs = low_bytes(_mm256_maddubs_epi16(codes, _mm256_set1_epi16(0x1001)));
        _mm_storeu_si128(out.cast(), pairs)
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn low_bytes(words: __m256i) -> __m128i {
    _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1))
}

/// A row as two vectors of float32. Each has the same half of both 128-bit lanes of bfloat16, as packing needs.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load<const FROM_BF16: bool>(row: *const u8) -> [__m256i; 2] {
    let (first, zero) = (_mm256_loadu_si256(row.cast()), _mm256_setzero_si256());
    match FROM_BF16 {
        true => [_mm256_unpacklo_epi16(zero, first), _mm256_unpackhi_epi16(zero, first)],
        false => [first, _mm256_loadu_si256(row.add(32).cast())],
    }
}

/// Returns false, and writes nothing, if the blocks have no [`scales`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn pack_eight<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    values: Rows,
    exponents: *mut u8,
    codes: *mut u8,
) -> bool {
    let mut tops = [_mm256_setzero_si256(); 8];
    for (block, top) in tops.iter_mut().enumerate() {
        let unsigned = |half: usize| _mm256_slli_epi16(_mm256_loadu_si256(values.row(block).add(32 * half).cast()), 1);
        *top = if FROM_BF16 { unsigned(0) } else { _mm256_max_epu16(unsigned(0), unsigned(1)) };
    }
    let top = maxima(&tops);
    let shared = _mm256_srli_epi32(if FROM_BF16 { _mm256_max_epu16(top, _mm256_slli_epi32(top, 16)) } else { top }, 24);
    let Some(scales) = scales::<BITS, FROM_BF16>(shared) else { return false };
    let words = _mm_packus_epi32(_mm256_castsi256_si128(shared), _mm256_extracti128_si256(shared, 1));
    _mm_storel_epi64(exponents.cast(), _mm_packus_epi16(words, words));

    let scales: [f32; 8] = std::mem::transmute(scales);
    let signed = |block: usize| {
        let ([low, high], scale) = (load::<FROM_BF16>(values.row(block)), _mm256_set1_ps(scales[block]));
        let round = |bits| round::<BITS, TIES_AWAY, FROM_BF16>(bits, scale);
        _mm256_packs_epi32(round(low), round(high))
    };
    let order =
        if FROM_BF16 { _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7) } else { _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7) };
    for block in [0, 2, 4, 6] {
        let both = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(signed(block), signed(block + 1)), order);
        store_two::<BITS>(both, codes.add(2 * BITS * block));
    }
    true
}

/// Packs a face whose blocks are the columns of `values`. The maxima and the rounding are then vertical, and only
/// bytes are transposed.
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn pack_columns<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    blocks: EncodedBlocks,
    values: Rows,
) {
    let (exponents, codes) = face_to_write::<BITS>(blocks);
    let mut tops = [_mm256_setzero_si256(); 2];
    // A copy, because rows whose distance is a power of two would evict each other before they are read again.
    let mut rows = [tops; FACE];
    for (index, row) in rows.iter_mut().enumerate() {
        prefetch(values.row(index), 4 * LINE);
        for half in 0..if FROM_BF16 { 1 } else { 2 } {
            row[half] = _mm256_loadu_si256(values.row(index).add(32 * half).cast());
            tops[half] = _mm256_max_epu16(tops[half], _mm256_add_epi16(row[half], row[half]));
        }
    }
    let tops = load::<FROM_BF16>(tops.as_ptr().cast());
    let shared = [_mm256_srli_epi32(tops[0], 24), _mm256_srli_epi32(tops[1], 24)];
    let (Some(low), Some(high)) = (scales::<BITS, FROM_BF16>(shared[0]), scales::<BITS, FROM_BF16>(shared[1])) else {
        return transpose_and_pack::<BITS, TIES_AWAY, FROM_BF16>(values, exponents, codes);
    };
    let signed = |row: usize| {
        let (bits, round) = (load::<FROM_BF16>(rows[row].as_ptr().cast()), round::<BITS, TIES_AWAY, FROM_BF16>);
        _mm256_packs_epi32(round(bits[0], low), round(bits[1], high))
    };
    let in_pairs = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    let columns = transposed_squares::<2>(
        #[inline(always)]
        |pair| _mm256_shuffle_epi8(_mm256_packs_epi16(signed(2 * pair), signed(2 * pair + 1)), in_pairs),
    );
    // Packing float32 has put the second four columns into the upper lane, and the third four into the lower.
    let words = _mm256_packus_epi32(shared[0], shared[1]);
    let words = if FROM_BF16 { words } else { _mm256_permute4x64_epi64(words, 0b11_01_10_00) };
    _mm_storeu_si128(exponents.cast(), low_bytes(words));
    for at in [0, 2, 4, 6] {
        let [lower, upper] = if FROM_BF16 { [at, at + 8] } else { [at + (at & 4), at + (at & 4) + 4] };
        let (first, second) = (columns[at], columns[at + 1]);
        store_two::<BITS>(_mm256_permute2x128_si256(first, second, 0x20), codes.add(2 * BITS * lower));
        store_two::<BITS>(_mm256_permute2x128_si256(first, second, 0x31), codes.add(2 * BITS * upper));
    }
}

/// Where a face's exponents and its codes lie.
#[inline(always)]
pub fn face_to_write<const BITS: usize>(blocks: EncodedBlocks) -> (*mut u8, *mut u8) {
    let (exponents, codes) = blocks.of_block_floats::<BITS>().first_block();
    // The next tile, which a transpose comes to only after those below this one. Streaming stores would gain a
    // tenth on one thread, and lose a quarter on two.
    let next = LINE + 128 * BITS;
    prefetch(exponents, next);
    (0..BITS / 2).for_each(|line| prefetch(codes, next + line * LINE));
    (exponents, codes)
}

/// For a face with any values.
#[cold]
#[inline(never)]
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn transpose_and_pack<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    values: Rows,
    exponents: *mut u8,
    codes: *mut u8,
) {
    let mut face = [[0u32; FACE]; FACE];
    let rows = Rows { start: face.as_mut_ptr().cast(), stride: size_of_val(&face[0]) as isize };
    match FROM_BF16 {
        true => move_grid::<2>(values.grid(2).transposed(), rows.grid(2), FACE, FACE),
        false => move_grid::<4>(values.grid(4).transposed(), rows.grid(4), FACE, FACE),
    }
    for block in 0..FACE {
        exponents
            .add(block)
            .write(pack_one::<BITS, TIES_AWAY, FROM_BF16>(rows.row(block), codes.add(2 * BITS * block)));
    }
}

/// Any 16 values, in integer arithmetic. Returns their exponent.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn pack_one<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>(
    row: *const u8,
    out: *mut u8,
) -> u8 {
    let half = |half: usize| match FROM_BF16 {
        true => _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(row.cast::<__m128i>().add(half))), 16),
        false => _mm256_loadu_si256(row.cast::<__m256i>().add(half)),
    };
    let (low, high) = (half(0), half(1));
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
    let codes = _mm_shuffle_epi32(low_bytes(codes), 0b11_01_10_00);
    if BITS == 8 {
        _mm_storeu_si128(out.cast(), codes);
    } else {
        let pairs = _mm_maddubs_epi16(codes, _mm_set1_epi16(0x1001));
        _mm_storel_epi64(out.cast(), _mm_packus_epi16(pairs, pairs));
    }
    _mm256_cvtsi256_si32(shared) as u8
}
