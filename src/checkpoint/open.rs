//! An open checkpoint: one file, or all the files of a model.

use super::file::Contents;
use super::folder::Files;
use super::{AnyTensor, join};
use crate::error::{Result, ensure, error};
use crate::mesh::MeshTensor;
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;

/// Both lists are sorted by name.
pub struct Checkpoint {
    tensors: Vec<(CString, AnyTensor)>,
    metadata: Vec<(CString, CString)>,
}

impl Checkpoint {
    /// `path` is a safetensors file, an index or a folder.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(contents_at(path)?).map_err(|error| error.context(path.display()))
    }

    pub fn new(Contents { tensors, metadata }: Contents) -> Result<Self> {
        let metadata = metadata.into_iter().map(|(key, value)| (key, c_text(&value)));
        Ok(Self { tensors: by_c_name(tensors)?, metadata: by_c_name(metadata)? })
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

fn contents_at(path: &Path) -> Result<Contents> {
    if path.is_dir() {
        return join::open(&Files::in_folder(path)?);
    }
    // A safetensors file may have any name, so the index is the second guess.
    match Contents::open(path) {
        Err(_) if path.extension().is_some_and(|extension| extension == "json") => join::open(&Files::in_index(path)?),
        opened => opened,
    }
}

/// JSON can hold a NUL and a C string cannot, so it becomes the symbol for one.
fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{2400}")).unwrap_or_default()
}

fn by_c_name<T>(named: impl IntoIterator<Item = (String, T)>) -> Result<Vec<(CString, T)>> {
    let mut sorted = BTreeMap::new();
    for (name, value) in named {
        let unique = sorted.insert(c_text(&name), value).is_none();
        ensure!(unique, BadFile, "{name:?} and another name differ only in a NUL character");
    }
    Ok(sorted.into_iter().collect())
}
