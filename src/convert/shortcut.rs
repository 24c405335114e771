//! A small conversion between contiguous tensors is one call of a kernel. Planning its jobs would take longer.

use super::destination::Target;
use super::mover::Scratch;
use super::options::Rounding;
use super::pool::BYTES_PER_THREAD;
use crate::error::Result;
use crate::kernels::cast::Cast;
use crate::kernels::{DefaultFloatMode, Isa, Rows};
use crate::tensor::Tensor;

/// The bytes of a host tensor whose whole-byte elements adjoin.
#[inline(always)]
fn run_of(tensor: &Tensor) -> Option<(Rows, usize)> {
    let desc = tensor.desc();
    let is_plain = desc.is_contiguous() && !desc.element().is_packed() && tensor.lazy().is_none();
    is_plain.then(|| (Rows { start: tensor.memory().data, stride: 0 }, desc.count() * desc.dtype().whole_bytes()))
}

/// Returns false if the conversion is another kind, or has a fault for the engine to name. Then nothing of the
/// caller's has been written.
#[inline]
pub fn fill(source: &Tensor, target: &Target, rounding: Rounding) -> Result<bool> {
    let (Some((from, read)), Some((to, written))) = (run_of(source), run_of(&target.tensor)) else { return Ok(false) };
    let apart = from.start.wrapping_add(read) <= to.start || to.start.wrapping_add(written) <= from.start;
    let (dtypes, count) = ((source.desc().dtype(), target.tensor.desc().dtype()), source.desc().count());
    let one_thread_takes = if dtypes.0 == dtypes.1 { 2 * BYTES_PER_THREAD } else { BYTES_PER_THREAD };
    if read == 0 || read.saturating_add(written) > one_thread_takes || !apart {
        return Ok(false);
    }
    let (cast, _mode) = (Cast::new(dtypes.0, dtypes.1, rounding.saturate, Isa::current())?, DefaultFloatMode::enter());
    // SAFETY: both tensors have `count` elements, in bytes that lie apart. The panel is as large as the result.
    unsafe {
        if cast.is_identity() {
            to.start.copy_from_nonoverlapping(from.start, written);
        } else if target.private || rounding.saturate || !Cast::can_overflow(dtypes.0, dtypes.1) {
            return Ok(cast.run(from, to, 1, count) || rounding.saturate);
        } else {
            let scratch = Scratch::with_panel(written)?;
            if !cast.run(from, Rows { start: scratch.panel(), stride: 0 }, 1, count) {
                return Ok(false);
            }
            to.start.copy_from_nonoverlapping(scratch.panel(), written);
        }
    }
    Ok(true)
}
