//! The range of the values in a tensor's shards, and how many are not finite.

use crate::slabs::for_each_slab;
use anyhow::Result;
use serde::Serialize;
use serde_json::Number;
use tenport::Tensor;
use tenport::sys::*;

#[derive(Serialize)]
pub struct Statistics {
    /// Of the finite values, if there are any.
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub nan_count: i64,
    pub inf_count: i64,
}

impl Statistics {
    /// `None` if the values have no order.
    pub fn of(shards: &[Tensor]) -> Result<Option<Self>> {
        let (dtype, mut all) = (shards[0].dtype(), Vec::new());
        if dtype.0.lanes > 1
            || matches!(dtype.0.code, TENPORT_CODE_HANDLE | TENPORT_CODE_COMPLEX | TENPORT_CODE_BCOMPLEX)
        {
            return Ok(None);
        }
        for shard in shards {
            if shard.layout() != TENPORT_LAYOUT_TILE {
                all.push(shard.statistics()?);
                continue;
            }
            // The library would read a file's whole matrix of tiles into memory.
            for_each_slab(shard, &mut |slab| {
                all.push(slab.cast(slab.logical_dtype())?.statistics()?);
                Ok(())
            })?;
        }
        let finite = all.iter().filter(|found| !found.min.is_nan());
        let [min, max] = if dtype.is_float() {
            let floats = finite.flat_map(|found| [found.min, found.max]);
            [f64::min, f64::max].map(|pick| floats.clone().reduce(pick).and_then(Number::from_f64))
        } else {
            let exact = |bits: i64| if dtype.0 == TENPORT_UINT64 { i128::from(bits as u64) } else { bits.into() };
            let integers = finite.flat_map(|found| [found.integer_min, found.integer_max]).map(exact);
            [integers.clone().min(), integers.max()].map(|limit| limit.and_then(Number::from_i128))
        };
        let nan_count = all.iter().map(|found| found.nan_count).sum();
        Ok(Some(Self { min, max, nan_count, inf_count: all.iter().map(|found| found.inf_count).sum() }))
    }
}
