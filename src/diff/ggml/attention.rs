//! ggml's flash attention, and how far its own rounding may take it.

use super::array::{Array, blur, number};
use super::rows::Biases;
use crate::diff::noise::ACTIVATION_UNIT;
use crate::diff::steps::{dot, largest};
use crate::diff::values::{dims, shape};
use crate::dtype::DType;
use crate::dump::OpRecord;

/// Its rows are the output's, one for each head of each token.
pub struct Attention<'a> {
    queries: &'a Array,
    keys: &'a Array,
    values: &'a Array,
    biases: Biases<'a>,
    scale: f32,
    cap: f32,
}

impl<'a> Attention<'a> {
    pub fn of(op: &OpRecord, inputs: &'a [Array]) -> Option<Self> {
        let [queries, keys, values, last @ ..] = inputs else { return None };
        let ([batches, heads, tokens, depth], [stores, groups, cells, _]) = (queries.dims, keys.dims);
        let fits = keys.dims[3] == depth
            && values.dims[..3] == keys.dims[..3]
            && [batches % stores, heads % groups] == [0, 0]
            && dims(shape(&op.outputs[0])) == [batches, tokens, heads, values.dims[3]];
        let biases = Biases::of(op, last, [batches, heads, tokens, cells]).filter(|_| fits)?;
        Some(Self { queries, keys, values, biases, scale: number(op, "scale")?, cap: number(op, "logit_softcap")? })
    }

    /// With scores that are rounded by `unit`.
    pub fn output(&self, unit: f64) -> Vec<f32> {
        let width = self.values.dims[3];
        let mut output = vec![0.0; self.queries.dims[..3].iter().product::<usize>() * width];
        for (row, due) in output.chunks_mut(width).enumerate() {
            for (cell, share) in self.shares(row, unit) {
                due.iter_mut().zip(self.values.row(cell)).for_each(|(due, value)| *due += share * value);
            }
        }
        output
    }

    /// A row's query and its first key, as rows of those.
    fn place(&self, row: usize) -> (usize, usize) {
        let ([batches, heads, tokens, _], [stores, groups, cells, _]) = (self.queries.dims, self.keys.dims);
        let (batch, token, head) = (row / heads / tokens, row / heads % tokens, row % heads);
        let group = batch / (batches / stores) * groups + head / (heads / groups);
        ((batch * heads + head) * tokens + token, group * cells)
    }

    /// The cells that have a share in a row. What a wholly masked row gives is the kernel's choice: it has none.
    fn shares(&self, row: usize, unit: f64) -> impl Iterator<Item = (usize, f32)> {
        let (query, first) = self.place(row);
        let is_masked = |cell: usize| self.biases.mask(query).get(cell) == Some(&f32::NEG_INFINITY);
        let score = |cell: usize| {
            let score = self.scale * dot(self.queries.row(query), self.keys.row(first + cell)) as f32;
            if self.cap == 0.0 { score } else { self.cap * (score / self.cap).tanh() }
        };
        let mut scores: Vec<_> =
            (0..self.keys.dims[2]).map(|cell| if is_masked(cell) { 0.0 } else { score(cell) }).collect();
        blur(&mut scores, unit);
        self.biases.softmax(query, &mut scores);
        (first..).zip(scores).filter(|&(_, share)| share > 0.0)
    }

    /// The length of the error that the kernel's rounding explains in a row, which is to be taken `margin` times.
    pub fn noise(&self, row: usize, due: &[f32], unit: f64, margin: f64) -> f64 {
        let (half, query) = (DType::FLOAT16.unit_roundoff(), self.queries.row(self.place(row).0));
        // The query may be rounded to int8, and its products summed in half precision.
        let step = largest(query) * ACTIVATION_UNIT / 12f64.sqrt();
        let (mut moved, mut terms, mut count) = (0.0, 0.0, 0f64);
        for (cell, share) in self.shares(row, 0.0) {
            let (key, value, share) = (self.keys.row(cell), self.values.row(cell), f64::from(share));
            let noise = f64::from(self.scale.abs()) * (step * dot(key, key).sqrt() + half * dot(query, key).abs());
            // A wrong score draws the result to its value, by more than in proportion if the noise is large.
            let pull = share * (margin * noise).exp_m1() / margin;
            moved += pull.powi(2) * (dot(value, value) - 2.0 * dot(value, due) + dot(due, due)).abs();
            (terms, count) = (terms + share * dot(value, value).sqrt(), count + 1.0);
        }
        // The sum may be rounded to half precision after each cell.
        moved.sqrt() + terms * (unit + half * count.sqrt())
    }
}
