//! `tenport diff` of two checkpoints, whose tensors pair by name.

use crate::shards::stored;
use crate::source::{Entry, Reading, Source, has_extension, is_hidden};
use crate::table::{self, Align::*};
use crate::text::{counted, print_json};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use tenport::sys::TENPORT_MISMATCH;
use tenport::{AnyTensor, CloseOptions, ConvertOptions, DType, Scalar, Tensor};

type Tensors = BTreeMap<String, Entry>;

#[derive(Serialize)]
struct Report<'a> {
    passed: bool,
    tensors: Vec<Row<'a>>,
    /// Of two GGUF files, the keys that set up the architecture.
    settings: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    /// The norm of the difference over the golden tensor's.
    error: Option<f64>,
    fault: Option<String>,
}

/// Whether these are checkpoints, and not dumps. What holds neither is left to fail on opening.
pub fn applies(golden: &Path, actual: &Path) -> Result<bool> {
    let kinds = [golden, actual].map(is_checkpoint);
    ensure!(
        !(kinds.contains(&Some(true)) && kinds.contains(&Some(false))),
        "one of {} and {} is a dump, and the other is not; give two dumps or two checkpoints",
        golden.display(),
        actual.display()
    );
    Ok(kinds.contains(&Some(true)))
}

fn is_checkpoint(path: &Path) -> Option<bool> {
    let Ok(entries) = fs::read_dir(path) else { return path.exists().then(|| !has_extension(path, "jsonl")) };
    let is_dumped = |file: &Path| match file.file_name().and_then(|name| name.to_str()?.split_once('-')) {
        Some(("run", _)) => has_extension(file, "jsonl") || has_extension(file, "incomplete"),
        Some((number, _)) => number.len() >= 6 && number.parse::<u32>().is_ok() && has_extension(file, "safetensors"),
        None => false,
    };
    let files = entries.flatten().map(|entry| entry.path()).filter(|file| !is_hidden(file));
    let holds_tensors = |file: &Path| has_extension(file, "safetensors") || has_extension(file, "tensorbin");
    files.filter_map(|file| if is_dumped(&file) { Some(false) } else { holds_tensors(&file).then_some(true) }).min()
}

pub fn run(golden: &Path, actual: &Path, tolerance: f64, json: bool) -> Result<ExitCode> {
    ensure!(
        tolerance >= 0.0 && tolerance.is_finite(),
        "the tolerance is {tolerance}; it must be finite, and 0 or more"
    );
    let [golden, actual] = open(golden, actual)?;
    let settings = settings(&golden.metadata, &actual.metadata);
    let (golden, actual) = (&golden.tensors, &actual.tensors);
    let names: BTreeSet<_> = golden.keys().chain(actual.keys()).collect();
    ensure!(!names.is_empty(), "neither checkpoint holds a tensor");
    let rows = names.into_iter().map(|name| {
        let (error, fault) = match (golden.get(name), actual.get(name)) {
            (Some(golden), Some(actual)) => {
                judge(golden, actual, tolerance).with_context(|| format!("tensor {name:?}"))?
            }
            (Some(_), None) => (None, Some("only the golden checkpoint has it".into())),
            (None, _) => (None, Some("only the actual checkpoint has it".into())),
        };
        Ok(Row { name, error, fault })
    });
    let tensors = rows.collect::<Result<Vec<_>>>()?;
    let report = Report { passed: tensors.iter().chain(&settings).all(|row| row.fault.is_none()), tensors, settings };
    if json {
        print_json(&report)?;
    } else {
        report.print();
    }
    Ok(u8::from(!report.passed).into())
}

/// Dequantised, but a tensor keeps ggml's blocks where the other side has another dtype, since they set the limit.
fn open(golden: &Path, actual: &Path) -> Result<[Source; 2]> {
    let open = |path| Source::open(path, Reading::Dequantized(None));
    let mut sides = [open(golden)?, open(actual)?];
    let (mut golden, mut actual) = (blocks(golden, &sides[0].tensors)?, blocks(actual, &sides[1].tensors)?);
    golden.retain(|name, own| actual.get(name).map(dtype_of) != Some(dtype_of(own)) || actual.remove(name).is_none());
    sides[0].tensors.extend(golden);
    sides[1].tensors.extend(actual);
    Ok(sides)
}

/// The architecture and its own keys, such as the rotary base, change a model's results as its weights do.
fn settings<'a>(golden: &'a BTreeMap<String, String>, actual: &'a BTreeMap<String, String>) -> Vec<Row<'a>> {
    const ARCHITECTURE: &str = "general.architecture";
    let Some(architecture) = golden.get(ARCHITECTURE).filter(|_| actual.contains_key(ARCHITECTURE)) else {
        return Vec::new();
    };
    let prefix = format!("{}.", architecture.trim_matches('"'));
    let counts = |key: &&String| *key == ARCHITECTURE || key.starts_with(&prefix);
    let keys: BTreeSet<_> = golden.keys().chain(actual.keys()).filter(counts).collect();
    let rows = keys.into_iter().map(|name| {
        let fault = match (golden.get(name), actual.get(name)) {
            (Some(due), Some(found)) => (due != found).then(|| format!("it is {found}, and not {due}")),
            (Some(_), None) => Some("only the golden checkpoint has it".into()),
            (None, _) => Some("only the actual checkpoint has it".into()),
        };
        Row { name, error: None, fault }
    });
    rows.collect()
}

