//! A kernel set: a table of every function that an instruction set may do its own way.

use super::arithmetic::RunKernel;
use super::code_tables::TableKernel;
use super::column_sums::ColumnKernel;
use super::encoded_blocks::BlockKernels;
use super::extremes::ExtremesKernel;
use super::magnitudes::MagnitudeKernel;
use super::moves::{MoveKernel, ZeroKernel};
use super::packed_words::{FieldKernel, InterleavedKernel};
use super::profile::ProfileKernel;
use super::rows::RowKernel;
use super::shuffles::{ShuffleKernel, Tables};
use super::statistics::SumKernel;
use super::step_table::StepTable;
use crate::encoding::ENCODINGS;
use std::ffi::CStr;

/// One exists only if the processor can run it.
#[derive(Clone)]
pub struct KernelSet {
    pub name: &'static CStr,
    /// How many improvements of the portable set it has.
    pub(super) level: usize,
    /// For elements of 1, 2, 4, 8 and 16 bytes.
    pub(super) moves: [Moves; 5],
    pub(super) stream_zeros: ZeroKernel,
    /// For elements of 1, 2, 4 and 8 bytes.
    pub(super) extremes: [ExtremesKernel; 4],
    /// Its columns are bytes, each of which becomes two.
    pub split_nibbles: RowKernel,
    pub look_up_nibbles: TableKernel,
    pub look_up_e4m3: TableKernel,
    pub scale_fields: FieldKernel,
    pub scale_interleaved: InterleavedKernel,
    /// By [`Operation`](super::arithmetic::Operation).
    pub(super) arithmetic: [RunKernel; 4],
    /// By the row of the encoding.
    pub encodings: [BlockKernels; ENCODINGS.len()],
    pub profile: ProfileKernel,
    pub raise_magnitudes: MagnitudeKernel,
    /// The second halves the values first.
    pub column_sums: [ColumnKernel; 2],
}

/// The rest of a set: casts and comparisons. They are most of its code and no copy needs them, so they are linked apart.
#[derive(Clone)]
pub struct Casts {
    pub(super) steps: StepTable,
    pub sum_run: SumKernel,
}

/// The kernels for elements of one size.
#[derive(Clone, Copy)]
pub struct Moves {
    pub grid: MoveKernel,
    /// The same, but it may bypass the cache.
    pub stream_grid: Option<MoveKernel>,
    /// Picks a transpose. A `streaming` one may bypass the cache, and its cells have their [`Tables::stream_alignment`].
    pub transposer: fn(tables: &Tables, streaming: bool) -> ShuffleKernel,
    /// For 2, 3 and 4 lines.
    pub interleave: [Option<ShuffleKernel>; 3],
    pub deinterleave: [Option<ShuffleKernel>; 3],
    pub one_by_one: ShuffleKernel,
}

/// [`KernelSet::moves`], from a function that is generic over the size and may take the moves that it improves on.
macro_rules! by_size {
    ($function:ident($($base:expr)?)) => {
        [
            $function::<1>($($base[0])?),
            $function::<2>($($base[1])?),
            $function::<4>($($base[2])?),
            $function::<8>($($base[3])?),
            $function::<16>($($base[4])?),
        ]
    };
}

/// A kernel for 2, 3 and 4 lines. Four lines of wider elements fill a vector, and are transposed instead.
macro_rules! by_ways {
    ($module:ident::$kernel:ident::<$size:ident>) => {
        [
            Some($module::$kernel::<$size, 2>),
            Some($module::$kernel::<$size, 3>),
            if $size < 4 { Some($module::$kernel::<$size, 4>) } else { None },
        ]
    };
}

pub(super) use {by_size, by_ways};
