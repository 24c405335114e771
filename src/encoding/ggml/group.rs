//! The form that every ggml block unpacks to, and the fields that many are made of.

use std::array::from_fn;

pub const GROUP: usize = 32;

/// Adjacent elements. Each is worth its code times the scale of its half, less the minimum of its half.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Group {
    pub codes: [i8; GROUP],
    pub scales: [f32; 2],
    pub minimums: [f32; 2],
}

impl Group {
    /// Subtracting 0 changes no value, not even -0.
    #[inline(always)]
    pub(super) fn new(scales: [f32; 2], code: impl FnMut(usize) -> i8) -> Self {
        Self { codes: from_fn(code), scales, minimums: [0.0; 2] }
    }

    /// From four words of eight codes each.
    #[inline(always)]
    pub(super) fn of_words(scales: [f32; 2], word: impl FnMut(usize) -> u64) -> Self {
        let words: [u64; 4] = from_fn(word);
        // SAFETY: both are 32 bytes, and any bits are codes.
        let codes = unsafe { std::mem::transmute::<[u64; 4], [i8; GROUP]>(words.map(u64::to_le)) };
        Self { codes, scales, minimums: [0.0; 2] }
    }

    /// # Safety
    /// `out` has room for the group, at any alignment.
    #[inline(always)]
    pub unsafe fn expand(&self, out: *mut f32) {
        for (half, codes) in self.codes.as_chunks::<16>().0.iter().enumerate() {
            let values: [f32; 16] = from_fn(|i| self.scales[half] * f32::from(codes[i]) - self.minimums[half]);
            // SAFETY: promised by the caller.
            unsafe { out.cast::<[f32; 16]>().add(half).write_unaligned(values) };
        }
    }
}

/// A byte of 1 in each place of a word.
pub(super) const ONES: u64 = u64::MAX / 255;

#[inline(always)]
pub(super) fn field<const N: usize>(block: &[u8], at: usize) -> [u8; N] {
    *block[at..].first_chunk().expect("the field lies in its block")
}

#[inline(always)]
pub(super) fn u16_at(block: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(field(block, at))
}

#[inline(always)]
pub(super) fn u32_at(block: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(block, at))
}

#[inline(always)]
pub(super) fn f16_at(block: &[u8], at: usize) -> f32 {
    widen(u16_at(block, at))
}

/// The value of a float16. Scales are often subnormal, so those take no slow path.
#[inline(always)]
pub(super) fn widen(half: u16) -> f32 {
    let (sign, magnitude) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7FFF));
    let normal = (magnitude << 13) + if magnitude >= 0x7C00 { 224 << 23 } else { 112 << 23 };
    let subnormal = (magnitude as i32 as f32 / (1 << 24) as f32).to_bits();
    f32::from_bits(sign | std::hint::select_unpredictable(magnitude < 0x400, subnormal, normal))
}

/// The low nibbles of 16 bytes, and then their high ones.
#[inline(always)]
pub(super) fn nibbles(block: &[u8], at: usize) -> [u8; GROUP] {
    let bytes: [u8; 16] = field(block, at);
    let halves = [bytes.map(|byte| byte & 15), bytes.map(|byte| byte >> 4)];
    field(halves.as_flattened(), 0)
}
