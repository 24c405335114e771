//! A tensor's values in another dtype. Unlike scaled values, they are rounded only once.

use crate::convert::{Operand, Region, dense_in, stored_order};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Block, Footprint, Formula, Stage, Tensor, TensorRef};
use std::sync::Arc;

struct CastValues(Operand);

impl Formula for CastValues {
    fn staged(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<Arc<dyn Formula>> {
        Ok(Arc::new(Self(self.0.staged(elements, stage)?)))
    }

    unsafe fn compute(&self, block: Block) {
        let mut spare = Box::<[u64]>::new_uninit_slice(block.rows * block.cols);
        // SAFETY: the caller vouches for the block, and `spare` holds it as float64.
        unsafe { self.0.read(block, spare.as_mut_ptr().cast()) };
    }
}

/// From a real dtype to a wide float, which no value is refused by.
pub fn cast(values: &TensorRef, dtype: DType) -> Result<TensorRef> {
    let values = values.to_host()?;
    let order = stored_order(&Region::of(&values));
    let formula = CastValues(Operand::new(&values, &order, dtype)?);
    Tensor::from_formula(dense_in(&order, dtype.into(), values.desc().shape())?, formula, [&values], values.steps() + 1)
}
