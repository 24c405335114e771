//! A compiled conversion. It holds no address, and running it plans nothing and allocates nothing.

use super::memory::{Address, Kept, Region, Scratch};
use super::options::Rounding;
use super::range_check::RangeCheck;
use super::schedule::{Clear, Ends, Job, Jobs, Scheduler, run_together};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::feature;
use crate::kernels::cast::Cast;
use crate::kernels::{self, DefaultFloatMode};
use crate::layout::Desc;
use crate::threads::{BYTES_PER_THREAD, progress};

/// A larger result would not stay in the cache.
const MAX_REHEARSED_BYTES: usize = 4 << 20;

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
    /// The passes, in order. The check runs only before the caller's memory is written.
    check: Jobs,
    clear: Jobs,
    pad: Jobs,
    moves: Jobs,
    /// If it has a job, a run on its own needs no check: it makes the result in the cache, and this copies a good one.
    commit: Jobs,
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
        feature::CONVERT.require()?;
        let (from, to) = (source.desc.dtype().decoded(), result.dtype().decoded());
        Cast::check(from, to)?;
        let repacks = from.lanes() > 1 && from.element_bits() > 8 && source.desc.element() != result.element();
        ensure!(!repacks, Unsupported, "{from} cannot be converted between packed and padded");

        let (size, source_is_lazy) = (result.byte_size(), source.is_lazy);
        let mut program = Self {
            source: source.desc.clone(),
            is_lazy: source_is_lazy,
            checks_range: Cast::can_overflow(from, to) && !rounding.saturate,
            result,
            check: Jobs::default(),
            clear: Jobs::default(),
            pad: Jobs::default(),
            moves: Jobs::default(),
            commit: Jobs::default(),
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
        let Scheduler { jobs, padding, alignment_mask, .. } = scheduled(false)?;
        if alignment_mask != 0 {
            program.unaligned = Some(Box::new((alignment_mask, scheduled(true)?.jobs.interleaved())));
        }
        if program.checks_range && jobs.tasks > 0 && program.result.count() > 0 {
            let check = RangeCheck::new(&program.source, to)?;
            if coverage != Coverage::Part && program.gains_by_rehearsal(check.traffic()) {
                let (bytes, mut copier) = (Desc::row_major(DType::UINT8, &[size as i64])?, Scheduler::default());
                copier.copy(Region::new(&bytes), Region::new(&bytes))?;
                program.commit = copier.jobs;
            }
            program.check.push(Box::new(check), "check: the cast can overflow", None);
        }
        (program.pad, program.moves) = (padding.interleaved(), jobs.interleaved());
        Ok(program)
    }

    /// Whether copying the result is quicker than a check that reads `checked` bytes.
    fn gains_by_rehearsal(&self, checked: usize) -> bool {
        let (source, result, size) = (&self.source, &self.result, self.result.byte_size());
        let has_gaps = !source.is_dense() && source.minor_to_major().is_none() && !source.may_overlap_itself();
        let reads_slowly = self.is_lazy || has_gaps;
        let is_quicker = reads_slowly || size <= checked / 4 || size <= checked.min(32 << 10);
        is_quicker && size <= MAX_REHEARSED_BYTES && result.is_dense() && !result.element().is_packed()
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
        for why in [&self.check, &self.clear, &self.pad, &self.moves].into_iter().flat_map(Jobs::reasons) {
            distinct.extend(Some(why).filter(|why| !distinct.contains(why)));
        }
        distinct.join("; ")
    }

    fn passes(&self, ends: &Ends) -> Passes<'_> {
        let unaligned = self.unaligned.as_deref().filter(|(mask, _)| ends.result.base.addr() & mask != 0);
        let moves = unaligned.map_or(&self.moves, |it| &it.1);
        [ends.is_callers.then_some(&self.check), Some(&self.clear), Some(&self.pad), Some(moves)]
    }

    /// Returns false if a value does not fit its dtype. Then nothing of the caller's has been written.
    ///
    /// # Safety
    /// The ends have the program's descriptions, and lie apart.
    #[inline]
    pub unsafe fn run(&self, ends: &Ends) -> Result<bool> {
        // SAFETY: the same promise.
        unsafe {
            if ends.is_callers && self.commit.tasks > 0 {
                return self.rehearse(ends);
            }
            self.run_passes(self.passes(ends), ends)
        }
    }

    unsafe fn rehearse(&self, ends: &Ends) -> Result<bool> {
        let kept = Kept::for_result(self.result.byte_size())?;
        let own = Ends { result: Address::plain(kept.as_ptr()), is_zeroed: false, is_callers: false, ..*ends };
        let commit = || {
            // SAFETY: both hold the result's bytes.
            unsafe { self.run_passes([None, None, None, Some(&self.commit)], &Ends { source: own.result, ..*ends }) }
        };
        // SAFETY: promised by the caller, and the buffer holds a result.
        Ok(unsafe { self.run_passes(self.passes(&own), &own) }? && progress::unreported(commit)?)
    }

    unsafe fn run_passes(&self, passes: Passes, ends: &Ends) -> Result<bool> {
        if passes.iter().flatten().any(|jobs| jobs.traffic >= 2 * BYTES_PER_THREAD) {
            // SAFETY: promised by the caller.
            return unsafe {
                run_in_order(&|pass| passes[pass].map(|jobs| (jobs, ends)).into_iter(), self.checks_range)
            };
        }
        let panel_bytes = passes.iter().flatten().fold(0, |most, jobs| jobs.panel_bytes.max(most));
        let (scratch, _mode) = (Scratch::with_panel(panel_bytes)?, DefaultFloatMode::enter());
        for jobs in passes.into_iter().flatten().filter(|jobs| jobs.tasks > 0) {
            // SAFETY: promised by the caller, and the scratch holds the panel.
            if !(0..jobs.tasks).all(|task| unsafe { jobs.run(task, ends, &scratch) } || !self.checks_range) {
                return Ok(false);
            }
            kernels::finish_streaming();
        }
        Ok(true)
    }

    /// As [`Self::run`], for each. No pass starts until the one before it has ended in all.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn run_all(runs: &[(&Self, Ends)]) -> Result<bool> {
        let pass = |pass: usize| runs.iter().filter_map(move |(own, ends)| Some((own.passes(ends)[pass]?, ends)));
        // SAFETY: promised by the caller.
        unsafe { run_in_order(&pass, runs.iter().any(|(own, _)| own.checks_range)) }
    }
}

const PASSES: usize = 4;
type Passes<'a> = [Option<&'a Jobs>; PASSES];

/// # Safety
/// Each job comes with the ends that it was made for.
unsafe fn run_in_order<'a, I>(pass: &impl Fn(usize) -> I, checks_range: bool) -> Result<bool>
where
    I: Iterator<Item = (&'a Jobs, &'a Ends)>,
{
    let traffic: [usize; PASSES] = std::array::from_fn(|number| pass(number).map(|(jobs, _)| jobs.traffic >> 10).sum());
    for number in 0..PASSES {
        let (done, total) = (traffic[..number].iter().sum(), traffic.iter().sum());
        // SAFETY: promised by the caller.
        let fits = progress::part(done, traffic[number], total, || unsafe { run_together(&mut pass(number)) })?;
        if !fits && checks_range {
            return Ok(false);
        }
    }
    Ok(true)
}
