//! From any tensor into a CUDA tensor.

use super::slabs::Slabs;
use crate::cuda::{self, InFlight, Pinned};
use crate::error::Result;
use crate::layout::{Desc, Runs};
use crate::tensor::{Tensor, TensorRef};
use crate::threads::progress;

/// Uploads pieces of a tensor. It lets the last one travel while the next is made.
pub struct Uploader<'a> {
    result: &'a Tensor,
    last: Option<InFlight>,
}

impl<'a> Uploader<'a> {
    pub fn new(result: &'a Tensor) -> Self {
        Self { result, last: None }
    }

    pub fn buffer(&self, len: usize) -> Result<Pinned> {
        Pinned::new(self.result.device(), len)
    }

    /// Sends the start of the buffer to the result's stored bytes from `offset` on.
    ///
    /// # Safety
    /// The buffer holds `len` bytes.
    pub unsafe fn send_bytes(&mut self, buffer: Pinned, offset: usize, len: usize) -> Result<()> {
        let bytes = self.result.bytes_view()?.slice(0, offset as i64, len as i64, 1)?;
        // SAFETY: the caller's promise.
        unsafe { self.send(buffer, &bytes, &Runs::of(bytes.desc(), 0, 0)?) }
    }

    /// Writes a strided result and none of its gaps. `fill` gets the index of a slab's first element, and memory for it.
    pub fn send_slabs(&mut self, fill: impl Fn(&[i64], TensorRef) -> Result<()>) -> Result<()> {
        let slabs = Slabs::of(self.result, 0)?;
        for index in 0..slabs.count() {
            progress::report(index, slabs.count())?;
            let slab = slabs.get(index)?;
            // SAFETY: the runs are those of a view of the result, and the buffer has their size.
            unsafe {
                let buffer = match shares_bytes(slab.view.desc(), slab.view.first_bit()) {
                    true => cuda::download(&slab.view, &slab.runs)?.wait()?,
                    false => self.buffer(slab.runs.size())?,
                };
                let values = buffer.holding(slab.runs.desc.clone(), slab.view.first_bit())?;
                progress::part(index, 1, slabs.count(), || fill(&slab.start, values))?;
                self.send(buffer, &slab.view, &slab.runs)?;
            }
        }
        Ok(())
    }

    unsafe fn send(&mut self, buffer: Pinned, view: &Tensor, runs: &Runs) -> Result<()> {
        // SAFETY: promised by the caller. The result is borrowed for as long as a copy is in flight.
        let started = unsafe { cuda::upload(view, runs, buffer) }?;
        self.last.replace(started).map_or(Ok(()), |earlier| earlier.wait().map(drop))
    }

    pub fn finish(self) -> Result<()> {
        self.last.map_or(Ok(()), |last| last.wait().map(drop))
    }
}

/// Whether packed elements may have neighbours in their bytes, which a write must then keep.
pub fn shares_bytes(desc: &Desc, first_bit: u8) -> bool {
    let fills_bytes = first_bit == 0 && !desc.has_spare_bits();
    desc.is_strided() && desc.element().is_packed() && !(fills_bytes && desc.minor_to_major().is_some())
}
