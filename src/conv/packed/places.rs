//! Where each panel and each field's entries lie among the result's bytes: arithmetic only.

use super::format::{Format, Place};
use crate::conv::geometry::{Geometry, overflow, round_up};
use crate::error::{Result, ensure};
use crate::layout::{Desc, Dims};
use smallvec::SmallVec;
use std::ops::Range;

/// Pairs are for the groups, and for a group's outputs. A panel's channels are its lanes, in that order too.
#[derive(Clone)]
pub struct Places {
    /// `[groups, outputs, inputs, kernel…]`.
    pub shape: Dims,
    /// How many of the outer order's first dimensions number the panels.
    pub leading: usize,
    pub panels: [usize; 2],
    pub lanes: [usize; 2],
    /// The bytes before a panel's weights, those of its cells, and those from one panel to the next.
    pub head: usize,
    pub cells: usize,
    pub stride: usize,
    pub fields: SmallVec<[Entries; 2]>,
    /// The bytes that only align what follows them.
    pub gaps: SmallVec<[Range<usize>; 1]>,
    pub size: usize,
}

/// One field's, in bytes.
#[derive(Clone, Copy)]
pub struct Entries {
    start: usize,
    panel_steps: [usize; 2],
    group_step: usize,
    pub size: usize,
}

impl Entries {
    /// The first entry of one of a panel's groups.
    pub fn at(&self, panel: [usize; 2], group: usize) -> usize {
        self.start + panel[0] * self.panel_steps[0] + panel[1] * self.panel_steps[1] + group * self.group_step
    }

    /// Whether a group's entries follow this many of the group before it.
    pub fn adjoin_after(&self, outputs: usize) -> bool {
        self.group_step == outputs * self.size
    }
}

fn product(factors: impl IntoIterator<Item = usize>) -> Result<usize> {
    round_up(factors.into_iter().try_fold(1, usize::checked_mul), 1)
}

impl Places {
    pub fn new(geometry: &Geometry, format: &Format) -> Result<Self> {
        let (blocking, element) = (&format.blocking, format.dtype.whole_bytes());
        let extents = [geometry.groups, geometry.group_outputs, geometry.group_channels];
        let shape: Dims = extents.iter().chain(&geometry.kernel).map(|&extent| extent as i64).collect();
        let side = |dim: usize| blocking.side(dim) as usize;
        let padded = |dim: usize| (shape[dim] as usize).next_multiple_of(side(dim));

        let mut order = blocking.order().peekable();
        let leads = [0, 1].map(|dim| order.next_if_eq(&dim).is_some());
        let lanes = [0, 1].map(|dim| if leads[dim] { side(dim) } else { padded(dim).max(1) });
        let panels = [0, 1].map(|dim| padded(dim) / lanes[dim]);
        let (width, taps) = (product(lanes)?, product((3..shape.len()).map(padded))?);
        let padded_taps = format.taps.unwrap_or(taps);
        ensure!(padded_taps >= taps, InvalidArgument, "panel_taps is {padded_taps}, but the kernel has {taps} taps");
        let weights = |taps| product([width, padded(2), taps, element]);

        let mut fields: SmallVec<[Entries; 2]> = (format.fields.iter().map(|field| field.dtype.whole_bytes()))
            .map(|size| Entries { start: 0, panel_steps: [0; 2], group_step: 0, size })
            .collect();
        let mut gaps = SmallVec::new();
        // Lays the fields of one place end to end, and returns where they end.
        let mut lay = |place: Place, mut end: usize, entries: usize| {
            for (own, _) in fields.iter_mut().zip(&format.fields).filter(|(_, field)| field.place == place) {
                own.start = round_up(Some(end), if place == Place::End { own.size } else { 1 })?;
                gaps.extend((end < own.start).then_some(end..own.start));
                end = round_up(own.start.checked_add(product([entries, own.size])?), 1)?;
            }
            Result::Ok(end)
        };
        let head = lay(Place::Head, 0, width)?;
        let stride = lay(Place::Tail, head.checked_add(weights(padded_taps)?).ok_or_else(overflow)?, width)?;
        let end = lay(Place::End, product([panels[0], panels[1], stride])?, product([padded(0), padded(1)])?)?;
        ensure!(
            stride.is_multiple_of(element) && end.is_multiple_of(element),
            Unsupported,
            "the fields of a panel, and those at the end, must fill whole elements of {}",
            format.dtype
        );
        for (own, field) in fields.iter_mut().zip(&format.fields) {
            let group = product([if field.place == Place::End { padded(1) } else { lanes[1] }, own.size])?;
            own.group_step = group;
            own.panel_steps = match field.place {
                Place::End => [product([lanes[0], group])?, lanes[1] * own.size],
                _ => [product([panels[1], stride])?, stride],
            };
        }
        let leading = usize::from(leads[0]) + usize::from(leads[1]);
        Ok(Self { leading, panels, lanes, head, cells: weights(taps)?, stride, fields, gaps, size: end, shape })
    }

    /// The fields have dtypes of their own, so the result is flat.
    pub fn result(&self, format: &Format) -> Result<Desc> {
        Desc::row_major(format.dtype, &[(self.size / format.dtype.whole_bytes()) as i64])
    }

    pub fn outputs(&self) -> usize {
        (self.shape[0] * self.shape[1]) as usize
    }

    pub fn start_of(&self, panel: [usize; 2]) -> usize {
        (panel[0] * self.panels[1] + panel[1]) * self.stride
    }

    /// The groups, or the outputs, that these panels hold, without their padding.
    pub fn channels(&self, dim: usize, panels: Range<usize>) -> Range<usize> {
        panels.start * self.lanes[dim]..(panels.end * self.lanes[dim]).min(self.shape[dim] as usize)
    }

    /// Describes the weights of some panels, from the first one's on. They have this shape.
    pub fn weights(&self, format: &Format, shape: &[i64]) -> Result<Desc> {
        let (blocking, mut strides) = (format.blocking, Dims::from_elem(0, shape.len()));
        let mut next = blocking.volume();
        for (place, dim) in blocking.order().enumerate().rev() {
            if place + 1 == self.leading {
                next = (self.stride / format.dtype.whole_bytes()) as i64;
            }
            strides[dim] = next;
            next *= (self.shape[dim] as u64).div_ceil(blocking.side(dim) as u64) as i64;
        }
        Desc::blocked(format.dtype, shape, blocking, Some(&strides), None)
    }
}
