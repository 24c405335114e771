//! Any file is refused as damaged, or opens to tensors that can be read and that survive another save.

use super::calls::{MAX_BYTES, MAX_ELEMENTS};
use super::input::Input;
use crate::checkpoint::{Checkpoint, save};
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::Error;
use crate::mesh::AnyTensor;
use crate::tensor::TensorRef;
use serde_json::{Value, json};
use std::sync::LazyLock;

/// A file with each kind of entry.
pub(super) const FROZEN: &[u8] = include_bytes!("../../data/checkpoints/version1.safetensors");

/// Its header, with its manifest parsed in place.
static HEADER: LazyLock<Value> = LazyLock::new(|| {
    let mut header: Value = serde_json::Deserializer::from_slice(&FROZEN[8..]).into_iter().next().unwrap().unwrap();
    let manifest = &mut header["__metadata__"]["tenport"];
    *manifest = serde_json::from_str(manifest.as_str().unwrap()).unwrap();
    header
});

/// An input is a file if it looks like one. Otherwise it edits a valid header, which reaches past the JSON parser.
pub fn check(data: &[u8]) {
    let file = if data.get(8) == Some(&b'{') { data.to_vec() } else { edited(&mut Input::new(data)) };
    let checkpoint = match Checkpoint::from_bytes(&file) {
        Ok(checkpoint) => checkpoint,
        Err(error) => return assert!(matches!(error, Error::BadFile(_) | Error::Unsupported(_)), "{error:?}"),
    };
    let theirs = safetensors::SafeTensors::deserialize(&file).expect("other readers refuse this file");
    for (name, entry) in checkpoint.tensors() {
        if let AnyTensor::Single(tensor) = entry {
            let stored = theirs.iter().find(|(stored, _)| stored.replace('\0', "␀").as_bytes() == name.to_bytes());
            assert!(tensor.bytes() == stored.unwrap().1.data());
        }
        assert_readable(entry);
    }
    // Saving waits for the disk, so only some inputs do it.
    if data.len().is_multiple_of(8) {
        assert_survives_a_save(&checkpoint);
    }
}

pub(super) fn assert_readable(entry: &AnyTensor) {
    match entry {
        AnyTensor::Single(tensor) => read(tensor),
        AnyTensor::Mesh(tensor) => {
            tensor.present().for_each(|(_, shard)| read(shard));
            if tensor.global_desc().is_ok_and(|desc| desc.count() <= MAX_ELEMENTS) {
                let gathered = tensor.gather(&Options::logical(tensor.model().desc()), Destination::Fresh);
                assert!(matches!(gathered, Ok(_) | Err(Error::Unavailable(_) | Error::Unsupported(_))));
            }
        }
    }
}

fn read(tensor: &TensorRef) {
    let values = convert::convert(tensor, &Options::logical(tensor.desc()), Destination::Fresh).unwrap();
    assert_eq!(values.desc().shape(), tensor.desc().shape());
}

fn assert_survives_a_save(checkpoint: &Checkpoint) {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let entries: Vec<_> =
        checkpoint.tensors().iter().map(|(name, entry)| (name.to_str().unwrap(), entry.clone())).collect();
    match save(&path, &entries, &[]) {
        Err(_) if entries.iter().any(|(name, _)| *name == "__metadata__") => return,
        result => result.unwrap(),
    }
    let single = |tensor: &TensorRef| {
        // The spare bits of a packed tensor's last byte are not kept.
        let bytes = convert::duplicate(tensor).unwrap().bytes();
        (tensor.desc().clone(), bytes)
    };
    let summary = |checkpoint: &Checkpoint| -> Vec<_> {
        let entries = checkpoint.tensors().iter().map(|(name, entry)| match entry {
            AnyTensor::Single(tensor) => (name.clone(), String::new(), vec![Some(single(tensor))]),
            AnyTensor::Mesh(tensor) => {
                let shards = tensor.shards().iter().map(|shard| shard.as_ref().map(single));
                (name.clone(), format!("{:?} {:?}", tensor.sharding(), tensor.global_shape()), shards.collect())
            }
        });
        entries.collect()
    };
    assert_eq!(summary(&Checkpoint::open_as_stored(&path).unwrap()), summary(checkpoint));
}

pub(super) fn edited(input: &mut Input) -> Vec<u8> {
    let mut header = HEADER.clone();
    for _ in 0..=input.below(6) {
        let value = replacement(input, &mut header);
        let parent = if input.any() { header.pointer_mut("/__metadata__/tenport") } else { Some(&mut header) };
        let Some(node) = parent.map(|parent| descend(input, parent)) else { continue };
        match (node, input.below(4)) {
            (Value::Array(items), 0) => items.insert(input.below(items.len() + 1), value),
            (Value::Array(items), 1) => drop(items.pop()),
            (Value::Object(fields), 0) => drop(fields.insert(name(input), value)),
            (Value::Object(fields), 1) => drop(fields.remove(&name(input))),
            (node, _) => *node = value,
        }
    }
    let data_len = if input.rarely() { input.below(2000) } else { fit_ranges(&mut header) };
    if let Some(manifest) = header.pointer_mut("/__metadata__/tenport") {
        *manifest = manifest.to_string().into();
    }
    let json = header.to_string().into_bytes();
    [&(json.len() as u64).to_le_bytes()[..], &json, &input.contents(data_len)].concat()
}

/// Gives each entry the range that its shape asks for, so that most edits get past that check.
fn fit_ranges(header: &mut Value) -> usize {
    let entries = header.as_object_mut().into_iter().flat_map(|entries| entries.values_mut());
    entries.fold(0, |start, entry| {
        let size = || {
            let dtype: safetensors::Dtype = serde_json::from_value(entry.get("dtype")?.clone()).ok()?;
            let mut extents = entry.get("shape")?.as_array()?.iter();
            let bits = extents.try_fold(dtype.bitsize(), |bits, n| bits.checked_mul(n.as_u64()? as usize))?;
            Some(bits / 8).filter(|&bytes| bytes <= MAX_BYTES)
        };
        let Some(size) = size() else { return start };
        entry["data_offsets"] = json!([start, start + size]);
        start + size
    })
}

pub(super) fn descend<'a>(input: &mut Input, node: &'a mut Value) -> &'a mut Value {
    let children = node.as_array().map(Vec::len).or(node.as_object().map(|fields| fields.len())).unwrap_or(0);
    if children == 0 || input.below(6) == 5 {
        return node;
    }
    let chosen = input.below(children);
    let child = match node {
        Value::Object(fields) => fields.values_mut().nth(chosen).unwrap(),
        items => &mut items[chosen],
    };
    descend(input, child)
}

fn name(input: &mut Input) -> String {
    let fields = ["tile", "padded_shape", "subbyte_padded", "global_shape", "shard", "replicate", "per_device"];
    match input.below(5) {
        0 => input.pick(&fields).into(),
        1 => input.pick(&HEADER.as_object().unwrap().keys().collect::<Vec<_>>()).clone(),
        2 => input.pick(DType::scalars()).1.to_string() + input.pick(&["", "_x2", "_x3", "_x65535", "_x0"]),
        3 => input.pick(&["U8", "BOOL", "F4", "F6_E2M3", "BF16", "C64", "F64"]).into(),
        _ => input.any(),
    }
}

fn replacement(input: &mut Input, header: &mut Value) -> Value {
    match input.below(7) {
        0 => input.extent().into(),
        1 => (input.extreme() as u64).into(),
        2 => input.shape().into(),
        3 => name(input).into(),
        4 => input.any::<bool>().into(),
        5 => Value::Null,
        _ => descend(input, header).clone(),
    }
}
