//! Cuts a block of row-major positions into parts within which no index carries into another.

use crate::tensor::Block;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Where a part starts in one dimension, and how far its next row and its next column lie in it.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub index: isize,
    pub down: isize,
    pub across: isize,
}

/// The indices of one dimension that a part must stay among, going down and going across.
pub struct Bounds {
    pub down: Range<isize>,
    pub across: Range<isize>,
}

/// `lens` are the extents, the innermost first. An element of the block's `out` has `size` bytes. Up to `N`
/// dimensions take no allocation.
#[inline]
pub fn cut<const N: usize>(
    block: Block,
    size: usize,
    lens: &[isize],
    bounds: impl Fn(usize, &Place) -> Bounds,
    mut each: impl FnMut(Block, &[Place]),
) {
    let mut left: SmallVec<[Block; N]> = smallvec![block];
    while let Some(mut block) = left.pop() {
        if block.rows == 0 || block.cols == 0 {
            continue;
        }
        // A long row across short ones is itself a block, which has far fewer parts.
        let line = lens[0] as usize;
        if block.across == 1 && line <= block.cols && block.cols / line > block.rows {
            left.push(block.part((1, 0), (block.rows - 1, block.cols), size));
            block.rows = 1;
            if block.at % lens[0] == 0 {
                let rows = block.cols / line;
                left.push(block.part((0, rows * line), (1, block.cols % line), size));
                block = Block { rows, cols: line, down: lens[0], stride: (line * size) as isize, ..block };
            }
        }
        let places = places::<N>(&block, lens);
        let limits: SmallVec<[Bounds; N]> = places.iter().enumerate().map(|(dim, place)| bounds(dim, place)).collect();
        let each_dim = || places.iter().zip(&limits);
        let cols = each_dim().fold(block.cols, |cols, (at, limit)| run(at.index, at.across, &limit.across, cols));
        let rows = each_dim().fold(block.rows, |rows, (at, limit)| {
            let last = at.index + (cols as isize - 1) * at.across;
            // Going across may have left the bounds for going down, which then repeat.
            let at_last = if limit.down.contains(&last) { &limit.down } else { &limit.across };
            run(at.index, at.down, &limit.down, run(last, at.down, at_last, rows))
        });
        each(Block { rows, cols, ..block }, &places);
        left.extend((rows < block.rows).then(|| block.part((rows, 0), (block.rows - rows, block.cols), size)));
        left.extend((cols < block.cols).then(|| block.part((0, cols), (rows, block.cols - cols), size)));
    }
}

#[inline(always)]
fn places<const N: usize>(block: &Block, lens: &[isize]) -> SmallVec<[Place; N]> {
    let used = |step: isize, count: usize| if count > 1 { step } else { 0 };
    let mut rest = [block.at, used(block.down, block.rows), used(block.across, block.cols)];
    let mut places = SmallVec::new();
    for &len in &lens[..lens.len() - 1] {
        let [index, down, across] = rest.map(|rest| rest % len);
        places.push(Place { index, down, across });
        rest = rest.map(|rest| rest / len);
    }
    places.push(Place { index: rest[0], down: rest[1], across: rest[2] });
    places
}

/// How many of `index`, `index + step` and so on, up to `most`, stay within `bounds`.
#[inline]
fn run(index: isize, step: isize, bounds: &Range<isize>, most: usize) -> usize {
    let room = if step > 0 { bounds.end - 1 - index } else { index - bounds.start };
    (room as usize).checked_div(step.unsigned_abs()).map_or(most, |steps| most.min(steps + 1))
}
