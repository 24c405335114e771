//! The sums, maxima and counts that a comparison needs from a short run of pairs.

mod lanes;
mod values;

pub use lanes::Lanes;
pub use values::{Format, Value};

use super::rows::{Rows, lookahead, prefetch};
use std::mem::MaybeUninit;

/// The most pairs in a run.
pub const RUN: usize = 512;

#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// Rows of actual and of expected values.
#[derive(Clone, Copy)]
pub struct Run {
    pub sides: [Rows; 2],
    pub formats: [Format; 2],
    pub rows: usize,
    pub cols: usize,
    /// The moments are taken about these.
    pub pivots: [Value; 2],
    pub tolerance: Tolerance,
    /// Without this the kernel is faster, but a value that is not finite leaves [`Totals::error`] not finite
    /// and the other results meaningless.
    pub has_specials: bool,
}

/// Over the finite pairs.
#[derive(Clone, Copy, Default)]
pub struct Totals<T = f64> {
    /// x, y, x·x, y·y and x·y, for the real and for the imaginary parts.
    pub moments: [[T; 5]; 2],
    pub error: T,
    pub squared_error: T,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub finite: u64,
    /// Finite pairs outside the tolerance.
    pub outside: u64,
    /// Pairs with two NaNs.
    pub nan_matches: u64,
    pub nan_mismatches: u64,
    pub infinity_mismatches: u64,
}

#[derive(Clone, Copy)]
pub struct Sums<T = f64> {
    pub totals: Totals<T>,
    /// The absolute and the relative error.
    pub largest: [T; 2],
    pub counts: Counts,
}

/// Receives each pair's absolute and relative error, row after row: NaN for a pair that is not finite.
pub type Errors = [[MaybeUninit<f64>; RUN + 3]; 2];

pub type SumKernel = unsafe fn(run: &Run, errors: &mut Errors) -> Sums;

#[inline(always)]
pub unsafe fn sum_run<L: Lanes>(run: &Run, errors: &mut Errors) -> Sums {
    // Each arm is compiled for its own constants.
    macro_rules! sum_as {
        ($($formats:pat $(if $guard:expr)? => <$wide:literal, $complex:literal> $known:expr,)+) => {
            match run.formats {$(
                $formats $(if $guard)? => match run.has_specials {
                    true => Sum::<L, $wide, $complex>::of::<true>(run, $known, errors),
                    false => Sum::<L, $wide, $complex>::of::<false>(run, $known, errors),
                },
            )+}
        };
    }
    sum_as! {
        [Format::Float32, Format::Float32] => <false, false> [Format::Float32; 2],
        [Format::Float64, Format::Float64] => <false, false> [Format::Float64; 2],
        [Format::Int64, Format::Int64] => <true, false> [Format::Int64; 2],
        [Format::Complex64, Format::Complex64] => <false, true> [Format::Complex64; 2],
        [a, b] if a.is_complex() || b.is_complex() => <true, true> [a, b],
        formats => <true, false> formats,
    }
}

/// `WIDE` values may have a rest or be complex128, and `COMPLEX` ones have an imaginary part.
struct Sum<L, const WIDE: bool, const COMPLEX: bool> {
    sums: Sums<L>,
    pivots: [Value<L>; 2],
    tolerance: [L; 2],
}

impl<L: Lanes, const WIDE: bool, const COMPLEX: bool> Sum<L, WIDE, COMPLEX> {
    #[inline(always)]
    unsafe fn of<const SPECIALS: bool>(run: &Run, [first, second]: [Format; 2], errors: &mut Errors) -> Sums {
        let zero = L::splat(0.0);
        let totals = Totals { moments: [[zero; 5]; 2], error: zero, squared_error: zero };
        let mut sum = Self {
            sums: Sums { totals, largest: [zero; 2], counts: Counts::default() },
            pivots: [run.pivots[0].splat(), run.pivots[1].splat()],
            tolerance: [L::splat(run.tolerance.absolute), L::splat(run.tolerance.relative)],
        };
        let (cols, whole, all) = (run.cols, run.cols / 4 * 4, L::bits(u64::MAX));
        for row in 0..run.rows {
            let (actual, expected) = (run.sides[0].row(row), run.sides[1].row(row));
            for vector in 0..cols / 4 {
                let (a, b) = (actual.add(4 * vector * first.size()), expected.add(4 * vector * second.size()));
                prefetch(a, lookahead(0));
                prefetch(b, lookahead(0));
                keep(errors, row * cols + 4 * vector, sum.add::<SPECIALS>(first.load(a), second.load(b), all));
            }
            if whole < cols {
                let a = first.load_some(actual.add(whole * first.size()), cols - whole);
                let b = second.load_some(expected.add(whole * second.size()), cols - whole);
                let present = L::splat((cols - whole) as f64).above(L::load([0.0, 1.0, 2.0, 3.0f64].as_ptr().cast()));
                keep(errors, row * cols + whole, sum.add::<true>(a, b, present));
            }
        }
        if !SPECIALS {
            sum.sums.counts.finite += (run.rows * whole) as u64;
        }
        sum.finish()
    }

