//! Transposes and interleaves, a cache line in each vector.

use super::bytes::{first, for_each_group, load, pick, store, transposed_lanes};
use crate::kernels::avx2;
use crate::kernels::rows::{for_each_start, prefetch};
use crate::kernels::shuffles::{LINE, ShuffleKernel, Tables};
use std::arch::x86_64::*;

pub fn transposer<const SIZE: usize>(tables: &Tables, streaming: bool) -> ShuffleKernel {
    // With half of each vector empty, narrower ones do as well.
    match tables.cols.len().min(tables.rows.len()) * SIZE
        >= if cuts_squares(SIZE, streaming) { LINE / 2 + 1 } else { LINE }
    {
        true if !streaming => transpose::<SIZE, false>,
        true if tables.stream_alignment(SIZE) == Some(LINE) => transpose::<SIZE, true>,
        _ => avx2::shuffles::transposer::<SIZE>(tables, streaming),
    }
}

/// Squares of narrow elements have too many lines for it to pay.
const fn cuts_squares(size: usize, streaming: bool) -> bool {
    size >= 4 && !streaming
}

/// Squares with a line on each side. The last overlaps the one before it, and masks cut one that is larger than the cell.
#[target_feature(enable = "avx512vbmi,bmi2")]
unsafe fn transpose<const SIZE: usize, const STREAM: bool>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (side, lane, rows, cols) = (LINE / SIZE, 16 / SIZE, &tables.rows[..], &tables.cols[..]);
    let (height, width) =
        if cuts_squares(SIZE, STREAM) { (rows.len().min(side), cols.len().min(side)) } else { (side, side) };
    let (read, written) = (first(height * SIZE), first(width * SIZE));
    let mut quarters = [[_mm512_setzero_si512(); 16]; 4];
    for &[to, from] in &tables.planes {
        for_each_start(
            cols.len(),
            side,
            #[inline(always)]
            |col| {
                let (cols, dst) = (cols.as_ptr().add(col), dst.offset(to).add(col * SIZE));
                for_each_start(
                    rows.len(),
                    side,
                    #[inline(always)]
                    |row| {
                        let (src, rows) = (src.offset(from).add(row * SIZE), rows.as_ptr().add(row));
                        for (quarter, lines) in quarters.iter_mut().enumerate() {
                            transpose_in_lanes::<SIZE>(lines, |line| {
                                // A cell fills more than half of a square.
                                let col = quarter * lane + line;
                                let from = src.offset(*cols.add(if !cuts_squares(SIZE, STREAM) || quarter < 2 {
                                    col
                                } else {
                                    col.min(width - 1)
                                }));
                                if STREAM {
                                    prefetch(from, 4 * LINE);
                                }
                                _mm512_maskz_loadu_epi8(read, from.cast())
                            });
                        }
                        #[expect(clippy::needless_range_loop, reason = "it indexes each quarter")]
                        for line in 0..lane {
                            let four = [quarters[0][line], quarters[1][line], quarters[2][line], quarters[3][line]];
                            for (quarter, vector) in transposed_lanes(four).into_iter().enumerate() {
                                let row = quarter * lane + line;
                                if STREAM {
                                    _mm512_stream_si512(dst.offset(*rows.add(row)).cast(), vector)
                                } else if quarter < 2 || row < height {
                                    _mm512_mask_storeu_epi8(dst.offset(*rows.add(row)).cast(), written, vector)
                                }
                            }
                        }
                    },
                );
            },
        );
    }
}

/// Each 128-bit lane holds one square. A perfect shuffle, once per halving, transposes it.
#[inline(always)]
unsafe fn transpose_in_lanes<const SIZE: usize>(out: &mut [__m512i; 16], load: impl Fn(usize) -> __m512i) {
    let (side, mut lines) = (16 / SIZE, [_mm512_setzero_si512(); 16]);
    for (index, line) in lines.iter_mut().enumerate().take(side) {
        *line = load(index);
    }
    for _ in 0..side.ilog2() {
        let before = lines;
        for pair in 0..side / 2 {
            let (a, b) = (before[pair], before[pair + side / 2]);
            (lines[2 * pair], lines[2 * pair + 1]) = match SIZE {
                1 => (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)),
                2 => (_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)),
                4 => (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)),
                _ => (_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)),
            };
        }
    }
    out[..side].copy_from_slice(&lines[..side]);
}

/// Where each byte of `ways` vectors comes from, when `ways` lines are interleaved or, if not `joins`, taken apart.
const fn places(size: usize, ways: usize, joins: bool) -> [u8; 4 * LINE] {
    let (mut places, mut byte, per_line) = ([0; 4 * LINE], 0, LINE / size);
    while byte < ways * LINE {
        let at = byte / size;
        let from = if joins { at % ways * per_line + at / ways } else { at % per_line * ways + at / per_line };
        (places[byte], byte) = ((from * size + byte % size) as u8, byte + 1);
    }
    places
}

pub unsafe fn interleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    permute::<WAYS, true>(src, dst, tables, tables.rows.len() * SIZE, const { &places(SIZE, WAYS, true) })
}

pub unsafe fn deinterleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    permute::<WAYS, false>(src, dst, tables, tables.cols.len() * SIZE, const { &places(SIZE, WAYS, false) })
}

/// Moves between `WAYS` lines of `bytes` each and their interleaved form.
#[inline(never)]
#[target_feature(enable = "avx512vbmi,bmi2")]
unsafe fn permute<const WAYS: usize, const JOINS: bool>(
    src: *const u8,
    dst: *mut u8,
    tables: &Tables,
    bytes: usize,
    places: &[u8; 4 * LINE],
) {
    let lines = *(if JOINS { &tables.cols } else { &tables.rows }).first_chunk::<WAYS>().expect("a line for each way");
    let places = std::mem::transmute::<[u8; 4 * LINE], [__m512i; 4]>(*places);
    for &[to, from] in &tables.planes {
        let (src, dst) = (src.offset(from), dst.offset(to));
        for_each_group(
            bytes,
            LINE,
            #[inline(always)]
            |start, len| {
                let mut vectors = [_mm512_setzero_si512(); 4];
                for (way, &line) in lines.iter().enumerate() {
                    vectors[way] = if JOINS {
                        prefetch(src.offset(line).add(start), 16 * LINE);
                        load(src.offset(line).add(start), len, 0)
                    } else {
                        load(src.add(start * WAYS), len * WAYS, way)
                    };
                }
                for (way, &line) in lines.iter().enumerate() {
                    match (JOINS, pick(vectors, WAYS, places[way])) {
                        (true, vector) => store(dst.add(start * WAYS), len * WAYS, way, vector),
                        (false, vector) => store(dst.offset(line).add(start), len, 0, vector),
                    }
                }
            },
        );
    }
}
