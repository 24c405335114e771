//! The K types: 256 evenly spaced codes, whose groups have small integer scales under one of float16.

use super::group::{Group, f16_at, field, u32_at};

pub fn q2_k(block: &[u8; 84], groups: &mut [Group; 8]) {
    let (scale, minimum) = (f16_at(block, 80), f16_at(block, 82));
    for (index, group) in groups.iter_mut().enumerate() {
        let (factors, codes) = (field::<2>(block, 2 * index), two_bits(block, 16, index));
        let minimums = factors.map(|both| minimum * f32::from(both >> 4));
        *group = Group { minimums, ..Group::new(factors.map(|both| scale * f32::from(both & 15)), |i| codes[i] as i8) };
    }
}

pub fn q3_k(block: &[u8; 110], groups: &mut [Group; 8]) {
    let (scale, high) = (f16_at(block, 108), field::<32>(block, 0));
    let scale = |half: usize| {
        let (low, high) = (block[96 + half % 8] >> (half / 8 * 4) & 15, block[104 + half % 4] >> (half / 4 * 2) & 3);
        scale * f32::from((low | high << 4) as i8 - 32)
    };
    for (index, group) in groups.iter_mut().enumerate() {
        let low = two_bits(block, 32, index);
        let code = |i: usize| low[i] as i8 - if high[i] & 1 << index == 0 { 4 } else { 0 };
        *group = Group::new([scale(2 * index), scale(2 * index + 1)], code);
    }
}

pub fn q4_k(block: &[u8; 144], groups: &mut [Group; 8]) {
    with_minimums(block, groups, |index| four_bits(block, 16, index));
}

pub fn q5_k(block: &[u8; 176], groups: &mut [Group; 8]) {
    with_minimums(block, groups, |index| {
        let (low, high) = (four_bits(block, 48, index), field::<32>(block, 16));
        std::array::from_fn(|i| low[i] | if high[i] & 1 << index == 0 { 0 } else { 16 })
    });
}

pub fn q6_k(block: &[u8; 210], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 208);
    for (index, group) in groups.iter_mut().enumerate() {
        let (low, high) = (field::<32>(block, index / 4 * 64 + index % 2 * 32), two_bits(block, 128, index));
        let scales = field(block, 192 + 2 * index).map(|factor| scale * f32::from(factor as i8));
        *group = Group::new(scales, |i| (low[i] >> (index % 4 / 2 * 4) & 15 | high[i] << 4) as i8 - 32);
    }
}

/// The six-bit scales of the eight groups of a Q4_K or Q5_K block, a byte each, and their minimums.
#[inline(always)]
pub fn six_bit_factors(block: &[u8]) -> [u64; 2] {
    let joined = |first: u32, nibbles: u32| {
        u64::from(first & 0x3F3F_3F3F) | u64::from(nibbles & 0x0F0F_0F0F | first >> 2 & 0x3030_3030) << 32
    };
    [joined(u32_at(block, 4), u32_at(block, 12)), joined(u32_at(block, 8), u32_at(block, 12) >> 4)]
}

#[inline(always)]
fn with_minimums(block: &[u8], groups: &mut [Group; 8], codes: impl Fn(usize) -> [u8; 32]) {
    let (scale, minimum) = (f16_at(block, 0), f16_at(block, 2));
    let [scales, minimums] = six_bit_factors(block).map(u64::to_le_bytes);
    for (index, group) in groups.iter_mut().enumerate() {
        let (codes, minimums) = (codes(index), [minimum * f32::from(minimums[index]); 2]);
        *group = Group { minimums, ..Group::new([scale * f32::from(scales[index]); 2], |i| codes[i] as i8) };
    }
}

/// Four groups share 32 bytes.
#[inline(always)]
fn two_bits(block: &[u8], at: usize, group: usize) -> [u8; 32] {
    let bytes: [u8; 32] = field(block, at + group / 4 * 32);
    std::array::from_fn(|i| bytes[i] >> (group % 4 * 2) & 3)
}

/// Two groups share 32 bytes.
#[inline(always)]
fn four_bits(block: &[u8], at: usize, group: usize) -> [u8; 32] {
    let bytes: [u8; 32] = field(block, at + group / 2 * 32);
    std::array::from_fn(|i| bytes[i] >> (group % 2 * 4) & 15)
}
