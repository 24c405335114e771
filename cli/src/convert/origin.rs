//! The source's files: which are models, which only go with them, and whether they are still the same.

use super::config::{CONFIG, METHOD_FILES};
use super::model::{self, Model};
use super::record;
use crate::gguf::is_gguf;
use crate::source::{Reading, has_extension, is_hidden, open_checkpoint};
use crate::system::{self, Identity, identity};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};
use tenport::DType;

/// Linux allows a process 65,530 mappings, and each open file takes one.
pub const MAX_OPEN_FILES: usize = 30_000;

#[derive(Default)]
pub struct Origin {
    /// Without links, so that it is the same from any working directory.
    pub path: PathBuf,
    /// The other paths start here.
    pub root: PathBuf,
    pub models: Vec<Model>,
    /// Tokenizers, configs, code, and whatever else is not the models' weights.
    pub companions: BTreeSet<PathBuf>,
    /// Weights that are neither converted nor copied.
    pub left_out: BTreeSet<PathBuf>,
    /// Sub-folders beside the main model with codes that cannot be dequantised. All their files are companions.
    pub undecoded: BTreeSet<PathBuf>,
    /// Its names are not those of a config beside it, so nothing goes with it.
    pub is_gguf: bool,
    own: HashSet<Identity>,
}

impl Origin {
    /// The folder that is written to is no part of the source, even if it lies within it.
    pub fn of(source: &Path, destination: &Path) -> Result<Self> {
        // Windows cannot resolve links on every kind of drive.
        let path = fs::canonicalize(source).or_else(|_| fs::metadata(source).and_then(|_| std::path::absolute(source)));
        let path = path.with_context(|| source.display().to_string())?;
        let root = if path.is_dir() { source } else { source.parent().unwrap_or(source) };
        let root = if root == Path::new("") { Path::new(".") } else { root };
        let mut origin = Self { path, root: root.into(), is_gguf: is_gguf(source), ..Self::default() };
        let chosen = source.file_name().map(Path::new).filter(|_| !source.is_dir());
        let config = chosen.map_or(CONFIG, |file| model::config_of(root, file));

        if let Some(file) = chosen.filter(|_| origin.is_gguf) {
            let model = Model::of_gguf(root, file);
            // Any part stands for all of them.
            if let Some(first) = model.inputs().next().and_then(|first| fs::canonicalize(root.join(first)).ok()) {
                origin.path = first;
            }
            origin.models.push(model);
        } else if chosen.is_none_or(|file| model::stands_for_folder(root, file)) {
            origin.list(Path::new(""), destination, &mut Vec::new())?;
            origin.companions.retain(|file| config == CONFIG || file != Path::new(CONFIG));
        } else if root.join(config).exists() {
            origin.companions.insert(config.into());
        }
        let files = origin.companions.iter().map(|file| root.join(file)).chain([root.into(), source.into()]);
        origin.own = files.filter_map(|file| identity(&file)).collect();
        origin.find_models(chosen.filter(|_| !origin.is_gguf))?;
        let inputs = origin.inputs().filter_map(|file| identity(&root.join(file))).collect::<Vec<_>>();
        origin.own.extend(inputs);
        Ok(origin)
    }

    /// Follows links, as a hub cache needs.
    fn list(&mut self, folder: &Path, destination: &Path, ancestors: &mut Vec<Identity>) -> Result<()> {
        let place = self.root.join(folder);
        let shown = || place.display().to_string();
        let own = identity(&place).with_context(shown)?;
        ensure!(!ancestors.contains(&own), "{} is a link to a folder that holds it; remove the link", shown());
        ancestors.push(own);
        for entry in fs::read_dir(&place).with_context(shown)? {
            let name = folder.join(entry.with_context(shown)?.file_name());
            let path = self.root.join(&name);
            match fs::metadata(&path) {
                _ if is_hidden(&name) => {}
                Ok(file) if file.is_dir() => {
                    if identity(destination) != identity(&path) && !record::is_made_from(&path, &self.path) {
                        self.list(&name, destination, ancestors)?;
                    }
                }
                Ok(file) if !file.is_file() => {}
                // A link that leads nowhere is reported if it is needed.
                _ => drop(self.companions.insert(name)),
            }
        }
        ancestors.pop();
        Ok(())
    }

