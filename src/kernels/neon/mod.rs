//! The kernels for NEON, which every aarch64 processor has. What the compiler vectorises well is left to it.

mod block_floats;
mod casts;
mod code_tables;
mod interleaves;
mod moves;
mod profile;
mod small_floats;
mod statistics;

use super::elementwise::{F16ToF32, F32ToBf16, F32ToF16, SmallToBf16, SmallToF32};
use super::encoded_blocks::{BlockKernels, Encoder, block_float_row};
use super::set::{Casts, KernelSet, Moves, by_size, by_ways};
use super::shuffles;
use super::small_float_decoder::has_decoder;
use super::step_table::for_small_floats;
use moves::Squares;

pub fn kernels(base: &KernelSet) -> Option<KernelSet> {
    let mut set = base.clone();
    set.name = c"neon";
    set.moves = by_size!(moves(base.moves));
    set.split_nibbles = small_floats::split_nibbles;
    set.look_up_nibbles = code_tables::look_up_nibbles;
    set.look_up_e4m3 = code_tables::look_up_e4m3;
    set.encodings[block_float_row(8)] = block_floats::<8>();
    set.encodings[block_float_row(4)] = block_floats::<4>();
    set.profile = profile::profile;
    Some(set)
}

pub fn casts(mut set: Casts) -> Casts {
    set.sum_run = super::statistics::sum_run::<statistics::Pair>;
    set.steps.set::<F16ToF32>(casts::f16_to_f32);
    set.steps.set::<F32ToF16>(casts::f32_to_f16);
    set.steps.set::<F32ToBf16>(casts::f32_to_bf16);
    for_small_floats!(CODE => if const { has_decoder(CODE) } {
        set.steps.set::<SmallToF32<CODE>>(small_floats::to_f32::<CODE>);
        set.steps.set::<SmallToBf16<CODE>>(small_floats::to_bf16::<CODE>);
    });
    set
}

fn moves<const SIZE: usize>(base: Moves) -> Moves {
    Moves {
        grid: match SIZE {
            1 | 2 => super::moves::move_grid::<SIZE, Squares<1>>,
            _ => super::moves::move_grid::<SIZE, Squares<2>>,
        },
        transposer: |tables, _| match tables.cols.len() * SIZE {
            32.. if SIZE >= 4 => shuffles::transpose::<SIZE, Squares<2>>,
            16.. => shuffles::transpose::<SIZE, Squares<1>>,
            _ => shuffles::transpose_few::<SIZE, Squares<1>>,
        },
        interleave: by_ways!(interleaves::interleave::<SIZE>),
        deinterleave: by_ways!(interleaves::deinterleave::<SIZE>),
        ..base
    }
}

fn block_floats<const BITS: usize>() -> BlockKernels {
    BlockKernels {
        decode: block_floats::unpack::<BITS>,
        encode: Some([encoder::<BITS, false, false>(), encoder::<BITS, true, false>()]),
        encode_bf16: Some([encoder::<BITS, false, true>(), encoder::<BITS, true, true>()]),
    }
}

fn encoder<const BITS: usize, const TIES_AWAY: bool, const FROM_BF16: bool>() -> Encoder {
    Encoder {
        rows: block_floats::pack::<BITS, TIES_AWAY, FROM_BF16>,
        columns: Some(block_floats::pack_columns::<BITS, TIES_AWAY, FROM_BF16>),
    }
}
