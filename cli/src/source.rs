//! Opens whatever the library reads as named tensors.

use crate::library::{AnyTensor, Checkpoint, Reading, open_tensorbin};
use anyhow::Result;
use glob::Pattern;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Source {
    pub tensors: BTreeMap<String, AnyTensor>,
    pub metadata: BTreeMap<String, String>,
    pub config: Option<String>,
}

impl Source {
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        let tensorbins = tensorbins_at(path);
        if tensorbins.is_empty() {
            let checkpoint = Checkpoint::open(path, reading)?;
            return Ok(Self {
                tensors: checkpoint.tensors(),
                metadata: checkpoint.metadata(),
                config: checkpoint.config(),
            });
        }
        let name = |file: &Path| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let tensors = tensorbins.iter().map(|file| Ok((name(file), open_tensorbin(file)?)));
        Ok(Self { tensors: tensors.collect::<Result<_>>()?, metadata: BTreeMap::new(), config: None })
    }

    pub fn retain(&mut self, patterns: &[Pattern]) {
        self.tensors.retain(|name, _| matches(patterns, name));
    }
}

/// Without patterns, every name does.
pub fn matches(patterns: &[Pattern], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(name))
}

/// The file itself, or those of a folder that holds no checkpoint.
fn tensorbins_at(path: &Path) -> Vec<PathBuf> {
    let is = |file: &Path, kind: &str| file.extension().is_some_and(|extension| extension == kind);
    let mut files = match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path.to_owned()],
    };
    let has_checkpoint = files.iter().any(|file| is(file, "safetensors"));
    files.retain(|file| !has_checkpoint && is(file, "tensorbin"));
    files
}
