use super::{DType, MeshTensor, Tensor, c_path, check, produce, text};
use anyhow::{Error, Result};
use std::collections::{BTreeMap, HashSet};
use std::ffi::CString;
use std::path::Path;
use std::ptr;
use tenport_sys::*;

#[derive(Clone)]
pub enum AnyTensor {
    Single(Tensor),
    Mesh(MeshTensor),
}

impl AnyTensor {
    /// Takes over whichever reference is not NULL.
    fn own(tensor: *mut tenport_tensor_t, mesh_tensor: *mut tenport_mesh_tensor_t) -> Self {
        if tensor.is_null() { Self::Mesh(MeshTensor(mesh_tensor)) } else { Self::Single(Tensor(tensor)) }
    }

    fn handles(&self) -> (*mut tenport_tensor_t, *mut tenport_mesh_tensor_t) {
        match self {
            Self::Single(tensor) => (tensor.0, ptr::null_mut()),
            Self::Mesh(spread) => (ptr::null_mut(), spread.0),
        }
    }

    /// With the memory config and the devices of the file `like`.
    fn as_tensorbin(&self, like: Option<&Path>) -> Result<tenport_tensorbin_t> {
        let (tensor, mesh_tensor) = self.handles();
        let placed = like.map(read_tensorbin).transpose()?.map(|(_, contents)| contents);
        Ok(tenport_tensorbin_t { tensor, mesh_tensor, ..placed.unwrap_or_default() })
    }

    pub fn stored_size(&self) -> Result<u64> {
        self.stored().iter().map(|shard| Ok(shard.describe()?.byte_size as u64)).sum()
    }

    /// The tensors that a file stores for it: replicas that are one tensor count once.
    pub fn stored(&self) -> Vec<Tensor> {
        let mut seen = HashSet::new();
        match self {
            Self::Single(tensor) => vec![tensor.clone()],
            Self::Mesh(spread) => spread.shards().into_iter().filter(|shard| seen.insert(shard.0)).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Reading {
    AsStored,
    /// To this dtype, or the config's.
    Dequantized(Option<DType>),
}

/// Owns a reference.
pub struct Checkpoint(*mut tenport_checkpoint_t);

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own.
        unsafe { tenport_checkpoint_release(self.0) }
    }
}

impl Checkpoint {
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let (path, mut options) = (c_path(path)?, tenport_checkpoint_options_t { read_only: 1, ..Default::default() });
        match reading {
            Reading::AsStored => options.as_stored = 1,
            Reading::Dequantized(dtype) => {
                (options.dequantize, options.dtype) = (1, dtype.map_or(TENPORT_DTYPE_DEFAULT, |dtype| dtype.0));
            }
        }
        // SAFETY: the path is a C string, and the options have their size set.
        let opened = produce(|out| unsafe { tenport_checkpoint_open_with(path.as_ptr(), &options, out) });
        opened.map(Self).map_err(with_own_advice)
    }

    pub fn config(&self) -> Option<String> {
        // SAFETY: the handle is live, and lends a C string or NULL.
        unsafe { Some(tenport_checkpoint_config(self.0)).filter(|config| !config.is_null()).map(|config| text(config)) }
    }

    pub fn tensors(&self) -> BTreeMap<String, AnyTensor> {
        // SAFETY: the handle is live, and lends each entry's name and one of its tensors.
        unsafe {
            let entries = (0..tenport_checkpoint_entry_count(self.0)).map(|at| tenport_checkpoint_entry(self.0, at));
            let share = |entry: tenport_checkpoint_entry_t| {
                AnyTensor::own(tenport_tensor_retain(entry.tensor), tenport_mesh_tensor_retain(entry.mesh_tensor))
            };
            entries.map(|entry| (text(entry.name), share(entry))).collect()
        }
    }

    pub fn metadata(&self) -> BTreeMap<String, String> {
        // SAFETY: the handle is live, and lends each pair's strings.
        unsafe {
            let pairs =
                (0..tenport_checkpoint_metadata_count(self.0)).map(|at| tenport_checkpoint_metadata(self.0, at));
            pairs.map(|pair| (text(pair.key), text(pair.value))).collect()
        }
    }
}

/// The library's advice names options that the command lacks.
fn with_own_advice(error: Error) -> Error {
    let advice = "The command cannot read these weights; `tenport inspect` without --dequantize lists what is stored";
    let text = error.to_string().replace("set ignore_metadata", "join them in Python, with load's ignore_metadata");
    Error::msg(text.rsplit_once("To get the tensors as").map_or(text.clone(), |(cause, _)| format!("{cause}{advice}")))
}

pub fn open_tensorbin(path: &Path) -> Result<AnyTensor> {
    Ok(read_tensorbin(path)?.0)
}

fn read_tensorbin(path: &Path) -> Result<(AnyTensor, tenport_tensorbin_t)> {
    let mut contents = tenport_tensorbin_t::default();
    // SAFETY: the path is a C string, and the struct has its size set.
    check(unsafe { tenport_tensorbin_open(c_path(path)?.as_ptr(), &mut contents) })?;
    Ok((AnyTensor::own(contents.tensor, contents.mesh_tensor), contents))
}

pub fn save_tensorbin(path: &Path, tensor: &AnyTensor, like: Option<&Path>) -> Result<()> {
    // SAFETY: the path is a C string, the struct has its size set, and its handle is live.
    check(unsafe { tenport_tensorbin_save(c_path(path)?.as_ptr(), &tensor.as_tensorbin(like)?) })
}

/// Fails if the format cannot hold the tensor.
pub fn tensorbin_size(tensor: &AnyTensor, like: Option<&Path>) -> Result<u64> {
    let (contents, shard, mut size) = (tensor.as_tensorbin(like)?, tensor.stored()[0].describe()?, 0);
    // SAFETY: both structs have their size set, and the handle is live.
    produce(|out| unsafe { tenport_tensorbin_make_header(&contents, &shard, out, &mut size) }).map(Tensor)?;
    Ok(size as u64)
}

pub fn save_safetensors(path: &Path, tensors: &[(&str, AnyTensor)], metadata: &BTreeMap<String, String>) -> Result<()> {
    let names = tensors.iter().map(|(name, _)| CString::new(*name)).collect::<Result<Vec<_>, _>>()?;
    let entries = names.iter().zip(tensors).map(|(name, (_, tensor))| {
        let (tensor, mesh_tensor) = tensor.handles();
        tenport_checkpoint_entry_t { name: name.as_ptr(), tensor, mesh_tensor }
    });
    let texts = metadata.iter().map(|(key, value)| Ok((CString::new(&**key)?, CString::new(&**value)?)));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    let pairs =
        texts.iter().map(|(key, value)| tenport_checkpoint_metadata_t { key: key.as_ptr(), value: value.as_ptr() });
    let (path, entries, pairs) = (c_path(path)?, Vec::from_iter(entries), Vec::from_iter(pairs));
    // SAFETY: the strings and the handles outlive the call.
    check(unsafe {
        tenport_checkpoint_save(path.as_ptr(), entries.as_ptr(), entries.len(), pairs.as_ptr(), pairs.len())
    })
}
