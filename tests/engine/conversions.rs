//! Random conversions between shapes, strides, dtypes and layouts, held to the naive reference.

use super::files::source_of;
use crate::convert::{self, CallerBuffer, Destination, Options, Rounding};
use crate::dtype::{DType, code};
use crate::error::Error;
use crate::layout::{Arrangement, Desc, Element, Tile};
use crate::naive::*;
use crate::tensor::{Memory, Owner, Tensor, TensorRef};
use fastrand::Rng;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn random_shape(rng: &mut Rng) -> Vec<i64> {
    let (rank, budget) = match rng.u8(..40) {
        0 => (rng.usize(1..4), 150_000),
        1 => (rng.usize(20..=64), 500),
        _ => (rng.usize(..5), 4_000),
    };
    let mut left = budget;
    let mut shape: Vec<i64> = (0..rank)
        .map(|_| {
            let limit = if rank > 5 {
                2
            } else if budget > 4_000 {
                700
            } else {
                pick(rng, &[3, 20, 70, 200])
            };
            let extent = if rng.u8(..60) == 0 && rank < 5 { 0 } else { rng.i64(1..=limit.min(left)) };
            left /= extent.max(1);
            extent
        })
        .collect();
    rng.shuffle(&mut shape);
    shape
}

pub fn random_desc(rng: &mut Rng, dtype: DType, shape: &[i64], is_source: bool) -> Desc {
    let element = Element::new(dtype, dtype.element_bits() < 8 && rng.bool());
    let (tile, more_padding) = (random_tile(rng), shape.len() < 5 && rng.u8(..8) == 0);
    let tiled = Desc::tiled(element, shape, tile, None).ok().map(|least| {
        let mut padded = least.padded_shape().to_vec();
        for (extent, unit) in padded.iter_mut().rev().zip([tile.width(), tile.height(), 1]) {
            *extent += if more_padding { (unit * rng.usize(..2)) as i64 } else { 0 };
        }
        Desc::tiled(element, shape, tile, Some(&padded)).unwrap()
    });
    let modest = |desc: &Desc| desc.padded_shape().iter().product::<i64>() < 30_000 + 2 * desc.count() as i64;
    match (tiled, random_blocked(rng, element, shape).filter(modest)) {
        (Some(tiled), _) if dtype.is_encoded() || (modest(&tiled) && rng.u8(..4) == 0) => tiled,
        (_, Some(blocked)) if rng.u8(..3) == 0 => blocked,
        _ if shape.len() > 5 || rng.u8(..4) == 0 => Desc::row_major(element, shape).unwrap(),
        _ => random_strided(rng, element, shape, is_source),
    }
}

pub fn garbage(rng: &mut Rng, desc: Desc) -> Image {
    let first_bit = if desc.element().is_packed() && desc.is_strided() { rng.u8(..8) } else { 0 };
    let (start, len) = desc.byte_range(first_bit);
    Image { desc, bytes: (0..len).map(|_| rng.u8(..)).collect(), first_bit: i64::from(first_bit) - 8 * start as i64 }
}

/// A tensor over a copy of the image, at any alignment, with nothing to spare after its last byte.
pub fn tensor_of(rng: &mut Rng, image: &Image) -> TensorRef {
    let skipped = rng.usize(..8);
    let mut bytes = [&vec![0; skipped][..], &image.bytes].concat();
    let memory = Memory { bit_offset: image.first_bit as u64, ..Memory::host(bytes[skipped..].as_mut_ptr()) };
    // SAFETY: the tensor owns `bytes`, which hold the image.
    unsafe { Tensor::wrap(image.desc.clone(), memory, || Owner::Shared(Arc::new(bytes))) }.unwrap()
}

/// Writes each element, and each element of padding, as the engine should.
pub fn fill(image: &mut Image, ties_away: bool, pad: f64, mut value: impl FnMut(&[i64]) -> [f64; 2]) {
    let (shape, padded) = (image.desc.shape().to_vec(), image.desc.padded_shape().to_vec());
    let added = padded.len() - shape.len();
    let whole = [vec![1; added], shape].concat();
    if let Arrangement::Tiled(_) = image.desc.arrangement() {
        image.bytes.fill(0);
    }
    let mut block = Vec::new();
    for mut index in indices(&padded) {
        let value =
            if index.iter().zip(&whole).all(|(at, extent)| at < extent) { value(&index[added..]) } else { [pad, 0.0] };
        if !image.desc.dtype().is_encoded() {
            image.set(&index, value);
            continue;
        }
        block.push(value[0] as f32);
        if block.len() == 16 {
            *index.last_mut().unwrap() -= 15;
            image.set_block(&index, &std::mem::take(&mut block), ties_away);
        }
    }
}