    /// Takes the weights out of `companions`.
    fn find_models(&mut self, chosen: Option<&Path>) -> Result<()> {
        let count = self.companions.iter().filter(|file| has_extension(file, "safetensors")).count();
        let shown = self.root.display();
        ensure!(count <= MAX_OPEN_FILES, "{shown} has {count} safetensors files; the limit is {MAX_OPEN_FILES}");
        for (folder, mut names) in model::by_folder(&self.companions, chosen) {
            names.retain(|name| self.companions.contains(&folder.join(name)));
            let mut models = match chosen.filter(|_| folder == Path::new("")) {
                Some(file) => vec![Model::of_file(&self.root, &folder, file)],
                // Beside a model, .tensorbin files are its cache.
                None => Model::all_in(&self.root, &folder, &names, count == 0)?,
            };
            Model::give_usual_name(&mut models, &self.root);
            let is_extra = self.models.first().is_some_and(|main| main.folder == Path::new(""));
            if is_extra && models.iter().any(is_undecodable) {
                self.undecoded.insert(folder);
                continue;
            }
            let stems = HashSet::from_iter(models.iter().map(|model| &*model.stem));
            let rivals = names.iter().filter(|name| !stems.is_empty() && model::is_rival(name, &stems));
            self.left_out.extend(rivals.map(|name| folder.join(name)));
            for file in models.iter().flat_map(Model::inputs) {
                self.left_out.remove(&file);
                self.companions.remove(&file);
            }
            self.models.extend(models);
        }
        self.companions.retain(|file| !self.left_out.contains(file));

        // The library says why such a folder has no model.
        let needs_own = [CONFIG, "refs/main"].iter().any(|file| self.root.join(file).exists());
        if self.models.first().is_none_or(|first| needs_own && first.folder != Path::new("")) {
            self.models.insert(0, Model::of_folder(&self.root, Path::new(""), Vec::new()));
        }
        Ok(())
    }

    /// Keeps only the usual model of a folder that has one, for a format whose files are named after tensors.
    pub fn leave_out_variants(&mut self) {
        self.models.dedup_by(|other, first| {
            let is_variant = other.folder == first.folder && first.is_main;
            self.left_out.extend(other.inputs().filter(|_| is_variant));
            is_variant
        });
    }

    pub fn is_undecoded(&self, file: &Path) -> bool {
        file.parent().is_some_and(|folder| self.undecoded.contains(folder))
    }

    /// For a result that holds only tensors.
    pub fn leave_out_undecoded(&mut self) {
        let weights = self.companions.iter().filter(|file| self.is_undecoded(file) && model::may_hold_weights(file));
        self.left_out.extend(Vec::from_iter(weights.cloned()));
    }

    /// One file can hold only the model that the library opens.
    pub fn leave_out_other_models(&mut self) {
        self.leave_out_variants();
        self.leave_out_undecoded();
        let nested = self.models.extract_if(.., |model| model.folder != Path::new(""));
        self.left_out.extend(nested.flat_map(|model| Vec::from_iter(model.inputs())));
    }

    /// The files that tensors are made from.
    fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        self.models.iter().flat_map(|model| {
            model.inputs().chain([CONFIG].iter().chain(&METHOD_FILES).map(|name| model.folder.join(name)))
        })
    }

    /// Whether this is the source's folder or one of its files, by whatever link.
    pub fn includes(&self, path: &Path) -> bool {
        identity(path).is_some_and(|other| self.own.contains(&other))
    }

    /// Whether this is a file of the model that the library opens, and not a variant that only lies beside it.
    pub fn opens(&self, path: &Path) -> bool {
        let outer = || self.models.iter().filter(|model| model.folder == Path::new(""));
        let has_main = outer().any(|model| model.is_main);
        let mut files = outer().filter(|model| model.is_main || !has_main).flat_map(Model::inputs);
        identity(path).is_some_and(|other| files.any(|file| identity(&self.root.join(file)) == Some(other)))
    }

    /// Differs after any write to an input, and for any copy of one: no program can set a file's change time. It has
    /// no device number, which machines that share a file system do not agree on.
    pub fn stamp(&self) -> String {
        let mut wait = Duration::ZERO;
        let stamp = record::digest(self.inputs().filter_map(|name| {
            let path = self.root.join(&name);
            let ((_, number), len, times) = (identity(&path)?, fs::metadata(&path).ok()?.len(), system::times(&path)?);
            wait = wait.max(rest_of_tick(times));
            Some(format!("[{},{number},{len},{}]", json!(name.to_string_lossy()), json!(times)))
        }));
        thread::sleep(wait);
        stamp
    }
}

fn is_undecodable(model: &Model) -> bool {
    let opens = |reading| open_checkpoint(&model.path, reading).is_ok();
    !opens(Reading::Dequantized(Some(DType::FLOAT32))) && opens(Reading::AsStored)
}

/// How long another write could still leave the file's times as they are. Some file systems count whole seconds.
fn rest_of_tick([.., seconds, nanoseconds]: [i64; 4]) -> Duration {
    let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let changed = UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32);
    tick.saturating_sub(changed.elapsed().unwrap_or_default())
}