/// The stored form of those `dequantized` tensors that are in ggml's blocks.
fn blocks(path: &Path, dequantized: &Tensors) -> Result<Tensors> {
    let is_lazy = |entry: &Entry| matches!(entry, Entry::Open(tensor) if stored(tensor)[0].is_lazy());
    if !dequantized.values().any(is_lazy) {
        return Ok(Tensors::new());
    }
    let mut tensors = Source::open(path, Reading::AsStored)?.tensors;
    tensors.retain(|_, entry| dtype_of(entry).is_some_and(DType::is_ggml));
    Ok(tensors)
}

fn dtype_of(entry: &Entry) -> Option<DType> {
    if let Entry::Open(tensor) = entry { Some(stored(tensor)[0].dtype()) } else { None }
}

/// The largest error of the tensor's parts, and the first fault.
fn judge(golden: &Entry, actual: &Entry, tolerance: f64) -> Result<(Option<f64>, Option<String>)> {
    let (golden, actual) = (parts(golden)?, parts(actual)?);
    let (golden_shapes, actual_shapes) = (shapes(&golden), shapes(&actual));
    if golden_shapes != actual_shapes {
        return Ok((None, Some(format!("its shape is {actual_shapes}, and not {golden_shapes}"))));
    }
    let (mut largest, mut first_fault) = (0.0, None);
    for (golden, actual) in golden.iter().zip(&actual) {
        let found = actual.compare(golden, &Default::default())?;
        let (error, dtypes) = (found.rel_l2_error, [golden.dtype(), actual.dtype()]);
        largest = error.max(largest);
        if found.mismatch_count == 0 || (error <= tolerance && dtypes.iter().any(|dtype| dtype.is_float())) {
            continue;
        }
        let fault = match actual.assert_close(golden, &CloseOptions { equal_nan: 1, ..Default::default() }) {
            // For these, that was the test of the norm.
            Ok(()) if dtypes.iter().any(|dtype| dtype.is_ggml()) => wrong_block(golden, actual)?,
            // The norm would miss a few wrong values, and the test of each value a tensor that is tiny throughout.
            Ok(()) => {
                let limit = rounding(dtypes[0])? + rounding(dtypes[1])?;
                if error > limit {
                    Some(format!("its dtypes explain an error of {}", percent(limit)))
                } else {
                    wrong_block(golden, actual)?
                }
            }
            Err(fault) if fault.status == TENPORT_MISMATCH => Some(fault.message),
            Err(failure) => return Err(failure.into()),
        };
        first_fault = first_fault.or(fault);
    }
    Ok((Some(largest), first_fault))
}

/// The first block of a dtype with shared scales that is off by more than one step, which its largest values set.
/// Rounding leaves less than a third of that. Failing that, a wrong scale of the whole.
fn wrong_block(golden: &Tensor, actual: &Tensor) -> Result<Option<String>> {
    /// Longer blocks give each part of this many elements a scale of its own.
    const SCALED: usize = 32;
    let (mut extent, mut unit) = (1, 0.0);
    for side in [golden, actual] {
        let dtype = side.dtype();
        extent = extent.max(usize::from(side.describe()?.encoded_block_elements));
        unit += if dtype.is_ggml() { 2f64.powi(1 - i32::from(dtype.0.bits)) } else { rounding(dtype)? };
    }
    let (&[height, ..], &[.., width], 2..) = (golden.shape(), golden.shape(), extent) else { return Ok(None) };
    // ggml's scales are float16, so the least of them underflow.
    let least =
        if golden.dtype().is_ggml() || actual.dtype().is_ggml() { extent as f64 / f64::from(1 << 21) } else { 0.0 };
    // Tiles cannot be sliced.
    let in_rows = |side: &Tensor| {
        if side.dtype().is_ggml() || side.strides().is_some() { Ok(side.clone()) } else { side.cast(f32::DTYPE) }
    };
    let (golden, actual) = (in_rows(golden)?, in_rows(actual)?);
    // Whole blocks, and about a million elements at a time.
    let band = ((1 << 20) * height / golden.element_count().max(1) / 256 + 1) * 256;
    let (mut due, mut found, mut row) = (Vec::<f32>::new(), Vec::<f32>::new(), 0);
    let mut fit = Fit::default();
    for start in (0..height).step_by(band as usize) {
        golden.slice(0, start, band.min(height - start), 1)?.read(&mut due)?;
        actual.slice(0, start, band.min(height - start), 1)?.read(&mut found)?;
        for (due, found) in due.chunks(width as usize).zip(found.chunks(width as usize)) {
            for (block, (due, found)) in due.chunks(extent).zip(found.chunks(extent)).enumerate() {
                let largest = |part: &[f32]| f64::from(part.iter().fold(0f32, |top, value| top.max(value.abs())));
                let steps: f64 =
                    due.chunks(SCALED).map(|part| (unit * largest(part) + least).powi(2) * part.len() as f64).sum();
                let errors: f64 = due.iter().zip(found).map(|(due, found)| f64::from(found - due).powi(2)).sum();
                fit.add(due, found, steps);
                if errors > steps {
                    let place = if golden.rank() == 1 { start as usize } else { 0 } + block * extent;
                    let row = if golden.rank() == 1 { 0 } else { row };
                    let off = (errors / steps).sqrt();
                    return Ok(Some(format!(
                        "the block at column {place} of row {row} is {off:.1} steps of its dtype off"
                    )));
                }
            }
            row += 1;
        }
    }
    Ok(fit.wrong_scale(golden.dtype().is_ggml()).filter(|_| golden.dtype().is_ggml() || actual.dtype().is_ggml()))
}

