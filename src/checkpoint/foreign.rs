//! Files that are often found where a safetensors file was expected.

use crate::error::{Result, ensure, error};
use std::collections::BTreeMap;
use std::path::Path;

/// Fails, saying what the file is and what to do about it, if its first bytes are those of a known kind.
pub fn refuse(start: &[u8]) -> Result<()> {
    let kind = match start {
        _ if start.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer, not the file that it stands for; run `git lfs pull`"
        }
        [b'G', b'G', b'U', b'F', ..] => "a GGUF file, which is opened by its own name and not through a folder",
        [b'P', b'K', 3, 4, ..] if first_member(start).is_some_and(|name| name.ends_with(b".npy")) => {
            "a NumPy .npz archive; load it with NumPy"
        }
        [b'P', b'K', 3, 4, ..] => {
            "a zip archive, as torch.save makes of a pickle, which Tenport does not run; save it as safetensors"
        }
        // The start of torch's older files, and of any pickle with frames.
        [0x80, 2, 0x8a, ..] | [0x80, 4 | 5, 0x95, ..] => "a pickle, which Tenport does not run; save it as safetensors",
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "a NumPy .npy file; load it with NumPy",
        // A protobuf of the IR version, and then the producer, domain, model version, graph or operator set.
        [0x08, 1..=0x1f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => {
            "an ONNX model, which Tenport does not read; use the model's safetensors files"
        }
        [b'<', b'!' | b'h' | b'?', ..] => "a web page, probably from a download that failed",
        _ => return Ok(()),
    };
    Err(error!(BadFile, "this is {kind}"))
}

/// Fails for a rank's file of torch's `HuggingFaceStorageWriter`. It says where its pieces start, but not how large the
/// tensors are, so only its name tells the first rank's from a whole model.
pub fn refuse_torch_rank(path: &Path, metadata: &BTreeMap<String, String>) -> Result<()> {
    let Some(pieces) = metadata.get("DCP_SHARDING_INFO") else { return Ok(()) };
    let mut offsets = pieces.split("\"saved_offsets\"").skip(1).filter_map(|rest| rest.split(']').next());
    let is_inner = offsets.any(|list| list.bytes().any(|byte| matches!(byte, b'1'..=b'9')));
    ensure!(
        !is_inner && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"shard-")),
        BadFile,
        "{}: this is one rank's file of torch.distributed.checkpoint, whose tensors may be pieces; save with \
         enable_consolidation=True, or join the files with torch's consolidate_safetensors_files",
        path.display()
    );
    Ok(())
}

/// The name of a zip archive's first file.
fn first_member(archive: &[u8]) -> Option<&[u8]> {
    let length = u16::from_le_bytes(*archive.get(26..)?.first_chunk()?);
    archive.get(30..)?.get(..length.into())
}
