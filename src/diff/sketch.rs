//! A few of a tensor's values, by which its counterpart in another runtime is recognised.

use super::blocks::Matrices;
use super::order::{Move, Order};
use crate::convert::Scratch;
use crate::error::Result;
use crate::tensor::TensorRef;

const SAMPLES: usize = 64;

pub struct Sketch {
    row_major: Box<[f32]>,
    /// For each of [`Move::ALL`]. Empty where it changes nothing.
    moved: [Box<[f32]>; Move::ALL.len()],
    last_extent: Option<i64>,
}

impl Sketch {
    /// Of a host tensor with elements, whose dtype has real values.
    pub fn of(tensor: &TensorRef, scratch: &Scratch) -> Result<Self> {
        let (matrices, shape, count) = (Matrices::of(tensor)?, tensor.desc().shape(), tensor.desc().count());
        // Steps of the golden ratio spread evenly, and fall in with no row length.
        let spread =
            |sample: usize| (u128::from((sample as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)) * count as u128) >> 64;
        let indices =
            (0..SAMPLES.min(count)).map(|sample| if count > SAMPLES { spread(sample) as usize } else { sample });
        // A mask's values would drown the others, and differ between dtypes.
        let read = |index| Some(matrices.element(index, scratch)).filter(|value| value.abs() < 6e4).unwrap_or(1.0);
        let read_moved = |shape: &[i64], dims: &[usize], mut index: usize| {
            read(dims.iter().rev().fold(0, |found, &dim| {
                let (extent, stride) = (shape[dim] as usize, shape[dim + 1..].iter().product::<i64>() as usize);
                let at = index % extent;
                index /= extent;
                found + at * stride
            }))
        };
        let moved = Move::ALL.map(|moved| match moved.dims(shape) {
            Some((split, dims)) => indices.clone().map(|index| read_moved(&split, &dims, index)).collect(),
            None => Box::default(),
        });
        Ok(Self { row_major: indices.map(read).collect(), moved, last_extent: shape.last().copied() })
    }

    /// For tensors of one size: 0 if they look equal, and about 1 if they are unrelated.
    pub fn distance(&self, golden: &Self) -> (f32, Order) {
        // A projection that is not yet cut into heads would look like its product with the cosines.
        let may_move =
            |&(_, moved): &(usize, Move)| moved != Move::InterleaveHeads || self.last_extent == golden.last_extent;
        let orders = Move::ALL.into_iter().enumerate().filter(may_move).flat_map(|(at, moved)| {
            [
                (&self.row_major, &golden.moved[at], Order::Actual(moved)),
                (&self.moved[at], &golden.row_major, Order::Golden(moved)),
            ]
        });
        let plain = (distance(&self.row_major, &golden.row_major), Order::RowMajor);
        orders
            .filter(|(a, b, _)| a.len() == b.len())
            .map(|(a, b, order)| (distance(a, b), order))
            .fold(plain, |best, each| if each.0 < best.0 / 2.0 { each } else { best })
    }
}

fn distance(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [[0.0; 8]; 2];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        for (lane, (a, b)) in a.iter().zip(b).enumerate() {
            sums[0][lane] += (a - b) * (a - b);
            sums[1][lane] += a * a + b * b;
        }
    }
    let [error, size] = sums.map(|lanes| lanes.iter().sum::<f32>());
    if error == 0.0 { 0.0 } else { (error / size).sqrt() }
}
