//! A set of files that the library opens as one. A folder may have several, such as a model and its fp16 variant.

use super::config::{self, CONFIG, PARAMS, WEIGHTS_KEY};
use crate::gguf;
use crate::shards::missing_shard;
use crate::source::{Reading, has_extension, open_checkpoint};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound::{Included, Unbounded};
use std::path::{Path, PathBuf};
use tenport::{AnyTensor, Checkpoint};

/// What transformers, diffusers and peft call their weights.
const USUAL_STEMS: [&str; 3] = ["model", "diffusion_pytorch_model", "adapter_model"];
/// What the first of those is called in other frameworks' formats.
const OTHER_STEMS: [&str; 5] = ["pytorch_model", "tf_model", "flax_model", "rust_model", "diffusion_flax_model"];
const OTHER_FORMATS: [&str; 7] = ["bin", "ckpt", "h5", "msgpack", "ot", "pt", "pth"];
const INDEX: &str = ".safetensors.index";

pub struct Model {
    /// What the library opens.
    pub path: PathBuf,
    /// Within the source, and so within the destination.
    pub folder: PathBuf,
    /// Such as "model" or "model.fp16".
    pub stem: String,
    pub index: Option<String>,
    pub files: Files,
    /// It is what a loader opens in its folder.
    pub is_main: bool,
    /// Its files are written under the `stem`, and not their own names.
    pub is_renamed: bool,
}

/// They are named from the model's folder.
pub enum Files {
    One(PathBuf),
    /// With the file of each stored tensor.
    Shards(BTreeMap<String, PathBuf>),
    /// Rank files, GGUF files or .tensorbin files, whose names mean nothing once they are joined.
    Joined(Vec<PathBuf>),
}

impl Model {
    fn new(path: PathBuf, folder: &Path, stem: String, files: Files) -> Self {
        let is_main = USUAL_STEMS[..2].contains(&&*stem);
        Self { is_main, is_renamed: false, path, folder: folder.into(), stem, index: None, files }
    }

    pub fn of_file(root: &Path, folder: &Path, name: &Path) -> Self {
        let (path, text) = (root.join(folder).join(name), name.to_string_lossy());
        if !has_extension(name, "json") {
            let stem = text.trim_end_matches(".safetensors").trim_end_matches(".tensorbin").into();
            return Self::new(path, folder, stem, Files::One(name.into()));
        }
        let files = Files::Shards(config::member(&path, "weight_map").unwrap_or_default());
        let stem = text.trim_end_matches(".json").replace(INDEX, "");
        Self { index: Some(text.into()), ..Self::new(path, folder, stem, files) }
    }

    /// Under its own name, so that transformers does not take the result for its model.
    pub fn of_gguf(root: &Path, name: &Path) -> Self {
        let (stem, parts) = gguf::model_of(root, name);
        let stem = if USUAL_STEMS.contains(&&*stem) { format!("{stem}-gguf") } else { stem };
        Self::new(root.join(name), Path::new(""), stem.trim_start_matches('.').into(), Files::Joined(parts))
    }

    pub fn of_folder(root: &Path, folder: &Path, files: Vec<PathBuf>) -> Self {
        let path = root.components().chain(folder.components()).collect();
        Self::new(path, folder, USUAL_STEMS[0].into(), Files::Joined(files))
    }

    /// The one that the config describes comes first.
    pub fn all_in(root: &Path, folder: &Path, names: &[PathBuf], with_tensorbins: bool) -> Result<Vec<Self>> {
        let (place, mut models) = (root.join(folder), Vec::new());
        let with = |extension| names.iter().filter(|name| has_extension(name, extension)).cloned().collect::<Vec<_>>();
        let mut loose = BTreeSet::from_iter(with("safetensors"));
        if loose.is_empty() && with_tensorbins && !with("tensorbin").is_empty() {
            return Ok(vec![Self::of_folder(root, folder, with("tensorbin"))]);
        }
        let named = config::member::<PathBuf>(&place.join(CONFIG), WEIGHTS_KEY);
        let (has_weights, mut indexed) = (!loose.is_empty(), BTreeSet::new());
        for name in names.iter().filter(|name| is_index(name)) {
            let model = Self::of_file(root, folder, name);
            let (files, single) = (model.files.names(), PathBuf::from(format!("{}.safetensors", model.stem)));
            let has_shards = files.iter().any(|&file| *file != single && place.join(file).exists());
            ensure!(
                !(has_shards && loose.contains(&single)) || named.is_some(),
                "{}: {single:?} and the shards of {name:?} may be two models, and libraries differ in which they load; \
                 remove the stale one, or give the file or the index as the source",
                place.display()
            );
            // A new save may leave an index behind, and a download of one variant brings the others' indexes too.
            let is_absent = has_weights && !files.is_empty() && !files.iter().any(|file| place.join(file).exists());
            let is_used = named.as_ref() == Some(name) || !(loose.contains(&single) || is_absent);
            indexed.extend(files.into_iter().filter(|&file| is_used || *file != single).cloned());
            models.extend(is_used.then_some(model));
        }
        loose.retain(|name| !indexed.contains(name));

        let has_main = !models.is_empty() || named.is_some() || loose.iter().any(|name| is_usual(name));
        if !has_main && let Some(joined) = Self::of_parts(root, folder, &loose)? {
            return Ok(vec![joined]);
        }
        for name in &loose {
            models.push(Self::of_file(root, folder, name));
        }
        if let Some(name) = named {
            models.iter_mut().for_each(|model| model.is_main = model.path == place.join(&name));
        }
        models.sort_by_key(|model| !model.is_main);
        Ok(models)
    }

