//! `(code - zero_point) * scale` for a line of codes that lie in 32-bit words, as GPTQ's and AWQ's do.

/// Each array has `count` elements.
#[derive(Clone, Copy)]
pub struct Line {
    pub scales: *const f32,
    pub zero_points: *const f32,
    pub out: *mut f32,
    pub count: usize,
}

/// Each code is the `bits` from `shift` on of a 64-bit number, whose halves are in two arrays.
pub type FieldKernel = unsafe fn(line: Line, halves: [*const u32; 2], shift: u32, bits: u32);
/// A word has eight codes of 4 bits, at [`INTERLEAVED_SHIFTS`]. The count is a multiple of eight.
pub type InterleavedKernel = unsafe fn(line: Line, words: *const u32);

pub const INTERLEAVED_SHIFTS: [u32; 8] = [0, 16, 4, 20, 8, 24, 12, 28];

impl Line {
    #[inline(always)]
    pub fn part(self, start: usize, count: usize) -> Self {
        let [scales, zero_points] = [self.scales, self.zero_points].map(|array| array.wrapping_add(start));
        Self { scales, zero_points, out: self.out.wrapping_add(start), count }
    }

    #[inline(always)]
    pub unsafe fn set(self, at: usize, code: u32) {
        let centred = code as i32 as f32 - self.zero_points.add(at).read_unaligned();
        self.out.add(at).write_unaligned(centred * self.scales.add(at).read_unaligned());
    }
}

pub unsafe fn fields(line: Line, [low, high]: [*const u32; 2], shift: u32, bits: u32) {
    for at in 0..line.count {
        let code = low.add(at).read_unaligned() >> shift | high.add(at).read_unaligned() << 1 << (31 - shift);
        line.set(at, code & ((1 << bits) - 1));
    }
}

pub unsafe fn interleaved(line: Line, words: *const u32) {
    for index in 0..line.count / 8 {
        let word = words.add(index).read_unaligned();
        for (lane, shift) in INTERLEAVED_SHIFTS.into_iter().enumerate() {
            line.set(8 * index + lane, word >> shift & 15);
        }
    }
}
