//! The kernels for NEON, which every aarch64 processor has. What the compiler vectorises well is left to it.

mod block_floats;
mod casts;
mod moves;
mod profile;
mod small_floats;
mod statistics;
mod weaves;

use super::block_float::BlockKernel;
use super::decoder::has_decoder;
use super::moves::MoveKernel;
use super::profile::ProfileKernel;
use super::rows::RowKernel;
use super::set::{KernelSet, Portable};
use super::shuffles::{self, ShuffleKernel, Tables};
use super::statistics::SumKernel;
use moves::Squares;
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub struct Neon;

impl KernelSet for Neon {
    fn name(self) -> &'static CStr {
        c"neon"
    }

    fn move_grid<const SIZE: usize>(self) -> MoveKernel {
        match SIZE {
            1 | 2 => super::moves::move_grid::<SIZE, Squares<1>>,
            _ => super::moves::move_grid::<SIZE, Squares<2>>,
        }
    }

    fn transposer<const SIZE: usize, const STREAM: bool>(self, tables: &Tables) -> ShuffleKernel {
        match tables.cols.len() * SIZE {
            32.. if SIZE >= 4 => shuffles::transpose::<SIZE, Squares<2>>,
            16.. => shuffles::transpose::<SIZE, Squares<1>>,
            _ => shuffles::transpose_few::<SIZE, Squares<1>>,
        }
    }

    fn interleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        weaves::interleave::<SIZE, WAYS>
    }

    fn deinterleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        weaves::deinterleave::<SIZE, WAYS>
    }

    fn f16_to_f32(self) -> RowKernel {
        casts::f16_to_f32
    }

    fn f32_to_f16(self) -> RowKernel {
        casts::f32_to_f16
    }

    fn f32_to_bf16(self) -> RowKernel {
        casts::f32_to_bf16
    }

    fn split_nibbles(self) -> RowKernel {
        small_floats::split_nibbles
    }

    fn small_to_f32<const CODE: u8>(self) -> RowKernel {
        if const { has_decoder(CODE) } { small_floats::to_f32::<CODE> } else { Portable.small_to_f32::<CODE>() }
    }

    fn small_to_bf16<const CODE: u8>(self) -> RowKernel {
        if const { has_decoder(CODE) } { small_floats::to_bf16::<CODE> } else { Portable.small_to_bf16::<CODE>() }
    }

    fn pack<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        block_floats::pack::<BITS, TIES_AWAY, false>
    }

    fn pack_bf16<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        block_floats::pack::<BITS, TIES_AWAY, true>
    }

    fn unpack<const BITS: usize>(self) -> BlockKernel {
        block_floats::unpack::<BITS>
    }

    fn sum_run(self) -> SumKernel {
        super::statistics::sum_run::<statistics::Pair>
    }

    fn profile(self) -> ProfileKernel {
        profile::profile
    }
}
