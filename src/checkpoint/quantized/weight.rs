//! What every method comes down to: codes, and a scale for each block of them.

use super::stored::unpacked;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Dims;
use crate::lazy::{self, Affine, Grouping};
use crate::tensor::TensorRef;
use std::iter::repeat_n;

pub struct Weight {
    pub codes: TensorRef,
    /// Of the codes' rank.
    pub scale: TensorRef,
    pub block: Dims,
    pub zero_point: Option<TensorRef>,
    /// Divides every scale.
    pub divisor: Option<TensorRef>,
    /// Multiplies every scale.
    pub factor: Option<TensorRef>,
    /// The method's own code rounds the scales to the model's dtype first.
    pub rounds_scale: bool,
    /// In place of `block`, for codes and zero points that are packed in words. Their shapes have been checked.
    pub grouping: Option<Grouping>,
    /// What the method's own code rounds to, before the model's dtype.
    pub rounding: DType,
    /// The model has the last two dimensions the other way round.
    pub transposed: bool,
}

impl Weight {
    /// With one block until another is set. A scale of bytes holds powers of two.
    pub fn new(codes: TensorRef, scale: &TensorRef) -> Result<Self> {
        let (block, dtype) = (Dims::from_slice(codes.desc().shape()), scale.desc().dtype());
        ensure!(codes.desc().count() > 0, BadFile, "its shape {block:?} is empty");
        let scale = if dtype == DType::UINT8 { &unpacked(scale, DType::FLOAT8_E8M0)? } else { scale };
        ensure!(scale.desc().dtype().is_float(), BadFile, "its scale is {dtype}, not a float");
        let scale = with_rank(scale, block.len())?;
        Ok(Self {
            codes,
            scale,
            block,
            zero_point: None,
            divisor: None,
            factor: None,
            rounds_scale: false,
            grouping: None,
            rounding: DType::FLOAT32,
            transposed: false,
        })
    }

    pub fn values(self, dtype: DType) -> Result<TensorRef> {
        let Self { codes, mut scale, block, zero_point, divisor, factor, rounding, transposed, .. } = self;
        let (divide, scale_dtype) = (divisor.is_some(), self.rounds_scale.then_some(dtype));
        if divide || factor.is_some() || self.rounds_scale {
            let affine = Affine { scale: divisor.or(factor), divide, dtype: scale_dtype, ..Affine::default() };
            scale = lazy::scaled(&scale, &affine)?;
        }
        let first = if rounding == DType::FLOAT32 { dtype } else { rounding };
        let rounded = Affine { dtype: Some(first), ..Affine::default() };
        let mut values = match (self.grouping, zero_point) {
            (Some(grouping), Some(zero_points)) => {
                // SAFETY: whoever made the grouping has checked the shapes.
                lazy::scaled(&unsafe { lazy::grouped([&codes, &zero_points, &scale], grouping) }?, &rounded)?
            }
            (_, zero_point) => {
                lazy::scaled(&codes, &Affine { scale: Some(scale), zero_point, block: Some(block), ..rounded })?
            }
        };
        if first != dtype {
            values = lazy::scaled(&values, &Affine { dtype: Some(dtype), ..Affine::default() })?;
        }
        if transposed { values.permute(&swapping_last_two(codes.desc().rank())) } else { Ok(values) }
    }

    pub fn shape(&self) -> &[i64] {
        self.codes.desc().shape()
    }

    /// The whole block with these last sides, if the scale has one entry for each. The last may be ragged.
    pub fn fitting(&self, last_sides: &[i64]) -> Option<Dims> {
        let ones = repeat_n(1, self.shape().len().checked_sub(last_sides.len())?);
        let block = ones.chain(last_sides.iter().copied()).zip(self.shape());
        let block: Dims = block.map(|(side, &extent)| side.min(extent)).collect();
        let counts =
            self.shape().iter().zip(&block).map(|(&extent, &side)| (side > 0).then(|| (extent - 1) / side + 1));
        counts.eq(self.scale.desc().shape().iter().copied().map(Some)).then_some(block)
    }

    pub fn misfit(&self, wanted: impl std::fmt::Display) -> Error {
        let (shape, scale) = (self.shape(), self.scale.desc().shape());
        error!(BadFile, "its shape {shape:?} and its scale's {scale:?} do not fit {wanted}")
    }
}

/// Scales for each tensor, expert or row are stored with or without their last dimensions of 1.
pub fn with_rank(tensor: &TensorRef, rank: usize) -> Result<TensorRef> {
    let shape = tensor.desc().shape();
    ensure!(shape.iter().skip(rank).all(|&extent| extent == 1), BadFile, "a scale's shape {shape:?} is above its rank");
    tensor.reshape(&shape.iter().copied().chain(repeat_n(1, rank)).take(rank).collect::<Dims>())
}

pub fn swapping_last_two(rank: usize) -> Vec<usize> {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}
