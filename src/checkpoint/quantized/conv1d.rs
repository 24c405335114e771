//! Which layers are transformers' `Conv1D`, whose weight is `[inputs, outputs]`. GPTQ and AWQ store them as they do
//! `Linear` layers, so only the model's type tells.

use crate::checkpoint::config::Config;
use crate::error::{Result, ensure};

const LAYERS: [&str; 6] = ["c_attn", "c_fc", "c_fc2", "c_proj", "kv_attn", "q_attn"];
/// In these, the layers of those names are `Conv1D`.
const CONV1D_MODELS: [&str; 9] =
    ["btlm", "clvp", "clvp_decoder", "decision_transformer", "gpt-sw3", "gpt2", "imagegpt", "jais", "openai-gpt"];
const LINEAR_MODELS: [&str; 6] = ["exaone", "gpt_bigcode", "gpt_neo", "gpt_refact", "qwen", "starcoder2"];
/// The modules that may be models of their own, each with its part of the config.
const PARTS: [(&str, &str); 4] =
    [("decoder", "decoder"), ("encoder", "encoder"), ("language_model", "text_config"), ("text_model", "text_config")];

pub struct ModelTypes {
    whole: Option<String>,
    by_module: Vec<(&'static str, String)>,
}

impl ModelTypes {
    pub fn of(config: &Config) -> Self {
        let parts = PARTS.iter().filter_map(|&(module, part)| Some((module, config.model_type_of(part)?)));
        Self { whole: config.model_type(), by_module: parts.collect() }
    }

    /// `module` is a layer's whole name, and `layer` the end of that.
    pub fn is_conv1d(&self, module: &str, layer: &str) -> Result<bool> {
        if !LAYERS.contains(&layer) {
            return Ok(false);
        }
        let outermost = module.trim_start_matches("model.").split('.').next().unwrap_or_default();
        let own = self.by_module.iter().find(|(name, _)| *name == outermost).map(|(_, model)| model);
        let model = own.or(self.whole.as_ref()).map_or("", String::as_str);
        let is_conv1d = CONV1D_MODELS.contains(&model);
        ensure!(
            is_conv1d || LINEAR_MODELS.contains(&model),
            Unsupported,
            "a layer named {layer:?} is Conv1D in some models and Linear in others, whose weights are each other's \
             transposes, and {}",
            match model {
                "" => "no config.json gives its model_type".into(),
                _ => format!("it is not known which the model_type {model:?} has"),
            }
        );
        Ok(is_conv1d)
    }
}
