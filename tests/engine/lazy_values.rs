//! Random expressions of scaling, joining and views, held to the same steps done one element at a time.

use super::conversions::{fill, garbage, random_desc, random_shape, tensor_of};
use super::files::source_of;
use crate::convert::{self, CallerBuffer, Destination, Options, Plan, Rounding};
use crate::dtype::DType;
use crate::layout::{Desc, Dims};
use crate::lazy::{self, Affine};
use crate::naive::*;
use crate::tensor::{Tensor, TensorRef};
use fastrand::Rng;

/// A tensor, and the values that it should have, row-major.
struct Known(TensorRef, Vec<f32>);

impl Known {
    fn shape(&self) -> Vec<i64> {
        self.0.desc().shape().to_vec()
    }

    /// `view`, whose element at each index is this one's at `source(index)`.
    fn seen_as(&self, view: TensorRef, source: impl Fn(Vec<i64>) -> Vec<i64>) -> Self {
        let shape = self.shape();
        let values = indices(view.desc().shape()).map(|index| self.1[flat(&source(index), &shape)]).collect();
        Self(view, values)
    }
}

fn stored(rng: &mut Rng, shape: &[i64], dtype: DType, least: f64) -> Known {
    let dtype = if shape.iter().rev().skip(2).product::<i64>() > 20 { dtype.decoded() } else { dtype };
    let desc = random_desc(rng, dtype, shape, true);
    let mut image = garbage(rng, desc);
    fill(&mut image, false, 0.0, |_| [least + rng.f64() * (6.0 - least), 0.0]);
    Known(source_of(rng, &image), indices(shape).map(|index| image.get(&index)[0] as f32).collect())
}

fn any(rng: &mut Rng, shape: &[i64], depth: usize) -> Known {
    let names = ["float32", "bfloat16", "float8_e4m3fn", "float4_e2m1fn", "int4", "uint4", "int8", "bfloat8_b"];
    let dtype = dtype(pick(rng, &names));
    if depth == 0 || rng.bool() {
        stored(rng, shape, dtype, -6.0)
    } else {
        expression(rng, shape, DType::BFLOAT16, depth - 1)
    }
}

fn scaled(rng: &mut Rng, shape: &[i64], dtype: DType, depth: usize) -> Known {
    let Known(tensor, mut values) = any(rng, shape, depth);
    let block: Dims = shape.iter().map(|_| pick(rng, &[1, 1, 1, 2, 3, 16, 32, 128])).collect();
    let mut affine = Affine { divide: rng.bool(), block: Some(block.clone()), dtype: Some(dtype), ..Affine::default() };
    type Step = fn(f32, f32) -> f32;
    let scaling: Step = if affine.divide { |a, b| a / b } else { |a, b| a * b };
    let steps: [(_, Step, _); 3] = [
        (&mut affine.zero_point, |a, b| a - b, false),
        (&mut affine.scale, scaling, affine.divide),
        (&mut affine.offset, |a, b| a + b, false),
    ];
    for (field, step, divides) in steps {
        if rng.u8(..3) == 0 {
            continue;
        }
        let blocks =
            shape.iter().zip(&block).map(|(len, side)| if rng.u8(..4) == 0 { 1 } else { (len + side - 1) / side });
        let own: Vec<i64> = blocks.collect();
        let given = &own[own.iter().take_while(|&&len| len == 1).count().min(rng.usize(..3))..];
        let operand = if divides { stored(rng, given, DType::BFLOAT16, 0.5) } else { any(rng, given, depth.min(1)) };
        for (value, index) in values.iter_mut().zip(indices(shape)) {
            let index: Vec<i64> = (0..shape.len()).map(|dim| (index[dim] / block[dim]).min(own[dim] - 1)).collect();
            *value = step(*value, operand.1[flat(&index, &own)]);
        }
        *field = Some(operand.0);
    }
    if dtype == DType::BFLOAT16 {
        values.iter_mut().for_each(|value| *value = half::bf16::from_f32(*value).to_f32());
    }
    Known(lazy::scaled(&tensor, &affine).unwrap(), values)
}

fn joined(rng: &mut Rng, shape: &[i64], dtype: DType, depth: usize) -> Known {
    let dim = rng.usize(..shape.len());
    let stacks = (1..6).contains(&shape[dim]);
    let mut seams: Vec<i64> =
        if stacks { (1..shape[dim]).collect() } else { (0..rng.usize(..3)).map(|_| rng.i64(0..=shape[dim])).collect() };
    seams.extend([0, shape[dim]]);
    seams.sort();
    let shapes: Vec<_> =
        seams.windows(2).map(|ends| [&shape[..dim], &[ends[1] - ends[0]], &shape[dim + 1..]].concat()).collect();
    let piece = |own: &Vec<i64>| {
        let given = if stacks { [&own[..dim], &own[dim + 1..]].concat() } else { own.clone() };
        if rng.bool() { stored(rng, &given, dtype, -6.0) } else { expression(rng, &given, dtype, depth) }
    };
    let pieces: Vec<Known> = shapes.iter().map(piece).collect();
    let values = indices(shape).map(|mut index| {
        let piece = seams.partition_point(|&seam| seam <= index[dim]) - 1;
        index[dim] -= seams[piece];
        pieces[piece].1[flat(&index, &shapes[piece])]
    });
    let tensors: Vec<_> = pieces.iter().map(|piece| piece.0.clone()).collect();
    Known(if stacks { lazy::stack(&tensors, dim) } else { lazy::concat(&tensors, dim) }.unwrap(), values.collect())
}

