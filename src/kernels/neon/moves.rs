use crate::kernels::moves::Transposer;
use std::arch::aarch64::*;
use std::array::from_fn;
use std::mem::transmute;

/// `COUNT` squares side by side, each one register wide.
pub struct Squares<const COUNT: usize>;

impl<const COUNT: usize> Transposer for Squares<COUNT> {
    #[inline(always)]
    fn block(size: usize) -> (usize, usize) {
        (16 / size, COUNT * 16 / size)
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(src: impl Fn(usize) -> *const u8, dst: impl Fn(usize) -> Option<*mut u8>) {
        let (side, mut squares) = (16 / SIZE, [[vdupq_n_u8(0); 16]; COUNT]);
        for (index, lines) in squares.iter_mut().enumerate() {
            for (col, line) in lines.iter_mut().enumerate().take(side) {
                *line = vld1q_u8(src(index * side + col));
            }
            // Spelt out, because the compiler would keep a loop of them in memory.
            shuffle::<SIZE, 2>(lines);
            shuffle::<SIZE, 4>(lines);
            shuffle::<SIZE, 8>(lines);
            shuffle::<SIZE, 16>(lines);
        }
        for row in 0..side {
            let Some(to) = dst(row) else { return };
            to.cast::<[uint8x16_t; COUNT]>().write_unaligned(from_fn(|index| squares[index][row]));
        }
    }
}

/// A perfect shuffle, if a square has at least `LEAST` lines. One for each halving transposes it.
#[inline(always)]
unsafe fn shuffle<const SIZE: usize, const LEAST: usize>(lines: &mut [uint8x16_t; 16]) {
    macro_rules! zip {
        ($lanes:ty, $first:ident, $second:ident, $pair:expr) => {{
            let [a, b] = transmute::<[uint8x16_t; 2], [$lanes; 2]>($pair);
            transmute::<[$lanes; 2], [uint8x16_t; 2]>([$first(a, b), $second(a, b)])
        }};
    }
    let (half, before) = (if 16 / SIZE >= LEAST { 8 / SIZE } else { 0 }, *lines);
    for index in 0..half {
        let pair = [before[index], before[index + half]];
        [lines[2 * index], lines[2 * index + 1]] = match SIZE {
            1 => [vzip1q_u8(pair[0], pair[1]), vzip2q_u8(pair[0], pair[1])],
            2 => zip!(uint16x8_t, vzip1q_u16, vzip2q_u16, pair),
            4 => zip!(uint32x4_t, vzip1q_u32, vzip2q_u32, pair),
            _ => zip!(uint64x2_t, vzip1q_u64, vzip2q_u64, pair),
        };
    }
}