    /// `None` if each file stands alone, as the adapters of a collection do.
    fn of_parts(root: &Path, folder: &Path, names: &BTreeSet<PathBuf>) -> Result<Option<Self>> {
        let (place, mut homes, mut overlap) = (root.join(folder), BTreeMap::new(), false);
        let joined = Self::of_folder(root, folder, names.iter().cloned().collect());
        for name in names {
            for (key, tensor) in open_checkpoint(&place.join(name), Reading::AsStored)?.tensors() {
                if matches!(tensor, AnyTensor::Mesh(spread) if missing_shard(&spread).is_some()) {
                    return Ok(Some(joined));
                }
                overlap |= homes.insert(key, name.clone()).is_some();
            }
        }
        let numbered = names.iter().find_map(|name| unnumbered(name.to_str()?));
        let are_shards = !overlap && (numbered.is_some() || (names.len() > 1 && place.join(CONFIG).exists()));
        let stem = numbered.map_or(joined.stem.clone(), Into::into);
        Ok(are_shards.then_some(Self::new(joined.path, folder, stem, Files::Shards(homes))))
    }

    /// The tools of GPTQ and AWQ name a model after its settings, and only they look for such a name.
    pub fn give_usual_name(models: &mut [Self], root: &Path) {
        let is_packed = |model: &Self| {
            let is_whole =
                unnumbered(&model.stem).is_none() && !is_usual(format!("{}.safetensors", model.stem).as_ref());
            let has_codes = |file: Checkpoint| file.tensors().into_iter().any(|(name, _)| name.ends_with("qweight"));
            is_whole
                && root.join(&model.folder).join(CONFIG).exists()
                && open_checkpoint(&model.path, Reading::AsStored).is_ok_and(has_codes)
        };
        if !models.iter().any(|model| model.is_main)
            && let [at] = Vec::from_iter((0..models.len()).filter(|&at| is_packed(&models[at])))[..]
        {
            models[..=at].rotate_right(1);
            (models[0].stem, models[0].is_main, models[0].is_renamed) = (USUAL_STEMS[0].into(), true, true);
        }
    }

    /// Its files, named from the source's root.
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.files.names().into_iter().map(PathBuf::as_path).chain(self.index.iter().map(Path::new));
        names.map(|name| self.folder.join(name).components().filter(|part| part.as_os_str() != ".").collect())
    }

    /// Whether its library would find it in shards. peft, timm and most others open one file by its name.
    pub fn may_be_cut(&self, root: &Path, companions: &BTreeSet<PathBuf>) -> bool {
        let is_numbered = |name: &&PathBuf| name.to_str().and_then(unnumbered).is_some();
        let (config, stem) = (self.folder.join(CONFIG), self.stem.split('.').next().unwrap_or_default());
        if self.index.is_some() || matches!(self.files, Files::Joined(_)) || self.files.names().iter().any(is_numbered)
        {
            true
        } else if companions.contains(&config) {
            (self.is_main || USUAL_STEMS[..2].contains(&stem)) && config::is_hugging_faces(&root.join(config))
        } else {
            stem != USUAL_STEMS[2] && !companions.iter().any(|file| has_extension(file, "json"))
        }
    }

    /// That of each of its shards.
    pub fn metadata(&self, root: &Path) -> Result<BTreeMap<PathBuf, BTreeMap<String, String>>> {
        let shards = self.files.names().into_iter().filter(|_| matches!(self.files, Files::Shards(_)));
        let open = |name| open_checkpoint(&root.join(&self.folder).join(name), Reading::AsStored);
        shards.map(|name| Ok((name.clone(), open(name)?.metadata()))).collect()
    }

    pub fn index_name(&self) -> String {
        match (&self.index, self.stem.split_once('.')) {
            (Some(own), _) if !self.is_renamed => own.clone(),
            (_, Some((stem, variant))) if USUAL_STEMS.contains(&stem) => format!("{stem}{INDEX}.{variant}.json"),
            _ => format!("{}{INDEX}.json", self.stem),
        }
    }
}