#[test]
fn any_numeric_layout_converts_to_any_other() {
    let all = DType::scalars().iter().map(|(dtype, _)| *dtype);
    let all: Vec<DType> = all
        .filter(|dtype| dtype.is_numeric() && dtype.code() != code::FLOAT8_E8M0FNU && !dtype.has_row_blocks())
        .collect();
    let common = ["float32", "bfloat16", "float16", "bfloat8_b", "bfloat4_b", "uint8"].map(dtype);
    for_seeds(2000, |rng| {
        let [from, mut to] = [(); 2].map(|()| if rng.bool() { pick(rng, &all) } else { pick(rng, &common) });
        if rng.u8(..4) == 0 || (from.is_complex() && !to.is_complex() && to != DType::BOOL) {
            to = from;
        }
        let shape = random_shape(rng);
        let many_matrices = shape.iter().rev().skip(2).product::<i64>() > 60;
        let [from, to] = [from, to].map(|dtype| if many_matrices { dtype.decoded() } else { dtype });
        let descs = [random_desc(rng, from, &shape, true), random_desc(rng, to, &shape, false)];
        let [mut source, mut expected] = descs.map(|desc| garbage(rng, desc));
        fill(&mut source, false, 0.0, |_| [(); 2].map(|()| (rng.f64() - 0.5) * pick(rng, &[0.0, 0.01, 4.0, 600.0])));

        let (tensor, destination) = (source_of(rng, &source), tensor_of(rng, &expected));
        let (rounding, pad) =
            (Rounding { saturate: true, ties_away: rng.bool() }, pick(rng, &[0.0, 0.0, -0.0, 3.0, -1.5]));
        convert::assign(&tensor, &destination, rounding, pad).unwrap();
        fill(&mut expected, rounding.ties_away, pad, |index| source.get(index));
        assert!(destination.bytes() == expected.bytes, "{:?} to {:?}", source.desc, expected.desc);
    });
}

#[test]
fn a_dtype_to_itself_keeps_every_bit() {
    let names = "bool int1 uint2 uint8 float16 float32 float64 complex128 bcomplex32 handle64 float8_e8m0fnu \
        float4_e2m1fn_x2 float32_x3 float32_x8 uint8_x5 float6_e2m3fn_x3 int4_x3 int2_x3";
    let dtypes: Vec<DType> = names.split_whitespace().map(dtype).collect();
    for_seeds(200, |rng| {
        let (dtype, shape) = (pick(rng, &dtypes), random_shape(rng));
        let from = random_desc(rng, dtype, &shape, true);
        let to = random_strided(rng, from.element(), &shape[..shape.len().min(5)], false);
        let to = if shape.len() > 5 { Desc::row_major(from.element(), &shape).unwrap() } else { to };
        let blocked = random_blocked(rng, from.element(), &shape).filter(|blocked| blocked.byte_size() < 1 << 20);
        let to = blocked.filter(|blocked| *blocked != from && rng.bool()).unwrap_or(to);
        let [source, mut expected] = [from, to].map(|desc| garbage(rng, desc));
        let destination = tensor_of(rng, &expected);
        convert::assign(&tensor_of(rng, &source), &destination, Rounding::default(), 0.0).unwrap();
        indices(expected.desc.padded_shape()).for_each(|index| expected.set_raw(&index, []));
        indices(&shape).for_each(|index| expected.set_raw(&index, source.raw(&index)));
        assert!(destination.bytes() == expected.bytes, "{:?} to {:?}", source.desc, expected.desc);
    });
}

