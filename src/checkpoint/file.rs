//! Reading one file. Everything that the header claims is checked when the file is opened.

use super::foreign;
use super::format::{self, LENGTH_BYTES, MAX_HEADER_BYTES};
use super::manifest::{self, Manifest};
use super::mesh_record::Shards;
use crate::convert;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use std::collections::BTreeMap;
use std::path::Path;

/// Enough of a file to tell its kind.
const SIGNATURE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Contents {
    pub tensors: BTreeMap<String, TensorRef>,
    /// Under other names than the tensors.
    pub meshes: BTreeMap<String, Shards>,
    pub metadata: BTreeMap<String, String>,
    /// Tenport saved it.
    pub is_tenports: bool,
}

impl Contents {
    /// Maps the file private, so that a write never reaches it.
    pub fn open(path: &Path, read_only: bool) -> Result<Self> {
        Tensor::of_file(path, read_only)
            .and_then(|file| Self::parse(&file))
            .map_err(|error| error.context(path.display()))
    }

    /// `file` is a uint8 vector that nothing else writes.
    pub fn parse(file: &TensorRef) -> Result<Self> {
        let (header, bytes) = read_header(file)?;
        let (data_start, is_tenports) = (bytes.len(), format::is_tenports(&bytes, &header));
        let mut metadata: BTreeMap<_, _> = header.metadata().clone().into_iter().flatten().collect();
        let manifest = metadata.remove(manifest::KEY).map(|json| Manifest::parse(&json));
        let manifest = manifest.transpose()?.unwrap_or_default();
        if let Some(name) = manifest.tensors.keys().find(|name| header.info(name).is_none()) {
            return Err(error!(BadFile, "tensor {name:?} is described, but its bytes are missing"));
        }

        let mut entries = BTreeMap::new();
        for (name, info) in header.tensors() {
            let desc = describe(&name, info, &manifest).map_err(|error| blame_file(&name, &error))?;
            entries.insert(name, file.part(desc, data_start + info.data_offsets.0)?);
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

/// A copy of `len` bytes of a file from `start` on, or of as many as it has.
pub(crate) fn read_bytes(file: &TensorRef, start: usize, len: usize) -> Result<Vec<u8>> {
    let len = len.min(file.byte_size().saturating_sub(start));
    let bytes = convert::staged(&file.slice(0, start as i64, len as i64, 1)?)?;
    // SAFETY: none of the file's tensors exists yet, and nothing else writes it.
    Ok(unsafe { bytes.stored_bytes() }?.to_vec())
}

/// The header, and all bytes before the data. Its tensors cover the rest of the file exactly.
fn read_header(file: &TensorRef) -> Result<(Metadata, Vec<u8>)> {
    let (size, start) = (file.byte_size(), read_bytes(file, 0, SIGNATURE_BYTES)?);
    let Some(length) = start.first_chunk::<LENGTH_BYTES>() else {
        return Err(error!(BadFile, "the file is truncated: its {size} bytes cannot hold a safetensors header"));
    };
    let length = u64::from_le_bytes(*length);
    if length > MAX_HEADER_BYTES as u64 {
        foreign::refuse(&start)?;
        return Err(error!(BadFile, "not a safetensors file: its header claims {length} bytes"));
    }
    let Some(held) = (size - LENGTH_BYTES).checked_sub(length as usize) else {
        return Err(error!(BadFile, "the file is truncated: it has {size} bytes, and its header alone needs {length}"));
    };
    let bytes = read_bytes(file, 0, size - held)?;
    let header: Metadata = serde_json::from_slice(&bytes[LENGTH_BYTES..])
        .map_err(|error| error!(BadFile, "the safetensors header is damaged: {error}"))?;
    let needed = header.data_len();
    ensure!(held >= needed, BadFile, "the file is truncated: its tensors need {needed} bytes, but it holds {held}");
    ensure!(held == needed, BadFile, "the file has {} bytes after its last tensor", held - needed);
    Ok((header, bytes))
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
