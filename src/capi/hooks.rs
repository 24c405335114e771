use super::announcement::{Announced, tenport_op_info_t, tenport_operand_provider_t};
use super::boundary::{Handle, get, guard_without_casts, lend, object, produce_without_casts, release, retain};
use super::callback::call_back;
use super::op::{
    TENPORT_HOOK_AFTER_OP, TENPORT_HOOK_AFTER_PROGRAM, TENPORT_HOOK_BEFORE_PROGRAM, tenport_hook_point_t, tenport_op_t,
};
use super::status::{tenport_destructor_t, tenport_status_t};
use crate::dump::Dump;
use crate::error::{Error, Result, ensure, error};
use crate::feature;
use crate::hooks::{Op, Registry};
use crate::process::ForkSafeLazy;
use crate::tensor::UserData;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

/// A registry of op callbacks. A runtime announces on one of its own, which it hands out, or on the global one.
pub struct tenport_hooks_t;

impl Handle for tenport_hooks_t {
    type Ref = Arc<Registry<Announced>>;
}

/// Runs on the thread that announces, so possibly on several at once.
///
/// Any status but TENPORT_OK stops the program: later subscribers are skipped, and the runtime receives the
/// status, with the message of tenport_set_last_error or of the call that failed in the callback.
pub type tenport_op_callback_t =
    Option<unsafe extern "C" fn(user_data: *mut c_void, op: *mut tenport_op_t) -> tenport_status_t>;

const ALL_POINTS: u32 = 15;

pub(super) const DUMP_POINTS: u32 = TENPORT_HOOK_AFTER_OP | TENPORT_HOOK_BEFORE_PROGRAM | TENPORT_HOOK_AFTER_PROGRAM;

pub(super) fn record(dump: &Dump, op: &Op<Announced>) -> Result<()> {
    feature::FILES.require()?;
    match op.announcement().point {
        TENPORT_HOOK_BEFORE_PROGRAM => dump.run().enter_program(),
        TENPORT_HOOK_AFTER_PROGRAM => dump.run().leave_program(),
        _ => dump.save(op)?,
    }
    Ok(())
}

/// A registry that the process's `TENPORT_DUMP` listens to. One that cannot start stops the program, to say why.
fn new_registry() -> Arc<Registry<Announced>> {
    static DUMP: ForkSafeLazy<Option<Result<Dump>>> = ForkSafeLazy::new(Dump::from_environment);
    let registry = Arc::<Registry<_>>::default();
    if let Some(dump) = &*DUMP {
        registry.subscribe(DUMP_POINTS, |op| record(dump.as_ref().map_err(Error::clone)?, op), drop);
    }
    registry
}

pub(super) unsafe fn write_id(out: *mut u64, id: u64) {
    if !out.is_null() {
        out.write(id);
    }
}

/// A new registry. What is announced on it does not reach the global one. It has no subscribers, unless the
/// environment variable TENPORT_DUMP names a folder: then every registry dumps its ops there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_create(out: *mut *mut tenport_hooks_t) -> tenport_status_t {
    produce_without_casts(out, || Ok(new_registry()))
}

/// The process-wide registry. It is borrowed, and lives as long as the process.
#[unsafe(no_mangle)]
pub extern "C" fn tenport_hooks_global() -> *mut tenport_hooks_t {
    static GLOBAL: ForkSafeLazy<Arc<Registry<Announced>>> = ForkSafeLazy::new(new_registry);
    lend::<tenport_hooks_t>(&GLOBAL).cast_mut()
}

/// Adds a reference, which the caller releases, and returns `hooks`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_retain(hooks: *const tenport_hooks_t) -> *mut tenport_hooks_t {
    retain(hooks)
}

/// Drops a reference. The last one ends every subscription. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_release(hooks: *mut tenport_hooks_t) {
    release(hooks)
}

/// Calls `callback` at each of `points`, after those who subscribed earlier.
///
/// `out_id` may be NULL. It is written before the first call, and an id is never 0. On success the registry
/// owns `user_data`: `destructor` runs once the subscription has ended and its last call has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_subscribe(
    hooks: *mut tenport_hooks_t,
    points: tenport_hook_point_t,
    callback: tenport_op_callback_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
    out_id: *mut u64,
) -> tenport_status_t {
    guard_without_casts(|| {
        write_id(out_id, 0);
        let hooks = object(hooks, "hooks")?;
        let known = (1..=ALL_POINTS).contains(&points);
        ensure!(known, InvalidArgument, "points is {points}; it must be an OR of TENPORT_HOOK_* values");
        let callback = callback.ok_or_else(|| error!(InvalidArgument, "callback is NULL"))?;
        let user_data = UserData::new(user_data, destructor);
        let call = move |op: &Op<_>| call_back(|| callback(user_data.pointer(), ptr::from_ref(op).cast_mut().cast()));
        hooks.subscribe(points, call, |id| write_id(out_id, id));
        Ok(())
    })
}

/// Ends a subscription, from any thread and also from inside a callback. It never waits: announcements under
/// way on other threads may still be in the callback, and the destructor runs when they have finished.
///
/// Errors: TENPORT_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_unsubscribe(hooks: *mut tenport_hooks_t, id: u64) -> tenport_status_t {
    guard_without_casts(|| object(hooks, "hooks")?.unsubscribe(id))
}

/// Whether anyone has subscribed to one of `points`. It is one atomic load, so ask before preparing an announcement.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_is_listening(
    hooks: *const tenport_hooks_t,
    points: tenport_hook_point_t,
) -> bool {
    get(hooks, |hooks| hooks.is_listening(points))
}

/// Calls the subscribers of one point, in order, on this thread. Nothing is kept, no description is copied and,
/// unless a callback asks for data, nothing is allocated. A NULL `provider` makes every operand unavailable.
///
/// Errors: the status of a callback that stops the program. The runtime should end the run with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_hooks_announce(
    hooks: *mut tenport_hooks_t,
    point: tenport_hook_point_t,
    info: *const tenport_op_info_t,
    provider: *const tenport_operand_provider_t,
) -> tenport_status_t {
    guard_without_casts(|| {
        let single = point.is_power_of_two() && point <= ALL_POINTS;
        ensure!(single, InvalidArgument, "point is {point}; it must be one TENPORT_HOOK_* value");
        object(hooks, "hooks")?.announce(point, Announced::new(point, info, provider)?)
    })
}
