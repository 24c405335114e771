//! `tenport convert`: `origin` finds the source's models, `recipe` makes lazy tensors of theirs, `plan` shares those
//! out among files, and `destination` writes the files that an earlier run has not.

mod config;
mod destination;
mod losses;
mod model;
mod origin;
mod outputs;
#[cfg(target_os = "linux")]
mod page_cache;
mod part;
mod plan;
mod progress;
mod recipe;
mod record;
mod workers;

/// Only Linux can be told which pages to drop.
#[cfg(not(target_os = "linux"))]
mod page_cache {
    use std::path::Path;

    pub fn spared<T>(_folder: &Path, write: impl FnOnce() -> T) -> T {
        write()
    }

    pub fn evict(_path: &Path, _kept: u64) {}
}

use crate::text::{counted, print_json, printable};
use anyhow::{Context, Result, ensure};
use destination::Destination;
use indicatif::DecimalBytes;
use origin::Origin;
use outputs::{Format, Output};
use part::Part;
use recipe::Recipe;
use record::Job;
use serde::Serialize;
use serde_json::json;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

/// Writes a model again: dequantised, and cast or packed. A run that was stopped resumes when it is repeated.
#[derive(clap::Args)]
pub struct Arguments {
    /// A model's folder or index, a safetensors or GGUF file, a .tensorbin file or a folder of them
    #[arg(value_name = "SRC")]
    source: PathBuf,
    /// A folder, or one .safetensors or .tensorbin file
    #[arg(value_name = "DST")]
    destination: PathBuf,
    #[command(flatten)]
    recipe: Recipe,
    /// The kind of files in the folder [default: safetensors]
    #[arg(long)]
    format: Option<Format>,
    /// Cut safetensors into shards of at most this size [default: the source's own files]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    shard_size: Option<u64>,
    /// Write only share K of N of the files. K counts from 0, as ranks do
    #[arg(long, value_name = "K/N", default_value = "0/1")]
    part: Part,
    /// The files that are written at a time. Beyond 4, at most two for each core and 16 in all are used
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Print the summary as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Written {
    name: String,
    tensors: usize,
    bytes: u64,
    /// An earlier run wrote it.
    resumed: bool,
    /// It is over the shard size, since its library reads no index.
    #[serde(skip)]
    is_left_whole: bool,
    #[serde(skip)]
    kept_float32: Vec<String>,
}

impl Written {
    fn of(folder: &Path, output: &Output, resumed: bool, shard_size: Option<u64>) -> Result<Self> {
        let path = folder.join(&output.name);
        let bytes = fs::metadata(&path).with_context(|| path.display().to_string())?.len();
        let (name, tensors) = (output.name.to_string_lossy().into(), output.tensor_count());
        let is_left_whole = tensors > 1 && shard_size.is_some_and(|most| output.size > most);
        let kept_float32 = output.items.iter().filter(|item| item.is_kept).map(|item| item.name.clone()).collect();
        Ok(Self { name, tensors, bytes, resumed, is_left_whole, kept_float32 })
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let started = Instant::now();
    let (files, origin) = match Format::of_destination(&arguments.destination)? {
        Some(format) => arguments.convert_to_file(format)?,
        None => arguments.convert_to_folder()?,
    };
    arguments.report(&files, &origin, started.elapsed().as_secs_f64())?;
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn convert_to_file(&self, format: Format) -> Result<(Vec<Written>, Origin)> {
        let path = path::absolute(&self.destination)?;
        let (folder, shown) = (path.parent().unwrap_or(&path), self.destination.display());
        ensure!(self.format.is_none_or(|given| given == format), "--format contradicts {shown}");
        let mut origin = Origin::of(&self.source, folder)?;
        ensure!(!origin.opens(&path), "{shown} is the source; give another destination");
        origin.leave_out_other_models();
        let selection = self.recipe.select([&*self.source])?.remove(0);
        let share = self.part.share(vec![plan::single_file(selection, format, &path)?]);
        let outputs = Vec::from_iter(&share);
        self.check_values(&outputs)?;
        fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        self.write(folder, &outputs, |output| output.write(&path))?;
        Ok((outputs.iter().map(|output| Written::of(folder, output, false, None)).collect::<Result<_>>()?, origin))
    }

    fn convert_to_folder(&self) -> Result<(Vec<Written>, Origin)> {
        let Self { source, destination: folder, recipe, shard_size, .. } = self;
        let format = self.format.unwrap_or(Format::Safetensors);
        let mut origin = Origin::of(source, folder)?;
        if format == Format::Tensorbin {
            origin.leave_out_variants();
        }
        if format == Format::Tensorbin || !recipe.keeps_model() {
            origin.leave_out_undecoded();
        }
        // Before the files are opened, so that no change can fall between the two.
        let stamp = origin.stamp();
        let outputs = plan::folder(&origin, recipe, format, *shard_size)?;
        let weights = outputs.iter().filter(|output| output.tensor_count() > 0);
        let job = Job {
            version: env!("CARGO_PKG_VERSION").into(),
            options: json!({"recipe": recipe, "format": format, "shard size": shard_size}),
            path: origin.path.to_string_lossy().into(),
            stamp: stamp.clone(),
            files: record::digest(weights.map(|output| output.name.to_string_lossy().into())),
        };
        let mut destination = Destination::new(folder, &origin, &outputs, job, self.part)?;

        let outputs = self.part.share(outputs);
        self.check_values(&Vec::from_iter(outputs.iter().filter(|output| !destination.has(output))))?;
        destination.claim()?;
        let resumed = Vec::from_iter(outputs.iter().map(|output| destination.has(output)));
        let left = outputs.iter().zip(&resumed).filter(|(_, resumed)| !**resumed).map(|(output, _)| output);
        let (weights, others): (Vec<_>, Vec<_>) = left.partition(|output| output.tensor_count() > 0);
        self.write(folder, &weights, |output| destination.write(output))?;
        ensure!(origin.stamp() == stamp, "{} changed while it was converted; convert it again", source.display());
        // Last, so that no library takes an unfinished folder for a model.
        others.iter().try_for_each(|output| destination.write(output))?;

        let files =
            outputs.iter().zip(resumed).map(|(output, resumed)| Written::of(folder, output, resumed, *shard_size));
        Ok((files.collect::<Result<_>>()?, origin))
    }

    /// Before anything is written, so that a refusal leaves nothing behind.
    fn check_values(&self, outputs: &[&Output]) -> Result<()> {
        let items = Vec::from_iter(outputs.iter().flat_map(|output| &output.items));
        let bar = progress::bar("checking", items.iter().map(|item| item.size).sum());
        workers::for_each(&items, self.jobs, |item| progress::track(&bar, item.size, || item.check_values()))
    }

    fn write(&self, folder: &Path, outputs: &[&Output], write: impl Fn(&Output) -> Result<()> + Sync) -> Result<()> {
        let bar = progress::bar("writing", outputs.iter().map(|output| output.size).sum());
        page_cache::spared(folder, || {
            workers::for_each(outputs, self.jobs, |output| {
                progress::track(&bar, output.size, || write(output))?;
                page_cache::evict(&folder.join(&output.name), 0);
                Ok(())
            })
        })
    }

    fn report(&self, files: &[Written], origin: &Origin, seconds: f64) -> Result<()> {
        let left_out = Vec::from_iter(origin.left_out.iter().map(|name| name.to_string_lossy()));
        let destination = self.destination.display().to_string();
        let tensors: usize = files.iter().map(|file| file.tensors).sum();
        let bytes: u64 = files.iter().map(|file| file.bytes).sum();
        if self.json {
            return print_json(&json!({
                "destination": destination, "files": files, "left_out": left_out,
                "tensors": tensors, "bytes": bytes, "seconds": seconds, "gguf_names": origin.is_gguf,
            }));
        }
        let resumed = match files.iter().filter(|file| file.resumed).count() {
            0 => String::new(),
            count => format!(" ({count} from an earlier run)"),
        };
        let others = files.iter().filter(|file| file.tensors == 0).map(|file| &*file.name);
        let copied = Vec::from_iter(others.filter(|name| model::may_hold_weights(name.as_ref())));
        let whole = Vec::from_iter(files.iter().filter(|file| file.is_left_whole).map(|file| &*file.name));
        let kept = Vec::from_iter(files.iter().flat_map(|file| &file.kept_float32));
        let (tensors, files) = (counted(tensors, "tensor"), counted(files.len(), "file"));
        println!("{}: {tensors} in {files}{resumed}, {}, {seconds:.1} s", printable(&destination), DecimalBytes(bytes));
        let undecoded = Vec::from_iter(origin.undecoded.iter().map(|folder| folder.to_string_lossy()));
        let kept = kept.first().map(|first| format!("{}, such as {first}", counted(kept.len(), "tensor")));
        for (fate, names) in [
            ("other weights, left out", left_out.join(", ")),
            ("other weights, copied as they are", copied.join(", ")),
            ("folders that cannot be dequantised", undecoded.join(", ")),
            ("not cut, since only transformers and diffusers read an index", whole.join(", ")),
            ("kept in float32, unless you give --match '*'", kept.unwrap_or_default()),
        ] {
            if !names.is_empty() {
                println!("{fate}: {}", printable(&names));
            }
        }
        if origin.is_gguf {
            println!("The tensors keep GGUF's names and order of rows, so transformers cannot load the result.");
        }
        Ok(())
    }
}
