//! Blocked layouts: their text, their views, and XLA's tilings against the formula of its documentation.

use super::conversions::{fill, garbage, tensor_of};
use crate::checkpoint::{self, Checkpoint};
use crate::convert::{self, Destination, Options};
use crate::dtype::DType;
use crate::error::Error;
use crate::layout::{Arrangement, Blocking, Desc, Tag};
use crate::mesh::{AnyTensor, MeshTensor};
use crate::naive::*;
use crate::tensor::TensorRef;
use fastrand::Rng;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn blocking(text: &str) -> Blocking {
    Tag::parse(text).unwrap().blocking
}

fn laid_out(tensor: &TensorRef, blocking: Blocking) -> TensorRef {
    let options = Options { arrangement: Arrangement::Blocked(blocking), ..Options::default() };
    convert::convert(tensor, &options, Destination::Fresh).unwrap()
}

fn random_blocked_floats(rng: &mut Rng) -> TensorRef {
    let shape: Vec<i64> = (0..rng.usize(1..4)).map(|_| rng.i64(1..14)).collect();
    let dtype = dtype(pick(rng, &["float32", "int4"]));
    let desc = random_blocked(rng, dtype.into(), &shape).unwrap();
    let mut image = garbage(rng, desc);
    fill(&mut image, false, 5.0, |_| [rng.i8(-7..7).into(), 0.0]);
    tensor_of(rng, &image)
}

#[test]
fn every_notation_names_the_same_blocks() {
    let spellings = [
        ("nchw", "nChw16c", "aBcd16b", "{3,2,1,0:T(16,1,1)}"),
        ("nchw", "nhwc", "acdb", "{1,3,2,0}"),
        ("goihw", "gOIhw8i8o", "aBCde8c8b", "{4,3,2,1,0:T(8,8,1,1)(8,1,1,1)}"),
        ("oi", "OI4o128i2o", "AB4a128b2a", "{1,0:T(8,128)(2,1)}"),
    ];
    for (names, named, plain, xla) in &spellings {
        let tag = Tag::parse(named).unwrap();
        assert_eq!((tag.names, tag.blocking, tag.blocking), (Some(*names), blocking(plain), blocking(xla)));
        assert_eq!([names, "xla"].map(|notation| tag.blocking.spelt(notation).unwrap()), [*named, xla]);
        assert_eq!(&tag.blocking.to_string(), plain);
    }
    assert_eq!(blocking("{0:T(1024)(128)(2,1)S(1)}").to_string(), "{0:T(1024)(128)(2,1)}");
    assert_eq!(blocking("{1, 0:T(1,128)}"), blocking("aB8b16b"));
    assert_eq!(blocking("{}").to_string(), "{}");
}

#[test]
fn other_runtimes_names_are_onednns_blocks() {
    let spellings = [
        ("NCHW", "NCHW16c", "nChw16c"),
        ("NCDHW", "NDHWC", "ndhwc"),
        ("OIHW", "OIHW4i16o4i", "OIhw4i16o4i"),
        ("OIW", "WIO8o", "wiO8o"),
        ("KCRS", "KRSC", "ohwi"),
        ("KCRS", "KCRS32c", "oIhw32i"),
        ("KCTRS", "CTRSK", "idhwo"),
        ("GKCRS", "GKRSC", "gohwi"),
    ];
    for (notation, theirs, onednns) in spellings {
        let [tag, due] = [theirs, onednns].map(|text| Tag::parse(text).unwrap());
        assert_eq!((tag.blocking, tag.names), (due.blocking, due.names));
        assert_eq!(due.blocking.spelt(notation).unwrap(), theirs);
    }
    assert_eq!(blocking("OIHW1i8o"), blocking("Oihw8o"));
    assert!(["ABCD", "nCHW"].iter().all(|notation| blocking("nChw16c").spelt(notation).is_err()));
}

#[test]
fn an_x_stands_for_the_other_dimensions() {
    let by_rank = [
        ("aBx16b", ["a", "aB16b", "aBc16b", "aBcd16b", "aBcde16b"]),
        ("axb", ["a", "ab", "acb", "acdb", "acdeb"]),
        ("xcab", ["a", "ab", "cab", "dcab", "decab"]),
        ("aBCx4c8b2c", ["a", "aB8b", "aBC4c8b2c", "aBCd4c8b2c", "aBCde4c8b2c"]),
    ];
    for (text, tags) in by_rank {
        assert_eq!(blocking(text).to_string(), text);
        (1..).zip(tags).for_each(|(rank, tag)| assert_eq!(blocking(text).for_rank(rank), Ok(blocking(tag))));
    }
    assert!(blocking("abx").for_rank(13).unwrap_err().to_string().contains("the limit is 12"));
}

