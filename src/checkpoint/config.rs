//! A model's config.json. Values are kept as text, so that what is not edited stays as it was written.

use super::json;
use crate::dtype::DType;
use crate::error::{Result, error};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const QUANTIZATION_KEYS: [&str; 2] = ["quantization_config", "compression_config"];
const DTYPE_KEYS: [&str; 2] = ["dtype", "torch_dtype"];
/// The part of a multimodal model in which transformers also looks.
const TEXT_MODEL: &str = "text_config";
/// Of parts within parts. Real models have three.
const MAX_LEVELS: usize = 16;

/// For a model's folder, or a file in it.
pub fn path_beside(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("config.json") } else { path.with_file_name("config.json") }
}

/// The text of the config there, if there is one. It is a JSON object.
pub fn read_beside(path: &Path) -> Result<Option<String>> {
    let file = path_beside(path);
    let read = || json::read(&file).and_then(|text| Config::parse(&text).map(drop).and(Ok(text)));
    file.symlink_metadata().is_ok().then(read).transpose().map_err(|error| error.context(file.display()))
}

pub struct Config<'a> {
    members: BTreeMap<String, &'a str>,
    text_model: BTreeMap<String, &'a str>,
}

impl<'a> Config<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let members = json::members(text)?;
        let text_model = members.get(TEXT_MODEL).filter(|value| value.starts_with('{'));
        Ok(Self { text_model: text_model.map(|value| json::members(value)).transpose()?.unwrap_or_default(), members })
    }

    pub fn quantization<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.first_of(&QUANTIZATION_KEYS)
    }

    pub fn model_type(&self) -> Option<String> {
        json::parse(self.members.get("model_type")?).ok()
    }

    /// That of a part, such as "decoder".
    pub fn model_type_of(&self, part: &str) -> Option<String> {
        Config::parse(self.members.get(part)?).ok()?.model_type()
    }

    /// The file or index that transformers opens in place of the usual ones.
    pub fn weights_file(&self) -> Result<Option<PathBuf>> {
        self.first_of(&["transformers_weights"])
    }

    pub fn dtype(&self) -> Result<Option<DType>> {
        let Some(name) = self.first_of::<String>(&DTYPE_KEYS)? else { return Ok(None) };
        name.parse().map(Some).map_err(|_| error!(BadFile, "its dtype {name:?} is unknown"))
    }

    /// The config of the same model with plain weights, in another dtype if one is given.
    pub fn dequantized(&self, dtype: Option<DType>) -> String {
        let dtype = dtype.map(|dtype| format!("\"{dtype}\""));
        let mut members = self.members.clone();
        if let Some(dtype) = &dtype {
            members.insert(DTYPE_KEYS[0].into(), dtype);
            members.entry(DTYPE_KEYS[1].into()).and_modify(|older| *older = dtype);
        }
        plain(&members, dtype.as_deref(), 0) + "\n"
    }

    fn first_of<T: DeserializeOwned>(&self, keys: &[&str]) -> Result<Option<T>> {
        let places = [&self.members, &self.text_model].into_iter();
        let mut found = places.flat_map(|members| keys.iter().map(|&key| members.get_key_value(key))).flatten();
        let Some((key, value)) = found.find(|(_, value)| !["null", "{}"].contains(value)) else { return Ok(None) };
        json::parse(value).map_err(|error| error.context(format_args!("within {key:?}")))
    }
}

/// The object without quantisation and with the new dtype, and so each of its parts, such as "vision_config".
fn plain(members: &BTreeMap<String, &str>, dtype: Option<&str>, level: usize) -> String {
    let indent = "  ".repeat(level);
    let lines = members.iter().filter(|(key, _)| !QUANTIZATION_KEYS.contains(&key.as_str())).map(|(key, &value)| {
        let is_dtype = DTYPE_KEYS.contains(&key.as_str())
            && ["float16\"", "float32\"", "float64\""].iter().any(|end| value.ends_with(end));
        let is_stale = level < MAX_LEVELS && QUANTIZATION_KEYS.iter().chain(&DTYPE_KEYS).any(|key| value.contains(key));
        let value = match is_stale.then(|| json::members(value)) {
            Some(Ok(part)) => plain(&part, dtype, level + 1),
            _ => dtype.filter(|_| is_dtype).unwrap_or(value).into(),
        };
        format!("{indent}  {}: {value}", serde_json::json!(key))
    });
    format!("{{\n{}\n{indent}}}", lines.collect::<Vec<_>>().join(",\n"))
}
