//! Making or borrowing a client, and listing its devices.

use super::abi::{self, Opaque};
use super::plugin::{Plugin, call, items, on_drop, string};
use crate::device::backend::{DeviceInfo, Pointer};
use crate::error::{Result, ensure, error};
use crate::tensor::Device;
use crate::threads::Queue;
use std::collections::HashSet;
use std::ffi::{CStr, c_void};

pub enum OptionValue<'a> {
    String(&'a CStr),
    Int64(i64),
    Int64List(&'a [i64]),
    Float(f32),
    Bool(bool),
}

fn named_value(name: &CStr, value: &OptionValue) -> abi::NamedValue {
    // Every member of a C union starts at its first byte.
    let starting_with =
        |bytes: &[u8]| i64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
    let address = |pointer: *const c_void| starting_with(&pointer.expose_provenance().to_ne_bytes());
    let (r#type, int64_value, value_size) = match *value {
        OptionValue::String(text) => (abi::VALUE_STRING, address(text.as_ptr().cast()), text.count_bytes()),
        OptionValue::Int64(number) => (abi::VALUE_INT64, number, 1),
        OptionValue::Int64List(list) => (abi::VALUE_INT64_LIST, address(list.as_ptr().cast()), list.len()),
        OptionValue::Float(number) => (abi::VALUE_FLOAT, starting_with(&number.to_ne_bytes()), 1),
        OptionValue::Bool(flag) => (abi::VALUE_BOOL, starting_with(&[flag.into()]), 1),
    };
    abi::NamedValue {
        name: name.as_ptr(),
        name_size: name.count_bytes(),
        r#type,
        int64_value,
        value_size,
        ..Default::default()
    }
}

pub struct Client {
    pub plugin: Plugin,
    pub handle: Pointer,
    pub(super) devices: Vec<DeviceInfo>,
    /// The `PJRT_Device` of each.
    device_handles: Vec<Pointer>,
    /// Buffers are destroyed here when the thread that lets them go must not do it.
    pub(super) disposal: Queue,
    _owner: Box<dyn Send + Sync>,
}

impl Client {
    /// A client of its own.
    pub fn create(plugin: Plugin, options: &[(&CStr, OptionValue)]) -> Result<Self> {
        let options: Vec<_> = options.iter().map(|(name, value)| named_value(name, value)).collect();
        // SAFETY: the options outlive the call, and the client is destroyed once, after its buffers.
        unsafe {
            let made =
                call!(plugin, Client_Create_Args { create_options: options.as_ptr(), num_options: options.len() })?;
            let client = Pointer::new(made.client);
            let owner = on_drop(move || _ = call!(plugin, Client_Destroy_Args { client: client.get() }));
            Self::borrow(plugin, client, || owner)
        }
    }

    /// `owner` is called only on success.
    ///
    /// # Safety
    /// `client` is the plugin's, and lives as long as the owner.
    pub unsafe fn borrow<T: Send + Sync + 'static>(
        plugin: Plugin,
        client: Pointer,
        owner: impl FnOnce() -> T,
    ) -> Result<Self> {
        ensure!(client != Pointer::NULL, InvalidArgument, "client is NULL");
        // SAFETY: the caller's promise, and what a client tells lives as long as it does.
        let (platform, handles) = unsafe {
            let platform = call!(plugin, Client_PlatformName_Args { client: client.get() });
            let listed = call!(plugin, Client_AddressableDevices_Args { client: client.get() })?;
            (
                platform.map(|platform| string(platform.platform_name, platform.platform_name_size)),
                items(listed.addressable_devices, listed.num_addressable_devices),
            )
        };
        ensure!(!handles.is_empty(), NotFound, "the PJRT client has no device that this process can address");
        let mut kind = match platform.unwrap_or_default().to_lowercase().as_str() {
            "cpu" | "host" => Device::CPU.kind,
            "cuda" => Device::CUDA_KIND,
            "rocm" => Device::ROCM_KIND,
            _ => Device::OPAQUE_KIND,
        };
        // SAFETY: they are the client's devices.
        let (mut ids, names): (Vec<_>, Vec<_>) =
            handles.iter().map(|&device| unsafe { identify(plugin, device) }).unzip();

        // DLPack names a device by its hardware id. A plugin need not have distinct ones.
        if ids.iter().filter(|&&id| id >= 0).collect::<HashSet<_>>().len() < ids.len() {
            kind = if kind == Device::CPU.kind { kind } else { Device::OPAQUE_KIND };
            ids = (0..ids.len() as i32).collect();
        }
        let devices = ids.into_iter().zip(names).map(|(id, name)| DeviceInfo::new(Device { kind, id }, name)).collect();
        let device_handles = handles.iter().map(|&device| Pointer::new(device)).collect();
        Ok(Self {
            plugin,
            handle: client,
            devices,
            device_handles,
            disposal: Queue::default(),
            _owner: Box::new(owner()),
        })
    }

    /// Whether its memory means nothing to other libraries.
    pub(super) fn is_opaque(&self) -> bool {
        self.devices[0].device.kind == Device::OPAQUE_KIND
    }

    pub(super) fn handle_of(&self, device: Device) -> Result<Opaque> {
        let index = self.devices.iter().position(|info| info.device == device);
        index.map(|index| self.device_handles[index].get()).ok_or_else(|| {
            let (count, first) = (self.devices.len(), self.devices[0].device);
            error!(NotFound, "the PJRT client has no {device}; it has {count} devices, starting with {first}")
        })
    }

    pub(super) fn device_of(&self, handle: Opaque) -> Result<Device> {
        let index = self.device_handles.iter().position(|&known| known == Pointer::new(handle));
        let foreign = || error!(InvalidArgument, "the buffer is on a device of another PJRT client");
        Ok(self.devices[index.ok_or_else(foreign)?].device)
    }
}

/// A device's hardware id, or -1, and its name if it has one.
///
/// # Safety
/// The device is the plugin's.
unsafe fn identify(plugin: Plugin, device: Opaque) -> (i32, Option<String>) {
    // SAFETY: the caller's promise.
    unsafe {
        let id = call!(plugin, Device_LocalHardwareId_Args { device }).map_or(-1, |args| args.local_hardware_id);
        let name = call!(plugin, Device_GetDescription_Args { device }).and_then(|found| {
            call!(plugin, DeviceDescription_ToString_Args { device_description: found.device_description })
        });
        (id, name.ok().map(|name| string(name.to_string, name.to_string_size)))
    }
}
