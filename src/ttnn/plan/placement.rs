//! Where a run's input lies when the kernel reads it: where it was, or on the cores that ttnn moves it to.

use super::config::{Input, Shard, Shards};
use super::cores::{Cores, Run};
use super::layer::TILE;
use crate::error::{Result, ensure, error};

impl Run {
    /// Such a matmul reads its input where it is, so its weight is a plain matrix.
    pub fn is_interleaved_matmul(&self) -> bool {
        self.is_matmul && self.config.shard_layout.is_none() && !matches!(self.config.input, Input::Sharded(_))
    }

    pub fn input_cores(&self) -> Result<Cores> {
        let cores = match self.config.input {
            Input::Sharded(shards) => self.kept_or_moved(shards)?,
            Input::Dram | Input::L1 => self.moved(self.shard()?, self.alignment(None, None))?,
        };
        ensure!(
            self.config.output_grid.is_none() || cores.shard == Shard::Block,
            InvalidArgument,
            "override_output_sharding_config needs block sharding"
        );
        Ok(cores)
    }

    fn kept_or_moved(&self, shards: Shards) -> Result<Cores> {
        let (config, kept) = (&self.config, Cores::of(shards));
        let alignment = self.alignment(Some(kept.shard), Some(kept.width));
        let has_padded_blocks =
            self.is_matmul && kept.shard == Shard::Block && self.layer.in_channels != kept.in_splits * kept.width;
        let must_move = has_padded_blocks
            || (kept.col_major && kept.shard != Shard::Block)
            || !kept.width.is_multiple_of(alignment)
            || (self.is_matmul && !shards.height.is_multiple_of(TILE));
        if !(must_move || config.reshard_if_not_optimal || config.override_sharding_config) {
            return Ok(kept);
        }
        let shard = if has_padded_blocks { Some(Shard::Block) } else { config.shard_layout }.ok_or_else(|| {
            error!(
                Unsupported,
                "ttnn moves this sharded input, for its shards' shape or under reshard_if_not_optimal or \
                 override_sharding_config, and then needs a shard_layout"
            )
        })?;
        let moved = self.moved(shard, alignment)?;
        // ttnn keeps an input that has the right cores already. We know only how many it has.
        let may_stay = !must_move && Cores { width: kept.width, ..moved } == kept;
        ensure!(
            !may_stay || self.alignment(Some(shard), Some(moved.width)) == alignment,
            Unsupported,
            "under reshard_if_not_optimal or override_sharding_config, input_shard_width is {} or {} depending on \
             which cores hold the input",
            kept.width,
            moved.width
        );
        Ok(moved)
    }

    /// The cores that the input goes to, if its channels come in units of `alignment`.
    fn moved(&self, shard: Shard, alignment: usize) -> Result<Cores> {
        let config = &self.config;
        let cores = match config.core_grid {
            Some(grid) if config.override_sharding_config => {
                let col_major = config.transpose_shards && shard == Shard::Block;
                Cores::of(Shards { shard, grid, col_major, height: 0, width: 0 })
            }
            _ => {
                // Only then is the weight the same on any cores.
                let is_alike = shard == Shard::Height && !self.layer.is_depthwise_1d();
                ensure!(
                    is_alike || !config.override_sharding_config,
                    Unsupported,
                    "override_sharding_config moves the layer to other cores; give core_grid_x and core_grid_y"
                );
                self.place(shard, alignment, self.step())
            }
        };
        let (channels, unit) =
            (config.input_channels.unwrap_or(self.layer.in_channels), self.alignment(Some(shard), None));
        Ok(Cores { width: channels.div_ceil(cores.in_splits * unit) * unit, ..cores })
    }
}
