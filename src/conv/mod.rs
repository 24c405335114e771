//! Convolution weights and biases in the layouts that ttnn's, oneDNN's or XLA's kernels read. Each is a
//! [`Program`] with index maps of its own: the result is zeroed, and only the filters' own values are moved.

mod bias;
mod blocked;
mod geometry;
mod matrix;
mod options;
pub mod packed;
mod panels;
mod row_major;
mod sharded;
mod tile_rows;

pub use bias::{describe_bias, prepare_bias, prepare_mesh_bias};
pub use geometry::pick_target_groups;
pub use options::{Order, WeightLayout, WeightOptions};
pub use sharded::{GroupScope, prepare_mesh_weights};

use crate::convert::{self, Coverage, Destination, HeldProgram, IndexMap, Program, Region, Request, Scheduler, Source};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure, error};
use crate::layout::{Arrangement, Desc, Dims, Tile};
use crate::tensor::TensorRef;
use geometry::{Geometry, OutputSlice};
use matrix::Matrix;

pub fn describe_weights(weight: &Desc, groups: i64, options: &WeightOptions) -> Result<Desc> {
    Ok(Recipe::new(weight.dtype(), weight.shape(), groups, options, None)?.result)
}

pub fn prepare_weights(
    weight: &TensorRef,
    groups: i64,
    options: &WeightOptions,
    destination: Destination,
) -> Result<TensorRef> {
    convert::run(weight, &Preparation::of_weights(weight, groups, options, None), destination)
}

pub fn compile_weights(
    weight: &Desc,
    groups: i64,
    options: WeightOptions,
    new_memory: Destination,
) -> Result<HeldProgram> {
    let request = Preparation { dtype: weight.dtype(), groups, options, slice: None, is_bias: false };
    HeldProgram::new(
        weight,
        &request,
        new_memory,
        Box::new(move |weight, to| prepare_weights(weight, groups, &options, to)),
    )
}

#[derive(Clone, PartialEq)]
struct Preparation {
    /// The source's, before any layout policy.
    dtype: DType,
    groups: i64,
    options: WeightOptions,
    slice: Option<OutputSlice>,
    /// The source is a vector, which stands for a weight with one input channel and one tap.
    is_bias: bool,
}

impl Preparation {
    fn of_weights(weight: &TensorRef, groups: i64, options: &WeightOptions, slice: Option<OutputSlice>) -> Self {
        Self { dtype: weight.logical().element.dtype(), groups, options: *options, slice, is_bias: false }
    }

    fn recipe(&self, shape: &[i64]) -> Result<Recipe> {
        let as_weight = [shape.last().copied().unwrap_or(0), 1, 1];
        Recipe::new(self.dtype, if self.is_bias { &as_weight } else { shape }, self.groups, &self.options, self.slice)
    }
}

impl Request for Preparation {
    fn compile(&self, source: Source) -> Result<Program> {
        let recipe = self.recipe(source.desc.shape())?;
        let coverage = if recipe.has_zeros { Coverage::WholeWithGaps } else { Coverage::Whole };
        Program::new(source, recipe.result.clone(), self.options.rounding, coverage, &|source, result, scheduler| {
            recipe.schedule(&Region::new(source), self.is_bias, &Region::new(result), scheduler)
        })
    }
}

/// Everything about one preparation that follows from the shapes alone.
struct Recipe {
    options: WeightOptions,
    geometry: Geometry,
    /// For the layouts that have a column for each output channel.
    matrix: Option<Matrix>,
    result: Desc,
    has_zeros: bool,
}

impl Recipe {
    fn new(
        dtype: DType,
        shape: &[i64],
        groups: i64,
        options: &WeightOptions,
        slice: Option<OutputSlice>,
    ) -> Result<Self> {
        options.check()?;
        let geometry = Geometry::new(shape, groups, options, slice)?;
        let values = shape.iter().fold(geometry.repeats, |count, &extent| count.saturating_mul(extent as usize));
        let (matrix, shape): (_, Dims) = match options.layout {
            WeightLayout::Dense => (None, row_major::dense_shape(&geometry)),
            WeightLayout::Blocked(tag) => (None, blocked::shape(&tag, &geometry)?),
            WeightLayout::DepthwiseBroadcast => (None, row_major::broadcast_shape(&geometry)?),
            WeightLayout::Xnnpack | WeightLayout::XnnpackDepthwise => {
                return Err(error!(InvalidArgument, "the {} layout needs a packing", options.layout.name()));
            }
            WeightLayout::Conv3d => {
                let matrix = Matrix::conv3d(&geometry, options.in_block)?;
                (Some(matrix), Dims::from_slice(&[matrix.rows as i64, matrix.cols as i64]))
            }
            WeightLayout::Matrix | WeightLayout::RowPadded | WeightLayout::BlockSharded => {
                let matrix = Matrix::tiled(&geometry, options)?;
                (Some(matrix), Dims::from_slice(&[1, 1, matrix.rows as i64, matrix.cols as i64]))
            }
        };
        let arrangement = match options.layout {
            WeightLayout::Blocked(tag) => Arrangement::Blocked(tag.blocking),
            layout if layout.is_tiled() => Arrangement::Tiled(Tile::default()),
            _ => Arrangement::RowMajor,
        };
        let conversion = convert::Options { dtype: options.dtype, arrangement, ..Default::default() };
        let result = conversion.result(dtype, &shape)?;
        options::check_not_truncated(dtype, result.dtype())?;
        let dtype = result.dtype();
        ensure!(
            dtype.code() != code::FLOAT8_E8M0FNU,
            Unsupported,
            "{dtype} has no zero to pad a weight with; pick another dtype"
        );
        ensure!(
            matrix.is_none() || !result.element().has_parts(),
            Unsupported,
            "the {} layout cannot hold {dtype}; it takes elements of up to 8, or 16, 32, 64 or 128 bits",
            options.layout.name()
        );
        let has_zeros = values != result.count() || result.padded_shape() != result.shape();
        Ok(Self { options: *options, geometry, matrix, has_zeros, result })
    }

    fn schedule(&self, weight: &Region, is_bias: bool, result: &Region, scheduler: &mut Scheduler) -> Result<()> {
        let (Self { options, geometry, .. }, mut values) = (self, weight.map().clone());
        if values.count() == 0 {
            return Ok(());
        }
        if is_bias {
            values.axes.drain(..values.axes.len() - 1);
            values = values.repeat(1, 1).repeat(2, 1);
        }
        let (filters, to) = (geometry.filters(values, options), result.map().clone());
        let copy = |[from, to]: [IndexMap; 2]| scheduler.copy(weight.remapped(from), result.remapped(to));
        match (self.matrix, options.layout) {
            (Some(matrix), _) => panels::schedule(scheduler, weight, filters, result, geometry, matrix, options),
            (None, WeightLayout::DepthwiseBroadcast) => row_major::broadcast(filters, to, geometry, options, copy),
            (None, _) => row_major::dense(filters, to, geometry, options, copy),
        }
    }
}
