//! A log gives back what was announced. An edited one is refused, or replays to operands that can all be read.

use super::calls::{MAX_ELEMENTS, described, elements, handle, init, is_tiny, last_error, produced, succeeds};
use super::input::Input;
use crate::capi::announcement::*;
use crate::capi::dump::*;
use crate::capi::hooks::*;
use crate::capi::op::*;
use crate::capi::replay::tenport_hooks_replay;
use crate::capi::status::*;
use crate::capi::tensor::{tenport_tensor_retain, tenport_tensor_t};
use crate::convert;
use crate::layout::Desc;
use crate::mesh::MeshTensor;
use crate::tensor::{Tensor, TensorRef};
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::{fs, ptr};

/// An op with each kind of record. Its values are the first bytes of any file that is long enough.
const LINE: &str = concat!(
    r#"{"op":{"name":"a","attributes":[["k",{"ints":[3]}],["e",{"float":"inf"}]],"inputs":["#,
    r#"{"id":1,"direction":"in_place","outline":{"dtype":"int8","shape":[2,3]}},{"id":2,"alias_of":1}],"outputs":["#,
    r#"{"id":3,"outline":{"dtype":"int16","shape":[2,3]}},{"id":4,"outline":{"dtype":"int8","shape":[4]}}]},"#,
    r#""values":[{"at":0},null,{"tensor":{"at":64,"form":{"dtype":"int16","shape":[2,3]},"strides":[1,2]}},"#,
    r#"{"mesh":[{"mesh_shape":[2],"device_ids":[0,1],"placements":[{"shard":0}],"global_shape":[4],"#,
    r#""shards":["0","1"]},[{"at":0,"form":{"dtype":"int8","shape":[2]}},"#,
    r#"{"at":0,"form":{"dtype":"int8","shape":[2],"tile":[16,16]}}]]}]}"#,
);

pub fn check(data: &[u8]) {
    let (input, folder) = (&mut Input::new(data), tempfile::tempdir().unwrap());
    let path = CString::new(folder.path().as_os_str().as_bytes()).unwrap();
    if input.any() {
        return unsafe { check_round_trip(input, &path) };
    }
    let edits = input.below(4);
    let line = (0..edits).fold(LINE.to_owned(), |line, _| edited(&line, input));
    fs::write(folder.path().join("run-0.jsonl"), format!("{{\"tenport_dump\":1}}\n{line}\n")).unwrap();
    fs::write(folder.path().join("run-0.bin"), [1; 4096]).unwrap();
    let shards = unsafe { replay(&path) };
    assert!(edits > 0 || shards.is_some_and(|shards| shards.len() == 4), "{}", last_error());
}

/// Changes a number, or removes a few characters.
fn edited(line: &str, input: &mut Input) -> String {
    let digits: Vec<_> = line.match_indices(|each: char| each.is_ascii_digit()).map(|(at, _)| at).collect();
    let at = input.pick(&digits);
    let (new, removed) = match input.below(4) {
        0 => (String::new(), 1 + input.below(3)),
        1 => (input.extreme().to_string(), 1),
        _ => (input.pick(&["0", "1", "2", "3", "4", "8", "-1", "2,2", "4000"]).to_owned(), 1),
    };
    [&line[..at], &new, &line[line.len().min(at + removed)..]].concat()
}

unsafe fn check_round_trip(input: &mut Input, folder: &CStr) {
    unsafe extern "C" fn fetch(
        tensor: *mut c_void,
        _: *const tenport_operand_t,
        out: *mut *mut tenport_tensor_t,
        _: usize,
    ) -> tenport_status_t {
        out.write(tenport_tensor_retain(tensor.cast()));
        TENPORT_OK
    }
    let shape: Vec<_> = (0..input.below(4)).map(|_| input.pick(&[2, 1, 3, 5, 0])).collect();
    let (dtype, strides) = (input.pick(crate::dtype::DType::scalars()).0, input.strides(&shape));
    let desc = Desc::strided(dtype, &shape, &strides).ok().filter(|desc| desc.byte_size() <= MAX_ELEMENTS);
    let Some(desc) = desc else { return };
    let tensor = Tensor::from_bytes(desc.clone(), &input.contents(desc.byte_size())).unwrap();

    let (desc, mut hooks) = (described(&tensor), ptr::null_mut());
    let output = tenport_operand_t { desc: &desc, ..std::mem::zeroed() };
    let info = tenport_op_info_t { outputs: &output, output_count: 1, ..init() };
    let provider = tenport_operand_provider_t { fetch: Some(fetch), user_data: handle(&tensor), ..init() };
    let options = tenport_dump_options_t { mode: input.below(3) as _, ..init() };
    assert!(succeeds(tenport_hooks_create(&mut hooks)));
    assert!(succeeds(tenport_hooks_subscribe_dump_with(hooks, folder.as_ptr(), &options, ptr::null_mut())));
    assert!(succeeds(tenport_hooks_announce(hooks, TENPORT_HOOK_AFTER_OP, &info, &provider)), "{}", last_error());
    tenport_hooks_release(hooks);
    let back = replay(folder).unwrap_or_else(|| panic!("our own dump is refused: {}", last_error()));
    // A file for each op holds what a checkpoint would.
    let dtypes = [dtype, tensor.desc().densified().unwrap().dtype()];
    assert!(dtypes.contains(&back[0].desc().dtype()) && back[0].desc().shape() == shape);
    assert!(!is_tiny(&tensor) || elements(&back[0]) == elements(&tensor), "{:?}", tensor.desc());
}

/// A copy of every shard that is not huge, or `None` if the dump is refused.
unsafe fn replay(folder: &CStr) -> Option<Vec<TensorRef>> {
    unsafe extern "C" fn keep(shards: *mut c_void, op: *mut tenport_op_t) -> tenport_status_t {
        let (shards, info) = (&mut *shards.cast::<Vec<TensorRef>>(), &*tenport_op_info(op));
        let inputs = (0..info.input_count).map(|index| info.inputs.add(index));
        for operand in inputs.chain((0..info.output_count).map(|index| info.outputs.add(index))) {
            let tensor: Option<Arc<MeshTensor>> = produced(|out| tenport_op_fetch_mesh(op, operand, out));
            let present = tensor.iter().flat_map(|tensor| tensor.present()).map(|(_, shard)| shard);
            let small = present.filter(|shard| shard.desc().count() <= MAX_ELEMENTS);
            shards.extend(small.map(|shard| convert::snapshot(shard).unwrap()));
        }
        TENPORT_OK
    }
    let (mut shards, mut hooks) = (Vec::new(), ptr::null_mut());
    assert!(succeeds(tenport_hooks_create(&mut hooks)));
    tenport_hooks_subscribe(hooks, TENPORT_HOOK_AFTER_OP, Some(keep), (&raw mut shards).cast(), None, ptr::null_mut());
    let status = tenport_hooks_replay(hooks, folder.as_ptr());
    tenport_hooks_release(hooks);
    assert!([TENPORT_OK, TENPORT_BAD_FILE].contains(&status), "{}", last_error());
    (status == TENPORT_OK).then_some(shards)
}
