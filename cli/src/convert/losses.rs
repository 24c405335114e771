//! What a conversion refuses to do to a tensor, unless it is allowed by name.

use crate::shards::missing_shard;
use crate::slabs::{for_each_run_of_tiles, for_each_slab};
use crate::statistics::Statistics;
use anyhow::{Result, bail};
use clap::ValueEnum;
use indicatif::DecimalBytes;
use tenport::sys::TENPORT_LAYOUT_TILE;
use tenport::{AnyTensor, DType, Tensor};

/// A single matrix may grow up to this size, as a bias must to fill its row of tiles.
const SMALL_BYTES: usize = 16 << 20;
/// If a tensor's largest magnitude lies here, it is safe in both 16-bit floats.
const SAFE_IN_16_BITS: std::ops::Range<f64> = 1e-3..6e4;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Loss {
    /// Finite values become NaN or infinite, or are clamped to under half their size
    Overflow,
    /// Values are too small for the dtype, so that the error is over half the tensor's norm, with or without its outliers
    Underflow,
    /// An infinity or a NaN becomes something else, or zeroes the rest of its block
    NonFinite,
    /// Values that lie beyond a tiled tensor's shape, as a prepared convolution weight's do, are dropped
    DroppedPadding,
    /// Tiles make a tensor over twice as large, as they do a convolution's weight
    Growth,
    /// A mesh tensor lacks shards, as when a rank's file is missing
    MissingShards,
}

#[derive(clap::Args)]
pub struct Allowed {
    /// Go on in spite of this, which is otherwise refused. May be repeated
    #[arg(long, value_name = "LOSS", value_delimiter = ',')]
    allow: Vec<Loss>,
}

impl Allowed {
    fn refuse(&self, loss: Loss, cause: String) -> Result<()> {
        if self.allow.contains(&loss) {
            return Ok(());
        }
        let advice = match loss {
            Loss::Overflow | Loss::Underflow | Loss::NonFinite => "choose another dtype, leave it out with --match",
            Loss::DroppedPadding => "prepare the weight in that dtype, leave it out with --match",
            Loss::Growth => "leave it out with --match",
            Loss::MissingShards => "give the folder with every rank's file",
        };
        let name = loss.to_possible_value().expect("none is skipped");
        bail!("{cause}; {advice}, or give --allow {}", name.get_name())
    }

    pub fn check_shards(&self, tensor: &AnyTensor) -> Result<()> {
        let AnyTensor::Mesh(spread) = tensor else { return Ok(()) };
        let Some(index) = missing_shard(spread) else { return Ok(()) };
        self.refuse(Loss::MissingShards, format!("shard {index} on the mesh {:?} is missing", spread.mesh().shape()))
    }

    pub fn check_growth(&self, before: &Tensor, after: &Tensor) -> Result<()> {
        let (old, new) = (before.describe()?, after.describe()?);
        let shape = after.shape();
        let matrices: i64 = shape.iter().rev().skip(2).product();
        // A wider dtype is not the tiles' doing.
        let unpadded = old.byte_size.max(new.element_count as usize * new.element_bits as usize / 8);
        let may_grow = new.layout != TENPORT_LAYOUT_TILE || (matrices == 1 && new.byte_size <= SMALL_BYTES);
        if may_grow || new.byte_size <= 2 * unpadded {
            return Ok(());
        }
        let [old, new] = [old, new].map(|desc| DecimalBytes(desc.byte_size as u64));
        let cause = format!("tiles pad the last two dimensions of {shape:?} to 32, so {old} would become {new}");
        self.refuse(Loss::Growth, cause)
    }

    /// A conversion reads only the values within the shape.
    pub fn check_padding(&self, tensor: &Tensor) -> Result<()> {
        let (shape, padded) = (tensor.shape(), tensor.padded_shape());
        if tensor.layout() != TENPORT_LAYOUT_TILE || padded.iter().product::<i64>() == tensor.element_count() {
            return Ok(());
        }
        let beyond = count_nonzero(tensor, padded)? - count_nonzero(tensor, shape)?;
        if beyond == 0 {
            return Ok(());
        }
        let cause =
            format!("{beyond} values lie beyond the shape {shape:?}, in tiles of {padded:?}, and would be lost");
        self.refuse(Loss::DroppedPadding, cause)
    }

