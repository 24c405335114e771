//! `tenport convert`: `recipe` makes lazy tensors of the source's, `outputs` shares them out among files, and
//! `destination` writes those that an earlier run has not.

mod destination;
mod origin;
mod outputs;
mod part;
mod progress;
mod recipe;

use crate::table::counted;
use anyhow::{Result, ensure};
use destination::Destination;
use indicatif::DecimalBytes;
use origin::Origin;
use outputs::{Format, Output};
use part::Part;
use progress::Progress;
use recipe::Recipe;
use serde::Serialize;
use serde_json::json;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

/// Writes a model again: dequantised, and cast or packed. A run that was stopped resumes when it is repeated.
#[derive(clap::Args)]
pub struct Arguments {
    /// A model's folder or index, a safetensors file, a .tensorbin file or a folder of them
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
    /// The most that a safetensors shard holds, unless one tensor is larger
    #[arg(long, value_name = "SIZE", default_value = "5GB", value_parser = |text: &str| parse_size::parse_size(text))]
    shard_size: u64,
    /// Write only share K of N of the files. K counts from 0, as ranks do
    #[arg(long, value_name = "K/N", default_value = "0/1")]
    part: Part,
    /// The files that are written at a time
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// Print the summary as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Written<'a> {
    name: &'a str,
    tensors: usize,
    bytes: u64,
    /// An earlier run wrote it.
    resumed: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { source, destination: path, recipe, part, .. } = arguments;
    let started = Instant::now();
    let model = recipe.apply(source)?;
    let origin = Origin::of(source)?;

    let (destination, outputs) = if let Some(format) = Format::of_file(path) {
        ensure!(arguments.format.is_none_or(|given| given == format), "--format contradicts {}", path.display());
        let outputs = vec![outputs::single_file(&model, format, path)?];
        (Destination::file(path, &origin)?, outputs)
    } else {
        let format = arguments.format.unwrap_or(Format::Safetensors);
        let outputs = match format {
            Format::Safetensors => outputs::model_folder(&model, arguments.shard_size, &origin)?,
            Format::Tensorbin => outputs::tensorbins(&model)?,
        };
        let source = origin.fingerprint()?;
        let job = json!({"options": recipe, "format": format, "shard size": arguments.shard_size, "source": source});
        (Destination::folder(path, &origin, &outputs, &job)?, outputs)
    };

    let outputs = part.share(outputs);
    let done = outputs.iter().map(|output| destination.resume(output)).collect::<Result<Vec<_>>>()?;
    let left: Vec<&Output> = outputs.iter().zip(&done).filter(|(_, done)| !**done).map(|(output, _)| output).collect();
    write_all(&left, &destination, arguments.jobs.get())?;

    let files = outputs.iter().zip(done).map(|(output, resumed)| {
        Ok(Written { name: &output.name, tensors: output.tensor_count(), bytes: destination.size(output)?, resumed })
    });
    report(arguments, &files.collect::<Result<Vec<_>>>()?, started.elapsed().as_secs_f64());
    Ok(ExitCode::SUCCESS)
}

/// Several at a time, so that one file's values are made while another's are with the kernel or the disk.
fn write_all(outputs: &[&Output], destination: &Destination, jobs: usize) -> Result<()> {
    let (progress, next) = (Progress::new(outputs.iter().map(|output| output.size).sum()), AtomicUsize::new(0));
    let work = || {
        while let Some(output) = outputs.get(next.fetch_add(1, Relaxed)) {
            let written = progress.watch(output.size, &destination.workplace(output), || destination.write(output));
            written.inspect_err(|_| next.store(outputs.len(), Relaxed))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(outputs.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
    })
}

fn report(arguments: &Arguments, files: &[Written], seconds: f64) {
    let destination = arguments.destination.display().to_string();
    let tensors: usize = files.iter().map(|file| file.tensors).sum();
    let bytes: u64 = files.iter().map(|file| file.bytes).sum();
    if arguments.json {
        let summary =
            json!({"destination": destination, "files": files, "tensors": tensors, "bytes": bytes, "seconds": seconds});
        return println!("{summary}");
    }
    let resumed = match files.iter().filter(|file| file.resumed).count() {
        0 => String::new(),
        count => format!(" ({count} from an earlier run)"),
    };
    let (tensors, files) = (counted(tensors, "tensor"), counted(files.len(), "file"));
    println!("{destination}: {tensors} in {files}{resumed}, {}, {seconds:.1} s", DecimalBytes(bytes));
}
