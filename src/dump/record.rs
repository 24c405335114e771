//! An op without its data, kept after its announcement. Dumps hold these as JSON, which outlives releases.

use crate::dtype::DType;
use crate::hooks::{Announcement, Attribute, Direction, Operand};
use crate::mesh::AnyTensor;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpRecord {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub scope: String,
    #[serde(skip_serializing_if = "is_default")]
    pub location: String,
    #[serde(skip_serializing_if = "is_default")]
    pub debug_string: String,
    pub index: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub program_id: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub run_id: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub attributes: Vec<(String, Attribute)>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    pub inputs: Vec<OperandRecord>,
    pub outputs: Vec<OperandRecord>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OperandRecord {
    pub id: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub direction: Direction,
    #[serde(skip_serializing_if = "is_default")]
    pub alias_of: Option<u64>,
    /// `None` if the runtime did not know it.
    #[serde(skip_serializing_if = "is_default")]
    pub outline: Option<Outline>,
    /// Whether a dump holds its values.
    #[serde(skip)]
    pub(super) has_values: bool,
}

/// On a mesh the shape is the global one, or the first shard's if there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    #[serde(with = "by_name")]
    pub dtype: DType,
    pub shape: Vec<i64>,
}

impl Outline {
    pub fn of(values: &AnyTensor) -> Self {
        let (desc, global_shape) = match values {
            AnyTensor::Single(tensor) => (tensor.desc(), None),
            AnyTensor::Mesh(tensor) => (tensor.model().desc(), tensor.global_shape()),
        };
        Self { dtype: desc.dtype(), shape: global_shape.unwrap_or(desc.shape()).into() }
    }
}

impl OpRecord {
    pub fn of(op: &impl Announcement) -> Self {
        let (label, text) = (op.label(), |text: &CStr| text.to_string_lossy().into_owned());
        let describe = |operand| {
            let label = op.operand_label(operand);
            let outline = op.desc(operand).ok().map(|desc| Outline { dtype: desc.dtype(), shape: desc.shape().into() });
            let (name, direction) = (text(label.name), label.direction);
            OperandRecord { id: op.id(operand), name, direction, alias_of: label.alias_of, outline, has_values: false }
        };
        Self {
            name: text(label.name),
            scope: text(label.scope),
            location: text(label.location),
            debug_string: text(label.debug_string),
            index: label.index,
            program_id: label.program_id,
            run_id: label.run_id,
            attributes: op.attributes(),
            failure: label.failure.map(text),
            inputs: (0..label.input_count).map(Operand::Input).map(describe).collect(),
            outputs: (0..label.output_count).map(Operand::Output).map(describe).collect(),
        }
    }

    /// The inputs, and then the outputs.
    pub fn operands(&self) -> impl Iterator<Item = (Operand, &OperandRecord)> {
        let inputs = (0..).map(Operand::Input).zip(&self.inputs);
        inputs.chain((0..).map(Operand::Output).zip(&self.outputs))
    }

    pub(super) fn operands_mut(&mut self) -> impl Iterator<Item = (Operand, &mut OperandRecord)> {
        let inputs = (0..).map(Operand::Input).zip(&mut self.inputs);
        inputs.chain((0..).map(Operand::Output).zip(&mut self.outputs))
    }
}

impl OperandRecord {
    pub fn has_values(&self) -> bool {
        self.has_values
    }
}

mod by_name {
    use crate::dtype::DType;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(dtype)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
