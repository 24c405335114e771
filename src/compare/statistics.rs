//! The range of one tensor's values, and how many are not finite.

use crate::convert::{Options, Plan, Staging};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::tensor::TensorRef;
use std::io::{self, Write};

/// Independent tallies, which the compiler keeps in vector registers.
const LANES: usize = 16;

#[derive(Default)]
pub struct Statistics {
    /// The least and the greatest finite value, if there is any.
    pub range: Option<[f64; 2]>,
    /// The same for an integer dtype, exactly. A uint64 keeps its bits.
    pub integer_range: [i64; 2],
    pub nan_count: usize,
    pub inf_count: usize,
}

pub fn statistics(tensor: &TensorRef) -> Result<Statistics> {
    let dtype = tensor.logical_dtype();
    ensure!(dtype.is_numeric() && !dtype.is_complex(), Unsupported, "the values of {dtype} have no order");
    let mut tensor = tensor.to_host()?;
    // The order does not matter, so read them as they are stored.
    if let Some(mut order) = tensor.desc().minor_to_major().map(Vec::from_iter) {
        order.reverse();
        tensor = tensor.permute(&order)?;
    }
    match dtype {
        DType::UINT64 => tally::<u64>(&tensor),
        DType::FLOAT64 => tally::<f64>(&tensor),
        _ if dtype.is_float() => tally::<f32>(&tensor),
        _ => tally::<i64>(&tensor),
    }
}

trait Number: Copy + PartialOrd {
    const DTYPE: DType;
    /// The least and the greatest finite value.
    const LIMITS: [Self; 2];
    fn from_bytes(bytes: &[u8]) -> Self;
    fn widened(self) -> (f64, i64);
}

macro_rules! numbers {
    ($($type:ty: $dtype:ident),+) => {$(
        impl Number for $type {
            const DTYPE: DType = DType::$dtype;
            const LIMITS: [Self; 2] = [Self::MIN, Self::MAX];
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("one number"))
            }
            fn widened(self) -> (f64, i64) {
                (self as f64, if Self::DTYPE.is_integer() { self as i64 } else { 0 })
            }
        }
    )+};
}

numbers!(f32: FLOAT32, f64: FLOAT64, i64: INT64, u64: UINT64);

struct Tally<T> {
    range: [T; 2],
    found: Statistics,
}

fn tally<T: Number>(tensor: &TensorRef) -> Result<Statistics> {
    let mut tally = Tally { range: [T::LIMITS[1], T::LIMITS[0]], found: Statistics::default() };
    let options = Options { dtype: Some(T::DTYPE), ..Options::default() };
    Plan::convert(tensor, &options)?.write_to(&mut tally, &mut Staging::default())?;
    let Tally { range, mut found } = tally;
    if range[0] <= range[1] {
        found.range = Some(range.map(|limit| limit.widened().0));
        found.integer_range = range.map(|limit| limit.widened().1);
    }
    Ok(found)
}

fn widen<T: Number>([min, max]: [T; 2], value: T) -> [T; 2] {
    [if value < min { value } else { min }, if value > max { value } else { max }]
}

fn is_finite<T: Number>(value: T) -> bool {
    (T::LIMITS[0]..=T::LIMITS[1]).contains(&value)
}

impl<T: Number> Write for Tally<T> {
    /// Takes a run that stays in the cache. Only one with a NaN or an infinity goes value by value.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (size, run) = (size_of::<T>(), &bytes[..bytes.len().min(1 << 14)]);
        if !run.is_empty() && run.len().is_multiple_of(LANES * size) {
            let ([mut mins, mut maxes], mut nans) = (self.range.map(|limit| [limit; LANES]), [0; LANES]);
            for row in run.chunks_exact(LANES * size) {
                for (lane, value) in row.chunks_exact(size).map(T::from_bytes).enumerate() {
                    [mins[lane], maxes[lane]] = widen([mins[lane], maxes[lane]], value);
                    nans[lane] += u32::from(value.partial_cmp(&value).is_none());
                }
            }
            let range = mins.into_iter().chain(maxes).fold(self.range, widen);
            if nans == [0; LANES] && range.into_iter().all(is_finite) {
                self.range = range;
                return Ok(run.len());
            }
        }
        for value in run.chunks_exact(size).map(T::from_bytes) {
            match value.partial_cmp(&value) {
                None => self.found.nan_count += 1,
                Some(_) if is_finite(value) => self.range = widen(self.range, value),
                Some(_) => self.found.inf_count += 1,
            }
        }
        Ok(run.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