#[test]
fn printing_and_parsing_undo_each_other() {
    for_seeds(3000, |rng| {
        let rank = rng.usize(1..=12);
        let blocks = random_blocking(rng, rank);
        assert_eq!([blocks; 2], [blocks.to_string(), blocks.spelt("xla").unwrap()].map(|text| blocking(&text)));
    });
}

#[test]
fn a_bad_tag_names_the_character_at_fault() {
    let faults = [
        ("nChw16z", "'z' at character 7"),
        ("nChq16c", "'q' at character 4"),
        ("nchw16c", "'c' at character 7 has a block"),
        ("nChw", "'C' at character 2 is a capital"),
        ("abb", "'b' at character 3 names a dimension again"),
        ("NCHw16c", "'N' at character 1 is a capital"),
        ("ABCD16b", "'A' at character 1 is a capital"),
        ("NCHW16o", "'o' at character 7"),
        ("NC4cHW", "'H' at character 5 follows a block"),
        ("OIHWio", "a block has its length first"),
        ("OIHWBiBo", "for 8, it is OIHW8i8o"),
        ("OIHW[4i8o]", "'[' at character 5 starts a packed axis"),
        ("KRSN", "'N' at character 4"),
        ("aBx16x", "'x' at character 6"),
        ("aBx16c", "'c' at character 6"),
        ("aBX16b", "'X' at character 3"),
        ("acx", "'x' at character 3"),
        ("nChw0c", "'0' at character 5"),
        ("nChw16", "the end stands where a letter"),
        ("nChw99999999999c", "'9' at character 5"),
        ("nChw16c ", "' ' at character 8"),
        ("gOIh8i8o", "comes before 'w'"),
        ("nçhw", "'ç' at character 2"),
        ("", "the end comes before 'a'"),
        ("abcdefghijklm", "'m' at character 13"),
        ("AB65536a65536b", "more than 2147483647 elements"),
        ("{1,0:T(*,128)}", "'*' at character 8 combines dimensions"),
        ("{1,0:T(8,128)E(4)}", "'E' at character 14"),
        ("{1,0:T(8,128", "the end stands where ')' is due"),
        ("{1,0}x", "'x' at character 6"),
        ("f32[2,3]{1,0}", "only the part in braces"),
        ("{1,1}", "must name each of 2 dimensions once"),
        ("{0:T(8,128)}", "more dimensions than the tensor"),
        ("{1,0:T(8,128)(3,1)}", "does not divide"),
    ];
    for (text, cause) in faults {
        let error = Tag::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// XLA's rule: order the dimensions from major to minor. A tile then pads the last ones to whole tiles, and turns
/// their indices into those of the tile, followed by those within it. The result is row-major.
fn xla_position(index: &[i64], shape: &[i64], minor_to_major: &[usize], tiles: &[Vec<i64>]) -> (usize, usize) {
    let physical = |values: &[i64]| minor_to_major.iter().rev().map(|&dim| values[dim]).collect::<Vec<_>>();
    let (mut index, mut shape) = (physical(index), physical(shape));
    for tile in tiles {
        for (dim, &side) in (shape.len() - tile.len()..).zip(tile) {
            index.push(index[dim] % side);
            shape.push(side);
            (index[dim], shape[dim]) = (index[dim] / side, (shape[dim] + side - 1) / side);
        }
    }
    (flat(&index, &shape), shape.iter().product::<i64>() as usize)
}

#[test]
fn xla_tilings_follow_their_index_formula() {
    let known: [&[&[i64]]; 8] = [
        &[&[8, 128]],
        &[&[8, 128], &[2, 1]],
        &[&[8, 128], &[4, 1]],
        &[&[1024], &[128], &[2, 1]],
        &[&[2, 4], &[2, 1]],
        &[&[128], &[2, 1]],
        &[&[3, 5]],
        &[&[2, 6, 4], &[3, 2], &[2, 1, 1, 1]],
    ];
    for_seeds(200, |rng| {
        let tiles: Vec<Vec<i64>> = pick(rng, &known).iter().map(|tile| tile.to_vec()).collect();
        let rank = rng.usize(tiles[0].len()..=3);
        let shape: Vec<i64> = (0..rank).map(|dim| rng.i64(1..[3000, 150, 25][rank - 1] / (dim as i64 + 1))).collect();
        let mut order: Vec<usize> = (0..rank).collect();
        rng.shuffle(&mut order);
        let list = |text: String| text.replace(['[', ']', ' '], "");
        let tiles_text: String = tiles.iter().map(|tile| format!("({})", list(format!("{tile:?}")))).collect();
        let text = format!("{{{}:T{tiles_text}}}", list(format!("{order:?}")));

        let values: Vec<f32> = (1..=shape.iter().product::<i64>()).map(|number| number as f32).collect();
        let mut due = vec![0.0; xla_position(&shape, &shape, &order, &tiles).1];
        for (index, &value) in indices(&shape).zip(&values) {
            due[xla_position(&index, &shape, &order, &tiles).0] = value;
        }
        let tiled = laid_out(&from_floats(&shape, &values), blocking(&text));
        assert!(tiled.bytes() == from_floats(&[due.len() as i64], &due).bytes(), "{text} for {shape:?}");
        assert!(converted(&tiled, DType::FLOAT32, None).bytes() == from_floats(&shape, &values).bytes());
    });
}

#[test]
fn blocks_that_nest_too_badly_for_boxes_still_convert() {
    let rng = &mut Rng::with_seed(0);
    let (shape, values) = ([130, 140], random_floats(rng, &[130, 140]));
    let source = laid_out(&from_floats(&shape, &values), blocking("AB37a41b"));
    for dtype in [DType::FLOAT32, DType::BFLOAT16] {
        let arrangement = Arrangement::Blocked(blocking("BA43b31a"));
        let options = Options { dtype: Some(dtype), arrangement, ..Options::default() };
        assert_eq!(floats(&convert::convert(&source, &options, Destination::Fresh).unwrap()), values);
    }
}

#[test]
fn views_have_the_values_that_they_name_or_are_refused() {
    let slices = AtomicUsize::new(0);
    for_seeds(1000, |rng| {
        let tensor = random_blocked_floats(rng);
        let (plain, rank) = (converted(&tensor, DType::FLOAT32, None), tensor.desc().rank());
        let mut order: Vec<usize> = (0..rank).collect();
        rng.shuffle(&mut order);
        assert_eq!(floats(&tensor.permute(&order).unwrap()), floats(&plain.permute(&order).unwrap()));

        let (dim, extent) = (order[0], tensor.desc().shape()[order[0]]);
        let start = rng.i64(0..extent);
        let count = rng.i64(0..=extent - start);
        match tensor.slice(dim, start, count, 1) {
            Ok(view) => {
                assert_eq!(floats(&view), floats(&plain.slice(dim, start, count, 1).unwrap()));
                slices.fetch_add(usize::from(start > 0 && count > 0), Relaxed);
                // Its padding is none of its neighbours' values.
                let before = floats(&tensor);
                convert::assign(&converted(&view, DType::FLOAT32, None), &view, Default::default(), 1.0).unwrap();
                assert_eq!(floats(&tensor), before);
            }
            Err(error) => assert!(matches!(error, Error::CopyRequired(_)), "{error:?}"),
        }
    });
    assert!(slices.into_inner() > 20);
}

#[test]
fn shards_keep_their_blocks_and_gather_back() {
    for_seeds(200, |rng| {
        let tensor = random_blocked_floats(rng);
        let sharding = super::meshes::random_sharding(rng, &(0..tensor.desc().rank()).collect::<Vec<_>>());
        let spread = MeshTensor::distribute(&tensor, sharding).unwrap();
        assert!(spread.present().all(|(_, shard)| shard.desc().arrangement() == tensor.desc().arrangement()));
        let other = Arrangement::Blocked(random_blocking(rng, tensor.desc().rank()));
        let gathered = spread.gather(&Options { arrangement: other, ..Options::default() }, Destination::Fresh);
        assert_eq!(floats(&gathered.unwrap()), floats(&tensor));
    });
}

#[test]
fn only_a_file_with_blocks_is_version_2() {
    let folder = tempfile::tempdir().unwrap();
    for_seeds(40, |rng| {
        let (tensor, path) = (random_blocked_floats(rng), folder.path().join("blocked.safetensors"));
        let tiled = converted(&tensor, DType::BFLOAT8_B, Some(Default::default()));
        for (saved, version) in [(&tensor, if tensor.desc().is_strided() { 0 } else { 2 }), (&tiled, 1)] {
            checkpoint::save(&path, &[("t", AnyTensor::Single(saved.clone()))], &[]).unwrap();
            let bytes = std::fs::read(&path).unwrap();
            let loaded = Checkpoint::from_bytes(&bytes).unwrap().tensor(c"t").unwrap();
            assert_eq!((loaded.desc(), floats(&loaded)), (&saved.desc().densified().unwrap(), floats(saved)));
            assert!(version == 0 || String::from_utf8_lossy(&bytes).contains(&format!("version\\\":{version}")));
        }
    });
}

#[test]
fn outer_strides_may_have_gaps_but_not_overlap() {
    let describe = |strides: &[i64]| Desc::blocked(DType::UINT8, &[3, 16], blocking("aB8b"), Some(strides), None);
    assert_eq!(describe(&[40, 16]).unwrap().byte_size(), 2 * 40 + 16 + 8);
    for strides in [[16, 4], [15, 8], [-16, 8], [i64::MAX, 8]] {
        assert!(describe(&strides).unwrap_err().to_string().contains("outer strides"));
    }
}
