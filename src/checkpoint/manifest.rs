//! The JSON under the metadata key `tenport`. Files outlive releases: version 1 must be read like this for good.

use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Element, Layout, Tag, Tile};
use crate::mesh::{Mesh, MeshTensor, Placement, Sharding};
use crate::tensor::Tensor;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub const KEY: &str = "tenport";
/// Version 2 adds what a reader of version 1 would misread. A file that has none of it stays version 1.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u64,
    /// The uint8 entries that hold another tensor's stored bytes.
    #[serde(default)]
    pub tensors: BTreeMap<String, TensorRecord>,
    #[serde(default)]
    pub mesh_tensors: BTreeMap<String, MeshRecord>,
    /// The F4 entries that were float4_e2m1fn_x2. A reader that ignores this still gets their values.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub float4_pairs: BTreeSet<String>,
}

impl Default for Manifest {
    fn default() -> Self {
        Self { version: 1, tensors: BTreeMap::new(), mesh_tensors: BTreeMap::new(), float4_pairs: BTreeSet::new() }
    }
}

impl Manifest {
    pub fn parse(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |error| error!(BadFile, "the {KEY:?} metadata is damaged: {error}");
        // A newer version may have changed everything else.
        let Versioned { version } = serde_json::from_str(json).map_err(damaged)?;
        ensure!(
            version <= VERSION,
            Unsupported,
            "the file has format version {version}, and needs a newer Tenport: this one reads up to version {VERSION}"
        );
        ensure!(version > 0, BadFile, "the format version is 0; versions start at 1");
        serde_json::from_str(json).map_err(damaged)
    }

    pub fn add(&mut self, name: &str, desc: &Desc) {
        let record = TensorRecord::new(desc);
        self.version = self.version.max(if record.layout.is_some() { 2 } else { 1 });
        self.tensors.insert(name.into(), record);
    }

    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty() && self.mesh_tensors.is_empty() && self.float4_pairs.is_empty()
    }
}

#[derive(Serialize, Deserialize)]
pub struct TensorRecord {
    dtype: String,
    shape: Vec<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    subbyte_padded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    tile: Option<[i64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    padded_shape: Option<Vec<i64>>,
    /// The tag of a blocked layout. From version 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<String>,
}

impl TensorRecord {
    /// `desc` is dense.
    pub fn new(desc: &Desc) -> Self {
        let (tile, layout) = match desc.layout() {
            Layout::Strided(_) => (None, None),
            Layout::Tiled { tile, .. } => (Some([tile.height() as i64, tile.width() as i64]), None),
            Layout::Blocked(blocked) => (None, Some(blocked.blocking.to_string())),
        };
        Self {
            dtype: desc.dtype().to_string(),
            shape: desc.shape().to_vec(),
            subbyte_padded: desc.element().is_padded(),
            tile,
            padded_shape: (!desc.is_strided()).then(|| desc.padded_shape().to_vec()),
            layout,
        }
    }

    pub fn desc(&self) -> Result<Desc> {
        let element = Element::new(self.dtype.parse()?, self.subbyte_padded);
        let (shape, padded) = (&self.shape, self.padded_shape.as_deref());
        match (self.tile, &self.layout) {
            (Some([height, width]), None) => Desc::tiled(element, shape, Tile::new(height, width)?, padded),
            (None, Some(tag)) => Desc::blocked(element, shape, Tag::parse(tag)?.blocking, None, padded),
            (None, None) if padded.is_none() => Desc::row_major(element, shape),
            (None, None) => Err(error!(BadFile, "there is a padded shape but no tile")),
            (Some(_), Some(_)) => Err(error!(BadFile, "there is both a tile and a blocked layout")),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PlacementRecord {
    PerDevice,
    Replicate,
    Shard(usize),
}

#[derive(Serialize, Deserialize)]
pub struct MeshRecord {
    mesh_shape: Vec<i64>,
    device_ids: Vec<i32>,
    placements: Vec<PlacementRecord>,
    global_shape: Option<Vec<i64>>,
    /// The entry that holds each device's shard. Replicas can name the same one.
    pub shards: Vec<Option<String>>,
    /// The fields above have the axes in the order in which they cut, so a reader that ignores this gets every value
    /// on its device. Axis `i` of the mesh that was saved is their axis `axes[i]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    axes: Option<Vec<usize>>,
}

impl MeshRecord {
    pub fn new(tensor: &MeshTensor, mut shards: Vec<Option<String>>) -> Result<Self> {
        let (mut sharding, mut axes) = (tensor.sharding().clone(), None);
        if let Some(sequence) = tensor.sharding().reordered_axes() {
            let (transposed, indices) = sharding.transposed(sequence)?;
            let mut inverse = Vec::from_iter(0..sequence.len());
            inverse.sort_by_key(|&axis| sequence[axis]);
            shards = indices.iter().map(|&index| shards[index].take()).collect();
            (sharding, axes) = (transposed, Some(inverse));
        }
        let placements = sharding.placements().iter().map(|placement| match *placement {
            Placement::PerDevice => PlacementRecord::PerDevice,
            Placement::Replicate => PlacementRecord::Replicate,
            Placement::Shard(dim) => PlacementRecord::Shard(dim),
        });
        Ok(Self {
            mesh_shape: sharding.mesh().shape().to_vec(),
            device_ids: sharding.mesh().device_ids().to_vec(),
            placements: placements.collect(),
            global_shape: tensor.global_shape().map(<[i64]>::to_vec),
            shards,
            axes,
        })
    }

    pub fn assemble(&self, entries: &BTreeMap<String, Arc<Tensor>>) -> Result<MeshTensor> {
        let placements = self.placements.iter().map(|placement| match *placement {
            PlacementRecord::PerDevice => Placement::PerDevice,
            PlacementRecord::Replicate => Placement::Replicate,
            PlacementRecord::Shard(dim) => Placement::Shard(dim),
        });
        let mesh = Arc::new(Mesh::new(&self.mesh_shape, Some(&self.device_ids))?);
        let find = |name: &String| entries.get(name).cloned().ok_or_else(|| error!(BadFile, "{name:?} is missing"));
        let shards = self.shards.iter().map(|name| name.as_ref().map(find).transpose()).collect::<Result<_>>()?;
        let stored = MeshTensor::new(Sharding::new(mesh, placements.collect())?, shards, self.global_shape.as_deref())?;
        let Some(axes) = &self.axes else { return Ok(stored) };
        let (sharding, indices) = stored.sharding().transposed(axes)?;
        let shards = indices.iter().map(|&index| stored.shards()[index].clone()).collect();
        MeshTensor::new(sharding, shards, stored.global_shape())
    }
}
