//! How the elements of two tensors correspond. Runtimes disagree on where channels and heads go, and some pad.

use crate::convert::{self, Destination, Options};
use crate::error::{Error, Result};
use crate::layout::{sort_few, without_leading_ones};
use crate::tensor::TensorRef;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    RowMajor,
    /// The actual tensor is the golden one with its dimensions moved so.
    Actual(Move),
    Golden(Move),
    /// The golden tensor is the actual one's first corner. Its first dimension has this many runs, each padded.
    Padded(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    ChannelsLast,
    /// Heads and tokens, which come before the last dimension.
    SwapHeads,
    /// The same, with the halves of the last dimension interleaved: the two conventions of rotary embeddings.
    InterleaveHeads,
    /// Only the halves, of each run of so many in the last dimension: a projection that is not yet cut into heads.
    Interleave(i64),
}

impl Move {
    pub const ALL: [Self; 3] = [Self::ChannelsLast, Self::SwapHeads, Self::InterleaveHeads];

    /// The shape whose dimensions it moves, and their permutation, unless that changes nothing.
    pub fn dims(self, shape: &[i64]) -> Option<(Vec<i64>, Vec<usize>)> {
        let (mut dims, rank): (Vec<_>, _) = ((0..shape.len()).collect(), shape.len());
        let mut shape = shape.to_vec();
        match self {
            // The second dimension of an image or a sequence, and the first of a matrix.
            Self::ChannelsLast if rank > 1 => dims[usize::from(rank > 2)..].rotate_left(1),
            Self::SwapHeads if rank > 2 => dims.swap(rank - 3, rank - 2),
            Self::InterleaveHeads if rank > 2 && shape[rank - 1] % 2 == 0 => {
                shape[rank - 1] /= 2;
                shape.insert(rank - 1, 2);
                dims.swap(rank - 3, rank - 2);
                dims.insert(rank - 1, rank);
            }
            Self::Interleave(head) if rank > 0 && shape[rank - 1] % head == 0 => {
                shape[rank - 1] /= head;
                shape.extend([2, head / 2]);
                dims.extend([rank + 1, rank]);
            }
            _ => {}
        }
        let changes = !dims.iter().filter(|&&dim| shape[dim] != 1).is_sorted();
        changes.then_some((shape, dims))
    }
}

impl Order {
    /// The ways in which a tensor of the shape `actual` may be `golden` with padding.
    pub fn paddings(actual: &[i64], golden: &[i64]) -> impl Iterator<Item = Self> + use<> {
        let [actual, golden] = [actual, golden].map(without_leading_ones);
        let is_larger =
            actual != golden && actual.len() == golden.len() && actual.iter().zip(golden).all(|(a, g)| a >= g);
        let (ours, theirs) = if is_larger && !golden.contains(&0) { (actual[0], golden[0]) } else { (0, 0) };
        // A batch of sequences may have been flattened into rows.
        let most = if ours > theirs { theirs.min(64) } else { theirs.min(1) };
        (1..=most).filter(move |runs| ours % runs == 0 && theirs % runs == 0).map(Self::Padded)
    }

    /// `golden` in `shape`, which has as many elements, so that those which correspond have one index.
    pub fn arrange(self, golden: &TensorRef, shape: &[i64]) -> Result<TensorRef> {
        match self {
            Self::Actual(moved) if moved.dims(golden.desc().shape()).is_some() => {
                let (split, dims) = moved.dims(golden.desc().shape()).unwrap_or_default();
                let theirs = Self::RowMajor.arrange(golden, &split)?;
                Self::RowMajor.arrange(&view(&theirs, |theirs| theirs.permute(&dims))?, shape)
            }
            Self::Golden(moved) if moved.dims(shape).is_some() => {
                let (split, dims) = moved.dims(shape).unwrap_or_default();
                let theirs = Self::RowMajor.arrange(golden, &dims.iter().map(|&dim| split[dim]).collect::<Vec<_>>())?;
                let mut back: Vec<_> = (0..dims.len()).collect();
                sort_few(&mut back, |&place| dims[place]);
                Self::RowMajor.arrange(&view(&theirs, |theirs| theirs.permute(&back))?, shape)
            }
            _ if golden.desc().shape() == shape => Ok(golden.clone()),
            _ => view(golden, |golden| golden.reshape(shape)),
        }
    }

    /// `actual` in the golden `shape`, without its padding.
    pub fn restore(self, actual: &TensorRef, shape: &[i64]) -> Result<TensorRef> {
        match self {
            Self::RowMajor => self.arrange(actual, shape),
            Self::Actual(moved) => Self::Golden(moved).arrange(actual, shape),
            Self::Golden(moved) => Self::Actual(moved).arrange(actual, shape),
            Self::Padded(runs) => {
                let [padded, due] = [actual.desc().shape(), shape].map(without_leading_ones);
                let split = |shape: &[i64]| [&[runs, shape[0] / runs], &shape[1..]].concat();
                let mut corner = Self::RowMajor.arrange(actual, &split(padded))?;
                for (dim, extent) in split(due).into_iter().enumerate() {
                    corner = view(&corner, |corner| corner.slice(dim, 0, extent, 1))?;
                }
                Self::RowMajor.arrange(&corner, shape)
            }
        }
    }
}

/// Of the tensor, or else of a row-major copy.
fn view(tensor: &TensorRef, make: impl Fn(&TensorRef) -> Result<TensorRef>) -> Result<TensorRef> {
    match make(tensor) {
        Err(Error::CopyRequired(_)) => {
            make(&convert::convert(tensor, &Options::logical(tensor.desc()), Destination::Fresh)?)
        }
        view => view,
    }
}