#[test]
fn block_floats_pack_and_unpack_any_bits() {
    for_seeds(120, |rng| {
        let dtype = pick(rng, &[DType::BFLOAT8_B, DType::BFLOAT4_B]);
        let mut image = garbage(rng, Desc::tiled(dtype, &[32, 64], Tile::default(), None).unwrap());
        let decoded = floats(&converted(&tensor_of(rng, &image), DType::FLOAT32, None));
        for (index, value) in indices(&[32, 64]).zip(&decoded) {
            let exact = image.get(&index)[0];
            let exact = if exact.abs() > 2f64.powi(128) { f32::NAN } else { exact as f32 };
            assert!(value.to_bits() == exact.to_bits() || (value.is_nan() && exact.is_nan()), "{value} for {exact}");
        }

        // Any bits; tiny, small and huge blocks; ties; and near ties, whose last bits the format drops.
        let mask = pick(rng, &[u32::MAX, 0x83FF_FFFF, 0x8CFF_FFFF, 0xFF7F_FFFF, 0xC1FF_0000, 0xC3F1_0003]);
        let values: Vec<f32> = (0..32 * 64)
            .map(|_| f32::from_bits(rng.u32(..) & mask))
            .map(|x| if x.is_nan() { 0.0 } else { x })
            .collect();
        let rounding = Rounding { saturate: false, ties_away: rng.bool() };
        let options = Options {
            dtype: Some(dtype),
            arrangement: Arrangement::default_for(dtype),
            rounding,
            ..Options::default()
        };
        let packed = convert::convert(&from_floats(&[32, 64], &values), &options, Destination::Fresh).unwrap();
        fill(&mut image, rounding.ties_away, 0.0, |index| [values[flat(index, &[32, 64])].into(), 0.0]);
        assert!(packed.bytes() == image.bytes);
    });
}

#[test]
fn a_range_error_names_the_first_index_whatever_the_strides() {
    for_seeds(20, |rng| {
        let shape = [rng.i64(1..9), rng.i64(1..200), rng.i64(1..200)];
        let desc = random_desc(rng, DType::FLOAT32, &shape, false);
        let mut source = garbage(rng, desc);
        let misfits = [(); 3].map(|()| shape.map(|extent| rng.i64(0..extent)).to_vec());
        fill(&mut source, false, 999.0, |index| {
            [if misfits.iter().any(|misfit| misfit == index) { 128.5 } else { 1.0 }, 0.0]
        });
        let options = Options { dtype: Some(dtype("int8")), ..Options::default() };
        let error = convert::convert(&tensor_of(rng, &source), &options, Destination::Fresh).err().unwrap().to_string();
        assert!(error.contains(&format!("128.5 at index {:?}", misfits.iter().min().unwrap())), "{error}");
    });
}

#[test]
fn a_reshape_is_a_view_whenever_strides_can_express_it() {
    for_seeds(2000, |rng| {
        let mut factors = [2, 2, 3, 1, 2];
        let [old, new] = [(); 2].map(|()| {
            rng.shuffle(&mut factors);
            factors.chunks(rng.usize(1..4)).map(|chunk| chunk.iter().product()).collect::<Vec<i64>>()
        });
        let desc = random_strided(rng, DType::UINT8.into(), &old, true);
        let offsets = |shape: &[i64], strides: &[i64]| -> Vec<i64> {
            indices(shape).map(|index| index.iter().zip(strides).map(|(at, stride)| at * stride).sum()).collect()
        };
        let due = offsets(&old, desc.strides().unwrap());
        let unit = |dim: usize| if new[dim] == 1 { 0 } else { due[new[dim + 1..].iter().product::<i64>() as usize] };
        let possible = offsets(&new, &(0..new.len()).map(unit).collect::<Vec<_>>()) == due;
        assert_eq!(desc.reshaped_strides(&new).map(|strides| offsets(&new, &strides)), possible.then_some(due));
    });
}

