//! Held and cached programs, on memory that they were not compiled beside.

use super::conversions::{fill, garbage, random_desc, random_shape, tensor_of};
use crate::convert::{self, Destination, HeldProgram, Options, Rounding};
use crate::dtype::DType;
use crate::layout::{Arrangement, Tile};
use crate::naive::*;

#[test]
fn one_program_converts_each_tensor_of_its_description() {
    let dtypes = ["float32", "bfloat16", "bfloat8_b", "int4", "int16", "float64"].map(dtype);
    for_seeds(300, |rng| {
        let shape = random_shape(rng);
        let many_matrices = shape.iter().rev().skip(2).product::<i64>() > 20;
        let [from, like] = [true, false].map(|is_source| {
            let dtype = pick(rng, &dtypes);
            random_desc(rng, if many_matrices { dtype.decoded() } else { dtype }, &shape, is_source)
        });
        let options = Options { rounding: Rounding { saturate: rng.bool(), ties_away: false }, ..Options::like(&like) };
        let program = HeldProgram::new(&from, &options, Destination::Fresh, Box::new(|_, _| unreachable!())).unwrap();
        for _ in 0..2 {
            let mut source = garbage(rng, from.clone());
            source.first_bit = -8 * from.byte_range(0).0 as i64;
            source.bytes.resize(from.byte_size(), 0);
            fill(&mut source, false, 0.0, |_| [rng.f64() * 12.0 - 6.0, 0.0]);
            let (tensor, desc) = (tensor_of(rng, &source), program.result().clone());
            let mut expected = Image { bytes: vec![0; desc.byte_size()], desc, first_bit: 0 };
            fill(&mut expected, false, 0.0, |index| source.get(index));

            let (skipped, size) = (rng.usize(..64), expected.bytes.len());
            let mut bytes = vec![0xA5; skipped + size];
            // SAFETY: both have these sizes.
            unsafe { program.run((tensor.memory().data, from.byte_size()), (bytes[skipped..].as_mut_ptr(), size)) }
                .unwrap();
            assert!(bytes[skipped..] == expected.bytes, "{from:?} to {:?}: {:?}", expected.desc, program.explanation);
            assert!(convert::convert(&tensor, &options, Destination::Fresh).unwrap().bytes() == expected.bytes);
        }
    });
}

#[test]
fn the_cache_tells_apart_what_differs_only_a_little() {
    let (matrix, tiles) = (from_floats(&[2, 2], &[1.0, 2.0, 3.0, 300.0]), Arrangement::Tiled(Tile::default()));
    let convert = |source, options| convert::convert(source, &options, Destination::Fresh);
    let (turned, lazy) =
        (matrix.permute(&[1, 0]).unwrap(), crate::lazy::concat(std::slice::from_ref(&matrix), 0).unwrap());
    for _ in 0..2 {
        for pad_value in [0.0, -0.0, f64::NAN] {
            let bytes =
                convert(&matrix, Options { arrangement: tiles, pad_value, ..Options::default() }).unwrap().bytes();
            assert_eq!(bytes[8..12], (pad_value as f32).to_ne_bytes());
        }
        for (source, second) in [(&matrix, 2.0), (&turned, 3.0), (&lazy, 2.0)] {
            assert_eq!(floats(&convert(source, Options::default()).unwrap())[1], second);
        }
        for saturate in [true, false] {
            let options = Options {
                dtype: Some(DType::UINT8),
                rounding: Rounding { saturate, ties_away: false },
                ..Options::default()
            };
            assert_eq!(convert(&matrix, options).is_ok(), saturate);
        }
    }
}
