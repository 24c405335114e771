//! The memory in which a part of a block is computed.

use std::mem::MaybeUninit;

/// The elements that are computed at a time, so that all steps run in the first cache.
pub const PANEL: usize = 4096;

pub struct Buffers {
    _memory: Box<[MaybeUninit<u64>]>,
    /// For the values as float32.
    pub panel: *mut u8,
    /// For an operand as float32.
    pub factors: *mut u8,
    /// For either in any dtype.
    pub spare: *mut u8,
}

impl Buffers {
    pub fn new(count: usize) -> Self {
        let room = count.next_multiple_of(16);
        let mut memory = Box::<[u64]>::new_uninit_slice(2 * room + 8);
        let panel = memory.as_mut_ptr().cast::<u8>();
        let panel = panel.wrapping_add(panel.align_offset(64));
        Self { _memory: memory, panel, factors: panel.wrapping_add(4 * room), spare: panel.wrapping_add(8 * room) }
    }
}
