//! `tenport inspect`.

use crate::shards::{stored, stored_size};
use crate::source::{Reading, Source};
use crate::statistics::Statistics;
use crate::table::{self, Align::*};
use crate::text::{counted, print_json, printable};
use anyhow::{Context, Result};
use glob::Pattern;
use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::Number;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use tenport::sys::*;
use tenport::{AnyTensor, Desc, MeshTensor};

/// The characters of a metadata value in the table. A GGUF file's include its whole tokenizer.
const SHOWN: usize = 200;

/// Lists tensors: their names, dtypes, shapes, layouts, shards and sizes.
#[derive(clap::Args)]
pub struct Arguments {
    /// A safetensors or GGUF file, a model's folder or index, a .tensorbin file or a folder of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List only the names that match, such as '*.mlp.*'. May be repeated
    #[arg(long = "only", value_name = "PATTERN")]
    patterns: Vec<Pattern>,
    /// List a quantised model's weights, and not their codes and scales
    #[arg(long)]
    dequantize: bool,
    /// Read the values, and add their finite range and the counts of NaNs and infinities
    #[arg(long)]
    stats: bool,
    /// Print one line of JSON for each path
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listing {
    path: String,
    tensors: Vec<Row>,
    bytes: u64,
    metadata: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    dtype: String,
    /// For shards that are not parts of one tensor, the first one's.
    shape: Vec<i64>,
    layout: String,
    mesh: Option<Spread>,
    bytes: u64,
    #[serde(flatten)]
    statistics: Option<Statistics>,
}

#[derive(Serialize)]
struct Spread {
    shape: Vec<i64>,
    placements: Vec<String>,
    present_shards: usize,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    for (index, path) in arguments.paths.iter().enumerate() {
        let listing = Listing::of(path, arguments)?;
        if arguments.json {
            print_json(&listing)?;
            continue;
        }
        if arguments.paths.len() > 1 {
            println!("{}{}:", if index > 0 { "\n" } else { "" }, printable(&listing.path));
        }
        listing.print();
    }
    Ok(ExitCode::SUCCESS)
}

impl Listing {
    fn of(path: &Path, arguments: &Arguments) -> Result<Self> {
        let reading = if arguments.dequantize { Reading::Dequantized(None) } else { Reading::AsStored };
        let mut source = Source::open(path, reading)?;
        source.retain(&arguments.patterns);
        let rows = source.tensors.iter().map(|(name, entry)| {
            Row::of(name, &entry.open()?, arguments.stats)
                .with_context(|| format!("{}: tensor {name:?}", path.display()))
        });
        let tensors = rows.collect::<Result<Vec<_>>>()?;
        let bytes = tensors.iter().map(|row| row.bytes).sum();
        Ok(Self { path: path.display().to_string(), tensors, bytes, metadata: source.metadata })
    }

    fn print(&self) {
        let columns = [
            ("name", Left),
            ("dtype", Left),
            ("shape", Left),
            ("layout", Left),
            ("shards", Left),
            ("size", Right),
            ("min", Right),
            ("max", Right),
            ("NaN", Right),
            ("inf", Right),
        ];
        table::print(&columns, &self.tensors.iter().map(Row::cells).collect::<Vec<_>>());
        println!("{}, {}", counted(self.tensors.len(), "tensor"), DecimalBytes(self.bytes));
        for (key, value) in &self.metadata {
            let (shown, rest) = value.split_at(value.char_indices().nth(SHOWN).map_or(value.len(), |(at, _)| at));
            let more =
                if rest.is_empty() { String::new() } else { format!("... ({})", DecimalBytes(value.len() as u64)) };
            println!("{}", printable(&format!("metadata {key}: {shown}{more}")));
        }
    }
}

impl Row {
    fn of(name: &str, tensor: &AnyTensor, with_statistics: bool) -> Result<Self> {
        let stored = stored(tensor);
        let first = stored[0].describe()?;
        let spread = if let AnyTensor::Mesh(spread) = tensor { Some(spread) } else { None };
        let whole = spread.and_then(|spread| spread.describe().ok()).unwrap_or(first);
        Ok(Self {
            name: name.into(),
            dtype: first.dtype().to_string(),
            shape: whole.shape().into(),
            layout: layout_name(&first)?,
            mesh: spread.map(Spread::of),
            bytes: stored_size(tensor),
            statistics: if with_statistics { Statistics::of(&stored)? } else { None },
        })
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = vec![
            self.name.clone(),
            self.dtype.clone(),
            format!("{:?}", self.shape),
            self.layout.clone(),
            self.mesh.as_ref().map(Spread::summary).unwrap_or_default(),
            DecimalBytes(self.bytes).to_string(),
        ];
        cells.extend(self.statistics.as_ref().map_or_else(Default::default, |seen| {
            [short(&seen.min), short(&seen.max), seen.nan_count.to_string(), seen.inf_count.to_string()]
        }));
        cells
    }
}

impl Spread {
    fn of(tensor: &MeshTensor) -> Self {
        let placements = tensor.placements().into_iter().map(|placement| match placement.kind {
            TENPORT_PLACEMENT_SHARD => format!("shard({})", placement.dim),
            kind if kind > TENPORT_PLACEMENT_ORDERED_SHARD => {
                format!("shard({}, order {})", placement.dim, kind - TENPORT_PLACEMENT_ORDERED_SHARD)
            }
            TENPORT_PLACEMENT_REPLICATE => "replicate".into(),
            _ => "per_device".into(),
        });
        let (shape, present_shards) = (tensor.mesh().shape().into(), tensor.shards().flatten().count());
        Self { shape, placements: placements.collect(), present_shards }
    }

    fn summary(&self) -> String {
        let devices: i64 = self.shape.iter().product();
        format!("{} of {devices} on {:?}: {}", self.present_shards, self.shape, self.placements.join(", "))
    }
}

fn layout_name(desc: &Desc) -> Result<String> {
    Ok(match desc.layout {
        TENPORT_LAYOUT_ROW_MAJOR => "row_major".into(),
        TENPORT_LAYOUT_STRIDED => "strided".into(),
        TENPORT_LAYOUT_TILE => format!("tile {}x{}", desc.tile_height, desc.tile_width),
        _ => desc.print_layout(None)?,
    })
}

/// Integers in full, and floats to four digits.
fn short(number: &Option<Number>) -> String {
    match number {
        Some(float) if float.is_f64() => {
            let rounded = format!("{:.3e}", float.as_f64().unwrap_or_default());
            rounded.parse().ok().filter(|value: &f64| value.is_finite()).map_or(rounded, |value| format!("{value:?}"))
        }
        Some(integer) => integer.to_string(),
        None => "-".into(),
    }
}
