//! Packed sub-byte elements, to and from one byte each. Packing is little-endian in bits.

use std::sync::atomic::{AtomicU8, Ordering};

/// A line of elements of fewer than 8 bits. Positions count bits from `base`.
#[derive(Clone, Copy)]
pub struct PackedLine {
    pub base: *mut u8,
    pub bits: usize,
    pub first: isize,
    pub step: isize,
}

impl PackedLine {
    fn locate(self, index: usize) -> (*mut u8, usize) {
        let position = self.first + index as isize * self.step;
        (self.base.wrapping_offset(position >> 3), (position & 7) as usize)
    }

    fn mask(self) -> u16 {
        (1 << self.bits) - 1
    }

    /// The middle of the line that comes in groups of 8 elements, each `bits` whole bytes.
    fn whole_groups(self, count: usize) -> std::ops::Range<usize> {
        let aligned = (0..count.min(8)).find(|&index| self.locate(index).1 == 0);
        match aligned.filter(|_| self.step == self.bits as isize) {
            Some(start) => start..start + (count - start) / 8 * 8,
            None => 0..0,
        }
    }

    pub unsafe fn unpack(self, out: *mut u8, count: usize) {
        let middle = self.whole_groups(count);
        let (bytes, elements) = (self.locate(middle.start).0, out.add(middle.start));
        if self.bits == 4 {
            for pair in 0..middle.len() / 2 {
                let byte = bytes.add(pair).read();
                elements.cast::<[u8; 2]>().add(pair).write([byte & 15, byte >> 4]);
            }
        } else {
            for group in 0..middle.len() / 8 {
                let word =
                    (0..self.bits).fold(0, |word, i| word | u64::from(*bytes.add(group * self.bits + i)) << (8 * i));
                let values = std::array::from_fn(|i| (word >> (i * self.bits)) as u8 & self.mask() as u8);
                elements.cast::<[u8; 8]>().add(group).write(values);
            }
        }
        for index in (0..middle.start).chain(middle.end..count) {
            let (byte, shift) = self.locate(index);
            let next = if shift + self.bits > 8 { byte.add(1).read() } else { 0 };
            out.add(index).write((u16::from_le_bytes([byte.read(), next]) >> shift & self.mask()) as u8);
        }
    }

    pub unsafe fn pack(self, values: *const u8, count: usize) {
        let middle = self.whole_groups(count);
        let (bytes, elements) = (self.locate(middle.start).0, values.add(middle.start));
        if self.bits == 4 {
            for pair in 0..middle.len() / 2 {
                let [low, high] = elements.cast::<[u8; 2]>().add(pair).read();
                bytes.add(pair).write(low & 15 | high << 4);
            }
        } else {
            for group in 0..middle.len() / 8 {
                let values = elements.cast::<[u8; 8]>().add(group).read();
                let word = (0..8).fold(0, |word, i| word | u64::from(values[i] & self.mask() as u8) << (i * self.bits));
                (0..self.bits).for_each(|i| bytes.add(group * self.bits + i).write((word >> (8 * i)) as u8));
            }
        }
        // Another thread may be writing the rest of these bytes.
        for index in (0..middle.start).chain(middle.end..count) {
            let (byte, shift) = self.locate(index);
            let masks = (self.mask() << shift).to_le_bytes();
            let value = ((u16::from(values.add(index).read()) & self.mask()) << shift).to_le_bytes();
            for part in (0..2).filter(|&part| masks[part] != 0) {
                let shared = AtomicU8::from_ptr(byte.add(part));
                shared.fetch_and(!masks[part], Ordering::Relaxed);
                shared.fetch_or(value[part], Ordering::Relaxed);
            }
        }
    }
}
