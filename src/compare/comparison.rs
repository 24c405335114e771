//! The metrics of one pair of tensors.

use super::pass;
use super::tally::{Largest, Tally};
use crate::convert::{Destination, Options, staged};
use crate::error::{Result, ensure, error};
use crate::kernels::DefaultFloatMode;
use crate::kernels::statistics::{Counts, Tolerance};
use crate::layout::without_leading_ones;
use crate::mesh::MeshTensor;
use crate::tensor::{Tensor, TensorRef};

#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    pub count: usize,
    pub counts: Counts,
    pub absolute: Largest,
    pub relative: Largest,
    /// Pearson's correlation of the finite pairs. If either side is constant: 1 without mismatches, else 0.
    pub pcc: f64,
    pub cosine: f64,
    /// Over the finite pairs, as are the next two.
    pub relative_l2: f64,
    pub mean_error: f64,
    pub expected_rms: f64,
    pub expected_is_constant: bool,
}

impl Comparison {
    /// Pairs in which a NaN or an infinity meets another value.
    pub fn special_mismatches(&self) -> u64 {
        self.counts.nan_mismatches + self.counts.infinity_mismatches
    }

    pub fn mismatches(&self) -> u64 {
        self.counts.outside + self.special_mismatches()
    }

    /// `metric`, or `worst` if the finite pairs do not tell the whole story.
    pub fn unless_special(&self, metric: f64, worst: f64) -> f64 {
        if self.special_mismatches() > 0 { worst } else { metric }
    }
}

fn check_shapes(actual: &[i64], expected: &[i64]) -> Result<()> {
    let alike = without_leading_ones(actual) == without_leading_ones(expected);
    ensure!(alike, InvalidArgument, "actual has shape {actual:?}, but expected has {expected:?}");
    Ok(())
}

pub fn check_limit(name: &str, value: f64) -> Result<()> {
    let valid = value >= 0.0 && value.is_finite();
    ensure!(valid, InvalidArgument, "{name} is {value}; it must be finite and not negative");
    Ok(())
}

pub fn compare(actual: &TensorRef, expected: &TensorRef, tolerance: Tolerance) -> Result<Comparison> {
    check_shapes(actual.desc().shape(), expected.desc().shape())?;
    check_limit("atol", tolerance.absolute)?;
    check_limit("rtol", tolerance.relative)?;
    let both = Tensor::sharing_downloads([actual, expected]);
    let tensors = [staged(&both[0].to_host()?)?, staged(&both[1].to_host()?)?];
    let _mode = DefaultFloatMode::enter();
    let (moments, Tally { largest: [absolute, relative], counts }) = pass::run(&tensors, tolerance)?;

    let matches = counts.outside + counts.nan_mismatches + counts.infinity_mismatches == 0;
    let similarity = |[xx, yy, xy]: [f64; 3]| match () {
        () if absolute.index.is_none() && matches => 1.0,
        () if xx <= 0.0 || yy <= 0.0 => f64::from(u8::from(matches)),
        () => (xy / xx.sqrt() / yy.sqrt()).clamp(-1.0, 1.0),
    };
    let (raw, finite) = (moments.raw_products(), moments.count.max(1.0));
    let relative_l2 = match raw[1] {
        _ if absolute.index.is_none() => 0.0,
        // Also where float64's squares leave its range, which must not hide an error.
        0.0 | f64::INFINITY => f64::INFINITY,
        squares if squares.is_nan() => f64::INFINITY,
        squares => moments.squared_error.sqrt() / squares.sqrt(),
    };
    Ok(Comparison {
        count: actual.desc().count(),
        counts,
        absolute,
        relative,
        pcc: similarity(moments.products),
        cosine: similarity(raw),
        relative_l2,
        mean_error: moments.error / finite,
        expected_rms: (raw[1] / finite).sqrt(),
        expected_is_constant: moments.products[1] <= 0.0,
    })
}

/// What each device of `actual` should hold of `expected`: its chunk, or all where the shards form no whole.
pub fn expected_shards(actual: &MeshTensor, expected: &TensorRef) -> Result<Vec<Option<TensorRef>>> {
    let Some(shape) = actual.global_shape() else { return Ok(vec![Some(expected.clone()); actual.shards().len()]) };
    check_shapes(shape, expected.desc().shape())?;
    let whole = expected.to_host()?;
    let whole = if shape == whole.desc().shape() { whole } else { whole.reshape(shape)? };
    Ok(MeshTensor::distribute(&whole, actual.sharding().clone())?.shards().to_vec())
}

/// The same of a mesh tensor. One that is cut alike pairs shard by shard, so it needs no global tensor.
pub fn paired_shards(actual: &MeshTensor, expected: &MeshTensor) -> Result<Vec<Option<TensorRef>>> {
    if !actual.sharding().cuts_like(expected.sharding()) {
        return expected_shards(actual, &expected.gather(&Options::default(), Destination::Fresh)?);
    }
    match actual.present().find(|&(index, _)| expected.shards()[index].is_none()) {
        Some((index, _)) => Err(error!(Unavailable, "shard {index} of expected is absent")),
        None => Ok(expected.shards().to_vec()),
    }
}
