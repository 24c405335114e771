//! A compiled conversion. It holds no address, and running it plans nothing and allocates nothing.

use super::memory::{Address, Scratch};
use super::options::Rounding;
use super::range_check::RangeCheck;
use super::schedule::{Clear, Ends, Jobs, Scheduler, run_together};
use crate::error::{Result, ensure};
use crate::kernels::cast::Cast;
use crate::kernels::{self, DefaultFloatMode};
use crate::layout::Desc;
use crate::threads::{BYTES_PER_THREAD, progress};

/// All that compiling may know of a source.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub desc: &'a Desc,
    pub is_lazy: bool,
}

/// What is asked of a source. Equal requests of equal sources share a program.
pub trait Request: Clone + PartialEq + 'static {
    fn compile(&self, source: Source) -> Result<Program>;
}

/// How much of its result a program writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    Whole,
    /// It also zeroes what gets no value.
    WholeWithGaps,
    /// Others write the rest.
    Part,
}

pub struct Program {
    // The jobs point into these two.
    source: Desc,
    result: Desc,
    is_lazy: bool,
    /// Whether a value that does not fit is an error.
    checks_range: bool,
    /// Whether it writes each of the result's bytes.
    fills_bytes: bool,
    /// The passes, in order. The check runs only before the caller's memory is written.
    check: Jobs,
    clear: Jobs,
    moves: Jobs,
    /// Other moves, for a result whose address has one of these bits.
    unaligned: Option<Box<(usize, Jobs)>>,
}

impl Program {
    /// `schedule` is given the source's and the result's descriptions, and adds the jobs that move the values.
    pub fn new(
        source: Source,
        result: Desc,
        rounding: Rounding,
        coverage: Coverage,
        schedule: &dyn Fn(&Desc, &Desc, &mut Scheduler) -> Result<()>,
    ) -> Result<Self> {
        let (from, to) = (source.desc.dtype().decoded(), result.dtype().decoded());
        Cast::check(from, to)?;
        let repacks = from.lanes() > 1 && from.element_bits() > 8 && source.desc.element() != result.element();
        ensure!(!repacks, Unsupported, "{from} cannot be converted between packed and padded");

        let (size, source_is_lazy) = (result.byte_size(), source.is_lazy);
        let mut program = Self {
            source: source.desc.clone(),
            is_lazy: source_is_lazy,
            checks_range: Cast::can_overflow(from, to) && !rounding.saturate,
            fills_bytes: coverage != Coverage::Part && result.is_dense() && !result.element().is_packed(),
            result,
            check: Jobs::default(),
            clear: Jobs::default(),
            moves: Jobs::default(),
            unaligned: None,
        };
        if coverage == Coverage::WholeWithGaps {
            program.clear.push(Box::new(Clear::All(size)), "clear: some of the result gets no value", None);
        } else if program.result.element().is_packed() {
            program.clear.push(Box::new(Clear::LastByte(size)), "clear: the last byte may have spare bits", None);
        }
        let scheduled = |is_unaligned| {
            let mut scheduler = Scheduler { rounding, source_is_lazy, is_unaligned, ..Default::default() };
            schedule(&program.source, &program.result, &mut scheduler).map(|()| scheduler)
        };
        let Scheduler { jobs, alignment_mask, .. } = scheduled(false)?;
        if alignment_mask != 0 {
            program.unaligned = Some(Box::new((alignment_mask, scheduled(true)?.jobs)));
        }
        if program.checks_range && jobs.tasks > 0 && program.result.count() > 0 {
            program.check.push(Box::new(RangeCheck::new(&program.source, to)?), "check: the cast can overflow", None);
        }
        program.moves = jobs;
        Ok(program)
    }

    pub fn source(&self) -> Source<'_> {
        Source { desc: &self.source, is_lazy: self.is_lazy }
    }

    pub fn result(&self) -> &Desc {
        &self.result
    }

    pub fn checks_range(&self) -> bool {
        self.checks_range
    }

    /// Each schedule that it uses, and why.
    pub fn explain(&self) -> String {
        let mut distinct = Vec::new();
        for why in [&self.check, &self.clear, &self.moves].into_iter().flat_map(Jobs::reasons) {
            distinct.extend(Some(why).filter(|why| !distinct.contains(why)));
        }
        distinct.join("; ")
    }

    fn passes(&self, ends: &Ends) -> [Option<&Jobs>; 3] {
        let unaligned = self.unaligned.as_deref().filter(|(mask, _)| ends.result.base.addr() & mask != 0);
        [ends.is_callers.then_some(&self.check), Some(&self.clear), Some(unaligned.map_or(&self.moves, |it| &it.1))]
    }

    /// Returns false if a value does not fit its dtype. Then nothing of the caller's has been written.
    ///
    /// # Safety
    /// The ends have the program's descriptions, and lie apart.
    #[inline]
    pub unsafe fn run(&self, ends: &Ends) -> Result<bool> {
        // SAFETY: the same promise.
        unsafe {
            if self.moves.traffic.max(self.clear.traffic) > 2 * BYTES_PER_THREAD {
                return Self::run_all(&[(self, *ends)]);
            }
            self.run_on_this_thread(ends)
        }
    }

    unsafe fn run_on_this_thread(&self, ends: &Ends) -> Result<bool> {
        // Making a small result in the cache, and copying it once it is good, is quicker than a check.
        let rehearses = ends.is_callers && self.checks_range && self.fills_bytes;
        let (size, panel_bytes) = (if rehearses { self.result.byte_size() } else { 0 }, self.moves.panel_bytes);
        let (scratch, _mode) = (Scratch::with_panel(panel_bytes + 64 + size)?, DefaultFloatMode::enter());
        let rehearsal = Address::plain(scratch.panel().wrapping_add(panel_bytes.next_multiple_of(64)));
        let own =
            if rehearses { Ends { result: rehearsal, is_zeroed: false, is_callers: false, ..*ends } } else { *ends };
        for jobs in self.passes(&own).into_iter().flatten() {
            // SAFETY: promised by the caller. The scratch holds the panel and the rehearsal.
            if !(0..jobs.tasks).all(|task| unsafe { jobs.run(task, &own, &scratch) } || !self.checks_range) {
                return Ok(false);
            }
        }
        if rehearses && size > 0 {
            // SAFETY: both hold the result.
            unsafe { ends.result.base.copy_from_nonoverlapping(rehearsal.base, size) };
        }
        kernels::finish_streaming();
        Ok(true)
    }

    /// As [`Self::run`], for each. No pass starts until the one before it has ended in all.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn run_all(runs: &[(&Self, Ends)]) -> Result<bool> {
        let pass = |pass: usize| runs.iter().filter_map(move |(own, ends)| Some((own.passes(ends)[pass]?, ends)));
        let traffic = [0, 1, 2].map(|number| pass(number).map(|(jobs, _)| jobs.traffic >> 10).sum::<usize>());
        for number in 0..3 {
            let (done, total) = (traffic[..number].iter().sum(), traffic.iter().sum());
            // SAFETY: promised by the caller.
            let fits = progress::part(done, traffic[number], total, || unsafe { run_together(pass(number)) })?;
            if !fits && runs.iter().any(|(own, _)| own.checks_range) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
