//! 8-bit floats with a scale for each block, row or tensor, as DeepSeek, vLLM, FBGEMM and Mistral store them.

use super::settings::Settings;
use super::stored::{Stored, unpacked};
use super::weight::Weight;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::Dims;
use crate::tensor::TensorRef;
use serde::Deserialize;

const MICROSCALING_BLOCK: [i64; 2] = [1, 32];

#[derive(Deserialize)]
pub struct Fp8 {
    quant_method: String,
    weight_block_size: Option<[i64; 2]>,
}

impl Fp8 {
    /// From the "quantization" of a params.json.
    pub fn mistrals(settings: &Settings) -> Result<Self> {
        let format = settings.text(&["qformat_weight"])?.unwrap_or_default();
        ensure!(format == "fp8_e4m3", Unsupported, "the qformat_weight {format:?} is not supported; \"fp8_e4m3\" is");
        let block = match settings.text(&["qscheme_weight"])?.as_deref() {
            None | Some("tensor") => [i64::MAX; 2],
            Some("block") => [settings.required(&["block_size_out"])?, settings.required(&["block_size_in"])?],
            Some(other) => {
                return Err(error!(Unsupported, "the qscheme_weight {other:?} is not supported; TENSOR and BLOCK are"));
            }
        };
        Ok(Self { quant_method: "fp8".into(), weight_block_size: Some(block) })
    }

    pub fn take(&self, name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
        let Some(dtype) = stored.get(name).map(|tensor| tensor.desc().dtype()) else { return Ok(None) };
        let Some(scale) = take_scale(name, dtype, stored) else { return Ok(None) };
        let codes = match stored.require(name)? {
            // The experts of some models are 4-bit floats.
            pairs if [DType::INT8, DType::FLOAT4_PAIR].contains(&dtype) => unpacked(&pairs, DType::FLOAT4)?,
            floats if dtype.is_float() => floats,
            _ => return Err(error!(Unsupported, "it is {dtype}, but the method stores floats")),
        };
        let mut weight = Weight::new(codes, &scale)?;
        // Llama-4's experts are [experts, inputs, outputs], but the scale of this one is [experts, outputs, 1].
        let is_llama4s = self.quant_method == "fbgemm_fp8" && name.ends_with("down_proj");
        if is_llama4s && matches!(weight.scale.desc().shape(), [_, _, 1]) {
            weight.scale = weight.scale.permute(&[0, 2, 1])?;
        }
        Ok(Some((name.into(), Weight { block: self.block(&weight)?, ..weight })))
    }

    /// The config's, whose last may be ragged, or else one that the scale's shape leaves no doubt about.
    fn block(&self, weight: &Weight) -> Result<Dims> {
        let is_fp4 = weight.codes.desc().dtype() == DType::FLOAT4;
        let stated = match self.quant_method.as_str() {
            // The config's block is that of the 8-bit weights.
            _ if is_fp4 => MICROSCALING_BLOCK,
            "mxfp8" => self.weight_block_size.unwrap_or(MICROSCALING_BLOCK),
            "fp8" => self.weight_block_size.unwrap_or([128, 128]),
            _ => self.weight_block_size.unwrap_or([1, weight.shape().last().copied().unwrap_or(1)]),
        };
        let sides = weight.shape().iter().zip(weight.scale.desc().shape()).enumerate();
        let evident = sides.map(|(dim, (&extent, &count))| {
            let cuts_rows_evenly = is_fp4 && dim + 1 == weight.shape().len() && extent.checked_rem(count) == Some(0);
            (count == 1 || count == extent || cuts_rows_evenly).then(|| extent / count)
        });
        weight.fitting(&stated).or_else(|| evident.collect()).ok_or_else(|| {
            let stated = if stated == [i64::MAX; 2] { "one scale".into() } else { format!("blocks of {stated:?}") };
            weight.misfit(format_args!("{stated}, so it is unknown which values share a scale"))
        })
    }
}

fn take_scale(name: &str, dtype: DType, stored: &mut Stored) -> Option<TensorRef> {
    let inverse = stored.take(&format!("{name}_scale_inv"));
    // The other names are also those of ordinary parameters.
    if inverse.is_some() || dtype.bits() > 8 {
        return inverse;
    }
    stored.take(&format!("{name}_scale")).or_else(|| {
        let module = name.strip_suffix(".weight")?;
        let own = [".scale", ".qscale_weight"].iter().find_map(|end| stored.take(&[module, end].concat()));
        own.or_else(|| stored.get(&table_scale(name)?).filter(|scale| scale.desc().count() == 1).cloned())
    })
}

/// The name of the one scale of an embedding that is stored as `shard_0.weight` and so on.
pub fn table_scale(weight: &str) -> Option<String> {
    let (table, number) = weight.strip_suffix(".weight")?.rsplit_once(".shard_")?;
    number.parse::<u32>().is_ok().then(|| format!("{table}.weight_scale"))
}
