//! Opens whatever the library reads as named tensors.

use anyhow::{Result, anyhow};
use glob::Pattern;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use tenport::{AnyTensor, Checkpoint, CheckpointOptions, DType, Tensorbin};

#[derive(Clone, Copy)]
pub enum Reading {
    AsStored,
    /// To this dtype, or the config's.
    Dequantized(Option<DType>),
}

pub fn open_checkpoint(path: &Path, reading: Reading) -> Result<Checkpoint> {
    let mut options = CheckpointOptions { read_only: 1, ..Default::default() };
    match reading {
        Reading::AsStored => options.as_stored = 1,
        Reading::Dequantized(dtype) => (options.dequantize, options.dtype) = (1, dtype.unwrap_or_default().0),
    }
    Checkpoint::open(path, &options).map_err(|error| anyhow!(with_own_advice(&error.message)))
}

/// The library's advice names options that the command lacks.
fn with_own_advice(message: &str) -> String {
    let advice = "The command cannot read these weights; `tenport inspect` without --dequantize lists what is stored";
    let text = message.replace("set ignore_metadata", "join them in Python, with load's ignore_metadata");
    text.rsplit_once("To get the tensors as").map_or(text.clone(), |(cause, _)| format!("{cause}{advice}"))
}

pub struct Source {
    pub tensors: BTreeMap<String, Entry>,
    pub metadata: BTreeMap<String, String>,
    pub config: Option<String>,
}

pub enum Entry {
    Open(AnyTensor),
    /// Mapped only while it is used: a cache can have more files than a process can have mappings.
    Tensorbin(PathBuf),
}

impl Entry {
    pub fn open(&self) -> Result<AnyTensor> {
        match self {
            Self::Open(tensor) => Ok(tensor.clone()),
            Self::Tensorbin(path) => Ok(Tensorbin::open(path)?.tensor),
        }
    }

    pub fn tensorbin(&self) -> Option<&Path> {
        if let Self::Tensorbin(path) = self { Some(path) } else { None }
    }
}

impl Source {
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let tensorbins = tensorbins_at(path);
        if tensorbins.is_empty() {
            let checkpoint = open_checkpoint(path, reading)?;
            let tensors = checkpoint.tensors().into_iter().map(|(name, tensor)| (name, Entry::Open(tensor))).collect();
            return Ok(Self { tensors, metadata: checkpoint.metadata(), config: checkpoint.config() });
        }
        let name = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let tensors = tensorbins.into_iter().map(|file| (name(&file), Entry::Tensorbin(file))).collect();
        Ok(Self { tensors, metadata: BTreeMap::new(), config: None })
    }

    pub fn retain(&mut self, patterns: &[Pattern]) {
        self.tensors.retain(|name, _| matches(patterns, name));
    }
}

/// Without patterns, every name does.
pub fn matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(name))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// Such files are other programs' notes, and saves that are under way.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The file itself, or those of a folder that holds no checkpoint.
fn tensorbins_at(path: &Path) -> Vec<PathBuf> {
    let mut files = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).filter(|file| !is_hidden(file)).collect(),
        Err(_) => vec![path.to_owned()],
    };
    let has_checkpoint = files.iter().any(|file| has_extension(file, "safetensors"));
    files.retain(|file| !has_checkpoint && has_extension(file, "tensorbin"));
    files
}
