//! Vectors as 64 bytes: masked loads and stores, which touch no byte past a ragged end, and permutations.

use crate::kernels::rows::{Rows, lookahead, prefetch};
use crate::kernels::shuffles::LINE;
use crate::layout::FACE;
use std::arch::x86_64::*;

/// A constant vector, from an expression for its byte number `$at`.
macro_rules! bytes {
    ($at:ident => $byte:expr) => {
        const {
            let (mut bytes, mut $at) = ([0u8; 64], 0);
            while $at < 64 {
                (bytes[$at], $at) = ($byte as u8, $at + 1);
            }
            std::mem::transmute::<[u8; 64], __m512i>(bytes)
        }
    };
}
pub(super) use bytes;

/// The mask of a vector's first bytes, or of all.
#[inline(always)]
pub unsafe fn first(count: usize) -> __mmask64 {
    _bzhi_u64(u64::MAX, count.min(LINE) as u32)
}

/// Vector number `index` of `len` bytes, with zeros past their end.
#[inline(always)]
pub unsafe fn load(start: *const u8, len: usize, index: usize) -> __m512i {
    _mm512_maskz_loadu_epi8(first(len.saturating_sub(index * LINE)), start.wrapping_add(index * LINE).cast())
}

#[inline(always)]
pub unsafe fn store(start: *mut u8, len: usize, index: usize, vector: __m512i) {
    _mm512_mask_storeu_epi8(start.wrapping_add(index * LINE).cast(), first(len.saturating_sub(index * LINE)), vector)
}

/// The bytes at `places` among the first `count` vectors.
#[inline(always)]
pub unsafe fn pick([a, b, c, d]: [__m512i; 4], count: usize, places: __m512i) -> __m512i {
    if count <= 2 {
        return _mm512_permutex2var_epi8(a, places, b);
    }
    // The places that one permutation leaves out stay for the other.
    let is_upper = _mm512_movepi8_mask(places);
    _mm512_mask2_permutex2var_epi8(c, _mm512_mask2_permutex2var_epi8(a, places, !is_upper, b), is_upper, d)
}

/// Calls `each` with the start and the length of every group. Only the last may be short, so the others need no masks.
#[inline(always)]
pub fn for_each_group(len: usize, group: usize, mut each: impl FnMut(usize, usize)) {
    let mut start = 0;
    while start + group <= len {
        each(start, group);
        start += group;
    }
    if start < len {
        each(start, len - start);
    }
}

/// Converts rows of elements of `IN` bytes to elements of `OUT` bytes, in groups of up to four vectors.
#[inline(always)]
pub unsafe fn map_groups<const IN: usize, const OUT: usize>(
    (src, dst): (Rows, Rows),
    rows: usize,
    cols: usize,
    mut convert: impl FnMut([__m512i; 4]) -> [__m512i; 4],
) {
    let ahead = if IN == 1 || cols * IN >= 256 { src.next_reads(rows, cols * IN) } else { lookahead(src.stride) };
    if cols == FACE {
        // The rows of a face. Their masks are constants, and no work is spent on empty vectors.
        for row in 0..rows {
            map_group::<IN, OUT>(src.row(row), dst.row(row), FACE, ahead, &mut convert);
        }
        return;
    }
    for row in 0..rows {
        for_each_group(
            cols,
            group(IN, OUT),
            #[inline(always)]
            |col, count| {
                map_group::<IN, OUT>(
                    src.row(row).add(col * IN),
                    dst.row(row).add(col * OUT),
                    count,
                    ahead,
                    &mut convert,
                )
            },
        );
    }
}

/// The elements that fill one vector on the narrower side, or four on the wider.
const fn group(size: usize, other: usize) -> usize {
    let (narrow, wide) = if size < other { (size, other) } else { (other, size) };
    if wide <= 4 * narrow { LINE / narrow } else { 4 * LINE / wide }
}

#[inline(always)]
unsafe fn map_group<const IN: usize, const OUT: usize>(
    from: *const u8,
    to: *mut u8,
    count: usize,
    ahead: usize,
    convert: &mut impl FnMut([__m512i; 4]) -> [__m512i; 4],
) {
    let mut vectors = [_mm512_setzero_si512(); 4];
    for (index, vector) in vectors.iter_mut().enumerate().take(group(IN, OUT) * IN / LINE) {
        prefetch(from, ahead + index * LINE);
        *vector = load(from, count * IN, index);
    }
    for (index, vector) in convert(vectors).iter().enumerate().take((group(IN, OUT) * OUT).div_ceil(LINE)) {
        store(to, count * OUT, index, *vector);
    }
}

/// Transposes the 128-bit lanes of four vectors.
#[inline(always)]
pub unsafe fn transposed_lanes([a, b, c, d]: [__m512i; 4]) -> [__m512i; 4] {
    let (low, high) = (_mm512_shuffle_i32x4::<0x44>, _mm512_shuffle_i32x4::<0xEE>);
    let (even, odd) = (_mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xDD>);
    let [a, b, c, d] = [low(a, b), low(c, d), high(a, b), high(c, d)];
    [even(a, b), odd(a, b), even(c, d), odd(c, d)]
}
