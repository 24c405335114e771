//! A backend, its layout policy, and the work in flight on its devices.

use super::backend::{Backend, DeviceInfo};
use super::format::{Format, Stored};
use super::in_flight::InFlight;
use crate::convert::{self, Options};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::event::{self, lock};
use crate::layout::{Desc, Element};
use crate::process::Origin;
use crate::tensor::Device;
use crate::threads::Queue;
use std::ffi::CStr;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

/// Picks how a device stores a tensor of this name and logical description. `None` keeps it as it is.
pub type LayoutPolicy = dyn Fn(&CStr, &Desc, Device) -> Result<Option<Format>> + Send + Sync;

pub struct Context {
    backend: ManuallyDrop<Box<dyn Backend>>,
    policy: Mutex<Option<Arc<LayoutPolicy>>>,
    /// For each device.
    pub(super) in_flight: Vec<Arc<InFlight>>,
    /// Large conversions and copies run here, so that they hold up neither the caller nor a backend's thread.
    pub(super) staging: Queue,
    refused_a_part: AtomicBool,
    pub(super) origin: Origin,
}

impl Context {
    pub fn new(backend: impl Backend) -> Arc<Self> {
        let is_cuda = backend.in_place().is_some();
        let in_flight = |info: &DeviceInfo| if is_cuda { InFlight::of_cuda(info.device) } else { Arc::default() };
        Arc::new(Self {
            in_flight: backend.devices().iter().map(in_flight).collect(),
            backend: ManuallyDrop::new(Box::new(backend)),
            policy: Mutex::default(),
            staging: Queue::default(),
            refused_a_part: AtomicBool::new(false),
            origin: Origin::here(),
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &**self.backend
    }

    pub fn check_process(&self) -> Result<()> {
        let usable = !self.origin.is_inherited();
        ensure!(usable, Unsupported, "the context was made before fork(), and its threads stayed in the parent");
        Ok(())
    }

    /// `policy` is called only on success.
    pub fn set_policy(&self, policy: impl FnOnce() -> Option<Arc<LayoutPolicy>>) -> Result<()> {
        self.check_process()?;
        let policy = policy();
        let previous = mem::replace(&mut *lock(&self.policy), policy);
        drop(previous); // Its destructor must not run under the lock.
        Ok(())
    }

    /// The place of a device in the backend's list.
    pub(super) fn index_of(&self, id: i32) -> Result<usize> {
        self.check_process()?;
        let devices = self.backend.devices();
        if devices.get(id as usize).is_some_and(|info| info.device.id == id) {
            return Ok(id as usize);
        }
        devices.iter().position(|info| info.device.id == id).ok_or_else(|| {
            let ids: Vec<_> = devices.iter().take(32).map(|info| info.device.id).collect();
            error!(NotFound, "there is no device {id}; the context has {}, starting with {ids:?}", devices.len())
        })
    }

    pub(super) fn device(&self, index: usize) -> Device {
        self.backend.devices()[index].device
    }

    /// What the layout policy asks for.
    pub(super) fn choose(&self, name: &CStr, logical: &Desc, device: Device) -> Result<Option<Format>> {
        let policy = lock(&self.policy).clone();
        policy.map_or(Ok(None), |policy| policy(name, logical, device))
    }

    /// How a device stores a tensor, and the options that convert to that.
    pub(super) fn storage_for(&self, logical: &Desc, format: Option<Format>) -> Result<(Stored, Options)> {
        let Some(format) = format else { return Ok((self.repacked(logical, false)?.into(), Options::default())) };
        let desc = convert::describe(logical, &format.options)?;
        check_restorable(&desc, logical.dtype())?;
        let mut stored =
            Stored { desc: self.repacked(&desc, false)?, device_layout: format.device_layout(desc.rank()) };
        if stored.device_layout.is_some() && !self.backend.lays_out(&stored)? {
            stored.device_layout = None;
        }
        let pads = stored.has_device_tiles() && format.options.pad_value.to_bits() != 0;
        ensure!(!pads, Unsupported, "pad_value is set, but the plugin pads its own tiles");
        Ok((stored, format.options))
    }

    /// A description without gaps as the backend keeps it on a device, or as it reads and writes it on the host.
    pub(super) fn repacked(&self, desc: &Desc, on_host: bool) -> Result<Desc> {
        match desc.strides().filter(|_| self.backend.packs(desc)) {
            Some(strides) => Desc::strided(Element::new(desc.dtype(), on_host), desc.shape(), strides),
            None => Ok(desc.clone()),
        }
    }

    pub(super) fn reads_parts(&self, desc: &Desc) -> bool {
        !self.refused_a_part.load(Relaxed) && self.backend.reads_parts(desc)
    }

    pub(super) fn stop_reading_parts(&self) {
        self.refused_a_part.store(true, Relaxed);
    }
}

pub(super) fn check_restorable(stored: &Desc, logical: DType) -> Result<()> {
    convert::describe(stored, &Options { dtype: Some(logical.decoded()), ..Options::default() }).map(drop)
}

impl Drop for Context {
    fn drop(&mut self) {
        // A backend may join its threads. A forked child has none of them.
        if self.origin.is_inherited() {
            return mem::forget(mem::take(&mut self.in_flight));
        }
        // SAFETY: the field is not used again.
        let backend = ManuallyDrop::new(unsafe { ManuallyDrop::take(&mut self.backend) });
        let destroy = move || drop(ManuallyDrop::into_inner(backend));
        if event::joining_may_hang() { drop(thread::Builder::new().spawn(destroy)) } else { destroy() }
    }
}
