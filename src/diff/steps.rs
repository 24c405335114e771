//! The steps of block-quantised values, and the noise of rounding to them.
//!
//! A block's scale makes its largest value the largest code. So the step is a share of that value which the dtype
//! gives, and an error that is spread evenly over one step has a mean square of a twelfth of its square.

use super::blocks::{Pair, PairReader};
use crate::convert::Scratch;
use crate::error::Result;
use crate::tensor::TensorRef;

/// Longer blocks give each part of at most this many elements a scale of its own.
pub const SCALED_ELEMENTS: usize = 32;

/// The mean squares of one row.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub values: f64,
    /// What rounding to the steps leaves.
    pub noise: f64,
    /// Against the golden values.
    pub error: f64,
    /// Of the golden values.
    pub others: f64,
}

/// Blocks of `extent` elements along the last dimension, whose step is `unit` times their largest value.
#[derive(Clone, Copy)]
pub struct Steps {
    pub extent: usize,
    pub unit: f64,
}

impl Steps {
    /// Of a host tensor with elements, and a golden one of its shape.
    pub fn rows(self, tensor: &TensorRef, golden: Option<&TensorRef>) -> Result<Vec<Row>> {
        let pair: Pair = [tensor.clone(), golden.unwrap_or(tensor).clone()];
        let (reader, scratch) = (PairReader::of(&pair)?, Scratch::new()?);
        let [.., height, width] = reader.extents[..] else { unreachable!("matrices have two dimensions") };
        let (mut rows, mut sides) = (vec![Row::default(); tensor.desc().count() / width], [Vec::new(), Vec::new()]);
        for number in 0..reader.count() {
            let block = reader.copy(0, number, &scratch, &mut sides[0]);
            if golden.is_some() {
                reader.copy(1, number, &scratch, &mut sides[1]);
            }
            for (at, row) in rows[block.matrix * height + block.row..][..block.rows].iter_mut().enumerate() {
                let part = at * block.cols..(at + 1) * block.cols;
                let values = &sides[0][part.clone()];
                let squared_maxima = values.chunks(self.extent).map(|part| largest(part).powi(2) * part.len() as f64);
                row.noise += squared_maxima.sum::<f64>() * self.unit.powi(2) / 12.0 / width as f64;
                row.values += sum_of_squares(values, values, |value, _| value) / width as f64;
                if let Some(due) = sides[1].get(part) {
                    row.error += sum_of_squares(values, due, |value, due| value - due) / width as f64;
                    row.others += sum_of_squares(due, due, |due, _| due) / width as f64;
                }
            }
        }
        Ok(rows)
    }
}

/// Gives a host tensor's rows to `visit` in parts, each with its row and its first column. Rows must be longer than 1.
pub fn visit_rows(tensor: &TensorRef, visit: &mut dyn FnMut(usize, usize, &[f32])) -> Result<()> {
    let (reader, scratch, mut values) =
        (PairReader::of(&[tensor.clone(), tensor.clone()])?, Scratch::new()?, Vec::new());
    let height = reader.extents[reader.extents.len() - 2];
    for number in 0..reader.count() {
        let block = reader.copy(0, number, &scratch, &mut values);
        let rows = (block.matrix * height + block.row..).zip(values.chunks(block.cols));
        rows.for_each(|(row, values)| visit(row, block.col, values));
    }
    Ok(())
}

impl Row {
    pub fn mean(rows: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| rows.iter().map(of).sum::<f64>() / rows.len() as f64;
        Self {
            values: mean(|row| row.values),
            noise: mean(|row| row.noise),
            error: mean(|row| row.error),
            others: mean(|row| row.others),
        }
    }

    /// A mean square as a relative error.
    pub fn share(self, squares: f64) -> f64 {
        if squares == 0.0 { 0.0 } else { (squares / self.values).sqrt() }
    }
}

/// Magnitudes are ordered as their bits are, and integers compare in vectors.
pub fn largest(values: &[f32]) -> f64 {
    f32::from_bits(values.iter().map(|value| value.abs().to_bits() as i32).fold(0, i32::max) as u32).into()
}

pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0f32; 8]);
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum::<f32>().into()
}

fn sum_of_squares(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let ((a, a_rest), (b, b_rest), mut lanes) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0f32; 8]);
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| lanes[lane] += term(a[lane], b[lane]).powi(2));
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b).powi(2));
    lanes.into_iter().chain(rest).map(f64::from).sum()
}
