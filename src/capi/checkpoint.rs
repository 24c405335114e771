use super::boundary::{
    Growable, Handle, array, c_string, get, guard, lend, object, produce, read_options, release, retain, text,
};
use super::dtype::tenport_dtype_t;
use super::mesh_tensor::tenport_mesh_tensor_t;
use super::status::tenport_status_t;
use super::tensor::tenport_tensor_t;
use crate::checkpoint::{self, Checkpoint, Options, Reading};
use crate::error::{Result, ensure, error};
use crate::feature::{self, Feature};
use crate::mesh::AnyTensor;
use crate::os;
use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

/// An open safetensors or GGUF file, or all those of a model.
pub struct tenport_checkpoint_t;

impl Handle for tenport_checkpoint_t {
    type Ref = Arc<Checkpoint>;
    const FEATURE: Option<Feature> = Some(feature::FILES);
}

/// A name and what it stands for. Exactly one of `tensor` and `mesh_tensor` is not NULL.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_checkpoint_entry_t {
    /// The name, in UTF-8.
    pub name: *const c_char,
    /// A single tensor, or NULL.
    pub tensor: *const tenport_tensor_t,
    /// A mesh tensor, or NULL.
    pub mesh_tensor: *const tenport_mesh_tensor_t,
}

/// One pair of a checkpoint's free-form metadata, in UTF-8.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct tenport_checkpoint_metadata_t {
    /// The pair's name.
    pub key: *const c_char,
    /// Its text.
    pub value: *const c_char,
}

/// How a checkpoint is opened.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct tenport_checkpoint_options_t {
    pub struct_size: usize,
    /// Nonzero refuses all that cannot be dequantised: also codes and scales that Tenport saved without a config, and
    /// a damaged config beside any file. Models are dequantised without it too. It cannot be combined with `as_stored`. With this or `dtype`, any of ggml's
    /// blocks are lazy values, by default of float32.
    pub dequantize: u32,
    /// What dequantised weights round to: bfloat16, float16 or float32. Default: the config's.
    pub dtype: tenport_dtype_t,
    /// Nonzero makes the tensors read-only.
    pub read_only: u64,
    /// Nonzero gives the tensors as the files hold them, so a quantised weight is unscaled codes beside their scales.
    pub as_stored: u32,
    /// Nonzero joins the files of a job's ranks even if their metadata disagree.
    pub ignore_metadata: u32,
}

// SAFETY: integers only, without padding.
unsafe impl Growable for tenport_checkpoint_options_t {}

pub(super) unsafe fn read_path<'a>(path: *const c_char, name: &str) -> Result<&'a Path> {
    let path = c_string(path, name)?;
    ensure!(!path.is_empty(), InvalidArgument, "{name} is empty");
    os::path_of(path)
}

impl tenport_checkpoint_entry_t {
    unsafe fn checked<'a>(&self) -> Result<(&'a str, AnyTensor)> {
        let name = text(self.name, "an entry's name")?;
        Ok((name, read_any_tensor(self.tensor, self.mesh_tensor, format_args!("entry {name:?}"))?))
    }
}

pub(super) unsafe fn read_any_tensor(
    tensor: *const tenport_tensor_t,
    mesh_tensor: *const tenport_mesh_tensor_t,
    holder: impl std::fmt::Display,
) -> Result<AnyTensor> {
    match (object(tensor, "tensor"), object(mesh_tensor, "mesh_tensor")) {
        (Ok(tensor), Err(_)) => Ok(AnyTensor::Single(tensor.to_ref())),
        (Err(_), Ok(tensor)) => Ok(AnyTensor::Mesh(Arc::clone(&tensor))),
        _ => Err(error!(InvalidArgument, "{holder} must have exactly one of tensor and mesh_tensor")),
    }
}

impl tenport_checkpoint_metadata_t {
    unsafe fn checked<'a>(&self) -> Result<(&'a str, &'a str)> {
        let key = text(self.key, "a metadata key")?;
        Ok((key, text(self.value, "a metadata value").map_err(|error| error.context(format_args!("key {key:?}")))?))
    }
}

/// Opens a safetensors or GGUF file, or a model's folder or index, and checks every header.
///
/// A model that config.json calls quantised is dequantised, also if `path` is one of its files: each weight is one lazy
/// value, under the name and shape that transformers gives it, and the scales of weights and activations are not listed.
/// Codes that cannot be dequantised are refused. The option `as_stored` gives them. The files of a job's ranks are joined,
/// unless their metadata disagree on more than which process saved them.
///
/// A GGUF file gives its tensors under its own names, in ggml's dtypes and with row-major shapes. Any part of a split
/// model opens all of it. Metadata that is no string is given as JSON.
///
/// The file is mapped private: exports need no copy, and a write never reaches the file. It may be deleted or replaced
/// while its tensors live. If it is changed in place, calls that read them fail with TENPORT_BAD_FILE. An address that
/// you took before then shows the new bytes, or raises SIGBUS past the file's end.
/// A NUL in a name or in the metadata reads as U+2400, the symbol for one.
///
/// Errors: TENPORT_NOT_FOUND, TENPORT_IO_ERROR, TENPORT_BAD_FILE (truncated, damaged or of another kind),
/// TENPORT_UNSUPPORTED (a newer format version, or a quantisation or a type of ggml's that is not read),
/// TENPORT_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_open(
    path: *const c_char,
    out: *mut *mut tenport_checkpoint_t,
) -> tenport_status_t {
    tenport_checkpoint_open_with(path, ptr::null(), out)
}

