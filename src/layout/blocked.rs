//! Blocked descriptions: padded tensors that are cut into cells, with a stride from cell to cell.

use super::blocking::Blocking;
use super::desc::{Blocked, Digit, checked_count, fits_memory, too_large};
use super::{Desc, Dims, Element, Layout};
use crate::error::{Result, ensure, error};

impl Desc {
    /// By default the cells adjoin, and have the least padding. Without blocks the result is strided.
    pub fn blocked(
        element: impl Into<Element>,
        shape: &[i64],
        blocking: Blocking,
        strides: Option<&[i64]>,
        padded: Option<&[i64]>,
    ) -> Result<Self> {
        let blocking = blocking.for_rank(shape.len())?;
        let (element, rank) = (element.into(), blocking.rank());
        let dtype = element.dtype();
        ensure!(!dtype.needs_tiles(), InvalidArgument, "{dtype} exists only in tiles, not in a blocked layout");
        ensure!(
            !dtype.has_row_blocks() || blocking.blocks().is_empty(),
            Unsupported,
            "{dtype} has no blocked layout; its own blocks lie along strided rows"
        );
        ensure!(
            shape.len() == rank && strides.is_none_or(|strides| strides.len() == rank),
            InvalidArgument,
            "the layout has {rank} dimensions, but the shape {shape:?} has {}",
            shape.len()
        );
        let count = checked_count(element, shape)?;
        let sides: Dims = (0..rank).map(|dim| blocking.side(dim)).collect();
        let whole = |dim: usize| i64::try_from((shape[dim] as u64).next_multiple_of(sides[dim] as u64)).ok();
        let least = (0..rank).map(whole).collect::<Option<Dims>>().ok_or_else(|| too_large(element, shape))?;
        let padded = padded.unwrap_or(&least);
        ensure!(
            padded.len() == rank && (0..rank).all(|dim| padded[dim] >= least[dim] && padded[dim] % sides[dim] == 0),
            InvalidArgument,
            "padded shape {padded:?} must be whole blocks of {sides:?} and at least {least:?}"
        );
        let stored = checked_count(element, padded)?;
        let cells: Dims = padded.iter().zip(&sides).map(|(extent, side)| extent / side).collect();

        let (mut dense, mut next) = (Dims::from_elem(0, rank), blocking.volume());
        for dim in blocking.order().rev() {
            (dense[dim], next) = (next, next.saturating_mul(cells[dim].max(1)));
        }
        if blocking.blocks().is_empty() {
            ensure!(padded == shape, InvalidArgument, "padded shape {padded:?} needs blocks; express gaps as strides");
            return Self::strided(element, shape, strides.unwrap_or(&dense));
        }
        let has_gaps =
            |strides: &&[i64]| stored > 0 && (0..rank).any(|dim| cells[dim] > 1 && strides[dim] != dense[dim]);
        let (strides, end) = match strides.filter(has_gaps) {
            Some(strides) => (strides.into(), reach(element, &blocking, &cells, strides)?),
            None => (dense, stored),
        };
        let digits = if stored > 0 { digits(&blocking, &cells, &strides) } else { Vec::new() };
        let layout = Layout::Blocked(Box::new(Blocked { blocking, strides, padded: padded.into(), digits }));
        Ok(Self { element, shape: shape.into(), layout, count, reach: (0, end) })
    }

    /// The outer order and the blocks, if they and the shape say all about where the elements lie.
    pub fn blocking(&self) -> Result<Blocking> {
        let blocking = match self.layout() {
            Layout::Blocked(blocked) => Some(blocked.blocking),
            Layout::Strided(_) => {
                let order = self.minor_to_major().map(|order| order.map(|dim| dim as i64).collect::<Dims>());
                order.map(|order| Blocking::new(&order.into_iter().rev().collect::<Dims>(), &[])).transpose()?
            }
            Layout::Tiled { .. } => return Err(error!(Unsupported, "tiles have no layout tag")),
        };
        blocking
            .filter(|&blocking| self.lies_as(blocking))
            .ok_or_else(|| error!(Unsupported, "no layout tag has gaps, repeats or more than the least padding"))
    }

    /// Whether a dense tensor with this blocking, and the least padding, has each element in the same place.
    pub fn lies_as(&self, blocking: Blocking) -> bool {
        Self::blocked(self.element, self.shape(), blocking, None, None).is_ok_and(|dense| {
            match (dense.layout(), self.layout()) {
                (Layout::Strided(dense), Layout::Strided(own)) => {
                    self.count == 0 || (0..self.rank()).all(|dim| self.shape[dim] == 1 || own[dim] == dense[dim])
                }
                (Layout::Blocked(dense), Layout::Blocked(own)) => {
                    (&dense.padded, &dense.digits) == (&own.padded, &own.digits)
                }
                _ => false,
            }
        })
    }
}

/// One past the last element of cells that have gaps between them.
fn reach(element: Element, blocking: &Blocking, cells: &[i64], strides: &[i64]) -> Result<i64> {
    let mut end = blocking.volume();
    for dim in blocking.order().rev().filter(|&dim| cells[dim] > 1) {
        ensure!(
            strides[dim] >= end,
            InvalidArgument,
            "outer strides {strides:?} overlap in the layout {blocking}: that of dimension {dim} must be at least {end}"
        );
        let further = strides[dim].checked_mul(cells[dim] - 1).and_then(|distance| distance.checked_add(end));
        end = further
            .filter(|&end| fits_memory(end, element))
            .ok_or_else(|| error!(InvalidArgument, "outer strides {strides:?} overflow the address space"))?;
    }
    Ok(end)
}

fn digits(blocking: &Blocking, cells: &[i64], strides: &[i64]) -> Vec<Digit> {
    let mut digits: Vec<Digit> = Vec::with_capacity(cells.len() + blocking.blocks().len());
    let mut add = |radix: usize, stride: usize| match digits.last_mut() {
        _ if radix == 1 => {}
        Some(finer) if finer.stride * finer.radix == stride => finer.radix *= radix,
        _ => digits.push(Digit { radix, stride }),
    };
    for dim in (0..cells.len()).rev() {
        for place in blocking.places_of(dim) {
            add(blocking.blocks()[place].len as usize, blocking.volume_from(place + 1) as usize);
        }
        add(cells[dim] as usize, strides[dim] as usize);
    }
    digits
}
