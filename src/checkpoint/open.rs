//! Reading. Everything that the header claims is checked when the file is opened.

use super::manifest::{self, Manifest, TensorRecord};
use super::{AnyTensor, FORMAT_DTYPES, LENGTH_BYTES, MAX_HEADER_BYTES, io_error};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::Desc;
use crate::mesh::MeshTensor;
use crate::tensor::{Memory, Owner, Tensor};
use memmap2::{MmapOptions, MmapRaw};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

/// Both lists are sorted by name.
pub struct Checkpoint {
    tensors: Vec<(CString, AnyTensor)>,
    metadata: Vec<(CString, CString)>,
}

impl Checkpoint {
    /// Maps the file private and writable, so that a write never reaches it.
    pub fn open(path: &Path) -> Result<Self> {
        map(path).and_then(|file| Self::parse(&file)).map_err(|error| error.context(path.display()))
    }

    /// A checkpoint over a copy of a file's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::parse(&Tensor::from_bytes(Desc::row_major(DType::UINT8, &[bytes.len() as i64])?, bytes)?)
    }

    fn parse(file: &Arc<Tensor>) -> Result<Self> {
        let (header, data_start) = read_header(file.stored_bytes()?)?;
        let mut metadata: BTreeMap<_, _> = header.metadata().iter().flatten().collect();
        let manifest = metadata.remove(&manifest::KEY.to_owned()).map(|json| Manifest::parse(json));
        let manifest = manifest.transpose()?.unwrap_or_default();
        if let Some(name) = manifest.tensors.keys().find(|name| header.info(name).is_none()) {
            return Err(error!(BadFile, "tensor {name:?} is described, but its bytes are missing"));
        }

        let mut entries = BTreeMap::new();
        for (name, info) in header.tensors() {
            let desc = describe(info, manifest.tensors.get(&name)).map_err(|error| blame_file(&name, &error))?;
            let memory = Memory::host(file.memory().data.wrapping_add(data_start + info.data_offsets.0));
            // SAFETY: the header's ranges lie within the file, and `desc` has its range's size.
            entries.insert(name, unsafe { Tensor::wrap(desc, memory, || Owner::Base(file.clone())) }?);
        }

        let mut tensors: BTreeMap<_, _> =
            entries.iter().map(|(name, tensor)| (name, AnyTensor::Single(tensor.clone()))).collect();
        for shard in manifest.mesh_tensors.values().flat_map(|record| record.shards.iter().flatten()) {
            tensors.remove(shard);
        }
        for (name, record) in &manifest.mesh_tensors {
            let tensor = record.assemble(&entries).map_err(|error| blame_file(name, &error))?;
            let unique = tensors.insert(name, AnyTensor::Mesh(Arc::new(tensor))).is_none();
            ensure!(unique, BadFile, "{name:?} is both a tensor and a mesh tensor");
        }

        let c_text = |text: &str| CString::new(text).map_err(|_| error!(BadFile, "{text:?} holds a NUL character"));
        let tensors = tensors.into_iter().map(|(name, tensor)| Ok((c_text(name)?, tensor)));
        let metadata = metadata.into_iter().map(|(key, value)| Ok((c_text(key)?, c_text(value)?)));
        Ok(Self { tensors: tensors.collect::<Result<_>>()?, metadata: metadata.collect::<Result<_>>()? })
    }

    pub fn tensors(&self) -> &[(CString, AnyTensor)] {
        &self.tensors
    }

    pub fn metadata(&self) -> &[(CString, CString)] {
        &self.metadata
    }

    fn find(&self, name: &CStr) -> Result<&AnyTensor> {
        let count = self.tensors.len();
        let index = self.tensors.binary_search_by(|(known, _)| known.as_c_str().cmp(name)).map_err(|place| {
            let nearest = self.tensors.get(place).or(self.tensors.last());
            let hint = nearest.map(|(name, _)| format!(", such as {name:?}")).unwrap_or_default();
            error!(NotFound, "the checkpoint has no tensor {name:?}; it has {count} others{hint}")
        })?;
        Ok(&self.tensors[index].1)
    }

    pub fn tensor(&self, name: &CStr) -> Result<Arc<Tensor>> {
        match self.find(name)? {
            AnyTensor::Single(tensor) => Ok(tensor.clone()),
            AnyTensor::Mesh(_) => Err(error!(InvalidArgument, "{name:?} is a mesh tensor; get it as one")),
        }
    }

    pub fn mesh_tensor(&self, name: &CStr) -> Result<Arc<MeshTensor>> {
        match self.find(name)? {
            AnyTensor::Mesh(tensor) => Ok(tensor.clone()),
            AnyTensor::Single(_) => Err(error!(InvalidArgument, "{name:?} is a single tensor, not a mesh tensor")),
        }
    }
}

/// The whole file as a uint8 vector.
pub(crate) fn map(path: &Path) -> Result<Arc<Tensor>> {
    // Checked first, because opening a pipe would block.
    ensure!(fs::metadata(path).map_err(io_error)?.is_file(), BadFile, "this is not a regular file");
    let file = File::open(path).map_err(io_error)?;
    // Without swap reserved for writes, a file may be larger than memory.
    // SAFETY: the C ABI asks that nobody shortens or rewrites a file while it is mapped.
    let mapping = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&file) };
    let mapping = MmapRaw::from(mapping.map_err(io_error)?);
    let desc = Desc::row_major(DType::UINT8, &[mapping.len() as i64])?;
    // SAFETY: the mapping is writable, has this length, and is the owner.
    unsafe { Tensor::wrap(desc, Memory::host(mapping.as_mut_ptr()), || Owner::Shared(Arc::new(mapping))) }
}

/// The header, and where the data starts. Its tensors cover the rest of the file exactly.
fn read_header(file: &[u8]) -> Result<(Metadata, usize)> {
    let size = file.len();
    let Some((length, rest)) = file.split_first_chunk::<LENGTH_BYTES>() else {
        return Err(error!(BadFile, "the file is truncated: its {size} bytes cannot hold a safetensors header"));
    };
    let length = u64::from_le_bytes(*length);
    ensure!(length <= MAX_HEADER_BYTES as u64, BadFile, "not a safetensors file: its header claims {length} bytes");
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

fn describe(info: &TensorInfo, record: Option<&TensorRecord>) -> Result<Desc> {
    let desc = if let Some(record) = record {
        ensure!(info.dtype == Dtype::U8, BadFile, "its bytes are stored as {}, not U8", info.dtype);
        record.desc()?
    } else {
        let known = FORMAT_DTYPES.iter().find(|(theirs, _)| *theirs == info.dtype);
        let (_, dtype) = known.ok_or_else(|| error!(BadFile, "dtype {} is unknown", info.dtype))?;
        let shape: Vec<i64> = info.shape.iter().map(|&extent| extent.try_into().unwrap_or(-1)).collect();
        Desc::row_major(*dtype, &shape)?
    };
    let (needed, held) = (desc.byte_size(), info.data_offsets.1 - info.data_offsets.0);
    ensure!(needed == held, BadFile, "its description needs {needed} bytes, but {held} are stored");
    Ok(desc)
}

fn blame_file(name: &str, error: &Error) -> Error {
    error!(BadFile, "tensor {name:?}: {error}")
}
