//! Into how many slices ttnn cuts a layer that reads its input from DRAM.

use super::config::{Shard, Slicing};
use super::cores::{Cores, Run};
use super::layer::{Layer, TILE};
use super::slice::Slice;
use crate::error::{Result, ensure, error};
use std::ops::Range;

/// The search tries every number of slices.
const MAX_SLICES: usize = 1 << 16;

/// The output's rows (axis 0) or columns, shared out evenly with the larger slices first.
#[derive(Clone, Copy)]
pub struct Slices {
    axis: usize,
    pub count: usize,
}

impl Slices {
    /// The size of the units that are shared out, and their number.
    fn units(run: &Run, axis: usize) -> (usize, usize) {
        let unit = if axis == 1 && run.config.output_tiled { TILE } else { 1 };
        (unit, run.output[axis].div_ceil(unit))
    }

    fn outputs(self, run: &Run, index: usize) -> Range<usize> {
        let (unit, units) = Self::units(run, self.axis);
        let edge = |index: usize| (index * (units / self.count) + index.min(units % self.count)) * unit;
        edge(index)..edge(index + 1)
    }

    fn fit(self, run: &Run) -> Result<bool> {
        // The ends differ from the rest, so trying them first ends a failing search soonest.
        for index in [self.count - 1].into_iter().chain(0..self.count - 1) {
            let Range { start, end } = self.outputs(run, index);
            let slice = Slice::new(run, self.axis, start..end.min(run.output[self.axis]))?;
            if slice.bytes()?.0 as usize > run.chip.free_l1 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The weight is prepared for the first slice.
    pub fn first(self, run: &Run) -> Result<Cores> {
        Ok(Slice::new(run, self.axis, self.outputs(run, 0))?.cores)
    }

    pub fn of(run: &Run) -> Result<Self> {
        let ([height, width], config) = (run.layer.input, run.config);
        let prefers_rows = if config.output_tiled { width < 200 || height > width } else { height > 3 * width };
        let axes = match config.slicing {
            Slicing::Along { axis, count: Some(count) } => {
                let (side, name) = (run.output[axis], ["rows", "columns"][axis]);
                ensure!(count <= side, InvalidArgument, "num_slices is {count}, but the output has {side} {name}");
                return Ok(Self { axis, count });
            }
            Slicing::Along { axis, count: None } => &[axis][..],
            _ if !count_matters(run) => return Ok(Self { axis: 0, count: 1 }),
            _ if prefers_rows => &[0, 1],
            _ => &[1, 0],
        };
        for &axis in axes {
            for count in 1..=Self::units(run, axis).1 {
                ensure!(count <= MAX_SLICES, Unsupported, "the layer needs more than {MAX_SLICES} slices from DRAM");
                if (Self { axis, count }).fit(run)? {
                    return Ok(Self { axis, count });
                }
            }
        }
        Err(error!(
            InvalidArgument,
            "free_l1 is {}, and no slices of the layer fit into so few bytes", run.chip.free_l1
        ))
    }
}

/// Slices reach the weight through the shard layout that they get, and through arriving row-major.
fn count_matters(run: &Run) -> bool {
    let config = run.config;
    let one_row_is_special = Layer { input: [1, 1], ..run.layer }.is_depthwise_1d();
    one_row_is_special || config.shard_layout.is_none_or(|shard| config.input_tiled && shard != Shard::Width)
}
