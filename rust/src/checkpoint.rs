use crate::call::{c_path, c_string};
use crate::{AnyTensor, MeshTensor, Result, Tensor};
use std::collections::BTreeMap;
use std::path::Path;
use tenport_sys::*;

pub type CheckpointOptions = tenport_checkpoint_options_t;

plain_structs!(CheckpointOptions);
output!(|entry: tenport_checkpoint_entry_t| -> (String, AnyTensor) {
    (String::from_c(entry.name), AnyTensor::either(Tensor::share(entry.tensor), MeshTensor::share(entry.mesh_tensor)))
});
output!(|pair: tenport_checkpoint_metadata_t| -> (String, String) {
    (String::from_c(pair.key), String::from_c(pair.value))
});

handle! {
    /// An open safetensors file, or all those of a model.
    Checkpoint, tenport_checkpoint_t, tenport_checkpoint_retain, tenport_checkpoint_release
}

impl Checkpoint {
    pub fn open(path: impl AsRef<Path>, options: &CheckpointOptions) -> Result<Self> {
        make!(tenport_checkpoint_open_with(&c_path(path)?, options))
    }

    methods! {
        /// The text of the model's config.json.
        pub fn config() -> Option<String> = get tenport_checkpoint_config();
    }

    pub fn tensors(&self) -> BTreeMap<String, AnyTensor> {
        let count: usize = get!(tenport_checkpoint_entry_count(self));
        (0..count).map(|index| get!(tenport_checkpoint_entry(self, index))).collect()
    }

    pub fn metadata(&self) -> BTreeMap<String, String> {
        let count: usize = get!(tenport_checkpoint_metadata_count(self));
        (0..count).map(|index| get!(tenport_checkpoint_metadata(self, index))).collect()
    }

    /// Replaces `path` atomically.
    pub fn save(
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, AnyTensor)],
        metadata: &BTreeMap<String, String>,
    ) -> Result<()> {
        let mut texts = Vec::new();
        let mut keep = |text: &str| -> Result<_> {
            texts.push(c_string(text)?);
            Ok(texts[texts.len() - 1].as_ptr())
        };
        let (mut entries, mut pairs) = (Vec::new(), Vec::new());
        for (name, tensor) in tensors {
            let (tensor, mesh_tensor) = tensor.handles();
            entries.push(tenport_checkpoint_entry_t { name: keep(name.as_ref())?, tensor, mesh_tensor });
        }
        for (key, value) in metadata {
            pairs.push(tenport_checkpoint_metadata_t { key: keep(key)?, value: keep(value)? });
        }
        call!(tenport_checkpoint_save(&c_path(path)?, &entries[..], entries.len(), &pairs[..], pairs.len()))
    }
}
