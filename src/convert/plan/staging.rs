//! Copies what a call reads of files into memory, where no change to a file can reach the kernels.

use crate::error::Result;
use crate::layout::{Layout, Runs};
use crate::tensor::{Buffer, Copied, Extent, Footprint, Memory, Owner, Reader, Stage, Tensor, TensorRef};
use crate::threads;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// A system call takes about as long as copying this many bytes.
const CALL_BYTES: usize = 4 << 10;
const TASK_BYTES: usize = 512 << 10;

/// Narrower gaps in a view are read too, since they often hold the next shard. In a view that spans more than
/// `LARGE_BYTES` they would take too much memory.
const WIDE_GAP: usize = 64 << 10;
const WIDE_GAP_IF_LARGE: usize = 256;
const LARGE_BYTES: usize = 128 << 20;

/// By the address of their extent, which they keep from being reused.
type Copies = BTreeMap<*const Extent, (Arc<Copied>, Arc<Extent>)>;

/// The copies of one call. The shards of a lazy value all read much the same bytes, and share them here.
#[derive(Default)]
pub struct Staging {
    in_use: Copies,
    /// Dropped as soon as something else is needed.
    spare: Copies,
    /// The call goes through much data in bounded memory, and leaves no copy behind.
    has_rounds: bool,
    met: Vec<TensorRef>,
}

/// A host tensor's values in one that reads no file. Any other tensor is itself.
pub fn staged(tensor: &TensorRef) -> Result<TensorRef> {
    Staging::default().whole(tensor)
}

impl Staging {
    /// As [`staged`]. A view with wide gaps loses them, and anything else keeps its description.
    pub fn whole(&mut self, tensor: &TensorRef) -> Result<TensorRef> {
        if !tensor.reads_files() {
            return Ok(tensor.clone());
        }
        let Some(extent) = tensor.extent() else {
            return tensor.with_staged_operands(&Footprint::of(tensor.desc()), self);
        };
        let narrow_gap = if tensor.byte_size() > LARGE_BYTES { WIDE_GAP_IF_LARGE } else { WIDE_GAP };
        match Runs::of(tensor.desc(), tensor.first_bit(), narrow_gap)? {
            runs if runs.count() > 1 => gather(runs, tensor, extent),
            _ if tensor.desc().is_strided() => self.part(tensor, &Footprint::of(tensor.desc())),
            _ => {
                let lowest = extent.offset_of(tensor.stored_range().start);
                Ok(relocated(tensor, extent, self.copy(extent, lowest..lowest + tensor.byte_size(), 0)?))
            }
        }
    }

    /// The tensors that have been staged so far are done with.
    pub(super) fn next_round(&mut self) {
        (self.spare, self.has_rounds) = (std::mem::take(&mut self.in_use), true);
    }

    /// A view with gaps asks for a `margin` on both sides. Its copy is kept, since the next call often takes other
    /// columns of the same rows.
    fn copy(&mut self, extent: &Arc<Extent>, wanted: Range<usize>, margin: usize) -> Result<Arc<Copied>> {
        let suffices = |copied: &Arc<Copied>| copied.bytes.start <= wanted.start && wanted.end <= copied.bytes.end;
        let key = Arc::as_ptr(extent);
        let own = self.in_use.get(&key).or(self.spare.get(&key)).map(|(copied, _)| copied.clone());
        let copied = if let Some(own) = own.filter(suffices) {
            own
        } else if let Some(kept) = extent.kept().filter(suffices) {
            extent.read(|_| Ok(())).map(|()| kept)?
        } else {
            self.spare.clear();
            let all = extent.bytes();
            let bytes = wanted.start.saturating_sub(margin).max(all.start)..(wanted.end + margin).min(all.end);
            let copied = Arc::new(Copied { buffer: Buffer::new(bytes.len())?, bytes: bytes.clone() });
            // SAFETY: the bytes lie in the extent, and the buffer has their size.
            extent.read(|reader| unsafe { read_into(reader, bytes, copied.buffer.as_ptr()) })?;
            if margin > 0 && !self.has_rounds {
                extent.keep(&copied);
            }
            copied
        };
        self.in_use.insert(key, (copied.clone(), extent.clone()));
        Ok(copied)
    }
}

