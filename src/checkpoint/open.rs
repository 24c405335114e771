//! An open checkpoint: one file, or all the files of a model.

use super::config::{self, Config};
use super::file::Contents;
use super::folder::Files;
use super::quantized::Method;
use super::{AnyTensor, join, json};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::mesh::MeshTensor;
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reading {
    /// Dequantized, but files that belong to no model open as they were saved.
    #[default]
    Default,
    Dequantized,
    AsStored,
}

#[derive(Default)]
pub struct Options {
    pub reading: Reading,
    /// Of dequantised weights, in place of the config's.
    pub dtype: Option<DType>,
    pub read_only: bool,
    /// Joins rank files whose metadata disagree.
    pub ignore_metadata: bool,
}

/// Both lists are sorted by name.
pub struct Checkpoint {
    tensors: Vec<(CString, AnyTensor)>,
    metadata: Vec<(CString, CString)>,
    config: Option<CString>,
}

impl Checkpoint {
    pub fn open_as_stored(path: &Path) -> Result<Self> {
        Self::open_with(path, &Options { reading: Reading::AsStored, ..Options::default() })
    }

    /// `path` is a safetensors file, an index or a folder.
    pub fn open_with(path: &Path, options: &Options) -> Result<Self> {
        if let Some(dtype) = options.dtype {
            let is_usual = [DType::BFLOAT16, DType::FLOAT16, DType::FLOAT32].contains(&dtype);
            ensure!(is_usual, InvalidArgument, "dtype is {dtype}; a model's is bfloat16, float16 or float32");
            ensure!(
                options.reading != Reading::AsStored,
                InvalidArgument,
                "dtype is that of dequantised weights, but the stored codes are asked for"
            );
        }
        let (mut contents, is_model) = contents_at(path, options)?;
        let config = if options.reading != Reading::AsStored {
            dequantize(path, &mut contents, options.dtype)?
        } else {
            // Stored tensors do not depend on it, so a damaged one is only left out.
            let text = is_model.then(|| json::read(&config::path_beside(path)).ok()).flatten();
            text.filter(|text| Config::parse(text).is_ok())
        };
        let checkpoint = Self::new(contents).map_err(|error| error.context(path.display()))?;
        Ok(Self { config: config.as_deref().map(c_text), ..checkpoint })
    }

    pub fn new(Contents { tensors, metadata }: Contents) -> Result<Self> {
        let metadata = metadata.into_iter().map(|(key, value)| (key, c_text(&value)));
        Ok(Self { tensors: by_c_name(tensors)?, metadata: by_c_name(metadata)?, config: None })
    }

    pub fn tensors(&self) -> &[(CString, AnyTensor)] {
        &self.tensors
    }

    pub fn metadata(&self) -> &[(CString, CString)] {
        &self.metadata
    }

    pub fn config(&self) -> Option<&CStr> {
        self.config.as_deref()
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

/// Also says whether `path` stands for a whole model, and not one file.
fn contents_at(path: &Path, options: &Options) -> Result<(Contents, bool)> {
    let files = if path.is_dir() {
        Files::in_folder(path)?
    } else {
        // A safetensors file may have any name, so the index is the second guess.
        match Contents::open(path, options.read_only) {
            Err(_) if path.extension().is_some_and(|extension| extension == "json") => Files::in_index(path)?,
            opened => return Ok((opened?, false)),
        }
    };
    Ok((join::open(&files, options.read_only, options.ignore_metadata)?, true))
}

/// Returns the config of the dequantised model, if the model has one.
fn dequantize(path: &Path, contents: &mut Contents, dtype: Option<DType>) -> Result<Option<String>> {
    let file = config::path_beside(path);
    let in_config = |error: Error| error.context(file.display());
    let text = file.symlink_metadata().is_ok().then(|| json::read(&file)).transpose().map_err(in_config)?;
    let config = text.as_deref().map_or(Ok(Config::default()), Config::parse).map_err(in_config)?;
    let method = Method::of(&config).map_err(in_config)?;
    let rounding = match method {
        Method::None => None,
        _ if dtype.is_some() => dtype,
        _ => config.dtype().map_err(in_config)?,
    };
    method.dequantize(&mut contents.tensors, rounding).map_err(|error| error.context(path.display()))?;
    Ok(text.is_some().then(|| config.dequantized(dtype)))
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
