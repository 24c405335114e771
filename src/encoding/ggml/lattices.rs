//! The IQ1, IQ2 and IQ3 types, whose codes pick points of a grid: four or eight elements at once.

use super::grids;
use super::group::{Group, ONES, f16_at, field, u16_at, u32_at, widen};

pub fn iq2_xxs(block: &[u8; 66], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        let (picks, rest) = (field::<4>(block, 2 + 8 * index), u32_at(block, 6 + 8 * index));
        let word = |word: usize| signed(iq2(grids::IQ2_XXS[usize::from(picks[word])]), even(rest >> (7 * word)));
        *group = Group::of_words([scale * odd(rest >> 28) / 8.0; 2], word);
    }
}

pub fn iq2_xs(block: &[u8; 74], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        *group = Group::of_words(iq2_scales(scale, block[66 + index]), |word| {
            let both = u16_at(block, 2 + 8 * index + 2 * word);
            signed(iq2(grids::IQ2_XS[usize::from(both & 511)]), even(u32::from(both >> 9)))
        });
    }
}

pub fn iq2_s(block: &[u8; 82], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        *group = Group::of_words(iq2_scales(scale, block[74 + index]), |word| {
            let (at, high) = (4 * index + word, usize::from(block[66 + index] >> (2 * word) & 3));
            signed(iq2(grids::IQ2_S[usize::from(block[2 + at]) | high << 8]), block[34 + at])
        });
    }
}

pub fn iq3_xxs(block: &[u8; 98], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = u32_at(block, 66 + 4 * index);
        *group = Group::of_words([scale * odd(rest >> 28) / 4.0; 2], |word| {
            let levels = spread_nibbles(field(block, 2 + 8 * index + 2 * word).map(|at| grids::IQ3_XXS[at as usize]));
            // 4, 12 and so on to 52, and then 62.
            signed(8 * levels + 4 * ONES + ((levels + ONES) >> 2 & (2 * ONES)), even(rest >> (7 * word)))
        });
    }
}

pub fn iq3_s(block: &[u8; 110], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        let factor = odd(u32::from(block[106 + index / 2] >> (index % 2 * 4) & 15));
        let pick = |at: usize| usize::from(block[2 + 8 * index + at]) | usize::from(block[66 + index] >> at & 1) << 8;
        *group = Group::of_words([scale * factor; 2], |word| {
            let levels = spread_nibbles([grids::IQ3_S[pick(2 * word)], grids::IQ3_S[pick(2 * word + 1)]]);
            signed(2 * levels + ONES, block[74 + 4 * index + word])
        });
    }
}

pub fn iq1_s(block: &[u8; 50], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        let rest = u32::from(u16_at(block, 34 + 2 * index));
        let word = |word: usize| iq1(block[2 + 4 * index + word], rest >> (3 * word), rest >> 15);
        *group = Group::of_words([scale * odd(rest >> 12 & 7) / 8.0; 2], word);
    }
}

/// The float16 scale lies in the top nibbles of the four words that hold the groups' own.
pub fn iq1_m(block: &[u8; 56], groups: &mut [Group; 8]) {
    let scale = widen((0..4).fold(0, |bits, word| bits | u16_at(block, 48 + 2 * word) >> 12 << (4 * word)));
    for (index, group) in groups.iter_mut().enumerate() {
        let factors = u32::from(u16_at(block, 48 + index / 2 * 2) >> (index % 2 * 6));
        *group = Group::of_words([factors & 7, factors >> 3 & 7].map(|factor| scale * odd(factor) / 8.0), |word| {
            let rest = u32::from(u16_at(block, 32 + 2 * index) >> (4 * word));
            iq1(block[4 * index + word], rest, rest >> 3 & 1)
        });
    }
}

#[inline(always)]
fn odd(count: u32) -> f32 {
    (2 * count as i32 + 1) as f32
}

#[inline(always)]
fn iq2_scales(scale: f32, factors: u8) -> [f32; 2] {
    [factors & 15, factors >> 4].map(|factor| scale * odd(factor.into()) / 8.0)
}

/// The levels are 8, 25 and 43.
#[inline(always)]
fn iq2(point: u16) -> u64 {
    let levels = spread_pairs(point);
    8 * ONES + 17 * levels + (levels >> 1 & ONES)
}

/// In eighths, the levels are -8, 0 and 8, all moved up or else down by one.
#[inline(always)]
fn iq1(low: u8, high: u32, moves_down: u32) -> u64 {
    let levels = spread_pairs(grids::IQ1[usize::from(low) | (high as usize & 7) << 8]);
    // Under a bias of 128, no byte borrows from the next.
    (8 * levels + (121 - 2 * u64::from(moves_down)) * ONES) ^ (128 * ONES)
}

/// Seven signs, and an eighth that makes the number of negative ones even.
#[inline(always)]
fn even(signs: u32) -> u8 {
    let signs = signs as u8 & 0x7F;
    signs | (signs.count_ones() as u8) << 7
}

/// No magnitude is 0, so none carries into the next.
#[inline(always)]
fn signed(magnitudes: u64, signs: u8) -> u64 {
    let negative = spread_bits(signs);
    (magnitudes ^ (negative * 255)) + negative
}

/// A byte for each bit, the lowest first.
#[inline(always)]
fn spread_bits(bits: u8) -> u64 {
    (((u64::from(bits) * ONES) & 0x8040_2010_0804_0201) + 0x7F * ONES) >> 7 & ONES
}

/// A byte for each two bits.
#[inline(always)]
fn spread_pairs(point: u16) -> u64 {
    const SPREAD: [u32; 256] = {
        let (mut table, mut byte) = ([0; 256], 0);
        while byte < 256 {
            table[byte as usize] = (byte | byte << 6 | byte << 12 | byte << 18) & 0x0303_0303;
            byte += 1;
        }
        table
    };
    let [low, high] = point.to_le_bytes().map(|byte| u64::from(SPREAD[usize::from(byte)]));
    low | high << 32
}

/// A byte for each nibble.
#[inline(always)]
fn spread_nibbles([low, high]: [u16; 2]) -> u64 {
    let halves = u64::from(low) | u64::from(high) << 32;
    let bytes = (halves | halves << 8) & 0x00FF_00FF_00FF_00FF;
    (bytes | bytes << 4) & (15 * ONES)
}
