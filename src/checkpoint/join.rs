//! The tensors of several files as one checkpoint.

use super::file::Contents;
use super::folder::Files;
use super::foreign;
use super::ranks::{self, Steps};
use crate::error::{Result, ensure, error};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

/// Where the files' metadata may differ, the first file's counts.
pub fn open(files: &Files, read_only: bool, ignore_metadata: bool) -> Result<Contents> {
    let mut joined = Contents { is_tenports: true, ..Contents::default() };
    let (mut found_in, mut steps) = (BTreeMap::<String, &Path>::new(), Steps::default());
    for path in &files.paths {
        let Contents { tensors, meshes, metadata, is_tenports } = Contents::open(path, read_only)?;
        foreign::refuse_torch_rank(path, &metadata)?;
        if files.homes.is_empty() && !ignore_metadata && meshes.values().any(|shards| shards.are_partial()) {
            steps.check(path, &metadata)?;
        }
        let mut note = |name: &String, joining: Result<()>| {
            let first_path = found_in.entry(name.clone()).or_insert(path).display();
            joining
                .map_err(|error| error.context(format_args!("{name:?} is in both {first_path} and {}", path.display())))
        };
        let mixed = || Err(error!(BadFile, "only one of the two is a mesh tensor; open one of the files"));
        for (name, tensor) in tensors.into_iter().filter(|(name, _)| files.counts(name, path)) {
            let is_mixed = joined.meshes.contains_key(&name);
            let first = joined.tensors.entry(name.clone()).or_insert_with(|| tensor.clone());
            note(&name, if is_mixed { mixed() } else { ranks::check_copies(first, &tensor) })?;
        }
        for (name, shards) in meshes.into_iter().filter(|(name, _)| files.counts(name, path)) {
            let joining = match joined.meshes.entry(name.clone()) {
                _ if joined.tensors.contains_key(&name) => mixed(),
                Entry::Occupied(first) => ranks::join(first.into_mut(), shards),
                Entry::Vacant(place) => {
                    place.insert(shards);
                    Ok(())
                }
            };
            note(&name, joining)?;
        }
        for (key, value) in metadata {
            joined.metadata.entry(key).or_insert(value);
        }
        joined.is_tenports &= is_tenports;
    }
    for (name, home) in &files.homes {
        let home = home.display();
        ensure!(found_in.contains_key(name), BadFile, "{home}: the index puts {name:?} here, but it is absent");
    }
    Ok(joined)
}
