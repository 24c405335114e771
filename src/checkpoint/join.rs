//! The tensors of several files as one checkpoint.

use super::AnyTensor;
use super::file::Contents;
use super::folder::Files;
use super::ranks::{self, Steps};
use crate::error::{Result, ensure};
use std::collections::BTreeMap;
use std::path::Path;

/// Where the files' metadata differ, the first file's counts.
pub fn open(files: &Files, read_only: bool, ignore_metadata: bool) -> Result<Contents> {
    let (mut joined, mut found_in) = (Contents::default(), BTreeMap::<String, &Path>::new());
    let mut steps = Steps::default();
    for path in &files.paths {
        let Contents { tensors, metadata } = Contents::open(path, read_only)?;
        let is_a_ranks =
            tensors.values().any(|it| matches!(it, AnyTensor::Mesh(it) if it.shards().iter().any(Option::is_none)));
        if is_a_ranks && files.homes.is_empty() && !ignore_metadata {
            steps.check(path, &metadata)?;
        }
        // A tensor that the index puts in another file is a stale copy.
        let current = tensors.into_iter().filter(|(name, _)| files.homes.get(name).is_none_or(|home| home == path));
        for (name, mut tensor) in current {
            let first_path = found_in.entry(name.clone()).or_insert(path);
            if let Some(first) = joined.tensors.remove(&name) {
                let both = format!("{name:?} is in both {} and {}", first_path.display(), path.display());
                tensor = ranks::join(first, tensor).map_err(|error| error.context(both))?;
            }
            joined.tensors.insert(name, tensor);
        }
        for (key, value) in metadata {
            joined.metadata.entry(key).or_insert(value);
        }
    }
    for (name, home) in &files.homes {
        let home = home.display();
        ensure!(joined.tensors.contains_key(name), BadFile, "{home}: the index puts {name:?} here, but it is absent");
    }
    Ok(joined)
}
