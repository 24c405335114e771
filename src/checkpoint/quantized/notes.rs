//! What lies beside a model's tensors, where no `quantization_config` names a method.

use crate::checkpoint::{config, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Notes<'a> {
    /// transformers' and Mistral's or Meta's own, as far as they exist.
    configs: Vec<PathBuf>,
    folder: PathBuf,
    metadata: &'a BTreeMap<String, String>,
}

impl<'a> Notes<'a> {
    pub fn beside(path: &Path, metadata: &'a BTreeMap<String, String>) -> Self {
        let config = config::path_beside(path);
        let (folder, mut configs) = (config.with_file_name("."), vec![config.with_file_name("params.json"), config]);
        configs.retain(|file| file.exists());
        Self { configs, folder, metadata }
    }

    pub fn describe_a_model(&self) -> bool {
        !self.configs.is_empty()
    }

    /// The metadata key, section of a config or JSON file that is about quantisation.
    pub fn on_quantization(&self) -> Option<String> {
        let is_about = |name: &str| name.to_lowercase().contains("quant");
        let in_metadata = self.metadata.keys().find(|key| is_about(key)).map(|key| format!("the metadata {key:?}"));
        let in_config = |file: &PathBuf| {
            let text = json::read(file).ok()?;
            let mut sections =
                json::members(&text).ok()?.into_iter().filter(|(_, value)| value.starts_with('{') && *value != "{}");
            sections.find(|(key, _)| is_about(key)).map(|(key, _)| format!("{key:?} in {}", file.display()))
        };
        in_metadata.or_else(|| self.configs.iter().find_map(in_config)).or_else(|| {
            let names =
                fs::read_dir(&self.folder).ok()?.flatten().filter_map(|file| file.file_name().into_string().ok());
            names.filter(|name| name.ends_with(".json") && is_about(name)).min()
        })
    }
}
