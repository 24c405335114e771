//! Transfers through a plugin's client.

use super::abi::{self, Opaque};
use super::buffer::{Readiness, destroyer, hold};
use super::client::Client;
use super::plugin::{call, on_drop};
use super::shape::{Shape, Types};
use crate::device::backend::{Backend, DeviceBuffer, DeviceInfo, INLINE_BYTES, Part, Pointer, Transfer};
use crate::device::context::Context;
use crate::device::format::Stored;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error};
use crate::event::{self, Event, lock};
use crate::layout::{Blocking, Desc, Dims};
use crate::process::PerProcess;
use crate::tensor::Device;
use std::any::Any;
use std::ffi::c_int;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};

/// What a plugin does when an upload asks for a device layout. Its word is not enough: XLA's CPU plugin makes a
/// row-major buffer, and then reports the layout that was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layouts {
    /// It puts each element where the layout says, as PJRT's header requires.
    Made,
    /// It attaches the layout to the bytes. Those that are in that order already arrive right, if passed off as row-major.
    Labelled,
    Ignored,
}

pub struct PjrtBackend {
    /// Fixed by its first use, so that a buffer is always read as it was written.
    types: OnceLock<Types>,
    /// A trial upload, and the event which says that the plugin has let go of its host memory.
    trial: OnceLock<Option<(DeviceBuffer, Arc<Event>)>>,
    layouts: OnceLock<Layouts>,
    pub client: Arc<Client>,
}

impl PjrtBackend {
    pub fn new(client: Client) -> Self {
        Self { types: OnceLock::new(), trial: OnceLock::new(), layouts: OnceLock::new(), client: Arc::new(client) }
    }

    pub fn of(context: &Context) -> Result<&Self> {
        let backend = (context.backend() as &dyn Any).downcast_ref();
        backend.ok_or_else(|| error!(Unsupported, "the context is not a PJRT context"))
    }

    pub fn set_dtypes(&self, dtypes: &[DType]) -> Result<()> {
        let in_time = self.types.set(Types::of(dtypes)?).is_ok();
        ensure!(in_time, InvalidArgument, "a context's dtypes are set once, before its first tensor");
        Ok(())
    }

    pub(super) fn types(&self) -> Types {
        *self.types.get_or_init(|| Types::ALL)
    }

    /// Whether an upload may lend its host memory beyond the call. Some plugins then keep it for as long as the
    /// buffer lives, so that is done only where it saves time, and once a trial has shown that this one does not.
    fn lends(&self, stored: &Stored, device: Device) -> bool {
        /// Aligned, as memory must be for a plugin to use it in place.
        #[repr(align(4096))]
        struct Page([u8; 4096]);
        static ZEROS: Page = Page([0; 4096]);
        let trial = || {
            let shape = Shape::of(&Desc::row_major(DType::UINT8, &[ZEROS.0.len() as i64]).ok()?.into(), Types::ALL);
            let (plugin, released) = (self.client.plugin, Event::new());
            // SAFETY: the page lives for ever, and the buffer and the event are new.
            unsafe {
                let made =
                    self.start(&shape, None, device, Pointer::new(&ZEROS), abi::UNTIL_TRANSFER_COMPLETES).ok()?;
                plugin.forward(made.done_with_host_buffer, &released);
                Some((hold(&self.client, Pointer::new(made.buffer), destroyer(plugin, made.buffer), None), released))
            }
        };
        // A buffer in the wrong layout is refused at once, and by then the plugin must be done with the memory.
        stored.desc.byte_size() > INLINE_BYTES
            && stored.device_layout.is_none()
            && self.trial.get_or_init(trial).as_ref().is_some_and(|trial| trial.1.has_succeeded())
    }

