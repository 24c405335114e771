//! Into how many slices ttnn cuts a layer that reads its input from DRAM.

use super::config::{Config, Shard, Slicing};
use super::cores::Run;
use super::layer::{Layer, TILE};
use super::slice::Slice;
use crate::error::{Result, ensure, error};
use std::ops::Range;

/// Of single slices along one axis. A real layer needs a few hundred at most.
const MAX_TRIALS: usize = 1 << 14;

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
        edge(index)..edge(index + 1).min(run.output[self.axis])
    }

    /// The slice that holds this row or column of the output.
    fn index_of(self, run: &Run, output: usize) -> usize {
        let (unit, units) = Self::units(run, self.axis);
        let (size, larger, at) = (units / self.count, units % self.count, output / unit);
        if at < larger * (size + 1) { at / (size + 1) } else { (at - larger) / size }
    }

    /// The fewest slices along `axis` that all fit.
    fn fewest(run: &Run, axis: usize) -> Result<Option<Self>> {
        // Where one number of slices failed, the next most likely fails too. Looking there first keeps the search linear.
        let (mut failed_at, mut trials) = (run.output[axis] / 2, 0);
        'counts: for count in 1..=Self::units(run, axis).1 {
            let slices = Self { axis, count };
            for index in [slices.index_of(run, failed_at), count - 1].into_iter().chain(0..count - 1) {
                trials += 1;
                ensure!(trials <= MAX_TRIALS, Unsupported, "no slices from DRAM were found in {MAX_TRIALS} trials");
                let outputs = slices.outputs(run, index);
                if Slice::new(run, axis, outputs.clone())?.bytes()?.0 as usize > run.chip.free_l1 {
                    failed_at = outputs.start.midpoint(outputs.end - 1);
                    continue 'counts;
                }
            }
            return Ok(Some(slices));
        }
        Ok(None)
    }

    /// One slice is the whole input, which the kernel reads from DRAM itself. Every run gives tiles.
    pub fn first_run(self, whole: &Run) -> Result<Run> {
        let run =
            if self.count == 1 { *whole } else { Slice::new(whole, self.axis, self.outputs(whole, 0))?.into_run() };
        Ok(Run { config: Config { output_tiled: true, ..run.config }, ..run })
    }

    pub fn of(run: &Run) -> Result<Self> {
        let ([height, width], config) = (run.layer.input, &run.config);
        let prefers_rows = if config.output_tiled { width < 200 || height > width } else { height > 3 * width };
        let axes = match config.slicing {
            Slicing::Along { axis, count: Some(count) } => {
                let most = Self::units(run, axis).1;
                ensure!(count <= most, InvalidArgument, "num_slices is {count}, but the output allows only {most}");
                return Ok(Self { axis, count });
            }
            Slicing::Along { axis, count: None } => &[axis][..],
            _ if !count_matters(run) => return Ok(Self { axis: 0, count: 1 }),
            _ if prefers_rows => &[0, 1],
            _ => &[1, 0],
        };
        for &axis in axes {
            if let Some(slices) = Self::fewest(run, axis)? {
                return Ok(slices);
            }
        }
        Err(error!(
            InvalidArgument,
            "free_l1 is {}, and no slices of the layer fit into so few bytes", run.chip.free_l1
        ))
    }
}

/// Slices reach the weight through the shard layout and the cores that they get, and through arriving row-major.
fn count_matters(run: &Run) -> bool {
    let config = &run.config;
    let one_row_is_special = Layer { input: [1, 1], ..run.layer }.is_depthwise_1d();
    one_row_is_special
        || match config.shard_layout {
            None => true,
            Some(Shard::Height) => config.input_tiled,
            Some(Shard::Block) => config.input_tiled || config.reshard_if_not_optimal,
            Some(Shard::Width) => false,
        }
}
