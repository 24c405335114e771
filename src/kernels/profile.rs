//! Sums along the rows and the columns of two matrices, which tell how large an error is and where it lies.

use super::rows::Rows;

/// Eight sums on every processor, so that they round the same everywhere.
pub const LANES: usize = 8;

/// With e the error and g the golden value. A NaN, an infinity or a huge value leaves them not finite.
#[derive(Clone, Copy, Default)]
pub struct BlockSums {
    /// e, g, |g| and e·g.
    pub sums: [f32; 4],
    /// Of |e|.
    pub largest: f32,
}

pub struct Profile<'a> {
    /// The actual and the golden values.
    pub sides: [Rows; 2],
    /// For each side: bfloat16, in rows of whole vectors, and not float32.
    pub is_bf16: [bool; 2],
    pub cols: usize,
    /// A pair is left out if both values are this low. Each dtype fills a mask with its own least value.
    pub mask_level: f32,
    /// Receives the sums of e·e and g·g for each row.
    pub row_sums: &'a mut [[f32; 2]],
    /// Gain the same for each column. They have room for whole vectors.
    pub col_sums: [&'a mut [f32]; 2],
}

pub type ProfileKernel = unsafe fn(Profile) -> BlockSums;

#[inline(always)]
pub fn fold([a, b, c, d, e, f, g, h]: [f32; LANES]) -> f32 {
    ((a + b) + (c + d)) + ((e + f) + (g + h))
}

pub unsafe fn profile(Profile { sides, is_bf16, cols, mask_level, row_sums, col_sums }: Profile) -> BlockSums {
    let (mut sums, mut largest) = ([[0.0; LANES]; 4], 0f32);
    for (row, row_sums) in row_sums.iter_mut().enumerate() {
        let mut squares = [[0.0; LANES]; 2];
        for col in 0..cols {
            let [actual, golden] = [0, 1].map(|side| match is_bf16[side] {
                true => f32::from_bits(u32::from(sides[side].row(row).cast::<u16>().add(col).read_unaligned()) << 16),
                false => sides[side].row(row).cast::<f32>().add(col).read_unaligned(),
            });
            let (e, g) =
                if actual <= mask_level && golden <= mask_level { (0.0, 0.0) } else { (actual - golden, golden) };
            for (side, square) in [e * e, g * g].into_iter().enumerate() {
                squares[side][col % LANES] += square;
                col_sums[side][col] += square;
            }
            sums.iter_mut().zip([e, g, g.abs(), e * g]).for_each(|(sum, term)| sum[col % LANES] += term);
            largest = largest.max(e.abs());
        }
        *row_sums = squares.map(fold);
    }
    BlockSums { sums: sums.map(fold), largest }
}
