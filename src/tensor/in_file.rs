//! Tensors whose memory is a mapped file.

use super::{Extent, MappedFile, Memory, Owner, Tensor, TensorRef};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Desc;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

impl Tensor {
    /// A whole file as a uint8 vector, for [`Self::part`] to take its tensors from.
    pub fn of_file(path: &Path, read_only: bool) -> Result<TensorRef> {
        let file = Arc::new(MappedFile::open(path, false)?);
        Self::in_file(Desc::row_major(DType::UINT8, &[file.len() as i64])?, file, 0, read_only)
    }

    /// The dense tensor that starts `offset` bytes into this vector, and shares no byte with its other parts.
    pub fn part(&self, desc: Desc, offset: usize) -> Result<TensorRef> {
        assert!(offset + desc.byte_size() <= self.byte_size(), "a part leaves its file");
        match &self.owner {
            Owner::File(whole) => Self::in_file(desc, whole.file.clone(), offset, self.memory.read_only),
            _ => self.view(desc, 8 * offset as i128, false),
        }
    }

    fn in_file(desc: Desc, file: Arc<MappedFile>, offset: usize, read_only: bool) -> Result<TensorRef> {
        let memory = Memory { read_only, ..Memory::host(file.start().wrapping_add(offset)) };
        let extent = Extent::new(file, offset..offset + desc.byte_size());
        // SAFETY: the bytes lie in the mapping, which is made writable before anybody has their address.
        unsafe { Self::wrap(desc, memory, || Owner::File(Arc::new(extent))) }
    }

    /// Set if the tensor lies in a file. The engine then reads a copy of it, and others get it by [`Self::lend`].
    #[inline]
    pub fn extent(&self) -> Option<&Arc<Extent>> {
        let mut owner = &self.owner;
        while let Owner::Base(base) = owner {
            owner = &base.owner;
        }
        let Owner::File(extent) = owner else { return None };
        // A caller may have named a tensor as the owner of other memory.
        let (Range { start, end }, bytes) = (self.stored_range(), extent.bytes());
        (start < end && bytes.contains(&extent.offset_of(start)) && extent.offset_of(end) <= bytes.end)
            .then_some(extent)
    }

    /// Whether the tensor lies in a file, or is computed from one that does.
    #[inline]
    pub fn reads_files(&self) -> bool {
        self.lazy().map_or_else(|| self.extent().is_some(), |lazy| lazy.sources.has_files && self.desc.count() > 0)
    }

    /// Precedes giving out the memory's address, or writing there.
    #[inline]
    pub fn lend(&self) -> Result<()> {
        self.extent().map_or(Ok(()), |extent| extent.lend(self.memory.read_only))
    }

    /// The same, if the file is still as it was.
    #[inline]
    pub fn lend_unchanged(&self) -> Result<()> {
        self.extent().map_or(Ok(()), |extent| extent.read(|_| Ok(())).and_then(|()| self.lend()))
    }
}
