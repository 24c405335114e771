//! What becomes of each tensor. Nothing is read or computed here.

use crate::library::{AnyTensor, DType, Reading};
use crate::source::Source;
use anyhow::{Context, Result, bail, ensure};
use glob::Pattern;
use serde::{Serialize, Serializer};
use std::path::Path;
use tenport_sys::*;

#[derive(clap::Args, Serialize)]
pub struct Recipe {
    /// Cast floating-point tensors, for example to float16, or pack them to bfloat8_b or bfloat4_b
    #[arg(long)]
    dtype: Option<DType>,
    /// row_major, tile, or a tag such as OIhw16i16o [default: tile for block floats, otherwise row_major]
    #[arg(long)]
    layout: Option<String>,
    /// Swap the last two dimensions, as ttnn.linear takes a weight
    #[arg(long)]
    transpose: bool,
    /// Cast, lay out and transpose only the names that match, such as '*_proj.weight'. May be repeated
    #[arg(long = "match", value_name = "PATTERN")]
    #[serde(serialize_with = "as_text")]
    patterns: Vec<Pattern>,
    /// Write only the names that match. May be repeated
    #[arg(long, value_name = "PATTERN")]
    #[serde(serialize_with = "as_text")]
    only: Vec<Pattern>,
}

fn as_text<S: Serializer>(patterns: &[Pattern], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(patterns.iter().map(Pattern::as_str))
}

impl Recipe {
    /// The result has a config only if transformers can still load it.
    pub fn apply(&self, path: &Path) -> Result<Source> {
        let changes = self.dtype.is_some() || self.layout.is_some() || self.transpose;
        ensure!(changes || self.patterns.is_empty(), "--match needs --dtype, --layout or --transpose; or use --only");
        if let Some(dtype) = self.dtype {
            ensure!(dtype.is_float(), "--dtype is {dtype}; it must be a float, since a cast makes no scales");
        }
        let mut model = self.open(path)?;
        for pattern in self.patterns.iter().chain(&self.only) {
            let hint = model.tensors.keys().next_back().map(|name| format!("; one name is {name:?}"));
            let is_used = model.tensors.keys().any(|name| pattern.matches(name));
            ensure!(is_used, "no tensor matches {:?}{}", pattern.as_str(), hint.unwrap_or_default());
        }
        model.retain(&self.only);
        for (name, tensor) in model.tensors.iter_mut().filter(|(name, _)| changes && self.selects(name)) {
            *tensor = self.change(tensor).with_context(|| format!("tensor {name:?}"))?;
        }
        let is_packed = self.dtype.is_some_and(DType::is_block_float);
        let is_rearranged = self.layout.as_ref().is_some_and(|layout| layout != "row_major");
        model.config.take_if(|_| is_packed || is_rearranged || self.transpose || !self.only.is_empty());
        Ok(model)
    }

    /// As in transformers, a weight is dequantised straight to the dtype that is asked for, not through the config's.
    fn open(&self, path: &Path) -> Result<Source> {
        let dtype = self.dtype.filter(|dtype| dtype.is_a_models());
        let mut chosen = Source::open(path, Reading::Dequantized(dtype))?;
        if dtype.is_none() || self.patterns.is_empty() {
            return Ok(chosen);
        }
        chosen.retain(&self.patterns);
        let mut model = Source::open(path, Reading::Dequantized(None))?;
        model.tensors.extend(chosen.tensors);
        Ok(model)
    }

    fn selects(&self, name: &str) -> bool {
        crate::source::matches(&self.patterns, name)
    }

    fn change(&self, tensor: &AnyTensor) -> Result<AnyTensor> {
        let AnyTensor::Single(tensor) = tensor else {
            bail!("a mesh tensor can only be copied; leave it out with --match")
        };
        let tensor = if self.transpose { &tensor.transposed()? } else { tensor };
        let dtype = self.dtype.filter(|_| tensor.dtype().is_float()).unwrap_or(tensor.dtype());
        // As ttnn packs them.
        let tenport_dtype_t { code, bits, .. } = tensor.dtype().0;
        let through_bfloat16 = dtype.is_block_float() && matches!((code, bits), (TENPORT_CODE_FLOAT, 16 | 64));
        let tensor = if through_bfloat16 { &tensor.rounded(DType(TENPORT_BFLOAT16))? } else { tensor };
        let mut options = tenport_convert_options_t { dtype: dtype.0, ..Default::default() };
        options.layout = match self.layout.as_deref() {
            None => TENPORT_LAYOUT_DEFAULT,
            Some("row_major") => TENPORT_LAYOUT_ROW_MAJOR,
            Some("tile") => TENPORT_LAYOUT_TILE,
            Some(tag) => {
                ensure!(tag.len() < TENPORT_MAX_TAG_SIZE, "the layout has over {} bytes", TENPORT_MAX_TAG_SIZE - 1);
                options.layout_tag.iter_mut().zip(tag.bytes()).for_each(|(to, byte)| *to = byte as _);
                TENPORT_LAYOUT_BLOCKED
            }
        };
        tensor.convert_lazily(&options).map(AnyTensor::Single)
    }
}
