//! One threaded pass in float32 that sums an error as a whole, and for each index of each dimension.

use super::blocks::{Pair, PairReader};
use crate::convert::Scratch;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::profile::{self, LANES};
use crate::threads;
use std::sync::Mutex;

/// The indices of a longer dimension share their sums, which then tell nothing.
const MAX_INDICES: usize = 1 << 18;
/// The parts depend on the size alone, so that threads cannot change the result.
const MAX_PARTS: usize = 16;
const PART_ELEMENTS: usize = 48 << 10;

/// Pairs in which both values are this low are a mask's. float16's least value is far above the others'.
pub fn mask_level(pair: &Pair) -> f32 {
    if pair.iter().any(|side| side.desc().dtype() == DType::FLOAT16) { -6e4 } else { -1e15 }
}

/// With e the error and g the golden value.
#[derive(Default)]
pub struct Profile {
    /// The sums of e·e and g·g.
    pub squares: [f64; 2],
    /// Those of e, g, |g| and e·g.
    pub sums: [f64; 4],
    pub largest: f32,
    /// The squares for each index of each dimension.
    slices: Vec<[Vec<f32>; 2]>,
    dims: Vec<(Option<usize>, usize)>,
}

impl Profile {
    pub fn of(pair: &Pair) -> Result<Self> {
        let (blocks, count) = (PairReader::as_stored(pair)?, pair[0].desc().count());
        let indices: usize = blocks.extents.iter().sum();
        let part_count = (count / PART_ELEMENTS.max(16 * indices)).clamp(1, MAX_PARTS);
        let parts: Vec<_> = (0..part_count).map(|_| Mutex::new(Self::default())).collect();
        threads::run(part_count, count.saturating_mul(6), |claimed| {
            let scratch = [Scratch::new()?, Scratch::new()?];
            for part in claimed {
                let numbers = blocks.count() * part / part_count..blocks.count() * (part + 1) / part_count;
                *parts[part].lock().unwrap() = Self::of_part(&blocks, numbers, mask_level(pair), &scratch);
            }
            Ok(())
        })?;
        let whole = parts.into_iter().map(|part| part.into_inner().unwrap()).reduce(Self::merged).unwrap_or_default();
        Ok(Self { dims: blocks.dims.iter().copied().zip(blocks.extents.iter().copied()).collect(), ..whole })
    }

    fn of_part(blocks: &PairReader, numbers: std::ops::Range<usize>, mask_level: f32, scratch: &[Scratch; 2]) -> Self {
        let zeros = |&extent: &usize| [0, 1].map(|_| vec![0.0; extent.min(MAX_INDICES).next_multiple_of(LANES)]);
        let mut part = Self { slices: blocks.extents.iter().map(zeros).collect(), ..Self::default() };
        let [outer @ .., rows, cols] = &mut part.slices[..] else { unreachable!("matrices have two dimensions") };
        let (kernel, mut row_sums) = (Isa::current().profile, Vec::new());
        for number in numbers {
            let (block, sides) = blocks.read(number, scratch);
            row_sums.resize(block.rows, [0.0; 2]);
            let col_sums = cols.each_mut().map(|sums| &mut sums[block.col % MAX_INDICES..]);
            // SAFETY: the block has these rows and columns, in those dtypes.
            let found = unsafe {
                kernel(profile::Profile {
                    sides,
                    is_bf16: blocks.is_bf16(),
                    cols: block.cols,
                    mask_level,
                    row_sums: &mut row_sums,
                    col_sums,
                })
            };
            part.sums.iter_mut().zip(found.sums).for_each(|(sum, more)| *sum += f64::from(more));
            part.largest = part.largest.max(found.largest);
            for side in 0..2 {
                let mut total = 0.0;
                for (row, sums) in (block.row..).zip(&row_sums) {
                    rows[side][row % MAX_INDICES] += sums[side];
                    total += f64::from(sums[side]);
                }
                part.squares[side] += total;
                let mut matrix = block.matrix;
                for (sums, extent) in outer.iter_mut().zip(&blocks.extents).rev() {
                    sums[side][matrix % extent % MAX_INDICES] += total as f32;
                    matrix /= extent;
                }
            }
        }
        part
    }

    fn merged(mut self, other: Self) -> Self {
        self.squares
            .iter_mut()
            .zip(other.squares)
            .chain(self.sums.iter_mut().zip(other.sums))
            .for_each(|(a, b)| *a += b);
        self.largest = self.largest.max(other.largest);
        for (ours, theirs) in self.slices.as_flattened_mut().iter_mut().zip(other.slices.as_flattened()) {
            ours.iter_mut().zip(theirs).for_each(|(a, b)| *a += b);
        }
        self
    }

    /// Each dimension's number, with the sums of e·e and g·g for its indices.
    pub fn slices(&self) -> impl Iterator<Item = (usize, [&[f32]; 2])> {
        let kept = self.dims.iter().zip(&self.slices).filter(|((_, extent), _)| *extent <= MAX_INDICES);
        kept.filter_map(|(&(dim, extent), sums)| Some((dim?, sums.each_ref().map(|sums| &sums[..extent]))))
    }
}
