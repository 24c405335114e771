//! A device's streams, and each thread's current ones.

use super::location::Device;
use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;

/// A handle of the device's own API, such as a `cudaStream_t`. Whoever made it keeps it alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(usize);

thread_local! {
    static CURRENT: RefCell<Vec<(Device, Stream)>> = const { RefCell::new(Vec::new()) };
}

impl Stream {
    pub const DEFAULT: Self = Self(0);

    pub fn new(handle: *mut c_void) -> Self {
        Self(handle.expose_provenance())
    }

    pub fn handle(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }

    /// The stream on which memory is ready that this thread hands over now. The host's memory has none.
    #[inline(always)]
    pub fn of_new_tensor(device: Device) -> Self {
        if device.is_host() { Self::DEFAULT } else { Self::current(device) }
    }

    #[inline(never)]
    pub fn current(device: Device) -> Self {
        let find = |streams: &RefCell<Vec<(Device, Self)>>| {
            streams.borrow().iter().find(|entry| entry.0 == device).map(|entry| entry.1)
        };
        CURRENT.try_with(find).ok().flatten().unwrap_or_default()
    }

    /// Returns the one that was current.
    pub fn make_current(self, device: Device) -> Self {
        let previous = Self::current(device);
        let _ = CURRENT.try_with(|streams| {
            let mut streams = streams.borrow_mut();
            streams.retain(|entry| entry.0 != device);
            streams.extend((self != Self::DEFAULT).then_some((device, self)));
        });
        previous
    }
}
