//! One GGUF file. Everything that its header claims is checked when it is opened.

use super::metadata::read_value;
use super::reader::Reader;
use crate::checkpoint::file::Contents;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Desc, Dims, MAX_RANK};
use crate::tensor::TensorRef;
use std::collections::BTreeMap;

pub const MAGIC: &[u8; 4] = b"GGUF";
const ALIGNMENT_KEY: &str = "general.alignment";
const DEFAULT_ALIGNMENT: u32 = 32;
const MISALIGNED_PART: &str = "its data has another alignment than its header states, so llama.cpp refuses or \
    misreads it; llama-gguf-split and the gguf package write such parts unless the model's \"general.alignment\" is 32";
/// With an empty name, and a value of one byte or no dimension.
const LEAST_PAIR_BYTES: u64 = 13;
const LEAST_ENTRY_BYTES: u64 = 24;
/// ggml's types that are no dtypes.
const OTHER_TYPES: [(u32, &str); 11] = [
    (4, "Q4_2"),
    (5, "Q4_3"),
    (9, "Q8_1"),
    (15, "Q8_K"),
    (31, "Q4_0_4_4"),
    (32, "Q4_0_4_8"),
    (33, "Q4_0_8_8"),
    (36, "IQ4_NL_4_4"),
    (37, "IQ4_NL_4_8"),
    (38, "IQ4_NL_8_8"),
    (41, "Q1_0"),
];

struct Entry {
    name: String,
    desc: Desc,
    /// From the start of the data.
    offset: u64,
}

/// `file` is a uint8 vector that nothing else writes.
pub fn parse(file: &TensorRef) -> Result<Contents> {
    let reader = &mut Reader::new(file);
    ensure!(reader.bytes(MAGIC.len())? == MAGIC, BadFile, "this is not a GGUF file");
    match reader.number(4)? as u32 {
        2 | 3 => {}
        version if matches!(version.swap_bytes(), 1..=3) => {
            return Err(error!(Unsupported, "big-endian GGUF is not supported; gguf-convert-endian converts it"));
        }
        version => return Err(error!(Unsupported, "GGUF version {version} is not supported; 2 and 3 are")),
    }
    let (entry_count, pair_count) = (reader.count(LEAST_ENTRY_BYTES)?, reader.count(LEAST_PAIR_BYTES)?);

    let mut metadata = BTreeMap::new();
    for _ in 0..pair_count {
        let key = reader.name()?;
        ensure!(!metadata.contains_key(&key), BadFile, "the metadata has the key {key:?} twice");
        let value = read_value(reader).map_err(|error| error.context(format_args!("metadata {key:?}")))?;
        metadata.insert(key, value);
    }
    let alignment = metadata.get(ALIGNMENT_KEY).map_or(Some(DEFAULT_ALIGNMENT), |text| text.parse().ok());
    let Some(alignment @ 1..) = alignment else {
        return Err(error!(BadFile, "its {ALIGNMENT_KEY:?} is not a positive 32-bit integer"));
    };

    let mut entries = Vec::new();
    for _ in 0..entry_count {
        let name = reader.name()?;
        let desc = describe(reader).map_err(|error| error.context(format_args!("tensor {name:?}")))?;
        entries.push(Entry { name, desc, offset: reader.number(8)? });
    }
    let placed = |alignment: u32| place(&entries, file, reader.position(), alignment as usize);
    let tensors = placed(alignment).map_err(|error| {
        let is_misaligned = mistaken_alignments(&metadata).any(|other| placed(other).is_ok());
        if is_misaligned { error.context(MISALIGNED_PART) } else { error }
    })?;
    Ok(Contents { tensors, metadata, ..Contents::default() })
}

/// Those that a part may really have. llama-gguf-split states the model's in the first part, but pads to the default.
/// The gguf package pads every part to the model's, but states it only in the first.
fn mistaken_alignments(metadata: &BTreeMap<String, String>) -> impl Iterator<Item = u32> {
    let powers = match metadata.get("split.no") {
        Some(_) if metadata.contains_key(ALIGNMENT_KEY) => DEFAULT_ALIGNMENT.ilog2()..DEFAULT_ALIGNMENT.ilog2() + 1,
        Some(index) if index != "0" => 3..21,
        _ => 0..0,
    };
    powers.map(|power| 1 << power)
}

fn describe(reader: &mut Reader) -> Result<Desc> {
    let rank = reader.number(4)? as usize;
    ensure!(rank <= MAX_RANK, BadFile, "it has {rank} dimensions; the limit is {MAX_RANK}");
    // ggml lists the innermost first.
    let mut shape = Dims::from_elem(0, rank);
    for extent in shape.iter_mut().rev() {
        *extent = reader.number(8)? as i64;
    }
    let number = reader.number(4)? as u32;
    let dtype = DType::of_ggml(number).ok_or_else(|| match OTHER_TYPES.iter().find(|(known, _)| *known == number) {
        Some((_, name)) => error!(Unsupported, "ggml's type {name} ({number}) is not supported"),
        None => error!(Unsupported, "ggml's type {number} is unknown"),
    })?;
    Desc::row_major(dtype, &shape).map_err(|error| error!(BadFile, "{error}"))
}

/// As in llama.cpp, each tensor must follow the one before. Forks give other blocks to the same type's number, and only
/// a gap shows that.
fn place(entries: &[Entry], file: &TensorRef, header: usize, alignment: usize) -> Result<BTreeMap<String, TensorRef>> {
    let (size, data) = (file.byte_size(), header.next_multiple_of(alignment));
    let (mut tensors, mut due, mut last) = (BTreeMap::new(), 0, String::from("the header"));
    for &Entry { ref name, ref desc, offset } in entries {
        ensure!(!tensors.contains_key(name), BadFile, "two tensors are named {name:?}");
        let fault = if offset < due as u64 { "overlaps" } else { "leaves a gap after" };
        ensure!(
            offset == due as u64,
            BadFile,
            "tensor {name:?} {fault} {last}: its offset is {offset}, not {due}, with an alignment of {alignment}"
        );
        let end = (data + due).saturating_add(desc.byte_size());
        ensure!(end <= size, BadFile, "the file is truncated: tensor {name:?} ends at byte {end}, but it has {size}");
        last = format!("{name:?}");
        tensors.insert(name.clone(), file.part(desc.clone(), data + due)?);
        due = (end - data).next_multiple_of(alignment);
    }
    ensure!(size <= data + due, BadFile, "the file has {} bytes after {last} and its padding", size - data - due);
    Ok(tensors)
}
