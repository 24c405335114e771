//! Convolution weights and biases in the layouts that ttnn's kernels read. Each is an index map that
//! feeds `convert`: the result is zeroed, and only the filters' own values are moved.

mod bias;
mod geometry;
mod matrix;
mod options;
mod panels;
mod row_major;
mod sharded;

pub use bias::{describe_bias, prepare_bias, prepare_mesh_bias};
pub use geometry::pick_target_groups;
pub use options::{Order, WeightLayout, WeightOptions};
pub use sharded::{GroupScope, prepare_mesh_weights};

use crate::convert::{self, Batch, Destination, Region};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::layout::{Arrangement, Desc, Dims, Tile};
use crate::tensor::Tensor;
use geometry::{Geometry, OutputSlice};
use matrix::Matrix;
use std::sync::Arc;

pub fn describe_weights(weight: &Desc, groups: i64, options: &WeightOptions) -> Result<Desc> {
    Ok(Recipe::new(weight.dtype(), weight.shape(), groups, options, None)?.result)
}

pub fn prepare_weights(
    weight: &Arc<Tensor>,
    groups: i64,
    options: &WeightOptions,
    destination: Destination,
) -> Result<Arc<Tensor>> {
    Batch::run_one(|batch| plan_weights(batch, weight, groups, options, None, destination))
}

fn plan_weights(
    batch: &mut Batch,
    weight: &Arc<Tensor>,
    groups: i64,
    options: &WeightOptions,
    slice: Option<OutputSlice>,
    destination: Destination,
) -> Result<Arc<Tensor>> {
    let recipe = Recipe::new(weight.logical().element.dtype(), weight.desc().shape(), groups, options, slice)?;
    let weight = weight.to_host()?;
    recipe.plan(batch, &weight, Region::of(&weight), destination)
}

/// Everything about one preparation that follows from the shapes alone.
struct Recipe {
    options: WeightOptions,
    geometry: Geometry,
    /// For the layouts that have a column for each output channel.
    matrix: Option<Matrix>,
    result: Desc,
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
        let (matrix, shape): (_, Dims) = match options.layout {
            WeightLayout::Dense => (None, row_major::dense_shape(&geometry)),
            WeightLayout::DepthwiseBroadcast => (None, row_major::broadcast_shape(&geometry)?),
            WeightLayout::Conv3d => {
                let matrix = Matrix::conv3d(&geometry, options.in_block)?;
                (Some(matrix), Dims::from_slice(&[matrix.rows as i64, matrix.cols as i64]))
            }
            WeightLayout::Matrix | WeightLayout::RowPadded | WeightLayout::BlockSharded => {
                let matrix = Matrix::tiled(&geometry, options)?;
                (Some(matrix), Dims::from_slice(&[1, 1, matrix.rows as i64, matrix.cols as i64]))
            }
        };
        let arrangement =
            if options.layout.is_tiled() { Arrangement::Tiled(Tile::default()) } else { Arrangement::RowMajor };
        let conversion = convert::Options { dtype: options.dtype, arrangement, ..Default::default() };
        let result = conversion.result(dtype, &shape)?;
        let dtype = result.dtype();
        ensure!(
            dtype.code() != code::FLOAT8_E8M0FNU,
            Unsupported,
            "{dtype} has no zero to pad a weight with; pick another dtype"
        );
        Ok(Self { options: *options, geometry, matrix, result })
    }

    /// `values` is the region of `weight` that has the shape given to `new`.
    fn plan(
        self,
        batch: &mut Batch,
        weight: &Arc<Tensor>,
        values: Region,
        destination: Destination,
    ) -> Result<Arc<Tensor>> {
        let Self { options, geometry, matrix, result } = self;
        let has_zeros = values.count().saturating_mul(geometry.repeats) != result.count();
        let target = destination.provide(result)?;
        batch.connect(weight, &[], &target, options.rounding)?;
        if has_zeros {
            batch.clear(&target);
        }
        if values.count() > 0 {
            let (filters, to) = (geometry.filters(values, &options), Region::of(&target.tensor));
            match (matrix, options.layout) {
                (Some(matrix), _) => panels::plan(batch, filters, to, geometry, matrix, &options),
                (None, WeightLayout::Dense) => row_major::plan_dense(batch, filters, to, &geometry, &options),
                (None, _) => row_major::plan_broadcast(batch, filters, to, &geometry, &options),
            }?;
        }
        Ok(target.tensor)
    }
}
