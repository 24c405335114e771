use crate::kernels::profile::{BlockSums, LANES, Profile, fold};
use std::arch::aarch64::*;
use std::mem::transmute;

/// The eight lanes of a sum.
type Halves = [float32x4_t; 2];

pub unsafe fn profile(Profile { sides, is_bf16, cols, mask_level, row_sums, col_sums }: Profile) -> BlockSums {
    let (zero, level) = (vdupq_n_f32(0.0), vdupq_n_f32(mask_level));
    let col_sums = col_sums.map(|sums| sums[..cols.next_multiple_of(LANES)].as_mut_ptr());
    let (mut sums, mut largest) = ([[zero; 2]; 4], zero);
    for (row, row_sums) in row_sums.iter_mut().enumerate() {
        let mut squares = [[zero; 2]; 2];
        for col in (0..cols).step_by(LANES) {
            let load = |side: usize| load(sides[side].row(row), is_bf16[side], col, cols - col);
            let (actual, golden) = (load(0), load(1));
            for half in 0..2 {
                let masked = vandq_u32(vcleq_f32(actual[half], level), vcleq_f32(golden[half], level));
                let e = vbslq_f32(masked, zero, vsubq_f32(actual[half], golden[half]));
                let g = vbslq_f32(masked, zero, golden[half]);
                for (side, square) in [vmulq_f32(e, e), vmulq_f32(g, g)].into_iter().enumerate() {
                    let place = col_sums[side].add(col + 4 * half);
                    squares[side][half] = vaddq_f32(squares[side][half], square);
                    vst1q_f32(place, vaddq_f32(vld1q_f32(place), square));
                }
                for (sum, term) in sums.iter_mut().zip([e, g, vabsq_f32(g), vmulq_f32(e, g)]) {
                    sum[half] = vaddq_f32(sum[half], term);
                }
                largest = vmaxnmq_f32(largest, vabsq_f32(e));
            }
        }
        *row_sums = transmute::<[Halves; 2], [[f32; LANES]; 2]>(squares).map(fold);
    }
    BlockSums { sums: transmute::<[Halves; 4], [[f32; LANES]; 4]>(sums).map(fold), largest: vmaxnmvq_f32(largest) }
}

/// Eight values from `col` on, with zeros for those past the `left` that the row has.
#[inline(always)]
unsafe fn load(row: *const u8, is_bf16: bool, col: usize, left: usize) -> Halves {
    if is_bf16 {
        let words = row.add(2 * col).cast::<uint16x8_t>().read_unaligned();
        return transmute::<[uint32x4_t; 2], Halves>([
            vshll_n_u16::<16>(vget_low_u16(words)),
            vshll_high_n_u16::<16>(words),
        ]);
    }
    if left >= LANES {
        return row.add(4 * col).cast::<Halves>().read_unaligned();
    }
    let mut padded = [vdupq_n_f32(0.0); 2];
    padded.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(row.add(4 * col), 4 * left);
    padded
}
