//! Means, variances and a covariance that stay accurate however large the means are, and the sums of the errors.

use crate::kernels::statistics::{Totals, Value};
use std::array::from_fn;

/// Of the finite pairs.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    pub count: f64,
    /// One of the pairs. The means are counted from it.
    pivots: [Value; 2],
    /// The real and the imaginary part, for each side.
    means: [[f64; 2]; 2],
    /// The sums of x·x, y·y and x·y about the means.
    pub products: [f64; 3],
    pub error: f64,
    pub squared_error: f64,
}

/// x·x, y·y and x·y.
fn products([x, y]: [[f64; 2]; 2]) -> [f64; 3] {
    [(x, x), (y, y), (x, y)].map(|(a, b)| a[0] * b[0] + a[1] * b[1])
}

impl Moments {
    pub fn of(count: u64, pivots: [Value; 2], Totals { moments, error, squared_error }: Totals) -> Self {
        let count = count as f64;
        let means = from_fn(|side| moments.map(|part| part[side] / count));
        let about_pivots: [f64; 3] = from_fn(|i| moments[0][2 + i] + moments[1][2 + i]);
        let shift = products(means);
        Self { count, pivots, means, products: from_fn(|i| about_pivots[i] - shift[i] * count), error, squared_error }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            *self = *other;
        } else if other.count > 0.0 {
            let apart: [[f64; 2]; 2] = from_fn(|side| {
                let pivots = other.pivots[side].minus(self.pivots[side]);
                from_fn(|part| pivots[part] + (other.means[side][part] - self.means[side][part]))
            });
            let (share, spread) = (other.count / (self.count + other.count), products(apart));
            self.products = from_fn(|i| self.products[i] + other.products[i] + spread[i] * self.count * share);
            self.means = from_fn(|side| from_fn(|part| self.means[side][part] + apart[side][part] * share));
            self.count += other.count;
            self.error += other.error;
            self.squared_error += other.squared_error;
        }
    }

    /// The sums of x·x, y·y and x·y about zero.
    pub fn raw_products(&self) -> [f64; 3] {
        if self.count == 0.0 {
            return [0.0; 3];
        }
        let pivots = self.pivots.map(|pivot| pivot.minus(Value::default()));
        let shift = products(from_fn(|side| from_fn(|part| pivots[side][part] + self.means[side][part])));
        from_fn(|i| self.products[i] + shift[i] * self.count)
    }
}
