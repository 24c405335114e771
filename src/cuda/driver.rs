//! Opens the driver, and calls it in a device's primary context.

use super::abi::*;
use crate::error::{Error, Result, ensure, error};
use crate::os;
use crate::process::Origin;
use crate::tensor::Device;
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

const LIBRARY: &CStr = if cfg!(windows) { c"nvcuda.dll" } else { c"libcuda.so.1" };

struct Driver {
    functions: Functions,
    /// Each device's primary context, from its first use on. Releasing one could destroy it under its other users.
    contexts: Vec<AtomicPtr<std::ffi::c_void>>,
    origin: Origin,
}

/// Threads race to open it, so that a forked child never waits for one that is gone. A failure is not remembered.
static DRIVER: OnceBox<Driver> = OnceBox::new();

/// False where no CUDA memory can be real, because there is no driver or no device.
pub fn has_driver() -> bool {
    !matches!(Driver::opened(), Err(Error::Unsupported(_)))
}

impl Driver {
    fn opened() -> Result<&'static Self> {
        DRIVER.get_or_try_init(|| Self::open().map(Box::new))
    }

    fn get() -> Result<&'static Self> {
        let driver = Self::opened()?;
        let is_usable = !driver.origin.is_inherited();
        ensure!(is_usable, Unsupported, "CUDA was started before fork(), and does not work in the child");
        Ok(driver)
    }

    fn open() -> Result<Self> {
        // SAFETY: the library of that name is NVIDIA's driver, and the calls follow `cuda.h`.
        unsafe {
            let functions = Functions::find(|name| match os::process::load_symbol(LIBRARY, name) {
                Ok(Some(function)) => Ok(function),
                Ok(None) => Err(error!(Unsupported, "the CUDA driver is too old: it lacks {name:?}")),
                Err(reason) => Err(error!(Unsupported, "there is no CUDA driver: {reason}")),
            })?;
            let mut count = 0;
            functions.check("cuInit", (functions.cuInit)(0))?;
            functions.check("cuDeviceGetCount", (functions.cuDeviceGetCount)(&mut count))?;
            Ok(Self { functions, contexts: (0..count).map(|_| AtomicPtr::default()).collect(), origin: Origin::here() })
        }
    }

    fn device(&self, id: i32) -> Result<CUdevice> {
        let (mut device, functions) = (0, &self.functions);
        // SAFETY: the call follows `cuda.h`.
        functions.check("cuDeviceGet", unsafe { (functions.cuDeviceGet)(&mut device, id) }).map(|()| device)
    }
}

impl Functions {
    fn check(&self, function: &str, result: CUresult) -> Result<()> {
        if result == CUDA_SUCCESS {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: the driver's names are static C strings.
        let message = match unsafe { (self.cuGetErrorName)(result, &mut name) } {
            // SAFETY: as above.
            CUDA_SUCCESS => format!("{function} failed with {}", unsafe { CStr::from_ptr(name) }.to_string_lossy()),
            _ => format!("{function} failed with CUDA error {result}"),
        };
        Err(match result {
            CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory(message),
            CUDA_ERROR_NO_DEVICE | CUDA_ERROR_STUB_LIBRARY => Error::Unsupported(message),
            _ => Error::Device(message),
        })
    }
}

/// A device with its primary context, which is the one that CUDA's runtime API uses too.
#[derive(Clone, Copy)]
pub struct Gpu {
    driver: &'static Driver,
    id: usize,
}

impl Gpu {
    pub fn of(device: Device) -> Result<Self> {
        let driver = Driver::get().map_err(|error| error.context(format_args!("cannot use {device}")))?;
        let (functions, count) = (&driver.functions, driver.contexts.len());
        let slot = driver.contexts.get(device.id as usize);
        let slot = slot.ok_or_else(|| error!(NotFound, "there is no {device}; the driver has {count} devices"))?;
        if slot.load(Ordering::Acquire).is_null() {
            let (mut context, device) = (ptr::null_mut(), driver.device(device.id)?);
            // SAFETY: the call follows `cuda.h`. Threads that race here get the same context.
            let result = unsafe { (functions.cuDevicePrimaryCtxRetain)(&mut context, device) };
            functions.check("cuDevicePrimaryCtxRetain", result)?;
            slot.store(context, Ordering::Release);
        }
        Ok(Self { driver, id: device.id as usize })
    }

    /// Of every device, without making their contexts.
    pub fn names() -> Result<Vec<String>> {
        let driver = Driver::get()?;
        let name = |id| {
            let (mut name, functions) = ([0 as c_char; 256], &driver.functions);
            // SAFETY: the driver writes no more than it is told, so the last byte stays NUL.
            unsafe {
                functions.check(
                    "cuDeviceGetName",
                    (functions.cuDeviceGetName)(name.as_mut_ptr(), 255, driver.device(id)?),
                )?;
                Ok(CStr::from_ptr(name.as_ptr()).to_string_lossy().into())
            }
        };
        (0..driver.contexts.len() as i32).map(name).collect()
    }

    pub(super) fn context(self) -> CUcontext {
        self.driver.contexts[self.id].load(Ordering::Acquire)
    }

    /// Makes one call in this device's context, and gives the thread its own back.
    pub(super) fn call(self, name: &str, call: impl FnOnce(&Functions) -> CUresult) -> Result<()> {
        let functions = &Driver::get()?.functions;
        // SAFETY: the context is retained for good.
        functions.check("cuCtxPushCurrent", unsafe { (functions.cuCtxPushCurrent_v2)(self.context()) })?;
        // Or else allocating, freeing and waiting would spoil a graph that any thread is capturing.
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the calls follow `cuda.h`, and the last two undo the push and the first exchange.
        let (result, popped) = unsafe {
            (functions.cuThreadExchangeStreamCaptureMode)(&mut mode);
            let result = call(functions);
            (functions.cuThreadExchangeStreamCaptureMode)(&mut mode);
            (result, (functions.cuCtxPopCurrent_v2)(&mut ptr::null_mut()))
        };
        functions.check(name.trim_end_matches("_v2"), result).and(functions.check("cuCtxPopCurrent", popped))
    }
}

/// `call!(gpu, cuEventRecord(event, stream))`, which is unsafe.
macro_rules! call {
    ($gpu:expr, $function:ident($($argument:expr),*)) => {
        $gpu.call(stringify!($function), |functions| (functions.$function)($($argument),*))
    };
}

pub(super) use call;