    /// The shape's layout is asked for only if `layouts` says how.
    ///
    /// # Safety
    /// `host` holds the shape's elements, in its order and without tiles, for as long as `host_buffer_semantics` say.
    unsafe fn start(
        &self,
        shape: &Shape,
        layouts: Option<Layouts>,
        device: Device,
        host: Pointer,
        host_buffer_semantics: c_int,
    ) -> Result<abi::Client_BufferFromHostBuffer_Args> {
        let mut layout = layouts.map(|_| shape.layout());
        let strides = if layouts == Some(Layouts::Made) { shape.byte_strides()? } else { Dims::new() };
        // SAFETY: the caller's promise.
        unsafe {
            call!(
                self.client.plugin,
                Client_BufferFromHostBuffer_Args {
                    client: self.client.handle.get(),
                    data: host.get(),
                    r#type: shape.element_type,
                    dims: shape.dims.as_ptr(),
                    num_dims: shape.dims.len(),
                    byte_strides: if strides.is_empty() { ptr::null() } else { strides.as_ptr() },
                    num_byte_strides: strides.len(),
                    device_layout: layout.as_mut().map_or(ptr::null_mut(), ptr::from_mut),
                    host_buffer_semantics,
                    device: self.client.handle_of(device)?,
                }
            )
        }
    }

    /// Takes over a new buffer, and gives its ready event.
    ///
    /// # Safety
    /// The buffer is the client's, and nobody else destroys it.
    unsafe fn own(&self, buffer: Opaque) -> (DeviceBuffer, Arc<Event>) {
        let (plugin, handle) = (self.client.plugin, Pointer::new(buffer));
        // SAFETY: the caller's promise.
        let (owner, readiness) = unsafe { (destroyer(plugin, buffer), Readiness::of(plugin, handle, true)) };
        let ready = readiness.event.clone();
        (hold(&self.client, handle, owner, Some(readiness)), ready)
    }

    /// Whether a buffer's bytes can mean to others what `desc` says. PJRT does not say in which order it packs
    /// elements into a byte.
    fn is_transparent(&self, desc: &Desc) -> bool {
        !self.client.is_opaque() && !self.packs(desc) && self.client.plugin.has::<abi::Buffer_GetMemoryLayout_Args>()
    }

    /// # Safety
    /// The buffer is the client's, and alive.
    unsafe fn lies_as(&self, buffer: Pointer, stored: &Stored) -> bool {
        // SAFETY: the caller's promise.
        self.is_transparent(&stored.desc)
            && !stored.has_device_tiles()
            && unsafe { Shape::of(stored, self.types()).is_layout_of(self.client.plugin, buffer.get(), false) }
    }

    /// The first call waits for a few bytes to go to a device and back.
    fn layouts(&self) -> Result<Layouts> {
        if let Some(&known) = self.layouts.get() {
            return Ok(known);
        }
        let trial = || {
            event::check_may_wait()?;
            for guess in [Layouts::Made, Layouts::Labelled] {
                if self.keeps_column_major(guess)? {
                    return Ok(guess);
                }
            }
            Result::Ok(Layouts::Ignored)
        };
        let found = trial().map_err(|error| error.context("trying the plugin's device layouts"))?;
        Ok(*self.layouts.get_or_init(|| found))
    }

    fn keeps_column_major(&self, guess: Layouts) -> Result<bool> {
        static SENT: [u8; 6] = [1, 2, 3, 4, 5, 6];
        let layout = Blocking::new(&[1, 0], &[])?;
        let desc = Desc::blocked(DType::UINT8, &[2, 3], layout, None, None)?;
        let stored = Stored { desc, device_layout: Some(layout) };
        let (shape, device, done) = (Shape::of(&stored, self.types()), self.devices()[0].device, Event::new());
        let mut received = [0u8; 6];
        // SAFETY: the buffer and the event are new, and the download ends before `received` does.
        unsafe {
            let made = self.start(&shape, Some(guess), device, Pointer::new(&SENT), abi::ONLY_DURING_CALL)?;
            self.client.plugin.discard(made.done_with_host_buffer);
            let (buffer, filled) = self.own(made.buffer);
            filled.wait(None)?;
            if !shape.is_layout_of(self.client.plugin, made.buffer, self.client.is_opaque()) {
                return Ok(false);
            }
            let transfer =
                Transfer { stored: &stored, device, name: c"", stream: 0, after_queued_work: false, done: &done };
            self.download(&transfer, buffer.handle, None, Pointer::new(&raw mut received))?;
            done.wait(None)?;
        }
        Ok(received == SENT)
    }

