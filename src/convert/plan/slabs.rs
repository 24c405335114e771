//! Converts a large tensor of a file a slab at a time, so that each is still in the cache after it has been read.

use super::pieces::Plan;
use super::staging::Staging;
use crate::convert::call::fill;
use crate::convert::destination::Target;
use crate::convert::program::{Request, Source};
use crate::error::Result;
use crate::layout::{Dims, Tile, Window};
use crate::threads;

/// Tests cut their small tensors too.
const SLAB_BYTES: usize = if cfg!(test) { 256 } else { 256 << 10 };

pub struct Slabs {
    plan: Plan,
    target: Target,
    /// The shape of a slab that no edge cuts short.
    sides: Dims,
}

impl Slabs {
    /// `None` for a plan whose source is better staged whole, or whose result cannot be filled in such parts.
    pub fn of(plan: &Plan, target: &Target) -> Option<Self> {
        let source = plan.only_piece().filter(|source| source.extent().is_some())?.desc();
        let (rank, is_large) = (source.rank(), source.byte_size() > 4 * SLAB_BYTES);
        let order = source.minor_to_major().filter(|_| is_large && plan.conversion.takes_slabs(source))?;

        let (mut sides, mut bits) = (Dims::from_slice(source.shape()), source.byte_size() * 8);
        for dim in Vec::from_iter(order).into_iter().rev() {
            // Whole tiles, whole cache lines of the result, and whole encoded blocks.
            let least = (source.block_side(dim) as usize).max(if dim + 2 >= rank { Tile::MAX_SIDE } else { 1 });
            let entry_bits = (bits / sides[dim] as usize).max(1);
            sides[dim] = sides[dim].min(((8 * SLAB_BYTES / entry_bits / least).max(1) * least) as i64);
            bits = entry_bits * sides[dim] as usize;
            if bits <= 8 * SLAB_BYTES * least {
                break;
            }
        }
        Some(Self { plan: plan.clone(), target: target.clone(), sides })
    }

    pub fn run(&self) -> Result<()> {
        let shape = self.target.tensor.desc().shape();
        let counts = Vec::from_iter(shape.iter().zip(&self.sides).map(|(&len, &side)| (len - 1) / side + 1));
        threads::try_each(counts.iter().product::<i64>() as usize, 2 * self.plan.pieces[0].values.byte_size(), |slab| {
            let (mut window, mut rest) = (Window { start: self.sides.clone(), shape: self.sides.clone() }, slab as i64);
            for (dim, count) in counts.iter().enumerate().rev() {
                (window.start[dim], rest) = (rest % count * self.sides[dim], rest / count);
                window.shape[dim] = self.sides[dim].min(shape[dim] - window.start[dim]);
            }
            self.fill(&window)
        })
    }

    fn fill(&self, window: &Window) -> Result<()> {
        let slab = self.plan.pieces[0].staged(window, &mut Staging::default())?;
        // No two slabs have the same program, so they stay out of the cache.
        let program =
            self.plan.conversion_of(&slab, false).compile(Source { desc: slab.values.desc(), is_lazy: false })?;
        fill(&program, &slab.values, &self.target)
    }
}