    pub fn check_cast(&self, name: &str, tensor: &Tensor, dtype: DType) -> Result<()> {
        if dtype.is_block_float() && dtype != tensor.dtype() && !self.allow.contains(&Loss::NonFinite) {
            let count = Statistics::of(std::slice::from_ref(tensor))?.map_or(0, |seen| seen.nan_count + seen.inf_count);
            if count > 0 {
                let cause =
                    format!("{count} of its values are infinite or NaN, and in {dtype} each zeroes its 15 neighbours");
                self.refuse(Loss::NonFinite, cause)?;
            }
        }
        let range = match tensor.dtype() {
            _ if !dtype.is_block_float() => dtype,
            // It is packed through bfloat16. Block floats themselves have float32's exponents.
            DType::FLOAT64 => DType::BFLOAT16,
            _ => DType::FLOAT32,
        };
        let is_allowed =
            [Loss::Overflow, Loss::Underflow, Loss::NonFinite].iter().all(|loss| self.allow.contains(loss));
        if is_allowed || holds_range_of(range, tensor.dtype()) || (range.0.bits >= 16 && is_moderate(tensor)?) {
            return Ok(());
        }
        let Damage { overflows, example, non_finite, by_exponent } = Damage::of(tensor, range)?;
        if let Some((before, after)) = non_finite {
            self.refuse(Loss::NonFinite, format!("{dtype} has no {before}, which would become {after}"))?;
        }
        if let Some((before, after)) = example {
            let cause = format!("{dtype} cannot hold {overflows} of its values: {before:.3e} would become {after}");
            self.refuse(Loss::Overflow, cause)?;
        }
        // Real models have biases and means that are only noise around zero, and add nothing to a 16-bit sum.
        let is_negligible = range.0.bits >= 16 && ["bias", "mean"].iter().any(|end| name.ends_with(end));
        let lost = 100.0 * worst_error(&by_exponent);
        if lost <= 50.0 || is_negligible {
            return Ok(());
        }
        let cause = format!("its values are too small for {dtype}: outliers aside, the error is {lost:.0}% of them");
        self.refuse(Loss::Underflow, cause)
    }
}

fn holds_range_of(to: DType, from: DType) -> bool {
    to == from || ([DType::BFLOAT16, DType::FLOAT32, DType::FLOAT64].contains(&to) && from.0.bits <= to.0.bits)
}

/// The quick test, which nearly every tensor passes.
fn is_moderate(tensor: &Tensor) -> Result<bool> {
    let limits = Statistics::of(std::slice::from_ref(tensor))?.into_iter().flat_map(|seen| [seen.min, seen.max]);
    let largest = limits.filter_map(|limit| limit?.as_f64()).fold(0.0, |most, limit| limit.abs().max(most));
    Ok(largest == 0.0 || SAFE_IN_16_BITS.contains(&largest))
}

fn count_nonzero(tiles: &Tensor, shape: &[i64]) -> Result<usize> {
    let (mut values, mut count) = (Vec::<f32>::new(), 0);
    for_each_run_of_tiles(tiles, shape, &mut |run| {
        run.read(&mut values)?;
        count += values.iter().filter(|&&value| value != 0.0).count();
        Ok(())
    })?;
    Ok(count)
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: usize,
    squares: f64,
    squared_errors: f64,
}

/// The relative error of all the values, or without up to a twentieth of them if that is worse: the largest few can
/// make up the norm, and so hide that the rest is lost.
fn worst_error(by_exponent: &[Sums]) -> f64 {
    let total: usize = by_exponent.iter().map(|sums| sums.count).sum();
    let (mut below, mut worst) = (Sums::default(), 0.0_f64);
    for sums in by_exponent {
        below.count += sums.count;
        below.squares += sums.squares;
        below.squared_errors += sums.squared_errors;
        if below.count >= total - total / 20 {
            worst = worst.max(below.squared_errors / below.squares);
        }
    }
    worst.sqrt()
}

/// What a cast does to a tensor's values.
#[derive(Default)]
struct Damage {
    overflows: usize,
    /// The first that overflows, and what it becomes.
    example: Option<(f64, f64)>,
    /// The first infinity or NaN that changes, and what it becomes.
    non_finite: Option<(f64, f64)>,
    /// Of the other values. Zeros are not counted.
    by_exponent: Vec<Sums>,
}

impl Damage {
    fn of(tensor: &Tensor, dtype: DType) -> Result<Self> {
        let (mut damage, mut old, mut new) = (Self::default(), Vec::<f64>::new(), Vec::<f64>::new());
        damage.by_exponent.resize(1 << 11, Sums::default());
        for_each_slab(tensor, &mut |slab| {
            slab.read(&mut old)?;
            slab.cast(dtype)?.read(&mut new)?;
            for (&before, &after) in old.iter().zip(&new) {
                if !before.is_finite() {
                    if before != after && !(before.is_nan() && after.is_nan()) {
                        damage.non_finite.get_or_insert((before, after));
                    }
                } else if !after.is_finite() || (after != 0.0) & (2.0 * after.abs() < before.abs()) {
                    damage.overflows += 1;
                    damage.example.get_or_insert((before, after));
                } else {
                    let sums = &mut damage.by_exponent[(before.abs().to_bits() >> 52) as usize];
                    sums.count += usize::from(before != 0.0);
                    sums.squares += before * before;
                    sums.squared_errors += (after - before) * (after - before);
                }
            }
            Ok(())
        })?;
        Ok(damage)
    }
}
