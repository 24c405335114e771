//! Interleaves a few lines, and takes them apart, by table lookups: one form serves every size of element.

use crate::kernels::rows::for_each_start;
use crate::kernels::shuffles::{self, Tables};
use std::arch::aarch64::*;
use std::array::from_fn;

/// For each byte of `WAYS` registers, where it is in those of the other side.
const fn places<const SIZE: usize, const WAYS: usize>(interleaves: bool) -> [[u8; 16]; WAYS] {
    let (mut places, mut together) = ([[0; 16]; WAYS], 0);
    while together < 16 * WAYS {
        let apart = together / SIZE % WAYS * 16 + together / SIZE / WAYS * SIZE + together % SIZE;
        let (to, from) = if interleaves { (together, apart) } else { (apart, together) };
        (places[to / 16][to % 16], together) = (from as u8, together + 1);
    }
    places
}

#[inline(always)]
unsafe fn look_up<const WAYS: usize>(table: &[uint8x16_t; WAYS], places: &[u8; 16]) -> uint8x16_t {
    let places = vld1q_u8(places.as_ptr());
    match table[..] {
        [a, b] => vqtbl2q_u8(uint8x16x2_t(a, b), places),
        [a, b, c] => vqtbl3q_u8(uint8x16x3_t(a, b, c), places),
        [a, b, c, d] => vqtbl4q_u8(uint8x16x4_t(a, b, c, d), places),
        _ => unreachable!("two to four lines are interleaved"),
    }
}

pub unsafe fn interleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (bytes, places) = (tables.rows.len() * SIZE, const { places::<SIZE, WAYS>(true) });
    if bytes < 16 {
        return shuffles::interleave::<SIZE, WAYS>(src, dst, tables);
    }
    for &[to, from] in &tables.planes {
        let lines: [_; WAYS] = from_fn(|way| src.offset(from + tables.cols[way]));
        for_each_start(bytes, 16, |at| {
            let apart: [_; WAYS] = from_fn(|way| vld1q_u8(lines[way].add(at)));
            (0..WAYS)
                .for_each(|part| vst1q_u8(dst.offset(to).add(at * WAYS + 16 * part), look_up(&apart, &places[part])));
        });
    }
}

pub unsafe fn deinterleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (bytes, places) = (tables.cols.len() * SIZE, const { places::<SIZE, WAYS>(false) });
    if bytes < 16 {
        return shuffles::deinterleave::<SIZE, WAYS>(src, dst, tables);
    }
    for &[to, from] in &tables.planes {
        let lines: [_; WAYS] = from_fn(|way| dst.offset(to + tables.rows[way]));
        for_each_start(bytes, 16, |at| {
            let together = src.offset(from).add(at * WAYS).cast::<[uint8x16_t; WAYS]>().read_unaligned();
            (0..WAYS).for_each(|way| vst1q_u8(lines[way].add(at), look_up(&together, &places[way])));
        });
    }
}
