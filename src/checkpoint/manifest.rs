//! The JSON under the metadata key `tenport`. Files outlive releases: version 1 must be read like this for good.

use super::mesh_record::MeshRecord;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Element, Layout, Tag, Tile};
use crate::mesh::MeshTensor;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const KEY: &str = "tenport";
/// Each version adds what a reader of the last would misread. A file has the lowest version that can hold it.
const VERSION: u64 = 4;
/// With more absent shards than this, a mesh tensor's record lists only the others.
const MAX_LISTED_ABSENT: usize = 64;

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
        let version = if desc.dtype().has_row_blocks() { 4 } else { 1 + u64::from(record.layout.is_some()) };
        self.version = self.version.max(version);
        self.tensors.insert(name.into(), record);
    }

    /// `shards` has the entry of each device's shard.
    pub fn add_mesh(&mut self, name: &str, tensor: &MeshTensor, shards: Vec<Option<String>>) -> Result<()> {
        let is_sparse = shards.iter().filter(|shard| shard.is_none()).count() > MAX_LISTED_ABSENT;
        let mut record = MeshRecord::new(tensor, shards)?;
        if is_sparse {
            record.make_sparse();
            self.version = self.version.max(3);
        }
        self.mesh_tensors.insert(name.into(), record);
        Ok(())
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
    /// Strides are not recorded, and tiles and blocks have no gaps.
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

    /// The same elements, which are neither in tiles nor in blocks, with other strides.
    pub fn strided(&self, strides: &[i64]) -> Result<Desc> {
        let shape = &self.shape;
        ensure!(strides.len() == shape.len(), BadFile, "strides {strides:?} do not suit shape {shape:?}");
        Desc::strided(Element::new(self.dtype.parse()?, self.subbyte_padded), shape, strides)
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
