//! Normalisation layers as the scale of a weight. Only the vectors are computed now; the weight stays lazy.

use super::channels::{along, as_float32, floats, tensor_of, vector};
use super::scaled::{Affine, readable, scaled};
use crate::convert::{self, Destination, Options, Plan, Staging};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::kernels::DefaultFloatMode;
use crate::layout::Dims;
use crate::tensor::{Tensor, TensorRef};
use std::io::{self, Write};

/// A batch norm in inference: `(x - mean) / sqrt(variance + epsilon) * scale + shift`.
pub struct BatchNorm {
    pub mean: TensorRef,
    pub variance: TensorRef,
    pub scale: Option<TensorRef>,
    pub shift: Option<TensorRef>,
    pub epsilon: f64,
}

impl BatchNorm {
    /// The weight and the bias of one layer that does both, in the order of torch's float32 steps.
    ///
    /// `dim` lists the weight's output channels. With more than one of `groups` it lists those of one group, and
    /// dimension 0 runs through the groups, as in a transposed convolution.
    pub fn fold(
        &self,
        (weight, bias): (&TensorRef, Option<&TensorRef>),
        (dim, groups): (usize, i64),
        dtype: Option<DType>,
    ) -> Result<(TensorRef, TensorRef)> {
        let (shape, epsilon) = (weight.desc().shape(), self.epsilon);
        let mut scale_shape = along(shape, Some(dim))?;
        ensure!(
            epsilon >= 0.0 && epsilon.is_finite(),
            InvalidArgument,
            "epsilon is {epsilon}; it must be finite and not negative"
        );
        ensure!(groups > 0, InvalidArgument, "groups is {groups}; it must be at least 1");
        let mut block = Dims::from_elem(1, shape.len());
        if dim > 0 && groups > 1 {
            let divides = shape[0] > 0 && shape[0] % groups == 0;
            ensure!(
                divides,
                InvalidArgument,
                "groups is {groups}, which does not divide the weight's {} inputs",
                shape[0]
            );
            (scale_shape[0], block[0]) = (groups, shape[0] / groups);
        }
        let channels = scale_shape.iter().product::<i64>() as usize;
        let (mean, variance) = (vector("mean", &self.mean, channels)?, vector("variance", &self.variance, channels)?);
        let optional = |name, tensor: Option<&TensorRef>, default| {
            tensor.map_or_else(|| Ok(vec![default; channels]), |tensor| vector(name, tensor, channels))
        };
        let (scale, shift) =
            (optional("scale", self.scale.as_ref(), 1.0)?, optional("shift", self.shift.as_ref(), 0.0)?);
        let (bias, _mode) = (optional("bias", bias, 0.0)?, DefaultFloatMode::enter());
        if let Some(channel) = variance.iter().position(|&variance| variance < 0.0) {
            return Err(error!(InvalidArgument, "variance[{channel}] is {}; it cannot be negative", variance[channel]));
        }

        let inverse = |channel: usize| 1.0 / (variance[channel] + epsilon as f32).sqrt();
        let factors = tensor_of(&scale_shape, |channel| scale[channel] * inverse(channel))?;
        let bias = tensor_of(&[channels as i64], |at| (bias[at] - mean[at]) * inverse(at) * scale[at] + shift[at])?;
        let dtype = Some(dtype.unwrap_or(default_dtype(weight)));
        let weight = scaled(weight, &Affine { scale: Some(factors), block: Some(block), dtype, ..Affine::default() })?;
        Ok((weight, convert::convert(&bias, &Options { dtype, ..Options::default() }, Destination::Fresh)?))
    }
}

/// `direction * (magnitude / norm)`, where the norm is over all dimensions but `dim`.
pub fn fold_weight_norm(
    direction: &TensorRef,
    magnitude: &TensorRef,
    dim: Option<usize>,
    dtype: Option<DType>,
) -> Result<TensorRef> {
    let (shape, given) = (direction.desc().shape(), magnitude.desc().shape());
    let scale_shape = along(shape, dim)?;
    ensure!(
        given.len() <= 1 || given == &scale_shape[..],
        InvalidArgument,
        "magnitude has shape {given:?}, but that dim of a direction of shape {shape:?} needs {scale_shape:?}"
    );
    let magnitudes = vector("magnitude", magnitude, scale_shape.iter().product::<i64>() as usize)?;
    let (direction, _mode) = (readable("direction", direction)?, DefaultFloatMode::enter());
    let run = shape[dim.map_or(0, |dim| dim + 1)..].iter().product::<i64>() as usize;
    let mut squares = Squares { sums: vec![0.0; magnitudes.len()], run, channel: 0, done: 0 };
    Plan::convert(&direction, &as_float32())?.write_to(&mut squares, &mut Staging::default())?;
    let scale = Some(tensor_of(&scale_shape, |channel| magnitudes[channel] / squares.sums[channel].sqrt() as f32)?);
    scaled(&direction, &Affine { scale, dtype: dtype.or(Some(default_dtype(&direction))), ..Affine::default() })
}

/// Sums the squares of the float32 values that are written to it, `run` at a time for each channel in turn.
struct Squares {
    sums: Vec<f64>,
    run: usize,
    channel: usize,
    done: usize,
}

impl Write for Squares {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for value in floats(bytes) {
            self.sums[self.channel] += f64::from(value).powi(2);
            self.done += 1;
            if self.done == self.run {
                (self.done, self.channel) = (0, if self.channel + 1 == self.sums.len() { 0 } else { self.channel + 1 });
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The weight's own, unless that is too narrow to hold scaled values.
fn default_dtype(weight: &Tensor) -> DType {
    Some(weight.logical_dtype())
        .filter(|dtype| [DType::BFLOAT16, DType::FLOAT16].contains(dtype))
        .unwrap_or(DType::FLOAT32)
}
