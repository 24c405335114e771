//! Any file is refused as damaged or too new, or opens to shards that can be read and that survive another save.

use super::calls::{MAX_ELEMENTS, init, last_error, succeeds};
use super::input::Input;
use crate::capi::convert::tenport_tensor_read;
use crate::capi::dtype::tenport_dtype_t;
use crate::capi::mesh::tenport_mesh_device_count;
use crate::capi::mesh_tensor::*;
use crate::capi::status::*;
use crate::capi::tensor::*;
use crate::capi::tensorbin::*;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;

macro_rules! recorded {
    ($($name:literal),*) => { &[$(include_bytes!(concat!("../../data/tensorbins/", $name, ".tensorbin"))),*] };
}
const FILES: &[&[u8]] = recorded!(
    "float32",
    "bfloat4_b",
    "scalar",
    "padded_rows",
    "padded_batch",
    "transposed",
    "width_sharded",
    "nd_sharded",
    "mesh_sharded",
    "mesh_replicated",
    "mesh_part"
);

/// An input is a file if it starts with a plausible length. Otherwise it edits a valid header.
pub fn check(data: &[u8]) {
    let bytes = if data.get(2..8) == Some(&[0; 6]) { data.to_vec() } else { edited(&mut Input::new(data)) };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let path = CString::new(file.path().as_os_str().as_bytes()).unwrap();
    unsafe {
        let Some(contents) = open(&path) else { return };
        // Saving waits for the disk, so only some inputs do it. It pads rows to whole shards, however wide.
        let is_modest = contents.shard_shape.iter().all(|&extent| extent <= MAX_ELEMENTS as i64);
        let saved =
            is_modest && data.len().is_multiple_of(8) && succeeds(tenport_tensorbin_save(path.as_ptr(), &contents));
        let values = into_values(contents);
        if saved {
            let again = open(&path).unwrap_or_else(|| panic!("our own file is refused: {}", last_error()));
            assert!(into_values(again) == values);
        }
    }
}

unsafe fn open(path: &CStr) -> Option<tenport_tensorbin_t> {
    let mut contents = init();
    let status = tenport_tensorbin_open(path.as_ptr(), &mut contents);
    assert!([TENPORT_OK, TENPORT_BAD_FILE, TENPORT_UNSUPPORTED].contains(&status), "{}", last_error());
    (status == TENPORT_OK).then_some(contents)
}

/// Each shard's logical values. The contents are released.
unsafe fn into_values(contents: tenport_tensorbin_t) -> Vec<Vec<u8>> {
    let count = tenport_mesh_device_count(tenport_mesh_tensor_mesh(contents.mesh_tensor));
    let shards = (0..count).map(|index| tenport_mesh_tensor_shard(contents.mesh_tensor, index));
    let values = shards.chain([contents.tensor.cast_const()]).map(|shard| {
        let count = tenport_tensor_element_count(shard) as usize;
        let mut values = vec![0u8; if count <= MAX_ELEMENTS { 4 * count } else { 0 }];
        let read =
            |out: &mut [u8]| tenport_tensor_read(shard, tenport_dtype_t::default(), out.as_mut_ptr().cast(), out.len());
        assert!(values.is_empty() || succeeds(read(&mut values)), "{}", last_error());
        values
    });
    let values = values.collect();
    tenport_tensor_release(contents.tensor);
    tenport_mesh_tensor_release(contents.mesh_tensor);
    values
}

fn edited(input: &mut Input) -> Vec<u8> {
    let mut file = input.pick(FILES).to_vec();
    let words = (8 + u16::from_le_bytes([file[0], file[1]]) as usize) / 4;
    for _ in 0..=input.below(3) {
        let at = 4 * input.below(words);
        if input.any() {
            let value = input.number(&[1, 0, 2, 3, 4, 8, 16, 32, 40, 64, -1]) as u32;
            file[at..at + 4].copy_from_slice(&value.to_le_bytes());
        } else {
            file[at + input.below(4)] = input.below(17) as u8;
        }
    }
    file
}
