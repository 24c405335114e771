//! The rule: how much error an op's inputs and its dtype explain.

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
        Self { whole, scale: 0.0, slice: whole / 2.0, absolute, slice_absolute: absolute, density: 0.0, has_nan: false }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            slice: self.slice.max(other.slice),
            absolute: self.absolute.max(other.absolute),
            slice_absolute: self.slice_absolute.max(other.slice_absolute),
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
    /// The elements of its largest input.
    pub input_count: usize,
}

impl Excuse {
    /// Sums in another order and approximate functions cost more than one rounding of float32 or float64.
    pub fn own_error(unit_roundoff: f64) -> f64 {
        unit_roundoff.max((unit_roundoff * 256.0).min(1.6e-5)).max((unit_roundoff * 1e5).min(1e-11))
    }

    /// For an output of `count` elements, whose golden values have this `size`.
    pub fn jump(&self, found: Level, size: f64, count: usize) -> Option<Jump> {
        let Self { carried, own, input_count } = *self;
        let beyond = |found: f64, carried: f64, growth: f64| found > growth * (carried + own);
        let has_grown = |found: f64, carried: f64| found > 2.0 * carried + own * size;

        if found.has_nan && !carried.has_nan {
            return Some(Jump::Whole);
        }
        let is_scaled = found.scale > found.whole / 2.0 && count as f64 * found.density.powi(2) >= SCALE_SAMPLES;
        if is_scaled
            && beyond(found.scale, carried.scale, GROWTH)
            && beyond(found.scale, carried.whole, SCALE_OVER_NOISE)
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
        if beyond(found.whole, carried.whole, growth) {
            return Some(Jump::Whole);
        }
        let growth = if found.density < 0.85 * carried.density { SLICE_GROWTH_BY_THINNING } else { SLICE_GROWTH };
        let growth = growth[usize::from(!has_grown(found.slice_absolute, carried.slice_absolute))];
        let stands_out = found.slice > 1.5 * found.whole;
        (stands_out && beyond(found.slice, carried.slice.max(carried.whole / 2.0), growth)).then_some(Jump::Slice)
    }
}
