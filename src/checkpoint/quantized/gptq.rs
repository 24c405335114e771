//! GPTQ and AWQ, which store a layer as `qweight`, `qzeros` and `scales`, with a row for each input or group of inputs.

use super::conv1d::ModelTypes;
use super::settings::Settings;
use super::stored::{Stored, numbers};
use super::weight::Weight;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::lazy::{Grouping, Groups, Packing};
use crate::tensor::TensorRef;

/// GPTQModel's first that lowers zero points without losing those that are 0.
const KEEPS_ZEROS_SINCE: [u32; 2] = [0, 9];

pub struct Gptq {
    /// The model's, and those that GPTQModel's `dynamic` gives to some layers.
    schemes: Vec<Scheme>,
    /// The first format of GPTQ stores each zero point less one.
    lowered: bool,
    keeps_zeros: bool,
    model_types: ModelTypes,
}

#[derive(Clone, Copy, PartialEq)]
struct Scheme {
    packing: Packing,
    group_size: usize,
    symmetric: Option<bool>,
    reordered: Option<bool>,
}

/// One layer's tensors.
struct Parts {
    codes: TensorRef,
    zero_points: TensorRef,
    scales: TensorRef,
    group_index: Option<TensorRef>,
}

impl Gptq {
    pub fn new(is_awq: bool, settings: &Settings, model_types: ModelTypes) -> Result<Self> {
        let format = match settings.text(&["checkpoint_format", "format", "version"][..2 + usize::from(is_awq)])? {
            _ if settings.flag("is_marlin_format")? == Some(true) => "marlin".into(),
            _ if settings.text(&["backend"])?.is_some_and(|backend| backend == "llm-awq") => "llm-awq".into(),
            format => format.unwrap_or(if is_awq { "gemm" } else { "gptq" }.into()),
        };
        let (method, formats) = if is_awq { ("AWQ", &["gemm"][..]) } else { ("GPTQ", &["gptq", "gptq_v2"][..]) };
        let is_known = formats.contains(&format.as_str());
        ensure!(is_known, Unsupported, "{method}'s format {format:?} is not supported; these are: {formats:?}");
        for addition in ["rotation", "adapter"] {
            let is_absent = settings.all(addition).next().is_none();
            ensure!(is_absent, Unsupported, "{method} with {addition:?} is not supported: the weights are only a part");
        }

        let mut schemes = vec![Scheme::new(is_awq, settings, None)?];
        for (_, changes) in settings.all("dynamic").filter_map(|patterns| patterns.as_object()).flatten() {
            let scheme = Scheme::new(is_awq, &Settings(vec![("dynamic", changes.clone())]), Some(schemes[0]))?;
            schemes.extend((!schemes.contains(&scheme)).then_some(scheme));
            ensure!(schemes.len() <= 64, Unsupported, "\"dynamic\" has more than 64 different schemes");
        }
        let makers = settings.all("meta").map(|meta| &meta["quantizer"]);
        let mut makers = makers.flat_map(|maker| maker.as_array().map_or(std::slice::from_ref(maker), Vec::as_slice));
        let keeps_zeros = makers.any(|maker| {
            let version = maker.as_str().and_then(|maker| maker.strip_prefix("gptqmodel:")).unwrap_or_default();
            version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(KEEPS_ZEROS_SINCE)
        });
        Ok(Self { schemes, lowered: format == "gptq", keeps_zeros, model_types })
    }

