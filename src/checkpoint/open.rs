//! An open checkpoint: one file, or all the files of a model.

use super::config::{self, Config};
use super::file::{Contents, blame_file};
use super::folder::Files;
use super::quantized::{Method, Notes, could_hold_codes, names_a_layer};
use super::{blocks, foreign, gguf, join};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::mesh::{AnyTensor, MeshTensor};
use crate::tensor::{Tensor, TensorRef};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::Arc;

const AS_STORED: &str = "To get the tensors as they are stored, pass dequantize=False in Python, or as_stored in C";
/// Absent shards take memory, but no room in a file.
const MAX_SHARDS: usize = 1 << 27;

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

    /// `path` is a safetensors or GGUF file, an index or a folder.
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
        let blame = |error: Error| error.context(path.display());
        let file = (!path.is_dir()).then(|| Tensor::of_file(path, options.read_only)).transpose().map_err(blame)?;
        if let Some(file) = &file
            && gguf::is_gguf(file).map_err(blame)?
        {
            return Self::of_gguf(path, file, options).map_err(blame);
        }
        let text = config::read_beside(path);
        let (contents, is_model) = contents_at(path, file, text.as_ref().ok().and_then(Option::as_deref), options)?;
        let mut tensors = assemble(&contents).map_err(blame)?;
        let notes = Notes::beside(path, &contents.metadata);
        let is_users_own = || contents.is_tenports && matches!(text, Ok(None)) && !notes.describe_a_model();
        let config = match options.reading {
            // Stored tensors do not depend on it, so a damaged one is only left out.
            Reading::AsStored => text.ok().flatten().filter(|_| is_model),
            Reading::Default if is_users_own() => None,
            Reading::Dequantized if is_users_own() && !names_a_layer(&tensors) => None,
            reading => {
                let is_named_as_model =
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"model"));
                let has_codes = could_hold_codes(&tensors);
                let needs_config = reading == Reading::Dequantized || is_model || is_named_as_model || has_codes;
                let recipe = Recipe::of(path, text, &notes, has_codes, options.dtype);
                let recipe = if needs_config { recipe } else { Ok(recipe.unwrap_or_default()) };
                let Recipe { method, dtype, config } = recipe.map_err(|error| error.advising(AS_STORED))?;
                let dequantized = method.dequantize(&mut tensors, dtype, &notes);
                dequantized.map_err(|error| error.context(path.display()).advising(AS_STORED))?;
                config
            }
        };
        Self::named(tensors, contents.metadata, config, options).map_err(blame)
    }

    /// A config beside it has other names.
    fn of_gguf(path: &Path, file: &TensorRef, options: &Options) -> Result<Self> {
        let contents = gguf::open(path, file)?;
        Self::named(assemble(&contents)?, contents.metadata, None, options)
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub fn new(contents: Contents) -> Result<Self> {
        Self::named(assemble(&contents)?, contents.metadata, None, &Options::default())
    }

    fn named(
        mut tensors: BTreeMap<String, AnyTensor>,
        mut metadata: BTreeMap<String, String>,
        config: Option<String>,
        options: &Options,
    ) -> Result<Self> {
        // Blocks have dtypes, so they stay unless floats are asked for.
        if options.reading == Reading::Dequantized || options.dtype.is_some() {
            blocks::dequantize(&mut tensors, &mut metadata, options.dtype.unwrap_or(DType::FLOAT32))?;
        }
        let metadata = metadata.into_iter().map(|(key, value)| (key, c_text(&value)));
        Ok(Self { tensors: by_c_name(tensors)?, metadata: by_c_name(metadata)?, config: config.as_deref().map(c_text) })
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

    pub fn tensor(&self, name: &CStr) -> Result<TensorRef> {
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
fn contents_at(
    path: &Path,
    file: Option<TensorRef>,
    config: Option<&str>,
    options: &Options,
) -> Result<(Contents, bool)> {
    let files = match file.map(|file| Contents::parse(&file)) {
        None => {
            let named = config.map_or(Ok(None), |text| Config::parse(text)?.weights_file());
            match named.map_err(|error| error.context(config::path_beside(path).display()))? {
                Some(name) => Files::named(path, &name)?,
                None => Files::in_folder(path)?,
            }
        }
        // A safetensors file may have any name, so the index is the second guess.
        Some(Err(_)) if path.extension().is_some_and(|extension| extension == "json") => Files::in_index(path)?,
        Some(parsed) => {
            let contents = parsed.map_err(|error| error.context(path.display()))?;
            if options.reading != Reading::AsStored {
                foreign::refuse_torch_rank(path, &contents.metadata).map_err(|error| error.advising(AS_STORED))?;
            }
            return Ok((contents, false));
        }
    };
    Ok((join::open(&files, options.read_only, options.ignore_metadata)?, true))
}

fn assemble(contents: &Contents) -> Result<BTreeMap<String, AnyTensor>> {
    let shards: usize = contents.meshes.values().map(|shards| shards.devices).sum();
    ensure!(shards <= MAX_SHARDS, BadFile, "its mesh tensors have {shards} shards in all; the limit is {MAX_SHARDS}");
    let singles = contents.tensors.iter().map(|(name, tensor)| Ok((name.clone(), AnyTensor::Single(tensor.clone()))));
    let meshes = contents.meshes.iter().map(|(name, shards)| {
        let tensor = shards.assemble().map_err(|error| blame_file(name, &error))?;
        Ok((name.clone(), AnyTensor::Mesh(Arc::new(tensor))))
    });
    singles.chain(meshes).collect()
}

/// What a config says about reading the weights.
#[derive(Default)]
struct Recipe {
    method: Method,
    dtype: Option<DType>,
    /// That of the dequantised model.
    config: Option<String>,
}

impl Recipe {
    fn of(
        path: &Path,
        text: Result<Option<String>>,
        notes: &Notes,
        has_codes: bool,
        dtype: Option<DType>,
    ) -> Result<Self> {
        let (text, blame) = (text?, |error: Error| error.context(config::path_beside(path).display()));
        let config = Config::parse(text.as_deref().unwrap_or("{}")).map_err(blame)?;
        let method = match Method::of(&config, notes).map_err(blame)? {
            // Beside plain weights, a method's own file is left over from the model that they were made from.
            Method::None if has_codes => Method::of_own_file(&config, notes)?,
            method => method,
        };
        let is_settled = dtype.is_some() || matches!(method, Method::None);
        let rounding = if is_settled { dtype } else { config.dtype().map_err(blame)? };
        Ok(Self { method, dtype: rounding, config: text.is_some().then(|| config.dequantized(dtype)) })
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
