//! ggml's ops that only move values.

use super::array::{Array, Rounding, blur_blocks, indices, integers, tensor_of};
use crate::diff::graph::Output;
use crate::diff::kinds::{Kind, stores};
use crate::diff::order::Order;
use crate::diff::runs::Run;
use crate::diff::steps::SCALED_ELEMENTS;
use crate::diff::values::{dims, element_count, is_float, shape};
use crate::dump::OpRecord;
use crate::error::Result;
use crate::tensor::TensorRef;

/// Longer chains of views are not followed.
pub const MAX_VIEWS: usize = 16;

pub fn reshape(op: &OpRecord, input: &TensorRef) -> Result<Option<TensorRef>> {
    let output = &op.outputs[0];
    let fits = element_count(output) == Some(input.desc().count()) && is_float(output) >= is_float(&op.inputs[0]);
    fits.then(|| Order::RowMajor.arrange(input, shape(output))).transpose()
}

pub fn permute(op: &OpRecord, input: &TensorRef) -> Result<Option<TensorRef>> {
    let axes = if op.name == "TRANSPOSE" { &[1, 0, 2, 3] } else { integers(op, "axes").unwrap_or_default() };
    // ggml counts from the last dimension, and says where each one goes.
    let order: Option<Vec<_>> =
        (0..4).map(|dim| Some(3 - axes.iter().take(4).position(|&to| to == 3 - dim)?)).collect();
    let Some(order) = order else { return Ok(None) };
    let array = Array::of(input)?;
    let [_, inner, height, width] = array.dims;
    let strides = [inner * height * width, height * width, width, 1];
    let fits = order.iter().map(|&dim| array.dims[dim]).eq(dims(shape(&op.outputs[0])));
    let values = gather(op, &array.values, 0, std::array::from_fn(|dim| strides[order[dim]])).filter(|_| fits);
    values.map(|values| tensor_of(shape(&op.outputs[0]), &values)).transpose()
}

/// The output whose memory a `VIEW`'s offset and strides count in.
pub fn base(run: &Run, view: usize) -> Option<Output> {
    let shown = |op: usize| run.graph.nodes[op].inputs.first().and_then(|input| input.writer.or(input.producer));
    let mut chain = std::iter::successors(shown(view), |at| shown(at.op)).take(MAX_VIEWS);
    let at = chain.find(|at| Kind::of(&run.ops[at.op]) != Kind::View)?;
    let is_whole = stores(&run.ops[at.op]) && element_count(run.output(at)) == element_count(&run.ops[view].inputs[0]);
    (run.output(at).alias_of.is_none() || is_whole).then_some(at)
}

pub fn view(op: &OpRecord, base: &[f32]) -> Option<Vec<f32>> {
    let dtype = op.outputs[0].outline.as_ref()?.dtype;
    let block_bytes = dtype.encoding().map_or(dtype.whole_bytes(), |encoding| encoding.code_bytes);
    let elements =
        |bytes: i64| usize::try_from(bytes).ok()?.checked_div(block_bytes)?.checked_mul(dtype.block_extent());
    let (&[offset], &[first, row, matrix, outer]) = (integers(op, "offset")?, integers(op, "nb")?) else { return None };
    let strides = [elements(outer)?, elements(matrix)?, elements(row)?, elements(first)? / dtype.block_extent()];
    gather(op, base, elements(offset)?, strides)
}

fn gather(op: &OpRecord, base: &[f32], offset: usize, strides: [usize; 4]) -> Option<Vec<f32>> {
    let made @ [outer, inner, height, width] = dims(shape(&op.outputs[0]));
    let last = (0..4).try_fold(offset, |last, dim| last.checked_add(strides[dim].checked_mul(made[dim] - 1)?))?;
    let mut values = Vec::new();
    for row in (0..outer * inner * height).filter(|_| last < base.len()) {
        let matrix = row / height;
        let start = offset + matrix / inner * strides[0] + matrix % inner * strides[1] + row % height * strides[2];
        match strides[3] {
            1 => values.extend_from_slice(&base[start..][..width]),
            step => values.extend((0..width).map(|col| base[start + col * step])),
        }
    }
    (last < base.len()).then_some(values)
}

/// Each matrix of the table has a row of ids.
pub fn get_rows(table: &TensorRef, ids: &TensorRef, rounding: Rounding) -> Result<Option<Vec<f32>>> {
    let ([outer, inner, height, width], [_, lists @ .., count]) =
        (dims(table.desc().shape()), dims(ids.desc().shape()));
    let Some(ids) = indices(ids, height)?.filter(|_| lists == [outer, inner]) else { return Ok(None) };
    let table = Order::RowMajor.arrange(table, &[(outer * inner * height) as i64, width as i64])?;
    let mut values = Vec::new();
    for (at, id) in ids.into_iter().enumerate() {
        values.extend(Array::of(&table.slice(0, (at / count * height + id) as i64, 1, 1)?)?.values);
    }
    blur_blocks(&mut values, SCALED_ELEMENTS, rounding.weight_unit);
    Ok(Some(values))
}

/// Writes into `target`, which has the output's shape. False if the operands do not fit.
pub fn set_rows(op: &OpRecord, rows: &Array, ids: &TensorRef, target: &mut [f32]) -> Result<bool> {
    let (made @ [outer, inner, height, width], [_, lists @ .., count]) =
        (dims(shape(&op.outputs[0])), dims(ids.desc().shape()));
    let fits = rows.dims == [outer, inner, count, width] && target.len() == made.iter().product::<usize>();
    let Some(ids) = indices(ids, height)?.filter(|_| fits) else { return Ok(false) };
    for (at, row) in rows.values.chunks(width).enumerate() {
        let matrix = at / count;
        let id = ids[(matrix / inner % lists[0] * lists[1] + matrix % inner % lists[1]) * count + at % count];
        target[(matrix * height + id) * width..][..width].copy_from_slice(row);
    }
    Ok(true)
}

pub fn concat(op: &OpRecord, inputs: &[Array]) -> Option<Vec<f32>> {
    let (&[dim @ 0..4], [first, second]) = (integers(op, "dim")?, inputs) else { return None };
    let [firsts, seconds] =
        [first, second].map(|part| part.values.chunks(part.dims[3 - dim as usize..].iter().product()));
    Some(firsts.zip(seconds).flat_map(|(first, second)| first.iter().chain(second)).copied().collect())
}
