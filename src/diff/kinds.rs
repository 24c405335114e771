//! The little that an op's name and dtypes say about it, in any runtime.

use super::values::{block_dtype, element_count, is_float, is_real, rounding};
use crate::dtype::DType;
use crate::dump::OpRecord;
use crate::hooks::Direction;

/// Their results show their input's own memory, or may.
const VIEWS: &str = "alias as_strided broadcast_to chunk detach expand expand_as flatten lift_fresh mt narrow \
    numpy_t permute reshape reshape_alias resolve_conj resolve_neg select slice split split_with_sizes squeeze t \
    transpose unbind unflatten unsafe_view unsqueeze view view_as";
const COPIES: &str = "cast castlike clone cont contiguous copy cpy dup from_device from_torch fusions identity \
    tilize to to_copy to_device to_dtype to_layout to_memory_config to_torch type_as typecast untilize";
/// Activations, and the ops that they are made of.
const ELEMENTWISE: &str = "abs add celu clamp clamp_max clamp_min clip dequantizelinear div elu erf exp fastgelu gelu \
    hardsigmoid hardswish hardtanh leaky_relu leakyrelu log log1p log_sigmoid max maximum min minimum mish mul neg pow \
    quantizelinear quickgelu relu relu6 rsub selu sigmoid silu softplus softsign square sub swish tanh";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    View,
    /// Or a cast.
    Copy,
    Computes,
}

/// The name without its runtime's prefix.
fn stem(op: &OpRecord) -> &str {
    op.name.rsplit(['.', ':']).next().unwrap_or_default().trim_start_matches('_')
}

impl Kind {
    /// A name is only believed until a stretch fails: then its views' values are checked too.
    pub fn of(op: &OpRecord) -> Self {
        let is_among = |names: &str, stem: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(stem));
        let ([data, others @ ..], [output, ..]) = (&op.inputs[..], &op.outputs[..]) else { return Self::Computes };
        let reads_more = others.iter().any(is_float) && !stem(op).ends_with("_as") && !stem(op).ends_with("Like");
        match () {
            () if op.failure.is_some() || reads_more || (is_float(data) && !is_float(output)) => Self::Computes,
            () if is_among(VIEWS, stem(op).trim_end_matches('_')) => Self::View,
            () if others.is_empty() && is_among("cat concat stack", stem(op)) => Self::Copy,
            () if is_among(COPIES, stem(op)) => Self::Copy,
            () => Self::Computes,
        }
    }
}

/// Whether the absolute error of its input becomes a relative one.
pub fn exponentiates(op: &OpRecord) -> bool {
    let name = stem(op).to_ascii_lowercase();
    name.contains("softmax") || name.contains("soft_max") || name == "exp" || name == "flash_attn_ext"
}

/// Whether it is a whole rotary embedding.
pub fn rotates(op: &OpRecord) -> bool {
    stem(op).eq_ignore_ascii_case("rope")
}

/// Whether it has one output of numbers, and a name in capitals, as ggml's ops do.
pub fn is_ggml(op: &OpRecord) -> bool {
    let is_capital = |c: u8| c.is_ascii_uppercase() || c.is_ascii_digit() || c == b'_';
    op.name.bytes().all(is_capital) && op.failure.is_none() && matches!(&op.outputs[..], [output] if is_real(output))
}

/// Whether it is ggml's product, of each row of one input with each row of the other. A third input picks one of
/// several weights for each row.
pub fn multiplies(op: &OpRecord) -> bool {
    matches!((op.name.as_str(), op.inputs.len()), ("MUL_MAT", 2) | ("MUL_MAT_ID", 3))
}

pub fn is_ggml_softmax(op: &OpRecord) -> bool {
    op.name == "SOFT_MAX"
}

/// Whether it ranks values, as a router of ggml's does its experts.
pub fn ranks(op: &OpRecord) -> bool {
    op.name == "ARGSORT"
}

pub fn is_product(op: &OpRecord) -> bool {
    ["mul_mat", "linear", "matmul", "mm", "addmm", "gemm"].iter().any(|name| stem(op).eq_ignore_ascii_case(name))
}

/// For a product's weight, whether each of its columns makes one output, as opposed to each of its rows.
/// `None` if the op's name does not tell.
pub fn has_outputs_in_columns(op: &OpRecord, number: usize) -> Option<bool> {
    let may_transpose = op.attributes.iter().any(|(name, _)| name.starts_with("trans"));
    match (stem(op).to_ascii_lowercase().as_str(), number) {
        ("mul_mat" | "mul_mat_id", 0) => Some(false),
        ("linear", 1) if op.name.starts_with("aten.") => Some(false),
        ("mm" | "bmm" | "grouped_mm" | "matmul" | "matmulinteger", 1) | ("addmm", 2) | ("qlinearmatmul", 3) => {
            (!may_transpose).then_some(true)
        }
        _ => None,
    }
}

/// Whether a converter may fold it into the weight and bias of the product before it.
pub fn is_foldable(op: &OpRecord) -> bool {
    let name = stem(op).to_ascii_lowercase();
    name.contains("batch") || ["mul", "div", "sub"].contains(&name.trim_end_matches('_'))
}

/// At inference it changes nothing.
pub fn is_dropout(op: &OpRecord) -> bool {
    stem(op).eq_ignore_ascii_case("dropout")
}

/// Whether it only turns floats into integer codes, or back.
pub fn converts_codes(op: &OpRecord) -> bool {
    stem(op).to_ascii_lowercase().ends_with("quantizelinear")
}

