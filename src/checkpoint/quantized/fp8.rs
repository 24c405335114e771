//! 8-bit floats with a scale for each block, row or tensor, as DeepSeek, vLLM and FBGEMM store them.

use super::stored::{Stored, unpacked};
use super::weight::Weight;
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::layout::Dims;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Fp8 {
    weight_block_size: Option<[i64; 2]>,
}

impl Fp8 {
    pub fn take(&self, name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
        let Some(dtype) = stored.get(name).map(|tensor| tensor.desc().dtype()) else { return Ok(None) };
        let mut scale_names = vec![format!("{name}_scale_inv")];
        // These are also the names of ordinary parameters.
        if dtype.bits() <= 8 {
            scale_names.push(format!("{name}_scale"));
            let module = name.strip_suffix(".weight");
            scale_names.extend(
                module.iter().flat_map(|module| [".scale", ".qscale_weight"].map(|end| [module, end].concat())),
            );
        }
        let Some(scale) = scale_names.iter().find_map(|name| stored.take(name)) else { return Ok(None) };
        let codes = match stored.require(name)? {
            // The experts of some models are 4-bit floats.
            pairs if [DType::INT8, DType::FLOAT4_PAIR].contains(&dtype) => unpacked(&pairs, DType::FLOAT4)?,
            floats if dtype.is_float() => floats,
            _ => return Err(error!(Unsupported, "it is {dtype}, but the method stores floats")),
        };
        let weight = Weight::new(codes, &scale)?;
        Ok(Some((name.into(), Weight { block: self.block(&weight)?, ..weight })))
    }

    /// The config's, whose last may be ragged, or else the one that divides the weight evenly.
    fn block(&self, weight: &Weight) -> Result<Dims> {
        let sides = weight.shape().iter().zip(weight.scale.desc().shape());
        let even: Option<Dims> =
            sides.map(|(&extent, &count)| (extent.checked_rem(count)? == 0).then(|| extent / count)).collect();
        self.weight_block_size.and_then(|block| weight.fitting(&block)).or(even).ok_or_else(|| {
            weight.misfit(self.weight_block_size.map_or("any block".into(), |block| format!("blocks of {block:?}")))
        })
    }
}
