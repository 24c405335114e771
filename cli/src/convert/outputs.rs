//! One file of a conversion.

use super::recipe::Item;
use super::record::digest;
use crate::shards::stored;
use crate::system;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};
use tenport::sys::tenport_tensorbin_t;
use tenport::{AnyTensor, Checkpoint, Tensorbin};

/// Formats that a destination's name may ask for, and that are not written.
const OTHER_FORMATS: [&str; 18] = [
    "bin",
    "ckpt",
    "engine",
    "ggml",
    "gguf",
    "h5",
    "json",
    "keras",
    "msgpack",
    "npy",
    "npz",
    "onnx",
    "pkl",
    "pt",
    "pth",
    "safetensor",
    "tflite",
    "zip",
];

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
pub enum Format {
    Safetensors,
    Tensorbin,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        Self::from_str(path.extension()?.to_str()?, true).ok()
    }

    /// `None` for a folder.
    pub fn of_destination(path: &Path) -> Result<Option<Self>> {
        if path.is_dir() || path.to_string_lossy().ends_with(path::is_separator) {
            return Ok(None);
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        ensure!(
            !OTHER_FORMATS.contains(&&*extension),
            "{}: Tenport writes .safetensors and .tensorbin files, not .{extension}; for a folder, end the name with /",
            path.display()
        );
        Ok(Self::of_file(path))
    }
}

pub struct Output<'a> {
    /// Within the destination.
    pub name: PathBuf,
    /// Of its tensors.
    pub size: u64,
    pub items: Vec<Item<'a>>,
    contents: Contents,
}

enum Contents {
    Safetensors { metadata: BTreeMap<String, String> },
    Tensorbin,
    Text(String),
    CopyOf(PathBuf),
}

impl<'a> Output<'a> {
    pub fn safetensors(name: PathBuf, items: Vec<Item<'a>>, metadata: &BTreeMap<String, String>) -> Self {
        let size = items.iter().map(|item| item.size).sum();
        let mut metadata = metadata.clone();
        // Older releases of transformers refuse a file without it.
        metadata.entry("format".into()).or_insert("pt".into());
        Self { name, size, items, contents: Contents::Safetensors { metadata } }
    }

    pub fn tensorbin(name: PathBuf, item: Item<'a>) -> Result<Self> {
        let size = item.with_result(|tensor| {
            let spread = if let AnyTensor::Mesh(spread) = &tensor { Some(spread) } else { None };
            Ok(Tensorbin::header(&settings_of(&item)?, spread, &stored(&tensor)[0].describe()?)?.1 as u64)
        })?;
        let Some(original) = item.entry.tensorbin().filter(|_| !item.is_changed()) else {
            return Ok(Self { name, size, items: vec![item], contents: Contents::Tensorbin });
        };
        let (size, contents) = (fs::metadata(original)?.len(), Contents::CopyOf(original.into()));
        Ok(Self { name, size, items: vec![item], contents })
    }

    pub fn text(name: PathBuf, text: String) -> Self {
        Self { name, size: 0, items: Vec::new(), contents: Contents::Text(text) }
    }

    pub fn copy(name: PathBuf, source: PathBuf) -> Self {
        Self { name, size: 0, items: Vec::new(), contents: Contents::CopyOf(source) }
    }

    pub fn tensor_count(&self) -> usize {
        self.items.len()
    }

    /// The file gets its name once it is whole and on the disk.
    pub fn write(&self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        match &self.contents {
            Contents::Safetensors { metadata } => {
                let tensors = self.items.iter().map(|item| item.with_result(|tensor| Ok((&*item.name, tensor))));
                Ok(Checkpoint::save(path, &tensors.collect::<Result<Vec<_>>>()?, metadata)?)
            }
            Contents::Tensorbin => {
                let item = &self.items[0];
                Ok(Tensorbin { tensor: item.with_result(Ok)?, settings: settings_of(item)? }.save(path)?)
            }
            Contents::Text(text) => {
                self.place(path, |draft| fs::write(draft, text)).with_context(|| path.display().to_string())
            }
            Contents::CopyOf(source) => self
                .place(path, |draft| copy(source, draft))
                .with_context(|| format!("copying {} to {}", source.display(), path.display())),
        }
    }

    /// A file's draft always has the same name, so the next run clears away what a killed one left.
    fn place(&self, path: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let name = digest([self.name.to_string_lossy().into_owned()].into_iter());
        let draft = path.with_file_name(format!(".tenport-{name}.part"));
        let _ = fs::remove_file(&draft);
        let placed = write(&draft).and_then(|()| system::sync(&draft)).and_then(|()| fs::rename(&draft, path));
        placed.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        // Not every file system can sync a folder.
        let _ = File::open(path.with_file_name(".")).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// The memory config and the devices of the item's own file.
fn settings_of(item: &Item) -> Result<tenport_tensorbin_t> {
    let original = item.entry.tensorbin().map(Tensorbin::open).transpose()?;
    Ok(original.map(|file| file.settings).unwrap_or_default())
}

fn copy(source: &Path, draft: &Path) -> io::Result<()> {
    let modified = || fs::metadata(source)?.modified();
    let (before, _) = (modified()?, fs::copy(source, draft)?);
    if modified()? == before { Ok(()) } else { Err(io::Error::other("it was written meanwhile; convert again")) }
}
