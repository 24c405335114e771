//! NVIDIA ModelOpt's exports of 8-bit floats and NVFP4.

use super::settings::Settings;
use super::stored::{Stored, unpacked};
use super::weight::Weight;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::Desc;
use crate::tensor::{Tensor, TensorRef};

const FP4_BLOCK: i64 = 16;
const FP8_BLOCK: i64 = 128;

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Tensor,
    Rows,
    Blocks,
    Nvfp4,
}

const ALGORITHMS: [(&str, Scheme); 5] = [
    ("FP8", Scheme::Tensor),
    ("FP8_PER_CHANNEL_PER_TOKEN", Scheme::Rows),
    ("FP8_PB_WO", Scheme::Blocks),
    ("NVFP4", Scheme::Nvfp4),
    ("W4A16_NVFP4", Scheme::Nvfp4),
];

/// The schemes of the model's layers. No two fit the same tensors and read them differently. There are none if only
/// the key-value cache is quantised.
pub struct ModelOpt(Vec<Scheme>);

impl ModelOpt {
    pub fn new(settings: &Settings) -> Result<Self> {
        let algorithm = settings.text(&["quant_algo"])?;
        let has_cache = ["kv_cache_quant_algo", "kv_cache_scheme"].iter().any(|key| settings.all(key).next().is_some());
        if algorithm.is_none() && has_cache {
            return Ok(Self(Vec::new()));
        }
        if algorithm.is_none_or(|algorithm| algorithm != "mixed_precision") {
            return Ok(Self(vec![Scheme::new(settings)?]));
        }
        let mut schemes = Vec::new();
        for (_, layer) in settings.all("quantized_layers").filter_map(|layers| layers.as_object()).flatten() {
            let scheme = Scheme::new(&Settings(vec![("quantized_layers", layer.clone())]))?;
            schemes.extend((!schemes.contains(&scheme)).then_some(scheme));
        }
        ensure!(!schemes.is_empty(), BadFile, "ModelOpt's MIXED_PRECISION has no \"quantized_layers\"");
        Ok(Self(schemes))
    }

    pub fn take(&self, name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
        ensure!(!name.ends_with("_weight_scale"), Unsupported, "ModelOpt's fused experts are not supported");
        let scales_inputs = name.ends_with("pre_quant_scale");
        ensure!(!scales_inputs, Unsupported, "ModelOpt's scaling of a layer's inputs is not supported");
        let is_weight = name == "weight" || name.ends_with(".weight");
        let Some(scale) = is_weight.then(|| stored.take(&format!("{name}_scale"))).flatten() else { return Ok(None) };
        let (codes, factor) = (stored.require(name)?, stored.take(&format!("{name}_scale_2")));
        let rank = codes.desc().rank();
        ensure!(rank == 2, Unsupported, "it has rank {rank}; of ModelOpt's weights, only matrices are supported");
        let mut readings = self.0.iter().map(|scheme| scheme.read(&codes, &scale, factor.as_ref()));
        let first =
            readings.next().ok_or_else(|| error!(BadFile, "it has a scale, but the config has no \"quant_algo\""))?;
        let weight = first.or_else(|error| readings.find_map(Result::ok).ok_or(error))?;
        Ok(Some((name.into(), weight)))
    }
}

impl Scheme {
    fn new(settings: &Settings) -> Result<Self> {
        let name = settings.text(&["quant_algo"])?.unwrap_or_default().to_ascii_uppercase();
        let Some(&(_, scheme)) = ALGORITHMS.iter().find(|(known, _)| *known == name) else {
            let known = ALGORITHMS.map(|(name, _)| name);
            return Err(error!(Unsupported, "ModelOpt's quant_algo {name:?} is not supported; these are: {known:?}"));
        };
        let due = if scheme == Self::Nvfp4 { FP4_BLOCK } else { FP8_BLOCK };
        let size = settings.integer(&["group_size"])?.filter(|_| matches!(scheme, Self::Nvfp4 | Self::Blocks));
        let size = size.unwrap_or(due);
        ensure!(size == due, Unsupported, "ModelOpt's {name} in groups of {size} is not supported, only of {due}");
        Ok(scheme)
    }

    fn read(self, codes: &TensorRef, scale: &TensorRef, factor: Option<&TensorRef>) -> Result<Weight> {
        let (dtype, scale_dtype) = (codes.desc().dtype(), scale.desc().dtype());
        let is_fp8 = |dtype: DType| dtype.to_string() == "float8_e4m3fn";
        if self == Self::Nvfp4 {
            ensure!(
                dtype == DType::UINT8 && is_fp8(scale_dtype),
                BadFile,
                "it is {dtype} with scales of {scale_dtype}, but the config's NVFP4 is uint8 with float8_e4m3fn"
            );
            let factor = factor.filter(|factor| factor.desc().count() == 1);
            let factor =
                factor.ok_or_else(|| error!(BadFile, "its weight_scale_2 is missing, or is not one number"))?;
            let weight = Weight::new(unpacked(codes, DType::FLOAT4)?, scale)?;
            let block = weight.fitting(&[FP4_BLOCK]).ok_or_else(|| weight.misfit("NVFP4's blocks of 16"))?;
            // ModelOpt reads both zeros as positive.
            let zero = Tensor::from_bytes(Desc::row_major(DType::FLOAT32, &[])?, &(-0f32).to_ne_bytes())?;
            return Ok(Weight { block, factor: Some(factor.reshape(&[])?), zero_point: Some(zero), ..weight });
        }
        ensure!(
            is_fp8(dtype) && scale_dtype.is_wide_float() && factor.is_none(),
            BadFile,
            "it is {dtype} with scales of {scale_dtype}, but the config's FP8 is float8_e4m3fn with one wider scale"
        );
        let (sides, wanted) = match self {
            Self::Tensor => ([i64::MAX; 2], "the config's one scale"),
            Self::Rows => ([1, i64::MAX], "the config's scale for each row"),
            _ => ([FP8_BLOCK; 2], "the config's blocks of 128"),
        };
        let scale = match *scale.desc().shape() {
            [rows, 1, columns, 1] => &scale.reshape(&[rows, columns])?,
            _ => scale,
        };
        let weight = Weight::new(codes.clone(), scale)?;
        let block = weight.fitting(&sides).ok_or_else(|| weight.misfit(wanted))?;
        Ok(Weight { block, rounds_scale: true, ..weight })
    }
}
