//! The source's files: to keep them safe, to copy those that go with a model, and to tell one source from another.

use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};
use twox_hash::XxHash3_128;

const MODEL: [&str; 3] = [".index.json", ".safetensors", ".tensorbin"];
/// Tokenizers, templates, generation settings, a model's own code and its terms.
const COMPANIONS: [&str; 9] = [".jinja", ".json", ".md", ".model", ".py", ".tiktoken", ".txt", "LICENSE", "NOTICE"];

const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 4096;

pub struct Origin {
    folder: Metadata,
    files: BTreeMap<String, (PathBuf, Metadata)>,
}

impl Origin {
    pub fn of(source: &Path) -> Result<Self> {
        let source = path::absolute(source)?;
        let folder = if source.is_dir() { &source } else { source.parent().unwrap_or(&source) };
        let is_model = source.is_dir() || source.extension().is_some_and(|extension| extension == "json");
        let has_config = folder.join("config.json").exists();
        let listed = || -> io::Result<_> {
            let mut files = BTreeMap::new();
            for entry in fs::read_dir(folder)? {
                let (path, name) =
                    entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
                let belongs = (is_model && ends_in(&name, &MODEL)) || (has_config && ends_in(&name, &COMPANIONS));
                if (path == source || (belongs && !name.starts_with('.')))
                    && let Some(file) = fs::metadata(&path).ok().filter(Metadata::is_file)
                {
                    files.insert(name, (path, file));
                }
            }
            Ok(Self { folder: fs::metadata(folder)?, files })
        };
        listed().with_context(|| folder.display().to_string())
    }

    /// Whether this is the source's folder or one of its files, by whatever link.
    pub fn includes(&self, path: &Path) -> bool {
        let mut own = self.files.values().map(|(_, file)| file).chain([&self.folder]);
        fs::metadata(path).is_ok_and(|other| own.any(|own| (own.dev(), own.ino()) == (other.dev(), other.ino())))
    }

    /// When the tensors last changed, by the time that no copy can set back. Unknown if they are in other folders.
    pub fn changed(&self) -> Option<SystemTime> {
        self.weights().next()?;
        let files = self.files.iter().filter(|(name, _)| !is_companion(name)).map(|(_, (_, file))| file);
        let latest = files.map(|file| Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)).max()?;
        SystemTime::UNIX_EPOCH.checked_add(latest)
    }

    pub fn companions(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.files.iter().filter(|(name, _)| is_companion(name)).map(|(name, (path, _))| (&**name, &**path))
    }

    /// The same for every copy of a model, wherever it is. It is saved, so it must not change with the compiler.
    pub fn fingerprint(&self) -> io::Result<u64> {
        let mut hasher = XxHash3_128::new();
        for (path, file) in self.weights() {
            let (opened, mut sample) = (File::open(path)?, vec![0; file.len().min(SAMPLE_BYTES) as usize]);
            hasher.write(&file.len().to_le_bytes());
            for index in 0..=SAMPLES {
                opened.read_exact_at(&mut sample, (file.len() - SAMPLE_BYTES.min(file.len())) / SAMPLES * index)?;
                hasher.write(&sample);
            }
        }
        Ok(hasher.finish_128() as u64)
    }

    fn weights(&self) -> impl Iterator<Item = &(PathBuf, Metadata)> {
        self.files.iter().filter(|(name, _)| !ends_in(name, &COMPANIONS)).map(|(_, file)| file)
    }
}

/// Not the config and indexes, which describe the source's own tensors.
fn is_companion(name: &str) -> bool {
    ends_in(name, &COMPANIONS) && name != "config.json" && !name.ends_with(".index.json")
}

fn ends_in(name: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| name.ends_with(end))
}
