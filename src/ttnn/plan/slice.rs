//! One slice of a layer that reads its input from DRAM: the cores that it gets, and the memory that it needs.

use super::config::{Config, Input};
use super::cores::{Cores, Run};
use super::layer::{Layer, Pair, TILE};
use super::memory::Bytes;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use std::num::Wrapping;
use std::ops::Range;

/// Some rows (axis 0) or columns of a layer's output.
pub struct Slice {
    /// The forward convolution that makes them.
    run: Run,
    /// The part of the input that is read from DRAM.
    input: Pair,
    kind: Kind,
    cores: Cores,
}

#[derive(Clone, Copy)]
enum Kind {
    Forward,
    /// A border of zeros that is wider than the kernel overlaps is a negative padding to ttnn.
    Transposed {
        has_wide_border: bool,
    },
}

const STRIDE_EXCEEDS_KERNEL: &str =
    "a transposed layer whose stride exceeds its kernel cannot be planned in slices from DRAM";

/// What is added to a slice's output width. The whole input is not rounded.
fn rounding(whole: &Run, input: Pair, width: usize) -> usize {
    if whole.config.output_tiled && input != whole.layer.input { width.next_multiple_of(TILE) - width } else { 0 }
}

/// The layout is chosen for the input as it lies in DRAM, though a part of it arrives row-major.
fn cores_of(guess: Run, is_whole: bool) -> Result<Cores> {
    let shard = guess.shard()?;
    let arrived = Run { config: Config { input_tiled: guess.config.input_tiled && is_whole, ..guess.config }, ..guess };
    Ok(arrived.place(shard, arrived.alignment(Some(shard), None), 1))
}

impl Slice {
    pub fn new(whole: &Run, axis: usize, outputs: Range<usize>) -> Result<Self> {
        match whole.layer.transposed {
            None => Self::forward(whole, axis, outputs),
            Some(output_padding) => Self::transposed(whole, axis, outputs, output_padding),
        }
    }

    fn forward(whole: &Run, axis: usize, outputs: Range<usize>) -> Result<Self> {
        let (mut part, mut output) = (whole.layer, whole.output);
        let (size, stride, [before, after]) = (part.input[axis], part.stride[axis], part.padding[axis]);
        // These count from the start of the padding.
        let (first, last) = (outputs.start * stride, (outputs.end - 1) * stride + part.reach()[axis]);
        let end = if outputs.end >= output[axis] { before + size + after } else { last };
        part.input[axis] = end.min(before + size).saturating_sub(first.max(before));
        part.padding[axis] = [before.saturating_sub(first), end.saturating_sub(before + size)];
        ensure!(
            part.input[axis] > 0,
            Unsupported,
            "the padding is so wide that a slice from DRAM would hold nothing else"
        );
        ensure!(
            part.is_depthwise_1d() == whole.layer.is_depthwise_1d(),
            Unsupported,
            "slices of one row from DRAM would make this layer a 1-D depthwise one, which needs another weight"
        );
        output[axis] = outputs.len();
        let extra = rounding(whole, part.input, output[1]);
        output[1] += extra;
        part.padding[1][1] += extra * part.stride[1];

        let guess = Run { layer: Layer { input: part.input, ..whole.layer }, output, ..*whole };
        let cores = cores_of(guess, part.input == whole.layer.input)?;
        Ok(Self {
            run: Run { layer: part, output: part.output(), ..*whole },
            input: part.input,
            kind: Kind::Forward,
            cores,
        })
    }

    fn transposed(whole: &Run, axis: usize, outputs: Range<usize>, mut output_padding: Pair) -> Result<Self> {
        let (mut part, mut output) = (whole.layer, whole.output);
        let (size, stride, overlap) = (part.input[axis], part.stride[axis], part.reach()[axis] - 1);
        ensure!(
            (0..2).all(|axis| part.padding[axis].iter().all(|&pad| pad < part.reach()[axis])),
            Unsupported,
            "a transposed layer whose padding exceeds its kernel cannot be planned from DRAM"
        );
        // The input is spread out by the stride, between borders of zeros. These count from the first border.
        let [before, after] = part.padding[axis].map(|pad| overlap - pad);
        let (first, end) = (outputs.start.saturating_sub(before), outputs.end + overlap - before);
        let mut borders = [before.saturating_sub(outputs.start).max(first.next_multiple_of(stride) - first), after];
        let mut inputs = first.div_ceil(stride)..size;
        if outputs.end != output[axis] {
            borders[1] = end.saturating_sub(output[axis]).max((end - 1) % stride);
            (inputs.end, output_padding[axis]) = (end.div_ceil(stride).min(size), 0);
        }
        ensure!(!inputs.is_empty(), Unsupported, "{STRIDE_EXCEEDS_KERNEL}");
        part.input[axis] = inputs.len();
        output[axis] = outputs.len();
        let extra = rounding(whole, part.input, output[1]);
        output_padding[1] += extra;
        let mut layer = Layer { transposed: Some(output_padding), ..part }.forward();
        layer.input[axis] = (inputs.len() - 1) * stride + 1 + borders[0] + borders[1] + output_padding[axis];

        let guess = Run { layer, output: [output[0], output[1] + extra], ..*whole };
        let cores = cores_of(guess, false)?;
        let kind = Kind::Transposed { has_wide_border: borders.iter().any(|&border| border > overlap) };
        Ok(Self { run: Run { layer, output, ..*whole }, input: part.input, kind, cores })
    }

    /// The run that convolves the slice once it is on its cores.
    pub fn into_run(self) -> Run {
        let Self { run, cores, .. } = self;
        let (input, shard_layout) = (Input::Sharded(cores.shards()), Some(cores.shard));
        Run { config: Config { input, input_tiled: false, shard_layout, ..run.config }, ..run }
    }

    /// The most that a core holds at once: while it gathers the halo, or while it convolves.
    pub fn bytes(&self) -> Result<Bytes> {
        let Self { run, input, kind, cores } = self;
        let (input, halo) = (run.input_bytes(cores, run.layer.batch * input[0] * input[1]), run.halo_bytes(cores));
        match *kind {
            Kind::Forward => {
                let input = input / Wrapping(if run.config.input_dtype == DType::BFLOAT8_B { 2 } else { 1 });
                Ok(run.total_bytes(cores)?.max(input + halo))
            }
            Kind::Transposed { has_wide_border } => {
                ensure!(!has_wide_border, Unsupported, "{STRIDE_EXCEEDS_KERNEL}");
                let multiples = [cores.in_splits, run.out_splits(cores)].map(|splits| splits * TILE);
                Ok((run.kernel_bytes(cores, TILE, multiples)? + halo).max(input + halo))
            }
        }
    }
}
