//! Which kernel set runs, and which of its kernels suits a job.

use super::arithmetic::{Operation, RunKernel};
use super::moves::{self, MoveKernel, ZeroKernel};
use super::portable;
use super::set::{KernelSet, Moves};
use super::shuffles::{ShuffleKernel, Tables};
use crate::process::ForkSafeLazy;
use std::ops::Deref;

/// The best last. Each is given the best set so far, and answers `None` if the processor cannot run it.
const IMPROVEMENTS: &[fn(&KernelSet) -> Option<KernelSet>] = &[
    #[cfg(target_arch = "x86_64")]
    super::avx2::kernels,
    #[cfg(target_arch = "x86_64")]
    super::avx512::kernels,
    #[cfg(target_arch = "aarch64")]
    super::neon::kernels,
];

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
            for improve in IMPROVEMENTS {
                sets.extend(sets.last().and_then(improve));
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
