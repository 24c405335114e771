//! The saved-file format: what round-trips, what other readers see, and what is refused.

use crate::checkpoint::{Checkpoint, save};
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::Error;
use crate::layout::{Desc, Element, Tile};
use crate::mesh::{AnyTensor, Mesh, MeshTensor, Placement, Sharding};
use crate::tensor::{Tensor, TensorRef};
use serde_json::{Value, json};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::sync::Arc;

/// Written by version 1.0. Never regenerate it: every later release must read it.
const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoints/version1.safetensors");

fn patterned(desc: Desc) -> TensorRef {
    let bytes: Vec<u8> = (0..desc.byte_size()).map(|at| (at % 251 + at / 251) as u8).collect();
    Tensor::from_bytes(desc, &bytes).unwrap()
}

fn row_major(dtype: &str, shape: &[i64]) -> TensorRef {
    patterned(Desc::row_major(dtype.parse::<DType>().unwrap(), shape).unwrap())
}

fn tiled(dtype: DType, shape: &[i64], tile: (i64, i64), padded: Option<&[i64]>) -> TensorRef {
    patterned(Desc::tiled(dtype, shape, Tile::new(tile.0, tile.1).unwrap(), padded).unwrap())
}

fn on_mesh(placements: [Placement; 2], shards: [Option<&TensorRef>; 4], global: Option<&[i64]>) -> AnyTensor {
    let mesh = Arc::new(Mesh::new(&[2, 2], Some(&[7, 5, 3, 1])).unwrap());
    let sharding = Sharding::new(mesh, placements.into()).unwrap();
    AnyTensor::Mesh(Arc::new(MeshTensor::new(sharding, shards.map(Option::<&_>::cloned).into(), global).unwrap()))
}

fn one_of_each_kind() -> Vec<(&'static str, AnyTensor)> {
    let singles = [
        ("float32", row_major("float32", &[2, 3])),
        ("scalar", row_major("int64", &[])),
        ("empty", row_major("bfloat16", &[0, 3])),
        ("odd bytes", row_major("uint8", &[5])),
        ("complex128", row_major("complex128", &[2])),
        ("vector", row_major("float16_x3", &[2])),
        ("packed", row_major("int4", &[2, 3])),
        ("padded", patterned(Desc::row_major(Element::new("float6_e2m3fn".parse().unwrap(), true), &[3]).unwrap())),
        ("tiled", tiled(DType::BFLOAT16, &[3, 5], (4, 16), Some(&[8, 16]))),
        ("bfloat8_b", tiled(DType::BFLOAT8_B, &[20], (32, 32), None)),
        ("bfloat4_b", tiled(DType::BFLOAT4_B, &[2, 1, 16], (1, 16), None)),
        ("sharded/shard0", row_major("int8", &[1])),
    ];
    let (top, bottom) = (row_major("int32", &[2, 2]), row_major("int32", &[1, 2]));
    let block = tiled(DType::BFLOAT8_B, &[2, 16], (2, 16), None);
    let (split, apart) = ([Placement::Shard(0), Placement::Replicate], [Placement::PerDevice, Placement::Replicate]);
    let meshes = [
        ("sharded", on_mesh(split, [Some(&top), Some(&top), Some(&bottom), Some(&bottom)], None)),
        ("absent", on_mesh(split, [None, Some(&block), None, None], Some(&[4, 16]))),
        ("per device", on_mesh(apart, [Some(&top), None, Some(&bottom), Some(&row_major("int32", &[1, 2]))], None)),
    ];
    singles.into_iter().map(|(name, tensor)| (name, AnyTensor::Single(tensor))).chain(meshes).collect()
}

/// Everything that a file must keep, as text.
fn summary(tensor: &AnyTensor) -> String {
    let single = |tensor: &TensorRef| format!("{:?} {:?}", tensor.desc(), tensor.bytes());
    match tensor {
        AnyTensor::Single(tensor) => single(tensor),
        AnyTensor::Mesh(tensor) => {
            let first_alias = |shard| tensor.present().find(|(_, other)| TensorRef::ptr_eq(shard, other)).unwrap().0;
            let shards: Vec<_> = tensor.present().map(|(at, shard)| (at, first_alias(shard), single(shard))).collect();
            format!("{:?} {:?} {shards:?}", tensor.sharding(), tensor.global_shape())
        }
    }
}

