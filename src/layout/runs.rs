//! A view as runs of bytes, for memory that is costly to reach: a file's, or a GPU's.

use super::{Desc, Dims, sort_few};
use crate::error::Result;

/// Runs of equal length with wide gaps between them, and a copy in which they adjoin.
pub struct Runs {
    pub len: usize,
    /// From one run to the next in the copy.
    pub pitch: usize,
    /// The count and the distance in bytes of each step from run to run, the innermost first. Empty for one run.
    pub steps: Vec<(usize, usize)>,
    /// Of the view in the copy.
    pub desc: Desc,
}

impl Runs {
    /// Gaps of up to `narrow_gap` bytes stay inside the runs.
    pub fn of(desc: &Desc, first_bit: u8, narrow_gap: usize) -> Result<Self> {
        let (unit, unit_bytes) = desc.element().unit();
        let bytes = |elements: usize| elements / unit * unit_bytes;
        let one_run = || {
            let len = desc.byte_range(first_bit).1;
            Ok(Self { len, pitch: len, steps: Vec::new(), desc: desc.clone() })
        };
        let Some(strides) = desc.strides().filter(|_| !desc.is_contiguous()) else { return one_run() };
        let (shape, distance) = (desc.shape(), |dim: usize| strides[dim].unsigned_abs() as usize);
        let mut dims: Vec<_> = (0..desc.rank()).filter(|&dim| shape[dim] > 1).collect();
        sort_few(&mut dims, |&dim| distance(dim));
        // Only whole bytes can move, so a run must start at the same bit as the first.
        let least_inner = dims.iter().rposition(|&dim| distance(dim) % unit != 0).map_or(0, |place| place + 1);
        let (mut elements, mut inner) = (1, 0);
        while let Some(&dim) = dims.get(inner)
            && (inner < least_inner || bytes(distance(dim).saturating_sub(elements)) <= narrow_gap)
        {
            (elements, inner) = (elements + (shape[dim] as usize - 1) * distance(dim), inner + 1);
        }
        if inner == dims.len() {
            return one_run();
        }

        let mut run = Dims::from_slice(shape);
        dims[inner..].iter().for_each(|&dim| run[dim] = 1);
        let len = Desc::strided(desc.element(), &run, strides)?.byte_range(first_bit).1;
        // The fewest elements that hold a run and fill whole bytes.
        let pitch = len.div_ceil(unit_bytes) * unit;
        let (mut packed, mut steps, mut next) = (Dims::from_slice(strides), Vec::<(usize, usize)>::new(), pitch);
        for &dim in &dims[inner..] {
            let (count, apart) = (shape[dim] as usize, bytes(distance(dim)));
            match steps.last_mut() {
                Some((inner_count, inner_apart)) if *inner_count * *inner_apart == apart => *inner_count *= count,
                _ => steps.push((count, apart)),
            }
            (packed[dim], next) = (next as i64 * strides[dim].signum(), next * count);
        }
        Ok(Self { len, pitch: bytes(pitch), steps, desc: Desc::strided(desc.element(), shape, &packed)? })
    }

    pub fn count(&self) -> usize {
        self.steps.iter().map(|&(count, _)| count).product()
    }

    /// The bytes of the copy.
    pub fn size(&self) -> usize {
        self.count() * self.pitch
    }

    /// Where a run starts, from the view's lowest address.
    pub fn start_of(&self, run: usize) -> usize {
        let step = |(start, rest), &(count, distance)| (start + rest % count * distance, rest / count);
        self.steps.iter().fold((0, run), step).0
    }
}
