//! `ttnn.from_torch` casts some sources before it converts them, and so rounds twice.

use crate::convert::{self, Destination, Options};
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::layout::Desc;
use crate::lazy;
use crate::tensor::{Tensor, TensorRef};

/// The dtype in which ttnn holds a source before it converts it.
fn held_dtype(source: DType, target: DType, is_sharded: bool) -> DType {
    let source = if source == DType::BOOL { DType::UINT8 } else { source };
    let is_native = matches!(
        (source.code(), source.bits()),
        (code::FLOAT, 32) | (code::BFLOAT, 16) | (code::INT, 8 | 32) | (code::UINT, 8 | 16 | 32)
    );
    let is_resized = target.is_encoded() || source.bits() != target.bits();
    match () {
        () if is_native && !(is_sharded && is_resized) => source,
        () if target.is_encoded() => DType::BFLOAT16,
        () => target,
    }
}

/// The values and the pad value from which one conversion to `target` gives ttnn's bytes.
pub fn round(source: &TensorRef, target: DType, is_sharded: bool, pad_value: f64) -> Result<(TensorRef, f64)> {
    let (dtype, mut values) = (source.logical_dtype(), source.clone());
    ensure!(dtype.is_numeric() && !dtype.is_complex(), Unsupported, "ttnn takes real numbers, and no {dtype} tensor");
    let held = held_dtype(dtype, target, is_sharded);
    if dtype.is_integer() && dtype.bits() >= 32 && [held, target].contains(&DType::BFLOAT16) {
        values = lazy::cast(&values, DType::FLOAT32)?;
    }
    if held == DType::BFLOAT16 && target != held && !dtype.fits_bfloat16() {
        values = lazy::cast(&values, held)?;
    }
    Ok((values, if pad_value == 0.0 { pad_value } else { stored_as(held, pad_value as f32)? }))
}

fn stored_as(dtype: DType, value: f32) -> Result<f64> {
    let cast = |tensor: TensorRef, dtype| {
        convert::convert(&tensor, &Options { dtype: Some(dtype), ..Options::default() }, Destination::Fresh)
    };
    let given = Tensor::from_bytes(Desc::row_major(DType::FLOAT32, &[])?, &value.to_ne_bytes())?;
    let stored = cast(cast(given, dtype)?, DType::FLOAT64)?;
    // SAFETY: the tensor is one float64 in new memory.
    Ok(unsafe { stored.stored_bytes()?.as_ptr().cast::<f64>().read() })
}
