//! The sums and maxima that a comparison needs from a block of finite values.

use super::rows::{Rows, lookahead, prefetch};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// With x and y counted from the pivots. If any value is not finite, neither are the sums.
pub struct Sums {
    /// x, y, x·x, y·y and x·y.
    pub moments: [f64; 5],
    pub max_absolute: f64,
    pub max_relative: f64,
    pub outside: u64,
}

pub type SumKernel =
    unsafe fn(blocks: [Rows; 2], rows: usize, cols: usize, pivots: [f64; 2], tolerance: Tolerance) -> Sums;

/// Four float64 lanes on every processor, so that sums round the same everywhere.
pub trait Lanes: Copy {
    unsafe fn load<T: Copy + Into<f64>>(values: *const T) -> Self;
    unsafe fn store(self) -> [f64; 4];
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    unsafe fn abs(self) -> Self;
    /// `other` where `self` is NaN.
    unsafe fn max(self, other: Self) -> Self;
    /// The number of lanes that are greater than `other`'s.
    unsafe fn count_above(self, other: Self) -> u64;
}

macro_rules! lanewise {
    ($($name:ident: |$a:ident, $b:ident| $result:expr;)+) => {$(
        #[inline(always)]
        unsafe fn $name(self, other: Self) -> Self {
            from_fn(|lane| {
                let ($a, $b) = (self[lane], other[lane]);
                $result
            })
        }
    )+};
}

impl Lanes for [f64; 4] {
    lanewise! {
        add: |a, b| a + b;
        sub: |a, b| a - b;
        mul: |a, b| a * b;
        div: |a, b| a / b;
        max: |a, b| if a > b { a } else { b };
    }

    #[inline(always)]
    unsafe fn load<T: Copy + Into<f64>>(values: *const T) -> Self {
        values.cast::<[T; 4]>().read_unaligned().map(T::into)
    }

    #[inline(always)]
    unsafe fn store(self) -> [f64; 4] {
        self
    }

    #[inline(always)]
    unsafe fn abs(self) -> Self {
        self.map(f64::abs)
    }

    #[inline(always)]
    unsafe fn count_above(self, other: Self) -> u64 {
        (0..4).map(|lane| u64::from(self[lane] > other[lane])).sum()
    }
}

struct Accumulators<L> {
    moments: [L; 5],
    max_absolute: L,
    max_relative: L,
    /// A little below `max_relative`. Division is slow, so only errors above this share get one.
    worth_dividing: L,
    outside: u64,
}

impl<L: Lanes> Accumulators<L> {
    #[inline(always)]
    unsafe fn add_moments(&mut self, x: L, y: L) {
        let [sx, sy, xx, yy, xy] = self.moments;
        self.moments = [sx.add(x), sy.add(y), xx.add(x.mul(x)), yy.add(y.mul(y)), xy.add(x.mul(y))];
    }

    #[inline(always)]
    unsafe fn add_errors(&mut self, actual: L, expected: L, [absolute, relative]: [L; 2]) {
        let (error, scale) = (actual.sub(expected).abs(), expected.abs());
        self.max_absolute = error.max(self.max_absolute);
        if error.count_above(self.worth_dividing.mul(scale)) > 0 {
            self.max_relative = error.div(scale).max(self.max_relative);
            self.worth_dividing = self.max_relative.mul(L::load([1.0 - 4.0 * f64::EPSILON; 4].as_ptr()));
        }
        self.outside += error.count_above(absolute.add(relative.mul(scale)));
    }
}

#[inline(always)]
pub unsafe fn sum_rows<T: Copy + Into<f64>, L: Lanes>(
    blocks: [Rows; 2],
    rows: usize,
    cols: usize,
    pivots: [f64; 2],
    tolerance: Tolerance,
) -> Sums {
    let (zero, x0, y0) =
        (L::load([0.0; 4].as_ptr()), L::load([pivots[0]; 4].as_ptr()), L::load([pivots[1]; 4].as_ptr()));
    let tolerance = [L::load([tolerance.absolute; 4].as_ptr()), L::load([tolerance.relative; 4].as_ptr())];
    let mut sums =
        Accumulators { moments: [zero; 5], max_absolute: zero, max_relative: zero, worth_dividing: zero, outside: 0 };
    let ahead = lookahead(0);
    let whole = cols / 4 * 4;
    for row in 0..rows {
        let [actual, expected] = blocks.map(|block| block.row(row).cast::<T>());
        for vector in 0..cols / 4 {
            prefetch(actual.add(4 * vector), ahead);
            prefetch(expected.add(4 * vector), ahead);
            let (a, b) = (L::load(actual.add(4 * vector)), L::load(expected.add(4 * vector)));
            sums.add_moments(a.sub(x0), b.sub(y0));
            sums.add_errors(a, b, tolerance);
        }
        if whole < cols {
            // The spare lanes get values that add nothing.
            let tail = |values: *mut T, spare: f64| -> [f64; 4] {
                from_fn(
                    |lane| if whole + lane < cols { values.add(whole + lane).read_unaligned().into() } else { spare },
                )
            };
            let [x, y, a, b] =
                [tail(actual, pivots[0]), tail(expected, pivots[1]), tail(actual, 0.0), tail(expected, 0.0)];
            sums.add_moments(L::load(x.as_ptr()).sub(x0), L::load(y.as_ptr()).sub(y0));
            sums.add_errors(L::load(a.as_ptr()), L::load(b.as_ptr()), tolerance);
        }
    }
    Sums {
        moments: sums.moments.map(|lanes| lanes.store().iter().sum()),
        max_absolute: sums.max_absolute.store().into_iter().fold(0.0, f64::max),
        max_relative: sums.max_relative.store().into_iter().fold(0.0, f64::max),
        outside: sums.outside,
    }
}
