//! The transfers that callers start. What can be checked at once fails by return, and the rest by event.

use super::allocation::Allocation;
use super::context::Context;
use super::job::{Job, Request};
use super::steps::{self, finish};
use crate::convert::{self, Destination, Options, Target};
use crate::error::{Result, ensure, error};
use crate::event::{self, Event};
use crate::tensor::Tensor;
use std::sync::Arc;

fn allocation_of(tensor: &Tensor) -> Result<&Allocation> {
    let not_in_context = || error!(InvalidArgument, "the tensor is on {}, but in no device context", tensor.device());
    let allocation = Allocation::of(tensor).ok_or_else(not_in_context)?;
    allocation.context().check_process().map(|()| allocation)
}

/// Whether a transfer can read the tensor.
fn check_source(source: &Tensor) -> Result<()> {
    if source.on_device().is_some() { allocation_of(source).map(drop) } else { source.check_host_memory() }
}

impl Context {
    /// A host tensor's values on a device, and the event which says that the host tensor is no longer read.
    pub fn upload(
        self: &Arc<Self>,
        source: &Arc<Tensor>,
        device_id: i32,
        request: &Request,
    ) -> Result<(Arc<Tensor>, Arc<Event>)> {
        request.labelled("upload", || {
            let on_host = source.on_device().is_none();
            ensure!(on_host, InvalidArgument, "the tensor is in a device context already; copy it instead");
            let host_done = Event::new();
            Ok((self.place("upload", source, device_id, request, Some(host_done.clone()))?, host_done))
        })
    }

    /// A device tensor's values in a new buffer, on any device of this context.
    pub fn copy(self: &Arc<Self>, source: &Arc<Tensor>, device_id: i32, request: &Request) -> Result<Arc<Tensor>> {
        request.labelled("copy", || {
            allocation_of(source).and_then(|_| self.place("copy", source, device_id, request, None))
        })
    }

    fn place(
        self: &Arc<Self>,
        verb: &'static str,
        source: &Arc<Tensor>,
        device_id: i32,
        request: &Request,
        host_done: Option<Arc<Event>>,
    ) -> Result<Arc<Tensor>> {
        check_source(source)?;
        let (index, logical, whole) = (self.index_of(device_id)?, source.logical(), Allocation::of_whole(source));
        let (stored, options) = match whole {
            Some(allocation) if Arc::ptr_eq(allocation.context(), self) => {
                (allocation.desc.clone(), Options::default())
            }
            // Tiles keep any extra padding that they have.
            _ if !source.desc().is_strided()
                && (logical.element, logical.arrangement) == (source.desc().element(), source.desc().arrangement()) =>
            {
                self.storage_for(source.desc(), self.device(index))?
            }
            _ => self.storage_for(&logical.desc(source.desc().shape())?, self.device(index))?,
        };
        let direct = options.pad_value.to_bits() == 0
            && whole.is_some_and(|from| {
                from.desc == stored && from.context().backend().family() == self.backend().family()
            });

        let (target, mut job) = (Allocation::new(self, index, stored), Job::new(verb, self.device(index), request));
        job.host_done = host_done;
        let (result, held) = (target.tensor(logical, false, job.ready.clone()), (source.clone(), target.clone()));
        job.start(request, &[source], Some(&target), move |job, awaited| match awaited {
            Err(_) => finish(job, held, awaited),
            Ok(()) if direct => steps::copy(job, held.0, held.1),
            Ok(()) => steps::store(job, held.0, held.1, options, false),
        });
        Ok(result)
    }
}

fn provide(source: &Tensor, options: &Options, destination: Destination) -> Result<Arc<Tensor>> {
    allocation_of(source)?;
    Ok(destination.provide(options.result(source.logical().element.dtype(), source.desc().shape())?)?.tensor)
}

/// A device tensor's values in a new host tensor, by default as they were before the layout policy.
pub fn download(
    source: &Arc<Tensor>,
    options: &Options,
    destination: Destination,
    request: &Request,
) -> Result<Arc<Tensor>> {
    request.labelled("download", || {
        let target = provide(source, options, destination)?;
        Ok(target.awaiting(start_download(source, target.clone(), *options, request)?))
    })
}

