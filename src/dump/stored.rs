//! Where a log's tensors lie in its file of values, and how they get there and back.

use super::record::Outline;
use crate::checkpoint::{MeshRecord, TensorRecord};
use crate::convert;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims, sort_few};
use crate::mesh::AnyTensor;
use crate::tensor::{Buffer, MappedFile, Tensor, TensorRef};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::HashMap;
use std::sync::Arc;

/// An operand's values.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    /// Row-major, as its outline says, at this offset.
    At(u64),
    Tensor(Box<StoredTensor>),
    /// The record names shards by their places in the list.
    Mesh(Box<MeshRecord>, Vec<StoredTensor>),
}

#[derive(Serialize, Deserialize)]
pub struct StoredTensor {
    at: u64,
    form: TensorRecord,
    #[serde(skip_serializing_if = "Option::is_none")]
    strides: Option<Vec<i64>>,
}

/// Takes bytes, and tells their offset.
pub type Put<'a> = &'a mut dyn FnMut(&[u8]) -> Result<u64>;

impl Stored {
    pub fn put(values: &AnyTensor, put: Put) -> Result<Self> {
        let tensor = match values {
            AnyTensor::Single(tensor) => {
                let (at, desc) = put_bytes(tensor, put)?;
                let plain = desc.is_contiguous() && !desc.element().is_padded();
                return Ok(if plain { Self::At(at) } else { Self::Tensor(StoredTensor::new(at, &desc).into()) });
            }
            AnyTensor::Mesh(tensor) => tensor,
        };
        let (mut names, mut shards, mut places) = (vec![None; tensor.shards().len()], Vec::new(), HashMap::new());
        for (index, shard) in tensor.present() {
            let place = *places.entry(TensorRef::as_ptr(shard)).or_insert(shards.len());
            if place == shards.len() {
                shards.push(put_bytes(shard, put).map(|(at, desc)| StoredTensor::new(at, &desc))?);
            }
            names[index] = Some(place.to_string());
        }
        Ok(Self::Mesh(MeshRecord::new(tensor, names)?.into(), shards))
    }

    /// Each tensor's offset and description.
    fn parts(&self, outline: &Outline) -> Result<SmallVec<[(u64, Desc); 1]>> {
        match self {
            Self::At(at) => Ok([(*at, Desc::row_major(outline.dtype, &outline.shape)?)].into()),
            Self::Tensor(tensor) => Ok([tensor.part()?].into()),
            Self::Mesh(_, shards) => shards.iter().map(StoredTensor::part).collect(),
        }
    }

    /// The least size of a file that holds these values.
    pub fn end(&self, outline: &Outline) -> Result<u64> {
        let parts = self.parts(outline)?;
        Ok(parts.iter().map(|(at, desc)| at.saturating_add(desc.byte_size() as u64)).max().unwrap_or(0))
    }

    /// The file reaches at least to [`Self::end`].
    pub fn load(&self, outline: &Outline, file: &MappedFile) -> Result<AnyTensor> {
        let mut tensors = self.parts(outline)?.into_iter().map(|(at, desc)| read(file, at as usize, desc));
        let values = match self {
            Self::At(_) | Self::Tensor(_) => AnyTensor::Single(tensors.next().expect("one part")?),
            Self::Mesh(record, _) => {
                let named = tensors.enumerate().map(|(place, shard)| Ok((place.to_string(), shard?)));
                let tensor = record.find_shards(&named.collect::<Result<_>>()?).and_then(|shards| shards.assemble());
                AnyTensor::Mesh(Arc::new(tensor.map_err(|error| error!(BadFile, "{error}"))?))
            }
        };
        let found = Outline::of(&values);
        ensure!(found == *outline, BadFile, "the values are {found:?}, but the op says {outline:?}");
        Ok(values)
    }
}

impl StoredTensor {
    fn new(at: u64, desc: &Desc) -> Self {
        let strides = desc.strides().filter(|_| !desc.is_contiguous()).map(Vec::from);
        Self { at, form: TensorRecord::new(desc), strides }
    }

    fn part(&self) -> Result<(u64, Desc)> {
        let Some(strides) = &self.strides else { return Ok((self.at, self.form.desc()?)) };
        let desc = self.form.strided(strides)?;
        ensure!(fills_its_bytes(&desc), BadFile, "strides {strides:?} leave gaps");
        Ok((self.at, desc))
    }
}

/// A transposed or broadcast view is stored as it lies: that costs no pass, and its bytes equal its base's.
fn put_bytes(tensor: &TensorRef, put: Put) -> Result<(u64, Desc)> {
    let mut tensor = convert::staged(&tensor.to_host()?)?;
    let is_compact = tensor.has_bytes_of(&tensor.desc().densified()?, 0.0) || fills_its_bytes(tensor.desc());
    if !is_compact {
        tensor = convert::snapshot(&tensor)?;
    }
    // SAFETY: a runtime leaves its operands alone during an announcement.
    Ok((put(unsafe { tensor.stored_bytes() }?)?, tensor.desc().clone()))
}

/// Whether the strides are row-major in some order of the dimensions, apart from those that repeat.
fn fills_its_bytes(desc: &Desc) -> bool {
    let Some(strides) = desc.strides().filter(|_| !desc.element().is_packed()) else { return false };
    let moves = |dim: &i64| strides[*dim as usize] != 0 && desc.shape()[*dim as usize] > 1;
    let mut dims: Dims = (0..desc.rank() as i64).filter(moves).collect();
    sort_few(&mut dims, |&dim| strides[dim as usize]);
    let step = |due: i64, &dim: &i64| (strides[dim as usize] == due).then(|| due * desc.shape()[dim as usize]);
    dims.iter().try_fold(1, step).is_some()
}

fn read(file: &MappedFile, at: usize, desc: Desc) -> Result<TensorRef> {
    let buffer = Buffer::new(desc.byte_size())?;
    // SAFETY: the file reached this far when it was opened, and the buffer has this size.
    file.read(false, |reader| unsafe { convert::read_into(reader, at..at + buffer.size(), buffer.as_ptr()) })?;
    Ok(Tensor::from_buffer(desc, buffer))
}
