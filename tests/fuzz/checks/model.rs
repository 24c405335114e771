//! Any model's folder is refused, or opens to readable weights from its own files and to a config without quantisation.

use super::checkpoint::descend;
use super::input::Input;
use crate::checkpoint::{Checkpoint, Options};
use crate::convert::{self, Destination};
use crate::error::Error;
use crate::mesh::AnyTensor;
use safetensors::tensor::{Dtype, TensorView};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

type Stored = Vec<(&'static str, Dtype, Vec<usize>)>;

const OUTSIDE: &str = "outside.safetensors";
const TEXTS: [&str; 29] = [
    "gpt2",
    "gemm",
    "MIXED_PRECISION",
    "FP8_PER_CHANNEL_PER_TOKEN",
    "gptqmodel:2.1.x",
    "mxfp8",
    "gptq",
    "gptq_v2",
    "awq",
    "modelopt",
    "FP8",
    "FP8_PB_WO",
    "fp8",
    "fbgemm_fp8",
    "mxfp4",
    "compressed-tensors",
    "int",
    "float",
    "tensor",
    "channel",
    "group",
    "block",
    "float16",
    "int8",
    "",
    ".",
    "../outside.safetensors",
    "./0.safetensors",
    "1.safetensors/../../outside.safetensors",
];
const SPLICES: [&str; 9] = ["\"", "\\", "\\\"", "NaN", "-Infinity", "é", "\u{feff}", "{", "\0"];

pub fn check(data: &[u8]) {
    let input = &mut Input::new(data);
    let (quantization, mut stored) = valid_model(input);
    let homes = stored.iter().enumerate().map(|(at, (name, ..))| (*name, format!("{}.safetensors", at % 2)));
    let mut index = json!({"weight_map": Value::from_iter(homes)});
    let mut config = json!({"dtype": "bfloat16", "model_type": "gpt2", "text_config": {"model_type": "qwen"}});
    let mut own = own_file(&quantization).filter(|_| input.any());
    if own.is_none() || input.any() {
        config["quantization_config"] = quantization;
    }
    let (edits, mut splices) = (input.below(4), [0; 3]);
    for _ in 0..edits {
        match input.below(8) {
            0 => *descend(input, &mut index) = replacement(input),
            1 => *descend(input, &mut config) = replacement(input),
            2 => *descend(input, own.as_mut().map_or(&mut config, |own| &mut own.1)) = replacement(input),
            3 => splices[input.below(3)] += 1,
            _ => edit_tensor(input, &mut stored),
        }
    }

    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    fs::create_dir(&folder).unwrap();
    fs::write(root.path().join(OUTSIDE), "must never be opened").unwrap();
    fs::write(folder.join("model.safetensors.index.json"), spliced(input, &index, splices[0])).unwrap();
    fs::write(folder.join("config.json"), spliced(input, &config, splices[1])).unwrap();
    if let Some((name, settings)) = own {
        fs::write(folder.join(name), spliced(input, &settings, splices[2])).unwrap();
    }
    write_shards(input, &stored, &folder);

    match Checkpoint::open_with(&folder, &Options { read_only: input.any(), ..Options::default() }) {
        Ok(model) => assert_usable(&model),
        Err(error) => {
            assert!(edits > 0 && !matches!(error, Error::Internal(_) | Error::OutOfMemory(_)), "{error:?}");
            assert!(!error.to_string().contains(&format!("{OUTSIDE}: ")), "{error}");
        }
    }
}

fn assert_usable(model: &Checkpoint) {
    assert!(!model.config().unwrap().to_str().unwrap().contains("\n  \"quantization_config\""));
    for (_, tensor) in model.tensors() {
        let AnyTensor::Single(tensor) = tensor else { unreachable!() };
        let values = convert::convert(tensor, &convert::Options::default(), Destination::Fresh).unwrap();
        assert_eq!(values.desc().shape(), tensor.desc().shape());
    }
}

fn valid_model(input: &mut Input) -> (Value, Stored) {
    use Dtype::*;
    let compressed =
        |weights| json!({"quant_method": "compressed-tensors", "config_groups": {"0": {"weights": weights}}});
    match input.below(10) {
        0 => (
            json!({"quant_method": "fp8", "weight_block_size": [2, 4]}),
            vec![("a.weight", F8_E4M3, vec![3, 5]), ("a.weight_scale_inv", F32, vec![2, 2])],
        ),
        1 => (
            json!({"quant_method": "mxfp4"}),
            vec![("a_blocks", U8, vec![2, 3, 1, 16]), ("a_scales", U8, vec![2, 3, 1])],
        ),
        2 => (
            compressed(json!({"num_bits": 8, "type": "int", "strategy": "block", "block_structure": [2, 4]})),
            vec![
                ("a.weight", I8, vec![3, 5]),
                ("a.weight_scale", F16, vec![2, 2]),
                ("a.weight_zero_point", I8, vec![2, 2]),
            ],
        ),
        3 => (
            compressed(json!({"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16})),
            vec![
                ("a.weight_packed", U8, vec![3, 16]),
                ("a.weight_scale", F8_E4M3, vec![3, 2]),
                ("a.weight_global_scale", F32, vec![1]),
            ],
        ),
        4 => (
            json!({"quant_method": "fbgemm_fp8"}),
            vec![("e.down_proj", F8_E4M3, vec![2, 4, 3]), ("e.down_proj_scale", F32, vec![2, 3, 1])],
        ),
        5 => (
            json!({"quant_method": "fp8"}),
            vec![
                ("a.shard_0.weight", F8_E4M3, vec![3, 5]),
                ("a.shard_1.weight", F8_E4M3, vec![2, 5]),
                ("a.weight_scale", BF16, vec![1]),
            ],
        ),
        6 => {
            let bits = input.pick(&[4, 2, 3, 8]);
            let words = |codes: usize| (codes * bits).div_ceil(32);
            (
                json!({"quant_method": "gptq", "format": "gptq_v2", "bits": bits, "group_size": 7, "desc_act": true,
                       "dynamic": {"+:b": {"group_size": 7}}, "meta": {"quantizer": ["gptqmodel:5.0.0"]}}),
                vec![
                    ("a.qweight", I32, vec![words(13), 11]),
                    ("a.qzeros", I32, vec![2, words(11)]),
                    ("a.scales", F16, vec![2, 11]),
                    ("a.g_idx", I32, vec![13]),
                ],
            )
        }
        7 => (
            json!({"quant_method": "awq", "version": "gemm", "bits": 4, "group_size": 2}),
            vec![("a.qweight", I32, vec![3, 2]), ("a.qzeros", I32, vec![2, 2]), ("a.scales", BF16, vec![2, 16])],
        ),
        8 => (
            json!({"quant_method": "modelopt", "quant_algo": input.pick(&["NVFP4", "MIXED_PRECISION"]),
                   "group_size": 16, "quantized_layers": {"a": {"quant_algo": "NVFP4", "group_size": 16}}}),
            vec![
                ("a.weight", U8, vec![3, 16]),
                ("a.weight_scale", F8_E4M3, vec![3, 2]),
                ("a.weight_scale_2", F32, vec![]),
            ],
        ),
        _ => (
            compressed(json!({"num_bits": 4, "type": "int", "symmetric": false, "group_size": 7})),
            vec![
                ("a.weight_packed", I32, vec![3, 2]),
                ("a.weight_scale", BF16, vec![3, 2]),
                ("a.weight_shape", I64, vec![2]),
                ("a.weight_zero_point", I32, vec![1, 2]),
            ],
        ),
    }
}

/// The same settings as the method's own tools write them, in a file beside the config.
fn own_file(section: &Value) -> Option<(&'static str, Value)> {
    Some(match section["quant_method"].as_str()? {
        "gptq" => ("quantize_config.json", section.clone()),
        "awq" => ("quant_config.json", json!({"w_bit": 4, "q_group_size": 2, "version": "GEMM"})),
        "modelopt" => ("hf_quant_config.json", json!({"quantization": section})),
        "fp8" if section["weight_block_size"].is_array() => (
            "params.json",
            json!({"quantization":
                {"qformat_weight": "fp8_e4m3", "qscheme_weight": "BLOCK", "block_size_out": 2, "block_size_in": 4}}),
        ),
        _ => return None,
    })
}

fn replacement(input: &mut Input) -> Value {
    match input.below(5) {
        0 => input.extreme().into(),
        1 => json!([input.extent(), input.extent()]),
        2 => input.pick(&[json!(null), json!(4), json!(8), json!(0), json!(-1), json!(true), json!({})]),
        _ => input.pick(&TEXTS).into(),
    }
}

fn edit_tensor(input: &mut Input, stored: &mut Stored) {
    use Dtype::*;
    let at = input.below(stored.len());
    let (_, dtype, shape) = &mut stored[at];
    match input.below(4) {
        0 => *dtype = input.pick(&[U8, I8, I32, I64, F32, F64, BF16, F8_E5M2, F8_E8M0, BOOL, C64]),
        1 => shape.truncate(input.below(3)),
        2 => shape.insert(input.below(shape.len() + 1), input.below(3)),
        _ => shape.iter_mut().for_each(|extent| *extent = input.pick(&[*extent, 1, 0, 2, 8])),
    }
}

fn spliced(input: &mut Input, value: &Value, count: usize) -> String {
    let mut text = value.to_string();
    for _ in 0..count {
        let places: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
        text.insert_str(input.pick(&places), input.pick(&SPLICES));
    }
    text
}

fn write_shards(input: &mut Input, stored: &Stored, folder: &Path) {
    let mut contents = |(name, dtype, shape): &(&str, Dtype, Vec<usize>)| {
        let size = shape.iter().product::<usize>() * dtype.bitsize() / 8;
        let extents = [3, 14].into_iter().flat_map(i64::to_le_bytes).cycle();
        match *name {
            "a.weight_shape" => extents.take(size).collect(),
            "a.g_idx" => [1, 0, 0].into_iter().flat_map(i32::to_le_bytes).cycle().take(size).collect(),
            _ => input.contents(size),
        }
    };
    let bytes: Vec<Vec<u8>> = stored.iter().map(&mut contents).collect();
    for shard in 0..2 {
        let own = stored.iter().zip(&bytes).skip(shard).step_by(2);
        let views =
            own.map(|((name, dtype, shape), bytes)| (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap()));
        fs::write(folder.join(format!("{shard}.safetensors")), safetensors::serialize(views, None).unwrap()).unwrap();
    }
}