    pub fn take(&self, name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
        let scales_inputs = name.ends_with(".scales") && stored.get(name).is_some_and(|own| own.desc().rank() == 1);
        ensure!(!scales_inputs, Unsupported, "AWQ's scaled activations are not supported: the plain model has none");
        let Some(module) = name.strip_suffix("qweight").filter(|module| module.is_empty() || module.ends_with('.'))
        else {
            return Ok(None);
        };
        let layer = module.rsplit('.').nth(1).unwrap_or_default();
        let is_embedding = (layer.contains("embed") && layer != "embed_out") || ["wte", "wpe"].contains(&layer);
        ensure!(!is_embedding, Unsupported, "a quantised embedding is not supported");
        let parts = Parts {
            codes: stored.require(name)?,
            zero_points: stored.require(&format!("{module}qzeros"))?,
            scales: stored.require(&format!("{module}scales"))?,
            group_index: stored.take(&format!("{module}g_idx")),
        };
        parts.check_dtypes()?;

        // The patterns of `dynamic` are Python's, but shapes tell the schemes apart too.
        let mut readings = Vec::from_iter(self.schemes.iter().map(|scheme| self.read(scheme, &parts)));
        let grouping = readings.swap_remove(readings.iter().position(Result::is_ok).unwrap_or(0))?;
        let is_alike = |other: &Grouping| other.packing == grouping.packing && other.groups == grouping.groups;
        let is_unique = readings.iter().flatten().all(is_alike);
        ensure!(is_unique, Unsupported, "several schemes of \"dynamic\" fit it, and they would give different values");

        let Parts { codes, zero_points, scales, .. } = parts;
        // AutoAWQ computes in the scale's dtype, and GPTQModel in float32.
        let rounding = if grouping.packing == Packing::Interleaved { scales.desc().dtype() } else { DType::FLOAT32 };
        let transposed = !self.model_types.is_conv1d(module, layer)?;
        let (zero_point, grouping) = (Some(zero_points), Some(grouping));
        let weight = Weight { zero_point, grouping, rounding, transposed, ..Weight::new(codes, &scales)? };
        Ok(Some((format!("{module}weight"), weight)))
    }

    fn read(&self, scheme: &Scheme, parts: &Parts) -> Result<Grouping> {
        let rows = scheme.inputs(parts)?;
        let groups = scheme.groups(parts.group_index.as_ref(), rows)?;
        if scheme.packing != Packing::Interleaved {
            self.check_zero_points(scheme, parts)?;
        }
        Ok(Grouping { rows, packing: scheme.packing, groups, lowered: self.lowered })
    }

    fn check_zero_points(&self, scheme: &Scheme, Parts { zero_points, scales, .. }: &Parts) -> Result<()> {
        let (bits, columns) = (scheme.packing.bits(), scales.desc().shape()[1] as usize);
        let finds = |tensor: &TensorRef, is_sought: &dyn Fn(u32) -> bool| -> Result<Option<u32>> {
            let words = numbers(tensor)?;
            Ok(words.chunks(tensor.desc().shape()[1] as usize).find_map(|row| {
                let mut stored = (0..columns).map(|col| scheme.packing.code(col, |at| row[at] as i32 as u32));
                stored.find(|&point| is_sought(point))
            }))
        };
        if scheme.symmetric == Some(true) {
            // One group shows a file that is labelled with the other format.
            let (due, format) =
                if self.lowered { ((1 << (bits - 1)) - 1, "gptq") } else { (1 << (bits - 1), "gptq_v2") };
            if let Some(point) = finds(&zero_points.slice(0, 0, 1, 1)?, &|point| point != due)? {
                return Err(error!(
                    BadFile,
                    "it stores the zero point {point}, but the config's \"sym\" and format {format:?} call for {due}"
                ));
            }
        } else if self.lowered && (bits == 3 || !self.keeps_zeros) {
            ensure!(
                finds(zero_points, &|point| point + 1 == 1 << bits)?.is_none(),
                Unsupported,
                "a zero point of 0 has wrapped around in the format \"gptq\", and loaders differ in what they make of \
                 it and its neighbours; quantise to \"gptq_v2\""
            );
        }
        Ok(())
    }
}

impl Parts {
    fn check_dtypes(&self) -> Result<()> {
        for (name, tensor) in [("qweight", &self.codes), ("qzeros", &self.zero_points)] {
            let dtype = tensor.desc().dtype();
            ensure!(dtype == DType::INT32, Unsupported, "its {name} is {dtype}; only words of int32 are supported");
        }
        let dtype = self.scales.desc().dtype();
        ensure!(dtype.is_wide_float() && dtype.bits() <= 32, BadFile, "its scales are {dtype}");
        let index = self.group_index.as_ref().map(|index| index.desc());
        let is_list = index.is_none_or(|index| index.dtype().is_integer() && index.rank() == 1);
        ensure!(is_list, BadFile, "its g_idx is no vector of integers");
        Ok(())
    }
}

