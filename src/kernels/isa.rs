//! Which kernel set runs. No other file names one.

use super::arithmetic::{Operation, RunKernel};
#[cfg(target_arch = "x86_64")]
use super::avx2::Avx2;
use super::block_float::BlockKernel;
use super::moves::{self, MoveKernel, ZeroKernel};
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::profile::ProfileKernel;
use super::rows::RowKernel;
use super::set::{KernelSet, Portable};
use super::shuffles::{self, ShuffleKernel, Tables};
use super::statistics::SumKernel;
use crate::process::ForkSafeLazy;
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable(Portable),
}

/// Evaluates `$body` with `$set` as the [`KernelSet`] of an [`Isa`].
macro_rules! with_set {
    ($isa:expr, $set:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($set) => $body,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon($set) => $body,
            Isa::Portable($set) => $body,
        }
    };
}
pub(super) use with_set;

/// Calls a function that is generic over an element's bytes.
macro_rules! with_size {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            8 => $function::<8> $arguments,
            16 => $function::<16> $arguments,
            size => unreachable!("elements of {size} bytes"),
        }
    };
}

impl Isa {
    /// The sets that this processor can run, the best first.
    pub fn available() -> Vec<Self> {
        let mut sets = Vec::new();
        #[cfg(target_arch = "x86_64")]
        sets.extend(Avx2::detect().map(Self::Avx2));
        #[cfg(target_arch = "aarch64")]
        sets.extend([Self::Neon(Neon)]);
        sets.extend([Self::Portable(Portable)]);
        sets
    }

    /// The available set that `TENPORT_ISA` names, or else the best.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: ForkSafeLazy<Isa> = ForkSafeLazy::new(|| {
            let (sets, asked) = (Isa::available(), std::env::var("TENPORT_ISA").unwrap_or_default());
            *sets.iter().find(|isa| isa.name().to_bytes() == asked.as_bytes()).unwrap_or(&sets[0])
        });
        *CURRENT
    }

    pub fn name(self) -> &'static CStr {
        with_set!(self, set => set.name())
    }

    /// A `streaming` kernel may bypass the cache. Its thread must call [`moves::finish_streaming`] before others read.
    pub fn mover(self, size: usize, streaming: bool) -> MoveKernel {
        fn of_size<const SIZE: usize>(isa: Isa, streaming: bool) -> MoveKernel {
            with_set!(isa, set => if streaming { set.stream_grid::<SIZE>() } else { set.move_grid::<SIZE>() })
        }
        with_size!(size, of_size(self, streaming))
    }

    /// The best kernel for these tables, and one that never reads ahead.
    pub fn shufflers(self, size: usize, tables: &Tables, streaming: bool) -> [ShuffleKernel; 2] {
        fn of_size<const SIZE: usize>(isa: Isa, tables: &Tables, streaming: bool) -> [ShuffleKernel; 2] {
            with_set!(isa, set => match (tables.cols.len(), tables.rows.len()) {
                (2, _) if tables.rows_adjoin(SIZE) => [set.interleave::<SIZE, 2>(); 2],
                (3, _) if tables.rows_adjoin(SIZE) => [set.interleave::<SIZE, 3>(); 2],
                (4, _) if SIZE < 4 && tables.rows_adjoin(SIZE) => [set.interleave::<SIZE, 4>(); 2],
                (_, 2) if tables.cols_adjoin(SIZE) => [set.deinterleave::<SIZE, 2>(); 2],
                (_, 3) if tables.cols_adjoin(SIZE) => [set.deinterleave::<SIZE, 3>(); 2],
                (_, 4) if SIZE < 4 && tables.cols_adjoin(SIZE) => [set.deinterleave::<SIZE, 4>(); 2],
                _ if streaming => [set.transposer::<SIZE, true>(tables), shuffles::move_each::<SIZE>],
                _ => [set.transposer::<SIZE, false>(tables), shuffles::move_each::<SIZE>],
            })
        }
        with_size!(size, of_size(self, tables, streaming))
    }

    pub fn zeroer(self, streaming: bool) -> ZeroKernel {
        if streaming { with_set!(self, set => set.stream_zeros()) } else { moves::zero }
    }

    pub fn arithmetic(self, operation: Operation) -> RunKernel {
        with_set!(self, set => match operation {
            Operation::Subtract => set.by_runs::<{ Operation::Subtract as u8 }>(),
            Operation::Multiply => set.by_runs::<{ Operation::Multiply as u8 }>(),
            Operation::Divide => set.by_runs::<{ Operation::Divide as u8 }>(),
            Operation::Add => set.by_runs::<{ Operation::Add as u8 }>(),
        })
    }

    pub fn packer(self, bits: u8, ties_away: bool) -> BlockKernel {
        with_set!(self, set => match (bits, ties_away) {
            (8, false) => set.pack::<8, false>(),
            (8, true) => set.pack::<8, true>(),
            (_, false) => set.pack::<4, false>(),
            (_, true) => set.pack::<4, true>(),
        })
    }

    pub fn bf16_packer(self, bits: u8, ties_away: bool) -> BlockKernel {
        with_set!(self, set => match (bits, ties_away) {
            (8, false) => set.pack_bf16::<8, false>(),
            (8, true) => set.pack_bf16::<8, true>(),
            (_, false) => set.pack_bf16::<4, false>(),
            (_, true) => set.pack_bf16::<4, true>(),
        })
    }

    pub fn nibble_splitter(self) -> RowKernel {
        with_set!(self, set => set.split_nibbles())
    }

    pub fn unpacker(self, bits: u8) -> BlockKernel {
        with_set!(self, set => if bits == 8 { set.unpack::<8>() } else { set.unpack::<4>() })
    }

    pub fn summer(self) -> SumKernel {
        with_set!(self, set => set.sum_run())
    }

    pub fn profiler(self) -> ProfileKernel {
        with_set!(self, set => set.profile())
    }
}
