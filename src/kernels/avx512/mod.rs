//! The kernels for AVX-512. They ask for VBMI, so the early processors that slow down for 512 bits keep AVX2.

mod bytes;
mod casts;
mod pack;
mod shuffles;
mod small_floats;

use super::elementwise::{F32ToBf16, F64ToF32, F64ToOddF32, SmallToBf16, SmallToF32, Step};
use super::encoded_blocks::{BlockKernel, BlockKernels, Encoder, block_float_row};
use super::rows::RowKernel;
use super::set::{Casts, KernelSet, Moves, by_size, by_ways};
use super::step_table::{StepKernels, for_small_floats};

pub fn kernels(base: &KernelSet) -> Option<KernelSet> {
    let has_vbmi = is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512bw");
    if !(base.name == c"avx2" && has_vbmi && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("bmi2")) {
        return None;
    }
    let mut set = base.clone();
    set.name = c"avx512";
    set.moves = by_size!(moves(base.moves));
    pack_columns::<8>(&mut set.encodings[block_float_row(8)]);
    pack_columns::<4>(&mut set.encodings[block_float_row(4)]);
    Some(set)
}

pub fn casts(mut set: Casts) -> Casts {
    set.steps = set.steps.with::<Narrowing>();
    set.steps.set::<F32ToBf16>(casts::f32_to_bf16);
    set.steps.set::<F64ToF32>(casts::f64_to_f32::<false>);
    set.steps.set::<F64ToOddF32>(casts::f64_to_f32::<true>);
    for_small_floats!(CODE => {
        set.steps.set::<SmallToF32<CODE>>(small_floats::decode::<CODE, 4>);
        set.steps.set::<SmallToBf16<CODE>>(small_floats::decode::<CODE, 2>);
    });
    set
}

fn moves<const SIZE: usize>(base: Moves) -> Moves {
    if SIZE > 8 {
        return base;
    }
    Moves {
        transposer: shuffles::transposer::<SIZE>,
        interleave: by_ways!(shuffles::interleave::<SIZE>),
        deinterleave: by_ways!(shuffles::deinterleave::<SIZE>),
        ..base
    }
}

fn pack_columns<const BITS: usize>(kernels: &mut BlockKernels) {
    let with = |[even, away]: [Encoder; 2], [to_even, to_away]: [BlockKernel; 2]| {
        [Encoder { columns: Some(to_even), ..even }, Encoder { columns: Some(to_away), ..away }]
    };
    use pack::pack_columns as pack;
    kernels.encode = kernels.encode.map(|base| with(base, [pack::<BITS, false, false>, pack::<BITS, true, false>]));
    kernels.encode_bf16 =
        kernels.encode_bf16.map(|base| with(base, [pack::<BITS, false, true>, pack::<BITS, true, true>]));
}

struct Narrowing;

impl StepKernels for Narrowing {
    fn kernel<S: Step>() -> Option<RowKernel> {
        if const { casts::narrows(S::KEY) } { Some(casts::narrow::<S>) } else { None }
    }
}
