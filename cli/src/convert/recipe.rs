//! What becomes of each tensor.

use super::losses::Allowed;
use crate::shards::stored_size;
use crate::source::{Entry, Reading, Source, matches};
use anyhow::{Context, Result, bail, ensure};
use glob::Pattern;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::path::Path;
use tenport::sys::*;
use tenport::{AnyTensor, ConvertOptions, DType, Tensor, layout_tag};

#[derive(clap::Args, Serialize)]
pub struct Recipe {
    /// Cast floating-point tensors, for example to float16, or pack them to bfloat8_b or bfloat4_b
    #[arg(long)]
    #[serde(serialize_with = "as_name")]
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
    // It decides whether files are written, but not what they hold.
    #[command(flatten)]
    #[serde(skip)]
    allowed: Allowed,
}

/// A model's tensors that are to be written.
pub struct Selection<'a> {
    pub items: Vec<Item<'a>>,
    pub metadata: BTreeMap<String, String>,
    pub config: Option<String>,
}

pub struct Item<'a> {
    pub name: String,
    pub entry: Entry,
    /// The bytes that it will take.
    pub size: u64,
    /// It stays float32 in spite of the recipe's dtype.
    pub is_kept: bool,
    /// A weight that is dequantised to float16, as it is before that.
    unrounded: Option<Tensor>,
    recipe: &'a Recipe,
}

fn as_text<S: Serializer>(patterns: &[Pattern], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(patterns.iter().map(Pattern::as_str))
}

fn as_name<S: Serializer>(dtype: &Option<DType>, out: S) -> Result<S::Ok, S::Error> {
    dtype.map(|dtype| dtype.to_string()).serialize(out)
}

impl Recipe {
    /// Reads only headers.
    pub fn select<'p>(&self, models: impl IntoIterator<Item = &'p Path>) -> Result<Vec<Selection<'_>>> {
        ensure!(
            self.has_changes() || self.patterns.is_empty(),
            "--match needs --dtype, --layout or --transpose; or use --only"
        );
        if let Some(dtype) = self.dtype {
            ensure!(dtype.is_float(), "--dtype is {dtype}; it must be a float, since a cast makes no scales");
        }
        let mut selections = models.into_iter().map(|path| self.open(path)).collect::<Result<Vec<_>>>()?;
        let names = || selections.iter().flat_map(|selection| &selection.items).map(|item| &item.name);
        for pattern in self.patterns.iter().chain(&self.only) {
            let hint = names().next_back().map(|name| format!("; one name is {name:?}"));
            let is_used = names().any(|name| pattern.matches(name));
            ensure!(is_used, "no tensor matches {:?}{}", pattern.as_str(), hint.unwrap_or_default());
        }
        for Selection { items, .. } in &mut selections {
            items.retain(|item| matches(&self.only, &item.name));
            for item in items {
                item.size = item.with_result(|tensor| Ok(stored_size(&tensor)))?;
            }
        }
        Ok(selections)
    }

    /// Whether the libraries that load the source can load the result.
    pub fn keeps_model(&self) -> bool {
        let is_packed = self.dtype.is_some_and(DType::is_block_float);
        let is_rearranged = self.layout.as_ref().is_some_and(|layout| layout != "row_major");
        !(is_packed || is_rearranged || self.transpose) && self.only.is_empty()
    }

    /// Whether it asks for the whole model in 16 bits, and nothing else.
    fn only_halves(&self) -> bool {
        let is_half = self.dtype.is_some_and(|dtype| [DType::BFLOAT16, DType::FLOAT16].contains(&dtype));
        is_half && self.keeps_model() && self.layout.is_none() && self.patterns.is_empty()
    }

    fn has_changes(&self) -> bool {
        self.dtype.is_some() || self.layout.is_some() || self.transpose
    }

    /// As in transformers, a weight is dequantised straight to the dtype that is asked for, not through the config's.
    fn open(&self, path: &Path) -> Result<Selection<'_>> {
        let dequantized = |dtype| Source::open(path, Reading::Dequantized(dtype));
        let dtype = self.dtype.filter(|dtype| [DType::BFLOAT16, DType::FLOAT16, DType::FLOAT32].contains(dtype));
        let mut model = dequantized(dtype)?;
        if dtype.is_some() && !model.tensors.keys().all(|name| matches(&self.patterns, name)) {
            model.retain(&self.patterns);
            let chosen = std::mem::replace(&mut model, dequantized(None)?);
            model.tensors.extend(chosen.tensors);
        }
        let is_rounded = |entry: &Entry| as_lazy(entry).is_some_and(|tensor| tensor.dtype() == DType::FLOAT16);
        let exact = model.tensors.values().any(is_rounded).then(|| dequantized(Some(DType::FLOAT32))).transpose()?;
        let items = model.tensors.into_iter().map(|(name, entry)| {
            let exact = exact.as_ref().filter(|_| is_rounded(&entry)).and_then(|exact| exact.tensors.get(&name));
            Item { unrounded: exact.and_then(as_lazy).cloned(), name, entry, size: 0, is_kept: false, recipe: self }
        });
        Ok(Selection { items: items.collect(), metadata: model.metadata, config: model.config })
    }

    fn dtype_of(&self, tensor: &Tensor) -> DType {
        self.dtype.filter(|_| tensor.dtype().is_float()).unwrap_or(tensor.dtype())
    }

    fn change(&self, tensor: &Tensor) -> Result<Tensor> {
        let mut order = Vec::from_iter(0..tensor.rank() as i32);
        order.last_chunk_mut::<2>().into_iter().for_each(|last| last.reverse());
        let tensor = if self.transpose { &tensor.permute(&order)? } else { tensor };
        let dtype = self.dtype_of(tensor);
        let tensor = if dtype.is_block_float() { &tensor.round_as_ttnn(dtype, false, 0.0)?.0 } else { tensor };
        let mut options = ConvertOptions { dtype: dtype.0, ..Default::default() };
        options.layout = match self.layout.as_deref() {
            None => TENPORT_LAYOUT_DEFAULT,
            Some("row_major") => TENPORT_LAYOUT_ROW_MAJOR,
            Some("tile") => TENPORT_LAYOUT_TILE,
            Some(tag) => {
                options.layout_tag = layout_tag(tag)?;
                TENPORT_LAYOUT_BLOCKED
            }
        };
        Ok(tensor.convert_lazy(&options)?)
    }
}

