//! The kernels for AVX2 and F16C.

mod casts;
mod integers;
mod moves;
mod pack;
mod profile;
mod shuffles;
mod small_floats;
mod statistics;
mod streaming;
mod unpack;

use super::arithmetic::RunKernel;
use super::block_float::BlockKernel;
use super::decoder::has_decoder;
use super::elementwise::Step;
use super::guesses::ToInteger;
use super::moves::{MoveKernel, ZeroKernel};
use super::profile::ProfileKernel;
use super::rows::RowKernel;
use super::set::{KernelSet, Portable};
use super::shuffles::{ShuffleKernel, Tables};
use super::statistics::SumKernel;
use std::ffi::CStr;

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let has_all =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") && is_x86_feature_detected!("popcnt");
        has_all.then_some(Self(()))
    }
}

impl KernelSet for Avx2 {
    fn name(self) -> &'static CStr {
        c"avx2"
    }

    fn move_grid<const SIZE: usize>(self) -> MoveKernel {
        moves::move_grid::<SIZE>
    }

    fn stream_grid<const SIZE: usize>(self) -> MoveKernel {
        streaming::stream_grid::<SIZE>
    }

    fn transposer<const SIZE: usize, const STREAM: bool>(self, tables: &Tables) -> ShuffleKernel {
        shuffles::transposer::<SIZE, STREAM>(tables)
    }

    fn interleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        shuffles::interleave::<SIZE, WAYS>
    }

    fn deinterleave<const SIZE: usize, const WAYS: usize>(self) -> ShuffleKernel {
        shuffles::deinterleave::<SIZE, WAYS>
    }

    fn stream_zeros(self) -> ZeroKernel {
        streaming::stream_zeros
    }

    fn step<S: Step>(self) -> RowKernel {
        casts::map_rows::<S>
    }

    fn to_integer<S: ToInteger>(self) -> RowKernel {
        if const { integers::suit_int32::<S>() } { integers::through_int32::<S> } else { self.step::<S>() }
    }

    fn f16_to_f32(self) -> RowKernel {
        casts::f16_to_f32
    }

    fn bf16_to_f32(self) -> RowKernel {
        casts::bf16_to_f32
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

    fn by_runs<const OPERATION: u8>(self) -> RunKernel {
        casts::by_runs::<OPERATION>
    }

    fn pack<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        pack::pack::<BITS, TIES_AWAY, false>
    }

    fn pack_bf16<const BITS: usize, const TIES_AWAY: bool>(self) -> BlockKernel {
        pack::pack::<BITS, TIES_AWAY, true>
    }

    fn unpack<const BITS: usize>(self) -> BlockKernel {
        unpack::unpack::<BITS>
    }

    fn sum_run(self) -> SumKernel {
        statistics::sum_run
    }

    fn profile(self) -> ProfileKernel {
        profile::profile
    }
}
