//! Writing. The same tensors always give the same bytes.

use super::manifest::{self, Manifest, MeshRecord, TensorRecord};
use super::{AnyTensor, FORMAT_DTYPES, LENGTH_BYTES, MAX_HEADER_BYTES, atomic, io_error};
use crate::convert;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::mesh::MeshTensor;
use crate::tensor::Tensor;
use safetensors::tensor::{Dtype, TensorInfo};
use serde_json::json;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

const METADATA: &str = "__metadata__";
const ALIGNMENT: usize = 64;
/// Strided tensors are made row-major in pieces of about this size.
const PIECE_BYTES: usize = 4 << 20;

pub fn save(path: &Path, tensors: &[(&str, AnyTensor)], metadata: &[(&str, &str)]) -> Result<()> {
    let contents = Contents::new(tensors)?;
    let header = contents.header(metadata)?;
    let saved = atomic::replace(path, |file| {
        let mut out = BufWriter::new(file);
        out.write_all(&header).map_err(io_error)?;
        for entry in &contents.entries {
            let written = entry.tensor.to_host().and_then(|host| write_dense(&host, &mut out));
            written.map_err(|error| error.context(format_args!("tensor {:?}", entry.name)))?;
        }
        out.flush().map_err(io_error)
    });
    saved.map_err(|error| error.context(path.display()))
}

/// One tensor of the safetensors format.
struct Entry {
    name: String,
    tensor: Arc<Tensor>,
    /// Tiled or row-major.
    stored: Desc,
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
        // The format allows no gaps, so the sizes that keep alignment best go first.
        let alignment = |entry: &Entry| Reverse((entry.stored.byte_size() | ALIGNMENT).trailing_zeros());
        contents.entries.sort_by(|a, b| (alignment(a), &a.name).cmp(&(alignment(b), &b.name)));
        Ok(contents)
    }

    fn add(&mut self, name: &str, tensor: &Arc<Tensor>) -> Result<()> {
        let stored = tensor.host_desc()?.densified()?;
        if plain_dtype(&stored).is_none() {
            self.manifest.tensors.insert(name.into(), TensorRecord::new(&stored));
        }
        self.entries.push(Entry { name: name.into(), tensor: tensor.clone(), stored });
        Ok(())
    }

    /// Shards that are one tensor are stored once. Other replicas are all kept: a dump must show if they differ.
    fn add_mesh(&mut self, name: &str, tensor: &MeshTensor) -> Result<()> {
        let (mut shards, mut stored) = (vec![None; tensor.shards().len()], HashMap::new());
        for (index, shard) in tensor.present() {
            let first = *stored.entry(Arc::as_ptr(shard)).or_insert(index);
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
        self.manifest.mesh_tensors.insert(name.into(), MeshRecord::new(tensor, shards));
        Ok(())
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
            ensure!(isize::try_from(end).is_ok(), InvalidArgument, "the tensors are too large for one file");
            let (dtype, shape) = match plain_dtype(stored) {
                Some(dtype) => (dtype, stored.shape().iter().map(|&extent| extent as usize).collect()),
                None => (Dtype::U8, vec![size]),
            };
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

/// The format's own dtype, if it describes the tensor fully. It holds only some shapes of sub-byte dtypes.
fn plain_dtype(desc: &Desc) -> Option<Dtype> {
    let plain = desc.is_strided() && !desc.dtype().is_subbyte();
    FORMAT_DTYPES.iter().find(|(_, ours)| plain && *ours == desc.dtype()).map(|(theirs, _)| *theirs)
}

/// Writes tiles as they are and anything else row-major, with no temporary much larger than a piece.
fn write_dense(tensor: &Arc<Tensor>, out: &mut impl Write) -> Result<()> {
    let desc = tensor.desc();
    let bits = desc.count() as u128 * desc.element().stored_bits() as u128;
    let whole_bytes = tensor.memory().bit_offset == 0 && bits.is_multiple_of(8);
    if !desc.is_strided() || (desc.is_contiguous() && whole_bytes) {
        return out.write_all(tensor.stored_bytes()?).map_err(io_error);
    }
    let outer = desc.shape().iter().enumerate().find(|(_, extent)| **extent > 1);
    if let Some((dim, &extent)) = outer.filter(|_| bits > 8 * PIECE_BYTES as u128) {
        let entry_bits = bits / extent as u128;
        // Each piece but the last must end on a byte boundary.
        let multiple = if entry_bits.is_multiple_of(8) { 1 } else { 8 };
        let step = (8 * PIECE_BYTES as u128 / entry_bits / multiple).max(1) * multiple;
        if step < extent as u128 {
            return (0..extent).step_by(step as usize).try_for_each(|start| {
                write_dense(&tensor.slice(dim, start, (extent - start).min(step as i64), 1)?, out)
            });
        }
    }
    out.write_all(convert::duplicate(tensor)?.stored_bytes()?).map_err(io_error)
}
