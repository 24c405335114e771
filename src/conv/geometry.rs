//! The numbers of a grouped convolution, whatever order or direction its weight came in.

use super::{WeightLayout, WeightOptions};
use crate::convert::IndexMap;
use crate::error::{Error, Result, ensure, error};
use std::ops::Range;

/// The weight at hand holds only some output channels of a larger one.
#[derive(Clone, Copy, PartialEq)]
pub struct OutputSlice {
    pub first: usize,
    pub total: usize,
}

#[derive(Clone)]
pub struct Geometry {
    pub groups: usize,
    /// How many groups become one.
    pub merged: usize,
    pub group_outputs: usize,
    pub group_channels: usize,
    pub kernel: Vec<usize>,
    /// The output channels at hand.
    pub outputs: Range<usize>,
    /// The result's output channels, with their padding.
    pub padded_outputs: usize,
    /// How many adjacent input channels of the result each value fills.
    pub repeats: usize,
    /// The kernel rows and columns that become input channels of one tap.
    pub fold: [usize; 2],
    /// The result's input channels: those of the merged groups, repeated and folded, with their padding.
    pub padded_channels: usize,
}

pub fn overflow() -> Error {
    error!(InvalidArgument, "the prepared weight's size overflows the address space")
}

/// `value` rounded up to a multiple, if that is still an extent.
pub fn round_up(value: Option<usize>, multiple: usize) -> Result<usize> {
    value
        .and_then(|value| value.checked_next_multiple_of(multiple))
        .filter(|&up| isize::try_from(up).is_ok())
        .ok_or_else(overflow)
}

/// A 1-D kernel is one row, and a 3-D kernel has the rows of all its planes.
fn rows_and_cols(kernel: &[usize]) -> [usize; 2] {
    let (rows, cols) = kernel.split_at(kernel.len() - 1);
    [rows.iter().product(), cols[0]]
}

impl Geometry {
    pub fn new(shape: &[i64], groups: i64, options: &WeightOptions, slice: Option<OutputSlice>) -> Result<Self> {
        let (rank, layout) = (shape.len(), options.layout);
        ensure!(
            (3..=5).contains(&rank),
            InvalidArgument,
            "the weight has rank {rank} ({shape:?}); convolution weights have rank 3, 4 or 5"
        );
        ensure!(
            rank < 5 || matches!(layout, WeightLayout::Dense | WeightLayout::Conv3d | WeightLayout::Blocked(_)),
            Unsupported,
            "a 3-D kernel has only the dense, conv3d and blocked layouts, not {}",
            layout.name()
        );
        ensure!(
            rank == 5 || layout != WeightLayout::Conv3d,
            InvalidArgument,
            "the weight has rank {rank} ({shape:?}); the conv3d layout needs rank 5"
        );
        Self::of_checked_rank(shape, groups, options, slice)
    }

    /// A packed weight may also be a fully connected layer's, which has no kernel.
    pub fn of_packed(shape: &[i64], groups: i64, options: &WeightOptions) -> Result<Self> {
        let rank = shape.len();
        ensure!(
            (2..=5).contains(&rank),
            InvalidArgument,
            "the weight has rank {rank} ({shape:?}); packed weights have rank 2 to 5"
        );
        Self::of_checked_rank(shape, groups, options, None)
    }

