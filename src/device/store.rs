//! The steps into a device's buffer.

use super::allocation::Allocation;
use super::fetch::fetch;
use super::job::Job;
use super::staging::{allocate, assign, start_of};
use crate::convert::Options;
use crate::error::Result;
use crate::event::{self, Event};
use crate::tensor::{Tensor, TensorRef};
use std::sync::Arc;

/// Moves any ready tensor into an allocation: a new buffer, or with `fill` the one that it has.
pub fn store(job: Job, source: TensorRef, target: Arc<Allocation>, options: Options, fill: bool) {
    fetch(job, source, move |job, host| {
        let routed = host.and_then(|host| Ok((way(&host, &target, &options)?, host)));
        match routed {
            Ok((Way::InPlace, host)) => convert_in_place(job, host, target, options, fill),
            Ok((Way::AsItIs, host)) => {
                let released = job.host_done.clone().unwrap_or_else(Event::new);
                send(job, host, released, target, fill)
            }
            Ok((Way::Staged(staging), host)) => {
                assign(&target.context().staging.clone(), host, staging, options, move |staging| match staging {
                    Ok(staging) => {
                        job.host_done.as_ref().inspect(|host_done| _ = host_done.complete(Ok(())));
                        send(job, staging, Event::new(), target, fill)
                    }
                    Err(error) => job.finish(target, Err(error)),
                })
            }
            Err(error) => job.finish(target, Err(error)),
        }
    })
}

enum Way {
    /// The backend takes the source's own bytes.
    AsItIs,
    /// It takes those of this host tensor, once the source has been converted into it.
    Staged(TensorRef),
    /// The engine converts straight into its buffer.
    InPlace,
}

fn way(source: &Tensor, target: &Allocation, options: &Options) -> Result<Way> {
    if !target.is_unused_by_kernels() {
        return Ok(Way::InPlace);
    }
    let form = target.host_form()?;
    if source.has_bytes_of(&form, options.pad_value) && !source.reads_files() && !source.is_cuda() {
        return Ok(Way::AsItIs);
    }
    // Staging clears the bits after the last element.
    match target.context().backend().in_place() {
        Some(_) if !form.has_spare_bits() => Ok(Way::InPlace),
        _ => allocate(form).map(Way::Staged),
    }
}

fn convert_in_place(job: Job, source: TensorRef, target: Arc<Allocation>, options: Options, fill: bool) {
    let backend = target.context().backend().in_place().expect("`way` asked");
    if !fill {
        match job.call(&target, |transfer| backend.allocate(transfer)) {
            (_, Some(buffer)) => target.set_buffer(buffer),
            (failed, None) => return failed.then(move |outcome| job.finish((source, target), outcome)),
        }
    }
    match target.in_place(&target.stored.desc, 0, job.stream).expect("`way` asked") {
        Ok(result) => assign(&target.context().staging.clone(), source, result, options, move |result| {
            job.finish(target, result.map(drop))
        }),
        Err(error) => job.finish((source, target), Err(error)),
    }
}

/// Uploads bytes that are laid out as the backend reads them. `released` completes once `host` is let go.
fn send(job: Job, host: TensorRef, released: Arc<Event>, target: Arc<Allocation>, fill: bool) {
    let context = target.context();
    let queue = context.backend().upload_blocks(&target.stored, target.device()).then(|| context.staging.clone());
    let start = move || {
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
            released.then(move |_| job.finish(target, outcome));
        });
    };
    match queue {
        Some(queue) => queue.push(|| event::as_callback(start)),
        None => start(),
    }
}

/// Copies the whole buffer of `source` to one with the same description, directly if the backend can.
pub fn copy(job: Job, source: TensorRef, target: Arc<Allocation>) {
    let (backend, from) = (target.context().backend(), Allocation::of(&source).expect("a copy is from a device"));
    // SAFETY: this backend can copy from the source's, and the callback below keeps both buffers.
    let (done, started) = job.call(&target, |transfer| unsafe { backend.copy(transfer, from.handle(), from.device()) });
    match started {
        Some(None) => return store(job, source, target, Options::default(), false),
        Some(Some(buffer)) => target.set_buffer(buffer),
        None => {}
    }
    done.then(move |outcome| job.finish((source, target), outcome));
}
