//! Finds codes that would pass for weights, whatever scheme made them.
//!
//! Codes are integers or narrow floats, and a smaller tensor beside them says what they stand for. Indices and masks are
//! integers too, but they sit among a model's layers, where codes take the place of a layer's weight.

use crate::dtype::DType;
use crate::layout::Desc;
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use std::collections::BTreeMap;

type Tensors = BTreeMap<String, AnyTensor>;

/// No quantised layer has this many tensors. The limit keeps the search linear.
const NEIGHBOURS: usize = 64;
/// How the names of integers end that are data, whatever lies beside them.
const DATA: [&str; 9] = ["_ids", "edge_index", "frames", "image", "images", "labels", "mask", "pixel_values", "pixels"];

/// A tensor under the name `{module}{leaf}`.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// Ends in a dot, or is empty.
    module: &'a str,
    /// Has dots only if it is a part of a weight that torch has flattened, as `weight._data._data` is.
    leaf: &'a str,
    desc: &'a Desc,
}

impl<'a> Parameter<'a> {
    fn new((name, tensor): (&'a String, &'a AnyTensor)) -> Self {
        let dot = name.rfind(".weight.").or_else(|| name.rfind('.').filter(|_| !name.starts_with("weight.")));
        let (module, leaf) = name.split_at(dot.map_or(0, |dot| dot + 1));
        let tensor = match tensor {
            AnyTensor::Single(tensor) => tensor,
            AnyTensor::Mesh(tensor) => tensor.model(),
        };
        Self { name, module, leaf, desc: tensor.desc() }
    }

    pub fn is_narrow_float(&self) -> bool {
        let dtype = self.desc.dtype().lane();
        dtype.is_float() && !dtype.is_wide_float()
    }

    /// torch's indices have 64 bits, and codes seldom do.
    fn is_narrow_integer(&self) -> bool {
        self.desc.dtype().is_integer() && self.desc.dtype().bits() < 64
    }

    pub fn is_integer_weight(&self) -> bool {
        self.is_narrow_integer() && self.desc.rank() > 1 && self.says("weight")
    }

    pub fn is_matrix(&self) -> bool {
        self.desc.shape().iter().filter(|&&extent| extent > 1).count() > 1
    }

    fn is_data(&self) -> bool {
        !self.says("weight") && DATA.iter().any(|end| self.leaf.ends_with(end))
    }

    fn says(&self, word: &str) -> bool {
        self.leaf.to_lowercase().contains(word)
    }

    /// Whether this could hold the scales, offsets or table of those codes.
    fn could_decode(&self, codes: &Self) -> bool {
        let dtype = self.desc.dtype();
        let is_float = dtype.is_float() && dtype != codes.desc.dtype();
        let is_scale = self.says("scale") && (dtype.is_float() || dtype == DType::UINT8);
        (is_float || is_scale) && self.desc.count() < codes.desc.count() && !self.says("bias") && self.leaf != "weight"
    }

    /// The tensors that are named after this one, and the others of its layer if it is that layer's weight.
    /// A weight's scales may also be in a child of its layer.
    fn relatives(self, tensors: &'a Tensors) -> impl Iterator<Item = Self> {
        let end = self.leaf.find('.').or_else(|| self.leaf.rfind('_')).unwrap_or(self.leaf.len());
        let stem = &self.name[..self.module.len() + end];
        let within = move || starting_with(tensors, self.module);
        let is_the_weight =
            self.leaf == "weight" || within().all(|other| other.module == self.module && other.leaf != "weight");
        let is_of_layer = move |other: &Self| {
            other.module == self.module || (self.leaf == "weight" && suggests_scale(&other.name[self.module.len()..]))
        };
        named_after(tensors, stem).chain(within().filter(move |other| is_the_weight && is_of_layer(other)))
    }
}

/// Away from a weight's own layer, only a name tells its scale from an adapter's or an optimiser's tensors.
fn suggests_scale(name: &str) -> bool {
    let name = name.to_lowercase();
    ["scale", "quant"].iter().any(|word| name.contains(word))
}

/// Whether any name is one that a layer's tensor or a scale could have, unlike `x` or `output0`.
pub fn names_a_layer(tensors: &Tensors) -> bool {
    let mut all = tensors.iter().map(Parameter::new);
    all.any(|tensor| !tensor.module.is_empty() || tensor.says("weight") || suggests_scale(tensor.name))
}

