//! Finds a weight among the golden ones nearby, where no op of the golden run corresponds to the one that reads it.
//! The golden run may hold it transposed, fused with others, as the gates and up projections of experts are, or with
//! its heads in another order.

use crate::convert::Scratch;
use crate::diff::kinds::has_outputs_in_columns;
use crate::diff::order::Order;
use crate::diff::runs::{Runs, Side, Values};
use crate::diff::sketch::Sketch;
use crate::diff::stray::{Stray, compare};
use crate::diff::values::{block_dtype, dims, shape};
use crate::diff::weights::is_weight;
use crate::error::Result;
use crate::hooks::Operand;
use crate::layout::sort_few;
use crate::tensor::TensorRef;
use std::collections::HashSet;

/// How many golden ops before and after the expected place may have it.
const REACH: [usize; 2] = [32, 192];
/// The distance within which sketches may be one weight, with the noise of two bits.
const RELATED: f32 = 0.45;
/// The most weights that are fused.
const MAX_PARTS: usize = 3;
/// The most rows of one head.
const MAX_HEAD: i64 = 256;

#[derive(Clone, Copy)]
pub struct Found {
    pub stray: Option<Stray>,
    /// Whether the rows are in another order, so that the two products are unlike.
    pub is_reordered: bool,
    /// Whether that order is the one for the other convention of rotary embeddings.
    pub is_interleaved: bool,
    /// Whether the golden product reads it the other way round.
    pub is_transposed: bool,
}

/// For an actual op's first input, the golden values in its shape.
pub fn golden_weight(
    runs: &Runs,
    values: &Values,
    (op, weight): (usize, &TensorRef),
    next: usize,
    unit: f64,
) -> Result<Option<(TensorRef, Found)>> {
    let (golden, scratch) = (&runs.golden, Scratch::new()?);
    let (own, [outer, inner, height, width]) = (Sketch::of(weight, &scratch)?, dims(weight.desc().shape()));
    let (mut seen, mut near) = (HashSet::new(), Vec::new());
    for other in next.saturating_sub(REACH[0])..golden.ops.len().min(next + REACH[1]) {
        for (number, record) in golden.ops[other].inputs.iter().enumerate() {
            let ([matrices @ .., rows, cols], rank) = (dims(shape(record)), shape(record).len());
            let is_alike = rank == weight.desc().rank() && rank > 1 && matrices == [outer, inner];
            if !is_alike || !is_weight(golden, other, number) || !seen.insert((record.id, rows, cols)) {
                continue;
            }
            for (rows, cols, is_transposed) in [(rows, cols, false), (cols, rows, true)] {
                if cols != width || rows < height || (is_transposed && block_dtype(record).is_some()) {
                    continue;
                }
                let Some(whole) = values.whole(Side::Golden, other, Operand::Input(number))? else { continue };
                let mut order: Vec<_> = (0..rank).collect();
                order.swap(rank - 1, rank - 1 - usize::from(is_transposed));
                let whole = whole.permute(&order)?;
                let is_misread = has_outputs_in_columns(&golden.ops[other], number) == Some(!is_transposed);
                let parts = parts(rows, height).into_iter();
                let parts = parts.map(|(start, step)| whole.slice(rank - 2, start as i64, height as i64, step));
                let reordered = if rank == 2 && rows == height { reorderings(&whole)? } else { Vec::new() };
                for part in parts.collect::<Result<Vec<_>>>()?.into_iter().chain(reordered) {
                    let (distance, order) = own.distance(&Sketch::of(&part, &scratch)?);
                    near.extend(
                        (distance < RELATED && order == Order::RowMajor).then_some((distance, part, is_misread)),
                    );
                }
            }
        }
    }
    let mut order: Vec<_> = (0..near.len()).collect();
    sort_few(&mut order, |&at| near[at].0.to_bits());
    let mut found = None;
    for (distance, part, _) in order.into_iter().map(|at| &near[at]) {
        // The same values may also have been found at a view of them.
        let is_transposed = near.iter().any(|(other, _, is_misread)| *is_misread && other == distance);
        let is_reordered = part.desc().rank() != weight.desc().rank();
        let is_interleaved = is_reordered && matches!(part.desc().shape(), [_, _, 2, _]);
        let part = Order::RowMajor.arrange(part, weight.desc().shape())?;
        let [own, other] = [weight, &part].map(|side| side.desc().dtype().unit_roundoff().max(unit));
        let stray = compare((op, 0), weight, &part, own.hypot(other), runs.settings.tolerance)?.1;
        let this = Some((part, Found { stray, is_reordered, is_interleaved, is_transposed }));
        if stray.is_none() {
            return Ok(this);
        }
        found = found.or(this);
    }
    Ok(found)
}

/// Where `height` of so many rows may lie, by the first and the step: from either end, or as every other one.
fn parts(rows: usize, height: usize) -> Vec<(usize, i64)> {
    let starts = (0..MAX_PARTS.min(rows / height)).map(|part| part * height);
    let from_end = starts.clone().map(|start| rows - height - start).filter(|_| !rows.is_multiple_of(height));
    let alternate = [(0, 2), (1, 2)].into_iter().filter(|_| rows == 2 * height);
    starts.chain(from_end).map(|start| (start, 1)).chain(alternate).collect()
}

/// Views of a matrix in the orders that converters give the rows of attention: the queries, keys and values of all heads
/// apart, or the halves of each head interleaved.
fn reorderings(weight: &TensorRef) -> Result<Vec<TensorRef>> {
    let (&[rows, cols], false) = (weight.desc().shape(), weight.desc().dtype().has_row_blocks()) else {
        return Ok(Vec::new());
    };
    let mut views = Vec::new();
    for head in (8..=MAX_HEAD).step_by(8).filter(|head| rows % head == 0) {
        views.push(Order::RowMajor.arrange(weight, &[rows / head, 2, head / 2, cols])?.permute(&[0, 2, 1, 3])?);
        if rows % (3 * head) == 0 {
            views.push(Order::RowMajor.arrange(weight, &[rows / head / 3, 3, head, cols])?.permute(&[1, 0, 2, 3])?);
        }
    }
    Ok(views)
}
