//! What an instruction set may do its own way.

use super::arithmetic::{self, RunKernel};
use super::block_float::{self, BlockKernel};
use super::elementwise::{
    Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16, SmallToBf16, SmallToF32, SplitNibbles, Step, map_rows,
};
use super::guesses::ToInteger;
use super::moves::{self, MoveKernel, PortableTransposer, Transposer, ZeroKernel};
use super::profile::{self, ProfileKernel};
use super::rows::RowKernel;
use super::shuffles::{self, ShuffleKernel, Tables};
use super::statistics::{self, SumKernel};
use std::ffi::CStr;

/// A value proves that the processor can run the set. Every method defaults to a portable kernel, or to another
/// of the set's, so a new set starts with only a name.
pub trait KernelSet: Copy {
    fn name(self) -> &'static CStr;

    fn move_grid<const SIZE: usize>(self) -> MoveKernel {
        moves::move_grid::<SIZE, PortableTransposer>
    }

    /// A move that may bypass the cache.
    fn stream_grid<const SIZE: usize>(self) -> MoveKernel {
        self.move_grid::<SIZE>()
    }

    /// With `STREAM` it may bypass the cache, and cells have their [`Tables::stream_alignment`].
    fn transposer<const SIZE: usize, const STREAM: bool>(self, tables: &Tables) -> ShuffleKernel {
        if tables.cols.len() < PortableTransposer::block(SIZE).1 {
            shuffles::transpose_few::<SIZE, PortableTransposer>
        } else {
            shuffles::transpose::<SIZE, PortableTransposer>
        }
    }

    fn interleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        shuffles::interleave::<SIZE, WAYS>
    }

    fn deinterleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        shuffles::deinterleave::<SIZE, WAYS>
    }

    fn stream_zeros(self) -> ZeroKernel {
        moves::zero
    }

    /// Any step of a cast.
    fn step<S: Step>(self) -> RowKernel {
        map_rows::<S>
    }

    fn to_integer<S: ToInteger>(self) -> RowKernel {
        self.step::<S>()
    }

    fn f16_to_f32(self) -> RowKernel {
        self.step::<F16ToF32>()
    }

    fn bf16_to_f32(self) -> RowKernel {
        self.step::<Bf16ToF32>()
    }

    fn f32_to_f16(self) -> RowKernel {
        self.step::<F32ToF16>()
    }

    fn f32_to_bf16(self) -> RowKernel {
        self.step::<F32ToBf16>()
    }

    /// Its columns are bytes, each of which becomes two.
    fn split_nibbles(self) -> RowKernel {
        self.step::<SplitNibbles>()
    }

    /// `CODE` is a small float's.
    fn small_to_f32<const CODE: u8>(self) -> RowKernel {
        map_rows::<SmallToF32<CODE>>
    }

    fn small_to_bf16<const CODE: u8>(self) -> RowKernel {
        map_rows::<SmallToBf16<CODE>>
    }

    /// `OPERATION` is an [`arithmetic::Operation`].
    fn by_runs<const OPERATION: u8>(self) -> RunKernel {
        arithmetic::by_runs::<OPERATION>
    }

    fn pack<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        block_float::pack::<BITS, TIES_AWAY, false>
    }

    /// The same from rows of bfloat16.
    fn pack_bf16<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        block_float::pack::<BITS, TIES_AWAY, true>
    }

    fn unpack<const BITS: usize>(self) -> BlockKernel {
        block_float::unpack::<BITS>
    }

    fn sum_run(self) -> SumKernel {
        statistics::sum_run::<[f64; 4]>
    }

    fn profile(self) -> ProfileKernel {
        profile::profile
    }
}

#[derive(Clone, Copy)]
pub struct Portable;

impl KernelSet for Portable {
    fn name(self) -> &'static CStr {
        c"portable"
    }
}