fn assert_holds(path: &Path, mut expected: Vec<(&str, AnyTensor)>) {
    expected.sort_by_key(|(name, _)| *name);
    let checkpoint = Checkpoint::open_as_stored(path).unwrap();
    assert_eq!(checkpoint.tensors().len(), expected.len());
    for ((name, tensor), (expected_name, expected)) in checkpoint.tensors().iter().zip(&expected) {
        assert_eq!((name.to_str().unwrap(), summary(tensor)), (*expected_name, summary(expected)));
    }
}

fn saved(tensors: &[(&str, AnyTensor)]) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    save(&path, tensors, &[("key", "value")]).unwrap();
    path
}

#[test]
fn a_version_1_file_opens_and_is_what_save_writes() {
    assert_holds(Path::new(FROZEN), one_of_each_kind());
    assert_eq!(std::fs::read(saved(&one_of_each_kind())).unwrap(), std::fs::read(FROZEN).unwrap());
}

#[test]
fn every_dtype_round_trips_aligned() {
    let dtypes = DType::scalars().iter().filter(|(dtype, _)| !dtype.is_encoded());
    let tensors: Vec<_> = dtypes.map(|(_, name)| (&**name, AnyTensor::Single(row_major(name, &[3, 8])))).collect();
    let path = saved(&tensors);
    assert_holds(&path, tensors);
    let checkpoint = Checkpoint::open_as_stored(&path).unwrap();
    for (name, _) in checkpoint.tensors() {
        let tensor = checkpoint.tensor(name).unwrap();
        assert_eq!(tensor.memory().data.addr() % tensor.desc().dtype().whole_bytes(), 0, "{name:?}");
    }
}

#[test]
fn strided_tensors_are_stored_row_major_range_by_range() {
    let views = [
        row_major("float32", &[1500, 1, 1001]).permute(&[1, 2, 0]),
        row_major("float32", &[1_100_000, 2]).permute(&[1, 0]),
        row_major("int16", &[3]).broadcast(&[4, 3]),
        row_major("int4", &[3001, 3001]).slice(0, 3000, 3001, -1),
        row_major("int4", &[8]).slice(0, 1, 4, 1),
        row_major("int4", &[8]).slice(0, 0, 3, 1),
    ];
    for view in views.map(Result::unwrap) {
        let loaded = Checkpoint::open_as_stored(&saved(&[("x", AnyTensor::Single(view.clone()))]))
            .unwrap()
            .tensor(c"x")
            .unwrap();
        let expected = convert::convert(&view, &Options::default(), Destination::Fresh).unwrap();
        assert_eq!(loaded.desc(), expected.desc());
        assert!(loaded.bytes() == expected.bytes(), "{:?}", view.desc());
    }
}

#[test]
fn four_and_six_bit_floats_have_the_formats_dtypes_where_they_fill_their_bytes() {
    let padded = Element::new("float4_e2m1fn".parse().unwrap(), true);
    let cases = [
        (row_major("float4_e2m1fn", &[3, 4]), "F4 [3, 4]"),
        (row_major("float4_e2m1fn_x2", &[3, 5]), "F4 [3, 10]"),
        (row_major("float6_e2m3fn", &[2, 2]), "F6_E2M3 [2, 2]"),
        (row_major("float6_e3m2fn", &[8]), "F6_E3M2 [8]"),
        (row_major("float4_e2m1fn", &[3]), "U8 [2]"),
        (row_major("float4_e2m1fn_x2", &[]), "U8 [1]"),
        (patterned(Desc::row_major(padded, &[4]).unwrap()), "U8 [4]"),
    ];
    for (tensor, due) in cases {
        let tensors = vec![("x", AnyTensor::Single(tensor.clone()))];
        let path = saved(&tensors);
        let file = std::fs::read(&path).unwrap();
        let theirs = safetensors::SafeTensors::deserialize(&file).unwrap();
        let theirs = theirs.tensor("x").unwrap();
        assert_eq!(format!("{} {:?}", theirs.dtype(), theirs.shape()), due);
        assert_eq!(theirs.data(), tensor.bytes());
        assert_holds(&path, tensors);
    }
}

