//! What a runtime tells of an op, and how its operands are reached.

use super::attribute::Attribute;
use crate::error::Result;
use crate::layout::Desc;
use crate::mesh::Sharding;
use crate::os;
use crate::tensor::TensorRef;
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use std::fmt;

/// One tensor for each device of an operand's mesh, or a single one. `None` where it is absent.
pub type Shards = Vec<Option<TensorRef>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Input(usize),
    Output(usize),
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(index) => write!(f, "input{index}"),
            Self::Output(index) => write!(f, "output{index}"),
        }
    }
}

/// The values are those of the C ABI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Plain = 0,
    /// The op overwrites it.
    InPlace = 1,
    /// The op may read it, write it or both.
    Unknown = 2,
}

pub struct OperandLabel<'a> {
    pub name: &'a CStr,
    pub direction: Direction,
    /// The id of the value whose memory it shares.
    pub alias_of: Option<u64>,
}

/// Whether a shell pattern matches an op's name or its scope.
pub fn matches_op(pattern: &CStr, name: &CStr, scope: &CStr) -> bool {
    let matches = |text| os::matches_shell_pattern(pattern, text);
    matches(name) || (!scope.is_empty() && matches(scope))
}

/// What a runtime says about an op.
pub struct Label<'a> {
    pub name: &'a CStr,
    pub scope: &'a CStr,
    pub location: &'a CStr,
    pub debug_string: &'a CStr,
    pub failure: Option<&'a CStr>,
    pub index: u64,
    pub program_id: u64,
    pub run_id: u64,
    pub input_count: usize,
    pub output_count: usize,
}

impl Label<'_> {
    pub fn operands(&self) -> impl Iterator<Item = Operand> + use<> {
        (0..self.input_count).map(Operand::Input).chain((0..self.output_count).map(Operand::Output))
    }
}

/// An op as its runtime holds it.
pub trait Announcement {
    fn label(&self) -> Label<'_>;

    fn attributes(&self) -> Vec<(String, Attribute)>;

    fn operand_label(&self, operand: Operand) -> OperandLabel<'_>;

    fn id(&self, operand: Operand) -> u64;

    fn device_id(&self, operand: Operand) -> i32;

    /// The global tensor, or one shard where there is none. Unavailable if the runtime does not know it yet.
    fn desc(&self, operand: Operand) -> Result<Desc>;

    fn sharding(&self, operand: Operand) -> Result<Option<Sharding>>;

    fn fetch(&self, operand: Operand, shard_count: usize) -> Result<Shards>;

    fn store(&self, operand: Operand, shards: &Shards) -> Result<()>;
}
