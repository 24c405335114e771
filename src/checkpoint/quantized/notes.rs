//! What lies beside a model's tensors, besides the `quantization_config` of its config.json.

use crate::checkpoint::file::Contents;
use crate::checkpoint::{config, folder, json};
use crate::error::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The config of Mistral's and Meta's own code.
pub const PARAMS: &str = "params.json";

pub struct Notes<'a> {
    /// transformers' and Mistral's or Meta's own, as far as they exist.
    configs: Vec<PathBuf>,
    folder: PathBuf,
    metadata: &'a BTreeMap<String, String>,
}

impl<'a> Notes<'a> {
    pub fn beside(path: &Path, metadata: &'a BTreeMap<String, String>) -> Self {
        let config = config::path_beside(path);
        let (folder, mut configs) = (config.with_file_name("."), vec![config.with_file_name(PARAMS), config]);
        configs.retain(|file| file.exists());
        Self { configs, folder, metadata }
    }

    pub fn describe_a_model(&self) -> bool {
        !self.configs.is_empty()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.components().chain(Path::new(file).components()).collect()
    }

    /// A JSON file's text, if it exists.
    pub fn read(&self, file: &str) -> Result<Option<String>> {
        let path = self.path(file);
        path.symlink_metadata().is_ok().then(|| json::read(&path)).transpose()
    }

    /// The folder's safetensors files that can be opened, by name.
    pub fn files(&self) -> impl Iterator<Item = (String, Contents)> {
        self.names_ending(".safetensors").filter_map(|name| {
            let contents = Contents::open(&self.folder.join(&name), true).ok()?;
            Some((name, contents))
        })
    }

    fn names_ending(&self, end: &'static str) -> impl Iterator<Item = String> {
        folder::visible_names(&self.folder).unwrap_or_default().into_iter().filter(move |name| name.ends_with(end))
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
        in_metadata
            .or_else(|| self.configs.iter().find_map(in_config))
            .or_else(|| self.names_ending(".json").find(|name| is_about(name)))
    }
}
