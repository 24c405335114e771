//! Mesh tensors that several processes save, a file each.

use super::AnyTensor;
use super::file::Contents;
use crate::error::{Error, Result, ensure, error};
use crate::mesh::MeshTensor;
use crate::tensor::Tensor;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

/// A metadata key with one of these in it describes the process that saved the file.
const PROCESS_WORDS: [&str; 7] = ["device", "host", "node", "pid", "process", "rank", "worker"];

/// What the ranks' files have said so far, which is all that can tell one step of a job from another.
#[derive(Default)]
pub struct Steps<'a>(BTreeMap<String, (String, &'a Path)>);

impl<'a> Steps<'a> {
    pub fn check(&mut self, path: &'a Path, metadata: &BTreeMap<String, String>) -> Result<()> {
        for (key, value) in metadata {
            let is_own =
                key.split(|c: char| !c.is_alphabetic()).any(|word| PROCESS_WORDS.contains(&&*word.to_lowercase()));
            let (first, first_path) = self.0.entry(key.clone()).or_insert_with(|| (value.clone(), path));
            ensure!(
                is_own || first == value,
                BadFile,
                "the metadata {key:?} is {first:?} in {}, but {value:?} in {}; is one of the files left from another \
                 step? If they belong together, set ignore_metadata",
                first_path.display(),
                path.display()
            );
        }
        Ok(())
    }
}

/// What a name stands for that two files have: the shards of both. What both hold must be the same.
pub fn join(first: AnyTensor, second: AnyTensor) -> Result<AnyTensor> {
    let (a, b) = match (&first, &second) {
        (AnyTensor::Mesh(a), AnyTensor::Mesh(b)) => (a, b),
        (AnyTensor::Single(a), AnyTensor::Single(b)) => {
            ensure!(are_equal(a, b)?, BadFile, "the two differ; open one of the files");
            return Ok(first);
        }
        _ => return Err(error!(BadFile, "only one of the two is a mesh tensor; open one of the files")),
    };
    let hint = "is one of the files left from another run?";
    ensure!(are_parts_of_one(a, b), BadFile, "their mesh shapes, placements or shapes differ; {hint}");
    let mut shards = a.shards().to_vec();
    for (index, shard) in b.present() {
        let kept = shards[index].get_or_insert_with(|| shard.clone());
        ensure!(are_equal(kept, shard)?, BadFile, "both have shard {index}, with different values; {hint}");
    }
    let joined = MeshTensor::new(a.sharding().clone(), shards, a.global_shape());
    joined.map(|joined| AnyTensor::Mesh(Arc::new(joined))).map_err(|error| error!(BadFile, "{error}"))
}

/// Device ids may differ: where a job shards a tensor over some of its axes only, each rank names its own row of devices.
fn are_parts_of_one(a: &MeshTensor, b: &MeshTensor) -> bool {
    let (ours, theirs) = (a.sharding(), b.sharding());
    let same_whole =
        a.global_shape() == b.global_shape() && (a.global_shape().is_some() || ours.mesh() == theirs.mesh());
    same_whole && ours.cuts_like(theirs)
}

fn are_equal(a: &Arc<Tensor>, b: &Arc<Tensor>) -> Result<bool> {
    // SAFETY: the checkpoint is still being opened, so nobody can write its tensors.
    Ok(Arc::ptr_eq(a, b) || (a.desc() == b.desc() && unsafe { a.stored_bytes()? == b.stored_bytes()? }))
}

/// The mesh tensors of a save that lack other processes' shards.
pub struct Partial<'a>(Vec<(&'a str, &'a MeshTensor)>);

impl<'a> Partial<'a> {
    pub fn among(tensors: &'a [(&str, AnyTensor)]) -> Option<Self> {
        let partial = tensors.iter().filter_map(|(name, tensor)| match tensor {
            AnyTensor::Mesh(tensor) if tensor.shards().iter().any(Option::is_none) => Some((*name, &**tensor)),
            _ => None,
        });
        Some(Self(partial.collect())).filter(|partial| !partial.0.is_empty())
    }

    /// Fails if the file has values of these tensors that they lack, as when two ranks save to one path.
    pub fn check_may_replace(&self, path: &Path) -> Result<()> {
        let Ok(old) = Contents::open(path, true) else { return Ok(()) };
        for &(name, new) in &self.0 {
            let old = match old.tensors.get(name) {
                Some(AnyTensor::Mesh(old)) if are_parts_of_one(old, new) => old,
                _ => continue,
            };
            let chunk = |index| new.sharding().first_replica(index);
            let kept: HashSet<_> = new.present().map(|(index, _)| chunk(index)).collect();
            let mut held = old.present().filter(|(_, shard)| shard.desc().count() > 0);
            if let Some((index, _)) = held.find(|&(index, _)| !kept.contains(&chunk(index))) {
                let message = format!(
                    "the file has shard {index} of {name:?}, which this save lacks and would lose; \
                     let each process save a file of its own, and open their folder"
                );
                return Err(Error::Os { errno: libc::EEXIST, message });
            }
        }
        Ok(())
    }
}
