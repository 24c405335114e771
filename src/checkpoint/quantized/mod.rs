//! Quantised checkpoints as lazy values. Each method's file finds a weight's codes and scales among the stored tensors.

mod compressed;
mod fp8;
mod mxfp4;
mod stored;
mod weight;

use super::AnyTensor;
use super::config::Config;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use compressed::Compressed;
use fp8::Fp8;
use serde::Deserialize;
use std::collections::BTreeMap;
use stored::Stored;

/// What a quantised module has for its activations, and a model with plain weights has no place for.
const ACTIVATION_PARAMETERS: [&str; 8] = [
    "activation_scale",
    "input_global_scale",
    "input_scale",
    "input_scale_ub",
    "input_zero_point",
    "output_global_scale",
    "output_scale",
    "output_zero_point",
];
/// The same for attention and its cache.
const ATTENTION_SCALES: [&str; 4] = [".k_scale", ".kv_scale", ".q_scale", ".v_scale"];

/// Names that only a part of a quantised weight has.
const PARTS: [&str; 3] = ["_scale_inv", ".weight_packed", ".qweight"];

pub enum Method {
    None,
    Fp8(Fp8),
    Mxfp4,
    Compressed(Compressed),
}

impl Method {
    pub fn of(config: &Config) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            quant_method: Option<String>,
        }
        let Some(Named { quant_method }) = config.quantization()? else { return Ok(Self::None) };
        let supported = "fp8, mxfp8, fbgemm_fp8, mxfp4 and compressed-tensors are";
        let method = match quant_method.as_deref() {
            Some("fp8" | "mxfp8" | "fbgemm_fp8") => config.quantization()?.map(Self::Fp8),
            Some("mxfp4") => Some(Self::Mxfp4),
            Some("compressed-tensors") => {
                config.quantization()?.map(Compressed::checked).transpose()?.map(Self::Compressed)
            }
            Some(other) => {
                return Err(error!(Unsupported, "the quantisation method {other:?} is not supported; {supported}"));
            }
            None => None,
        };
        method.ok_or_else(|| error!(Unsupported, "a quantisation without a quant_method is not supported; {supported}"))
    }

    /// Replaces each quantised weight's tensors by a lazy value of `dtype`, by default that of the plain weights.
    pub fn dequantize(&self, tensors: &mut BTreeMap<String, AnyTensor>, dtype: Option<DType>) -> Result<()> {
        let (mut stored, mut weights) = (Stored(tensors), Vec::new());
        for name in stored.names() {
            let found = match self {
                _ if stored.get(&name).is_none() => continue,
                Self::None => break,
                Self::Fp8(method) => method.take(&name, &mut stored),
                Self::Mxfp4 => mxfp4::take(&name, &mut stored),
                Self::Compressed(method) => method.take(&name, &mut stored),
            };
            weights.extend(found.map_err(|error| error.context(format_args!("tensor {name:?}")))?);
        }
        if !weights.is_empty() {
            drop_other_scales(&mut stored, weights.iter().map(|(name, _)| name));
        }
        self.check_leftovers(&stored)?;

        let mut plain = stored.names().into_iter().filter_map(|name| Some(stored.get(&name)?.desc().dtype()));
        let dtype = dtype.or_else(|| plain.find(|dtype| dtype.is_wide_float())).unwrap_or(DType::BFLOAT16);
        for (name, weight) in weights {
            let values = weight.values(dtype).map_err(|error| error.context(format_args!("tensor {name:?}")))?;
            let unique = tensors.insert(name.clone(), AnyTensor::Single(values)).is_none();
            ensure!(unique, BadFile, "{name:?} is stored both quantised and plain");
        }
        Ok(())
    }

    /// Codes that passed for weights would be wrong values.
    fn check_leftovers(&self, stored: &Stored) -> Result<()> {
        for name in stored.names() {
            let dtype = stored.get(&name).map(|tensor| tensor.desc().dtype());
            let is_narrow = dtype.is_some_and(|dtype| !dtype.is_wide_float() && dtype != DType::BOOL);
            let is_part = PARTS.iter().any(|end| name.ends_with(end));
            if let Self::None = self {
                ensure!(
                    !(is_part || is_narrow && stored.has_scale_beside(&name)),
                    BadFile,
                    "{name:?} is part of a quantised weight, but no config.json with a quantization_config is beside it"
                );
            } else {
                let is_codes = is_narrow && (name.ends_with(".weight") || dtype.is_some_and(DType::is_float));
                ensure!(
                    !(is_part || is_codes),
                    BadFile,
                    "{name:?} is part of a quantised weight whose other tensors are missing; if this is one shard, \
                     open the folder"
                );
            }
        }
        Ok(())
    }
}

fn drop_other_scales<'a>(stored: &mut Stored, weights: impl Iterator<Item = &'a String>) {
    for weight in weights {
        let module = weight.strip_suffix("weight").map_or_else(|| format!("{weight}_"), str::to_owned);
        ACTIVATION_PARAMETERS.iter().for_each(|parameter| drop(stored.take(&format!("{module}{parameter}"))));
    }
    for name in stored.names().iter().filter(|name| ATTENTION_SCALES.iter().any(|end| name.ends_with(end))) {
        // Some models learn a vector of such a name.
        if stored.get(name).is_some_and(|scale| scale.desc().count() == 1) {
            stored.take(name);
        }
    }
}
