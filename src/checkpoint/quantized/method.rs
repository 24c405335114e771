//! Which method a model's config.json names, or else a file that the method's own tools write beside it.

use super::compressed::Compressed;
use super::conv1d::ModelTypes;
use super::fp8::Fp8;
use super::gptq::Gptq;
use super::modelopt::ModelOpt;
use super::notes::{Notes, PARAMS};
use super::settings::Settings;
use crate::checkpoint::config::Config;
use crate::checkpoint::json;
use crate::error::{Result, error};
use serde_json::Value;

/// Each with its method, and a setting that it cannot lack.
const OWN_FILES: [(&str, &str, &str); 3] = [
    ("hf_quant_config.json", "modelopt", "quant_algo"),
    ("quantize_config.json", "gptq", "bits"),
    ("quant_config.json", "awq", "w_bit"),
];

#[derive(Default)]
pub enum Method {
    #[default]
    None,
    Fp8(Fp8),
    Mxfp4,
    Compressed(Compressed),
    Gptq(Gptq),
    ModelOpt(ModelOpt),
}

impl Method {
    /// `None` if the config has no quantisation.
    pub fn of(config: &Config, notes: &Notes) -> Result<Self> {
        let Some(section) = config.quantization::<Value>()? else { return Ok(Self::None) };
        let name = section["quant_method"].as_str().or(section.get("quant_algo").map(|_| "modelopt"));
        let method = match name.map(str::to_ascii_lowercase).as_deref() {
            Some("fp8" | "mxfp8" | "fbgemm_fp8") => config.quantization()?.map(Self::Fp8),
            Some("mxfp4") => Some(Self::Mxfp4),
            Some("compressed-tensors") => {
                config.quantization()?.map(Compressed::checked).transpose()?.map(Self::Compressed)
            }
            Some(name) => {
                let mut settings = Settings(vec![("config.json", section)]);
                for (file, ..) in OWN_FILES.iter().filter(|(_, method, _)| *method == name) {
                    settings.0.extend(own_settings(notes, file)?.map(|own| (*file, own)));
                }
                return Self::named(name, &settings, config);
            }
            None => None,
        };
        method.ok_or_else(|| error!(Unsupported, "a quantisation without a quant_method is not supported; {SUPPORTED}"))
    }

    /// For a `config` without quantisation. A file that cannot be read says nothing, so its codes are refused later.
    pub fn of_own_file(config: &Config, notes: &Notes) -> Result<Self> {
        for (file, method, setting) in OWN_FILES {
            if let Some(own) = own_settings(notes, file).ok().flatten().filter(|own| !own[setting].is_null()) {
                let method = Self::named(method, &Settings(vec![(file, own)]), config);
                return method.map_err(|error| error.context(notes.path(file).display()));
            }
        }
        let Ok(Some(text)) = notes.read(PARAMS) else { return Ok(Self::None) };
        let (Ok(params), Ok(mut members)) = (Config::parse(&text), json::parse::<Value>(&text)) else {
            return Ok(Self::None);
        };
        let method = match members["quantization"].take() {
            section if section["qformat_weight"].is_null() => Self::of(&params, notes),
            section => Fp8::mistrals(&Settings(vec![(PARAMS, section)])).map(Self::Fp8),
        };
        method.map_err(|error| error.context(notes.path(PARAMS).display()))
    }

    fn named(usual: &str, settings: &Settings, config: &Config) -> Result<Self> {
        match settings.text(&["quant_method"])?.as_deref().unwrap_or(usual) {
            name @ ("gptq" | "awq") => Gptq::new(name == "awq", settings, ModelTypes::of(config)).map(Self::Gptq),
            "modelopt" => ModelOpt::new(settings).map(Self::ModelOpt),
            other => Err(error!(Unsupported, "the quantisation method {other:?} is not supported; {SUPPORTED}")),
        }
    }
}

const SUPPORTED: &str = "fp8, mxfp8, fbgemm_fp8, mxfp4, compressed-tensors, gptq, awq and modelopt are";

/// ModelOpt's are one level down.
fn own_settings(notes: &Notes, file: &str) -> Result<Option<Value>> {
    let read = || notes.read(file)?.map(|text| json::parse::<Value>(&text)).transpose();
    let own = read().map_err(|error| error.context(file))?;
    Ok(own.map(|mut own| own.get_mut("quantization").map(Value::take).unwrap_or(own)))
}
