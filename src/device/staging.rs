//! The host memory of a transfer, and conversions on the way.

use super::backend::{INLINE_BYTES, Pointer};
use crate::convert::{self, Destination, Options};
use crate::error::Result;
use crate::event;
use crate::layout::Desc;
use crate::process::PerProcess;
use crate::tensor::{Device, Stream, Tensor, TensorRef};
use crate::threads::{self, Queue};
use std::ptr::NonNull;
use std::sync::Mutex;

/// Never NULL, which some backends read as a request for the size.
pub fn start_of(host: &Tensor) -> Pointer {
    Pointer::new(if host.byte_size() == 0 { NonNull::<u128>::dangling().as_ptr().cast() } else { host.memory().data })
}

pub fn allocate(desc: Desc) -> Result<TensorRef> {
    // A conversion into it keeps the bits after the last element.
    if desc.has_spare_bits() { Tensor::zeros(desc) } else { Ok(Destination::Fresh.provide(desc)?.tensor) }
}

/// Converts between host or CUDA tensors, and lets go of the source before `next` gets the target.
pub fn assign(
    queue: &Queue,
    source: TensorRef,
    target: TensorRef,
    options: Options,
    next: impl FnOnce(Result<TensorRef>) + Send + 'static,
) {
    let is_large = source.byte_size().max(target.byte_size()) > INLINE_BYTES;
    let route = [&source, &target].map(|side| side.is_cuda().then(|| (side.device(), side.memory().stream)));
    let work = move || {
        let outcome = threads::without_host(|| convert::assign(&source, &target, options.rounding, options.pad_value));
        event::as_callback(move || {
            drop(source);
            next(outcome.map(|()| target))
        })
    };
    match route {
        [None, None] if is_large => queue.push(work),
        [None, None] => work(),
        _ => queue_for(route).push(work),
    }
}

/// The source's and the result's stream, for those that are on a device.
type Route = [Option<(Device, Stream)>; 2];

/// Work that waits for streams has a queue for just those, so that a long kernel holds up nothing else.
fn queue_for(route: Route) -> Queue {
    static QUEUES: PerProcess<Mutex<Vec<(Route, Queue)>>> = PerProcess::new();
    let mut queues = event::lock(QUEUES.get());
    queues.retain(|(_, queue)| !queue.is_unused());
    let known = queues.iter().find(|(own, _)| *own == route).map(|(_, queue)| queue.clone());
    known.unwrap_or_else(|| {
        let queue = Queue::default();
        queues.push((route, queue.clone()));
        queue
    })
}
