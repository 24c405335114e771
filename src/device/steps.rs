//! The steps of a transfer. Each starts its work and returns, and its completion runs the next.

use super::allocation::Allocation;
use super::backend::Pointer;
use super::job::Job;
use super::queue::Queue;
use crate::convert::{self, Destination, Options};
use crate::error::Result;
use crate::event::{self, Event};
use crate::layout::Desc;
use crate::tensor::Tensor;
use std::ptr::NonNull;
use std::sync::Arc;

/// Up to this size, converting takes less time than waking another thread.
const INLINE_BYTES: usize = 64 << 10;

/// Whether a host tensor's stored bytes are just those of a dense description.
pub fn has_bytes_of(tensor: &Tensor, desc: &Desc) -> bool {
    let own = tensor.desc();
    let same_layout = if desc.is_strided() { own.is_contiguous() } else { own == desc };
    // A packed view may share its first or last byte with its neighbours.
    let whole_bytes = tensor.memory().bit_offset == 0
        && (!desc.is_strided() || (own.count() % 8 * own.element().stored_bits()).is_multiple_of(8));
    same_layout && own.element() == desc.element() && whole_bytes
}

/// Never NULL, which some backends read as a request for the size.
fn start_of(host: &Tensor) -> Pointer {
    Pointer::new(if host.byte_size() == 0 { NonNull::<u128>::dangling().as_ptr().cast() } else { host.memory().data })
}

pub fn allocate(desc: Desc) -> Result<Arc<Tensor>> {
    Ok(Destination::Fresh.provide(desc)?.tensor)
}

/// Downloads the whole buffer that a device tensor lies in into `host`, which is laid out as the backend writes it.
pub fn receive(
    job: Job,
    source: Arc<Tensor>,
    host: Arc<Tensor>,
    next: impl FnOnce(Job, Result<Arc<Tensor>>) + Send + 'static,
) {
    let Some(allocation) = Allocation::of(&source).filter(|_| host.byte_size() > 0) else {
        drop(source);
        return next(job, Ok(host));
    };
    let backend = allocation.context().backend();
    // SAFETY: `host` is as large as the backend needs, and the callback below keeps it and the buffer.
    let (done, _) =
        job.call(allocation, |transfer| unsafe { backend.download(transfer, allocation.handle(), start_of(&host)) });
    done.then(move |outcome| {
        drop(source);
        next(job, outcome.map(|()| host))
    });
}

/// Gives `next` a host tensor with the stored values of `source`, which is ready.
pub fn fetch(job: Job, source: Arc<Tensor>, next: impl FnOnce(Job, Result<Arc<Tensor>>) + Send + 'static) {
    let (Some(allocation), Some(place)) = (Allocation::of(&source), source.on_device()) else {
        return next(job, Ok(source));
    };
    let is_view = Allocation::of_whole(&source).is_none();
    let view = is_view.then(|| (source.desc().clone(), place.bit_offset, allocation.desc.clone()));
    let staging = allocation.context().repacked(&allocation.desc, true).and_then(allocate);
    let Ok(staging) = staging else {
        drop(source);
        return next(job, staging);
    };
    receive(job, source, staging, |job, whole| {
        let viewed = whole.and_then(|whole| {
            let Some((desc, bit_offset, stored)) = view else { return Ok(whole) };
            let repack = || convert::convert(&whole, &Options::like(&stored), Destination::Fresh);
            let whole = if *whole.desc() == stored { whole.clone() } else { repack()? };
            whole.view(desc, bit_offset.into(), false)
        });
        next(job, viewed)
    });
}

/// Converts between host tensors, and lets go of the source before `next` gets the target.
pub fn assign(
    queue: &Queue,
    source: Arc<Tensor>,
    target: Arc<Tensor>,
    options: Options,
    next: impl FnOnce(Result<Arc<Tensor>>) + Send + 'static,
) {
    let is_large = source.byte_size().max(target.byte_size()) > INLINE_BYTES;
    let work = move || {
        let outcome = convert::assign(&source, &target, options.rounding, options.pad_value);
        event::as_callback(move || {
            drop(source);
            next(outcome.map(|()| target))
        })
    };
    if is_large { queue.push(work) } else { work() }
}

/// Moves any ready tensor into an allocation: a new buffer, or with `fill` the one that it has.
pub fn store(job: Job, source: Arc<Tensor>, target: Arc<Allocation>, options: Options, fill: bool) {
    fetch(job, source, move |job, host| {
        let prepared = host.and_then(|host| {
            let form = target.context().repacked(&target.desc, true)?;
            let as_it_is = has_bytes_of(&host, &form) && (form.is_strided() || options.pad_value.to_bits() == 0);
            Ok((host, if as_it_is { None } else { Some(allocate(form)?) }))
        });
        match prepared {
            Ok((host, None)) => {
                let released = job.host_done.clone().unwrap_or_else(Event::new);
                send(job, host, released, target, fill)
            }
            Ok((host, Some(staging))) => {
                assign(&target.context().conversions.clone(), host, staging, options, move |staging| match staging {
                    Ok(staging) => {
                        job.host_done.as_ref().inspect(|host_done| _ = host_done.complete(Ok(())));
                        send(job, staging, Event::new(), target, fill)
                    }
                    Err(error) => finish(job, target, Err(error)),
                })
            }
            Err(error) => finish(job, target, Err(error)),
        }
    })
}

/// Uploads bytes that are laid out as the backend reads them. `released` completes once `host` is let go.
fn send(job: Job, host: Arc<Tensor>, released: Arc<Event>, target: Arc<Allocation>, fill: bool) {
    let (backend, host_done) = (target.context().backend(), Event::manual());
    // SAFETY: `host` has the allocation's bytes, and the callbacks below keep it and the buffer long enough.
    let (done, _) = job.call(&target, |transfer| unsafe {
        match fill {
            true => backend.fill(transfer, start_of(&host), &host_done, target.handle()),
            false => backend.upload(transfer, start_of(&host), &host_done).map(|buffer| target.set_buffer(buffer)),
        }
    });
    let signal = released.clone();
    host_done.then(move |_| {
        drop(host);
        signal.complete(Ok(()));
    });
    done.then(move |outcome| {
        host_done.complete(Ok(()));
        released.then(move |_| finish(job, target, outcome));
    });
}

/// Copies a whole buffer to one with the same description, directly if the backend can.
pub fn copy(job: Job, source: Arc<Tensor>, target: Arc<Allocation>) {
    let (backend, handle) =
        (target.context().backend(), Allocation::of(&source).map_or(Pointer::NULL, Allocation::handle));
    // SAFETY: the source's backend is of this one's family, and the callback below keeps both buffers.
    let (done, started) = job.call(&target, |transfer| unsafe { backend.copy(transfer, handle, source.device()) });
    match started {
        Some(None) => return store(job, source, target, Options::default(), false),
        Some(Some(buffer)) => target.set_buffer(buffer),
        None => {}
    }
    done.then(move |outcome| finish(job, (source, target), outcome));
}

/// Lets go of what the job held, and then completes it.
pub fn finish(job: Job, held: impl Sized, outcome: Result<()>) {
    drop(held);
    job.finish(outcome);
}
