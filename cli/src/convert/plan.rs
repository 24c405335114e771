//! The files of a conversion. They follow from the source and the options alone, so every part finds the same.

use super::config::{self, CONFIG, Companion};
use super::model::{Files, Model, home};
use super::origin::{MAX_OPEN_FILES, Origin};
use super::outputs::{Format, Output};
use super::recipe::{Item, Recipe, Selection};
use crate::shards::stored;
use crate::system::NOT_IN_NAMES;
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use tenport::sys::TENPORT_LAYOUT_TILE;

/// For tensors that have no files to keep.
const DEFAULT_SHARD_SIZE: u64 = 5_000_000_000;
/// A shard's .tensorbin files are all mapped while it is written.
const MAX_TENSORBINS_IN_SHARD: usize = 1000;

pub fn single_file<'a>(mut selection: Selection<'a>, format: Format, path: &Path) -> Result<Output<'a>> {
    if format == Format::Safetensors {
        selection.keep_float32()?;
    }
    let (name, Selection { mut items, metadata, .. }) = (path.file_name().unwrap_or_default().into(), selection);
    let count = items.len();
    match format {
        Format::Safetensors if count > MAX_OPEN_FILES && items[0].entry.tensorbin().is_some() => {
            bail!("one file can be made of {MAX_OPEN_FILES} .tensorbin files, not {count}; give a folder")
        }
        Format::Safetensors => Ok(Output::safetensors(name, items, &metadata)),
        Format::Tensorbin if count == 1 => Output::tensorbin(name, items.remove(0)),
        Format::Tensorbin => bail!(
            "a .tensorbin file holds one tensor, not {count}; choose it with --only, or give a folder and --format tensorbin"
        ),
    }
}

pub fn folder<'a>(
    origin: &Origin,
    recipe: &'a Recipe,
    format: Format,
    shard_size: Option<u64>,
) -> Result<Vec<Output<'a>>> {
    let (mut outputs, mut configs, mut quantized) = (Vec::new(), BTreeMap::new(), HashSet::new());
    for (model, mut selection) in
        origin.models.iter().zip(recipe.select(origin.models.iter().map(|model| &*model.path))?)
    {
        let (name, text) = (model.folder.join(CONFIG), selection.config.take());
        quantized.extend(selection.items.iter().any(Item::is_dequantized).then_some(&*model.folder));
        let files: Result<_> = match format {
            Format::Safetensors => {
                let may_cut = |_: &u64| !recipe.keeps_model() || model.may_be_cut(&origin.root, &origin.companions);
                safetensors(&origin.root, model, selection, shard_size.filter(may_cut))
            }
            Format::Tensorbin => selection.items.into_iter().map(|item| tensorbin(&model.folder, item)).collect(),
        };
        let files = files.with_context(|| model.path.display().to_string())?;
        if let Some((text, last)) = text.zip(files.last()) {
            let weights = last.name.strip_prefix(&model.folder)?.to_string_lossy();
            configs.entry(name).or_insert_with_key(|name| config::rewritten(&origin.root.join(name), text, &weights));
        }
        outputs.extend(files);
    }
    ensure!(outputs.iter().any(|output| output.tensor_count() > 0), "the source has no tensors");
    if format == Format::Safetensors && recipe.keeps_model() {
        let mut names = Vec::from_iter(&origin.companions);
        names.sort_by_key(|name| name.ends_with(CONFIG));
        for name in names {
            let path = origin.root.join(name);
            let was_quantized = name.parent().is_some_and(|folder| quantized.contains(folder));
            let fate =
                || if origin.is_undecoded(name) { Companion::Copied } else { Companion::at(&path, was_quantized) };
            match configs.remove(name).flatten().map_or_else(fate, Companion::Rewritten) {
                Companion::Copied => outputs.push(Output::copy(name.clone(), path)),
                Companion::Rewritten(text) => outputs.push(Output::text(name.clone(), text)),
                Companion::Dropped => {}
            }
        }
    }
    let mut names = HashSet::new();
    if let Some(Output { name, .. }) = outputs.iter().find(|output| !names.insert(&output.name)) {
        bail!("two files would be named {name:?}; give one model as the source, or choose tensors with --only");
    }
    Ok(outputs)
}

