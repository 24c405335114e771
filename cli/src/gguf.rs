//! What the command must know of a GGUF file before the library opens it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// By its first bytes, as the library tells. Ollama's files have no extension.
pub fn is_gguf(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"GGUF"
}

/// The model's name, and those of its files in `folder`: all the parts, if `name` is that of one.
pub fn model_of(folder: &Path, name: &Path) -> (String, Vec<PathBuf>) {
    let text = name.to_string_lossy();
    let Some(own @ (stem, _)) = stem_and_count(&text) else {
        return (text.strip_suffix(".gguf").unwrap_or(&text).into(), vec![name.into()]);
    };
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
    (stem.into(), names.filter(|other| other.to_str().and_then(stem_and_count) == Some(own)).collect())
}

/// "model" and "00003" for "model-00001-of-00003.gguf".
fn stem_and_count(name: &str) -> Option<(&str, &str)> {
    let (start, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, number) = start.rsplit_once('-')?;
    number.parse::<u32>().is_ok().then_some((stem, count))
}