impl Files {
    fn names(&self) -> BTreeSet<&PathBuf> {
        match self {
            Self::One(name) => [name].into(),
            Self::Shards(homes) => homes.values().collect(),
            Self::Joined(names) => names.iter().collect(),
        }
    }
}

/// Whether a file beside the models with these stems must not be copied: a loader could take it for the result.
pub fn is_rival(name: &Path, stems: &HashSet<&str>) -> bool {
    let text = name.to_string_lossy();
    let mut parts: Vec<_> = text.split('.').map(|part| unnumbered(part).unwrap_or(part)).collect();
    let Some(format) = parts.iter().skip(1).position(|part| OTHER_FORMATS.contains(part)) else {
        return has_extension(name, "safetensors") || is_index(name);
    };
    parts.remove(format + 1);
    parts.retain(|part| !(has_extension(name, "json") && ["index", "json"].contains(part)));
    let Some((first, variant)) = parts.split_first() else { return false };
    let usual = if OTHER_STEMS.contains(first) { &USUAL_STEMS[..2] } else { &[] };
    usual.iter().chain([first]).any(|&stem| stems.contains(&*[&[stem], variant].concat().join(".")))
}

/// Whether loaders look for such a file beside a model: a config, an adapter's, or a part of a tokenizer.
pub fn steers_loaders(name: &Path) -> bool {
    let words = ["config", "token", "vocab", "merges", "chat_template", "modules", "model_index", "params"];
    let has = |extensions: [&str; 2]| extensions.iter().any(|extension| has_extension(name, extension));
    has(["jinja", "model"]) || (has(["json", "txt"]) && words.iter().any(|word| name.to_string_lossy().contains(word)))
}

/// Whether a file that is copied may hold weights, which are then not converted.
pub fn may_hold_weights(name: &Path) -> bool {
    OTHER_FORMATS
        .iter()
        .chain(&["gguf", "npz", "onnx", "safetensors", "tensorbin"])
        .any(|format| has_extension(name, format))
}

/// "model" for "model-00001-of-00002".
fn unnumbered(name: &str) -> Option<&str> {
    let (stem, number) = name.rsplit_once("-of-")?.0.rsplit_once('-')?;
    number.parse::<u32>().is_ok().then_some(stem)
}

/// A dequantised weight goes where its codes were, whose name is `qweight` or starts with its own.
pub fn home<'a>(homes: &'a BTreeMap<String, PathBuf>, name: &str) -> Option<&'a PathBuf> {
    let packed = name.strip_suffix("weight").and_then(|module| homes.get_key_value(&format!("{module}qweight")));
    let next = || homes.range::<str, _>((Included(name), Unbounded)).next().or(homes.last_key_value());
    packed.or_else(next).map(|(_, file)| file)
}

/// Whether a file that is given as the source brings its folder along. Any other may lie among unrelated files.
pub fn stands_for_folder(root: &Path, name: &Path) -> bool {
    let has_config = [CONFIG, "adapter_config.json"].iter().any(|config| root.join(config).exists());
    let text = name.to_string_lossy();
    let has_own_name = (has_config && text.starts_with("gptq_model-")) || config_of(root, name) == PARAMS;
    (has_config && (is_index(name) || is_usual(name))) || (has_own_name && !text.contains("-of-"))
}

/// The config that describes a file of weights. Mistral's own lie beside those for transformers, with other names.
pub fn config_of(root: &Path, name: &Path) -> &'static str {
    let is_consolidated = name.to_string_lossy().split(['.', '-']).next() == Some("consolidated");
    if is_consolidated && root.join(PARAMS).exists() { PARAMS } else { CONFIG }
}

/// The names in each folder, outer folders first. The root is among them if one of its files is `chosen`.
pub fn by_folder(files: &BTreeSet<PathBuf>, chosen: Option<&Path>) -> BTreeMap<PathBuf, Vec<PathBuf>> {
    let mut folders = BTreeMap::from_iter(chosen.map(|_| (PathBuf::new(), Vec::new())));
    for (folder, name) in files.iter().filter_map(|file| file.parent().zip(file.file_name())) {
        folders.entry(folder.into()).or_default().push(name.into());
    }
    folders
}

fn is_index(name: &Path) -> bool {
    has_extension(name, "json") && name.to_string_lossy().contains(INDEX)
}

/// As `model.safetensors` and `model.fp16.safetensors` are, and no shard is.
fn is_usual(name: &Path) -> bool {
    let text = name.to_string_lossy();
    text.split_once('.').is_some_and(|(stem, rest)| USUAL_STEMS.contains(&stem) && !rest.contains("-of-"))
}