    /// Fails unless the plugin's tiles are real, and hold elements as a description would.
    fn check_tiles(&self, stored: &Stored) -> Result<()> {
        let Some(layout) = stored.device_layout.filter(|_| stored.has_device_tiles()) else { return Ok(()) };
        let (dtype, layout) = (stored.desc.dtype(), layout.spelt("xla")?);
        ensure!(!dtype.is_subbyte(), Unsupported, "PJRT does not say how it packs {dtype} into the tiles of {layout}");
        let real = self.layouts()? == Layouts::Made;
        ensure!(real, Unsupported, "the plugin makes no tiles, even if it reports {layout}; ask for a layout without");
        Ok(())
    }
}

impl Backend for PjrtBackend {
    fn devices(&self) -> &[DeviceInfo] {
        &self.client.devices
    }

    fn lays_out(&self, stored: &Stored) -> Result<bool> {
        let dtype = stored.desc.dtype();
        let taken = self.types().element_type(dtype).is_some();
        ensure!(taken, Unsupported, "the plugin gets {dtype} as bytes, which can have no device layout");
        let works = self.layouts()? != Layouts::Ignored;
        ensure!(works, Unsupported, "the plugin ignores device layouts, or does not report them");
        self.check_tiles(stored).map(|()| true)
    }

    fn upload_blocks(&self, stored: &Stored, device: Device) -> bool {
        stored.desc.byte_size() > INLINE_BYTES && !self.lends(stored, device)
    }

    unsafe fn upload(&self, transfer: &Transfer, host: Pointer, host_done: &Arc<Event>) -> Result<DeviceBuffer> {
        let Transfer { stored, device, .. } = *transfer;
        let (plugin, lends) = (self.client.plugin, self.lends(stored, device));
        let (shape, layouts) =
            (Shape::of(stored, self.types()), stored.device_layout.map(|_| self.layouts()).transpose()?);
        let semantics = if lends { abi::UNTIL_TRANSFER_COMPLETES } else { abi::ONLY_DURING_CALL };
        // SAFETY: the trait's promise covers `host` until `host_done`, and the buffer and the event are new.
        unsafe {
            let made = self.start(&shape, layouts, device, host, semantics)?;
            let ((buffer, ready), host_done, done) = (self.own(made.buffer), host_done.clone(), transfer.done.clone());
            if layouts.is_some() && !shape.is_layout_of(plugin, made.buffer, self.client.is_opaque()) {
                plugin.discard(made.done_with_host_buffer);
                return Err(error!(
                    Unsupported,
                    "the plugin made another layout than {}",
                    shape.blocking()?.spelt("xla")?
                ));
            }
            let released = move |outcome: Result<()>| {
                host_done.complete(Ok(()));
                ready.then(move |filled| _ = done.complete(filled.and(outcome)));
            };
            if lends {
                plugin.when(made.done_with_host_buffer, released);
            } else {
                plugin.discard(made.done_with_host_buffer);
                released(Ok(()));
            }
            Ok(buffer)
        }
    }

    fn reads_parts(&self, desc: &Desc) -> bool {
        self.is_transparent(desc) && self.client.plugin.has::<abi::Buffer_CopyRawToHost_Args>()
    }

    unsafe fn download(&self, transfer: &Transfer, buffer: Pointer, part: Part, host: Pointer) -> Result<()> {
        let (plugin, stored, dst) = (self.client.plugin, transfer.stored, host.get());
        // SAFETY: the trait's promise, and the event is new.
        unsafe {
            let event = if let Some(part) = part {
                ensure!(self.lies_as(buffer, stored), Unsupported, "the plugin lays its buffers out in its own way");
                let (offset, transfer_size) = (part.start as i64, part.len() as i64);
                call!(plugin, Buffer_CopyRawToHost_Args { buffer: buffer.get(), dst, offset, transfer_size })?.event
            } else {
                // XLA's CPU plugin ignores the host layout, so it is the one that the buffer has.
                let (shape, desc) = (Shape::of(stored, self.types()).untiled(), &stored.untiled()?);
                let (mut layout, dst_size) =
                    (shape.layout(), if self.packs(desc) { desc.count() } else { desc.byte_size() });
                call!(
                    plugin,
                    Buffer_ToHostBuffer_Args { src: buffer.get(), host_layout: &raw mut layout, dst, dst_size }
                )?
                .event
            };
            plugin.forward(event, transfer.done);
        }
        Ok(())
    }

