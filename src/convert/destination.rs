//! Where a result goes.

use super::memory::Address;
use super::schedule::Ends;
use crate::error::{Result, ensure, error};
use crate::layout::Desc;
use crate::tensor::{Buffer, Memory, Owner, Tensor, TensorRef, check_buffer_size};

/// Memory that a caller lends for a result.
#[derive(Clone, Copy)]
pub struct CallerBuffer {
    start: *mut u8,
    size: usize,
    is_zeroed: bool,
}

// SAFETY: it only names memory, for which the caller of `new` answers.
unsafe impl Send for CallerBuffer {}
// SAFETY: as above.
unsafe impl Sync for CallerBuffer {}

impl CallerBuffer {
    /// # Safety
    /// `start` is NULL or writable for `size` bytes, for as long as a tensor made over it is used.
    pub unsafe fn new(start: *mut u8, size: usize) -> Self {
        Self { start, size, is_zeroed: false }
    }

    /// With the caller's word on whether every byte is zero already.
    pub fn zeroed(self, is_zeroed: bool) -> Self {
        Self { is_zeroed, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Destination {
    /// New memory of the library's.
    Fresh,
    /// The same, aligned to a power of two of at most a page.
    Aligned(usize),
    Buffer(CallerBuffer),
    /// New memory from a function that makes host tensors.
    Allocator(fn(&Desc) -> Result<TensorRef>),
}

/// A host tensor that is about to be filled.
#[derive(Clone)]
pub struct Target {
    pub tensor: TensorRef,
    /// Every byte is known to be zero.
    zeroed: bool,
    /// Nobody sees it unless the call succeeds.
    private: bool,
    /// Bits after the last packed element belong to no other tensor.
    owns_last_byte: bool,
}

impl Destination {
    /// Memory for a dense description.
    #[inline]
    pub fn provide(self, desc: Desc) -> Result<Target> {
        let tensor = match self {
            Self::Fresh => return Target::fresh(desc, 1),
            Self::Aligned(alignment) => return Target::fresh(desc, alignment),
            Self::Buffer(CallerBuffer { start, size, .. }) => {
                check_buffer_size(desc.byte_size(), size)?;
                ensure!(!start.is_null() || desc.byte_size() == 0, InvalidArgument, "buffer is NULL");
                // SAFETY: promised to `CallerBuffer::new`, and the size suffices.
                unsafe { Tensor::wrap(desc, Memory::host(start), || Owner::Borrowed) }?
            }
            Self::Allocator(allocate) => allocate(&desc)?,
        };
        let zeroed = matches!(self, Self::Buffer(CallerBuffer { is_zeroed: true, .. }));
        Ok(Target { tensor, zeroed, private: !matches!(self, Self::Buffer(_)), owns_last_byte: true })
    }
}

impl Target {
    #[inline]
    fn fresh(desc: Desc, alignment: usize) -> Result<Self> {
        let buffer = Buffer::aligned(desc.byte_size(), alignment);
        let buffer = buffer.map_err(|error| error.context(format_args!("{} {:?}", desc.dtype(), desc.shape())))?;
        Ok(Self {
            zeroed: buffer.starts_zeroed(),
            tensor: Tensor::from_buffer(desc, buffer),
            private: true,
            owns_last_byte: true,
        })
    }

    /// A writable view of the library's own, whose neighbouring bits are kept.
    pub(super) fn staging(tensor: TensorRef) -> Self {
        Self { tensor, zeroed: false, private: true, owns_last_byte: false }
    }

    /// A tensor of the caller's, in any layout.
    pub fn existing(tensor: &TensorRef) -> Result<Self> {
        tensor.check_host()?;
        check_writable(tensor)?;
        tensor.lend_unchanged()?;
        Ok(Self { tensor: tensor.clone(), zeroed: false, private: false, owns_last_byte: false })
    }

    #[inline]
    pub(super) fn check_apart(&self, source: &Tensor) -> Result<()> {
        check_apart(source, &self.tensor)
    }

    #[inline]
    pub(super) fn ends(&self, source: &Tensor) -> Ends {
        let (source, result) = (Address::of(source), Address::of(&self.tensor));
        Ends { source, result, is_zeroed: self.zeroed, owns_last_byte: self.owns_last_byte, is_callers: !self.private }
    }
}

pub fn check_writable(tensor: &Tensor) -> Result<()> {
    ensure!(!tensor.memory().read_only, ReadOnly, "the destination is read-only");
    ensure!(
        !tensor.desc().may_overlap_itself(),
        InvalidArgument,
        "the destination overlaps itself: shape {:?}, strides {:?}",
        tensor.desc().shape(),
        tensor.desc().strides().unwrap_or_default()
    );
    Ok(())
}

#[inline]
pub(super) fn check_apart(source: &Tensor, result: &Tensor) -> Result<()> {
    let Some(read) = source.source_under(result) else { return Ok(()) };
    let written = result.stored_range();
    Err(error!(
        InvalidArgument,
        "the destination {written:?} overlaps the source {:#x}..{:#x}; copy the source first", read.start, read.end
    ))
}
