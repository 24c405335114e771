//! ggml's dtypes through the engine, against the same work on their values as float32. tests/python holds those values
//! to the `gguf` package.

use crate::convert::{self, Destination, Options, Plan, Rounding, Staging};
use crate::dtype::DType;
use crate::encoding::ENCODINGS;
use crate::error::Error;
use crate::layout::{Arrangement, Desc};
use crate::lazy;
use crate::naive::*;
use crate::tensor::{Tensor, TensorRef};
use fastrand::Rng;
use std::io::Write;

fn random_dtype(rng: &mut Rng) -> DType {
    std::iter::repeat_with(|| DType::of_ggml(rng.u32(..41))).flatten().find(|dtype| dtype.has_row_blocks()).unwrap()
}

/// Random blocks at any alignment, in memory or in a file, and their values.
fn random_pair(rng: &mut Rng, dtype: DType, shape: &[i64]) -> [TensorRef; 2] {
    let (desc, encoding, skipped) = (Desc::row_major(dtype, shape).unwrap(), dtype.encoding().unwrap(), rng.usize(..4));
    let bytes = Vec::from_iter(std::iter::repeat_with(|| rng.u8(..)).take(skipped + desc.byte_size()));
    let values =
        Vec::from_iter(bytes[skipped..].chunks(encoding.code_bytes).flat_map(|block| ggml_values(encoding, block)));
    let whole = if rng.bool() || bytes.is_empty() {
        Tensor::from_bytes(Desc::row_major(DType::UINT8, &[bytes.len() as i64]).unwrap(), &bytes)
    } else {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(&bytes).unwrap();
        Tensor::of_file(file.path(), true)
    };
    [whole.unwrap().part(desc, skipped).unwrap(), from_floats(shape, &values)]
}

fn random_shape(rng: &mut Rng, dtype: DType) -> Vec<i64> {
    let extent = dtype.block_extent() as i64;
    let shape = [rng.i64(1..4), pick(rng, &[1, 2, 5, 17, 40]), extent * rng.i64(1..=640 / extent)];
    shape[rng.usize(..3)..].into()
}

/// The same view of both.
fn random_view(rng: &mut Rng, pair: [TensorRef; 2], extent: i64) -> [TensorRef; 2] {
    let shape = pair[0].desc().shape().to_vec();
    let (dim, mut order) = (rng.usize(..shape.len()), Vec::from_iter(0..shape.len()));
    rng.shuffle(&mut order);
    let (len, step) = (shape[dim], pick(rng, &[1, 1, 1, -1, 2, -3, 33]));
    let side = if len % extent == 0 && step == 1 && rng.bool() { extent } else { 1 };
    let start = rng.i64(0..len / side) * side;
    let most = if step > 0 { (len - 1 - start) / step + 1 } else { start / -step + 1 };
    let count = rng.i64(1..=most / side) * side;
    let split = (1..=extent).rev().find(|inner| len % inner == 0 && rng.bool()).unwrap_or(1);
    let (reshaped, kind) = ([&shape[..dim], &[len / split, split], &shape[dim + 1..]].concat(), rng.u8(..8));
    let [ours, values] = pair;
    // Strides cannot express every reshape of the values.
    let values = if kind == 0 { convert::duplicate(&values).unwrap() } else { values };
    [ours, values].map(|tensor| {
        let view = match kind {
            0 => lazy::reshape(&tensor, &reshaped),
            1 => tensor.broadcast(&[&[2], &shape[..]].concat()),
            2..5 => tensor.permute(&order),
            _ => lazy::slice(&tensor, dim, start, count, step),
        };
        view.unwrap()
    })
}

fn bits(tensor: &TensorRef) -> Vec<u8> {
    converted(tensor, DType::FLOAT32, None).bytes()
}

#[test]
fn any_view_converts_as_its_values_do() {
    for_seeds(400, |rng| {
        let dtype = random_dtype(rng);
        let shape = random_shape(rng, dtype);
        let mut pair = random_pair(rng, dtype, &shape);
        for _ in 0..rng.usize(..4) {
            pair = random_view(rng, pair, dtype.block_extent() as i64);
        }
        let what = format!("{dtype} {shape:?} as {:?}", pair[0].desc());
        assert!(bits(&pair[0]) == bits(&pair[1]), "{what}");

        let to = pick(rng, &[DType::FLOAT32, DType::BFLOAT16, DType::BFLOAT8_B, DType::INT8]);
        let is_tiled =
            (to.needs_tiles() || rng.bool()) && pair[0].desc().shape().iter().rev().skip(2).product::<i64>() < 50;
        let arrangement = if is_tiled { Arrangement::Tiled(random_tile(rng)) } else { Arrangement::RowMajor };
        let rounding = Rounding { saturate: true, ties_away: false };
        let dtype = (is_tiled || !to.needs_tiles()).then_some(to);
        let options = Options { dtype, arrangement, rounding, ..Options::default() };
        let [ours, due] = pair.each_ref().map(|it| convert::convert(it, &options, Destination::Fresh).unwrap().bytes());
        assert!(ours == due, "{what} to {options:?}");
        let (plan, mut written) = (Plan::convert(&pair[0], &options).unwrap(), Vec::new());
        plan.write_ranges(rng.usize(1000..20_000), &mut written, &mut Staging::default()).unwrap();
        assert!(written == due, "{what} in ranges to {options:?}");
    });
}

