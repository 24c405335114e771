//! A tensor: a description, where its memory is, and what keeps that memory alive.

mod block;
mod buffer;
mod extent;
mod footprint;
mod in_file;
mod lazy;
mod loans;
mod location;
mod mapped_file;
mod on_device;
mod quota;
mod reference;
mod sources;
mod stream;
mod user_data;
mod views;

pub use block::Block;
pub use buffer::Buffer;
pub use extent::{Copied, Extent};
pub use footprint::Footprint;
pub use location::Device;
pub use mapped_file::{MappedFile, Reader};
pub use stream::Stream;
pub use user_data::UserData;

use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::layout::{Arrangement, Desc, Element};
use crate::panics;
use reference::{Count, Counted, Ref};
use sources::Sources;
use std::any::Any;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

/// What keeps a tensor's memory alive.
#[expect(dead_code, reason = "most owners are only ever dropped")]
#[repr(u8)]
pub enum Owner {
    /// The caller does.
    Borrowed,
    Buffer(Buffer),
    Foreign(UserData),
    /// A view keeps the tensor that owns the memory, never another view.
    Base(TensorRef),
    /// A device context's buffer. `Memory::data` is NULL; see [`Tensor::located`].
    Device(Box<OnDevice>),
    /// There is no memory, and `Memory::data` is NULL.
    Lazy(Box<Lazy>),
    /// A part of a mapped file.
    File(Arc<Extent>),
    /// Anything else.
    Shared(Arc<dyn Any + Send + Sync>),
}

/// One buffer of a device context.
pub trait DeviceStorage: Any + Send + Sync {
    /// The values of `tensor`, which lies in this buffer, in its logical dtype on the host. It waits for them.
    fn to_host(&self, tensor: &TensorRef) -> Result<TensorRef>;

    /// The same, but row-major if `is_logical`, and otherwise in the dtype and layout that the device stores.
    fn to_host_as(&self, tensor: &TensorRef, is_logical: bool) -> Result<TensorRef>;

    /// Whether it is a buffer of the CUDA backend.
    fn is_cuda(&self) -> bool;

    /// A plain CUDA tensor over the memory of `tensor`, once that is ready. `None` for any other backend's buffer.
    fn as_cuda(&self, tensor: &Tensor) -> Result<Option<TensorRef>>;

    /// Makes later transfers and exports wait for what is queued on `stream`.
    fn record_stream(&self, stream: Stream) -> Result<()>;

    /// Makes `stream` wait for the work that was recorded so.
    fn order_before(&self, stream: Stream) -> Result<()>;

    /// The same buffer, for these tensors of it to read from one download. `None` if that would save nothing.
    fn shared_by(&self, tensors: &[&Tensor]) -> Option<Arc<dyn DeviceStorage>>;

    /// What DLPack calls `data`, if the buffer is ready and other libraries can use it as it is described.
    fn address(&self) -> Option<*mut u8>;

    /// Keeps the buffer at its address for as long as the result lives.
    fn pin(self: Arc<Self>) -> Result<Arc<dyn Any + Send + Sync>>;
}

/// A tensor's element type and arrangement before a layout policy changed them.
#[derive(Clone, Copy)]
pub struct Logical {
    pub element: Element,
    pub arrangement: Arrangement,
}

impl Logical {
    pub fn of(desc: &Desc) -> Self {
        Self { element: desc.element(), arrangement: desc.arrangement() }
    }

    pub fn desc(self, shape: &[i64]) -> Result<Desc> {
        Desc::dense(self.element, shape, self.arrangement)
    }
}

/// A tensor's place in a device buffer, which may not exist until the tensor is ready.
#[derive(Clone)]
pub struct OnDevice {
    pub storage: Arc<dyn DeviceStorage>,
    /// From the start of the buffer to element `[0, …, 0]`.
    pub bit_offset: u64,
    pub logical: Logical,
}

