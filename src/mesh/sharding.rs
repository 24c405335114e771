//! Which part of a global tensor each device holds: arithmetic only.

use super::Mesh;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Window};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Unrelated values, so there is no global tensor.
    PerDevice,
    Replicate,
    /// This tensor dimension is split as `torch.chunk` splits it. Later mesh axes split the pieces further.
    Shard(usize),
}

#[derive(Clone, Debug)]
pub struct Sharding {
    mesh: Arc<Mesh>,
    placements: Vec<Placement>,
}

impl Sharding {
    pub fn new(mesh: Arc<Mesh>, placements: Vec<Placement>) -> Result<Self> {
        let (axes, given) = (mesh.shape().len(), placements.len());
        ensure!(axes == given, InvalidArgument, "the mesh has {axes} axes, but there are {given} placements");
        Ok(Self { mesh, placements })
    }

    pub fn uniform(mesh: Arc<Mesh>, placement: Placement) -> Self {
        Self { placements: vec![placement; mesh.shape().len()], mesh }
    }

    pub fn mesh(&self) -> &Arc<Mesh> {
        &self.mesh
    }

    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// The same mesh with every sharded axis given another placement.
    pub fn with_shards_as(&self, placement: Placement) -> Self {
        let placements = self.placements.iter().map(|&old| if let Placement::Shard(_) = old { placement } else { old });
        Self { mesh: self.mesh.clone(), placements: placements.collect() }
    }

    /// Fails unless the shards are parts of one global tensor.
    pub fn check_global(&self) -> Result<()> {
        match self.placements.iter().position(|&placement| placement == Placement::PerDevice) {
            Some(axis) => {
                Err(error!(InvalidArgument, "mesh axis {axis} is PerDevice, so the shards form no global tensor"))
            }
            None => Ok(()),
        }
    }

    pub fn check_rank(&self, rank: usize) -> Result<()> {
        for (axis, &placement) in self.placements.iter().enumerate() {
            if let Placement::Shard(dim) = placement {
                ensure!(
                    dim < rank,
                    InvalidArgument,
                    "mesh axis {axis} shards dimension {dim}, but the tensor has rank {rank}"
                );
            }
        }
        Ok(())
    }

    pub fn window(&self, global_shape: &[i64], index: usize) -> Window {
        let mut window = Window { start: Dims::from_elem(0, global_shape.len()), shape: global_shape.into() };
        let axes = self.placements.iter().zip(self.mesh.shape()).zip(self.mesh.coordinate(index));
        for ((&placement, &devices), at) in axes {
            if let Placement::Shard(dim) = placement {
                let extent = window.shape[dim];
                let chunk = (extent as u64).div_ceil(devices as u64) as i64;
                let skipped = chunk.saturating_mul(at).min(extent);
                window.start[dim] += skipped;
                window.shape[dim] = chunk.min(extent - skipped);
            }
        }
        window
    }

    /// The index of the device that differs from `index` only in being first on every axis but those kept.
    pub fn project(&self, index: usize, keeps: impl Fn(Placement) -> bool) -> usize {
        let axes = self.placements.iter().zip(self.mesh.shape()).zip(self.mesh.coordinate(index));
        axes.fold(0, |first, ((&placement, devices), at)| first * devices + if keeps(placement) { at } else { 0 })
            as usize
    }

    /// The first device that holds the same values as `index`.
    pub fn first_replica(&self, index: usize) -> usize {
        self.project(index, |placement| placement != Placement::Replicate)
    }
}
