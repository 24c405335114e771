//! Results that are made from several pieces, and in ranges.

use super::conversions::{fill, garbage, random_desc, random_shape};
use super::files::source_of;
use crate::convert::{Batch, CallerBuffer, Destination, Options, Piece, Plan, Region, Rounding};
use crate::dtype::DType;
use crate::layout::{Arrangement, Desc, Dims, Tile, Window};
use crate::naive::*;
use crate::tensor::{Owner, Tensor, TensorRef};
use fastrand::Rng;
use std::sync::{Arc, LazyLock};

/// Cuts a window into a grid, some of whose boxes may be empty.
fn random_boxes(rng: &mut Rng, window: Window, cuts: usize) -> Vec<Window> {
    let mut boxes = vec![window.clone()];
    for _ in 0..if window.shape.is_empty() { 0 } else { cuts } {
        let dim = rng.usize(..window.shape.len());
        let seam = rng.i64(0..=window.shape[dim]);
        for index in 0..boxes.len() {
            let (mut second, before) = (boxes[index].clone(), seam - boxes[index].start[dim]);
            if (0..second.shape[dim]).contains(&before) {
                boxes[index].shape[dim] = before;
                (second.start[dim], second.shape[dim]) = (seam, second.shape[dim] - before);
                boxes.push(second);
            }
        }
    }
    boxes
}

#[test]
fn pieces_of_any_dtypes_and_layouts_fill_any_result_at_once_or_in_ranges() {
    let dtypes = ["float32", "bfloat16", "bfloat8_b", "bfloat4_b", "int4", "float6_e2m3fn", "float64"].map(dtype);
    for_seeds(300, |rng| {
        let shape = random_shape(rng);
        let many_matrices = shape.iter().rev().skip(2).product::<i64>() > 20;
        let any_desc = |rng: &mut Rng, shape: &[i64]| {
            let dtype = pick(rng, &dtypes);
            random_desc(rng, if many_matrices { dtype.decoded() } else { dtype }, shape, true)
        };
        let (whole, depth) =
            (Window { start: Dims::from_elem(0, shape.len()), shape: shape[..].into() }, rng.usize(..5));
        let (mut values, mut pieces) = (vec![0.0; shape.iter().product::<i64>() as usize], Vec::new());
        for window in random_boxes(rng, whole, depth) {
            let desc = any_desc(rng, &window.shape);
            let mut image = garbage(rng, desc);
            fill(&mut image, false, 0.0, |_| [(rng.f64() - 0.5) * pick(rng, &[0.01, 4.0, 60.0]), 0.0]);
            for index in indices(&window.shape) {
                let global: Vec<i64> = index.iter().zip(&window.start).map(|(at, start)| at + start).collect();
                values[flat(&global, &shape)] = image.get(&index)[0];
            }
            pieces.push(Piece { at: window.start, values: source_of(rng, &image) });
        }
        rng.shuffle(&mut pieces);

        let (result, pad) = (any_desc(rng, &shape).densified().unwrap(), pick(rng, &[0.0, -0.0, 3.0]));
        let mut expected = Image { bytes: vec![0; result.byte_size()], desc: result.clone(), first_bit: 0 };
        fill(&mut expected, false, pad, |index| [values[flat(index, &shape)], 0.0]);
        let plan = Plan::new(pieces, result, Rounding { saturate: true, ties_away: false }, pad);

        let mut at_once = vec![0xA5; expected.bytes.len()];
        // SAFETY: the result is dropped at once.
        plan.run(Destination::Buffer(unsafe { CallerBuffer::new(at_once.as_mut_ptr(), at_once.len()) })).unwrap();
        assert!(at_once == expected.bytes, "{:?}", expected.desc);
        let mut in_ranges = Vec::new();
        plan.write_ranges(1 + expected.bytes.len() / rng.usize(1..50), &mut in_ranges, &mut Default::default())
            .unwrap();
        assert!(in_ranges == expected.bytes, "{:?}", expected.desc);
    });
}

/// Records the size of each write.
struct Sizes(Vec<usize>);

impl std::io::Write for Sizes {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.push(bytes.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn no_range_is_larger_than_asked_whatever_the_shape() {
    let tiles = Options { arrangement: Arrangement::Tiled(Tile::default()), ..Options::default() };
    for (shape, options) in
        [([2, 100_001], Options::default()), ([100_001, 3], Options::default()), ([33, 9001], tiles)]
    {
        let source = from_floats(&[], &[1.0]).broadcast(&shape).unwrap();
        let plan = Plan::convert(&source, &Options { dtype: Some(dtype("int4")), ..options }).unwrap();
        let mut sizes = Sizes(Vec::new());
        plan.write_ranges(4096, &mut sizes, &mut Default::default()).unwrap();
        assert_eq!(sizes.0.iter().sum::<usize>(), plan.run(Destination::Fresh).unwrap().byte_size());
        assert!(sizes.0.iter().all(|&size| size <= 4096) && sizes.0.len() < 80, "{:?}", sizes.0);
    }
}

#[test]
fn a_range_error_counts_from_the_whole_result() {
    let piece = |row, value| Piece { at: Dims::from_slice(&[row, 0]), values: from_floats(&[1, 2], &[0.0, value]) };
    let result = Desc::tiled(DType::UINT8, &[2, 2], Tile::default(), None).unwrap();
    let plan = Plan::new([piece(0, 1.0), piece(1, 256.0)], result, Rounding::default(), 0.0);
    for error in [plan.run(Destination::Fresh).err(), plan.write_to(&mut Vec::new(), &mut Default::default()).err()] {
        assert!(error.unwrap().to_string().contains("256.0 at index [1, 1]"));
    }
}

#[test]
fn a_batch_keeps_alive_what_its_plans_read_and_write() {
    static ALIVE: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
    fn counted(desc: &Desc) -> crate::error::Result<TensorRef> {
        let zeros = Tensor::zeros(desc.clone())?;
        // SAFETY: the owner keeps the zeros.
        Ok(unsafe { zeros.relocated(zeros.memory().data, Owner::Shared(Arc::new((zeros.clone(), ALIVE.clone())))) })
    }
    let add = |batch: &mut Batch| {
        batch.add(&Plan::copy(&counted(&Desc::row_major(DType::UINT8, &[2])?)?)?, Destination::Allocator(counted))?;
        Ok(Arc::strong_count(&ALIVE) - 1)
    };
    assert_eq!(Batch::run(add), Ok(2));
}

#[test]
#[should_panic = "leaves its tensor"]
fn a_region_cannot_leave_its_tensor() {
    let region = Region::new(from_floats(&[4], &[0.0; 4]).desc());
    region.remapped(region.map().clone().narrow(0, 2, 3));
}