/// What a lazy tensor has in place of memory.
#[derive(Clone)]
pub struct Lazy {
    values: Values,
    sources: Arc<Sources>,
    steps: usize,
    loans: Option<Arc<dyn Lender>>,
}

#[derive(Clone)]
enum Values {
    /// The tensor's strides count the formula's elements, from `start`.
    Formula {
        formula: Arc<dyn Formula>,
        start: isize,
    },
    Postponed(Arc<dyn Postponed>),
}

/// Stands in for a dense buffer that is never made.
pub trait Formula: Send + Sync {
    /// # Safety
    /// The block lies among the formula's elements, and `out` has room for it.
    unsafe fn compute(&self, block: Block);

    /// The block with an `out` where its elements lie already, if they do.
    fn in_place(&self, _: Block) -> Option<Block> {
        None
    }

    /// The same formula for these elements only, over what `stage` makes of its operands.
    fn staged(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<Arc<dyn Formula>>;
}

/// Copies what will be read of files into memory.
pub trait Stage {
    /// A tensor of the same shape that reads no file. If it is strided, only these of its elements may be read.
    fn part(&mut self, tensor: &TensorRef, elements: &Footprint) -> Result<TensorRef>;

    /// Whether the call has not asked about this tensor before.
    fn meets_first(&mut self, tensor: &TensorRef) -> bool;
}

/// Notices writes to the copies that a lazy value's exports are. Elements are counted among its formula's.
trait Lender: Send + Sync {
    /// What to export in place of `copy`, which is new and holds these elements.
    fn lend(self: Arc<Self>, elements: Range<isize>, copy: TensorRef) -> TensorRef;

    fn check_unwritten(&self, read: Range<isize>, stage: &mut dyn Stage) -> Result<()>;
}

/// A conversion that has been put off.
pub trait Postponed: Any + Send + Sync {
    fn make(&self) -> Result<TensorRef>;
}

/// Where element `[0, …, 0]` is.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// An address, or a handle on devices that have no addresses.
    pub data: *mut u8,
    /// From `data` to the element. In a tensor with addresses it is below 8, and 0 unless elements are packed.
    pub bit_offset: u64,
    pub device: Device,
    pub read_only: bool,
    /// Work on this stream sees the values. Only another library's device memory has one.
    pub stream: Stream,
}

impl Memory {
    pub fn host(data: *mut u8) -> Self {
        Self { data, bit_offset: 0, device: Device::CPU, read_only: false, stream: Stream::DEFAULT }
    }
}

pub type TensorRef = Ref<Tensor>;

pub struct Tensor {
    count: Count,
    desc: Desc,
    memory: Memory,
    owner: Owner,
    /// Set if a transfer fills the tensor.
    ready: Option<Arc<Event>>,
    /// Belongs to whoever has the tensor's claim, so that the usual export allocates nothing.
    export_room: ExportRoom,
}

/// Holds DLPack's largest struct.
pub type ExportRoom = UnsafeCell<MaybeUninit<[u64; 10]>>;

// SAFETY: only a tensor's count and its claimed room change, and the ABI leaves synchronising its contents to the caller.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

// SAFETY: only `Ref::new` gives out counts.
unsafe impl Counted for Tensor {
    fn count(&self) -> &Count {
        &self.count
    }

    #[inline(always)]
    unsafe fn destroy(&mut self) {
        #[inline(never)]
        fn guarded(tensor: *mut Tensor) {
            // SAFETY: promised to `destroy`.
            _ = panics::catch(|| unsafe { tensor.drop_in_place() });
        }
        match &mut self.owner {
            // SAFETY: the caller's promise. The usual import owns nothing else.
            Owner::Foreign(data) if self.ready.is_none() && self.desc.is_inline() => unsafe {
                ptr::drop_in_place(data)
            },
            _ => guarded(self),
        }
    }
}