impl Scheme {
    /// What `settings` leave out is the `model`'s.
    fn new(is_awq: bool, settings: &Settings, model: Option<Self>) -> Result<Self> {
        let number = |names: &[&str], inherited: Option<usize>| match inherited {
            Some(inherited) => Ok(settings.integer(names)?.unwrap_or(inherited as i64)),
            None => settings.required(names),
        };
        let packing = match (number(&["bits", "w_bit", "wbits"], model.map(|model| model.packing.bits()))?, is_awq) {
            (4, true) => Packing::Interleaved,
            (bits @ (2..=4 | 8), false) => Packing::Consecutive(bits as usize),
            (bits, true) => return Err(error!(Unsupported, "AWQ with {bits} bits is not supported; 4 bits are")),
            (bits, _) => return Err(error!(Unsupported, "GPTQ with {bits} bits is not supported; 2, 3, 4 and 8 are")),
        };
        let size = number(&["group_size", "q_group_size"], model.map(|model| model.group_size))?;
        ensure!(size > 0 || size == -1, BadFile, "\"group_size\" is {size}; it must be positive, or -1 for one group");
        Ok(Self {
            packing,
            group_size: size as usize,
            symmetric: settings.flag("sym")?.or(model.and_then(|model| model.symmetric)),
            reordered: settings.flag("desc_act")?.or(model.and_then(|model| model.reordered)).filter(|_| !is_awq),
        })
    }

    /// Their number, if all shapes agree with it.
    fn inputs(&self, Parts { codes, zero_points, scales, group_index }: &Parts) -> Result<usize> {
        let shapes = [codes, zero_points, scales].map(|tensor| tensor.desc().shape());
        let (bits, words) = (self.packing.bits(), |count: usize| self.packing.words(0..count).end);
        let listed = group_index.as_ref().map(|index| index.desc().count());
        if let [&[lines, _], _, &[_, outputs]] = shapes
            && codes.desc().count().min(scales.desc().count()) > 0
        {
            let (lines, outputs) = (lines as usize, outputs as usize);
            let (inputs, due) = if self.packing == Packing::Interleaved {
                (lines, [lines, words(outputs)])
            } else {
                let inputs = listed.unwrap_or(lines * 32 / bits);
                (inputs, [words(inputs), outputs])
            };
            let groups = inputs.div_ceil(self.group_size);
            let due = [due, [groups, words(outputs)], [groups, outputs]].map(|shape| shape.map(|extent| extent as i64));
            if due == shapes && listed.is_none_or(|listed| listed == inputs) {
                return Ok(inputs);
            }
        }
        let ([codes, zero_points, scales], size) = (shapes, self.group_size as i64);
        let index = listed.map(|count| format!(", g_idx [{count}]")).unwrap_or_default();
        Err(error!(
            BadFile,
            "its shape {codes:?}, qzeros {zero_points:?}{index} and scales {scales:?} do not fit the config's {bits} \
             bits in groups of {size}"
        ))
    }

    fn groups(&self, index: Option<&TensorRef>, inputs: usize) -> Result<Groups> {
        let (size, count) = (self.group_size.min(inputs), inputs.div_ceil(self.group_size));
        let Some(index) = index.map(numbers).transpose()? else {
            ensure!(
                self.reordered != Some(true) || count == 1,
                BadFile,
                "\"desc_act\" is set, but its g_idx is missing"
            );
            return Ok(Groups::Adjoining(size));
        };
        if index.chunks(size).enumerate().all(|(group, rows)| rows.iter().all(|&own| own == group as f64)) {
            return Ok(Groups::Adjoining(size));
        }
        if let Some(&group) = index.iter().find(|group| !(0.0..count as f64).contains(*group)) {
            return Err(error!(BadFile, "its g_idx names group {}, but it has {count} groups", group as i64));
        }
        ensure!(self.packing != Packing::Interleaved, BadFile, "its g_idx reorders the groups, which AWQ never does");
        let may_reorder = self.reordered != Some(false);
        ensure!(may_reorder, BadFile, "its g_idx reorders the groups, but the config's \"desc_act\" is false");
        Ok(Groups::Listed(index.into_iter().map(|group| group as u32).collect()))
    }
}
