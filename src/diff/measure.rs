//! How far one output is from its golden values: as a whole, and in its worst row, column or channel.

use super::blocks::Pair;
use super::order::Order;
use super::profile::Profile;
use super::rule::Level;
use super::values::whole;
use crate::compare::{Tolerance, compare, expected_shards};
use crate::convert::staged;
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::DefaultFloatMode;
use crate::layout::without_leading_ones;
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;

/// The elements that have one index in one dimension.
#[derive(Clone, Copy)]
pub struct Slice {
    pub dim: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub count: usize,
    pub pcc: f64,
    pub largest: f64,
    /// Pairs in which a NaN or an infinity meets another value.
    pub specials: u64,
    /// For integers and truth values, the pairs that differ.
    pub mismatches: u64,
    pub level: Level,
    /// The root mean square of the golden values.
    pub size: f64,
    pub worst_slice: Option<Slice>,
    /// On a mesh, the worst one, which all else is about.
    pub shard: Option<usize>,
}

/// One pair for each device, or a single one. There are none where the values cannot be set side by side.
pub fn pairs(actual: &AnyTensor, golden: &AnyTensor, order: Order) -> Result<Vec<(Option<usize>, Pair)>> {
    if let Order::Padded(_) = order {
        let (Some(actual), Some(golden)) = (whole(actual)?, whole(golden)?) else { return Ok(Vec::new()) };
        let corner = AnyTensor::Single(order.restore(&actual, golden.desc().shape())?);
        return pairs(&corner, &AnyTensor::Single(golden), Order::RowMajor);
    }
    let arranged = |shape: &[i64]| {
        let golden = whole(golden)?.filter(|golden| golden.desc().count() as i64 == shape.iter().product::<i64>());
        golden.map(|golden| order.arrange(&golden, shape)).transpose()
    };
    let (shards, parts) = match (actual, golden) {
        (AnyTensor::Single(actual), _) => (vec![Some(actual.clone())], vec![arranged(actual.desc().shape())?]),
        (AnyTensor::Mesh(actual), AnyTensor::Mesh(golden))
            if actual.global_shape().or(golden.global_shape()).is_none() =>
        {
            (actual.shards().to_vec(), golden.shards().to_vec())
        }
        (AnyTensor::Mesh(actual), _) => match actual.global_shape().map(arranged).transpose()?.flatten() {
            Some(golden) => (actual.shards().to_vec(), expected_shards(actual, &golden)?),
            None => return Ok(Vec::new()),
        },
    };
    let mut pairs = Vec::new();
    for (index, pair) in shards.into_iter().zip(parts).enumerate() {
        let (Some(a), Some(b)) = pair else { continue };
        let [shape, other] = [&a, &b].map(|side| without_leading_ones(side.desc().shape()));
        let is_readable = |side: &TensorRef| side.on_device().is_some() || side.device().is_host();
        if shape == other && [&a, &b].into_iter().all(|side| side.desc().dtype().is_numeric() && is_readable(side)) {
            pairs.push((
                matches!(actual, AnyTensor::Mesh(_)).then_some(index),
                [staged(&a.to_host()?)?, staged(&b.to_host()?)?],
            ));
        }
    }
    Ok(pairs)
}

pub fn measure(actual: &AnyTensor, golden: &AnyTensor, order: Order) -> Result<Option<Measured>> {
    let measured =
        pairs(actual, golden, order)?.into_iter().map(|(shard, pair)| Ok(Measured { shard, ..measure_pair(&pair)? }));
    let badness = |measured: &Measured| measured.level.whole.max(measured.level.slice);
    Ok(measured.collect::<Result<Vec<_>>>()?.into_iter().rev().max_by(|a, b| badness(a).total_cmp(&badness(b))))
}

