//! Reading. Everything that the header claims is checked when the file is opened.

use super::flatbuffer::{Field, decode};
use super::form::Form;
use super::memory::MemoryConfig;
use super::schema::{self, INLINE_STORAGE, LENGTH_BYTES, widen};
use super::topology::Topology;
use crate::checkpoint::read_bytes;
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::layout::{Arrangement, Desc, Dims, FACE};
use crate::mesh::{AnyTensor, Mesh};
use crate::tensor::{Tensor, TensorRef};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

const NEWEST_VERSION: u32 = 1;

pub struct Tensorbin {
    /// A mesh tensor's device ids are row-major positions in `device_mesh`.
    pub tensor: AnyTensor,
    pub device_mesh: Dims,
    pub memory: MemoryConfig,
}

/// Maps the file private, so that a write never reaches it.
pub fn open(path: &Path) -> Result<Tensorbin> {
    let opened = Tensor::of_file(path, false).and_then(|file| parse(&file));
    opened.map_err(|error| match error {
        Error::InvalidArgument(message) => Error::BadFile(message).context(path.display()),
        other => other.context(path.display()),
    })
}

fn parse(file: &TensorRef) -> Result<Tensorbin> {
    let header = &header_of(file)?;
    let version = verified::<schema::Version>(header)?.number;
    ensure!(
        version <= NEWEST_VERSION,
        Unsupported,
        "the file has schema version {version}, from a newer ttnn; this Tenport reads up to {NEWEST_VERSION}"
    );
    let root: schema::Root = verified(header)?;
    let (memory, form) = (MemoryConfig::read(&root.spec.layout.memory)?, Form::read(&root.spec)?);
    let devices = Mesh::new(&widen(&root.device_mesh.values), None)?;
    let held = read_shards(file, LENGTH_BYTES + header.len(), &root, &form, &devices)?;

    let device_mesh = devices.shape().into();
    let tensor = if let [Some(only)] = &held[..] {
        AnyTensor::Single(only.clone())
    } else {
        let shape = form.logical.shape();
        let topology = Topology::read(root.topology.as_ref(), devices, &held, shape.len())?;
        AnyTensor::Mesh(Arc::new(topology.assemble(&held, shape)?))
    };
    Ok(Tensorbin { tensor, device_mesh, memory })
}

fn header_of(file: &TensorRef) -> Result<Vec<u8>> {
    let size = file.byte_size();
    let Ok(length) = read_bytes(file, 0, LENGTH_BYTES)?.try_into() else {
        return Err(error!(BadFile, "the file is truncated: its {size} bytes cannot hold a .tensorbin header"));
    };
    let length = u64::from_le_bytes(length);
    ensure!(length != u64::MAX, Unsupported, "this is ttnn's older .bin format, not a .tensorbin");
    ensure!(length <= i32::MAX as u64, BadFile, "not a .tensorbin file: its header claims {length} bytes");
    let is_whole = LENGTH_BYTES + length as usize <= size;
    ensure!(is_whole, BadFile, "the file is truncated: it has {size} bytes, and its header alone needs {length}");
    read_bytes(file, LENGTH_BYTES, length as usize)
}

fn verified<T: Field>(header: &[u8]) -> Result<T> {
    decode(header)
        .map_err(|fault| error!(BadFile, "not a .tensorbin file, or a damaged one: {}", fault.to_string().trim()))
}

/// What each device holds. Shards at one offset are one tensor.
fn read_shards(
    file: &TensorRef,
    data_start: usize,
    root: &schema::Root,
    form: &Form,
    devices: &Mesh,
) -> Result<Vec<Option<TensorRef>>> {
    let (needed, available) = (form.stored.byte_size() as u64, (file.byte_size() - data_start) as u64);
    let transposed = root.spec.layout.pages.tile.as_ref().is_some_and(|tile| tile.transposed != 0);
    let (mut held, mut by_offset) = (vec![None; devices.device_count()], HashMap::new());
    for shard in &root.shards {
        let (schema::Bytes { offset, size }, at) = (shard.bytes, &shard.coordinate.values);
        ensure!(shard.storage_kind == INLINE_STORAGE, Unsupported, "the shard at {at:?} is stored outside the file");
        ensure!(size == needed, BadFile, "the shard at {at:?} has {size} bytes, but its description needs {needed}");
        let end = offset.saturating_add(size);
        ensure!(
            end <= available,
            BadFile,
            "the file is truncated: its shards need {end} bytes, but it holds {available}"
        );
        let distinct = by_offset.len() as u64;
        let tensor = match by_offset.entry(offset) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                ensure!(size * distinct <= available - size, BadFile, "the shards overlap");
                let tensor = file.part(form.stored.clone(), data_start + offset as usize)?;
                let tensor = tensor.view(form.logical.clone(), 0, false)?;
                new.insert(if transposed { with_usual_tiles(&tensor)? } else { tensor })
            }
        };
        let first = held[devices.index(&widen(at))?].replace(tensor.clone()).is_none();
        ensure!(first, BadFile, "there are two shards at {at:?}");
    }
    ensure!(!by_offset.is_empty(), BadFile, "the file holds no shard");
    Ok(held)
}

/// A copy of a tensor whose tiles are stored transposed, both their faces and the elements within each.
/// Block floats share exponents down the columns there, so they become bfloat16, which holds every value.
fn with_usual_tiles(tensor: &TensorRef) -> Result<TensorRef> {
    let desc = tensor.desc();
    let Arrangement::Tiled(tile) = desc.arrangement() else { return Ok(tensor.clone()) };
    let whole = tensor.view(desc.with_shape(desc.padded_shape())?, 0, false)?;
    let dtype = if desc.dtype().is_encoded() { DType::BFLOAT16 } else { desc.dtype() };
    let options = Options { dtype: Some(dtype), ..Options::like(desc) };
    let plain = convert::convert(&whole, &options, Destination::Fresh)?;

    let stored = [plain.desc().count() / tile.elements(), tile.width() / FACE, tile.height() / FACE, FACE, FACE];
    let faces = plain.view(Desc::row_major(dtype, &stored.map(|extent| extent as i64))?, 0, false)?;
    let usual = convert::duplicate(&faces.permute(&[0, 2, 1, 4, 3])?)?;
    usual.view(Desc::tiled(dtype, desc.shape(), tile, Some(desc.padded_shape()))?, 0, false)
}
