//! The transfers that have been started on a device, for those that are to come after them.

use crate::event::{Event, lock};
use crate::process::PerProcess;
use crate::tensor::Device;
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};

/// Their ready events. Finished ones are dropped lazily.
#[derive(Default)]
pub struct InFlight(Mutex<Vec<Arc<Event>>>);

impl InFlight {
    /// Contexts and other libraries share CUDA's devices, so each has one list in the process.
    pub fn of_cuda(device: Device) -> Arc<Self> {
        static BY_ID: PerProcess<Mutex<BTreeMap<i32, Arc<InFlight>>>> = PerProcess::new();
        lock(BY_ID.get()).entry(device.id).or_default().clone()
    }

    /// Records a transfer. With `take_earlier`, it stands for those before it, which are returned.
    pub fn track(&self, ready: &Arc<Event>, take_earlier: bool) -> Vec<Arc<Event>> {
        let mut in_flight = lock(&self.0);
        let earlier = if take_earlier { mem::take(&mut *in_flight) } else { Vec::new() };
        if in_flight.len() == in_flight.capacity() {
            in_flight.retain(|event| !event.is_complete());
            let pending = in_flight.len();
            in_flight.reserve(pending);
        }
        in_flight.push(ready.clone());
        earlier
    }
}
