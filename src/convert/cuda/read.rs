//! From a CUDA tensor to the host.

use super::slabs::Slabs;
use crate::convert::compile::Conversion;
use crate::convert::destination::{Destination, Target};
use crate::convert::options::Rounding;
use crate::convert::program::{Request, Source};
use crate::convert::{cache, call};
use crate::cuda::{self, Gpu};
use crate::dtype::DType;
use crate::error::Result;
use crate::feature;
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};
use crate::threads::progress;

/// A device moves narrower gaps sooner than it skips them.
const NARROW_GAP: usize = 64;

/// A host copy. It keeps the description, unless that is mostly gaps.
pub fn download(source: &Tensor) -> Result<TensorRef> {
    feature::DEVICES.require()?;
    Gpu::of(source.device())?;
    let (desc, element) = (source.desc(), source.desc().element());
    let is_plain = desc.is_strided() && !element.is_packed() && !element.dtype().is_encoded();
    if is_plain && source.byte_size() / 2 > desc.count().saturating_mul(element.stored_bits() / 8) {
        let target = Destination::Fresh.provide(Desc::row_major(element, desc.shape())?)?;
        let conversion = Conversion::new(target.tensor.desc().clone(), Rounding::default(), 0.0);
        return convert_slabs(source, &conversion, &target).map(|()| target.tensor);
    }
    let bytes = Destination::Fresh.provide(Desc::row_major(DType::UINT8, &[source.byte_size() as i64])?)?.tensor;
    copy_bytes(source, &bytes)?;
    let first_bit = source.first_bit();
    bytes.view(desc.clone(), i128::from(first_bit) - 8 * desc.byte_range(first_bit).0 as i128, false)
}

/// Converts the source as it arrives. False, with nothing done, if it must first be on the host as a whole.
pub fn convert(source: &Tensor, conversion: &Conversion, target: &Target) -> Result<bool> {
    feature::DEVICES.require()?;
    if conversion.may_keep_bytes() && source.has_bytes_of(&conversion.result, 0.0) && target.tensor.first_bit() == 0 {
        return copy_bytes(source, &target.tensor).map(|()| true);
    }
    let desc = source.desc();
    if desc.is_strided() && desc.count() > 0 && conversion.takes_slabs(desc) {
        return convert_slabs(source, conversion, target).map(|()| true);
    }
    Ok(false)
}

/// Both store as many bytes.
fn copy_bytes(source: &Tensor, result: &Tensor) -> Result<()> {
    // SAFETY: the result is the host's, and ready to be written.
    if source.byte_size() == 0 || unsafe { cuda::copy_directly(source, result) }? {
        return Ok(());
    }
    let target = Target::staging(result.bytes_view()?);
    let conversion = Conversion::new(target.tensor.desc().clone(), Rounding::default(), 0.0);
    convert_slabs(&*source.bytes_view()?, &conversion, &target)
}

fn convert_slabs(source: &Tensor, conversion: &Conversion, target: &Target) -> Result<()> {
    cuda::wait_while_busy(source)?;
    let slabs = Slabs::of(source, NARROW_GAP)?;
    let count = slabs.count();
    let start = |index| {
        let slab = slabs.get(index)?;
        // SAFETY: the runs are those of a view of the source, which outlives this call and its copies.
        unsafe { cuda::download(&slab.view, &slab.runs) }.map(|copy| (slab, copy))
    };
    let (mut index, mut next) = (0, Some(start(0)?));
    while let Some((slab, copy)) = next {
        progress::report(index, count)?;
        next = (index + 1 < count).then(|| start(index + 1)).transpose()?;
        let buffer = copy.wait()?;
        // SAFETY: the buffer holds the runs, and is dropped last.
        let values = unsafe { buffer.holding(slab.runs.desc, slab.view.first_bit()) }?;
        let program = match count {
            1 => cache::program_for(&values, conversion)?,
            // No two slabs have the same program, so they stay out of the cache.
            _ => conversion.of_slab(&slab.start).compile(Source { desc: values.desc(), is_lazy: false })?.into(),
        };
        progress::part(index, 1, count, || call::fill(&program, &values, target))?;
        index += 1;
    }
    Ok(())
}
