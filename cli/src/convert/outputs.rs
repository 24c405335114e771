//! The files of a conversion. They follow from the source and the options alone, so every part finds the same.

use super::origin::Origin;
use crate::library::{AnyTensor, DType, save_safetensors, save_tensorbin, tensorbin_size};
use crate::source::Source;
use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use tenport_sys::*;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
pub enum Format {
    Safetensors,
    Tensorbin,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, false).ok().filter(|_| !path.is_dir())
    }
}

type Named<'a> = (&'a str, &'a AnyTensor);

pub struct Output<'a> {
    pub name: String,
    /// Of its tensors.
    pub size: u64,
    contents: Contents<'a>,
}

enum Contents<'a> {
    Safetensors(Vec<Named<'a>>, BTreeMap<String, String>),
    Tensorbin(&'a AnyTensor),
    Text(String),
    CopyOf(PathBuf),
}

impl<'a> Output<'a> {
    fn safetensors(name: String, tensors: Vec<Named<'a>>, model: &Source) -> Result<Self> {
        let size = tensors.iter().map(|(_, tensor)| tensor.stored_size()).sum::<Result<_>>()?;
        let mut metadata = model.metadata.clone();
        // Older releases of transformers refuse a file without it.
        metadata.entry("format".into()).or_insert("pt".into());
        Ok(Self { name, size, contents: Contents::Safetensors(tensors, metadata) })
    }

    fn tensorbin(name: String, (key, tensor): Named<'a>) -> Result<Self> {
        let size = tensorbin_size(tensor).with_context(|| format!("tensor {key:?}"))?;
        Ok(Self { name, size, contents: Contents::Tensorbin(tensor) })
    }

    fn beside(name: &str, contents: Contents<'a>) -> Self {
        Self { name: name.into(), size: 0, contents }
    }

    pub fn tensor_count(&self) -> usize {
        match &self.contents {
            Contents::Safetensors(tensors, _) => tensors.len(),
            Contents::Tensorbin(_) => 1,
            Contents::Text(_) | Contents::CopyOf(_) => 0,
        }
    }

    /// The file is on the disk when this returns.
    pub fn write(&self, path: &Path) -> Result<()> {
        let bytes = match &self.contents {
            Contents::Safetensors(tensors, metadata) => return save_safetensors(path, tensors, metadata),
            Contents::Tensorbin(tensor) => return save_tensorbin(path, tensor),
            Contents::Text(text) => text.as_bytes(),
            Contents::CopyOf(source) => &fs::read(source).with_context(|| source.display().to_string())?,
        };
        let written = File::create(path).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
        written.with_context(|| path.display().to_string())
    }
}

fn named(model: &Source) -> impl Iterator<Item = Named<'_>> {
    model.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
}

pub fn single_file<'a>(model: &'a Source, format: Format, path: &Path) -> Result<Output<'a>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    match (format, &named(model).collect::<Vec<_>>()[..]) {
        (Format::Safetensors, tensors) => Output::safetensors(name, tensors.into(), model),
        (Format::Tensorbin, &[tensor]) => Output::tensorbin(name, tensor),
        (Format::Tensorbin, all) => bail!(
            "a .tensorbin file holds one tensor, not {}; choose it with --only, or give a folder and --format tensorbin",
            all.len()
        ),
    }
}

/// Shards and their index, and with a config also the source's tokenizer and the like.
pub fn model_folder<'a>(model: &'a Source, shard_size: u64, origin: &Origin) -> Result<Vec<Output<'a>>> {
    ensure!(!model.tensors.is_empty(), "the source has no tensors");
    let (mut shards, mut filled) = (Vec::<Vec<Named>>::new(), 0);
    for (name, tensor) in named(model) {
        let size = tensor.stored_size()?;
        filled += size;
        match shards.last_mut() {
            Some(shard) if filled <= shard_size => shard.push((name, tensor)),
            _ => {
                shards.push(vec![(name, tensor)]);
                filled = size;
            }
        }
    }

    let (count, mut outputs, mut weight_map) = (shards.len(), Vec::new(), BTreeMap::new());
    for (number, shard) in (1..).zip(shards) {
        let file = format!("model-{number:05}-of-{count:05}.safetensors");
        weight_map.extend(shard.iter().map(|&(name, _)| (name, file.clone())));
        outputs.push(Output::safetensors(file, shard, model)?);
    }
    let total_size: u64 = outputs.iter().map(|shard| shard.size).sum();
    let index = json!({"metadata": {"total_size": total_size}, "weight_map": weight_map});
    outputs.push(Output::beside("model.safetensors.index.json", Contents::Text(format!("{index:#}\n"))));
    if let Some(config) = &model.config {
        outputs.extend(origin.companions().map(|(name, path)| Output::beside(name, Contents::CopyOf(path.into()))));
        outputs.push(Output::beside("config.json", Contents::Text(config.clone())));
    }
    Ok(outputs)
}

/// Each under the name that `ttnn.as_tensor` looks for when the tensor's name is its `cache_file_name`.
pub fn tensorbins(model: &Source) -> Result<Vec<Output<'_>>> {
    let output = |(name, tensor): Named<'_>| -> Result<_> {
        let desc = tensor.stored()[0].describe()?;
        let dtype = DType(desc.dtype).to_string().to_uppercase();
        let layout = if desc.layout == TENPORT_LAYOUT_TILE { "TILE" } else { "ROW_MAJOR" };
        let stem = name.replace('%', "%25").replace('/', "%2F");
        Ok(format!("{stem}_dtype_{dtype}_layout_{layout}.tensorbin"))
    };
    named(model).map(|tensor| Output::tensorbin(output(tensor)?, tensor)).collect()
}