    fn can_copy_from(&self, other: &dyn Backend) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| other.client.handle == self.client.handle && other.types() == self.types())
    }

    unsafe fn copy(&self, transfer: &Transfer, buffer: Pointer, from: Device) -> Result<Option<DeviceBuffer>> {
        if from == transfer.device {
            return Ok(None); // PJRT forbids a copy within one device.
        }
        let (dst_device, done) = (self.client.handle_of(transfer.device)?, transfer.done.clone());
        // SAFETY: the trait's promise, and the copy is new.
        let (copy, ready) = unsafe {
            match call!(self.client.plugin, Buffer_CopyToDevice_Args { buffer: buffer.get(), dst_device }) {
                Err(Error::Unsupported(_)) => return Ok(None),
                started => self.own(started?.dst_buffer),
            }
        };
        ready.then(move |filled| _ = done.complete(filled));
        Ok(Some(copy))
    }

    fn packs(&self, desc: &Desc) -> bool {
        self.types().native(desc).is_some() && desc.dtype().is_subbyte()
    }

    unsafe fn address(&self, buffer: Pointer, stored: &Stored) -> Option<*mut u8> {
        // SAFETY: the trait's promise.
        unsafe {
            self.lies_as(buffer, stored).then_some(())?;
            let found = call!(self.client.plugin, Buffer_OpaqueDeviceMemoryDataPointer_Args { buffer: buffer.get() });
            found.ok().map(|found| found.device_memory_ptr.cast())
        }
    }

    unsafe fn pin(&self, buffer: Pointer) -> Result<Box<dyn Send + Sync>> {
        /// XLA counts a buffer's external references without a lock.
        static COUNTING: PerProcess<Mutex<()>> = PerProcess::new();
        let (plugin, _counting) = (self.client.plugin, lock(COUNTING.get()));
        // SAFETY: the trait's promise.
        match unsafe { call!(plugin, Buffer_IncreaseExternalReferenceCount_Args { buffer: buffer.get() }) } {
            Err(Error::Unsupported(_)) => Err(error!(CopyRequired, "the plugin does not lend its buffers")),
            Err(error) => Err(error),
            Ok(_) => Ok(Box::new(on_drop(move || {
                let _counting = lock(COUNTING.get());
                // SAFETY: the buffer outlives its pins.
                _ = unsafe { call!(plugin, Buffer_DecreaseExternalReferenceCount_Args { buffer: buffer.get() }) }
            }))),
        }
    }

    unsafe fn describe(&self, handle: Pointer, given: Option<(Desc, i32)>) -> Result<(Stored, i32)> {
        ensure!(handle != Pointer::NULL, InvalidArgument, "buffer is NULL");
        let (plugin, buffer, types) = (self.client.plugin, handle.get(), self.types());
        // SAFETY: the trait's promise.
        let device = self.client.device_of(unsafe { call!(plugin, Buffer_Device_Args { buffer }) }?.device)?;
        // SAFETY: as above.
        let shape = unsafe { Shape::of_buffer(plugin, buffer) }?;
        let dtype = shape.dtype()?;
        let taken = types.element_type(dtype).is_some();
        ensure!(taken, Unsupported, "the buffer is {dtype}, which is not among the dtypes that the context was given");
        let stored = shape.described(given.map(|(desc, _)| desc), types, self.client.is_opaque())?;
        self.check_tiles(&stored).map(|()| (stored, device.id))
    }

    unsafe fn adopt(
        &self,
        buffer: Pointer,
        owner: Box<dyn Send + Sync>,
        has_event: bool,
    ) -> (DeviceBuffer, Option<Arc<Event>>) {
        // The runtime may have taken the only ready event. PJRT orders its own calls, so only shared memory needs one.
        let asks = !has_event || !self.client.is_opaque();
        // SAFETY: the trait's promise.
        let readiness = asks.then(|| unsafe { Readiness::of(self.client.plugin, buffer, false) });
        let ready = readiness.as_ref().map(|readiness| readiness.event.clone());
        (hold(&self.client, buffer, owner, readiness), ready)
    }
}
