//! Which files make up a model. Symbolic links are never resolved here: a hub cache's lead to a folder of blobs.

use super::{foreign, json};
use crate::error::{Error, Result, ensure, error};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

/// transformers' and diffusers'.
const SINGLE_FILES: [&str; 2] = ["model.safetensors", "diffusion_pytorch_model.safetensors"];
const INDEX: &str = "model.safetensors.index.json";
const PIPELINE_INDEXES: [&str; 2] = ["model_index.json", "modular_model_index.json"];
const FOREIGN_ENDINGS: [&str; 10] =
    [".bin", ".ckpt", ".gguf", ".h5", ".msgpack", ".npy", ".npz", ".onnx", ".pt", ".pth"];
/// What the weights that a config describes are called, in any format.
const MODEL_STEMS: [&str; 6] =
    ["consolidated", "diffusion_pytorch_model", "flax_model", "model", "pytorch_model", "tf_model"];

pub struct Files {
    pub paths: BTreeSet<PathBuf>,
    /// The file in which the index says that each tensor is. Empty without an index.
    pub homes: BTreeMap<String, PathBuf>,
}

impl Files {
    /// Chooses as transformers and diffusers do, and else takes whatever safetensors files there are.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let names = visible_names(folder).map_err(|error| error.context(folder.display()))?;
        let ending = |end: &str| names.iter().filter(|name| name.ends_with(end)).cloned().collect::<BTreeSet<_>>();
        let (indexes, files) = (ending(".safetensors.index.json"), ending(".safetensors"));
        if let Some(single) = SINGLE_FILES.into_iter().find(|&name| files.contains(name)) {
            check_unrivalled(folder, single)?;
            return Self::named(folder, single.as_ref());
        }
        if !files.is_empty()
            && names.contains("config.json")
            && !files.iter().chain(&indexes).any(|name| is_models(name))
        {
            let foreign = names.iter().find(|name| is_models(name) && is_foreign(name));
            if let Some(name) = foreign {
                let unread = ", which Tenport does not read; save it as safetensors,";
                let advice = if name.ends_with(".gguf") { "; open that," } else { unread };
                return Err(error!(
                    BadFile,
                    "{}: the model is in {name:?}{advice} or open one of {files:?} by its name",
                    folder.display()
                ));
            }
        }
        let chosen = match indexes.get(INDEX).or(indexes.first()) {
            None if PIPELINE_INDEXES.iter().any(|&name| names.contains(name)) => return Err(pipeline(folder)),
            Some(index) if index == INDEX || indexes.len() == 1 => {
                check_unrivalled(folder, index.trim_end_matches(".index.json"))?;
                return Self::in_index(&folder.join(index));
            }
            Some(_) => {
                return Err(error!(BadFile, "{}: there are several indexes, {indexes:?}; open one", folder.display()));
            }
            None if files.is_empty() => return Err(why_empty(folder, &names)),
            None => files,
        };
        let paths = chosen.iter().cloned().chain(chosen.iter().filter_map(|name| neighbours(name, &chosen)).flatten());
        Self::new(folder, paths.map(|name| folder.join(name)).collect(), BTreeMap::new())
    }

    /// One file or index of the folder.
    pub fn named(folder: &Path, name: &Path) -> Result<Self> {
        ensure!(is_inside(name), BadFile, "{}: its config names {name:?}, which is outside it", folder.display());
        let path = folder.join(name);
        if name.extension().is_some_and(|extension| extension == "json") {
            return Self::in_index(&path);
        }
        Self::new(folder, BTreeSet::from([path]), BTreeMap::new())
    }

    pub fn in_index(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: Option<BTreeMap<String, PathBuf>>,
        }
        let (folder, shown) = (path.parent().unwrap_or(path), path.display());
        if PIPELINE_INDEXES.iter().any(|name| path.ends_with(name)) && path.exists() {
            return Err(pipeline(&path.with_file_name(".")));
        }
        let index: Index =
            json::read(path).and_then(|text| json::parse(&text)).map_err(|error| error.context(&shown))?;
        let Some(mut homes) = index.weight_map.filter(|homes| !homes.is_empty()) else {
            return Err(error!(BadFile, "{shown}: this is not an index: it has no \"weight_map\" with tensors in it"));
        };
        for (name, file) in &mut homes {
            ensure!(
                is_inside(file),
                BadFile,
                "{shown}: {name:?} is said to be in {file:?}, which is outside the index's folder"
            );
            *file = folder.join(&file);
        }
        Self::new(path, homes.values().cloned().collect(), homes)
    }

    /// What an index leaves out or puts in another file is left over from an earlier model.
    pub fn counts(&self, tensor: &str, file: &Path) -> bool {
        self.homes.is_empty() || self.homes.get(tensor).is_some_and(|home| home == file)
    }

    fn new(origin: &Path, paths: BTreeSet<PathBuf>, homes: BTreeMap<String, PathBuf>) -> Result<Self> {
        let mut missing = paths.iter().filter(|path| path.try_exists().is_ok_and(|exists| !exists));
        let Some(first) = missing.next() else { return Ok(Self { paths, homes }) };
        let link = fs::read_link(first).map(|to| format!(" (a link to {to:?}, which is gone)")).unwrap_or_default();
        let others = match missing.count() {
            0 => String::new(),
            count => format!(", and {count} more"),
        };
        let (origin, name) = (origin.display(), first.file_name().unwrap_or_default());
        Err(error!(NotFound, "{origin}: the shard {name:?}{link} is missing{others}"))
    }
}

