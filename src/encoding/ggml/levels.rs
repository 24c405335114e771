//! The types whose four-bit codes stand for unevenly spaced levels.

use super::group::{Group, ONES, f16_at, field, nibbles, u16_at};

/// The levels of IQ4_NL and IQ4_XS.
pub const NONLINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

pub fn iq4_nl(block: &[u8; 18], [group]: &mut [Group; 1]) {
    nonlinear(f16_at(block, 0), &field(block, 2), group);
}

pub fn iq4_xs(block: &[u8; 136], groups: &mut [Group; 8]) {
    let scale = f16_at(block, 0);
    for (index, group) in groups.iter_mut().enumerate() {
        nonlinear(scale * iq4_xs_factor(block, index), &field(block, 8 + 16 * index), group);
    }
}

#[inline(always)]
pub fn iq4_xs_factor(block: &[u8], group: usize) -> f32 {
    let (low, high) = (block[4 + group / 2] >> (group % 2 * 4) & 15, (u16_at(block, 2) >> (2 * group) & 3) as u8);
    f32::from((low | high << 4) as i8 - 32)
}

pub fn mxfp4(block: &[u8; 17], [group]: &mut [Group; 1]) {
    let codes = nibbles(block, 1);
    *group = Group::new([half_of_e8m0(block[0]); 2], |i| twice_e2m1(codes[i]));
}

/// Each 16 elements have a scale and eight bytes.
pub fn nvfp4(block: &[u8; 36], groups: &mut [Group; 2]) {
    for (index, group) in groups.iter_mut().enumerate() {
        let word = |word: usize| {
            u64::from_le_bytes(field(block, 4 + 16 * index + word / 2 * 8)) >> (word % 2 * 4) & (15 * ONES)
        };
        *group = Group::of_words(field(block, 2 * index).map(half_of_ue4m3), word);
    }
    for group in groups {
        group.codes = std::array::from_fn(|i| twice_e2m1(group.codes[i] as u8));
    }
}

/// An integer, so there is no -0.
#[inline(always)]
pub const fn twice_e2m1(code: u8) -> i8 {
    let low = code & 7;
    let magnitude = (low + low.saturating_sub(4) + 2 * low.saturating_sub(6)) as i8;
    if code & 8 == 0 { magnitude } else { -magnitude }
}

/// Unlike in float8_e8m0fnu, 255 is a number.
#[inline(always)]
pub fn half_of_e8m0(exponent: u8) -> f32 {
    f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { u32::from(exponent - 1) << 23 })
}

/// The top bit is no sign, and the code of NaN stands for 0.
#[inline(always)]
fn half_of_ue4m3(code: u8) -> f32 {
    match code & 0x7F {
        _ if code == 0x7F => 0.0,
        subnormal @ ..8 => f32::from(subnormal) / 1024.0,
        normal => f32::from_bits((u32::from(normal) << 20) + (119 << 23)),
    }
}

#[inline(never)]
fn nonlinear(scale: f32, bytes: &[u8; 16], group: &mut Group) {
    (group.scales, group.minimums) = ([scale; 2], [0.0; 2]);
    for (i, &byte) in bytes.iter().enumerate() {
        (group.codes[i], group.codes[16 + i]) = (NONLINEAR[usize::from(byte & 15)], NONLINEAR[usize::from(byte >> 4)]);
    }
}
