//! The one interface behind the host backend, CUDA, PJRT plugins and C callback tables.

use super::format::Stored;
use crate::error::{Result, ensure, error};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::{Device, Stream};
use std::any::Any;
use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

/// Up to this size, moving memory takes less time than waking another thread.
pub const INLINE_BYTES: usize = 64 << 10;

/// A host address or a backend's handle, on its way to another thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pointer(*mut c_void);

// SAFETY: whoever dereferences it answers for that.
unsafe impl Send for Pointer {}
// SAFETY: as above.
unsafe impl Sync for Pointer {}

impl Pointer {
    pub const NULL: Self = Self(ptr::null_mut());

    pub fn new<T>(pointer: *const T) -> Self {
        Self(pointer.cast_mut().cast())
    }

    pub fn get<T>(self) -> *mut T {
        self.0.cast()
    }
}

/// A backend's handle for one buffer, and what frees the buffer when it is dropped.
pub struct DeviceBuffer {
    pub handle: Pointer,
    _owner: Box<dyn Send + Sync>,
}

impl DeviceBuffer {
    pub fn new(handle: Pointer, owner: impl Send + Sync + 'static) -> Self {
        Self { handle, _owner: Box::new(owner) }
    }
}

pub struct DeviceInfo {
    pub device: Device,
    pub name: CString,
}

impl DeviceInfo {
    /// Without a name, it is called by its numbers.
    pub fn new(device: Device, name: Option<String>) -> Self {
        Self { device, name: CString::new(name.unwrap_or_else(|| device.to_string())).unwrap_or_default() }
    }

    /// Devices of one DLPack type, with ids from 0.
    pub fn numbered(kind: i32, count: usize) -> Result<Vec<Self>> {
        const MAX_DEVICES: usize = 65_536;
        let allowed = (1..=MAX_DEVICES).contains(&count);
        ensure!(allowed, InvalidArgument, "device_count is {count}; it must be 1 to {MAX_DEVICES}");
        (0..count as i32).map(|id| Device::new(kind, id).map(|device| Self::new(device, None))).collect()
    }
}

/// Some of a buffer's bytes. `None` is the whole buffer.
pub type Part = Option<Range<usize>>;

/// One move of a buffer's stored bytes.
pub struct Transfer<'a> {
    /// The whole buffer.
    pub stored: &'a Stored,
    /// The device that is written, or for a download the one that is read.
    pub device: Device,
    pub name: &'a CStr,
    pub stream: i32,
    pub after_queued_work: bool,
    /// The backend completes it, on any thread, unless its call fails.
    pub done: &'a Arc<Event>,
}

pub fn check_dense(desc: &Desc) -> Result<()> {
    ensure!(
        desc.is_dense(),
        InvalidArgument,
        "the buffer must be row-major, tiled or blocked, without gaps; wrap it so, and take a view"
    );
    Ok(())
}

/// For a buffer that cannot describe itself.
pub fn as_given(given: Option<(Desc, i32)>) -> Result<(Stored, i32)> {
    let (desc, device_id) = given.ok_or_else(|| error!(InvalidArgument, "desc is NULL"))?;
    check_dense(&desc).map(|()| (desc.into(), device_id))
}

/// Buffers that are CUDA memory. The engine reads and writes them itself, so a conversion needs no staging of their size.
pub trait InPlace {
    /// A buffer without contents.
    fn allocate(&self, transfer: &Transfer) -> Result<DeviceBuffer>;

    /// The stream for a transfer with this hint.
    fn stream(&self, device: Device, hint: i32) -> Result<Stream>;
}

/// The caller of every unsafe method passes this backend's live buffers, and keeps them and any host memory
/// valid until `transfer.done` completes. Host memory that is read need only last until `host_done` does.
#[allow(clippy::missing_safety_doc)]
pub trait Backend: Any + Send + Sync {
    fn devices(&self) -> &[DeviceInfo];

    fn in_place(&self) -> Option<&dyn InPlace> {
        None
    }

    /// Whether it will make this device layout. Otherwise it gets the bytes of `stored.desc`, and no layout.
    fn lays_out(&self, _stored: &Stored) -> Result<bool> {
        Ok(false)
    }

    /// Whether this upload would copy so much within its call that it needs another thread.
    fn upload_blocks(&self, _: &Stored, _: Device) -> bool {
        false
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer>;

    /// Whether a download from such a buffer may name a part of its bytes. It can still fail as `Unsupported`.
    fn reads_parts(&self, desc: &Desc) -> bool;

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, part: Part, host: Pointer) -> Result<()>;

    fn can_copy_from(&self, other: &dyn Backend) -> bool {
        ptr::addr_eq(self, other)
    }

    /// `None` if there is no direct path, and the copy must be staged through the host.
    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>>;

    fn can_fill(&self) -> bool {
        false
    }

    /// An upload into an existing buffer.
    unsafe fn fill(&self, _: &Transfer, _host: Pointer, _host_done: &Arc<Event>, _buffer: Pointer) -> Result<()> {
        Err(error!(Unsupported, "the backend cannot write into an existing buffer"))
    }

    /// Whether these elements are packed on the device, but a byte each in host memory.
    fn packs(&self, _: &Desc) -> bool {
        false
    }

    /// What DLPack calls `data`, if other libraries can use the buffer as it is described.
    unsafe fn address(&self, buffer: Pointer, _: &Stored) -> Option<*mut u8> {
        Some(buffer.get())
    }

    /// Keeps the buffer at its address until the result is dropped.
    unsafe fn pin(&self, _buffer: Pointer) -> Result<Box<dyn Send + Sync>> {
        Ok(Box::new(()))
    }

    /// The description and device id of a runtime's own buffer, checked against those that it was given with.
    unsafe fn describe(&self, _buffer: Pointer, given: Option<(Desc, i32)>) -> Result<(Stored, i32)> {
        as_given(given)
    }

    /// Holds that buffer, and gives any ready event that is needed besides the runtime's own, if it has one.
    unsafe fn adopt(
        &self,
        buffer: Pointer,
        owner: Box<dyn Send + Sync>,
        _has_event: bool,
    ) -> (DeviceBuffer, Option<Arc<Event>>) {
        (DeviceBuffer::new(buffer, owner), None)
    }
}