fn starting_with<'a>(tensors: &'a Tensors, start: &'a str) -> impl Iterator<Item = Parameter<'a>> {
    let from_start = tensors.range(start.to_owned()..).take(NEIGHBOURS).map(Parameter::new);
    from_start.take_while(move |other| other.name.starts_with(start))
}

fn named_after<'a>(tensors: &'a Tensors, name: &'a str) -> impl Iterator<Item = Parameter<'a>> {
    starting_with(tensors, name).filter(|other| other.name[name.len()..].starts_with(['.', '_']))
}

/// The tensors whose dtype codes could have.
pub fn candidates(tensors: &Tensors) -> impl Iterator<Item = Parameter<'_>> {
    let all = tensors.iter().map(Parameter::new);
    all.filter(|tensor| tensor.is_narrow_float() || tensor.desc.dtype().is_integer())
}

/// The names of some codes and of a tensor that decodes them.
pub fn with_scale(tensors: &Tensors) -> Option<(&str, &str)> {
    let is_model = tensors.iter().map(Parameter::new).any(|tensor| tensor.leaf == "weight");
    let found = candidates(tensors).filter(|codes| !codes.says("bias")).find_map(|codes| {
        let is_evident = |scale: &Parameter| match (codes.is_narrow_float(), codes.is_narrow_integer()) {
            (true, _) => codes.desc.rank() > 1,
            _ if codes.is_data() => false,
            (_, true) => codes.says("weight") || (codes.is_matrix() && (is_model || scale.says("scale"))),
            _ => codes.is_matrix() && is_model && scale.says("scale"),
        };
        let scale = codes.relatives(tensors).find(|scale| scale.could_decode(&codes) && is_evident(scale))?;
        Some((codes.name, scale.name))
    });
    found.or_else(|| packed_in_floats(tensors)).or_else(|| in_table_of_scales(tensors))
}

/// The same, with the scale in another file. One that has some of the codes too is this file, or another model's.
pub fn with_scale_among(tensors: &Tensors, others: BTreeMap<String, TensorRef>) -> Option<(String, String)> {
    if candidates(tensors).any(|codes| others.contains_key(codes.name)) {
        return None;
    }
    let mut both = tensors.clone();
    for (name, other) in others {
        if suggests_scale(&name) {
            both.entry(name).or_insert(AnyTensor::Single(other));
        }
    }
    let (codes, scale) = with_scale(&both).filter(|(codes, _)| tensors.contains_key(*codes))?;
    Some((codes.into(), scale.into()))
}

/// Scales may be filed apart, as `scales.{layer}`.
fn in_table_of_scales(tensors: &Tensors) -> Option<(&str, &str)> {
    tensors.iter().map(Parameter::new).find_map(|scale| {
        let (_, layer) = scale.name.split_once('.').filter(|(table, _)| suggests_scale(table))?;
        let codes = Parameter::new(tensors.get_key_value(layer).or(tensors.get_key_value(&format!("{layer}.weight")))?);
        let are_codes = codes.is_integer_weight() || (codes.is_narrow_float() && codes.is_matrix());
        (are_codes && scale.desc.count() < codes.desc.count()).then_some((codes.name, scale.name))
    })
}

/// Codes may be stored as one column of floats, so that FSDP shards them. Bytes under the weight's name then describe them.
fn packed_in_floats(tensors: &Tensors) -> Option<(&str, &str)> {
    let columns = tensors.iter().map(Parameter::new).filter(|tensor| matches!(tensor.desc.shape(), [_, 1]));
    columns.filter(|column| column.leaf == "weight").find_map(|column| {
        let state = named_after(tensors, column.name).find(|state| state.desc.dtype() == DType::UINT8)?;
        Some((column.name, state.name))
    })
}

/// A tensor that is named after a layer's weight, though all that the method knows of that weight has been taken.
pub fn unknown_part<'a>(tensors: &'a Tensors, weight: &'a str) -> Option<&'a str> {
    named_after(tensors, weight).find(|part| weight.ends_with("weight") && !part.says("bias")).map(|part| part.name)
}