/// Whether each element of its output depends on only that element of its inputs, if they are all of one size.
pub fn is_elementwise(op: &OpRecord) -> bool {
    let stem = stem(op).trim_start_matches("QLinear").trim_end_matches('_');
    ELEMENTWISE.split(' ').any(|name| name.eq_ignore_ascii_case(stem))
}

pub fn normalises(op: &OpRecord) -> bool {
    matches!(op.name.as_str(), "NORM" | "RMS_NORM")
}

pub fn scales(op: &OpRecord) -> bool {
    stem(op).eq_ignore_ascii_case("mul")
}

/// Whether it only puts its first input's rows into a larger tensor, such as a KV cache.
pub fn stores(op: &OpRecord) -> bool {
    op.name == "SET_ROWS" && !op.inputs.is_empty()
}

pub fn adds(op: &OpRecord) -> bool {
    stem(op).eq_ignore_ascii_case("add")
}

pub fn rectifies(op: &OpRecord) -> bool {
    stem(op).trim_end_matches('_').eq_ignore_ascii_case("relu")
}

pub fn is_random(op: &OpRecord) -> bool {
    stem(op).to_ascii_lowercase().starts_with("rand")
}

/// Whether it stands for a write to state by the op before it.
pub fn is_update(op: &OpRecord) -> bool {
    op.name.ends_with(".update")
}

/// Whether it stands for running the whole model again with fused kernels.
pub fn is_fusions(op: &OpRecord) -> bool {
    stem(op) == "fusions"
}

pub fn writes(op: &OpRecord) -> bool {
    op.inputs.iter().any(|input| input.direction == Direction::InPlace)
}

/// Whether its later outputs are the program's even if nothing reads them: state, or what a graph returns.
/// Those of other ops, as a norm's mean, are the kernel's own affair.
pub fn keeps_side_outputs(op: &OpRecord) -> bool {
    let is_graph = op.name.starts_with("torch.compile") || op.name.starts_with("higher_order.");
    writes(op) || (is_graph && !op.name.contains("attention"))
}

/// How finely some ops compute.
#[derive(Clone, Copy, Default)]
pub struct Precision {
    /// The relative error of one rounding, or 0 for integers.
    pub unit: f64,
    /// The bits of integer codes that stand for floats.
    pub code_bits: Option<u32>,
    /// Their relative noise, if their values have told it.
    pub code_noise: Option<f64>,
    /// The step of quantised blocks, as a share of their largest value. What that does to an op is its `Noise`.
    pub block_unit: f64,
    pub has_float16: bool,
}

impl Precision {
    pub fn of<'a>(ops: impl IntoIterator<Item = &'a OpRecord>) -> Self {
        ops.into_iter().fold(Self::default(), |all, op| {
            let dtypes = || op.operands().filter_map(|(_, operand)| Some((operand, operand.outline.as_ref()?.dtype)));
            let codes = dtypes().filter(|&(operand, dtype)| dtype.is_integer() && element_count(operand) > Some(1));
            // torch's quantised ops hide their codes in an object.
            let bits =
                codes.map(|(_, dtype)| u32::from(dtype.bits())).chain(op.name.starts_with("quantized").then_some(8));
            let coarsest = |in_blocks: bool| {
                let operands = op.operands().filter(|(_, operand)| block_dtype(operand).is_some() == in_blocks);
                operands.map(|(_, operand)| rounding(operand)).fold(0.0, f64::max)
            };
            // ggml looks these up in a table of float16, whatever the dtype.
            let is_tabled = ["GELU", "GELU_QUICK", "GEGLU", "GEGLU_QUICK"].contains(&op.name.as_str());
            all.with(Self {
                unit: coarsest(false).max(if is_tabled { DType::FLOAT16.unit_roundoff() } else { 0.0 }),
                block_unit: coarsest(true),
                code_bits: bits.filter(|bits| (2..=8).contains(bits)).min(),
                code_noise: None,
                has_float16: dtypes().any(|(_, dtype)| dtype == DType::FLOAT16),
            })
        })
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            unit: self.unit.max(other.unit),
            block_unit: self.block_unit.max(other.block_unit),
            code_bits: self.code_bits.into_iter().chain(other.code_bits).min(),
            code_noise: self.code_noise.or(other.code_noise),
            has_float16: self.has_float16 || other.has_float16,
        }
    }

    /// Small integers that both runs have, such as masks or pixels, are no codes.
    pub fn beside(self, golden: Self) -> Self {
        Self { code_bits: self.code_bits.filter(|_| golden.code_bits.is_none()), ..self.with(golden) }
    }

    /// Without what is quantised.
    pub fn of_floats(self) -> Self {
        Self { code_bits: None, block_unit: 0.0, ..self }
    }

    /// What one step may add. Sums in another order and approximate functions cost more than one rounding of float32.
    pub fn step_error(self) -> f64 {
        let float = self.unit.max((self.unit * 256.0).min(1.6e-5)).max((self.unit * 1e5).min(1e-11));
        // Codes that cannot be seen are taken to spread over a fourteenth of their range, as those with outliers do.
        let codes = self.code_bits.map_or(0.0, |bits| self.code_noise.unwrap_or(4.0 / f64::from(1 << bits)));
        float.max(self.block_unit).max(codes)
    }

    /// Whether an error that matters could hide in the rounding.
    pub fn is_coarse(self) -> bool {
        self.step_error() > 1e-4
    }
}