/// The sums that give the least-squares gain of the actual values over the golden ones.
#[derive(Default)]
struct Fit {
    golden: f64,
    actual: f64,
    product: f64,
    steps: f64,
}

impl Fit {
    fn add(&mut self, due: &[f32], found: &[f32], steps: f64) {
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        self.golden += dot(due, due);
        self.actual += dot(found, found);
        self.product += dot(due, found);
        self.steps += steps;
    }

    /// Noise averages out of the gain, but quantisers shrink a tensor, by up to their noise where they clip much of it.
    fn wrong_scale(&self, is_golden_shrunk: bool) -> Option<String> {
        let gain = self.product / self.golden;
        let noise = (self.actual / self.golden - gain * gain).max(self.steps / 12.0 / self.golden).sqrt();
        let allowed = if gain < 1.0 || is_golden_shrunk { 1.1 * noise + noise * noise } else { 0.4 * noise };
        let off = (gain - 1.0).abs();
        (off > allowed)
            .then(|| format!("its scale is {} off, where its dtypes explain {}", percent(off), percent(allowed)))
    }
}

/// The whole tensor, or shards that form none.
fn parts(entry: &Entry) -> Result<Vec<Tensor>> {
    Ok(match entry.open()? {
        AnyTensor::Single(tensor) => vec![tensor],
        AnyTensor::Mesh(spread) if spread.describe().is_ok() => {
            // Block floats stay so.
            vec![spread.gather(&ConvertOptions { dtype: spread.dtype().0, ..Default::default() })?]
        }
        AnyTensor::Mesh(spread) => spread.shards().flatten().collect(),
    })
}

fn shapes(parts: &[Tensor]) -> String {
    Vec::from_iter(parts.iter().map(|part| format!("{:?}", part.shape()))).join(" and ")
}

/// The relative error of storing a tensor in a dtype, found from the steps above 1 that the dtype keeps.
fn rounding(dtype: DType) -> Result<f64> {
    if !dtype.is_float() {
        return Ok(0.0);
    }
    let mut steps: Vec<_> = (1..f64::MANTISSA_DIGITS as i32).map(|bit| 1.0 + 0.5f64.powi(bit)).collect();
    Tensor::from_slice(&[steps.len() as i64], &steps)?.cast(dtype)?.read(&mut steps)?;
    let kept = steps.iter().filter(|&&step| step > 1.0).count() as i32;
    // A block's values are rounded at the size of the largest.
    Ok(0.5f64.powi(kept + i32::from(!dtype.is_block_float())))
}

fn percent(share: f64) -> String {
    let rounded = format!("{:.2e}", share * 100.0);
    format!("{}%", rounded.parse::<f64>().unwrap_or(f64::NAN))
}

impl Report<'_> {
    fn print(&self) {
        let cells =
            |row: &Row| Some(vec![row.name.into(), row.error.map(percent).unwrap_or_default(), row.fault.clone()?]);
        let faults: Vec<_> = self.tensors.iter().chain(&self.settings).filter_map(cells).collect();
        table::print(&[("name", Left), ("error", Right), ("fault", Left)], &faults);
        let kinds = [(&self.tensors, "tensor"), (&self.settings, "setting")];
        let parts = kinds.into_iter().filter(|(rows, _)| !rows.is_empty()).map(|(rows, noun)| {
            let (all, wrong) = (counted(rows.len(), noun), rows.iter().filter(|row| row.fault.is_some()).count());
            if self.passed { all } else { format!("{wrong} of {all}") }
        });
        let all = Vec::from_iter(parts).join(" and ");
        if self.passed {
            let largest = self.tensors.iter().filter_map(|row| row.error).fold(0.0, f64::max);
            println!("The checkpoints agree in {all}. The largest error is {}.", percent(largest));
        } else {
            println!("The checkpoints differ in {all}.");
        }
    }
}