#[test]
fn small_floats_that_release_1_0_stored_as_bytes_open_as_they_did() {
    for (dtype, shape) in [("float4_e2m1fn", [2, 6]), ("float4_e2m1fn_x2", [2, 3]), ("float6_e3m2fn", [2, 4])] {
        let header = json!({"x": {"dtype": "U8", "shape": [6], "data_offsets": [0, 6]}});
        let manifest = json!({"version": 1, "tensors": {"x": {"dtype": dtype, "shape": shape}}, "mesh_tensors": {}});
        let tensor = forged(header, Some(manifest), 6).unwrap().tensor(c"x").unwrap();
        assert_eq!(tensor.desc(), row_major(dtype, &shape).desc());
    }
}

#[test]
fn a_nul_in_a_name_or_in_the_metadata_reads_as_its_symbol() {
    let entry = |start: u64| json!({"dtype": "U8", "shape": [1], "data_offsets": [start, start + 1]});
    let header = json!({"__metadata__": {"k\0": "x\0y"}, "a\0": entry(0), "ab": entry(1)});
    let checkpoint = forged(header, None, 2).unwrap();
    assert_eq!(checkpoint.metadata(), [(c"k␀".into(), c"x␀y".into())]);
    assert!(checkpoint.tensor(c"a␀").is_ok() && checkpoint.tensor(c"ab").is_ok());
    let clash = open_forged(json!({"a\0": entry(0), "a␀": entry(1)}), None, 2);
    assert!(matches!(&clash, Error::BadFile(message) if message.contains("NUL")), "{clash:?}");
}

#[test]
fn saving_goes_through_links_even_to_a_file_that_is_not_there_yet() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, target, circle] =
        ["first", "inner/second", "inner/target", "circle"].map(|name| folder.path().join(name));
    std::fs::create_dir(folder.path().join("inner")).unwrap();
    for (link, to) in [(&first, "inner/second"), (&second, "target"), (&circle, "circle")] {
        symlink(to, link).unwrap();
    }
    save(&first, &one_of_each_kind(), &[]).unwrap();
    assert_holds(&target, one_of_each_kind());
    assert!(matches!(save(&circle, &[], &[]), Err(Error::Os { errno: libc::ELOOP, .. })));
    assert!(first.is_symlink() && second.is_symlink() && circle.is_symlink());
}

#[test]
fn saving_keeps_the_owner_and_the_permissions() {
    let path = saved(&[]);
    if chown(&path, Some(1234), Some(4321)).is_err() {
        eprintln!("WARNING: only root can give a file away, so only the permissions are tested");
    }
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    let access = || std::fs::metadata(&path).map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = access();
    save(&path, &[], &[]).unwrap();
    assert_eq!(access(), before);
}

fn forged(mut header: Value, manifest: Option<Value>, data_bytes: usize) -> Result<Checkpoint, Error> {
    if let Some(manifest) = manifest {
        header["__metadata__"] = json!({"tenport": manifest.to_string()});
    }
    let json = header.to_string().into_bytes();
    let file = [&(json.len() as u64).to_le_bytes()[..], &json, &vec![0; data_bytes]].concat();
    Checkpoint::from_bytes(&file)
}

fn open_forged(header: Value, manifest: Option<Value>, data_bytes: usize) -> Error {
    forged(header.clone(), manifest, data_bytes).err().unwrap_or_else(|| panic!("{header} was accepted"))
}

#[test]
fn a_newer_version_is_refused() {
    let error = open_forged(json!({}), Some(json!({"version": 5, "tensors": "changed"})), 0);
    assert!(matches!(&error, Error::Unsupported(message) if message.contains("version 5")), "{error:?}");
}