    fn of_checked_rank(
        shape: &[i64],
        groups: i64,
        options: &WeightOptions,
        slice: Option<OutputSlice>,
    ) -> Result<Self> {
        let (rank, layout) = (shape.len(), options.layout);
        let extents: Vec<usize> = options.order.dims(rank).iter().map(|&dim| shape[dim] as usize).collect();
        let (grouped, other) = (slice.map_or(extents[0], |slice| slice.total), extents[1]);

        let kind = if options.transposed { "input" } else { "output" };
        ensure!(
            groups > 0 && grouped as i64 % groups == 0,
            InvalidArgument,
            "groups is {groups}; it must be positive and divide the weight's {grouped} {kind} channels"
        );
        let groups = groups as usize;
        let keeps_groups = groups > 1 && options.target_groups.is_none() && layout.keeps_groups(rank)?;
        let target = options.target_groups.unwrap_or(if keeps_groups { groups } else { 1 });
        ensure!(
            groups.is_multiple_of(target),
            InvalidArgument,
            "target_groups is {target}; it must divide the {groups} groups"
        );

        let (group_outputs, group_channels) =
            if options.transposed { (other, grouped / groups) } else { (grouped / groups, other) };
        let outputs = match slice {
            Some(slice) => slice.first..slice.first + extents[0],
            None => 0..round_up(groups.checked_mul(group_outputs), 1)?,
        };
        ensure!(
            group_channels == 1 || options.repeats().is_none(),
            InvalidArgument,
            "{} needs 1 input channel a group, but the weight has {group_channels}",
            if options.broadcast_h.is_some() { "broadcast_h" } else { layout.name() }
        );
        let (merged, repeats) = options.repeats().map_or((groups / target, 1), |repeats| (1, repeats));
        let kernel = extents[2..].to_vec();
        let fold =
            if options.broadcast_h.is_some() { rows_and_cols(&kernel).map(|len| len.max(1)) } else { options.fold };
        let channels = [group_channels, repeats, fold[0], fold[1]].into_iter().try_fold(merged, usize::checked_mul);
        Ok(Self {
            groups,
            merged,
            group_outputs,
            group_channels,
            kernel,
            repeats,
            fold,
            padded_outputs: round_up(Some(outputs.len()), options.out_channels_multiple)?,
            padded_channels: round_up(channels, options.in_channels_multiple)?,
            outputs,
        })
    }

    pub fn kernel_2d(&self) -> [usize; 2] {
        rows_and_cols(&self.kernel)
    }

    /// The input channels of a filter once the groups are merged.
    pub fn channels(&self) -> usize {
        self.merged * self.group_channels
    }

    /// The weight as `[groups, group_outputs, group_channels, kernel…]`. Only [`Self::outputs`] may be read.
    pub fn filters(&self, mut weight: IndexMap, options: &WeightOptions) -> IndexMap {
        weight.axes = options.order.dims(weight.axes.len()).iter().map(|&dim| weight.axes[dim]).collect();
        if options.transposed {
            let mut filters = weight.split(0, self.groups, self.group_channels);
            filters.axes.swap(1, 2);
            filters
        } else {
            self.by_group(weight)
        }
    }

    /// Splits a first dimension of the outputs at hand into all groups and their outputs.
    pub fn by_group(&self, mut map: IndexMap) -> IndexMap {
        map.origin = map.origin + map.axes[0].step.reversed() * self.outputs.start;
        map.split(0, self.groups, self.group_outputs)
    }

    /// The outputs at hand as boxes of groups × outputs: a group's end, whole groups, and a group's start.
    pub fn boxes(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let (Range { start, end }, size) = (self.outputs.clone(), self.group_outputs);
        let whole_start = start.next_multiple_of(size).min(end);
        let whole_end = (end / size * size).max(whole_start);
        let parts =
            [start..whole_start, whole_start..whole_end, whole_end..end].into_iter().filter(|part| !part.is_empty());
        parts
            .map(move |part| (part.start / size..part.end.div_ceil(size), part.start % size..(part.end - 1) % size + 1))
    }
}

/// The most groups that can remain while each one's input and output channels fill whole tiles, or else 1.
pub fn pick_target_groups(shape: &[i64], groups: i64, options: &WeightOptions) -> Result<usize> {
    let plain = WeightOptions {
        order: options.order,
        transposed: options.transposed,
        layout: WeightLayout::Dense,
        ..Default::default()
    };
    let Geometry { groups, group_outputs, group_channels, .. } = Geometry::new(shape, groups, &plain, None)?;
    // Both counts must reach a multiple of 32, so the least merge is a power of two.
    let merged = 32 >> (group_outputs | group_channels | 32).trailing_zeros();
    Ok(if groups.is_multiple_of(merged) { groups / merged } else { 1 })
}
