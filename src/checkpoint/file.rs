//! Reading one file. Everything that the header claims is checked when the file is opened.

use super::foreign;
use super::format::{self, LENGTH_BYTES, MAX_HEADER_BYTES};
use super::manifest::{self, Manifest};
use super::mesh_record::Shards;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Desc;
use crate::tensor::{Memory, Owner, Tensor};
use memmap2::{MmapOptions, MmapRaw};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

#[derive(Default)]
pub struct Contents {
    pub tensors: BTreeMap<String, Arc<Tensor>>,
    /// Under other names than the tensors.
    pub meshes: BTreeMap<String, Shards>,
    pub metadata: BTreeMap<String, String>,
    /// Tenport saved it.
    pub is_tenports: bool,
}

impl Contents {
    /// Maps the file private, so that a write never reaches it.
    pub fn open(path: &Path, read_only: bool) -> Result<Self> {
        map_as(path, read_only).and_then(|file| Self::parse(&file)).map_err(|error| error.context(path.display()))
    }

    /// `file` is a uint8 vector that nothing else writes.
    pub fn parse(file: &Arc<Tensor>) -> Result<Self> {
        // SAFETY: no tensor of the checkpoint exists yet, and nothing else writes the file.
        let bytes = unsafe { file.stored_bytes() }?;
        let (header, data_start) = read_header(bytes)?;
        let is_tenports = format::is_tenports(&bytes[..data_start], &header);
        let mut metadata: BTreeMap<_, _> = header.metadata().clone().into_iter().flatten().collect();
        let manifest = metadata.remove(manifest::KEY).map(|json| Manifest::parse(&json));
        let manifest = manifest.transpose()?.unwrap_or_default();
        if let Some(name) = manifest.tensors.keys().find(|name| header.info(name).is_none()) {
            return Err(error!(BadFile, "tensor {name:?} is described, but its bytes are missing"));
        }

        let mut entries = BTreeMap::new();
        for (name, info) in header.tensors() {
            let desc = describe(&name, info, &manifest).map_err(|error| blame_file(&name, &error))?;
            let memory =
                Memory { data: file.memory().data.wrapping_add(data_start + info.data_offsets.0), ..file.memory() };
            // SAFETY: the header's ranges lie within the file, and `desc` has its range's size.
            entries.insert(name, unsafe { Tensor::wrap(desc, memory, || Owner::Base(file.clone())) }?);
        }

        let mut meshes = BTreeMap::new();
        for (name, record) in &manifest.mesh_tensors {
            meshes.insert(name.clone(), record.find_shards(&entries).map_err(|error| blame_file(name, &error))?);
        }
        for shard in manifest.mesh_tensors.values().flat_map(|record| record.shards.iter().flatten()) {
            entries.remove(shard);
        }
        if let Some(name) = meshes.keys().find(|&name| entries.contains_key(name)) {
            return Err(error!(BadFile, "{name:?} is both a tensor and a mesh tensor"));
        }
        Ok(Self { tensors: entries, meshes, metadata, is_tenports })
    }
}

/// The whole file as a uint8 vector.
pub(crate) fn map(path: &Path) -> Result<Arc<Tensor>> {
    map_as(path, false)
}

fn map_as(path: &Path, read_only: bool) -> Result<Arc<Tensor>> {
    // Checked first, because opening a pipe would block.
    ensure!(fs::metadata(path)?.is_file(), BadFile, "this is not a regular file");
    let file = File::open(path)?;
    // Without swap reserved for writes, a file may be larger than memory.
    // SAFETY: the C ABI asks that nobody shortens or rewrites a file while it is mapped.
    let mapping = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&file) };
    let mapping = MmapRaw::from(mapping?);
    let desc = Desc::row_major(DType::UINT8, &[mapping.len() as i64])?;
    let memory = Memory { read_only, ..Memory::host(mapping.as_mut_ptr()) };
    // SAFETY: the mapping is writable, has this length, and is the owner.
    unsafe { Tensor::wrap(desc, memory, || Owner::Mapped(Box::new(mapping))) }
}

/// The header, and where the data starts. Its tensors cover the rest of the file exactly.
fn read_header(file: &[u8]) -> Result<(Metadata, usize)> {
    let size = file.len();
    let Some((length, rest)) = file.split_first_chunk::<LENGTH_BYTES>() else {
        return Err(error!(BadFile, "the file is truncated: its {size} bytes cannot hold a safetensors header"));
    };
    let length = u64::from_le_bytes(*length);
    if length > MAX_HEADER_BYTES as u64 {
        foreign::refuse(file)?;
        return Err(error!(BadFile, "not a safetensors file: its header claims {length} bytes"));
    }
    let Some((json, data)) = rest.split_at_checked(length as usize) else {
        return Err(error!(BadFile, "the file is truncated: it has {size} bytes, and its header alone needs {length}"));
    };
    let header: Metadata =
        serde_json::from_slice(json).map_err(|error| error!(BadFile, "the safetensors header is damaged: {error}"))?;
    let (needed, held) = (header.data_len(), data.len());
    ensure!(held >= needed, BadFile, "the file is truncated: its tensors need {needed} bytes, but it holds {held}");
    ensure!(held == needed, BadFile, "the file has {} bytes after its last tensor", held - needed);
    Ok((header, size - held))
}

fn describe(name: &str, info: &TensorInfo, manifest: &Manifest) -> Result<Desc> {
    let desc = if let Some(record) = manifest.tensors.get(name) {
        ensure!(info.dtype == Dtype::U8, BadFile, "its bytes are stored as {}, not U8", info.dtype);
        record.desc()?
    } else if manifest.float4_pairs.contains(name) {
        ensure!(info.dtype == Dtype::F4, BadFile, "its pairs are stored as {}, not F4", info.dtype);
        format::describe(info.dtype, &info.shape)?.with_lanes(2)?
    } else {
        format::describe(info.dtype, &info.shape)?
    };
    let (needed, held) = (desc.byte_size(), info.data_offsets.1 - info.data_offsets.0);
    ensure!(needed == held, BadFile, "its description needs {needed} bytes, but {held} are stored");
    Ok(desc)
}

pub fn blame_file(name: &str, error: &Error) -> Error {
    error!(BadFile, "tensor {name:?}: {error}")
}