#[test]
fn lying_headers_are_refused() {
    let entry =
        |dtype, shape: Value, end: u64| json!({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}});
    let bytes = || entry("U8", json!([4]), 4);
    let sparse = |indices, strides| {
        let record = json!({"mesh_shape": [2], "device_ids": [0], "device_strides": strides,
            "placements": ["replicate"], "shards": ["x"], "shard_indices": indices});
        Some(json!({"version": 3, "mesh_tensors": {"m": record}}))
    };
    let described = |name: &str, record| Some(json!({"version": 1, "tensors": {name: record}}));
    let meshed = |name: &str, placement: Value, shard: &str| {
        let record = json!({"mesh_shape": [1], "device_ids": [0], "placements": [placement], "shards": [shard]});
        Some(json!({"version": 1, "mesh_tensors": {name: record}}))
    };
    let cases = [
        (entry("F32", json!([2]), 4), None, 4, "damaged"),
        (entry("F31", json!([1]), 4), None, 4, "F31"),
        (entry("U8", json!([1u64 << 60]), 1 << 60), None, 4, "truncated"),
        (entry("U8", json!([0, u64::MAX]), 0), None, 0, "shape[1]"),
        (entry("U8", json!(vec![1; 65]), 1), None, 1, "rank is 65"),
        (bytes(), None, 5, "1 bytes after"),
        (bytes(), Some(json!([])), 4, "damaged"),
        (bytes(), described("y", json!({"dtype": "int8", "shape": [4]})), 4, "missing"),
        (bytes(), described("x", json!({"dtype": "int9", "shape": [4]})), 4, "int9"),
        (bytes(), described("x", json!({"dtype": "bfloat8_b", "shape": [4], "tile": [32, 32]})), 4, "needs 1088"),
        (bytes(), described("x", json!({"dtype": "int8", "shape": [4], "tile": [0, 32]})), 4, "tile height"),
        (bytes(), Some(json!({"version": 1, "float4_pairs": ["x"]})), 4, "not F4"),
        (entry("F4", json!([2, 3]), 3), Some(json!({"version": 1, "float4_pairs": ["x"]})), 3, "whole number"),
        (bytes(), meshed("m", json!("replicate"), "y"), 4, "missing"),
        (bytes(), meshed("m", json!({"shard": 1}), "x"), 4, "dimension 1"),
        (bytes(), sparse(json!([2]), json!([1])), 4, "outside the mesh"),
        (bytes(), sparse(json!([0, 1]), json!([1])), 4, "1 shards for 2 devices"),
        (bytes(), sparse(json!([1]), json!([])), 4, "an axis each"),
        (bytes(), sparse(json!([1]), json!([0])), 4, "appears twice"),
    ];
    for (header, manifest, data_bytes, cause) in cases {
        let error = open_forged(header, manifest, data_bytes);
        assert!(matches!(&error, Error::BadFile(message) if message.contains(cause)), "{cause}: {error:?}");
    }
}

#[test]
fn every_truncation_is_refused_and_no_changed_byte_panics() {
    let mut file = std::fs::read(FROZEN).unwrap();
    for size in (0..file.len()).step_by(7) {
        let error = Checkpoint::from_bytes(&file[..size]).err().unwrap();
        assert!(matches!(&error, Error::BadFile(message) if message.contains("truncated")), "{size}: {error:?}");
    }
    let digits: Vec<_> = (8..file.len()).filter(|&at| file[at].is_ascii_digit()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for at in digits {
        let old = std::mem::replace(&mut file[at], random.u8(b'0'..=b'9'));
        match Checkpoint::from_bytes(&file) {
            Ok(checkpoint) => assert!(checkpoint.tensors().iter().all(|(_, tensor)| !summary(tensor).is_empty())),
            Err(error) => assert!(matches!(error, Error::BadFile(_) | Error::Unsupported(_)), "{error:?}"),
        }
        file[at] = old;
    }
}