impl Tensor {
    #[inline(always)]
    fn new(desc: Desc, memory: Memory, owner: Owner, ready: Option<Arc<Event>>) -> TensorRef {
        Ref::new(
            #[inline(always)]
            |count| Self::of_parts(count, desc, memory, owner, ready),
        )
    }

    #[inline(always)]
    fn of_parts(count: Count, desc: Desc, memory: Memory, owner: Owner, ready: Option<Arc<Event>>) -> Self {
        Self { count, desc, memory, owner, ready, export_room: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    /// Another reference to this tensor.
    #[inline]
    pub fn to_ref(&self) -> TensorRef {
        Ref::of(self)
    }

    /// Describes memory that exists already. `owner` is called only on success.
    ///
    /// # Safety
    /// Host memory must be valid for every element of `desc`, and writable unless it is marked
    /// read-only, for as long as the owner lives.
    #[inline(always)]
    pub unsafe fn wrap(desc: Desc, memory: Memory, owner: impl FnOnce() -> Owner) -> Result<TensorRef> {
        // SAFETY: the same promise.
        unsafe { Self::wrap_awaiting(desc, memory, owner, None) }
    }

    /// The fast path of [`Self::wrap`]: `None` unless [`Desc::grow`] takes the shape. It does not panic.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn wrap_usual(
        dtype: DType,
        shape: &[i64],
        strides: Option<&[i64]>,
        memory: Memory,
        owner: impl FnOnce() -> Owner,
    ) -> Option<TensorRef> {
        // From the lower half of the address space, no size overflows.
        if memory.bit_offset != 0 || memory.data.addr() as isize <= 0 || dtype.is_encoded() {
            return None;
        }
        // The description is made in its place, since moving it there would take as long as all the rest.
        let mut made = Ref::new(
            #[inline(always)]
            |count| Self::of_parts(count, Desc::scalar(dtype), memory, Owner::Borrowed, None),
        );
        // SAFETY: it is new, and is dropped if it cannot grow.
        unsafe {
            let tensor = Ref::get_mut(&mut made);
            tensor.desc.grow(shape, strides)?;
            ptr::write(&mut tensor.owner, owner());
        }
        Some(made)
    }

    /// # Safety
    /// As for [`Self::wrap`].
    #[inline(always)]
    unsafe fn wrap_awaiting(
        desc: Desc,
        mut memory: Memory,
        owner: impl FnOnce() -> Owner,
        ready: Option<Arc<Event>>,
    ) -> Result<TensorRef> {
        let first_bit = (memory.bit_offset % 8) as u8;
        let packed = desc.element().is_packed() && desc.is_strided();
        ensure!(
            first_bit == 0 || packed,
            InvalidArgument,
            "bit_offset is {}; only packed strided elements can start inside a byte",
            memory.bit_offset
        );
        if memory.device.has_addresses() {
            let (start, len) = desc.byte_range(first_bit);
            let skipped = (memory.bit_offset / 8) as usize;
            ensure!(
                len == 0 || !memory.data.is_null(),
                InvalidArgument,
                "data is NULL, but the tensor has {len} bytes"
            );
            let lowest = memory.data.addr().checked_add(skipped).and_then(|first| first.checked_add_signed(start));
            ensure!(
                lowest.and_then(|lowest| lowest.checked_add(len)).is_some(),
                InvalidArgument,
                "data {:p} with its offset and strides overflows the address space",
                memory.data
            );
            (memory.data, memory.bit_offset) = (memory.data.wrapping_add(skipped), first_bit.into());
        }
        Ok(Self::new(desc, memory, owner(), ready))
    }

    /// Takes over a buffer that holds at least the description's bytes.
    pub fn from_buffer(desc: Desc, buffer: Buffer) -> TensorRef {
        let (start, len) = desc.byte_range(0);
        assert!(len <= buffer.size());
        Self::new(desc, Memory::host(buffer.as_ptr().wrapping_offset(-start)), Owner::Buffer(buffer), None)
    }

    /// The same description at another address.
    ///
    /// # Safety
    /// The owner keeps alive those of the elements there that will be read.
    pub unsafe fn relocated(&self, data: *mut u8, owner: Owner) -> TensorRef {
        Self::new(self.desc.clone(), Memory { data, ..self.memory }, owner, None)
    }

    /// A host tensor whose every stored bit is zero.
    pub fn zeros(desc: Desc) -> Result<TensorRef> {
        let buffer = Buffer::zeroed(desc.byte_size())?;
        Ok(Self::from_buffer(desc, buffer))
    }

    /// A host tensor that owns a copy of these stored bytes.
    pub fn from_bytes(desc: Desc, bytes: &[u8]) -> Result<TensorRef> {
        let len = desc.byte_size();
        check_buffer_size(len, bytes.len())?;
        let buffer = Buffer::new(len)?;
        // SAFETY: both hold `len` bytes, and the buffer is new.
        unsafe { buffer.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(Self::from_buffer(desc, buffer))
    }

    pub fn export_room(&self) -> &ExportRoom {
        &self.export_room
    }

    pub fn desc(&self) -> &Desc {
        &self.desc
    }

    pub fn memory(&self) -> Memory {
        self.memory
    }

    pub fn device(&self) -> Device {
        self.memory.device
    }

    /// Where in its byte the first element starts.
    pub fn first_bit(&self) -> u8 {
        (self.memory.bit_offset % 8) as u8
    }

    /// The addresses of the stored bytes, from the lowest to the highest.
    pub fn stored_range(&self) -> Range<*mut u8> {
        let (start, len) = self.desc.byte_range(self.first_bit());
        let start = self.memory.data.wrapping_offset(start);
        start..start.wrapping_add(len)
    }

    pub fn byte_size(&self) -> usize {
        self.desc.byte_range(self.first_bit()).1
    }

    /// The stored bytes of a host tensor. One that may lie in a file must be staged first.
    ///
    /// # Safety
    /// Nothing writes them, through any tensor, while the slice lives.
    pub unsafe fn stored_bytes(&self) -> Result<&[u8]> {
        self.check_stored()?;
        self.check_host()?;
        assert!(self.extent().is_none(), "a file is read through its mapping");
        let len = self.byte_size();
        // SAFETY: the owner keeps the stored range alive for as long as `self`.
        Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.stored_range().start, len) } })
    }

    /// Whether the stored bytes are just those that converting to `desc`, of the same shape, would give. With a
    /// `pad_value` of 0, the same tiles or blocks keep every bit, their padding and their shared exponents too.
    pub fn has_bytes_of(&self, desc: &Desc, pad_value: f64) -> bool {
        let own = &self.desc;
        if self.is_lazy() {
            return false;
        }
        if !desc.is_strided() {
            return own == desc && own.is_dense() && pad_value.to_bits() == 0;
        }
        // A packed view may share its first or last byte with its neighbours.
        let whole_bytes = self.memory.bit_offset == 0 && !own.has_spare_bits();
        let in_order = if own.is_contiguous() { desc.is_contiguous() } else { own == desc && own.blocking().is_ok() };
        in_order && own.element() == desc.element() && whole_bytes
    }

    /// Succeeds once the host can touch the memory in place.
    pub fn check_host(&self) -> Result<()> {
        self.check_host_memory()?;
        self.wait()
    }

    /// Whether the memory is the host's, ready or not.
    pub fn check_host_memory(&self) -> Result<()> {
        let device = self.memory.device;
        ensure!(
            self.on_device().is_none(),
            Unsupported,
            "the tensor is in a device context's memory on {device}, which only transfers read and write"
        );
        ensure!(device.is_host(), Unsupported, "the tensor is on {device}, whose memory the host cannot read or write");
        Ok(())
    }
}

pub fn check_buffer_size(needed: usize, size: usize) -> Result<()> {
    ensure!(size >= needed, BufferTooSmall, "the buffer holds {size} bytes, but {needed} are needed");
    Ok(())
}