impl Stage for Staging {
    fn part(&mut self, tensor: &TensorRef, elements: &Footprint) -> Result<TensorRef> {
        if tensor.is_lazy() && tensor.reads_files() {
            return tensor.with_staged_operands(elements, self);
        }
        let (Some(extent), Layout::Strided(_)) = (tensor.extent(), tensor.desc().layout()) else {
            return self.whole(tensor);
        };
        let (memory, element, hull) = (tensor.memory(), tensor.desc().element(), elements.hull());
        let first_bit = 8 * extent.offset_of(memory.data) + memory.bit_offset as usize;
        let bits = element.bit_range(hull.start as i128..hull.end as i128);
        let [start, end] = [bits.start, bits.end].map(|bit| first_bit.wrapping_add(bit as usize));
        let margin =
            elements.step_over_gaps().map_or(0, |step| element.bit_range(0..step as i128).end as usize / 8 + 1);
        let copied = self.copy(extent, start / 8..end.div_ceil(8), margin)?;
        Ok(relocated(tensor, extent, copied))
    }

    fn meets_first(&mut self, tensor: &TensorRef) -> bool {
        let is_new = !self.met.iter().any(|known| TensorRef::ptr_eq(known, tensor));
        self.met.extend(is_new.then(|| tensor.clone()));
        is_new
    }
}

fn relocated(tensor: &Tensor, extent: &Extent, copied: Arc<Copied>) -> TensorRef {
    let data = copied.buffer.as_ptr().wrapping_add(extent.offset_of(tensor.memory().data));
    // SAFETY: the copy has the elements that will be read, at the same distances.
    unsafe { tensor.relocated(data.wrapping_sub(copied.bytes.start), Owner::Shared(copied)) }
}

/// Copies bytes of a file on the pool's threads.
///
/// # Safety
/// As for [`Reader::copy`].
pub unsafe fn read_into(reader: &Reader, bytes: Range<usize>, out: *mut u8) -> Result<()> {
    // SAFETY: promised by the caller.
    unsafe { read_runs(reader, 1, bytes.len(), |_| (bytes.start, 0), out) }
}

/// Copies `count` runs of `len` bytes, whose offsets in the file and in `out` are their `places`.
unsafe fn read_runs(
    reader: &Reader,
    count: usize,
    len: usize,
    places: impl Fn(usize) -> (usize, usize) + Sync,
    out: *mut u8,
) -> Result<()> {
    let (out, total) = (out.expose_provenance(), count * len);
    let task_bytes = TASK_BYTES.min(len * (TASK_BYTES / CALL_BYTES)).max(1);
    threads::try_each(total.div_ceil(task_bytes), 2 * total + count * CALL_BYTES, |task| {
        let (mut done, end) = (task * task_bytes, total.min((task + 1) * task_bytes));
        while done < end {
            let ((from, to), skipped) = (places(done / len), done % len);
            let (start, size) = (from + skipped, (len - skipped).min(end - done));
            // SAFETY: the bytes lie in a run, and their place belongs to this task.
            unsafe { reader.copy(start..start + size, std::ptr::with_exposed_provenance_mut(out + to + skipped)) }?;
            done += size;
        }
        Ok(())
    })
}

/// A copy of a view's runs, without the gaps between them.
fn gather(runs: Runs, tensor: &Tensor, extent: &Extent) -> Result<TensorRef> {
    let (lowest, buffer) = (extent.offset_of(tensor.stored_range().start), Buffer::new(runs.size())?);
    let places = |run: usize| (lowest + runs.start_of(run), run * runs.pitch);
    // SAFETY: each run lies among the view's stored bytes, and the buffer holds them all.
    extent.read(|reader| unsafe { read_runs(reader, runs.count(), runs.len, places, buffer.as_ptr()) })?;
    let data = buffer.as_ptr().wrapping_offset(-runs.desc.byte_range(tensor.first_bit()).0);
    // SAFETY: the new strides step through the runs as the old ones did.
    unsafe { Tensor::wrap(runs.desc, Memory { data, ..tensor.memory() }, || Owner::Buffer(buffer)) }
}
