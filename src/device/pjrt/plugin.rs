//! A plugin's function table: loading it, calling it, and turning its errors and events into the library's.

use super::abi::{self, Call, Opaque};
use crate::device::backend::Pointer;
use crate::error::{Result, ensure, error};
use crate::event::{Event, lock};
use crate::process::{Origin, PerProcess};
use crate::{os, panics};
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, Mutex};

/// `call!(plugin, Buffer_Device_Args { buffer })` gives the arguments back, with their outputs filled.
macro_rules! call {
    ($plugin:expr, $args:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $plugin.call($crate::device::pjrt::abi::$args { $($field $(: $value)?,)* ..Default::default() })
    };
}
pub(super) use call;

type Function = unsafe extern "C" fn(*mut c_void) -> Opaque;

/// What no transfer can do without. Any other function is missed only by the call that needs it.
const REQUIRED: [(&str, usize); 9] = {
    const fn entry<A: Call>() -> (&'static str, usize) {
        (A::NAME, A::SLOT)
    }
    [
        entry::<abi::Error_Destroy_Args>(),
        entry::<abi::Error_Message_Args>(),
        entry::<abi::Event_Destroy_Args>(),
        entry::<abi::Event_OnReady_Args>(),
        entry::<abi::Client_AddressableDevices_Args>(),
        entry::<abi::Client_BufferFromHostBuffer_Args>(),
        entry::<abi::Buffer_Destroy_Args>(),
        entry::<abi::Buffer_ToHostBuffer_Args>(),
        entry::<abi::Buffer_ReadyEvent_Args>(),
    ]
};

/// A checked `PJRT_Api`. Every unsafe method trusts that the objects it is given are this plugin's.
#[derive(Clone, Copy)]
pub struct Plugin(Pointer);

impl Plugin {
    /// # Safety
    /// `api` is NULL or points at a `PJRT_Api` of any version, which outlives the result.
    pub unsafe fn new(api: *const c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        let table = unsafe { api.cast::<abi::Api>().as_ref() }
            .ok_or_else(|| error!(InvalidArgument, "the PJRT api is NULL"))?;
        let abi::Api_Version { major_version: major, minor_version: minor, .. } = table.pjrt_api_version;
        let known = abi::MAJOR_VERSION;
        ensure!(
            major == known,
            Unsupported,
            "the plugin has PJRT API version {major}.{minor}; Tenport needs {known}.x"
        );
        let plugin = Self(Pointer::new(api));
        if let Some((name, _)) = REQUIRED.iter().find(|(_, slot)| plugin.function(*slot).is_none()) {
            return Err(error!(Unsupported, "the plugin has PJRT API version {major}.{minor}, and lacks {name}"));
        }
        Ok(plugin)
    }

    /// Loads and initialises a plugin. It stays loaded, since its threads may outlive its clients.
    ///
    /// # Safety
    /// Loading runs the file's code.
    pub unsafe fn load(path: &CStr) -> Result<Self> {
        let file = os::path_of(path)?;
        ensure!(!path.is_empty(), InvalidArgument, "path is empty");
        // SAFETY: the caller trusts the file, and PJRT fixes the type of its entry point.
        let plugin = unsafe {
            let entry = os::process::load_symbol(path, c"GetPjrtApi").map_err(|reason| match file.exists() {
                true => error!(BadFile, "{file:?} cannot be loaded as a shared library: {reason}"),
                false => error!(NotFound, "there is no PJRT plugin at {file:?}: {reason}"),
            })?;
            let entry =
                entry.ok_or_else(|| error!(BadFile, "{file:?} is not a PJRT plugin: it does not export GetPjrtApi"))?;
            let entry = std::mem::transmute::<*mut c_void, unsafe extern "C" fn() -> *const c_void>(entry);
            Self::new(entry()).map_err(|error| error.context(file.display()))?
        };

        static INITIALISED: PerProcess<Mutex<Vec<Pointer>>> = PerProcess::new();
        let mut initialised = lock(INITIALISED.get());
        if plugin.has::<abi::Plugin_Initialize_Args>() && !initialised.contains(&plugin.0) {
            // SAFETY: it takes no objects.
            unsafe { call!(plugin, Plugin_Initialize_Args {}) }?;
            initialised.push(plugin.0);
        }
        Ok(plugin)
    }

    pub fn api(self) -> Pointer {
        self.0
    }

    fn function(self, slot: usize) -> Option<Function> {
        let (table, offset) = (self.0.get::<abi::Api>(), size_of::<abi::Api>() + slot * size_of::<Function>());
        // SAFETY: the table is alive, and is read no further than its own size.
        unsafe { (offset < (*table).struct_size).then(|| table.byte_add(offset).cast::<Option<Function>>().read())? }
    }

