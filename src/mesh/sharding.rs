//! Which part of a global tensor each device holds: arithmetic only.

use super::Mesh;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Window, sort_few};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Checkpoints and dumps hold these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// Unrelated values, so there is no global tensor.
    PerDevice,
    Replicate,
    /// This tensor dimension is split as `torch.chunk` splits it. Other mesh axes may split the pieces further.
    Shard(usize),
}

#[derive(Clone, Debug)]
pub struct Sharding {
    mesh: Arc<Mesh>,
    placements: Vec<Placement>,
    /// The axes in the order in which they cut. Only axes that shard the same dimension trade places.
    sequence: Vec<usize>,
}

impl Sharding {
    pub fn new(mesh: Arc<Mesh>, placements: Vec<Placement>) -> Result<Self> {
        let (axes, given) = (mesh.shape().len(), placements.len());
        ensure!(axes == given, InvalidArgument, "the mesh has {axes} axes, but there are {given} placements");
        Ok(Self { mesh, placements, sequence: (0..axes).collect() })
    }

    pub fn uniform(mesh: Arc<Mesh>, placement: Placement) -> Self {
        let axes = mesh.shape().len();
        Self { mesh, placements: vec![placement; axes], sequence: (0..axes).collect() }
    }

    /// Axes that shard one dimension cut it by increasing `order`, and from the first to the last where that is equal.
    pub fn ordered<T: Ord>(mut self, order: impl Fn(usize) -> T) -> Self {
        self.sequence = (0..self.placements.len())
            .map(|axis| {
                let mut peers = Vec::from_iter(self.peers(axis));
                let place = peers.partition_point(|&peer| peer < axis);
                sort_few(&mut peers, |&peer| order(peer));
                peers[place]
            })
            .collect();
        self
    }

    /// This axis, and the others that shard the same dimension.
    fn peers(&self, axis: usize) -> impl Iterator<Item = usize> {
        let own = self.placements[axis];
        let shares = move |peer: usize| matches!(own, Placement::Shard(_)) && self.placements[peer] == own;
        (0..self.placements.len()).filter(move |&peer| peer == axis || shares(peer))
    }

    /// The least order for an axis that gives this sharding: 0 for all that cut in the mesh's order.
    pub fn order(&self, axis: usize) -> usize {
        let cuts = self.peers(axis).map(|place| self.sequence[place]);
        let before = cuts.take_while(|&peer| peer != axis).chain([axis]).collect::<Vec<_>>();
        before.windows(2).filter(|pair| pair[0] > pair[1]).count()
    }

    /// The axes in the order in which they cut, unless that is the mesh's own.
    pub fn reordered_axes(&self) -> Option<&[usize]> {
        (!self.sequence.is_sorted()).then_some(&self.sequence)
    }

    /// Every device holds the same, on a mesh whose axis `i` is this one's `axes[i]`. Also gives each device's old index.
    pub fn transposed(&self, axes: &[usize]) -> Result<(Self, Vec<usize>)> {
        let (mesh, rank) = (&self.mesh, self.placements.len());
        let permutes = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
        ensure!(permutes, InvalidArgument, "{axes:?} is no order of the mesh's {rank} axes");
        let pick = |values: &[i64]| axes.iter().map(|&axis| values[axis]).collect::<Dims>();
        let mut indices = Vec::from_iter(0..mesh.device_count());
        indices.sort_by_cached_key(|&index| pick(&mesh.coordinate(index)));
        let ids: Vec<_> = indices.iter().map(|&index| mesh.device_ids()[index]).collect();
        let placements = axes.iter().map(|&axis| self.placements[axis]).collect();
        let sharding = Self::new(Arc::new(Mesh::new(&pick(mesh.shape()), Some(&ids))?), placements)?;
        Ok((sharding.ordered(|axis| (self.order(axes[axis]), axes[axis])), indices))
    }

    /// Whether devices of the same index hold the same part, whatever their ids.
    pub fn cuts_like(&self, other: &Self) -> bool {
        (self.mesh.shape(), &self.placements, &self.sequence)
            == (other.mesh.shape(), &other.placements, &other.sequence)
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
        Self { placements: placements.collect(), ..self.clone() }.ordered(|axis| self.order(axis))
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
        let coordinate = self.mesh.coordinate(index);
        for &axis in &self.sequence {
            if let Placement::Shard(dim) = self.placements[axis] {
                let (extent, devices, at) = (window.shape[dim], self.mesh.shape()[axis], coordinate[axis]);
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
