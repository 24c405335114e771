use crate::call::{Output, c_string, hand_over};
use crate::{Error, Result, Tensor};
use std::ffi::{c_char, c_void};
use std::time::Duration;
use tenport_sys::*;

handle! {
    /// Work that completes once, with success or an error.
    Event, tenport_event_t, tenport_event_retain, tenport_event_release
}

impl Event {
    /// One for the caller to complete.
    pub fn new() -> Result<Self> {
        make!(tenport_event_create())
    }

    methods! {
        pub fn is_complete() -> bool = get tenport_event_is_complete();
        /// Gives the event's own result, or fails with `TENPORT_TIMED_OUT`.
        pub fn wait(timeout: Duration) -> Result<()> =
            call tenport_event_wait(timeout.as_nanos().try_into().unwrap_or(TENPORT_WAIT_FOREVER));
    }

    /// Callbacks and waiting transfers run in this call.
    pub fn complete(&self, result: Result<()>) -> Result<()> {
        let Error { status, message, .. } = result.err().unwrap_or(Error::new(TENPORT_OK, ""));
        call!(tenport_event_complete(self, status, &c_string(message)?))
    }

    /// Calls `callback` once: on the thread that completes the event, or at once.
    pub fn add_callback<F: Fn(Result<()>) + Send + 'static>(&self, callback: F) -> Result<()> {
        unsafe extern "C" fn run<F: Fn(Result<()>)>(callback: *mut c_void, status: i32, message: *const c_char) {
            // SAFETY: the library passes on what it was handed, and lends a C string.
            let (callback, message) = unsafe { (&*callback.cast::<F>(), String::from_c(message)) };
            callback(if status == TENPORT_OK { Ok(()) } else { Err(Error::new(status, message)) });
        }
        hand_over(callback, |data, destructor| {
            call!(tenport_event_add_callback(self, Some(run::<F> as _), data, destructor))
        })
    }
}

impl Tensor {
    methods! {
        /// The event of the transfer that fills the tensor.
        pub fn ready() -> Event = get tenport_tensor_ready();
    }

    /// `ready().is_complete()`, without taking a reference.
    #[inline]
    pub fn is_ready(&self) -> bool {
        get!(tenport_event_is_complete(tenport_tensor_ready(self.as_ptr())))
    }
}