/// The same, for memory that only the caller looks at.
pub fn download_into(
    source: &Arc<Tensor>,
    options: &Options,
    destination: Destination,
    request: &Request,
) -> Result<Arc<Event>> {
    request.labelled("download", || start_download(source, provide(source, options, destination)?, *options, request))
}

/// Converts any tensor and waits for the result. A device tensor is downloaded straight into it where it can be.
pub fn read(source: &Arc<Tensor>, options: &Options, destination: Destination) -> Result<Arc<Tensor>> {
    if source.on_device().is_none() {
        return convert::convert(source, options, destination);
    }
    download_now(source, *options, || provide(source, options, destination))
}

fn download_now(
    source: &Arc<Tensor>,
    options: Options,
    target: impl FnOnce() -> Result<Arc<Tensor>>,
) -> Result<Arc<Tensor>> {
    allocation_of(source)?;
    event::check_may_wait()?;
    source.wait()?;
    let target = target()?;
    start_download(source, target.clone(), options, &Request::default())?.wait(None)?;
    Ok(target)
}

/// `target` is a writable host tensor of the source's shape.
fn start_download(
    source: &Arc<Tensor>,
    target: Arc<Tensor>,
    options: Options,
    request: &Request,
) -> Result<Arc<Event>> {
    let allocation = allocation_of(source)?;
    let context = allocation.context();
    check_cast(source, &target)?;
    let direct = Allocation::of_whole(source).is_some()
        && (target.desc().is_strided() || options.pad_value.to_bits() == 0)
        && steps::has_bytes_of(&target, &context.repacked(&allocation.desc, true)?);

    let (job, queue) = (Job::new("download", source.device(), request), context.conversions.clone());
    let (ready, held) = (job.ready.clone(), source.clone());
    job.start(request, &[source], None, move |job, awaited| match awaited {
        Err(_) => finish(job, (held, target), awaited),
        Ok(()) if direct => steps::receive(job, held, target, |job, target| job.finish(target.map(drop))),
        Ok(()) => steps::fetch(job, held, move |job, host| match host {
            Ok(host) => steps::assign(&queue, host, target, options, |target| job.finish(target.map(drop))),
            Err(error) => finish(job, target, Err(error)),
        }),
    });
    Ok(ready)
}

fn check_cast(source: &Tensor, target: &Tensor) -> Result<()> {
    convert::describe(source.desc(), &Options::like(target.desc())).map(drop)
}

/// Writes a tensor's values into an existing one. At least one of the two is in a context.
pub fn transfer_to(source: &Arc<Tensor>, destination: &Arc<Tensor>, request: &Request) -> Result<Arc<Event>> {
    request.labelled("transfer", || {
        let (from, to) = (source.desc().shape(), destination.desc().shape());
        ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
        let Some(target) = Allocation::shared(destination) else {
            // Without its ready event, the destination is checked without waiting for it.
            let unguarded = Target::existing(&destination.unguarded()?)?.tensor;
            let mut request = request.clone();
            request.wait_for.push(destination.ready().clone());
            return start_download(source, unguarded, Options::default(), &request);
        };
        check_source(source)?;
        check_source(destination)?;
        let can_fill = target.context().backend().can_fill();
        ensure!(can_fill, Unsupported, "the destination's backend cannot write into an existing buffer");
        ensure!(!destination.memory().read_only, ReadOnly, "the destination is read-only");
        let is_whole = Allocation::of_whole(destination).is_some();
        ensure!(is_whole, Unsupported, "the destination is a view; only a whole device tensor can be filled");
        check_cast(source, destination)?;

        let job = Job::new("transfer", destination.device(), request);
        let (ready, held) = (job.ready.clone(), (source.clone(), target));
        job.start(request, &[source, destination], None, move |job, awaited| match awaited {
            Ok(()) => steps::store(job, held.0, held.1, Options::default(), true),
            Err(_) => finish(job, held, awaited),
        });
        Ok(ready)
    })
}

/// Waits for a device tensor and downloads it, converting only to restore its logical dtype.
pub(super) fn to_host(source: &Arc<Tensor>) -> Result<Arc<Tensor>> {
    download_now(source, Options::default(), || steps::allocate(source.host_desc()?))
}
