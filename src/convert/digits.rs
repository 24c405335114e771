//! A region of a blocked tensor numbers the elements row-major in the padded shape. The layout's digits of such a
//! number say where the element lies, so a map has plain strides for as long as no digit carries into the next.

use super::index_map::{Axis, IndexMap, Pos};
use crate::layout::Digit;

/// The entries of a number's digits.
fn entries(digits: &[Digit], mut number: usize) -> impl Iterator<Item = (usize, &Digit)> {
    digits.iter().map(move |digit| {
        let entry = number % digit.radix;
        number /= digit.radix;
        (entry, digit)
    })
}

/// The offset in storage of a number, or the distance of a step that does not carry.
pub fn stored(digits: &[Digit], number: isize) -> isize {
    let distance: usize = entries(digits, number.unsigned_abs()).map(|(entry, digit)| entry * digit.stride).sum();
    distance as isize * number.signum()
}

/// How many numbers from `start` on, `step` apart, come before the first carry.
pub fn run(digits: &[Digit], start: isize, step: isize) -> usize {
    let both = entries(digits, start as usize).zip(entries(digits, step.unsigned_abs()));
    let room = |entry: usize, digit: &Digit| if step < 0 { entry } else { digit.radix - 1 - entry };
    let steps = both.filter_map(|((entry, digit), (stride, _))| room(entry, digit).checked_div(stride));
    steps.min().map_or(usize::MAX, |steps| steps + 1)
}

/// Whether two steps change the same digit.
pub fn are_entangled(digits: &[Digit], steps: [isize; 2]) -> bool {
    let [first, second] = steps.map(|step| entries(digits, step.unsigned_abs()));
    first.zip(second).any(|(first, second)| first.0 > 0 && second.0 > 0)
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