#[test]
fn a_copy_keeps_the_blocks_that_lie_along_its_rows() {
    for_seeds(300, |rng| {
        let dtype = random_dtype(rng);
        let shape = random_shape(rng, dtype);
        let pair = random_pair(rng, dtype, &shape);
        let [view, values] = random_view(rng, pair, dtype.block_extent() as i64);
        let (copy, keeps) =
            (convert::duplicate(&view).unwrap(), view.desc().block_dim() == Some(view.desc().rank() - 1));
        assert_eq!(copy.desc().dtype(), if keeps { dtype } else { DType::FLOAT32 });
        assert!(copy.desc().is_contiguous() && bits(&copy) == bits(&values), "{:?}", view.desc());
        let mut written = Vec::new();
        Plan::copy(&view).unwrap().write_ranges(rng.usize(1..3000), &mut written, &mut Staging::default()).unwrap();
        assert!(written == copy.bytes(), "{:?}", view.desc());
    });
}

#[test]
fn a_view_with_wide_gaps_is_read_without_them() {
    for_seeds(12, |rng| {
        let dtype = random_dtype(rng);
        let extent = dtype.block_extent() as i64;
        let wide = extent * (70_000 / dtype.encoding().unwrap().code_bytes as i64);
        let [view, values] = random_pair(rng, dtype, &[3, wide])
            .map(|whole| whole.slice(1, extent, 2 * extent, 1).unwrap().slice(0, 2, 3, -1).unwrap());
        assert!(bits(&view) == bits(&values));
        assert!(!view.reads_files() || convert::staged(&view).unwrap().byte_size() < 2000);
    });
}

#[test]
fn encoding_is_refused_by_name() {
    let mut rng = Rng::with_seed(0);
    for name in ENCODINGS.iter().filter(|row| row.encode.is_none()).map(|row| row.name) {
        let [blocks, values] = random_pair(&mut rng, dtype(name), &[256, 256]);
        let (options, target) = (Options::like(blocks.desc()), Tensor::zeros(blocks.desc().clone()).unwrap());
        let other =
            Tensor::zeros(Desc::row_major(dtype(if name == "q4_0" { "iq4_nl" } else { "q4_0" }), &[256, 256]).unwrap());
        for source in [values, blocks.permute(&[1, 0]).unwrap(), other.unwrap()] {
            let made = convert::convert(&source, &options, Destination::Fresh).map(drop);
            let assigned = convert::assign(&source, &target.slice(0, 255, 256, -1).unwrap(), Rounding::default(), 0.0);
            for refusal in [made, assigned] {
                assert!(
                    matches!(refusal, Err(Error::Unsupported(text)) if text.contains(&format!("{name} cannot be encoded")))
                );
            }
        }
        assert!(target.bytes().iter().all(|&byte| byte == 0));
    }
}

#[test]
fn a_description_holds_only_whole_blocks() {
    let q4_k = dtype("q4_K");
    let bytes = |shape: &[i64], strides: &[i64]| Desc::strided(q4_k, shape, strides).map(|desc| desc.byte_range(0));
    assert_eq!(bytes(&[3, 512], &[512, 1]), Ok((0, 6 * 144)));
    assert_eq!(bytes(&[256, 3], &[1, -512]), Ok((-4 * 144, 5 * 144)));
    assert_eq!(bytes(&[1, 0, 7], &[5, 7, 1]), Ok((0, 0)));
    let cut: [[&[i64]; 2]; 6] = [
        [&[], &[]],
        [&[576], &[1]],
        [&[256], &[-1]],
        [&[2, 128], &[128, 1]],
        [&[2, 256], &[300, 1]],
        [&[256, 256], &[1, 1]],
    ];
    for [shape, strides] in cut {
        assert!(bytes(shape, strides).unwrap_err().to_string().contains("cuts the blocks of q4_k"), "{shape:?}");
    }
    let huge = Desc::row_major(dtype("q8_0"), &[i64::MAX / 32 * 32]);
    assert!(huge.unwrap_err().to_string().contains("overflows the address space"));
}