/// The source's own files, unless a `shard_size` asks for others. The last is the one that a loader opens.
fn safetensors<'a>(
    root: &Path,
    model: &Model,
    mut selection: Selection<'a>,
    shard_size: Option<u64>,
) -> Result<Vec<Output<'a>>> {
    selection.keep_float32()?;
    let (Selection { items, metadata: mut common, .. }, stem) = (selection, &model.stem);
    let mut own = model.metadata(root)?;
    // What dequantising has taken out of the metadata is stale.
    own.values_mut().for_each(|metadata| metadata.retain(|key, _| common.contains_key(key)));
    // A new shard gets only what the old ones agree on.
    for (key, value) in own.values().flatten() {
        if common.get(key) != Some(value) {
            common.remove(key);
        }
    }
    let (single, mut shards) = (PathBuf::from(format!("{stem}.safetensors")), BTreeMap::<_, Vec<_>>::new());
    let numbered = |runs: Vec<Vec<Item<'a>>>| {
        let count = runs.len();
        let name = |number| format!("{stem}-{number:05}-of-{count:05}.safetensors").into();
        (1..).zip(runs).map(|(n, run)| (if count == 1 { single.clone() } else { name(n) }, run)).collect()
    };
    match (&model.files, shard_size) {
        _ if items.is_empty() => return Ok(Vec::new()),
        (Files::One(_), None) => drop(shards.insert(single.clone(), items)),
        (Files::Shards(homes), None) => {
            for item in items {
                shards.entry(home(homes, &item.name).unwrap_or(&single).clone()).or_default().push(item);
            }
            if model.is_renamed {
                shards = numbered(shards.into_values().collect());
            }
        }
        _ => shards = numbered(cut(items, shard_size.unwrap_or(DEFAULT_SHARD_SIZE))),
    }
    let needs_index = shards.keys().any(|name| *name != single);
    let (mut outputs, mut weight_map) = (Vec::new(), BTreeMap::new());
    for (name, items) in shards {
        weight_map.extend(items.iter().map(|item| (item.name.clone(), name.to_string_lossy().into_owned())));
        let metadata = own.get(&name).filter(|_| shard_size.is_none()).unwrap_or(&common);
        outputs.push(Output::safetensors(model.folder.join(name), items, metadata));
    }
    if needs_index {
        let old = model.index.as_ref().and_then(|_| config::member::<Map<_, Value>>(&model.path, "metadata"));
        let mut metadata = old.unwrap_or_default();
        metadata.insert("total_size".into(), outputs.iter().map(|shard| shard.size).sum::<u64>().into());
        let index = json!({"metadata": metadata, "weight_map": weight_map});
        outputs.push(Output::text(model.folder.join(model.index_name()), format!("{index:#}\n")));
    }
    Ok(outputs)
}

fn cut(items: Vec<Item>, shard_size: u64) -> Vec<Vec<Item>> {
    let (mut shards, mut filled) = (Vec::<Vec<Item>>::new(), 0);
    for item in items {
        let most = if item.entry.tensorbin().is_some() { MAX_TENSORBINS_IN_SHARD } else { usize::MAX };
        filled += item.size;
        match shards.last_mut() {
            Some(shard) if filled <= shard_size && shard.len() < most => shard.push(item),
            _ => {
                filled = item.size;
                shards.push(vec![item]);
            }
        }
    }
    shards
}

/// Under the name that `ttnn.as_tensor` looks for when the tensor's name is its `cache_file_name`.
fn tensorbin<'a>(folder: &Path, item: Item<'a>) -> Result<Output<'a>> {
    let desc = item.with_result(|tensor| Ok(stored(&tensor)[0].describe()?))?;
    let dtype = desc.dtype().to_string().to_uppercase();
    let layout = if desc.layout == TENPORT_LAYOUT_TILE { "TILE" } else { "ROW_MAJOR" };
    let is_suffix = |end: &str| end.ends_with("_layout_TILE") || end.ends_with("_layout_ROW_MAJOR");
    let name = match item.name.rsplit_once("_dtype_").filter(|(_, end)| is_suffix(end)) {
        // It has been a file's name, so it is escaped already.
        Some((stem, _)) if !stem.contains(is_forbidden) => format!("{stem}_dtype_{dtype}_layout_{layout}"),
        _ if item.entry.tensorbin().is_some() => item.name.clone(),
        _ => format!("{}_dtype_{dtype}_layout_{layout}", escaped(&item.name)),
    } + ".tensorbin";
    ensure!(name.len() <= 255, "tensor {:?}: its name is too long for a file; leave it out with --only", item.name);
    Output::tensorbin(folder.join(name), item)
}

fn is_forbidden(character: char) -> bool {
    NOT_IN_NAMES.contains(character)
}

/// As in a URL.
fn escaped(name: &str) -> String {
    let escape = |each| if each == '%' || is_forbidden(each) { format!("%{:02X}", each as u8) } else { each.into() };
    name.chars().map(escape).collect()
}