/// A lazy value of this shape and dtype.
fn expression(rng: &mut Rng, shape: &[i64], dtype: DType, depth: usize) -> Known {
    if depth == 0 || shape.is_empty() {
        return scaled(rng, shape, dtype, 0);
    }
    let mut inner = shape.to_vec();
    match rng.u8(..6) {
        0 => scaled(rng, shape, dtype, depth - 1),
        1 | 2 => joined(rng, shape, dtype, depth - 1),
        3 => {
            let mut order: Vec<usize> = (0..shape.len()).collect();
            rng.shuffle(&mut order);
            let unpermuted = |index: Vec<i64>| -> Vec<i64> {
                (0..order.len()).map(|dim| index[order.iter().position(|&at| at == dim).unwrap()]).collect()
            };
            let base = expression(rng, &unpermuted(inner), dtype, depth - 1);
            base.seen_as(base.0.permute(&order).unwrap(), unpermuted)
        }
        4 => {
            let (dim, step, skipped) = (rng.usize(..shape.len()), pick(rng, &[1, 1, 2, -1]), rng.i64(0..3));
            inner[dim] = shape[dim] * i64::abs(step) + skipped;
            let (base, start) =
                (expression(rng, &inner, dtype, depth - 1), if step < 0 { inner[dim] - 1 } else { skipped });
            base.seen_as(base.0.slice(dim, start, shape[dim], step).unwrap(), |mut index| {
                index[dim] = start + index[dim] * step;
                index
            })
        }
        _ => {
            rng.shuffle(&mut inner);
            if inner.len() > 1 && rng.bool() {
                let last = inner.pop().unwrap();
                inner[0] *= last;
            }
            let base = expression(rng, &inner, dtype, depth - 1);
            Known(lazy::reshape(&base.0, shape).unwrap(), base.1)
        }
    }
}

#[test]
fn anything_is_quantised_along_any_dimension() {
    for_seeds(200, |rng| {
        let mut shape = random_shape(rng);
        shape.truncate(5);
        let dim = rng.usize(..=shape.len()).checked_sub(1);
        let Known(tensor, values) = any(rng, &shape, 1);
        let channels: Vec<usize> = indices(&shape).map(|index| dim.map_or(0, |dim| index[dim] as usize)).collect();
        let mut scales = vec![f32::EPSILON; dim.map_or(1, |dim| shape[dim] as usize)];
        channels.iter().zip(&values).for_each(|(&at, value)| scales[at] = scales[at].max(value.abs() / 127.0));
        let due = channels.iter().zip(&values).map(|(&at, value)| (value * (1.0 / scales[at])).round_ties_even());
        let due: Vec<f32> = due.collect();

        let (codes, scale) = lazy::quantize(&tensor, DType::INT8, dim, None).unwrap();
        assert!(
            floats(&scale) == scales && floats(&converted(&codes, DType::FLOAT32, None)) == due,
            "{:?} along {dim:?}",
            tensor.desc()
        );
        let order = Vec::from_iter((0..shape.len()).rev());
        let turned = Known(codes.clone(), due)
            .seen_as(codes.permute(&order).unwrap(), |index| index.into_iter().rev().collect());
        assert!(floats(&converted(&turned.0, DType::INT8, None)) == turned.1, "{:?} along {dim:?}", tensor.desc());
    });
}

#[test]
fn any_expression_fills_any_result_at_once_or_in_ranges() {
    for_seeds(400, |rng| {
        let mut shape = random_shape(rng);
        shape.truncate(5);
        let depth = if shape.iter().product::<i64>() > 5000 { rng.usize(..2) } else { rng.usize(..4) };
        let through = pick(rng, &[DType::FLOAT32, DType::BFLOAT16]);
        let Known(tensor, values) = expression(rng, &shape, through, depth);
        let to = pick(rng, &[through, DType::FLOAT32, DType::BFLOAT8_B]);
        let to = if shape.iter().rev().skip(2).product::<i64>() > 20 { to.decoded() } else { to };

        let (desc, pad) = (random_desc(rng, to, &shape, false), pick(rng, &[0.0, 3.0]));
        let mut expected = garbage(rng, desc);
        let destination = tensor_of(rng, &expected);
        convert::assign(&tensor, &destination, Rounding::default(), pad).unwrap();
        fill(&mut expected, false, pad, |index| [values[flat(index, &shape)].into(), 0.0]);
        assert!(destination.bytes() == expected.bytes, "{:?}", expected.desc);

        let options = Options { pad_value: pad, ..Options::like(&expected.desc) };
        let (whole, mut in_ranges) =
            (convert::convert(&destination, &options, Destination::Fresh).unwrap().bytes(), Vec::new());
        let postponed = convert::Plan::postpone(&tensor, &options).unwrap();
        Plan::copy(&postponed)
            .unwrap()
            .write_ranges(1 + whole.len() / rng.usize(1..20), &mut in_ranges, &mut Default::default())
            .unwrap();
        assert!(in_ranges == whole, "{:?}", expected.desc);
    });
}

