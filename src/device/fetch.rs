//! The steps from a device to the host. Each starts its work and returns, and its completion runs the next.

use super::allocation::{Allocation, Storage, reach};
use super::backend::Part;
use super::job::Job;
use super::staging::{allocate, assign, start_of};
use crate::convert::Options;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::Desc;
use crate::tensor::TensorRef;
use std::ops::Range;
use std::sync::Arc;

/// The step that gets a tensor which the engine can read.
pub trait Next: FnOnce(Job, Result<TensorRef>) + Send + 'static {}

impl<F: FnOnce(Job, Result<TensorRef>) + Send + 'static> Next for F {}

/// Gives `next` a host or CUDA tensor with the stored values of `source`, which is ready.
pub fn fetch(job: Job, source: TensorRef, next: impl Next) {
    let (Some(Storage { allocation, shared }), Some(place)) = (Storage::of(&source), source.on_device()) else {
        return next(job, Ok(source));
    };
    if let Some(plain) = allocation.in_place(source.desc(), place.bit_offset, job.stream) {
        drop(source);
        return next(job, plain);
    }
    let allocation = allocation.clone();
    if shared.is_none() && Allocation::of_whole(&source).is_some() {
        drop(source);
        return receive_whole(job, allocation, next);
    }
    let part = shared.as_ref().map_or_else(|| allocation.part_for(reach(&source)), |shared| shared.part.clone());
    let memory = || allocate(part.as_ref().map_or(Ok(allocation.stored.desc.clone()), bytes)?);
    let joined = match shared {
        Some(shared) => shared.join(memory).map(|((mirror, filled), is_first)| (mirror, Some(filled), is_first)),
        None => memory().map(|mirror| (mirror, None, true)),
    };
    let shift_bits = i128::from(place.bit_offset) - part.as_ref().map_or(0, |part| part.start as i128 * 8);
    let desc = source.desc().clone();
    drop(source);
    let view =
        move |job, mirror: Result<TensorRef>| next(job, mirror.and_then(|mirror| mirror.view(desc, shift_bits, false)));
    match joined {
        Ok((mirror, Some(filled), false)) => {
            drop(allocation);
            filled.then(move |outcome| view(job, outcome.map(|()| mirror)))
        }
        Ok((mirror, filled, _)) => fill(job, allocation, part, mirror, move |job, mirror| {
            filled.inspect(|filled| _ = filled.complete(mirror.clone().map(drop)));
            view(job, mirror)
        }),
        Err(error) => {
            drop(allocation);
            view(job, Err(error))
        }
    }
}

fn bytes(part: &Range<usize>) -> Result<Desc> {
    Desc::row_major(DType::UINT8, &[part.len() as i64])
}

/// Gives `mirror` the bytes as they lie on the device.
fn fill(job: Job, source: Arc<Allocation>, part: Part, mirror: TensorRef, next: impl Next) {
    if part.is_some() || source.host_form().is_ok_and(|form| form == source.stored.desc) {
        return receive(job, source, part, mirror, next);
    }
    let queue = source.context().staging.clone();
    receive_whole(job, source, move |job, unpacked| match unpacked {
        Ok(unpacked) => assign(&queue, unpacked, mirror, Options::default(), |mirror| next(job, mirror)),
        failed => next(job, failed),
    })
}

/// Downloads a buffer, or a part of it, into `host`, which is laid out as the backend writes it.
pub fn receive(job: Job, source: Arc<Allocation>, part: Part, host: TensorRef, next: impl Next) {
    let Some(part) = part else { return download(job, source, None, host, next) };
    download(job, source.clone(), Some(part.clone()), host.clone(), move |job, received| {
        if !matches!(received, Err(Error::Unsupported(_))) {
            drop((host, source));
            return next(job, received);
        }
        source.context().stop_reading_parts();
        receive_whole(job, source, move |job, whole| {
            // SAFETY: the part lies in the whole, which is new memory, and `host` has its size.
            let cut = whole.map(|whole| unsafe {
                start_of(&host).get::<u8>().copy_from_nonoverlapping(whole.memory().data.add(part.start), part.len());
                host
            });
            next(job, cut)
        })
    })
}

fn receive_whole(job: Job, source: Arc<Allocation>, next: impl Next) {
    match source.host_form().and_then(allocate) {
        Ok(host) => download(job, source, None, host, next),
        failed => {
            drop(source);
            next(job, failed)
        }
    }
}

fn download(job: Job, source: Arc<Allocation>, part: Part, host: TensorRef, next: impl Next) {
    if host.byte_size() == 0 {
        drop(source);
        return next(job, Ok(host));
    }
    let backend = source.context().backend();
    // SAFETY: `host` is as large as the backend needs, and the callback below keeps it and the buffer.
    let (done, _) =
        job.call(&source, |transfer| unsafe { backend.download(transfer, source.handle(), part, start_of(&host)) });
    done.then(move |outcome| {
        drop(source);
        next(job, outcome.map(|()| host))
    });
}
