//! A mesh tensor in a file. Reading one costs what its record holds, and only assembling it costs what its mesh does.

use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::sort_few;
use crate::mesh::{Mesh, MeshTensor, Placement, Sharding};
use crate::tensor::TensorRef;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize)]
pub struct MeshRecord {
    mesh_shape: Vec<i64>,
    device_ids: Vec<i32>,
    placements: Vec<Placement>,
    global_shape: Option<Vec<i64>>,
    /// The entry that holds each device's shard. Replicas can name the same one.
    pub shards: Vec<Option<String>>,
    /// The fields above have the axes in the order in which they cut, so a reader that ignores this gets every value
    /// on its device. Axis `i` of the mesh that was saved is their axis `axes[i]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    axes: Option<Vec<usize>>,
    /// `shards` is only for the devices with these indices. From version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    shard_indices: Option<Vec<usize>>,
    /// `device_ids` has only the first, and a step along each axis adds this much. From version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    device_strides: Option<Vec<i32>>,
}

impl MeshRecord {
    pub fn new(tensor: &MeshTensor, mut shards: Vec<Option<String>>) -> Result<Self> {
        let (mut sharding, mut axes) = (tensor.sharding().clone(), None);
        if let Some(sequence) = tensor.sharding().reordered_axes() {
            let (transposed, indices) = sharding.transposed(sequence)?;
            let mut inverse = Vec::from_iter(0..sequence.len());
            sort_few(&mut inverse, |&axis| sequence[axis]);
            shards = indices.iter().map(|&index| shards[index].take()).collect();
            (sharding, axes) = (transposed, Some(inverse));
        }
        Ok(Self {
            mesh_shape: sharding.mesh().shape().to_vec(),
            device_ids: sharding.mesh().device_ids().to_vec(),
            placements: sharding.placements().to_vec(),
            global_shape: tensor.global_shape().map(<[i64]>::to_vec),
            shards,
            axes,
            shard_indices: None,
            device_strides: None,
        })
    }

    /// Leaves out the absent shards, and the device ids if they are evenly spaced. Otherwise each rank's file would
    /// grow with the number of ranks.
    pub fn make_sparse(&mut self) {
        self.shard_indices = Some((0..self.shards.len()).filter(|&index| self.shards[index].is_some()).collect());
        self.shards.retain(Option::is_some);
        let (first, mut step) = (self.device_ids[0], self.device_ids.len());
        let strides = Vec::from_iter(self.mesh_shape.iter().map(|&extent| {
            step /= extent as usize;
            if extent > 1 { self.device_ids[step] - first } else { 0 }
        }));
        if spaced_ids(first, &self.mesh_shape, &strides) == self.device_ids {
            (self.device_ids, self.device_strides) = (vec![first], Some(strides));
        }
    }

    pub fn find_shards(&self, entries: &BTreeMap<String, TensorRef>) -> Result<Shards> {
        let (devices, given) = (Mesh::count(&self.mesh_shape)?, self.shards.len());
        let indices = self.shard_indices.clone().unwrap_or_else(|| (0..devices).collect());
        ensure!(indices.len() == given, BadFile, "there are {given} shards for {} devices", indices.len());
        let mut present = BTreeMap::new();
        for (index, name) in
            indices.into_iter().zip(&self.shards).filter_map(|(index, name)| Some((index, name.as_ref()?)))
        {
            let shard = entries.get(name).ok_or_else(|| error!(BadFile, "{name:?} is missing"))?;
            let is_new = index < devices && present.insert(index, shard.clone()).is_none();
            ensure!(is_new, BadFile, "shard {index} is outside the mesh, or is listed twice");
        }
        Ok(Shards { record: self.clone(), devices, present })
    }

    /// Whether devices of the same index hold the same part of the same whole. Their ids may differ: where a job shards
    /// a tensor over some of its axes only, each rank names its own row of devices.
    pub fn cuts_like(&self, other: &Self) -> bool {
        (&self.mesh_shape, &self.placements, &self.axes, &self.global_shape)
            == (&other.mesh_shape, &other.placements, &other.axes, &other.global_shape)
            && (self.global_shape.is_some() || self.has_devices_of(other))
    }

    fn has_devices_of(&self, other: &Self) -> bool {
        (&self.device_ids, &self.device_strides) == (&other.device_ids, &other.device_strides)
            || self.mesh().ok() == other.mesh().ok()
    }

    fn mesh(&self) -> Result<Mesh> {
        let shape = &self.mesh_shape;
        match (&self.device_strides, &self.device_ids[..]) {
            (None, ids) => Mesh::new(shape, Some(ids)),
            (Some(strides), &[first]) if strides.len() == shape.len() => {
                Mesh::new(shape, Some(&spaced_ids(first, shape, strides)))
            }
            (Some(strides), _) => Err(error!(BadFile, "the device strides {strides:?} need one id, and an axis each")),
        }
    }
}

/// `shape` is a mesh's.
fn spaced_ids(first: i32, shape: &[i64], strides: &[i32]) -> Vec<i32> {
    shape.iter().zip(strides).fold(vec![first], |ids, (&extent, &stride)| {
        let along = |id: i32| (0..extent as i32).map(move |at| id.wrapping_add(at.wrapping_mul(stride)));
        ids.into_iter().flat_map(along).collect()
    })
}

/// The shards of a mesh tensor that one file or several hold.
pub struct Shards {
    /// The first file's.
    pub record: MeshRecord,
    pub devices: usize,
    pub present: BTreeMap<usize, TensorRef>,
}

impl Shards {
    pub fn are_partial(&self) -> bool {
        self.present.len() < self.devices
    }

    pub fn dtype(&self) -> Option<DType> {
        self.present.values().next().map(|shard| shard.desc().dtype())
    }

    pub fn assemble(&self) -> Result<MeshTensor> {
        let Self { record, devices, present } = self;
        let sharding = Sharding::new(Arc::new(record.mesh()?), record.placements.clone())?;
        let shards = (0..*devices).map(|index| present.get(&index).cloned()).collect();
        let stored = MeshTensor::new(sharding, shards, record.global_shape.as_deref())?;
        let Some(axes) = &record.axes else { return Ok(stored) };
        let (sharding, indices) = stored.sharding().transposed(axes)?;
        let shards = indices.iter().map(|&index| stored.shards()[index].clone()).collect();
        MeshTensor::new(sharding, shards, stored.global_shape())
    }
}
