//! Which kernel set runs, and which of its kernels suits a job.

use super::arithmetic::{Operation, RunKernel};
use super::moves::{self, MoveKernel, ZeroKernel};
use super::portable;
use super::set::{Casts, KernelSet, Moves};
use super::shuffles::{ShuffleKernel, Tables};
use crate::feature;
use crate::process::ForkSafeLazy;
use std::hint::black_box;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The best last. Each is given the best set so far, and answers `None` if the processor cannot run it.
const IMPROVEMENTS: &[fn(&KernelSet) -> Option<KernelSet>] = &[
    #[cfg(target_arch = "x86_64")]
    super::avx2::kernels,
    #[cfg(target_arch = "x86_64")]
    super::avx512::kernels,
    #[cfg(target_arch = "aarch64")]
    super::neon::kernels,
];

/// What each of those does to the casts.
const CAST_IMPROVEMENTS: [fn(Casts) -> Casts; IMPROVEMENTS.len()] = [
    #[cfg(target_arch = "x86_64")]
    super::avx2::casts,
    #[cfg(target_arch = "x86_64")]
    super::avx512::casts,
    #[cfg(target_arch = "aarch64")]
    super::neon::casts,
];

/// By the level of a set. The engine finds it only through [`LINKED_CASTS`], so that the linker does not.
static CASTS: ForkSafeLazy<Vec<Casts>> = ForkSafeLazy::new(|| {
    let mut levels = vec![portable::casts()];
    for (level, improve) in CAST_IMPROVEMENTS[..Isa::available()[0].level].iter().enumerate() {
        levels.push(improve(levels[level].clone()));
    }
    levels
});

/// The tests of private modules call the engine directly.
static LINKED_CASTS: AtomicPtr<ForkSafeLazy<Vec<Casts>>> =
    AtomicPtr::new(if cfg!(any(test, feature = "fuzz")) { (&raw const CASTS).cast_mut() } else { ptr::null_mut() });

/// Comes before anything that may cast or compare. A static link that never reaches it drops those kernels.
#[inline(always)]
pub fn link_casts() {
    // Storing every time would pass the cache line from core to core.
    if feature::CONVERT.is_built && LINKED_CASTS.load(Relaxed).is_null() {
        // The optimiser would otherwise give the only address that is ever stored to the readers.
        LINKED_CASTS.store(black_box(&raw const CASTS).cast_mut(), Relaxed);
    }
}

#[derive(Clone, Copy)]
pub struct Isa(&'static KernelSet);

impl Deref for Isa {
    type Target = KernelSet;

    fn deref(&self) -> &KernelSet {
        self.0
    }
}

impl Isa {
    /// The sets that this processor can run, the best first.
    pub fn available() -> Vec<Self> {
        static SETS: ForkSafeLazy<Vec<KernelSet>> = ForkSafeLazy::new(|| {
            let mut sets = vec![portable::kernels()];
            for (level, improve) in IMPROVEMENTS.iter().enumerate().filter(|_| feature::CONVERT.is_built) {
                sets.extend(sets.get(level).and_then(improve).map(|set| KernelSet { level: level + 1, ..set }));
            }
            sets
        });
        SETS.iter().rev().map(Self).collect()
    }

    /// The available set that `TENPORT_ISA` names, or else the best.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: ForkSafeLazy<Isa> = ForkSafeLazy::new(|| {
            let (sets, asked) = (Isa::available(), std::env::var("TENPORT_ISA").unwrap_or_default());
            *sets.iter().find(|isa| isa.name.to_bytes() == asked.as_bytes()).unwrap_or(&sets[0])
        });
        *CURRENT
    }

    pub fn casts(self) -> &'static Casts {
        // SAFETY: it is NULL or the address of a static.
        let linked = unsafe { LINKED_CASTS.load(Relaxed).as_ref() };
        &linked.expect("a call that casts has linked the casts")[self.level]
    }

    #[inline]
    fn moves_of(self, size: usize) -> &'static Moves {
        assert!(size.is_power_of_two(), "elements of {size} bytes");
        &self.0.moves[size.ilog2() as usize]
    }

    /// A `streaming` kernel may bypass the cache. Its thread must call [`moves::finish_streaming`] before others read.
    #[inline]
    pub fn mover(self, size: usize, streaming: bool) -> MoveKernel {
        let moves = self.moves_of(size);
        moves.stream_grid.filter(|_| streaming).unwrap_or(moves.grid)
    }

    /// The best kernel for these tables, and one that never reads ahead.
    pub fn shufflers(self, size: usize, tables: &Tables, streaming: bool) -> [ShuffleKernel; 2] {
        let moves = self.moves_of(size);
        let for_lines = |kernels: [Option<ShuffleKernel>; 3], lines: usize| *kernels.get(lines.checked_sub(2)?)?;
        for_lines(moves.interleave, tables.cols.len())
            .filter(|_| tables.rows_adjoin(size))
            .or_else(|| for_lines(moves.deinterleave, tables.rows.len()).filter(|_| tables.cols_adjoin(size)))
            .map_or_else(|| [(moves.transposer)(tables, streaming), moves.one_by_one], |kernel| [kernel; 2])
    }

    pub fn zeroer(self, streaming: bool) -> ZeroKernel {
        if streaming { self.stream_zeros } else { moves::zero }
    }

    pub fn arithmetic(self, operation: Operation) -> RunKernel {
        self.0.arithmetic[operation as usize]
    }
}
