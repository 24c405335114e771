//! Quantised checkpoints as lazy values. Each method's file finds a weight's codes and scales among the stored tensors.

mod codes;
mod compressed;
mod conv1d;
mod fp8;
mod gptq;
mod method;
mod modelopt;
mod mxfp4;
mod notes;
mod settings;
mod stored;
mod weight;

use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::mesh::AnyTensor;
pub use codes::names_a_layer;
pub use method::Method;
pub use notes::Notes;
use std::collections::BTreeMap;
use stored::Stored;

/// What a quantised module has for its activations, and a model with plain weights has no place for.
const ACTIVATION_PARAMETERS: [&str; 9] = [
    "activation_scale",
    "input_global_scale",
    "input_scale",
    "input_scale_ub",
    "input_zero_point",
    "output_global_scale",
    "output_scale",
    "output_zero_point",
    "qscale_act",
];
/// The same for attention and its cache.
const ATTENTION_SCALES: [&str; 5] = [".k_scale", ".kv_scale", ".q_scale", ".v_scale", "fake_quantizer.qscale_act"];

impl Method {
    /// Replaces each quantised weight's tensors by a lazy value of `dtype`, by default that of the plain weights.
    pub fn dequantize(
        &self,
        tensors: &mut BTreeMap<String, AnyTensor>,
        dtype: Option<DType>,
        notes: &Notes,
    ) -> Result<()> {
        let (mut stored, mut weights) = (Stored(tensors), Vec::new());
        for name in stored.names() {
            let found = match self {
                _ if stored.get(&name).is_none() => continue,
                Self::None => break,
                Self::Fp8(method) => method.take(&name, &mut stored),
                Self::Mxfp4 => mxfp4::take(&name, &mut stored),
                Self::Compressed(method) => method.take(&name, &mut stored),
                Self::Gptq(method) => method.take(&name, &mut stored),
                Self::ModelOpt(method) => method.take(&name, &mut stored),
            };
            weights.extend(found.map_err(|error| error.context(format_args!("tensor {name:?}")))?);
        }
        if !weights.is_empty() || matches!(self, Self::ModelOpt(_)) {
            drop_other_scales(&mut stored, weights.iter().map(|(name, _)| name));
        }
        for (name, _) in &weights {
            if let Some(part) = codes::unknown_part(stored.0, name) {
                return Err(error!(Unsupported, "{name:?} has a part {part:?}, which its method does not explain"));
            }
        }
        self.check_leftovers(stored.0, notes)?;

        let mut plain = stored.names().into_iter().filter_map(|name| Some(stored.get(&name)?.desc().dtype()));
        let dtype = dtype.or_else(|| plain.find(|dtype| dtype.is_wide_float())).unwrap_or(DType::BFLOAT16);
        for (name, weight) in weights {
            let read_only = weight.codes.memory().read_only;
            let values = weight.values(dtype).map_err(|error| error.context(format_args!("tensor {name:?}")))?;
            let values = if read_only { values } else { values.watching_exports(&name) };
            let unique = tensors.insert(name.clone(), AnyTensor::Single(values)).is_none();
            ensure!(unique, BadFile, "{name:?} is stored both quantised and plain");
        }
        Ok(())
    }

    /// Codes that passed for weights would be wrong values.
    fn check_leftovers(&self, tensors: &BTreeMap<String, AnyTensor>, notes: &Notes) -> Result<()> {
        let inverse_scale = tensors.keys().find(|name| name.ends_with("_scale_inv")).map(String::as_str);
        let is_stray = |name: &&String| [".qzeros", ".scales", ".g_idx"].iter().any(|end| name.ends_with(end));
        let stray = tensors.keys().find(is_stray).filter(|_| matches!(self, Self::Gptq(_))).map(String::as_str);
        let integers = codes::candidates(tensors).find(|tensor| tensor.is_integer_weight()).map(|tensor| tensor.name);
        let mut floats = codes::candidates(tensors).filter(|tensor| tensor.is_narrow_float());
        let cause = if let Self::None = self {
            "no config.json with a quantization_config says how to read"
        } else if let Some(name) = floats.next().map(|tensor| tensor.name).or(integers).or(inverse_scale).or(stray) {
            return Err(error!(
                BadFile,
                "{name:?} is part of a quantised weight whose other tensors are missing or unknown; if this is one \
                 shard, open the folder"
            ));
        } else {
            "the config's method does not read"
        };
        if let Some((name, scale)) = codes::with_scale(tensors) {
            return Err(error!(BadFile, "{name:?} and {scale:?} look like codes and their scales, but {cause} them"));
        }
        if let Some(name) = integers.filter(|_| notes.describe_a_model()).or(inverse_scale) {
            return Err(error!(BadFile, "{name:?} looks like part of a quantised weight, but {cause} it"));
        }
        // Without scales, narrow floats are plain weights unless something says otherwise.
        let matrix = floats.find(|tensor| tensor.is_matrix()).map(|matrix| matrix.name);
        if let Some((name, note)) = matrix.and_then(|name| Some((name, notes.on_quantization()?))) {
            return Err(error!(BadFile, "{note} suggests that {name:?} holds codes, but {cause} them"));
        }
        for (file, contents) in matrix.or(integers).into_iter().flat_map(|_| notes.files()) {
            if let Some((name, scale)) = codes::with_scale_among(tensors, contents.tensors) {
                return Err(error!(
                    BadFile,
                    "{name:?} and {scale:?} in {file:?} look like codes and their scales, but {cause} them"
                ));
            }
        }
        Ok(())
    }
}

/// Whether any tensor has a dtype that codes could have.
pub fn could_hold_codes(tensors: &BTreeMap<String, AnyTensor>) -> bool {
    codes::candidates(tensors).any(|tensor| tensor.is_matrix() || tensor.is_integer_weight())
}

fn drop_other_scales<'a>(stored: &mut Stored, weights: impl Iterator<Item = &'a String>) {
    for weight in weights {
        fp8::table_scale(weight).and_then(|scale| stored.take(&scale));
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
