//! A program that a caller holds, and runs on memory of its own.

use super::call::fill;
use super::destination::{CallerBuffer, Destination};
use super::memory::Address;
use super::program::{Program, Request, Source};
use super::schedule::Ends;
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::tensor::{Memory, Owner, Tensor, TensorRef};
use std::ffi::CString;
use std::sync::Arc;

type Call = dyn Fn(&TensorRef, Destination) -> Result<TensorRef> + Send + Sync;
type Finish = dyn Fn(*mut u8) + Send + Sync;

pub struct HeldProgram {
    program: Program,
    pub explanation: CString,
    new_memory: Destination,
    /// The same request of a tensor that lies otherwise.
    call: Box<Call>,
    finish: Option<Arc<Finish>>,
    takes_addresses: bool,
}

impl HeldProgram {
    pub fn new(source: &Desc, request: &impl Request, new_memory: Destination, call: Box<Call>) -> Result<Self> {
        let program = request.compile(Source { desc: source, is_lazy: false })?;
        let explanation = CString::new(program.explain()).unwrap_or_default();
        Ok(Self { explanation, program, new_memory, call, finish: None, takes_addresses: true })
    }

    /// `finish` is given each result that the program has filled, and adds what does not come from the source.
    pub fn finished_by(self, finish: Arc<Finish>) -> Self {
        Self { finish: Some(finish), ..self }
    }

    /// For a program that was compiled for what a device tensor's download gives, and not for its stored bytes.
    pub fn only_for_tensors(self) -> Self {
        Self { takes_addresses: false, ..self }
    }

    pub fn result(&self) -> &Desc {
        self.program.result()
    }

    /// # Safety
    /// `source` is element `[0, …, 0]` of stored bytes that are readable, and `result` is writable, for these sizes.
    #[inline]
    pub unsafe fn run(&self, (source, source_size): (*mut u8, usize), (result, size): (*mut u8, usize)) -> Result<()> {
        ensure!(
            self.takes_addresses,
            InvalidArgument,
            "the program's source has a logical_dtype, so it runs only on tensors; call tenport_program_run_tensor"
        );
        let (desc, written) = (self.program.source().desc, self.result().byte_size());
        let (start, read) = desc.byte_range(0);
        ensure!(source_size >= read, BufferTooSmall, "the source holds {source_size} bytes, but {read} are needed");
        let lowest = source.wrapping_offset(start);
        let apart = lowest.wrapping_add(read) <= result || result.wrapping_add(written) <= lowest;
        let (from, to) = (Address::plain(source), Address::plain(result));
        let ends = Ends { source: from, result: to, is_zeroed: false, owns_last_byte: true, is_callers: true };
        // SAFETY: promised by the caller, and checked.
        unsafe {
            if apart && size >= written && !source.is_null() && !result.is_null() && self.program.run(&ends)? {
                self.finish.iter().for_each(|finish| finish(result));
                return Ok(());
            }
            // The way of tensors names the fault.
            let source = Tensor::wrap(desc.clone(), Memory::host(source), || Owner::Borrowed)
                .map_err(|error| error.context("source"))?;
            self.run_on(&source, Some(Destination::Buffer(CallerBuffer::new(result, size)))).map(drop)
        }
    }

    pub fn run_on(&self, source: &TensorRef, destination: Option<Destination>) -> Result<TensorRef> {
        let destination = destination.unwrap_or(self.new_memory);
        let (given, due) = ((source.logical().element.dtype(), source.desc().shape()), self.program.source().desc);
        ensure!(
            given == (due.dtype(), due.shape()),
            InvalidArgument,
            "the source is {} {:?}, but the program was compiled for {} {:?}",
            given.0,
            given.1,
            due.dtype(),
            due.shape()
        );
        if source.desc() != due
            || source.is_lazy()
            || source.reads_files()
            || source.on_device().is_some()
            || source.is_cuda()
        {
            return (self.call)(source, destination);
        }
        source.check_host()?;
        let target = destination.provide(self.result().clone())?;
        fill(&self.program, source, &target)?;
        self.finish.iter().for_each(|finish| finish(target.tensor.memory().data));
        Ok(target.tensor)
    }
}