#[test]
fn tiles_gain_and_lose_leading_ones_and_regroup_their_matrices_as_views() {
    for_seeds(200, |rng| {
        let core: Vec<i64> = (0..rng.usize(..4)).map(|_| rng.i64(2..20)).collect();
        let [old, new] = [(); 2].map(|()| [vec![1; rng.usize(..3)], core.clone()].concat());
        let dtype = pick(rng, &[DType::BFLOAT8_B, DType::BFLOAT4_B]);
        let desc = random_desc(rng, dtype, &old, true);
        let mut image = garbage(rng, desc);
        fill(&mut image, false, 0.0, |_| [rng.f64(), 0.0]);
        let tensor = tensor_of(rng, &image);
        let view = tensor.reshape(&new).unwrap();
        assert_eq!((view.desc().shape(), view.memory().data), (&new[..], tensor.memory().data));
        assert!(view.byte_size() <= tensor.byte_size() && floats(&view) == floats(&tensor));
        if let [batch, rows, cols] = core[..] {
            let adjoin = tensor.desc().padded_shape().iter().rev().skip(2).product::<i64>() == batch;
            let regrouped = tensor.reshape(&[batch, 1, rows, cols]).ok();
            assert_eq!(regrouped.map(|view| floats(&view)), adjoin.then(|| floats(&tensor)));
        }
        if !core.is_empty() {
            assert!(matches!(tensor.reshape(&[&core[..], &[1]].concat()), Err(Error::CopyRequired(_))));
        }
    });
}

#[test]
fn a_view_of_other_lanes_has_the_same_bits_in_the_same_order() {
    let granted = AtomicUsize::new(0);
    for_seeds(500, |rng| {
        let from = dtype(pick(rng, &["float4_e2m1fn", "float4_e2m1fn_x2", "float6_e2m3fn", "float16_x3", "int8"]));
        let (shape, lanes) = ([rng.i64(1..4), rng.i64(1..7)], rng.u16(1..4));
        let desc = random_desc(rng, from, &shape, true);
        let image = garbage(rng, desc);
        let bits = |image: &Image| indices(image.desc.shape()).flat_map(|index| image.raw(&index)).collect::<Vec<_>>();
        match tensor_of(rng, &image).lanes_view(lanes) {
            Ok(view) => {
                assert!(view.desc().dtype().lanes() == lanes && bits(&Image::of(&view)) == bits(&image));
                granted.fetch_add(1, Relaxed);
            }
            Err(Error::InvalidArgument(_)) if shape[1] * i64::from(from.lanes()) % i64::from(lanes) != 0 => {}
            Err(error) => assert!(matches!(error, Error::CopyRequired(_)), "{error:?}"),
        }
    });
    assert!(granted.into_inner() > 50);
}

#[test]
fn every_small_float_pattern_decodes_in_rows_of_any_length() {
    let formats = DType::scalars().iter().map(|(dtype, _)| *dtype);
    for from in formats.filter(|dtype| dtype.fits_bfloat16() && dtype.bits() <= 8) {
        let table = crate::dtype::small_float::SmallFloat::of_code(from.code()).unwrap().values();
        for cols in [7, 16, 23, 32, 33, 256] {
            let desc = Desc::strided(Element::new(from, true), &[256, cols], &[cols + 2, 1]).unwrap();
            let bytes: Vec<u8> = (0..256 * (cols + 2)).map(|at| (at / (cols + 2) + at % (cols + 2)) as u8).collect();
            let source = Tensor::from_bytes(desc, &bytes).unwrap();
            let values = || indices(&[256, cols]).map(|at| table[(at[0] + at[1]) as usize % 256].to_bits());
            let (wide, narrow) =
                (values().flat_map(u32::to_ne_bytes), values().flat_map(|bits| ((bits >> 16) as u16).to_ne_bytes()));
            assert!(converted(&source, DType::FLOAT32, None).bytes().into_iter().eq(wide), "{from}");
            assert!(converted(&source, DType::BFLOAT16, None).bytes().into_iter().eq(narrow), "{from}");
        }
    }
}

#[test]
fn every_bfloat16_packs_as_its_float32_does_beside_any_larger_exponent() {
    let block = |first: u16, above: u16| {
        let largest = ((first >> 7 & 255) + above).min(255) << 7;
        (0..16).map(move |at| if at == (first + above) % 16 { largest } else { first.wrapping_add(at) })
    };
    let blocks = (0..10).flat_map(|above| (0..0xFFF0).step_by(7).flat_map(move |first| block(first, above)));
    let bytes: Vec<u8> = blocks.flat_map(u16::to_ne_bytes).collect();
    let narrow =
        Tensor::from_bytes(Desc::row_major(DType::BFLOAT16, &[bytes.len() as i64 / 64, 32]).unwrap(), &bytes).unwrap();
    let wide = converted(&narrow, DType::FLOAT32, None);
    for (dtype, ties_away) in [DType::BFLOAT8_B, DType::BFLOAT4_B].into_iter().flat_map(|to| [(to, false), (to, true)])
    {
        let rounding = Rounding { saturate: false, ties_away };
        let options = Options {
            dtype: Some(dtype),
            arrangement: Arrangement::Tiled(Tile::default()),
            rounding,
            ..Options::default()
        };
        let [ours, expected] =
            [&narrow, &wide].map(|source| convert::convert(source, &options, Destination::Fresh).unwrap());
        assert!(ours.bytes() == expected.bytes(), "{dtype}, {rounding:?}");
    }
}

