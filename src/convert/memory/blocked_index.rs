//! A region of a blocked tensor numbers the elements row-major in the padded shape. The layout's digits of such a
//! number say where the element lies, so a map has plain strides for as long as no digit carries into the next.

use super::index_map::{Axis, IndexMap, Pos};
use crate::layout::Digit;

/// The offset in storage of a number, or the distance of a step that does not carry.
fn stored(digits: &[Digit], number: isize) -> isize {
    let add = |(offset, rest), digit: &Digit| (offset + rest % digit.radix * digit.stride, rest / digit.radix);
    digits.iter().fold((0, number as usize), add).0 as isize
}

/// Cuts maps of one shape into boxes within which map `which` never carries, and gives it its offsets in storage.
/// `None` if that takes more than `limit` boxes.
pub fn strided_boxes<const N: usize>(
    whole: &[[IndexMap; N]],
    (which, digits): (usize, &[Digit]),
    limit: usize,
) -> Option<Vec<[IndexMap; N]>> {
    let (mut boxes, mut pending) = (Vec::with_capacity(1), whole.to_vec());
    while let Some(maps) = pending.last_mut() {
        for dim in 0..maps[which].axes.len() {
            if maps[which].axes[dim].step.offset < 0 {
                maps.iter_mut().for_each(|map| *map = map.clone().flip(dim));
            }
        }
        let mut units = digits.iter().scan(1, |unit, digit| {
            *unit *= digit.radix;
            Some(*unit)
        });
        let Some((dim, cut)) = units.find_map(|unit| cut_for(&maps[which], unit)) else {
            let (map, place) = (&mut maps[which], |pos: Pos| Pos::linear(stored(digits, pos.offset)));
            map.origin = place(map.origin);
            map.axes.iter_mut().for_each(|axis| axis.step = place(axis.step));
            boxes.extend(pending.pop());
            continue;
        };
        let len = maps[which].axes[dim].len;
        let (count, head) = match cut {
            Cut::After(count) => (count, count),
            Cut::Every(period) => (period, len / period * period),
        };
        let tail = (head < len).then(|| maps.clone().map(|map| map.narrow(dim, head, len - head)));
        for IndexMap { axes, .. } in maps {
            axes[dim].len = count;
            if let Cut::Every(period) = cut {
                axes.insert(dim, Axis { len: len / period, step: axes[dim].step * period });
            }
        }
        pending.extend(tail);
        if boxes.len() + pending.len() > limit {
            return None;
        }
    }
    Some(boxes)
}

#[derive(Clone, Copy)]
enum Cut {
    After(usize),
    Every(usize),
}

/// Where to cut a map that carries into the digit which counts `unit`s. Its steps are not negative.
fn cut_for(map: &IndexMap, unit: usize) -> Option<(usize, Cut)> {
    let start = map.origin.offset as usize % unit;
    let axes = map.axes.iter().map(|axis| (axis.len, axis.step.offset as usize % unit)).enumerate();
    let moving = axes.filter(|&(_, (len, step))| len > 1 && step > 0);
    let reach = |(len, step): (usize, usize)| (len - 1) * step;
    let end = start + moving.clone().map(|(_, axis)| reach(axis)).sum::<usize>();
    if end < unit {
        return None;
    }
    let period = |step: usize| unit / greatest_common_divisor(step, unit);
    let (dim, (len, step)) = moving.max_by_key(|&(_, (len, step))| (len > period(step), reach((len, step))))?;
    let cut = if len <= period(step) {
        let others = end - reach((len, step));
        Cut::After(unit.saturating_sub(others).div_ceil(step).max(1))
    } else if unit.is_multiple_of(step) && start >= step {
        // The rest then starts at a block's edge.
        Cut::After((unit - start).div_ceil(step))
    } else {
        Cut::Every(period(step))
    };
    Some((dim, cut))
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if a == 0 { b } else { greatest_common_divisor(b % a, a) }
}
