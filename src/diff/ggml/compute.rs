//! Which of ggml's ops can be computed again, and by what.

use super::array::{Array, Rounding, tensor_of};
use super::attention::Attention;
use super::{moves, product, rope, rows};
use crate::diff::kinds::is_ggml;
use crate::diff::values::{dims, element_count, is_real, shape};
use crate::dump::OpRecord;
use crate::error::Result;
use crate::tensor::TensorRef;

const OTHERS: &str = "ADD ADD_ID ARGSORT CLAMP CONCAT CONT CPY DIV DUP FILL FLASH_ATTN_EXT GET_ROWS L2_NORM MEAN MUL \
    MUL_MAT MUL_MAT_ID NORM PERMUTE REPEAT RESHAPE RMS_NORM ROPE SCALE SET_ROWS SOFT_MAX SUB SUM_ROWS SWIGLU_OAI \
    TRANSPOSE VIEW";

pub fn is_known(op: &OpRecord) -> bool {
    let is_named = OTHERS.split(' ').any(|name| name == op.name) || rows::activation(&op.name).is_some();
    is_named
        && is_ggml(op)
        && !op.inputs.is_empty()
        && op.operands().all(|(_, operand)| is_real(operand) && shape(operand).len() <= 4)
}

/// The output of a known op. `None` if its operands or attributes are of a kind that is not known.
/// A `VIEW` takes the whole tensor that it shows a part of.
pub fn compute(op: &OpRecord, inputs: &[TensorRef], rounding: Rounding) -> Result<Option<TensorRef>> {
    let made = shape(&op.outputs[0]);
    let values = match (op.name.as_str(), inputs) {
        ("RESHAPE" | "CONT" | "CPY" | "DUP", [input]) => return moves::reshape(op, input),
        ("PERMUTE" | "TRANSPOSE", [input]) => return moves::permute(op, input),
        ("VIEW", [base]) => moves::view(op, &Array::of(base)?.values),
        ("GET_ROWS", [table, ids]) => moves::get_rows(table, ids, rounding)?,
        ("SET_ROWS", [rows, ids, target]) => {
            let mut target = Array::of(target)?.values;
            moves::set_rows(op, &Array::of(rows)?, ids, &mut target)?.then_some(target)
        }
        ("MUL_MAT", [_, _]) | ("MUL_MAT_ID", [_, _, _]) => product::multiply(op, inputs, rounding)?,
        (name, _) => {
            let inputs = inputs.iter().map(Array::of).collect::<Result<Vec<_>>>()?;
            match name {
                "FLASH_ATTN_EXT" => Attention::of(op, &inputs).map(|attention| attention.output(rounding.unit)),
                "ROPE" => rope::rotate(op, &inputs),
                "CONCAT" => moves::concat(op, &inputs),
                _ => rows::apply(op, &inputs, dims(made), rounding),
            }
        }
    };
    let values = values.filter(|values| Some(values.len()) == element_count(&op.outputs[0]));
    values.map(|values| tensor_of(made, &values)).transpose()
}
