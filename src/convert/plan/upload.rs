//! Makes a result in a CUDA tensor, with no host memory of its size.

use super::pieces::{Piece, Plan};
use super::ranges::RangeSink;
use super::staging::Staging;
use crate::convert::cuda::write::{Uploader, shares_bytes};
use crate::convert::destination::{Target, check_apart, check_writable};
use crate::convert::options::Rounding;
use crate::cuda::{self, Gpu, PIECE_BYTES, Pinned};
use crate::error::{Result, ensure};
use crate::feature;
use crate::tensor::Tensor;
use crate::threads::progress;
use std::io;

impl Plan {
    /// The plan has one piece, and the result's description. It returns once the device has the values.
    pub fn upload(&self, result: &Tensor) -> Result<()> {
        feature::DEVICES.require()?;
        let (source, desc) = (&self.pieces[0].values, result.desc());
        check_writable(result)?;
        check_apart(source, result)?;
        Gpu::of(result.device())?;
        if self.conversion.may_keep_bytes() && source.has_bytes_of(desc, 0.0) && result.first_bit() == 0 {
            // SAFETY: both have the same bytes, and lie apart.
            if result.byte_size() == 0 || (!source.reads_files() && unsafe { cuda::copy_directly(source, result) }?) {
                return Ok(());
            }
            let bytes = result.bytes_view()?;
            let copy = Self::new([Piece::whole(source.bytes_view()?)], bytes.desc().clone(), Rounding::default(), 0.0);
            return copy.send(&bytes);
        }
        if !self.conversion.checks_range(source.desc()) {
            return self.send(result);
        }
        // A value that does not fit must leave the result as it was, so the conversion is first tried out.
        let mut trial = self.clone();
        trial.conversion.result = desc.densified()?;
        progress::part(0, 1, 2, || trial.write_ranges(PIECE_BYTES, &mut io::sink(), &mut Staging::default()))?;
        progress::part(1, 1, 2, || self.send(result))
    }

    fn send(&self, result: &Tensor) -> Result<()> {
        let (desc, mut uploader) = (result.desc(), Uploader::new(result));
        let has_gaps = if desc.is_strided() { desc.minor_to_major().is_none() } else { !desc.is_dense() };
        if result.byte_size() == 0 {
            return self.fill(&Target::staging(Tensor::zeros(desc.clone())?));
        }
        cuda::wait_while_busy(result)?;
        if has_gaps || shares_bytes(desc, result.first_bit()) {
            ensure!(desc.is_strided(), Unsupported, "the destination is on {}, blocked, and has gaps", result.device());
            let whole = self.sliceable()?;
            uploader.send_slabs(|start, slab| whole.part(start, slab.desc().clone()).fill(&Target::staging(slab)))?;
        } else if desc.has_spare_bits() {
            // They stay as they are. Blocks that end inside a byte cannot be made in ranges anyway.
            let host = result.to_host()?;
            self.fill(&Target::staging(host.clone()))?;
            return Self::copy(&host)?.upload(result);
        } else {
            let mut sink = InOrder { uploader: &mut uploader, buffer: None, sent: 0 };
            self.make_ranges(PIECE_BYTES, &mut sink, &mut Staging::default())?;
        }
        uploader.finish()
    }
}

/// Sends a dense result's ranges one after another.
struct InOrder<'a, 'b> {
    uploader: &'a mut Uploader<'b>,
    buffer: Option<Pinned>,
    sent: usize,
}

impl RangeSink for InOrder<'_, '_> {
    fn room(&mut self, len: usize) -> Result<*mut u8> {
        Ok(self.buffer.insert(self.uploader.buffer(len)?).as_ptr())
    }

    unsafe fn take(&mut self, len: usize) -> Result<()> {
        let (Some(buffer), offset) = (self.buffer.take().filter(|_| len > 0), self.sent) else { return Ok(()) };
        self.sent += len;
        // SAFETY: the caller's promise.
        unsafe { self.uploader.send_bytes(buffer, offset, len) }
    }
}
