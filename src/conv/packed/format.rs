//! What a kernel reads: blocked weights, and fields with an entry for each output channel beside them.

use crate::conv::options::check_not_truncated;
use crate::dtype::{DType, code};
use crate::error::{Result, ensure};
use crate::kernels::cast::Cast;
use crate::layout::{Blocking, InnerBlock};
use smallvec::SmallVec;

pub const MAX_FIELDS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Before each panel's weights.
    Head,
    /// After them.
    Tail,
    /// After the last panel.
    End,
}

/// A channel's entry is a vector's, plus `sum_factor` times the sum of the channel's weights, modulo 2³².
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    pub place: Place,
    pub dtype: DType,
    pub sum_factor: i32,
}

/// It names no vector, so layers of one shape share a program.
#[derive(Clone, PartialEq)]
pub struct Format {
    pub dtype: DType,
    /// Of `[groups, outputs, inputs, kernel…]`.
    pub blocking: Blocking,
    pub fields: SmallVec<[Field; 2]>,
    /// Zeros follow a panel's weights, up to the size that a kernel of this many taps would give them.
    pub taps: Option<usize>,
    /// Output `n` of a cell starts `n` places on among this many blocks of inputs, and wraps around.
    pub rotation: usize,
    /// Whether each weight is halved, with ties to even, before it is summed.
    pub halves: bool,
}

impl Format {
    pub fn has_sums(&self) -> bool {
        self.fields.iter().any(|field| field.sum_factor != 0)
    }

    /// The outputs of a cell, and the inputs that stay together, if the blocks are as a rotation needs them.
    pub fn rotated_blocks(&self) -> Option<[usize; 2]> {
        let (turns, outputs, inputs) = match *self.blocking.blocks() {
            [turns, outputs] => (turns, outputs, InnerBlock { dim: 2, len: 1, step: 1 }),
            [turns, outputs, inputs] => (turns, outputs, inputs),
            _ => return None,
        };
        let leads = self.blocking.order().take(2).eq([0, 1]);
        (leads && [turns.dim, outputs.dim, inputs.dim] == [2, 1, 2] && turns.len as usize == self.rotation)
            .then_some([outputs.len as usize, inputs.len as usize])
    }

    /// `source` is the dtype of the weights as they are given.
    pub fn check(&self, source: DType) -> Result<()> {
        let (dtype, is_plain) =
            (self.dtype, |dtype: DType| dtype.is_numeric() && !dtype.is_encoded() && !dtype.is_subbyte());
        ensure!(is_plain(dtype), Unsupported, "dtype is {dtype}; packed weights are numbers of whole bytes");
        ensure!(dtype.code() != code::FLOAT8_E8M0FNU, Unsupported, "{dtype} has no zero to pad a weight with");
        Cast::check(source.decoded(), dtype)?;
        check_not_truncated(source, dtype)?;
        ensure!(
            !self.halves || dtype == DType::INT8,
            InvalidArgument,
            "scale_adjust is 0.5, which needs int8 weights, not {dtype}"
        );
        for (index, field) in self.fields.iter().enumerate() {
            ensure!(
                is_plain(field.dtype),
                InvalidArgument,
                "fields[{index}] has the dtype {}; a field holds numbers of whole bytes",
                field.dtype
            );
            ensure!(
                field.sum_factor == 0 || (dtype, field.dtype) == (DType::INT8, DType::INT32),
                InvalidArgument,
                "fields[{index}] has a sum_factor, which needs int8 weights and an int32 field, not {dtype} and {}",
                field.dtype
            );
        }
        ensure!(
            self.rotation == 1 || self.rotated_blocks().is_some(),
            InvalidArgument,
            "panel_rotation is {0}, which needs a tag that starts with its groups and outputs, and has blocks such as \
             {0}i8o or {0}i8o2i",
            self.rotation
        );
        Ok(())
    }
}
