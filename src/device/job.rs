//! One transfer, from the events that it waits for to the events that it completes.

use super::allocation::Allocation;
use super::backend::Transfer;
use super::format::Format;
use super::in_flight::InFlight;
use crate::error::{Error, Result, ensure, error};
use crate::event::{self, Event};
use crate::panics;
use crate::process::{Origin, Slot};
use crate::tensor::{Device, Tensor};
use smallvec::SmallVec;
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// A failure gains a label from each transfer that waited on it, until its message is this long.
const MAX_LABELLED_MESSAGE: usize = 1000;

/// What the caller says about a transfer.
#[derive(Clone, Default)]
pub struct Request<'a> {
    pub name: Option<&'a CStr>,
    pub wait_for: SmallVec<[Arc<Event>; 4]>,
    pub stream: i32,
    pub after_queued_work: bool,
    /// For a new buffer, in place of the layout policy's choice.
    pub format: Option<Format>,
}

impl Request<'_> {
    /// Names the transfer in an error that its call returns.
    pub(super) fn labelled<T>(&self, verb: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        body().map_err(|error| label(error, verb, self.name, ""))
    }

    pub(super) fn check_no_format(&self) -> Result<()> {
        ensure!(
            self.format.is_none(),
            InvalidArgument,
            "the transfer options have a format, but no device buffer is made"
        );
        Ok(())
    }
}

fn label(error: Error, verb: &str, name: Option<&CStr>, place: &str) -> Error {
    match name {
        Some(name) => error.context(format_args!("{verb} of {:?}{place}", name.to_string_lossy())),
        None => error.context(format_args!("{verb}{place}")),
    }
}

pub(super) struct Job {
    pub ready: Arc<Event>,
    /// Completes once the job has let go of its host source.
    pub host_done: Option<Arc<Event>>,
    /// The event of a buffer that the job is to make.
    made: Option<Arc<Event>>,
    unfinished: Option<Slot>,
    verb: &'static str,
    device: Device,
    name: Option<CString>,
    pub stream: i32,
    after_queued_work: bool,
}

impl Job {
    pub fn new(verb: &'static str, device: Device, request: &Request) -> Self {
        let Request { name, stream, after_queued_work, .. } = *request;
        Self {
            ready: Event::new(),
            host_done: None,
            made: None,
            unfinished: Some(event::unfinished()),
            verb,
            device,
            name: name.map(CStr::to_owned),
            stream,
            after_queued_work,
        }
    }

    /// Runs `work` with the outcome of everything that the job waits for: the request's events, and `tensors`.
    /// Queued work means that on the device of `new`, or else of the last of `tensors` that is on one.
    pub fn start(
        mut self,
        request: &Request,
        tensors: &[&Tensor],
        new: Option<&Arc<Allocation>>,
        work: impl FnOnce(Self, Result<()>) + Send + 'static,
    ) {
        self.made = new.map(|allocation| allocation.made.clone());
        let mut awaited = request.wait_for.clone();
        awaited.extend(tensors.iter().map(|tensor| tensor.ready()).filter(|ready| !ready.has_succeeded()).cloned());
        awaited.retain(|event| !event.has_succeeded());

        let on_device_of = |allocation: &Arc<Allocation>| allocation.context().in_flight[allocation.index].clone();
        let with = |tensor: &&Tensor| match tensor.is_cuda() {
            true => Some(InFlight::of_cuda(tensor.device())),
            false => Allocation::of(tensor).map(on_device_of),
        };
        let devices = new.map(on_device_of).into_iter().chain(tensors.iter().rev().filter_map(with));
        for (place, in_flight) in devices.enumerate() {
            let earlier = in_flight.track(&self.ready, place == 0 && self.after_queued_work);
            if !earlier.is_empty() {
                // Only the order matters: what became of earlier work is not this transfer's failure.
                let drained = Event::new();
                awaited.push(drained.clone());
                Event::all(&earlier).then(move |_| _ = drained.complete(Ok(())));
            }
        }
        // A forked child can complete an awaited event, but must not go on to use its parent's backend.
        let origin = Origin::here();
        let resume = move |outcome| work(self, origin.check().and(outcome));
        match &awaited[..] {
            [] => resume(Ok(())),
            [only] => only.then(resume),
            _ => Event::all(&awaited).then(resume),
        }
    }

    /// Calls a backend about `allocation`. The event that comes back holds its outcome, however that was given.
    pub fn call<T>(
        &self,
        allocation: &Allocation,
        backend: impl FnOnce(&Transfer) -> Result<T>,
    ) -> (Arc<Event>, Option<T>) {
        let done = Event::manual();
        let transfer = Transfer {
            stored: &allocation.stored,
            device: allocation.device(),
            name: self.name.as_deref().unwrap_or_default(),
            stream: self.stream,
            after_queued_work: self.after_queued_work,
            done: &done,
        };
        match backend(&transfer) {
            Ok(value) => (done, Some(value)),
            Err(error) => {
                // A backend can fail `done` first, to give a message. Success followed by a refusal is a failure.
                let failed = Event::new();
                failed.complete(done.outcome().filter(Result::is_err).unwrap_or(Err(error)));
                (failed, None)
            }
        }
    }

    /// Lets go of what the job held first, so that whoever wakes up finds that memory released.
    pub fn finish(mut self, held: impl Sized, outcome: Result<()>) {
        drop(held);
        let labelled = outcome.map_err(|error| match error.to_string().len() {
            0..MAX_LABELLED_MESSAGE => label(error, self.verb, self.name.as_deref(), &format!(" on {}", self.device)),
            _ => error,
        });
        self.complete(labelled);
    }

    fn complete(&mut self, outcome: Result<()>) {
        self.unfinished = None;
        for earlier in self.made.iter().chain(&self.host_done) {
            earlier.complete(outcome.clone());
        }
        self.ready.complete(outcome);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.ready.is_complete() {
            let abandoned = || error!(Internal, "a bug in Tenport abandoned the {}", self.verb);
            self.complete(Err(panics::unwinding().unwrap_or_else(abandoned)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_later_step_fails_the_transfer_with_its_text() {
        let (gate, mut request) = (Event::manual(), Request::default());
        request.wait_for.push(gate.clone());
        let job = Job::new("upload", Device::CPU, &request);
        let ready = job.ready.clone();
        job.start(&request, &[], None, |_job, _| panic!("a planted bug"));
        gate.complete(Ok(()));
        assert!(matches!(ready.outcome(), Some(Err(Error::Internal(text))) if text.ends_with("a planted bug")));
    }
}
