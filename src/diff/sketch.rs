//! A few of a tensor's values, by which its counterpart in another runtime is recognised.

use super::blocks::Matrices;
use crate::convert::{self, Destination, Options, Scratch};
use crate::error::{Error, Result};
use crate::tensor::Tensor;
use std::sync::Arc;

const SAMPLES: usize = 64;

/// How the elements of two tensors correspond. Runtimes disagree on where the channels go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    RowMajor,
    ActualHasChannelsLast,
    GoldenHasChannelsLast,
}

pub struct Sketch {
    row_major: Box<[f32]>,
    /// Empty where moving the channels changes nothing.
    channels_last: Box<[f32]>,
}

/// The second dimension of an image or a sequence, and the first of a matrix.
fn channel_dim(shape: &[i64]) -> usize {
    usize::from(shape.len() > 2)
}

impl Sketch {
    /// Of a host tensor with elements, whose dtype has real values.
    pub fn of(tensor: &Arc<Tensor>, scratch: &Scratch) -> Result<Self> {
        let (matrices, shape, count) = (Matrices::of(tensor)?, tensor.desc().shape(), tensor.desc().count());
        // Steps of the golden ratio spread evenly, and fall in with no row length.
        let spread =
            |sample: usize| (u128::from((sample as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)) * count as u128) >> 64;
        let indices =
            (0..SAMPLES.min(count)).map(|sample| if count > SAMPLES { spread(sample) as usize } else { sample });
        // A mask's values would drown the others, and differ between dtypes.
        let read = |index| Some(matrices.element(index, scratch)).filter(|value| value.abs() < 6e4).unwrap_or(1.0);

        let channels = shape.get(channel_dim(shape)).map_or(1, |&extent| extent as usize);
        let pixels = shape.iter().skip(channel_dim(shape) + 1).product::<i64>() as usize;
        let moved = |index: usize| {
            let (image, pixel) = (index / channels / pixels, index / channels % pixels);
            read((image * channels + index % channels) * pixels + pixel)
        };
        let channels_last =
            if channels > 1 && pixels > 1 { indices.clone().map(moved).collect() } else { Box::default() };
        Ok(Self { row_major: indices.map(read).collect(), channels_last })
    }

    /// For tensors of one size: 0 if they look equal, and about 1 if they are unrelated.
    pub fn distance(&self, golden: &Self) -> (f32, Order) {
        let orders = [
            (&self.row_major, &golden.channels_last, Order::ActualHasChannelsLast),
            (&self.channels_last, &golden.row_major, Order::GoldenHasChannelsLast),
        ];
        let others = orders.into_iter().filter(|(a, b, _)| a.len() == b.len());
        let plain = (distance(&self.row_major, &golden.row_major), Order::RowMajor);
        others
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

impl Order {
    /// `golden` in `shape`, which has as many elements, so that those which correspond have one index.
    pub fn arrange(self, golden: &Arc<Tensor>, shape: &[i64]) -> Result<Arc<Tensor>> {
        let dims_with_channels_last = |shape: &[i64]| {
            let mut dims: Vec<_> = (0..shape.len()).collect();
            dims[channel_dim(shape)..].rotate_left(1);
            dims
        };
        match self {
            Self::RowMajor if golden.desc().shape() == shape => Ok(golden.clone()),
            Self::RowMajor => view(golden, |golden| golden.reshape(shape)),
            Self::ActualHasChannelsLast => {
                let moved = view(golden, |golden| golden.permute(&dims_with_channels_last(golden.desc().shape())))?;
                Self::RowMajor.arrange(&moved, shape)
            }
            Self::GoldenHasChannelsLast => {
                let mut dims = dims_with_channels_last(shape);
                let moved = Self::RowMajor.arrange(golden, &dims.iter().map(|&dim| shape[dim]).collect::<Vec<_>>())?;
                dims.sort();
                dims[channel_dim(shape)..].rotate_right(1);
                view(&moved, |moved| moved.permute(&dims))
            }
        }
    }
}

/// Of the tensor, or else of a row-major copy.
fn view(tensor: &Arc<Tensor>, make: impl Fn(&Arc<Tensor>) -> Result<Arc<Tensor>>) -> Result<Arc<Tensor>> {
    match make(tensor) {
        Err(Error::CopyRequired(_)) => {
            make(&convert::convert(tensor, &Options::logical(tensor.desc()), Destination::Fresh)?)
        }
        view => view,
    }
}