    pub(super) fn has<A: Call>(self) -> bool {
        self.function(A::SLOT).is_some()
    }

    pub(super) unsafe fn call<A: Call>(self, mut args: A) -> Result<A> {
        let function = self.function(A::SLOT).ok_or_else(|| error!(Unsupported, "the plugin lacks {}", A::NAME))?;
        // SAFETY: the slot's function takes these arguments, and its error is ours.
        let outcome = unsafe { self.outcome(panics::foreign(|| function((&raw mut args).cast()))) };
        outcome.map(|()| args).map_err(|error| error.context(A::NAME))
    }

    /// Calls one of the two functions that return nothing.
    unsafe fn tell<A: Call>(self, args: &mut A) {
        if let Some(function) = self.function(A::SLOT) {
            // SAFETY: that is the type of both.
            unsafe { std::mem::transmute::<Function, unsafe extern "C" fn(*mut A)>(function)(args) };
        }
    }

    /// Consumes a `PJRT_Error`, which is NULL for success.
    unsafe fn outcome(self, error: Opaque) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        let mut said = abi::Error_Message_Args { error, ..Default::default() };
        let mut coded = abi::Error_GetCode_Args { error, ..Default::default() };
        // SAFETY: the message is copied before its error is destroyed, and each error is destroyed once.
        let message = unsafe {
            self.tell(&mut said);
            let message = string(said.message, said.message_size);
            let failure =
                self.function(abi::Error_GetCode_Args::SLOT).map(|function| function((&raw mut coded).cast()));
            for error in [Some(error), failure].into_iter().flatten().filter(|error| !error.is_null()) {
                self.tell(&mut abi::Error_Destroy_Args { error, ..Default::default() });
            }
            message
        };
        Err(match coded.code {
            abi::INVALID_ARGUMENT => error!(InvalidArgument, "{message}"),
            abi::RESOURCE_EXHAUSTED => error!(OutOfMemory, "{message}"),
            abi::UNIMPLEMENTED => error!(Unsupported, "{message}"),
            _ => error!(Device, "{message}"),
        })
    }

    /// Consumes a `PJRT_Event`, which may be NULL.
    pub(super) unsafe fn discard(self, event: Opaque) {
        if !event.is_null() {
            // SAFETY: the event is ours.
            _ = unsafe { call!(self, Event_Destroy_Args { event }) };
        }
    }

    /// Consumes a `PJRT_Event`, and calls `next` with its outcome, now or on a thread of the plugin's.
    pub(super) unsafe fn when<F: FnOnce(Result<()>) + Send + 'static>(self, event: Opaque, next: F) {
        unsafe extern "C" fn on_ready<F: FnOnce(Result<()>)>(error: Opaque, state: *mut c_void) {
            // SAFETY: the plugin calls this once, with the state that it was given and an error that is ours.
            unsafe {
                let (plugin, event, next) = *Box::from_raw(state.cast::<(Plugin, Opaque, F)>());
                let outcome = plugin.outcome(error);
                plugin.discard(event);
                next(outcome);
            }
        }
        if event.is_null() {
            return next(Ok(()));
        }
        let state = Box::into_raw(Box::new((self, event, next)));
        // SAFETY: the event is ours, and so is the state again if the plugin refuses the callback.
        unsafe {
            if call!(self, Event_OnReady_Args { event, callback: Some(on_ready::<F>), user_arg: state.cast() }).is_err()
            {
                // The work is under way and uses its memory, so the only safe way on is to wait for it.
                let outcome = call!(self, Event_Await_Args { event }).map(drop);
                self.discard(event);
                Box::from_raw(state).2(outcome);
            }
        }
    }

    /// Consumes a `PJRT_Event`, and gives `done` its outcome.
    pub(super) unsafe fn forward(self, event: Opaque, done: &Arc<Event>) {
        let done = done.clone();
        // SAFETY: the same promise.
        unsafe { self.when(event, move |outcome| _ = done.complete(outcome)) }
    }
}

/// Runs `release` when the result is dropped, but not in a forked child, which lacks the plugin's threads.
pub(super) fn on_drop(release: impl Fn() + Send + Sync + 'static) -> impl Send + Sync {
    struct Guard<F: Fn()>(F, Origin);
    impl<F: Fn()> Drop for Guard<F> {
        fn drop(&mut self) {
            if !self.1.is_inherited() {
                self.0()
            }
        }
    }
    Guard(release, Origin::here())
}

/// An array of the plugin's, which may be NULL when it is empty.
pub(super) unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the plugin gave the two together.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

pub(super) unsafe fn string(start: *const c_char, size: usize) -> String {
    // SAFETY: as above.
    String::from_utf8_lossy(unsafe { items(start.cast(), size) }).into_owned()
}