/// Saving a model again can leave the earlier save's files. transformers then opens the single file, and diffusers the
/// index. An index whose shards are gone is no rival.
fn check_unrivalled(folder: &Path, single: &str) -> Result<()> {
    let (path, index) = (folder.join(single), format!("{single}.index.json"));
    let has_others = |files: Files| files.paths.iter().any(|shard| *shard != path);
    ensure!(
        !(path.exists() && Files::in_index(&folder.join(&index)).is_ok_and(has_others)),
        BadFile,
        "{}: it has both {single:?} and the shards of {index:?}, and either may be left from an earlier save; \
         open the file or the index by its name",
        folder.display()
    );
    Ok(())
}

fn is_models(name: &str) -> bool {
    name.split(['.', '-']).next().is_some_and(|stem| MODEL_STEMS.contains(&stem))
}

fn is_foreign(name: &str) -> bool {
    FOREIGN_ENDINGS.iter().any(|end| name.ends_with(end))
}

fn is_inside(relative: &Path) -> bool {
    relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Hidden files are other programs' notes, and saves that are under way.
pub fn visible_names(folder: &Path) -> Result<BTreeSet<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name| name.starts_with('.'))).collect()
}

/// The shards that must exist beside `model-00002-of-00004.safetensors`. If each shard's neighbours do, all do.
fn neighbours(name: &str, names: &BTreeSet<String>) -> Option<impl Iterator<Item = String>> {
    let (start, end) = name.rsplit_once("-of-")?;
    let (stem, digits) = start.rsplit_once('-')?;
    let (number, count): (u32, u32) = (digits.parse().ok()?, end.split('.').next()?.parse().ok()?);
    let named = move |number: u32| format!("{stem}-{number:0width$}-of-{end}", width = digits.len());
    // Some publishers count from zero.
    let due = if names.contains(&named(0)) { 0..count } else { 1..count.saturating_add(1) };
    Some([number.wrapping_sub(1), number.wrapping_add(1)].into_iter().filter(move |n| due.contains(n)).map(named))
}

fn pipeline(folder: &Path) -> Error {
    let mut parts = visible_names(folder).unwrap_or_default();
    parts.retain(|part| folder.join(part).join("config.json").exists());
    error!(
        BadFile,
        "{}: this is a diffusers pipeline; open the folder of one of its models, {parts:?}",
        folder.display()
    )
}

fn why_empty(folder: &Path, names: &BTreeSet<String>) -> Error {
    let weights = names.iter().filter(|name| is_foreign(name));
    for path in weights.map(|name| folder.join(name)).filter(|path| path.is_file()) {
        let mut start = Vec::new();
        let _ = File::open(&path).and_then(|file| file.take(1024).read_to_end(&mut start));
        if let Err(error) = foreign::refuse(&start) {
            return error.context(path.display());
        }
    }
    let snapshot =
        fs::read_to_string(folder.join("refs/main")).map(|commit| folder.join("snapshots").join(commit.trim()));
    let hint = snapshot.map(|path| format!("; it is a hub cache, whose model is in {}", path.display()));
    let (folder, hint) = (folder.display(), hint.unwrap_or_default());
    error!(BadFile, "{folder}: this is not a regular file, but a folder with no .safetensors file{hint}")
}