/// Runs that share their operands are looked up in tables, but only where that gives the same values.
#[test]
fn long_runs_of_small_codes_scale_as_single_ones_do() {
    for_seeds(300, |rng| {
        let name = pick(rng, &["float8_e4m3fn", "float8_e4m3fn", "float4_e2m1fn", "int4", "uint4"]);
        let (shape, block) =
            ([rng.i64(1..50), 32 * rng.i64(1..20)], [pick(rng, &[1, 16]), pick(rng, &[32, 96, 128, 1000])]);
        let desc = Desc::row_major(dtype(name), &shape).unwrap();
        let (count, has_nans) = (shape[0] * shape[1] * i64::from(dtype(name).bits()) / 8, rng.u8(..8) == 0);
        let bytes = (0..count).map(|_| rng.u8(..)).map(|byte| byte - u8::from(byte & 0x7F == 0x7F && !has_nans));
        let codes = Tensor::from_bytes(desc, &Vec::from_iter(bytes)).unwrap();

        let blocks = [0, 1].map(|dim| (shape[dim] + block[dim] - 1) / block[dim]);
        let least_exponent = pick(rng, &[0, 5, 7, 8, 120, 120, 120, 242, 244, 252]);
        let operand = |rng: &mut Rng| {
            let bits = (0..blocks[0] * blocks[1]).map(|_| (rng.u32(..) & 0x80FF_FFFF) + (least_exponent << 23));
            from_floats(&blocks, &Vec::from_iter(bits.map(f32::from_bits)))
        };
        let affine = Affine {
            scale: Some(operand(rng)),
            zero_point: (rng.u8(..4) == 0).then(|| operand(rng)),
            offset: (rng.u8(..4) == 0).then(|| operand(rng)),
            divide: rng.bool(),
            block: Some(Dims::from_slice(&block)),
            dtype: Some(DType::BFLOAT16),
        };
        let (skipped, transposes) = (pick(rng, &[0, 0, 0, 1, 32]).min(shape[1] - 1), rng.bool());
        // Which NaN the arithmetic makes is not promised, but the packer keeps its sign.
        let to = if has_nans || least_exponent != 120 {
            DType::BFLOAT16
        } else {
            pick(rng, &[DType::BFLOAT16, DType::BFLOAT8_B])
        };
        let [own, due] = [codes.clone(), converted(&codes, DType::FLOAT32, None)].map(|values| {
            let view = lazy::scaled(&values, &affine).unwrap().slice(1, skipped, shape[1] - skipped, 1).unwrap();
            let view = if transposes { view.permute(&[1, 0]).unwrap() } else { view };
            let result = converted(&view, to, to.is_encoded().then(Default::default));
            let bytes = converted(&result, DType::FLOAT32, None).bytes();
            let values = bytes.chunks(4).map(|word| f32::from_ne_bytes(word.try_into().unwrap()));
            Vec::from_iter(values.map(|value| (!value.is_nan()).then_some(value.to_bits())))
        });
        assert!(own == due, "{name} {shape:?} in blocks of {block:?}");
    });
}

#[test]
fn the_range_check_and_the_overlap_check_see_through_the_formula() {
    let values = from_floats(&[2], &[1.0, 2.0]);
    let lazy = lazy::scaled(&values, &Affine { scale: Some(from_floats(&[], &[100.0])), ..Affine::default() }).unwrap();
    let as_int8 = Options { dtype: Some(dtype("int8")), ..Options::default() };
    let error = convert::convert(&lazy, &as_int8, Destination::Fresh).err().unwrap();
    assert!(error.to_string().contains("200.0 at index 1"), "{error}");

    // SAFETY: the conversion is refused.
    let onto_source = Destination::Buffer(unsafe { CallerBuffer::new(values.memory().data, 8) });
    let error = convert::convert(&lazy, &Options::default(), onto_source).err().unwrap();
    assert!(error.to_string().contains("overlaps the source"), "{error}");
}

#[test]
fn nesting_has_a_limit() {
    let mut tensor = Tensor::zeros(Desc::row_major(DType::FLOAT32, &[1]).unwrap());
    let depth = (0..100).take_while(|_| {
        tensor = tensor.clone().and_then(|tensor| lazy::concat(&[tensor], 0));
        tensor.is_ok()
    });
    assert_eq!(depth.count(), 64);
}
