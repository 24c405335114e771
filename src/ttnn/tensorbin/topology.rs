//! Which device holds which shard. A file has a mesh of devices, and lays a grid of shards onto some of them.

use super::schema::{self, Numbers, REPLICATE, SHARD, narrow, widen};
use crate::error::{Result, ensure};
use crate::layout::Dims;
use crate::mesh::{Mesh, MeshTensor, Placement, Sharding};
use crate::tensor::TensorRef;
use std::sync::Arc;

/// A sharding whose device ids are row-major positions in `devices`.
pub struct Topology {
    pub devices: Mesh,
    pub sharding: Sharding,
}

impl Topology {
    /// Without a `device_mesh`, the shards fill a mesh of their own shape, whatever their device ids.
    pub fn of(sharding: Option<&Sharding>, device_mesh: Option<&[i64]>) -> Result<Self> {
        let single = Sharding::uniform(Arc::new(Mesh::new(&[1], None)?), Placement::Replicate);
        let sharding = sharding.unwrap_or(&single);
        ensure!(
            sharding.reordered_axes().is_none(),
            Unsupported,
            "ttnn's mesh axes cut a dimension from the first to the last; distribute the tensor again without an order"
        );
        let (grid, ids) = (sharding.mesh().shape(), sharding.mesh().device_ids());
        // ttnn's devices have two axes, and it aborts on uploading a tensor that has one.
        let own: Dims = [1].iter().filter(|_| grid.len() == 1).chain(grid).copied().collect();
        let devices = Mesh::new(device_mesh.unwrap_or(&own), None)?;
        let mesh = Mesh::new(grid, device_mesh.and(Some(ids)))?;
        let (last, shape) = (mesh.device_ids().iter().max().map_or(0, |&id| id as usize), devices.shape());
        ensure!(
            last < devices.device_count(),
            InvalidArgument,
            "device id {last} is outside the device mesh {shape:?}"
        );
        Ok(Self { sharding: Sharding::new(Arc::new(mesh), sharding.placements().to_vec())?, devices })
    }

    /// `held` has an entry for each device. A record that misses some of the shards says nothing about them.
    pub fn read(
        record: Option<&schema::Topology>,
        devices: Mesh,
        held: &[Option<TensorRef>],
        rank: usize,
    ) -> Result<Self> {
        let Some(record) = record else {
            let mesh = Arc::new(Mesh::new(devices.shape(), None)?);
            return Ok(Self { devices, sharding: Sharding::uniform(mesh, Placement::Replicate) });
        };
        let ids = record.coordinates.iter().map(|at| Ok(devices.index(&widen(&at.values))? as i32));
        let mesh = Mesh::new(&widen(&record.shape.values), Some(&ids.collect::<Result<Vec<_>>>()?))?;
        let covered = mesh.device_ids().iter().filter(|&&id| held[id as usize].is_some()).count();
        if covered < held.iter().flatten().count() {
            return Self::read(None, devices, held, rank);
        }
        let placements = record.placements.iter().map(|placement| {
            ensure!(placement.kind <= SHARD, Unsupported, "placement {} is unknown", placement.kind);
            let (dim, rank) = (placement.dim as i32, rank as i32);
            Ok(match placement.kind {
                REPLICATE => Placement::Replicate,
                _ if (-rank..rank).contains(&dim) => Placement::Shard(dim.rem_euclid(rank) as usize),
                // ttnn keeps a placement through reshapes, and gives one to scalars.
                _ => Placement::PerDevice,
            })
        });
        Ok(Self { devices, sharding: Sharding::new(Arc::new(mesh), placements.collect::<Result<_>>()?)? })
    }

    /// The place among the devices of the shard at `index`.
    pub fn coordinate(&self, index: usize) -> Result<Numbers> {
        let position = self.sharding.mesh().device_ids()[index] as usize;
        Ok(Numbers { values: narrow(&self.devices.coordinate(position))? })
    }

    pub fn write(&self) -> Result<schema::Topology> {
        let placements = self.sharding.placements().iter().map(|placement| match *placement {
            Placement::Replicate => schema::Placement { kind: REPLICATE, dim: u32::MAX },
            Placement::Shard(dim) => schema::Placement { kind: SHARD, dim: dim as u32 },
            // What ttnn itself says of unrelated shards.
            Placement::PerDevice => schema::Placement { kind: SHARD, dim: 0 },
        });
        let mesh = self.sharding.mesh();
        Ok(schema::Topology {
            shape: Numbers { values: narrow(mesh.shape())? },
            placements: placements.collect(),
            coordinates: (0..mesh.device_count()).map(|index| self.coordinate(index)).collect::<Result<_>>()?,
        })
    }

    /// Everything after this trusts replicas to be equal, so a file is believed only where it stores them once.
    pub fn assemble(&self, held: &[Option<TensorRef>], shard_shape: &[i64]) -> Result<MeshTensor> {
        let mesh = self.sharding.mesh();
        let shards: Vec<_> = mesh.device_ids().iter().map(|&id| held[id as usize].clone()).collect();
        let mut firsts = vec![None; shards.len()];
        let replicas_agree = shards.iter().enumerate().filter_map(|(index, shard)| Some((index, shard.as_ref()?))).all(
            |(index, shard)| TensorRef::ptr_eq(firsts[self.sharding.first_replica(index)].get_or_insert(shard), shard),
        );
        let placements = self.sharding.placements().iter().map(|&placement| match placement {
            Placement::Replicate if !replicas_agree => Placement::PerDevice,
            _ => placement,
        });
        let sharding = Sharding::new(mesh.clone(), placements.collect())?;

        let mut global = Dims::from_slice(shard_shape);
        for (placement, devices) in sharding.placements().iter().zip(mesh.shape()) {
            if let Placement::Shard(dim) = *placement {
                global[dim] *= devices;
            }
        }
        let global = sharding.check_global().is_ok().then_some(&global[..]);
        MeshTensor::new(sharding, shards, global)
    }
}