    /// Adds the pairs that are `present`, where the others are zeros. Returns their absolute and relative errors.
    #[inline(always)]
    unsafe fn add<const SPECIALS: bool>(&mut self, actual: Value<L>, expected: Value<L>, present: L) -> [L; 2] {
        let mut error = Self::length(Self::minus(actual, expected));
        let scale = Self::length([expected.real, expected.imaginary]);
        let mut finite = present;
        if SPECIALS {
            finite = present.and(self.count_specials(actual, expected));
            self.sums.counts.finite += finite.count();
            error = error.or(finite.xor(L::bits(u64::MAX)));
        }
        let (Sums { totals, largest, counts }, relative) = (&mut self.sums, error.div(scale));
        *largest = [error.max(largest[0]), relative.max(largest[1])];
        counts.outside += error.above(self.tolerance[0].add(self.tolerance[1].mul(scale))).count();

        let kept = if SPECIALS { error.and(finite) } else { error };
        (totals.error, totals.squared_error) = (totals.error.add(kept), totals.squared_error.add(kept.mul(kept)));
        let (xs, ys) = (Self::minus(actual, self.pivots[0]), Self::minus(expected, self.pivots[1]));
        for part in 0..1 + usize::from(COMPLEX) {
            let (x, y) = if SPECIALS { (xs[part].and(finite), ys[part].and(finite)) } else { (xs[part], ys[part]) };
            let [sx, sy, xx, yy, xy] = totals.moments[part];
            totals.moments[part] = [sx.add(x), sy.add(y), xx.add(x.mul(x)), yy.add(y.mul(y)), xy.add(x.mul(y))];
        }
        [error, relative]
    }

    /// Returns the mask of the finite pairs.
    #[inline(always)]
    unsafe fn count_specials(&mut self, a: Value<L>, b: Value<L>) -> L {
        // Only a finite value times zero is a number.
        let zero = L::splat(0.0);
        let (mut finite, mut equal) = (a.real.mul(zero).equals(b.real.mul(zero)), a.real.equals(b.real));
        if COMPLEX {
            finite = finite.and(a.imaginary.mul(zero).equals(b.imaginary.mul(zero)));
            equal = equal.and(a.imaginary.equals(b.imaginary));
        }
        // A mask's equal infinities need no counting.
        let plain = finite.or(equal);
        if plain.count() < 4 {
            let (nans, counts) =
                ([a.real.either_nan(a.imaginary), b.real.either_nan(b.imaginary)], &mut self.sums.counts);
            counts.nan_matches += nans[0].and(nans[1]).count();
            counts.nan_mismatches += nans[0].xor(nans[1]).count();
            counts.infinity_mismatches += 4 - plain.or(nans[0]).or(nans[1]).count();
        }
        finite
    }

    #[inline(always)]
    unsafe fn minus(a: Value<L>, b: Value<L>) -> [L; 2] {
        let real = a.real.sub(b.real);
        [if WIDE { real.add(a.rest.sub(b.rest)) } else { real }, a.imaginary.sub(b.imaginary)]
    }

    #[inline(always)]
    unsafe fn length([real, imaginary]: [L; 2]) -> L {
        if !COMPLEX {
            return real.abs();
        } else if !WIDE {
            return real.mul(real).add(imaginary.mul(imaginary)).sqrt();
        }
        // A power of two keeps the squares within range, and rounds nothing.
        let (up, down, one) = (L::bits((1023 + 600) << 52), L::bits((1023 - 600) << 52), L::splat(1.0));
        let size = real.abs().max(imaginary.abs());
        let (huge, tiny) = (size.above(L::splat(1e140)), L::splat(1e-140).above(size));
        let (factor, inverse) = (huge.select(down, tiny.select(up, one)), huge.select(up, tiny.select(down, one)));
        let (real, imaginary) = (real.mul(factor), imaginary.mul(factor));
        real.mul(real).add(imaginary.mul(imaginary)).sqrt().mul(inverse)
    }

    #[inline(always)]
    unsafe fn finish(self) -> Sums {
        let Sums { totals, largest, counts } = self.sums;
        let mut moments = [[0.0; 5]; 2];
        for (sums, lanes) in moments.iter_mut().zip(&totals.moments).take(1 + usize::from(COMPLEX)) {
            *sums = [lanes[0].sum(), lanes[1].sum(), lanes[2].sum(), lanes[3].sum(), lanes[4].sum()];
        }
        let totals = Totals { moments, error: totals.error.sum(), squared_error: totals.squared_error.sum() };
        Sums { totals, largest: [largest[0].largest(), largest[1].largest()], counts }
    }
}

#[inline(always)]
unsafe fn keep<L: Lanes>(errors: &mut Errors, at: usize, [absolute, relative]: [L; 2]) {
    errors[0].as_mut_ptr().add(at).cast::<[f64; 4]>().write(absolute.store());
    errors[1].as_mut_ptr().add(at).cast::<[f64; 4]>().write(relative.store());
}
