use super::announcement::{Announced, tenport_op_info_t, tenport_operand_t};
use super::boundary::{Handle, get, guard, object, produce_without_casts};
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::error::{Result, error};
use crate::hooks::{Op, Operand};
use crate::mesh::AnyTensor;
use std::sync::Arc;

/// When a callback runs. The values are bits, and a set of points is their OR. Later releases may add values.
pub type tenport_hook_point_t = u32;
/// Before a program's first op. The inputs are its arguments.
pub const TENPORT_HOOK_BEFORE_PROGRAM: tenport_hook_point_t = 1;
/// After a program's last op. The outputs are its results.
pub const TENPORT_HOOK_AFTER_PROGRAM: tenport_hook_point_t = 2;
/// Before an op. Its outputs have descriptions, unless their shapes are unknown, but as a rule no data.
pub const TENPORT_HOOK_BEFORE_OP: tenport_hook_point_t = 4;
/// After an op, also one that failed.
pub const TENPORT_HOOK_AFTER_OP: tenport_hook_point_t = 8;

/// The op or program that a callback is called for. It is not reference-counted: it is borrowed until the
/// callback returns, and is for one thread at a time.
pub struct tenport_op_t;

impl Handle for tenport_op_t {
    type Ref = Arc<Op<Announced>>;
}

unsafe fn with_operand<T>(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    body: impl FnOnce(&Op<Announced>, Operand) -> Result<T>,
) -> Result<T> {
    let op = op.cast::<Op<Announced>>().as_ref().ok_or_else(|| error!(InvalidArgument, "op is NULL"))?;
    body(op, op.announcement().locate(operand)?)
}

/// The one point at which the callback was called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_point(op: *const tenport_op_t) -> tenport_hook_point_t {
    get(op, |op| op.announcement().point)
}

/// The op's name, ids and operands with their descriptions, borrowed from the op. It touches no data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_info(op: *const tenport_op_t) -> *const tenport_op_info_t {
    get(op, |op| &raw const op.announcement().info)
}

/// An operand's data as one tensor, in its own dtype and layout. `operand` points into the inputs or outputs
/// of tenport_op_info.
///
/// The runtime is asked, and a device tensor downloaded, at most once for all subscribers. A sharded operand is
/// gathered row-major. The caller releases the handle, but its contents may be the runtime's buffer: read them
/// only until the callback returns, and never write them.
///
/// Errors: TENPORT_UNAVAILABLE, whatever the runtime's provider gives, and those of tenport_mesh_tensor_gather.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_fetch(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || with_operand(op, operand, Op::fetch_single))
}

/// As tenport_op_fetch, but with every shard as it is; the mesh has their device ids. A single tensor comes on
/// a mesh of one device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_fetch_mesh(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || with_operand(op, operand, Op::fetch_mesh))
}

/// A host copy of tenport_op_fetch's result, which stays right after the runtime reuses its buffer.
///
/// Errors: as tenport_op_fetch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_snapshot(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || with_operand(op, operand, Op::snapshot_single))
}

/// A host copy of tenport_op_fetch_mesh's result.
///
/// Errors: as tenport_op_fetch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_snapshot_mesh(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || with_operand(op, operand, Op::snapshot_mesh))
}

/// The runtime's own tensor for an operand, without a download: one on a device stays there. `index` is a device's
/// place in the operand's mesh, or 0. The caller releases the handle, and uses it only until the callback returns.
///
/// Errors: TENPORT_UNAVAILABLE, and whatever the runtime's provider gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_borrow(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    index: usize,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce_without_casts(out, || with_operand(op, operand, |op, operand| op.borrow(operand, index)))
}

/// Gives an operand the values of `tensor`, which has its shape, converted to the runtime's dtype, layout and
/// sharding. Later fetches, by any subscriber, see the new values. Read no earlier fetch of it after this.
///
/// Errors: TENPORT_UNSUPPORTED (the runtime takes no replacements), whatever its provider gives, and those of
/// tenport_tensor_convert.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_replace(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    tensor: *const tenport_tensor_t,
) -> tenport_status_t {
    guard(|| {
        let value = AnyTensor::Single(object(tensor, "tensor")?.to_ref());
        with_operand(op, operand, |op, operand| op.replace(operand, &value))
    })
}

/// As tenport_op_replace. With the operand's mesh shape and placements it goes shard by shard, and absent
/// shards stay as they are; this is the only way for a per-device operand. Any other is gathered first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_op_replace_mesh(
    op: *mut tenport_op_t,
    operand: *const tenport_operand_t,
    tensor: *const tenport_mesh_tensor_t,
) -> tenport_status_t {
    guard(|| {
        let value = AnyTensor::Mesh(Arc::clone(&*object(tensor, "tensor")?));
        with_operand(op, operand, |op, operand| op.replace(operand, &value))
    })
}
