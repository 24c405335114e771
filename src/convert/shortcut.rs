//! A small conversion to a contiguous result is a gather and one call of a cast. Planning its jobs would take longer.

use super::cell::{self, FROM, Span, TO};
use super::destination::Target;
use super::mover::Scratch;
use super::options::Rounding;
use crate::error::Result;
use crate::kernels::cast::Cast;
use crate::kernels::shuffles::Tables;
use crate::kernels::{DefaultFloatMode, Grid, Isa, Rows};
use crate::layout::Desc;
use crate::tensor::Tensor;
use crate::threads::BYTES_PER_THREAD;
use smallvec::SmallVec;

/// Up to here, a gather is quicker whatever the strides.
const MAX_SCATTERED_ELEMENTS: usize = 4096;
/// The same for a source of long rows.
const MAX_GATHERED_BYTES: usize = 128 << 10;

/// Returns false if the conversion is another kind, or has a fault for the engine to name. Then nothing of the
/// caller's has been written.
#[inline]
pub fn fill(source: &Tensor, target: &Target, rounding: Rounding) -> Result<bool> {
    let (desc, result) = (source.desc(), target.tensor.desc());
    let is_plain = |desc: &Desc| desc.is_strided() && !desc.element().is_packed();
    if !is_plain(desc) || source.is_lazy() || source.reads_files() || !is_plain(result) || !result.is_contiguous() {
        return Ok(false);
    }
    let (dtypes, count) = ((desc.dtype(), result.dtype()), desc.count());
    let (read, written) = (count * dtypes.0.whole_bytes(), count * dtypes.1.whole_bytes());
    let one_thread_takes = BYTES_PER_THREAD * if dtypes.0 == dtypes.1 { 4 } else { 2 };
    let (stored, to, is_scattered) = (source.stored_range(), target.tensor.memory().data, !desc.is_contiguous());
    let apart = stored.end <= to || to.wrapping_add(written) <= stored.start;
    if read == 0 || read.saturating_add(written) > one_thread_takes || !apart || (is_scattered && !suits_gather(desc)) {
        return Ok(false);
    }

    let (mut from, run) = (source.memory().data, |start: *mut u8| Rows { start, stride: 0 });
    // SAFETY: both tensors have `count` elements, in bytes that lie apart. The panel holds the source and the result.
    unsafe {
        if dtypes.0 == dtypes.1 {
            if is_scattered {
                gather(desc, from, to)
            } else {
                to.copy_from_nonoverlapping(from, written)
            }
            return Ok(true);
        }
        let cast = Cast::new(dtypes.0, dtypes.1, rounding.saturate, Isa::current())?;
        let may_spoil = !target.private && !rounding.saturate && Cast::can_overflow(dtypes.0, dtypes.1);
        let scratch = (is_scattered || may_spoil).then(|| Scratch::with_panel(written + read + 64)).transpose()?;
        let panel = scratch.as_ref().map_or(to, Scratch::panel);
        if is_scattered {
            let gathered = panel.add(written.next_multiple_of(64));
            gather(desc, std::mem::replace(&mut from, gathered), gathered);
        }
        let _mode = DefaultFloatMode::enter();
        let fits = cast.run(run(from), run(if may_spoil { panel } else { to }), 1, count);
        if may_spoil && fits {
            to.copy_from_nonoverlapping(panel, written);
        }
        Ok(fits || rounding.saturate)
    }
}

fn suits_gather(desc: &Desc) -> bool {
    let (size, count) = (desc.dtype().whole_bytes(), desc.count());
    let has_long_rows = || {
        desc.shape().last().is_some_and(|&len| len as usize * size >= 32)
            && matches!(desc.strides(), Some([.., 0 | 1]))
            && count * size <= MAX_GATHERED_BYTES
    };
    !desc.element().has_parts() && (count <= MAX_SCATTERED_ELEMENTS || has_long_rows())
}

/// The fewest dimensions that give the elements in row-major order, the innermost first. Their steps count bytes.
fn spans(desc: &Desc) -> SmallVec<[Span; 8]> {
    let (size, mut spans) = (desc.dtype().whole_bytes() as isize, SmallVec::<[Span; 8]>::new());
    let dims = desc.shape().iter().zip(desc.strides().unwrap_or_default()).rev();
    for (&len, &stride) in dims.filter(|(len, _)| **len > 1) {
        let (len, step) = (len as usize, stride as isize * size);
        match spans.last_mut() {
            Some(inner) if inner.steps[FROM].checked_mul(inner.len as isize) == Some(step) => inner.len *= len,
            _ => spans.push(Span { len, steps: [cell::count(&spans) as isize * size, step] }),
        }
    }
    spans
}

/// Copies the elements that start at `from`, and are not contiguous, to `to` in row-major order.
unsafe fn gather(desc: &Desc, from: *mut u8, to: *mut u8) {
    let (size, isa, mut spans) = (desc.dtype().whole_bytes(), Isa::current(), spans(desc));
    // A grid's rows should adjoin in the source, so that it transposes in vectors, or else be many.
    let worth = |&dim: &usize| (spans[dim].len >= 4 && spans[dim].steps[FROM] == size as isize, spans[dim].len);
    let (cols, row_dim) = (spans[0], (1..spans.len()).max_by_key(worth));
    if spans.len() > 2 && row_dim.is_some_and(|dim| cols.len * spans[dim].len < 64) {
        // Such grids would cost more to start than to move, so a table lists where some dozens of elements are.
        let inner = (1..spans.len()).find(|&inner| cell::count(&spans[..inner]) >= 16).unwrap_or(spans.len());
        let (inner, outer) = spans.split_at(inner);
        let planes = cell::offsets(outer, TO, 1).into_iter().zip(cell::offsets(outer, FROM, 1)).map(Into::into);
        let tables = Tables { cols: cell::offsets(inner, FROM, 1), rows: vec![0], planes: planes.collect() };
        // SAFETY: the tables list each element once, and this kernel reads nothing ahead.
        return unsafe { isa.shufflers(size, &tables, false)[1](from, to, &tables) };
    }
    let rows = row_dim.map_or(Span { len: 1, steps: [0; 2] }, |dim| spans.remove(dim));
    let (moves, planes) = (isa.mover(size, false), &spans[1..]);
    for plane in 0..cell::count(planes) {
        let (mut starts, mut rest) = ([to, from], plane);
        for span in planes {
            starts = [TO, FROM].map(|side| starts[side].wrapping_offset((rest % span.len) as isize * span.steps[side]));
            rest /= span.len;
        }
        let grid = |side: usize| Grid { start: starts[side], down: rows.steps[side], across: cols.steps[side] };
        // SAFETY: the planes' grids hold each element once.
        unsafe { moves(grid(FROM), grid(TO), rows.len, cols.len) };
    }
}