#[test]
fn a_transposed_view_packs_as_its_copy_does() {
    for_seeds(150, |rng| {
        let shape = [rng.i64(1..3), pick(rng, &[1, 16, 32, 45, 96]), pick(rng, &[15, 16, 64, 77, 600])];
        let from = dtype(pick(rng, &["bfloat16", "float32", "float16", "float8_e4m3fn", "int4"]));
        let values = from_floats(&shape, &random_floats(rng, &shape));
        let rounding = Rounding { saturate: true, ties_away: rng.bool() };
        let convert = |source: &TensorRef, options| convert::convert(source, &options, Destination::Fresh).unwrap();
        let view = convert(&values, Options { dtype: Some(from), rounding, ..Options::default() });
        let view = view.permute(&[0, 2, 1]).unwrap();
        let options = Options {
            dtype: Some(pick(rng, &[DType::BFLOAT8_B, DType::BFLOAT4_B])),
            arrangement: Arrangement::Tiled(if rng.bool() { Tile::default() } else { random_tile(rng) }),
            rounding,
            pad_value: pick(rng, &[0.0, 1.3]),
            ..Options::default()
        };
        let (ours, expected) = (convert(&view, options), convert(&converted(&view, from, None), options));
        assert!(ours.bytes() == expected.bytes(), "{from} {shape:?}");
    });
}

/// Small enough for a gather or large enough for the table kernels, with sides near every block size. The reference is a plain gather of bytes.
#[test]
fn permuted_copies_of_every_element_size_keep_every_byte() {
    for_seeds(600, |rng| {
        let size = pick(rng, &[1usize, 1, 2, 2, 4, 4, 8, 16]);
        // Now and then past the size from which results are streamed.
        let least = if rng.u8(..40) == 0 { (15 << 20) / size as i64 } else { pick(rng, &[40, 1500, 5000, 5000]) };
        let sides = [2, 2, 3, 3, 4, 4, 5, 8, 8, 9, 16, 16, 17, 31, 32, 33, 64, 70, 128, 300];
        let mut shape = vec![pick(rng, &sides)];
        while let count = shape.iter().product::<i64>()
            && count < least
        {
            shape.push(pick(rng, &sides).min(least / count + 1));
        }
        rng.shuffle(&mut shape);
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let dtype = DType::new(code::UINT, 8, size as u16).unwrap();
        let mut bytes = vec![0; shape.iter().product::<i64>() as usize * size];
        rng.fill(&mut bytes);
        let source =
            Tensor::from_bytes(Desc::row_major(dtype, &shape).unwrap(), &bytes).unwrap().permute(&order).unwrap();

        let skipped = pick(rng, &[0, 0, 16, 1]);
        let memory = Tensor::zeros(Desc::row_major(DType::UINT8, &[(bytes.len() + skipped) as i64]).unwrap()).unwrap();
        // SAFETY: `memory` outlives the result, which is dropped at once.
        let buffer = unsafe { CallerBuffer::new(memory.memory().data.add(skipped), bytes.len()) };
        convert::convert(&source, &Options::default(), Destination::Buffer(buffer)).unwrap();

        let mut starts = vec![0];
        for (&len, &stride) in source.desc().shape().iter().zip(source.desc().strides().unwrap()) {
            starts = starts.iter().flat_map(|&at| (0..len).map(move |index| at + (index * stride) as u32)).collect();
        }
        let due = starts.iter().map(|&at| &bytes[at as usize * size..][..size]);
        assert!(memory.bytes()[skipped..].chunks(size).eq(due), "{:?} at {skipped}", source.desc());
    });
}
