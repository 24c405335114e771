//! Where in a culprit's output the error lies, and how it is distributed.

use super::blocks::{Pair, PairReader};
use super::profile::mask_level;
use crate::convert::Scratch;
use crate::error::Result;
use std::collections::BTreeMap;

/// The most cells along a side of a heat map.
const MAX_CELLS: usize = 128;

pub struct HeatMap {
    /// The tensor's dimensions that the rows and the columns stand for.
    pub dims: [Vec<usize>; 2],
    pub extents: [usize; 2],
    /// How many indices a cell covers, down and across.
    pub cell: [usize; 2],
    /// Each cell's largest error, row by row. It is infinite where a NaN or an infinity meets another value.
    pub errors: Vec<f32>,
}

impl HeatMap {
    fn new(dims: [&[Option<usize>]; 2], extents: [usize; 2]) -> Self {
        // Cells of a power of two keep the edges of tiles sharp.
        let cell = extents.map(|extent| extent.div_ceil(MAX_CELLS).next_power_of_two());
        let errors = vec![0.0; extents[0].div_ceil(cell[0]) * extents[1].div_ceil(cell[1])];
        Self { dims: dims.map(|dims| dims.iter().flatten().copied().collect()), extents, cell, errors }
    }

    pub fn width(&self) -> usize {
        self.extents[1].div_ceil(self.cell[1])
    }

    fn add(&mut self, row: usize, col: usize, error: f32) {
        let at = (row >> self.cell[0].ilog2()) * self.width() + (col >> self.cell[1].ilog2());
        self.errors[at] = self.errors[at].max(error);
    }
}

pub struct Picture {
    /// Of the last two dimensions, and if there are more, of the rows against those.
    pub maps: Vec<HeatMap>,
    /// How many errors have each binary exponent. Those that are zero or infinite are counted apart.
    pub histogram: BTreeMap<i32, u64>,
    pub equal: u64,
    pub infinite: u64,
    /// The row-major index of the largest error.
    pub worst: usize,
}

impl Picture {
    /// Of real values, one or more.
    pub fn of(pair: &Pair) -> Result<Self> {
        let (blocks, mask, scratch) = (PairReader::of(pair)?, mask_level(pair), [Scratch::new()?, Scratch::new()?]);
        let (extents, dims) = (&blocks.extents, &blocks.dims);
        let rank = extents.len();
        let (outer, rows, cols) = (&dims[..rank - 2], &dims[rank - 2..rank - 1], &dims[rank - 1..]);
        let mut plane = HeatMap::new([rows, cols], [extents[rank - 2], extents[rank - 1]]);
        let mut depth = HeatMap::new([rows, outer], [extents[rank - 2], extents[..rank - 2].iter().product()]);
        let (mut exponents, mut equal, mut worst) = ([0; 256], 0, (0.0, 0));
        for number in 0..blocks.count() {
            let (block, values) = blocks.read(number, &scratch);
            for row in 0..block.rows {
                let mut largest = 0f32;
                for col in 0..block.cols {
                    // SAFETY: the block has this element, as float32.
                    let [a, b] = values.map(|side| unsafe { side.row(row).cast::<f32>().add(col).read_unaligned() });
                    let agrees = a == b || (a <= mask && b <= mask) || (a.is_nan() && b.is_nan());
                    let error = if agrees { 0.0 } else { (a - b).abs().min(f32::INFINITY) };
                    *(if error == 0.0 { &mut equal } else { &mut exponents[error.to_bits() as usize >> 23] }) += 1;
                    plane.add(block.row + row, block.col + col, error);
                    largest = largest.max(error);
                    if error > worst.0 {
                        worst = (
                            error,
                            (block.matrix * extents[rank - 2] + block.row + row) * extents[rank - 1] + block.col + col,
                        );
                    }
                }
                depth.add(block.row + row, block.matrix, largest);
            }
        }
        let histogram = (-127..128).zip(exponents).filter(|&(_, count)| count > 0).collect();
        let maps = [plane].into_iter().chain((rank > 2).then_some(depth)).collect();
        Ok(Self { maps, histogram, equal, infinite: exponents[255], worst: worst.1 })
    }
}