/// Most pairs need only the pass in float32. The exact comparison takes what that cannot hold.
fn measure_pair(pair: &Pair) -> Result<Measured> {
    let _mode = DefaultFloatMode::enter();
    let (count, dtypes) = (pair[0].desc().count(), pair.each_ref().map(|side| side.desc().dtype()));
    let is_short_float = |dtype: DType| dtype.unit_roundoff() > 0.0 && (dtype.bits() <= 16 || dtype == DType::FLOAT32);
    let fits_float32 = count > 0 && dtypes.into_iter().all(is_short_float);
    let profiled = || Profile::of(pair).map(|profile| of_profile(&profile, count));
    let quick = if fits_float32 { profiled()? } else { None };
    if let Some(quick) = quick.filter(|quick| !quick.pcc.is_nan()) {
        return Ok(quick);
    }

    let found = compare(&pair[0], &pair[1], Tolerance::default())?;
    let (whole, size) = (found.unless_special(found.relative_l2, f64::INFINITY), found.expected_rms);
    let absolute = found.unless_special(if whole.is_finite() { whole * size } else { found.absolute.error }, whole);
    let (pcc, largest, specials) = (found.pcc, found.absolute.error, found.special_mismatches());
    let level = Level { has_nan: found.counts.nan_mismatches > 0, ..Level::even(whole, absolute) };
    let mismatches = found.mismatches();
    let exact = Measured { count, pcc, largest, specials, mismatches, level, size, ..Measured::default() };
    let shows_in_float32 = !fits_float32 && whole > 1e-5 && !dtypes.iter().any(|dtype| dtype.is_complex());
    let sliced = if shows_in_float32 { profiled()?.filter(|sliced| sliced.largest > 0.0) } else { quick };
    Ok(sliced.map_or(exact, |sliced| Measured { pcc, mismatches, ..sliced }))
}

/// `None` if the squares left float32's range. The correlation is NaN if the means drown it.
fn of_profile(profile: &Profile, count: usize) -> Option<Measured> {
    let ([errors, values], [e, g, magnitudes, eg], n) = (profile.squares, profile.sums, count as f64);
    let (largest, size) = (f64::from(profile.largest), (values / n).sqrt());
    if !(errors + values).is_finite() || (largest > 0.0 && largest < 1e-17) || (magnitudes > 0.0 && size < 1e-17) {
        return None;
    }
    let share = |sum: f64| if sum == 0.0 { 0.0 } else { sum / values };
    let (whole, absolute, density) =
        (share(errors).sqrt(), (errors / n).sqrt(), (share(magnitudes * magnitudes) / n).sqrt());
    let (mut level, mut worst_slice) =
        (Level { whole, absolute, density, scale: share(eg).abs(), ..Level::default() }, None);
    let mut typical = None;
    for (dim, [errors, values]) in profile.slices().filter(|_| largest > 0.0) {
        // Some slices are all but zero, so each is measured against its own size and the usual one together.
        let usual = values.iter().map(|value| f64::from(value.sqrt())).sum::<f64>() / values.len() as f64;
        // In a slice of a few elements the noise does not average out.
        let elements = n / values.len() as f64;
        let (discount, mut most) = (elements / (elements + 2.0), 0f32);
        for (index, (&error, value)) in errors.iter().zip(values).enumerate() {
            most = most.max(error);
            let (error, size) = (f64::from(error.sqrt()) * discount, f64::from(value.sqrt()) + usual);
            if error > level.slice * size {
                (level.slice, worst_slice) = (error / size, Some(Slice { dim, index }));
            }
        }
        if elements >= 16.0 && values.len() > 2 {
            let shares =
                errors.iter().zip(values).filter(|(_, value)| **value > 0.0).map(|(error, value)| error / value);
            let mut shares: Vec<_> = shares.collect();
            let middle = shares.len() / 2;
            let median = (!shares.is_empty()).then(|| *shares.select_nth_unstable_by(middle, f32::total_cmp).1);
            typical = typical.into_iter().chain(median).reduce(f32::min);
        }
        level.slice_absolute = level.slice_absolute.max((f64::from(most) / elements).sqrt() * discount);
    }
    level.typical = typical.map_or(0.0, |share| f64::from(share.sqrt()));

    let (gg, ee, eg) = (values - g * g / n, errors - e * e / n, eg - e * g / n);
    let aa = gg + 2.0 * eg + ee;
    let pcc = match () {
        () if largest == 0.0 => 1.0,
        () if gg.min(aa) > 0.01 * (values + errors) => ((gg + eg) / (aa * gg).sqrt()).clamp(-1.0, 1.0),
        () => f64::NAN,
    };
    Some(Measured { count, pcc, largest, level, size, worst_slice, ..Measured::default() })
}
