//! Holding a plugin's buffers: knowing when they are ready, and letting them go without waiting.

use super::abi::Opaque;
use super::client::Client;
use super::plugin::{Plugin, call, on_drop};
use crate::device::backend::{DeviceBuffer, Pointer};
use crate::event::{self, Event, lock};
use crate::process::PerProcess;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

/// Some plugins give a buffer's ready event only once, so all who hold the buffer share it.
pub struct Readiness {
    buffer: Pointer,
    pub event: Arc<Event>,
}

static ASKED: PerProcess<Mutex<HashMap<Pointer, Weak<Readiness>>>> = PerProcess::new();

impl Readiness {
    /// # Safety
    /// The buffer is the plugin's, and outlives the result.
    pub unsafe fn of(plugin: Plugin, buffer: Pointer, is_new: bool) -> Arc<Self> {
        let mut asked = lock(ASKED.get());
        if let Some(known) = asked.get(&buffer).filter(|_| !is_new).and_then(Weak::upgrade) {
            return known;
        }
        let readiness = Arc::new(Self { buffer, event: Event::new() });
        asked.insert(buffer, Arc::downgrade(&readiness));
        drop(asked);
        // SAFETY: the caller's promise.
        unsafe {
            match call!(plugin, Buffer_ReadyEvent_Args { buffer: buffer.get() }) {
                Ok(made) => plugin.forward(made.event, &readiness.event),
                Err(error) => _ = readiness.event.complete(Err(error)),
            }
        }
        readiness
    }
}

impl Drop for Readiness {
    fn drop(&mut self) {
        let mut asked = lock(ASKED.get());
        if asked.get(&self.buffer).is_some_and(|entry| entry.strong_count() == 0) {
            asked.remove(&self.buffer);
        }
    }
}

/// Destroying a buffer may join a thread of the plugin's.
struct Held {
    owner: Option<Box<dyn Send + Sync>>,
    client: Arc<Client>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if event::joining_may_hang() {
            let both = (self.owner.take(), self.client.clone());
            self.client.disposal.push(|| drop(both));
        }
    }
}

/// A buffer that lives as long as `owner`.
pub fn hold(
    client: &Arc<Client>,
    buffer: Pointer,
    owner: Box<dyn Send + Sync>,
    ready: Option<Arc<Readiness>>,
) -> DeviceBuffer {
    DeviceBuffer::new(buffer, (ready, Held { owner: Some(owner), client: client.clone() }))
}

/// The owner of a buffer that the library made.
///
/// # Safety
/// The buffer is the plugin's, and nobody else destroys it.
pub unsafe fn destroyer(plugin: Plugin, buffer: Opaque) -> Box<dyn Send + Sync> {
    let buffer = Pointer::new(buffer);
    // SAFETY: the caller's promise.
    Box::new(on_drop(move || _ = unsafe { call!(plugin, Buffer_Destroy_Args { buffer: buffer.get() }) }))
}
