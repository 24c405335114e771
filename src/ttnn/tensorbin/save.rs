//! Writing, in the schema of ttnn 0.81.1, which later releases read too.

use super::flatbuffer::encode;
use super::form::Form;
use super::memory::MemoryConfig;
use super::schema::{self, INLINE_STORAGE, LENGTH_BYTES, Numbers, narrow};
use super::topology::Topology;
use crate::convert::{self, Plan, Rounding, Staging};
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims};
use crate::mesh::{AnyTensor, MeshTensor};
use crate::os::atomic;
use crate::tensor::{Tensor, TensorRef};
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

/// Of the data, and of each shard in it.
const ALIGNMENT: usize = 64;

#[derive(Default)]
pub struct Options {
    /// Another logical shape for each shard's bytes.
    pub label: Option<Dims>,
    pub device_mesh: Option<Dims>,
    pub memory: MemoryConfig,
}

pub struct Header {
    /// Everything before the first shard.
    pub bytes: Vec<u8>,
    pub file_size: usize,
    form: Form,
    /// The indices of the shards that follow. Replicas are stored once.
    stored: Vec<usize>,
}

impl Header {
    /// For shards that are each like `shard`. Of `spread`, only the sharding counts, and which shards are present.
    pub fn new(shard: &Desc, spread: Option<&MeshTensor>, options: &Options) -> Result<Self> {
        let form = Form::of(shard, options.label.as_deref(), &options.memory)?;
        let topology = Topology::of(spread.map(MeshTensor::sharding), options.device_mesh.as_deref())?;
        let present = spread.map_or(vec![0], |spread| spread.present().map(|(index, _)| index).collect());
        let size = form.stored.byte_size();
        let stride = size.next_multiple_of(ALIGNMENT);
        let fits = stride.checked_mul(present.len()).is_some_and(|all| isize::try_from(all).is_ok());
        ensure!(fits, InvalidArgument, "the shards are too large for one file");

        let (mut stored, mut offsets, mut shards) = (Vec::new(), HashMap::new(), Vec::new());
        for index in present {
            let offset = *offsets.entry(topology.sharding.first_replica(index)).or_insert_with(|| {
                stored.push(index);
                (stored.len() - 1) * stride
            });
            let bytes = schema::Bytes { offset: offset as u64, size: size as u64 };
            shards.push(schema::Shard { storage_kind: INLINE_STORAGE, bytes, coordinate: topology.coordinate(index)? });
        }
        let mut table = encode(&schema::Root {
            spec: form.write(&options.memory)?,
            device_mesh: Numbers { values: narrow(topology.devices.shape())? },
            shards,
            topology: Some(topology.write()?),
        });
        table.resize((LENGTH_BYTES + table.len()).next_multiple_of(ALIGNMENT) - LENGTH_BYTES, 0);
        let bytes = [&(table.len() as u64).to_le_bytes(), &table[..]].concat();
        Ok(Self { file_size: bytes.len() + (stored.len() - 1) * stride + size, bytes, form, stored })
    }
}

pub fn save(path: &Path, tensor: &AnyTensor, options: &Options) -> Result<()> {
    let (spread, shards) = match tensor {
        AnyTensor::Single(tensor) => (None, HashMap::from([(0, tensor)])),
        AnyTensor::Mesh(spread) => (Some(&**spread), spread.present().collect()),
    };
    let desc = match tensor {
        AnyTensor::Single(tensor) => tensor.host_desc()?,
        AnyTensor::Mesh(spread) => common_desc(spread)?,
    };
    let header = Header::new(&desc, spread, options)?;
    let gap = header.form.stored.byte_size().wrapping_neg() % ALIGNMENT;
    let saved = atomic::replace(path, |file| {
        let (mut before, mut staging) = (&header.bytes[..], Staging::default());
        for shard in Tensor::sharing_downloads(header.stored.iter().map(|index| shards[index])) {
            file.write_all(before)?;
            write_shard(&shard, &header.form.stored, file, &mut staging)?;
            before = &[0; ALIGNMENT][..gap];
        }
        Ok(())
    });
    saved.map_err(|error| error.context(path.display()))
}

/// A file has one description for all its shards.
fn common_desc(spread: &MeshTensor) -> Result<Desc> {
    let first = spread.model().host_desc()?.densified()?;
    for (index, shard) in spread.present() {
        let other = shard.host_desc()?.densified()?;
        if other != first {
            let [other, first] = [&other, &first].map(|desc| (desc.shape(), desc.padded_shape(), desc.arrangement()));
            return Err(error!(
                Unsupported,
                "ttnn's shards are all alike, but shard {index} has the shape, padded shape and layout {other:?}, \
                 and the first has {first:?}"
            ));
        }
    }
    Ok(first)
}

fn write_shard(shard: &TensorRef, stored: &Desc, out: &mut impl Write, staging: &mut Staging) -> Result<()> {
    let mut shard = shard.clone();
    if shard.desc().is_strided() && shard.desc().count() != stored.count() {
        let (padded, strides) = (Tensor::zeros(stored.clone())?, stored.strides().unwrap_or_default());
        let rows = Desc::strided(stored.element(), shard.desc().shape(), &strides[..shard.desc().rank()])?;
        convert::assign(&shard, &padded.view(rows, 0, false)?, Rounding::default(), 0.0)?;
        shard = padded;
    }
    Plan::copy(&shard)?.write_to(out, staging)
}
