//! The transfers that write a device. What can be checked at once fails by return, and the rest by event.

use super::allocation::Allocation;
use super::context::Context;
use super::download::{check_cast, check_on_device, start_download};
use super::job::{Job, Request};
use super::store::{copy, store};
use crate::convert::{Options, Target, check_writable};
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};
use std::sync::Arc;

/// Whether a transfer can read the tensor.
fn check_source(source: &Tensor) -> Result<()> {
    if source.on_device().is_some() || source.is_cuda() { check_on_device(source) } else { source.check_host_memory() }
}

impl Context {
    /// A host tensor's values on a device, and the event which says that the host tensor is no longer read.
    pub fn upload(
        self: &Arc<Self>,
        source: &TensorRef,
        device_id: i32,
        request: &Request,
    ) -> Result<(TensorRef, Arc<Event>)> {
        request.labelled("upload", || {
            let on_host = source.on_device().is_none();
            ensure!(on_host, InvalidArgument, "the tensor is in a device context already; copy it instead");
            let host_done = Event::new();
            Ok((self.place("upload", source, device_id, request, Some(host_done.clone()))?, host_done))
        })
    }

    /// A device tensor's values in a new buffer, on any device of this context.
    pub fn copy(self: &Arc<Self>, source: &TensorRef, device_id: i32, request: &Request) -> Result<TensorRef> {
        request.labelled("copy", || {
            check_on_device(source).and_then(|()| self.place("copy", source, device_id, request, None))
        })
    }

    fn place(
        self: &Arc<Self>,
        verb: &'static str,
        source: &TensorRef,
        device_id: i32,
        request: &Request,
        host_done: Option<Arc<Event>>,
    ) -> Result<TensorRef> {
        check_source(source)?;
        let (index, mut logical, whole) = (self.index_of(device_id)?, source.logical(), Allocation::of_whole(source));
        if logical.element.dtype().has_row_blocks() {
            logical.element = source.desc().element_of_copy(source.desc().shape());
        }
        let as_asked = |logical: &Desc| match request.format {
            None => {
                self.storage_for(logical, self.choose(request.name.unwrap_or_default(), logical, self.device(index))?)
            }
            format => self.storage_for(logical, format),
        };
        let (stored, options) = match whole {
            Some(own) if Arc::ptr_eq(own.context(), self) && request.format.is_none() => {
                (own.stored.of_copy()?, Options::default())
            }
            // Tiles keep any extra padding that they have.
            _ if !source.desc().is_strided()
                && (logical.element, logical.arrangement) == (source.desc().element(), source.desc().arrangement()) =>
            {
                as_asked(&source.desc().densified()?)?
            }
            _ => as_asked(&logical.desc(source.desc().shape())?)?,
        };
        // What has been decoded cannot be encoded again on its way back.
        if logical.element.dtype().has_row_blocks() && stored.desc.element() != logical.element {
            logical.element = logical.element.dtype().decoded().into();
        }
        let direct = options.pad_value.to_bits() == 0
            && stored.device_layout.is_none()
            && whole
                .filter(|from| from.is_unused_by_kernels())
                .is_some_and(|from| from.stored == stored && self.backend().can_copy_from(from.context().backend()));

        let (target, mut job) = (Allocation::new(self, index, stored), Job::new(verb, self.device(index), request));
        job.host_done = host_done;
        let (result, held) = (target.tensor(logical, false, job.ready.clone()), (source.clone(), target.clone()));
        job.start(request, &[source], Some(&target), move |job, awaited| match awaited {
            Err(_) => job.finish(held, awaited),
            Ok(()) if direct => copy(job, held.0, held.1),
            Ok(()) => store(job, held.0, held.1, options, false),
        });
        Ok(result)
    }
}

/// Writes a tensor's values into an existing one. At least one of the two is on a device.
pub fn transfer_to(source: &TensorRef, destination: &TensorRef, request: &Request) -> Result<Arc<Event>> {
    request.labelled("transfer", || {
        let (from, to) = (source.desc().shape(), destination.desc().shape());
        ensure!(from == to, InvalidArgument, "the source has shape {from:?}, but the destination has {to:?}");
        if destination.is_cuda() {
            check_source(source).and(check_on_device(destination)).and(check_writable(destination))?;
            return start_download(source, destination.clone(), Options::default(), request);
        }
        let Some(target) = Allocation::of(destination).cloned() else {
            // Without its ready event, the destination is checked without waiting for it.
            let unguarded = Target::existing(&destination.unguarded()?)?.tensor;
            check_on_device(source)?;
            let mut request = request.clone();
            request.wait_for.push(destination.ready().clone());
            return start_download(source, unguarded, Options::default(), &request);
        };
        request.check_no_format()?;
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
            Ok(()) => store(job, held.0, held.1, Options::default(), true),
            Err(_) => job.finish(held, awaited),
        });
        Ok(ready)
    })
}
