//! The JSON files beside a model. They are read and edited as text: Python writes numbers, such as Infinity, that
//! JSON lacks.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value, json};
use std::fs;
use std::ops::Range;
use std::path::Path;

pub const CONFIG: &str = "config.json";
/// The config of Mistral's and Meta's own code.
pub const PARAMS: &str = "params.json";
/// What says how weights are quantised, if the config does not.
pub const METHOD_FILES: [&str; 4] = ["hf_quant_config.json", PARAMS, "quant_config.json", "quantize_config.json"];
/// Names the file or index that transformers opens in place of the usual one.
pub const WEIGHTS_KEY: &str = "transformers_weights";
const QUANTIZATION_KEYS: [&str; 2] = ["quantization_config", "compression_config"];
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];

/// Whether transformers or diffusers wrote this config.
pub fn is_hugging_faces(file: &Path) -> bool {
    let own = ["model_type", "architectures", "_class_name", WEIGHTS_KEY, QUANTIZATION_KEYS[0], DTYPE_KEYS[1]];
    own.into_iter().any(|key| member::<IgnoredAny>(file, key).is_some())
}

/// `None` also for a damaged file, which the library reports when it opens the model.
pub fn member<T: DeserializeOwned>(file: &Path, key: &str) -> Option<T> {
    find(&fs::read_to_string(file).ok()?, key).map(|(value, _)| value)
}

fn find<T: DeserializeOwned>(text: &str, key: &str) -> Option<(T, Range<usize>)> {
    let rest = text.split_once(&format!("{key:?}"))?.1.trim_start().strip_prefix(':')?.trim_start();
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let (value, start) = (values.next()?.ok()?, text.len() - rest.len());
    Some((value, start..start + values.byte_offset()))
}

/// The library's text for the new weights, which are in `weights`. `None` if the source's says nothing about them,
/// and so is copied: some libraries refuse a key that they did not write.
pub fn rewritten(source: &Path, mut text: String, weights: &str) -> Option<String> {
    let old = fs::read_to_string(source).ok()?;
    if let Some((_, place)) = find::<String>(&text, WEIGHTS_KEY) {
        text.replace_range(place, &json!(weights).to_string());
    }
    let mut keys = [WEIGHTS_KEY].iter().chain(&QUANTIZATION_KEYS).chain(&DTYPE_KEYS);
    keys.any(|key| old.contains(&format!("{key:?}"))).then_some(text)
}

/// What becomes of a file that goes with a model.
pub enum Companion {
    Copied,
    Rewritten(String),
    Dropped,
}

impl Companion {
    /// Other loaders have their own notes on quantisation, and would take the plain weights for codes.
    pub fn at(path: &Path, was_quantized: bool) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_note = name.ends_with(".json") && name.contains("quant");
        let is_quantized = |key| member::<Map<_, _>>(&path.with_file_name(CONFIG), key).is_some();
        if !(is_note || name == PARAMS) || !(was_quantized || QUANTIZATION_KEYS.into_iter().any(is_quantized)) {
            return Self::Copied;
        }
        let params = fs::read(path).ok().and_then(|text| serde_json::from_slice::<Map<_, _>>(&text).ok());
        params.filter(|_| !is_note).map_or(Self::Dropped, |mut params| {
            params.retain(|key, _| !key.contains("quant"));
            Self::Rewritten(format!("{:#}\n", Value::Object(params)))
        })
    }
}
