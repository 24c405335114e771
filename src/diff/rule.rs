//! How much error a step's inputs and dtypes explain, where no reference can measure what it adds.

/// An op may multiply the relative error that it was given by this much.
const GROWTH: f64 = 4.5;
/// A difference shrinks the values and not their errors. If those have not grown, it may do this.
const GROWTH_BY_SHRINKING: f64 = 10.0;
/// The same for the worst slice: if its error has grown, and if not.
const SLICE_GROWTH: [f64; 2] = [GROWTH, 8.0];
/// ReLU or softmax thins the values out, which leaves some slices next to nothing but their errors.
const SLICE_GROWTH_BY_THINNING: [f64; 2] = [8.0, 20.0];
/// Rounding leaves the scale alone, so a wrong one shows as soon as it is this far above the noise.
const SCALE_OVER_NOISE: f64 = 2.0;
/// The scale is told from the noise only if this many values have a share in it.
const SCALE_SAMPLES: f64 = 256.0;

/// The errors of one value, as root mean squares. They are relative unless they say otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub whole: f64,
    /// In the median row, column or channel. One massive value cannot hide that.
    pub typical: f64,
    /// The part of the error that is a multiple of the values.
    pub scale: f64,
    /// In the worst row, column or channel.
    pub slice: f64,
    pub absolute: f64,
    pub slice_absolute: f64,
    /// The golden values' mean magnitude over their root mean square: the fewer of them matter, the lower it is.
    pub density: f64,
    /// Whether a NaN meets a number, which no other error explains.
    pub has_nan: bool,
}

impl Level {
    pub const UNBOUNDED: Self = Self { scale: f64::INFINITY, ..Self::even(f64::INFINITY, f64::INFINITY) };

    /// Of an error that is the same everywhere.
    pub const fn even(whole: f64, absolute: f64) -> Self {
        let (slice, slice_absolute) = (whole / 2.0, absolute);
        Self { whole, typical: 0.0, scale: 0.0, slice, absolute, slice_absolute, density: 0.0, has_nan: false }
    }

    pub fn overall(self) -> f64 {
        self.whole.max(self.typical)
    }

    /// Once the absolute error has become a relative one, as in a softmax.
    pub fn exponentiated(self) -> Self {
        self.max(Self { slice: self.slice_absolute, ..Self::even(self.absolute, 0.0) })
    }

    pub fn max(self, other: Self) -> Self {
        self.join(other, f64::max)
    }

    /// With an error that is unrelated to it.
    pub fn plus(self, other: Self) -> Self {
        self.join(other, f64::hypot)
    }

    fn join(self, other: Self, both: fn(f64, f64) -> f64) -> Self {
        Self {
            whole: both(self.whole, other.whole),
            typical: both(self.typical, other.typical),
            scale: both(self.scale, other.scale),
            slice: both(self.slice, other.slice),
            absolute: both(self.absolute, other.absolute),
            slice_absolute: both(self.slice_absolute, other.slice_absolute),
            density: self.density.max(other.density),
            has_nan: self.has_nan || other.has_nan,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Whole,
    Scale,
    Slice,
}

/// What an op has to answer with.
#[derive(Clone, Copy, Default)]
pub struct Excuse {
    /// The worst of its inputs.
    pub carried: Level,
    /// The relative error that the op itself may add.
    pub own: f64,
    /// The part of that which cannot change its scale.
    pub not_in_scale: f64,
    /// What its quantised operands add to that.
    pub noise: Level,
    /// The elements of its largest input.
    pub input_count: usize,
}

impl Excuse {
    /// The most that so many steps may add up to.
    pub fn drift(own: f64, steps: usize) -> f64 {
        GROWTH * own * (steps as f64).sqrt()
    }

    /// For an output of `count` elements, whose golden values have this `size`.
    pub fn jump(&self, found: Level, size: f64, count: usize) -> Option<Jump> {
        let Self { own, input_count, .. } = *self;
        let carried = self.carried.plus(self.noise);
        let beyond = |found: f64, carried: f64, growth: f64| found > growth * (carried + own);
        let has_grown = |found: f64, carried: f64| found > 2.0 * carried + own * size;

        if found.has_nan && !carried.has_nan {
            return Some(Jump::Whole);
        }
        let is_scaled = found.scale > found.whole / 2.0 && count as f64 * found.density.powi(2) >= SCALE_SAMPLES;
        if is_scaled
            && beyond(found.scale, carried.scale - self.not_in_scale, GROWTH)
            && beyond(found.scale, carried.overall() - self.not_in_scale, SCALE_OVER_NOISE)
        {
            return Some(Jump::Scale);
        }
        // A mean or a sum may cancel to nothing, which leaves any relative error.
        let terms = (input_count / count.max(1)) as f64;
        let summed = carried.absolute * if count < 8 { terms.sqrt() * GROWTH } else { 2.0 };
        // A reshape has other slices, but the very same errors.
        let is_rearranged = count == input_count && (found.absolute / carried.absolute - 1.0).abs() < 1e-5;
        if (terms >= 8.0 && found.absolute <= summed) || is_rearranged {
            return None;
        }
        let growth = if has_grown(found.absolute, carried.absolute) { GROWTH } else { GROWTH_BY_SHRINKING };
        if beyond(found.overall(), carried.overall(), growth) {
            return Some(Jump::Whole);
        }
        let growth = if found.density < 0.85 * carried.density { SLICE_GROWTH_BY_THINNING } else { SLICE_GROWTH };
        let growth = growth[usize::from(!has_grown(found.slice_absolute, carried.slice_absolute))];
        let stands_out = found.slice > 1.5 * found.overall();
        (stands_out && beyond(found.slice, carried.slice.max(carried.overall() / 2.0), growth)).then_some(Jump::Slice)
    }
}
