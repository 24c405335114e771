//! Checkpoints and .tensorbin files.

use crate::values::{fill, keywords};
use crate::wait::interruptible;
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::path::PathBuf;
use tenport_rs::{self as rs, AnyTensor, Checkpoint, CheckpointOptions, MeshTensor, Tensorbin, sys::*};

options! { CheckpointOptions: dtype, read_only as bool, ignore_metadata as bool;
    dequantize: bool => |options, flag| (options.dequantize, options.as_stored) = (flag.into(), (!flag).into())
}

struct Metadata(BTreeMap<String, String>);

from_python!(|object, _| -> Metadata {
    let pairs = keywords(object)?.into_iter().map(|(key, value)| {
        let value = String::from_python(&value, &format!("the metadata value of {key:?}"))?;
        Ok((String::from_python(&key, "a metadata key")?, value))
    });
    pairs.collect::<PyResult<_>>().map(Self)
});

choices! { BufferType(i32):
    "dram" = TENPORT_BUFFER_TYPE_DRAM, "l1" = TENPORT_BUFFER_TYPE_L1, "l1_small" = TENPORT_BUFFER_TYPE_L1_SMALL,
    "system_memory" = TENPORT_BUFFER_TYPE_SYSTEM_MEMORY, "trace" = TENPORT_BUFFER_TYPE_TRACE
}
choices! { MemoryLayout(i32):
    "interleaved" = TENPORT_MEMORY_LAYOUT_INTERLEAVED, "height_sharded" = TENPORT_MEMORY_LAYOUT_HEIGHT_SHARDED,
    "width_sharded" = TENPORT_MEMORY_LAYOUT_WIDTH_SHARDED, "block_sharded" = TENPORT_MEMORY_LAYOUT_BLOCK_SHARDED,
    "nd_sharded" = TENPORT_MEMORY_LAYOUT_ND_SHARDED
}

from_python!(|corners, name| -> tenport_core_range_t {
    let (first_x, first_y, last_x, last_y) = <(u32, u32, u32, u32)>::from_python(corners, name)?;
    Ok(Self { first_x, first_y, last_x, last_y })
});
to_python!(|at: tenport_core_range_t, py| (at.first_x, at.first_y, at.last_x, at.last_y).to_python(py));

options! { tenport_tensorbin_t:
    buffer_type as BufferType, memory_layout as MemoryLayout, column_major as bool, shard_strategy,
    per_core_allocation as bool, range_lockstep_allocation as bool;
    label: Vec<i64> => |to, label| to.label_rank = fill(&mut to.label, &label),
    device_mesh: Vec<i64> => |to, shape| to.device_mesh_rank = fill(&mut to.device_mesh, &shape),
    shard_shape: Vec<i64> => |to, shape| to.shard_rank = fill(&mut to.shard_shape, &shape),
    core_ranges: Vec<tenport_core_range_t> => |to, all| to.core_range_count = fill(&mut to.core_ranges, &all) as u32
}
record! { tenport_tensorbin_t:
    buffer_type as BufferType, memory_layout as MemoryLayout, column_major, shard_strategy, per_core_allocation,
    range_lockstep_allocation
}
to_python!(|file: Tensorbin, py| {
    let (all, settings) = (&file.settings, file.settings.to_python(py)?);
    settings.set_item("device_mesh", all.device_mesh[..all.device_mesh_rank as usize].to_vec().to_python(py)?)?;
    settings.set_item("shard_shape", all.shard_shape[..all.shard_rank as usize].to_vec().to_python(py)?)?;
    settings.set_item("core_ranges", all.core_ranges[..all.core_range_count as usize].to_vec().to_python(py)?)?;
    (file.tensor, settings).to_python(py)
});

functions! { |py|
    fn checkpoint_open(path: PathBuf, options: CheckpointOptions) = py.detach(|| Checkpoint::open(path, &options));
    fn checkpoint_config(checkpoint: Checkpoint) = checkpoint.config();
    fn checkpoint_metadata(checkpoint: Checkpoint) = checkpoint.metadata();
    fn checkpoint_tensors(checkpoint: Checkpoint) = checkpoint.tensors();
    fn checkpoint_save(path: PathBuf, name: Vec<(String, AnyTensor)>, metadata: Metadata) =
        interruptible(py, || Checkpoint::save(path, &name, &metadata.0));

    fn tensorbin_open(path: PathBuf) = py.detach(|| Tensorbin::open(path));
    fn tensorbin_save(path: PathBuf, tensor: AnyTensor, settings: tenport_tensorbin_t) = {
        let file = Tensorbin { tensor, settings };
        interruptible(py, || file.save(path))
    };
    fn tensorbin_header(settings: tenport_tensorbin_t, spread: Option<MeshTensor>, shard: rs::Desc) =
        Tensorbin::header(&settings, spread.as_ref(), &shard);
}
