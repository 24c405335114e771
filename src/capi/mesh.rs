use super::boundary::{
    Handle, array, get, guard_without_casts, index, object, output, per_dim, produce_without_casts, release, retain,
};
use super::status::tenport_status_t;
use crate::error::{Result, error};
use crate::layout::MAX_RANK;
use crate::mesh::{Mesh, Placement, Sharding};
use std::sync::Arc;

/// An N-dimensional grid of devices. Shards are numbered in its row-major order.
pub struct tenport_mesh_t;

impl Handle for tenport_mesh_t {
    type Ref = Arc<Mesh>;
}

/// The most devices that a mesh can have.
pub const TENPORT_MAX_MESH_DEVICES: usize = 65536;

/// What the shards along one mesh axis have to do with each other. Later releases may add values.
pub type tenport_placement_kind_t = i32;
/// The devices along the axis hold unrelated values. The mesh tensor has no global shape and cannot be gathered.
pub const TENPORT_PLACEMENT_PER_DEVICE: tenport_placement_kind_t = 0;
/// The devices along the axis hold the same values.
pub const TENPORT_PLACEMENT_REPLICATE: tenport_placement_kind_t = 1;
/// Chunks of one tensor dimension, cut as torch.chunk cuts them, with empty shards at the end if it gives too few.
/// Axes that shard the same dimension cut it from the first to the last, each within the chunks of those before.
pub const TENPORT_PLACEMENT_SHARD: tenport_placement_kind_t = 2;
/// This plus an order from 0 to 63 is a shard that cuts after the axes of a lower order, wherever they are in the mesh.
/// Order 0 is the same as TENPORT_PLACEMENT_SHARD, which is what the library gives for it.
pub const TENPORT_PLACEMENT_ORDERED_SHARD: tenport_placement_kind_t = 256;

/// The placement of one mesh axis.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_placement_t {
    /// Whether the axis shards, replicates or is per-device.
    pub kind: tenport_placement_kind_t,
    /// The tensor dimension that a shard splits.
    pub dim: i32,
}

impl tenport_placement_t {
    /// `None` unless it is a shard.
    fn order(self) -> Option<usize> {
        match self.kind {
            TENPORT_PLACEMENT_SHARD => Some(0),
            kind => usize::try_from(kind.checked_sub(TENPORT_PLACEMENT_ORDERED_SHARD)?).ok().filter(|&n| n < MAX_RANK),
        }
    }

    fn checked(self) -> Result<Placement> {
        match self.kind {
            TENPORT_PLACEMENT_PER_DEVICE => Ok(Placement::PerDevice),
            TENPORT_PLACEMENT_REPLICATE => Ok(Placement::Replicate),
            _ if self.order().is_some() => index(self.dim, "a placement's dim").map(Placement::Shard),
            kind => Err(error!(
                InvalidArgument,
                "a placement's kind is {kind}; it must be a TENPORT_PLACEMENT_* value: 0 to 2, or 256 plus an order below 64"
            )),
        }
    }

    /// `None` for an axis that the mesh lacks.
    pub(super) fn of(sharding: &Sharding, axis: usize) -> Option<Self> {
        Some(match (*sharding.placements().get(axis)?, sharding.order(axis) as i32) {
            (Placement::PerDevice, _) => Self { kind: TENPORT_PLACEMENT_PER_DEVICE, dim: 0 },
            (Placement::Replicate, _) => Self { kind: TENPORT_PLACEMENT_REPLICATE, dim: 0 },
            (Placement::Shard(dim), 0) => Self { kind: TENPORT_PLACEMENT_SHARD, dim: dim as i32 },
            (Placement::Shard(dim), order) => Self { kind: TENPORT_PLACEMENT_ORDERED_SHARD + order, dim: dim as i32 },
        })
    }
}

/// One placement for each mesh axis, or `default` on all of them for NULL.
pub(super) unsafe fn read_sharding(
    mesh: *const tenport_mesh_t,
    placements: *const tenport_placement_t,
    default: Placement,
) -> Result<Sharding> {
    let mesh = Arc::clone(&*object(mesh, "mesh")?);
    if placements.is_null() {
        return Ok(Sharding::uniform(mesh, default));
    }
    let given = array(placements, mesh.shape().len(), "placements")?;
    let placements = given.iter().map(|placement| placement.checked()).collect::<Result<_>>()?;
    Ok(Sharding::new(mesh, placements)?.ordered(|axis| given[axis].order()))
}

/// A mesh of `rank` axes. `device_ids` has a distinct id for each device in row-major order, or is NULL
/// to number them from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_create(
    shape: *const i64,
    rank: i32,
    device_ids: *const i32,
    out: *mut *mut tenport_mesh_t,
) -> tenport_status_t {
    produce_without_casts(out, || {
        let shape = per_dim(shape, rank, "shape")?;
        let count = Mesh::count(shape)?;
        let device_ids = (!device_ids.is_null()).then(|| array(device_ids, count, "device_ids")).transpose()?;
        Mesh::new(shape, device_ids).map(Arc::new)
    })
}

/// Adds a reference, which the caller releases, and returns `mesh`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_retain(mesh: *const tenport_mesh_t) -> *mut tenport_mesh_t {
    retain(mesh)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_release(mesh: *mut tenport_mesh_t) {
    release(mesh)
}

/// The number of axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_rank(mesh: *const tenport_mesh_t) -> i32 {
    get(mesh, |mesh| mesh.shape().len() as i32)
}

/// The devices along each axis: tenport_mesh_rank entries, borrowed from the mesh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_shape(mesh: *const tenport_mesh_t) -> *const i64 {
    get(mesh, |mesh| mesh.shape().as_ptr())
}

/// The number of devices, which is also a mesh tensor's number of shards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_device_count(mesh: *const tenport_mesh_t) -> usize {
    get(mesh, Mesh::device_count)
}

/// The device ids in row-major order: tenport_mesh_device_count entries, borrowed from the mesh.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_device_ids(mesh: *const tenport_mesh_t) -> *const i32 {
    get(mesh, |mesh| mesh.device_ids().as_ptr())
}

/// The row-major index of a coordinate of `rank` entries, for tenport_mesh_tensor_shard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_index(
    mesh: *const tenport_mesh_t,
    coordinate: *const i64,
    rank: i32,
    out: *mut usize,
) -> tenport_status_t {
    guard_without_casts(|| {
        output(out, "out")?.write(object(mesh, "mesh")?.index(per_dim(coordinate, rank, "coordinate")?)?);
        Ok(())
    })
}

/// A mesh of `shape` on some of the mesh's devices, which it takes as ttnn's mappers do: the first corner if the shape
/// fits there, and otherwise the first devices in row-major order. A shape with more devices than the mesh is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_mesh_place_as_ttnn(
    mesh: *const tenport_mesh_t,
    shape: *const i64,
    rank: i32,
    out: *mut *mut tenport_mesh_t,
) -> tenport_status_t {
    produce_without_casts(out, || object(mesh, "mesh")?.place(per_dim(shape, rank, "shape")?).map(Arc::new))
}
