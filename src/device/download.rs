//! The transfers from a device to the host. What can be checked at once fails by return, and the rest by event.

use super::allocation::{Allocation, Storage, reach};
use super::backend::Part;
use super::fetch::{fetch, receive};
use super::job::{Job, Request};
use super::staging::{allocate, assign};
use crate::convert::{self, Destination, Options};
use crate::cuda::Gpu;
use crate::error::Result;
use crate::event::{self, Event};
use crate::tensor::{Tensor, TensorRef};
use crate::threads::Queue;
use smallvec::SmallVec;
use std::sync::{Arc, OnceLock};

/// Whether a transfer can read the tensor from its device: a context's, or any of CUDA's.
pub(super) fn check_on_device(source: &Tensor) -> Result<()> {
    if source.is_cuda() { Gpu::of(source.device()).map(drop) } else { Allocation::usable(source).map(drop) }
}

fn provide(source: &Tensor, options: &Options, destination: Destination) -> Result<TensorRef> {
    check_on_device(source)?;
    Ok(destination.provide(options.result(source.logical().element.dtype(), source.desc().shape())?)?.tensor)
}

/// A device tensor's values in a new host tensor, by default as they were before the layout policy.
pub fn download(
    source: &TensorRef,
    options: &Options,
    destination: Destination,
    request: &Request,
) -> Result<TensorRef> {
    request.labelled("download", || {
        let target = provide(source, options, destination)?;
        Ok(target.awaiting(start_download(source, target.clone(), *options, request)?))
    })
}

/// The same, for memory that only the caller looks at.
pub fn download_into(
    source: &TensorRef,
    options: &Options,
    destination: Destination,
    request: &Request,
) -> Result<Arc<Event>> {
    request.labelled("download", || start_download(source, provide(source, options, destination)?, *options, request))
}

/// Converts any tensor and waits for the result. A device tensor is downloaded straight into it where it can be.
pub fn read(source: &TensorRef, options: &Options, destination: Destination) -> Result<TensorRef> {
    if source.on_device().is_none() {
        return convert::convert(source, options, destination);
    }
    download_now(source, *options, || provide(source, options, destination))
}

fn download_now(source: &TensorRef, options: Options, target: impl FnOnce() -> Result<TensorRef>) -> Result<TensorRef> {
    Allocation::usable(source)?;
    event::check_may_wait()?;
    source.wait()?;
    let target = target()?;
    let staged = Arc::new(OnceLock::new());
    start(source, target.clone(), options, &Request::default(), Some(staged.clone()))?.wait(None)?;
    // This thread converts, so that its executor does the work and can cancel it.
    if let Some(host) = staged.get() {
        let converted = convert::assign(host, &target, options.rounding, options.pad_value);
        converted.map_err(|error| error.context(format_args!("download on {}", source.device())))?;
    }
    Ok(target)
}

/// `target` is a writable host or CUDA tensor of the source's shape.
pub(super) fn start_download(
    source: &TensorRef,
    target: TensorRef,
    options: Options,
    request: &Request,
) -> Result<Arc<Event>> {
    start(source, target, options, request, None)
}

/// With `staged`, values that need converting are left there, and `target` is not written.
fn start(
    source: &TensorRef,
    target: TensorRef,
    options: Options,
    request: &Request,
    staged: Option<Arc<OnceLock<TensorRef>>>,
) -> Result<Arc<Event>> {
    request.check_no_format()?;
    check_cast(source, &target)?;
    let (mut direct, mut queue) = (None, Queue::default());
    if let Some(allocation) = Allocation::of(source) {
        let part = allocation.part_for(reach(source));
        let is_direct = !target.is_cuda()
            && allocation.is_unused_by_kernels()
            && arrives_as(source, allocation, &part, &target, &options)?;
        (direct, queue) = (is_direct.then(|| (allocation.clone(), part)), allocation.context().staging.clone());
    }

    let job = match target.is_cuda() {
        true => Job::new("transfer", target.device(), request),
        false => Job::new("download", source.device(), request),
    };
    let (ready, held) = (job.ready.clone(), source.clone());
    let finish = |job: Job, target: Result<TensorRef>| job.finish((), target.map(drop));
    let written = target.is_cuda().then(|| target.clone());
    let tensors = SmallVec::<[&Tensor; 2]>::from_iter([Some(&**source), written.as_deref()].into_iter().flatten());
    job.start(request, &tensors, None, move |job, awaited| match (awaited, direct) {
        (Err(error), direct) => job.finish((held, direct, target), Err(error)),
        (Ok(()), Some((allocation, part))) => {
            drop(held);
            receive(job, allocation, part, target, finish)
        }
        (Ok(()), None) => fetch(job, held, move |job, host| match (host, staged) {
            (Ok(host), Some(staged)) => job.finish((staged.set(host), staged, target), Ok(())),
            (Ok(host), None) => assign(&queue, host, target, options, move |target| finish(job, target)),
            (Err(error), _) => job.finish(target, Err(error)),
        }),
    });
    Ok(ready)
}

/// Whether downloading `part` gives just the bytes of `target`, so that nothing need be staged.
fn arrives_as(
    source: &Tensor,
    allocation: &Allocation,
    part: &Part,
    target: &Tensor,
    options: &Options,
) -> Result<bool> {
    if Storage::of(source).is_some_and(|storage| storage.shared.is_some()) {
        return Ok(false);
    }
    if Allocation::of_whole(source).is_some() {
        return Ok(target.has_bytes_of(&allocation.host_form()?, options.pad_value));
    }
    let starts_a_byte = source.memory().bit_offset.is_multiple_of(8);
    Ok(part.is_some() && starts_a_byte && target.has_bytes_of(source.desc(), options.pad_value))
}

pub(super) fn check_cast(source: &Tensor, target: &Tensor) -> Result<()> {
    convert::describe(source.desc(), &Options::like(target.desc())).map(drop)
}

/// Waits for a device tensor and downloads it, converting only to restore its logical dtype.
pub(super) fn to_host(source: &TensorRef) -> Result<TensorRef> {
    download_now(source, Options::default(), || allocate(source.host_desc()?))
}
