//! The types with one float16 scale for a block of evenly spaced codes.

use super::group::{Group, f16_at, field, nibbles};
use std::array::from_fn;

pub fn q4_0(block: &[u8; 18], [group]: &mut [Group; 1]) {
    let codes = nibbles(block, 2);
    *group = Group::new([f16_at(block, 0); 2], |i| codes[i] as i8 - 8);
}

pub fn q4_1(block: &[u8; 20], [group]: &mut [Group; 1]) {
    *group = with_offset(block, nibbles(block, 4));
}

pub fn q5_0(block: &[u8; 22], [group]: &mut [Group; 1]) {
    let codes = five_bits(block, 2);
    *group = Group::new([f16_at(block, 0); 2], |i| codes[i].wrapping_sub(16) as i8);
}

pub fn q5_1(block: &[u8; 24], [group]: &mut [Group; 1]) {
    *group = with_offset(block, five_bits(block, 4));
}

pub fn q8_0(block: &[u8; 34], [group]: &mut [Group; 1]) {
    *group = Group::new([f16_at(block, 0); 2], |i| block[2 + i] as i8);
}

/// A byte is a fraction of 256 whose first five digits in base 3 are codes.
pub fn tq1_0(block: &[u8; 54], groups: &mut [Group; 8]) {
    const POWERS: [u8; 5] = [1, 3, 9, 27, 81];
    let scales = [f16_at(block, 52); 2];
    for (index, group) in groups.iter_mut().enumerate() {
        let shifted = |at: usize, digit: usize| field::<16>(block, at).map(|byte| byte.wrapping_mul(POWERS[digit]));
        let halves = match index {
            0..5 => [shifted(0, index), shifted(16, index)],
            5..7 => [shifted(32, 2 * index - 10), shifted(32, 2 * index - 9)],
            _ => [shifted(32, 4), from_fn(|i| block[48 + i % 4].wrapping_mul(POWERS[i / 4]))],
        };
        let fractions = halves.as_flattened();
        *group = Group::new(scales, |i| i8::from(fractions[i] > 170) - i8::from(fractions[i] < 86));
    }
}

pub fn tq2_0(block: &[u8; 66], groups: &mut [Group; 8]) {
    let scales = [f16_at(block, 64); 2];
    for (index, group) in groups.iter_mut().enumerate() {
        let codes: [u8; 32] = field(block, index / 4 * 32);
        *group = Group::new(scales, |i| (codes[i] >> (index % 4 * 2) & 3) as i8 - 1);
    }
}

/// The fifth bits of all codes come before their nibbles.
#[inline(always)]
fn five_bits(block: &[u8], at: usize) -> [u8; 32] {
    let (low, high) = (nibbles(block, at + 4), field::<4>(block, at));
    from_fn(|i| low[i] | if high[i / 8] & 1 << (i % 8) == 0 { 0 } else { 16 })
}

/// For a block that starts with its scale and with what is added to each value. A NaN keeps its sign.
#[inline(always)]
fn with_offset(block: &[u8], codes: [u8; 32]) -> Group {
    let offset = f16_at(block, 2);
    let minimums = [if offset.is_nan() { offset } else { -offset }; 2];
    Group { minimums, ..Group::new([f16_at(block, 0); 2], |i| codes[i] as i8) }
}
