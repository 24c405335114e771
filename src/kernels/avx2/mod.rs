//! The kernels for AVX2 and F16C.

mod casts;
mod code_tables;
mod column_sums;
mod ggml;
mod integers;
mod moves;
pub mod pack;
mod packed_words;
mod profile;
mod quantize;
pub mod shuffles;
mod small_floats;
mod statistics;
mod streaming;
mod unpack;

use super::elementwise::{Bf16ToF32, F16ToF32, F32ToBf16, F32ToF16, SmallToBf16, SmallToF32, Step};
use super::encoded_blocks::{BlockKernels, Encoder, block_float_row};
use super::rows::RowKernel;
use super::set::{Casts, KernelSet, Moves, by_size, by_ways};
use super::small_float_decoder::has_decoder;
use super::step_table::{StepKernels, for_small_floats};
use crate::encoding::{ENCODINGS, GGML};
use casts::by_runs;
use integers::extremes;

pub fn kernels(base: &KernelSet) -> Option<KernelSet> {
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") && is_x86_feature_detected!("popcnt")) {
        return None;
    }
    let mut set = base.clone();
    set.name = c"avx2";
    set.moves = by_size!(moves(base.moves));
    set.stream_zeros = streaming::stream_zeros;
    set.extremes = [extremes::<i8>, extremes::<i16>, extremes::<i32>, extremes::<i64>];
    set.split_nibbles = small_floats::split_nibbles;
    set.look_up_nibbles = code_tables::look_up_nibbles;
    set.look_up_e4m3 = code_tables::look_up_e4m3;
    set.scale_fields = packed_words::fields;
    set.scale_interleaved = packed_words::interleaved;
    set.arithmetic = [by_runs::<0>, by_runs::<1>, by_runs::<2>, by_runs::<3>];
    set.encodings[block_float_row(8)] = block_floats::<8>();
    set.encodings[block_float_row(4)] = block_floats::<4>();
    for (kernels, encoding) in set.encodings.iter_mut().zip(ENCODINGS).filter(|(_, encoding)| encoding.code >= GGML) {
        kernels.decode = ggml::decoder(encoding.name);
    }
    set.profile = profile::profile;
    set.raise_magnitudes = quantize::raise_magnitudes;
    set.column_sums = [column_sums::column_sums::<false>, column_sums::column_sums::<true>];
    Some(set)
}

pub fn casts(mut set: Casts) -> Casts {
    set.sum_run = statistics::sum_run;
    set.steps = set.steps.with::<Avx2>();
    set.steps.set::<F16ToF32>(casts::f16_to_f32);
    set.steps.set::<Bf16ToF32>(casts::bf16_to_f32);
    set.steps.set::<F32ToF16>(casts::f32_to_f16);
    set.steps.set::<F32ToBf16>(casts::f32_to_bf16);
    set.steps.set::<super::elementwise::F32ToNearestI8>(quantize::f32_to_nearest_i8);
    for_small_floats!(CODE => if const { has_decoder(CODE) } {
        set.steps.set::<SmallToF32<CODE>>(small_floats::to_f32::<CODE>);
        set.steps.set::<SmallToBf16<CODE>>(small_floats::to_bf16::<CODE>);
    });
    set
}

fn moves<const SIZE: usize>(base: Moves) -> Moves {
    Moves {
        grid: moves::move_grid::<SIZE>,
        stream_grid: Some(streaming::stream_grid::<SIZE>),
        transposer: shuffles::transposer::<SIZE>,
        interleave: by_ways!(shuffles::interleave::<SIZE>),
        deinterleave: by_ways!(shuffles::deinterleave::<SIZE>),
        ..base
    }
}

fn block_floats<const BITS: usize>() -> BlockKernels {
    BlockKernels {
        decode: unpack::unpack::<BITS>,
        encode: Some([encoder::<BITS, false, false>(), encoder::<BITS, true, false>()]),
        encode_bf16: Some([encoder::<BITS, false, true>(), encoder::<BITS, true, true>()]),
    }
}

fn encoder<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>() -> Encoder {
    Encoder {
        rows: pack::pack::<BITS, TIES_AWAY, FROM_BF16>,
        columns: Some(pack::pack_columns::<BITS, TIES_AWAY, FROM_BF16>),
    }
}

struct Avx2;

impl StepKernels for Avx2 {
    fn kernel<S: Step>() -> Option<RowKernel> {
        if const { integers::suits_int32(S::KEY) } {
            Some(integers::through_int32::<S>)
        } else if const { casts::gains(S::KEY) } {
            Some(casts::map_rows::<S>)
        } else {
            None
        }
    }
}
