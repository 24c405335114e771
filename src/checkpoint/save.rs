//! Writing. The same tensors always give the same bytes.

use super::format::{self, ALIGNMENT, LENGTH_BYTES, MAX_HEADER_BYTES};
use super::manifest::{self, Manifest};
use super::ranks::Partial;
use crate::convert::{Plan, Staging};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::mesh::{AnyTensor, MeshTensor};
use crate::os::atomic;
use crate::tensor::{Tensor, TensorRef};
use crate::threads::progress;
use safetensors::tensor::{Dtype, TensorInfo};
use serde_json::json;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::Path;

const METADATA: &str = "__metadata__";

pub fn save(path: &Path, tensors: &[(&str, AnyTensor)], metadata: &[(&str, &str)]) -> Result<()> {
    let contents = Contents::new(tensors)?;
    let header = contents.header(metadata)?;
    let check = Partial::among(tensors).map(|partial| move |old: &Path| partial.check_may_replace(old));
    let saved = atomic::replace_if(path, check.as_ref().map(|check| check as _), |file| contents.write(&header, file));
    saved.map_err(|error| error.context(path.display()))
}

/// A checkpoint's bytes, for a caller that needs no file replaced and nothing synced.
pub fn write(out: impl Write, tensors: &[(&str, AnyTensor)], metadata: &[(&str, &str)]) -> Result<()> {
    let contents = Contents::new(tensors)?;
    contents.write(&contents.header(metadata)?, out)
}

/// One tensor of the safetensors format.
struct Entry {
    name: String,
    tensor: TensorRef,
    /// Dense.
    stored: Desc,
}

impl Entry {
    fn place(&self) -> impl Ord {
        format::place(&self.name, self.stored.byte_size())
    }
}

#[derive(Default)]
struct Contents {
    /// In the file's order.
    entries: Vec<Entry>,
    names: HashSet<String>,
    manifest: Manifest,
}

impl Contents {
    fn new(tensors: &[(&str, AnyTensor)]) -> Result<Self> {
        let mut contents = Self::default();
        for &(name, _) in tensors {
            ensure!(name != METADATA, InvalidArgument, "the name {METADATA:?} is reserved by the format");
            ensure!(contents.names.insert(name.into()), InvalidArgument, "the name {name:?} is given twice");
        }
        for (name, tensor) in tensors {
            match tensor {
                AnyTensor::Single(tensor) => contents.add(name, tensor)?,
                AnyTensor::Mesh(tensor) => contents.add_mesh(name, tensor)?,
            }
        }
        contents.entries.sort_unstable_by(|a, b| a.place().cmp(&b.place()));
        Ok(contents)
    }

    fn add(&mut self, name: &str, tensor: &TensorRef) -> Result<()> {
        let stored = tensor.host_desc().and_then(|desc| desc.densified());
        let stored = stored.map_err(|error| error.context(format_args!("tensor {name:?}")))?;
        if format::spell(&stored).is_none() {
            self.manifest.add(name, &stored);
        } else if stored.dtype() == DType::FLOAT4_PAIR {
            self.manifest.float4_pairs.insert(name.into());
        }
        self.entries.push(Entry { name: name.into(), tensor: tensor.clone(), stored });
        Ok(())
    }

    /// Shards that are one tensor are stored once. Other replicas are all kept: a dump must show if they differ.
    fn add_mesh(&mut self, name: &str, tensor: &MeshTensor) -> Result<()> {
        let (mut shards, mut stored) = (vec![None; tensor.shards().len()], HashMap::new());
        for (index, shard) in tensor.present() {
            let first = *stored.entry(TensorRef::as_ptr(shard)).or_insert(index);
            shards[index] = if first < index {
                shards[first].clone()
            } else {
                let mut entry = format!("{name}/shard{index}");
                while !self.names.insert(entry.clone()) {
                    entry.push('_');
                }
                self.add(&entry, shard)?;
                Some(entry)
            };
        }
        self.manifest.add_mesh(name, tensor, shards)
    }

    fn write(&self, header: &[u8], out: impl Write) -> Result<()> {
        let (mut out, mut staging) = (BufWriter::new(out), Staging::default());
        out.write_all(header)?;
        let tensors = Tensor::sharing_downloads(self.entries.iter().map(|entry| &entry.tensor));
        let (mut done, total) = (0, self.entries.iter().map(|entry| entry.stored.byte_size()).sum());
        for (entry, tensor) in self.entries.iter().zip(tensors) {
            let size = entry.stored.byte_size();
            let written = progress::part(done, size, total, || Plan::copy(&tensor)?.write_to(&mut out, &mut staging));
            done += size;
            written.map_err(|error| error.context(format_args!("tensor {:?}", entry.name)))?;
        }
        Ok(out.flush()?)
    }

    /// Everything before the data.
    fn header(&self, user_metadata: &[(&str, &str)]) -> Result<Vec<u8>> {
        let mut metadata = BTreeMap::new();
        for &(key, value) in user_metadata {
            ensure!(key != manifest::KEY, InvalidArgument, "the metadata key {key:?} is reserved");
            let unique = metadata.insert(key, value.to_owned()).is_none();
            ensure!(unique, InvalidArgument, "the metadata key {key:?} is given twice");
        }
        if !self.manifest.is_empty() {
            metadata.insert(manifest::KEY, json!(self.manifest).to_string());
        }

        let (mut header, mut end) = (BTreeMap::new(), 0usize);
        if !metadata.is_empty() {
            header.insert(METADATA, json!(metadata));
        }
        for Entry { name, stored, .. } in &self.entries {
            let (start, size) = (end, stored.byte_size());
            end = start.saturating_add(size);
            ensure!(isize::try_from(end).is_ok(), InvalidArgument, "tensor {name:?} makes the file too large");
            let (dtype, shape) = format::spell(stored).unwrap_or_else(|| (Dtype::U8, vec![size]));
            header.insert(name, json!(TensorInfo { dtype, shape, data_offsets: (start, end) }));
        }

        let mut json = json!(header).to_string().into_bytes();
        json.resize((LENGTH_BYTES + json.len()).next_multiple_of(ALIGNMENT) - LENGTH_BYTES, b' ');
        let length = json.len();
        ensure!(
            length <= MAX_HEADER_BYTES,
            InvalidArgument,
            "names and metadata take {length} bytes; the format allows {MAX_HEADER_BYTES}"
        );
        Ok([&(length as u64).to_le_bytes(), &json[..]].concat())
    }
}
