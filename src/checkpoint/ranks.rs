//! Mesh tensors that several processes save, a file each.

use super::file::Contents;
use super::mesh_record::{MeshRecord, Shards};
use crate::convert;
use crate::error::{Error, Result, ensure};
use crate::mesh::{AnyTensor, MeshTensor};
use crate::tensor::TensorRef;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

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

/// Adds another file's shards of the same tensor. What both hold must be the same.
pub fn join(first: &mut Shards, second: Shards) -> Result<()> {
    let hint = "is one of the files left from another run?";
    ensure!(first.record.cuts_like(&second.record), BadFile, "their mesh shapes, placements or shapes differ; {hint}");
    ensure!(first.dtype() == second.dtype(), BadFile, "their dtypes differ, but shards share one dtype; {hint}");
    for (index, shard) in second.present {
        let kept = first.present.entry(index).or_insert_with(|| shard.clone());
        ensure!(are_equal(kept, &shard)?, BadFile, "both have shard {index}, with different values; {hint}");
    }
    Ok(())
}

/// For a plain tensor that two files have.
pub fn check_copies(first: &TensorRef, second: &TensorRef) -> Result<()> {
    ensure!(are_equal(first, second)?, BadFile, "the two differ; open one of the files");
    Ok(())
}

fn are_equal(a: &TensorRef, b: &TensorRef) -> Result<bool> {
    Ok(TensorRef::ptr_eq(a, b) || (a.desc() == b.desc() && convert::have_equal_bytes(a, b)?))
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
            let record = MeshRecord::new(new, vec![None; new.shards().len()])?;
            let Some(Ok(old)) = old.meshes.get(name).filter(|old| old.record.cuts_like(&record)).map(Shards::assemble)
            else {
                continue;
            };
            let chunk = |index| new.sharding().first_replica(index);
            let kept: HashSet<_> = new.present().map(|(index, _)| chunk(index)).collect();
            let mut held = old.present().filter(|(_, shard)| shard.desc().count() > 0);
            if let Some((index, _)) = held.find(|&(index, _)| !kept.contains(&chunk(index))) {
                let message = format!(
                    "the file has shard {index} of {name:?}, which this save lacks and would lose; \
                     let each process save a file of its own, and open their folder"
                );
                return Err(Error::Os { errno: crate::os::EEXIST, message });
            }
        }
        Ok(())
    }
}
