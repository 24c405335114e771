//! The range of a tensor's values, and how many are not finite.

use crate::slabs::for_each_slab;
use anyhow::Result;
use serde::Serialize;
use serde_json::Number;
use tenport::sys::*;
use tenport::{Scalar, Tensor};

/// Independent tallies, which the compiler keeps in vector registers.
const LANES: usize = 16;

#[derive(Serialize)]
pub struct Statistics {
    /// Of the finite values, if there are any.
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub nan_count: usize,
    pub inf_count: usize,
}

impl Statistics {
    /// Of tensors with one dtype. `None` if its values have no order.
    pub fn of(tensors: &[Tensor]) -> Result<Option<Self>> {
        let dtype = tensors[0].dtype().0;
        Ok(Some(match (dtype.code, dtype.bits, dtype.lanes) {
            (TENPORT_CODE_HANDLE | TENPORT_CODE_COMPLEX | TENPORT_CODE_BCOMPLEX, ..) | (.., 2..) => return Ok(None),
            (TENPORT_CODE_UINT, 64, _) => tally::<u64>(tensors)?,
            (TENPORT_CODE_INT | TENPORT_CODE_UINT | TENPORT_CODE_BOOL, ..) => tally::<i64>(tensors)?,
            (_, 64, _) => tally::<f64>(tensors)?,
            _ => tally::<f32>(tensors)?,
        }))
    }
}

trait Value: Scalar + PartialOrd + Into<serde_json::Value> {
    /// The least and the greatest finite value.
    const LIMITS: [Self; 2];
}

macro_rules! values {
    ($($type:ty),+) => {$(
        impl Value for $type {
            const LIMITS: [Self; 2] = [Self::MIN, Self::MAX];
        }
    )+};
}

values!(f32, f64, i64, u64);

fn tally<T: Value>(tensors: &[Tensor]) -> Result<Statistics> {
    let [least, greatest] = T::LIMITS;
    let (mut mins, mut maxes, mut nan_count, mut inf_count) = ([greatest; LANES], [least; LANES], 0, 0);
    let mut values = Vec::<T>::new();
    for tensor in tensors {
        for_each_slab(tensor, &mut |slab| {
            slab.read(&mut values)?;
            let finite = |value: T| (least <= value) & (value <= greatest);
            if !values.iter().fold(true, |all, &value| all & finite(value)) {
                let (count, nans) = (values.len(), values.iter().filter(|v| v.partial_cmp(v).is_none()).count());
                values.retain(|&value| finite(value));
                (nan_count, inf_count) = (nan_count + nans, inf_count + count - nans - values.len());
            }
            if let Some(&last) = values.last() {
                values.resize(values.len().next_multiple_of(LANES), last);
            }
            for chunk in values.as_chunks::<LANES>().0 {
                mins = std::array::from_fn(|lane| lower(chunk[lane], mins[lane]));
                maxes = std::array::from_fn(|lane| higher(chunk[lane], maxes[lane]));
            }
            Ok(())
        })?;
    }
    let (min, max) = (mins.into_iter().fold(greatest, lower), maxes.into_iter().fold(least, higher));
    let number = |value: T| value.into().as_number().filter(|_| min <= max).cloned();
    Ok(Statistics { min: number(min), max: number(max), nan_count, inf_count })
}

fn lower<T: Value>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

fn higher<T: Value>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
