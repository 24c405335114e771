use super::boundary::{Handle, array, get, guard, lend, object, per_dim, produce, read_options, release, retain};
use super::convert::{caller_buffer, new_memory, tenport_convert_options_t};
use super::desc::{tenport_desc_t, write_desc};
use super::dtype::tenport_dtype_t;
use super::mesh::{read_sharding, tenport_mesh_t, tenport_placement_t};
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::mesh::{MeshTensor, Placement};
use std::ffi::c_void;
use std::sync::Arc;

/// A mesh, a placement for each of its axes, and a tensor for each of its devices.
pub struct tenport_mesh_tensor_t;

impl Handle for tenport_mesh_tensor_t {
    type Ref = Arc<MeshTensor>;
}

/// A mesh tensor that retains `shards`: one for each device, of one dtype, and NULL where another process
/// holds it.
///
/// `placements` has an entry for each mesh axis; NULL means per-device on all. Replicas are trusted to hold
/// equal values. `global_shape` may be NULL unless absent shards hide it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_create(
    mesh: *const tenport_mesh_t,
    placements: *const tenport_placement_t,
    shards: *const *mut tenport_tensor_t,
    shard_count: usize,
    global_shape: *const i64,
    global_rank: i32,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let sharding = read_sharding(mesh, placements, Placement::PerDevice)?;
        let shards = array(shards, shard_count, "shards")?.iter();
        let shards = shards.map(|&shard| object(shard, "a shard").ok().map(|shard| shard.to_ref())).collect();
        let global_shape = (!global_shape.is_null()).then(|| per_dim(global_shape, global_rank, "global_shape"));
        MeshTensor::new(sharding, shards, global_shape.transpose()?).map(Arc::new)
    })
}

/// Spreads a tensor over a mesh. `placements` has an entry for each mesh axis; NULL replicates on all.
///
/// Shards are views of the tensor, and replicas are one tensor. Tiles are copied, to the host, unless whole
/// matrices are split. Block floats whose last dimension is cut off a multiple of 16 become tiled bfloat16, which keeps
/// every value.
///
/// Errors: TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_distribute(
    tensor: *const tenport_tensor_t,
    mesh: *const tenport_mesh_t,
    placements: *const tenport_placement_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let sharding = read_sharding(mesh, placements, Placement::Replicate)?;
        MeshTensor::distribute(&*object(tensor, "tensor")?, sharding).map(Arc::new)
    })
}

/// The same values under another mesh and placements, made in one pass from the shards that this process holds.
///
/// Only the devices with these `device_count` ids get a shard, or all for NULL and 0. If every new shard lies
/// within one old one, they are views, as for tenport_tensor_distribute. Otherwise they are host copies with the same
/// tiles. Block floats become tiled bfloat16 if a seam comes or goes and any lies off a multiple of 16 columns.
///
/// Errors: TENPORT_UNAVAILABLE (the message lists the absent shards that are needed), TENPORT_NOT_FOUND (a device id),
/// TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_redistribute(
    tensor: *const tenport_mesh_tensor_t,
    mesh: *const tenport_mesh_t,
    placements: *const tenport_placement_t,
    device_ids: *const i32,
    device_count: usize,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let sharding = read_sharding(mesh, placements, Placement::Replicate)?;
        let is_listed = !device_ids.is_null() || device_count > 0;
        let device_ids = is_listed.then(|| array(device_ids, device_count, "device_ids")).transpose()?;
        object(tensor, "tensor")?.redistribute(sharding, device_ids).map(Arc::new)
    })
}

/// Adds a reference, which the caller releases, and returns `tensor`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_retain(
    tensor: *const tenport_mesh_tensor_t,
) -> *mut tenport_mesh_tensor_t {
    retain(tensor)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_release(tensor: *mut tenport_mesh_tensor_t) {
    release(tensor)
}

/// The mesh, borrowed from the mesh tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_mesh(tensor: *const tenport_mesh_tensor_t) -> *const tenport_mesh_t {
    get(tensor, |tensor| lend(tensor.sharding().mesh()))
}

/// The dtype of every shard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_dtype(tensor: *const tenport_mesh_tensor_t) -> tenport_dtype_t {
    get(tensor, |tensor| tensor.model().desc().dtype().into())
}

/// The placement of a mesh axis. Zero for an axis that the mesh lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_placement(
    tensor: *const tenport_mesh_tensor_t,
    axis: i32,
) -> tenport_placement_t {
    get(tensor, |tensor| tenport_placement_t::of(tensor.sharding(), axis as usize).unwrap_or_default())
}

/// A shard by its row-major index (see tenport_mesh_index), borrowed from the mesh tensor. NULL if it is
/// absent, or beyond the mesh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_shard(
    tensor: *const tenport_mesh_tensor_t,
    index: usize,
) -> *const tenport_tensor_t {
    get(tensor, |tensor| tensor.shards().get(index).and_then(Option::as_ref).map(lend).unwrap_or_default())
}

/// Describes the global tensor, with the shards' dtype and tiles. A per-device axis is an invalid argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_describe(
    tensor: *const tenport_mesh_tensor_t,
    out: *mut tenport_desc_t,
) -> tenport_status_t {
    guard(|| write_desc(out, &object(tensor, "tensor")?.global_desc()?))
}

/// Converts every present shard, as tenport_tensor_convert does. Replicas are converted
/// once and share the result.
///
/// Errors: as tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_convert(
    tensor: *const tenport_mesh_tensor_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let options = read_options(options)?;
        object(tensor, "tensor")?.convert(&options.checked()?, new_memory(options.use_allocator)).map(Arc::new)
    })
}

/// The global tensor as a new host tensor, row-major or tiled, made in one pass from shards of any layout. A
/// per-device axis is an invalid argument. Without a dtype, block floats that go into tiles become bfloat16 if a
/// seam between shards would run through a shared exponent, so that they keep their values.
///
/// Errors: TENPORT_UNAVAILABLE (the message lists the missing shards), and those of tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_gather(
    tensor: *const tenport_mesh_tensor_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || {
        let options = read_options(options)?;
        object(tensor, "tensor")?.gather(&options.checked()?, new_memory(options.use_allocator))
    })
}

/// Writes the bytes of tenport_mesh_tensor_gather's result into `buffer`.
///
/// Errors: TENPORT_BUFFER_TOO_SMALL, and those of tenport_mesh_tensor_gather.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_gather_into(
    tensor: *const tenport_mesh_tensor_t,
    options: *const tenport_convert_options_t,
    buffer: *mut c_void,
    size: usize,
) -> tenport_status_t {
    guard(|| {
        object(tensor, "tensor")?.gather(&read_options(options)?.checked()?, caller_buffer(buffer, size)).map(drop)
    })
}

/// As tenport_tensor_convert_lazy, for every present shard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_tensor_convert_lazy(
    tensor: *const tenport_mesh_tensor_t,
    options: *const tenport_convert_options_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || object(tensor, "tensor")?.postpone(&read_options(options)?.checked()?).map(Arc::new))
}
