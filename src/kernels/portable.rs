//! The kernels for any processor, from which every other set starts.

use super::arithmetic::by_runs;
use super::column_sums::column_sums;
use super::elementwise::{SplitNibbles, Step, map_rows};
use super::encoded_blocks::BlockKernels;
use super::extremes::extremes;
use super::moves::{self, PortableTransposer, Transposer};
use super::packed_words;
use super::rows::RowKernel;
use super::set::{Casts, KernelSet, Moves, by_size, by_ways};
use super::step_table::{StepKernels, StepTable};
use super::{code_tables, magnitudes, profile, shuffles, statistics};
use crate::encoding::ENCODINGS;

pub fn kernels() -> KernelSet {
    KernelSet {
        name: c"portable",
        level: 0,
        moves: by_size!(moves()),
        stream_zeros: moves::zero,
        extremes: [extremes::<i8>, extremes::<i16>, extremes::<i32>, extremes::<i64>],
        split_nibbles: map_rows::<SplitNibbles>,
        look_up_nibbles: code_tables::look_up_nibbles,
        look_up_e4m3: code_tables::look_up_e4m3,
        scale_fields: packed_words::fields,
        scale_interleaved: packed_words::interleaved,
        arithmetic: [by_runs::<0>, by_runs::<1>, by_runs::<2>, by_runs::<3>],
        encodings: std::array::from_fn(|row| BlockKernels::portable(&ENCODINGS[row])),
        profile: profile::profile,
        raise_magnitudes: magnitudes::raise,
        column_sums: [column_sums::<false>, column_sums::<true>],
    }
}

pub fn casts() -> Casts {
    Casts { steps: StepTable::empty().with::<Portable>(), sum_run: statistics::sum_run::<[f64; 4]> }
}

fn moves<const SIZE: usize>() -> Moves {
    Moves {
        grid: moves::move_grid::<SIZE, PortableTransposer>,
        stream_grid: None,
        transposer: |tables, _| match tables.cols.len() < PortableTransposer::block(SIZE).1 {
            true => shuffles::transpose_few::<SIZE, PortableTransposer>,
            false => shuffles::transpose::<SIZE, PortableTransposer>,
        },
        interleave: by_ways!(shuffles::interleave::<SIZE>),
        deinterleave: by_ways!(shuffles::deinterleave::<SIZE>),
        one_by_one: shuffles::one_by_one::<SIZE>,
    }
}

struct Portable;

impl StepKernels for Portable {
    fn kernel<S: Step>() -> Option<RowKernel> {
        Some(map_rows::<S>)
    }
}
