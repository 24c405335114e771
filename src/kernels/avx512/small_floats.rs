//! Decodes floats of up to 8 bits by looking up the two bytes of their bfloat16 values.

use super::bytes::{bytes, map_groups, pick};
use crate::dtype::small_float::SmallFloat;
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;

/// The low and the high byte for each code.
type Table = [[u8; 256]; 2];

const fn table(code: u8) -> Table {
    let (values, mut table, mut at) = (SmallFloat::of_code(code).unwrap().values(), [[0; 256]; 2], 0);
    while at < 256 {
        [_, _, table[0][at], table[1][at]] = values[at].to_le_bytes();
        at += 1;
    }
    table
}

/// To bfloat16 or float32, by their `SIZE`.
pub unsafe fn decode<const CODE: u8, const SIZE: usize>(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    look_up::<SIZE>((src, dst), rows, cols, const { &table(CODE) });
    true
}

#[inline(never)]
#[target_feature(enable = "avx512vbmi,bmi2")]
unsafe fn look_up<const SIZE: usize>(ends: (Rows, Rows), rows: usize, cols: usize, table: &Table) {
    let ([low, high], zero) = (std::mem::transmute::<Table, [[__m512i; 4]; 2]>(*table), _mm512_setzero_si512());
    // Unpacking stays within lanes, so the codes are dealt to the lanes in turn beforehand.
    let dealt = bytes!(at => (at % 16 / (16 / SIZE) * 4 + at / 16) * (16 / SIZE) + at % (16 / SIZE));
    map_groups::<1, SIZE>(ends, rows, cols, |[codes, ..]| {
        let codes = _mm512_permutexvar_epi8(dealt, codes);
        let (low, high) = (pick(low, 4, codes), pick(high, 4, codes));
        let (a, b) = (_mm512_unpacklo_epi8(low, high), _mm512_unpackhi_epi8(low, high));
        let (first, last) = (_mm512_unpacklo_epi16, _mm512_unpackhi_epi16);
        if SIZE == 2 { [a, b, zero, zero] } else { [first(zero, a), last(zero, a), first(zero, b), last(zero, b)] }
    });
}