impl Selection<'_> {
    /// The few float32 tensors of a narrower model, such as a router's bias, are float32 on purpose.
    pub fn keep_float32(&mut self) -> Result<()> {
        let (mut wide, mut total) = (Vec::new(), 0);
        for item in self.items.iter_mut().filter(|item| item.recipe.only_halves()) {
            let Entry::Open(AnyTensor::Single(tensor)) = &item.entry else { continue };
            total += if tensor.dtype().is_float() { item.size } else { 0 };
            wide.extend((tensor.dtype() == DType::FLOAT32).then_some(item));
        }
        if 10 * wide.iter().map(|item| item.size).sum::<u64>() < total {
            for item in wide {
                item.is_kept = true;
                item.size = item.with_result(|tensor| Ok(stored_size(&tensor)))?;
            }
        }
        Ok(())
    }
}

fn as_lazy(entry: &Entry) -> Option<&Tensor> {
    if let Entry::Open(AnyTensor::Single(tensor)) = entry { tensor.is_lazy().then_some(tensor) } else { None }
}

impl Item<'_> {
    pub fn is_dequantized(&self) -> bool {
        as_lazy(&self.entry).is_some()
    }

    pub fn is_changed(&self) -> bool {
        !self.is_kept && self.recipe.has_changes() && matches(&self.recipe.patterns, &self.name)
    }

    /// Runs `task` on what is to be written, which is lazy.
    pub fn with_result<T>(&self, task: impl FnOnce(AnyTensor) -> Result<T>) -> Result<T> {
        let (Self { recipe, .. }, tensor) = (self, self.entry.open()?);
        let result = || match tensor {
            // A .tensorbin is whole, and ttnn leaves devices without a shard.
            _ if !self.is_changed() && self.entry.tensorbin().is_some() => Ok(tensor),
            _ if !self.is_changed() => recipe.allowed.check_shards(&tensor).map(|()| tensor),
            AnyTensor::Mesh(_) => bail!("a mesh tensor can only be copied; leave it out with --match"),
            AnyTensor::Single(tensor) => {
                let changed = recipe.change(&tensor)?;
                recipe.allowed.check_growth(&tensor, &changed).map(|()| AnyTensor::Single(changed))
            }
        };
        result().and_then(task).with_context(|| format!("tensor {:?}", self.name))
    }

    /// Reads the values, if any could be lost.
    pub fn check_values(&self) -> Result<()> {
        let (Self { name, recipe, .. }, allowed) = (self, &self.recipe.allowed);
        let check = || -> Result<()> {
            if let Some(unrounded) = &self.unrounded {
                allowed.check_cast(name, unrounded, DType::FLOAT16)?;
            }
            if self.is_changed()
                && let AnyTensor::Single(tensor) = self.entry.open()?
            {
                allowed.check_padding(&tensor)?;
                allowed.check_cast(name, &tensor, recipe.dtype_of(&tensor))?;
            }
            Ok(())
        };
        check().with_context(|| format!("tensor {name:?}"))
    }
}
