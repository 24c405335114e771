use super::boundary::{
    Handle, c_string, get, guard_without_casts, lend, object, produce_without_casts, release, retain,
};
use super::status::{TENPORT_OK, message_of, outcome_of, status_of, tenport_destructor_t, tenport_status_t};
use super::tensor::tenport_tensor_t;
use crate::error::{Error, ensure, error};
use crate::event::{self, Event};
use crate::panics;
use crate::tensor::UserData;
use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::time::Duration;

/// Work that completes once, with a status and a message.
pub struct tenport_event_t;

impl Handle for tenport_event_t {
    type Ref = Arc<Event>;
}

/// A timeout that never ends.
pub const TENPORT_WAIT_FOREVER: i64 = -1;

/// A completion callback. `message` is "" for TENPORT_OK, and is borrowed until the callback returns.
///
/// It may start transfers and release anything. A call in it that would have to wait, such as reading a
/// device tensor, gives TENPORT_WOULD_BLOCK. It holds up its thread's other completions, so keep it short.
pub type tenport_event_callback_t =
    Option<unsafe extern "C" fn(user_data: *mut c_void, status: tenport_status_t, message: *const c_char)>;

pub(super) fn timeout(nanoseconds: i64) -> Option<Duration> {
    nanoseconds.try_into().ok().map(Duration::from_nanos)
}

/// A pending event for the caller to complete. If its last reference is released first, it completes with
/// TENPORT_ABORTED; transfers that wait for it hold no reference.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_create(out: *mut *mut tenport_event_t) -> tenport_status_t {
    produce_without_casts(out, || Ok(Event::manual()))
}

/// Adds a reference, which the caller releases, and returns `event`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_retain(event: *const tenport_event_t) -> *mut tenport_event_t {
    retain(event)
}

/// Drops a reference. NULL is fine. A transfer goes on without it, and its callbacks still fire.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_release(event: *mut tenport_event_t) {
    release(event)
}

/// Completes an event from tenport_event_create or from a tenport_transfer_t. `message` is copied, and may be
/// NULL. An unknown status counts as TENPORT_DEVICE_ERROR.
///
/// Callbacks and waiting transfers run in this call, so hold no lock that they might need. Completing an
/// event twice, or one that the library completes, is an invalid argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_complete(
    event: *mut tenport_event_t,
    status: tenport_status_t,
    message: *const c_char,
) -> tenport_status_t {
    guard_without_casts(|| {
        // A callback may release the caller's reference.
        let event = Arc::clone(&*object(event, "event")?);
        ensure!(event.is_manual(), InvalidArgument, "the event is the library's to complete");
        let message = c_string(message, "message").unwrap_or(c"failed without a message");
        ensure!(
            event.complete(outcome_of(status, message, Error::Device)),
            InvalidArgument,
            "the event is complete already"
        );
        Ok(())
    })
}

/// Whether the event has completed, with success or not. It never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_is_complete(event: *const tenport_event_t) -> bool {
    get(event, Event::is_complete)
}

/// Waits for the event and gives its status, with its message in tenport_last_error. A negative `timeout_ns`
/// waits forever, and 0 only looks. The event's callbacks may still be running on another thread.
///
/// Errors: the event's own; TENPORT_TIMED_OUT; TENPORT_WOULD_BLOCK (inside a completion callback);
/// TENPORT_ABORTED (in a forked child, for a transfer that was in flight at the fork).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_wait(event: *const tenport_event_t, timeout_ns: i64) -> tenport_status_t {
    guard_without_casts(|| object(event, "event")?.wait(timeout(timeout_ns)))
}

/// Calls `callback` exactly once, and then `destructor`, on the thread that completes the event, in the order
/// of adding. If the event is complete already, they run in this call.
///
/// Callbacks never nest: one that becomes due inside another runs when that one has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_event_add_callback(
    event: *const tenport_event_t,
    callback: tenport_event_callback_t,
    user_data: *mut c_void,
    destructor: tenport_destructor_t,
) -> tenport_status_t {
    guard_without_casts(|| {
        let event = Arc::clone(&*object(event, "event")?);
        let callback = callback.ok_or_else(|| error!(InvalidArgument, "callback is NULL"))?;
        let (user_data, unfinished) = (UserData::new(user_data, destructor), event::unfinished());
        event.then(move |outcome| {
            let failure = outcome.err().map(|error| (status_of(&error), message_of(&error)));
            let (status, message) = failure.as_ref().map_or((TENPORT_OK, c""), |(status, message)| (*status, message));
            panics::foreign(|| callback(user_data.pointer(), status, message.as_ptr()));
            drop((user_data, unfinished));
        });
        Ok(())
    })
}

/// The event of the transfer that fills the tensor, borrowed from the tensor. For any other tensor it is an
/// event that has succeeded. Reads and exports wait for it by themselves, and fail as it does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_tensor_ready(tensor: *const tenport_tensor_t) -> *const tenport_event_t {
    get(tensor, |tensor| lend(tensor.ready()))
}