/// As tenport_checkpoint_open, with options, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_open_with(
    path: *const c_char,
    options: *const tenport_checkpoint_options_t,
    out: *mut *mut tenport_checkpoint_t,
) -> tenport_status_t {
    produce(out, || {
        let given = read_options(options)?;
        let reading = match (given.dequantize, given.as_stored) {
            (0, 0) => Reading::Default,
            (_, 0) => Reading::Dequantized,
            (0, _) => Reading::AsStored,
            _ => return Err(error!(InvalidArgument, "dequantize and as_stored are both set; choose one")),
        };
        let options = Options {
            reading,
            dtype: given.dtype.optional()?,
            read_only: given.read_only != 0,
            ignore_metadata: given.ignore_metadata != 0,
        };
        Checkpoint::open_with(read_path(path, "path")?, &options).map(Arc::new)
    })
}

/// The text of the model's config.json, borrowed from the checkpoint. It is that of the dequantised model, unless
/// `as_stored` was set. NULL if there is none, and with `as_stored` also for one file or a damaged config.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_config(checkpoint: *const tenport_checkpoint_t) -> *const c_char {
    get(checkpoint, |checkpoint| checkpoint.config().map_or(ptr::null(), CStr::as_ptr))
}

/// Adds a reference, which the caller releases, and returns `checkpoint`. NULL gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_retain(
    checkpoint: *const tenport_checkpoint_t,
) -> *mut tenport_checkpoint_t {
    retain(checkpoint)
}

/// Drops a reference. NULL is fine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_release(checkpoint: *mut tenport_checkpoint_t) {
    release(checkpoint)
}

/// The number of tensors and mesh tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_entry_count(checkpoint: *const tenport_checkpoint_t) -> usize {
    get(checkpoint, |checkpoint| checkpoint.tensors().len())
}

/// An entry, in the order of the names, borrowed from the checkpoint. All NULL beyond the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_entry(
    checkpoint: *const tenport_checkpoint_t,
    index: usize,
) -> tenport_checkpoint_entry_t {
    get(checkpoint, |checkpoint| {
        let entry = checkpoint.tensors().get(index).map(|(name, any)| {
            let (tensor, mesh_tensor) = match any {
                AnyTensor::Single(tensor) => (lend(tensor), ptr::null()),
                AnyTensor::Mesh(tensor) => (ptr::null(), lend(tensor)),
            };
            tenport_checkpoint_entry_t { name: name.as_ptr(), tensor, mesh_tensor }
        });
        entry.unwrap_or_default()
    })
}

/// The tensor of this name, over the mapped file. It may outlive the checkpoint. Asking again gives the same
/// memory. A mesh tensor's name is an invalid argument.
///
/// Errors: TENPORT_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_get(
    checkpoint: *const tenport_checkpoint_t,
    name: *const c_char,
    out: *mut *mut tenport_tensor_t,
) -> tenport_status_t {
    produce(out, || object(checkpoint, "checkpoint")?.tensor(c_string(name, "name")?))
}

/// As tenport_checkpoint_get, for a mesh tensor. Its shards are on the host.
///
/// Errors: TENPORT_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_get_mesh(
    checkpoint: *const tenport_checkpoint_t,
    name: *const c_char,
    out: *mut *mut tenport_mesh_tensor_t,
) -> tenport_status_t {
    produce(out, || object(checkpoint, "checkpoint")?.mesh_tensor(c_string(name, "name")?))
}

/// The number of metadata pairs, without Tenport's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_metadata_count(checkpoint: *const tenport_checkpoint_t) -> usize {
    get(checkpoint, |checkpoint| checkpoint.metadata().len())
}

/// A metadata pair, in the order of the keys, borrowed from the checkpoint. All NULL beyond the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_metadata(
    checkpoint: *const tenport_checkpoint_t,
    index: usize,
) -> tenport_checkpoint_metadata_t {
    get(checkpoint, |checkpoint| {
        let pair = checkpoint.metadata().get(index);
        pair.map(|(key, value)| tenport_checkpoint_metadata_t { key: key.as_ptr(), value: value.as_ptr() })
            .unwrap_or_default()
    })
}

/// Saves tensors as a safetensors file, which replaces `path` atomically: a failure or a crash leaves the old
/// file whole, and tensors mapped from it stay valid.
///
/// Strided tensors are stored row-major. Tiles, and elements that the format lacks, keep their bytes as uint8,
/// and come back as they were from tenport_checkpoint_open. Device tensors are downloaded one at a time. Names
/// and keys must be distinct; the name "__metadata__" and the key "tenport" are reserved.
///
/// Processes that hold different shards of a mesh tensor save a file each, and opening their folder joins them. A save
/// that would replace shards which it lacks is refused, with the errno EEXIST.
///
/// Errors: TENPORT_NOT_FOUND (no such folder), TENPORT_IO_ERROR, and those of tenport_tensor_read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tenport_checkpoint_save(
    path: *const c_char,
    entries: *const tenport_checkpoint_entry_t,
    entry_count: usize,
    metadata: *const tenport_checkpoint_metadata_t,
    metadata_count: usize,
) -> tenport_status_t {
    guard(|| {
        feature::FILES.require()?;
        let tensors = array(entries, entry_count, "entries")?.iter().map(|entry| entry.checked());
        let metadata = array(metadata, metadata_count, "metadata")?.iter();
        let metadata = metadata.map(|pair| pair.checked());
        let (tensors, metadata) = (tensors.collect::<Result<Vec<_>>>()?, metadata.collect::<Result<Vec<_>>>()?);
        checkpoint::save(read_path(path, "path")?, &tensors, &metadata)
    })
}
