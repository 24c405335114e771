//! Each vector kernel against the portable one, on any bits: NaNs and their payloads too.

use crate::dtype::DType;
use crate::encoding::{ENCODINGS, GGML};
use crate::kernels::cast::Cast;
use crate::kernels::encoded_blocks::{BlockKernel, EncodedBlocks, Encoder, block_float_row};
use crate::kernels::profile::{LANES, Profile};
use crate::kernels::statistics::{Errors, Format, RUN, Run, Tolerance};
use crate::kernels::{Isa, Rows};
use crate::layout::Tile;
use crate::naive::{for_seeds, pick};
use fastrand::Rng;
use std::fmt::Debug;
use std::mem::MaybeUninit;

fn assert_all_agree<T: PartialEq>(what: impl Debug, mut run: impl FnMut(Isa) -> T) {
    let sets = Isa::available();
    let (portable, others) = sets.split_last().unwrap();
    let due = run(*portable);
    others.iter().for_each(|&isa| assert!(run(isa) == due, "{:?} differs for {what:?}", isa.name));
}

/// A mask makes small values, ties or near exponents common.
fn any_bits(rng: &mut Rng, len: usize) -> Vec<u8> {
    let masks = [u64::MAX, 0x7F, 0x7F_0000_007F, 0xC3F1_8003_C3F1_8003, 0x8CFF_8CFF_8CFF_8CFF, 0xC05F_0000_0000_0000];
    let mask = pick(rng, &masks);
    std::iter::repeat_with(|| rng.u64(..) & mask).flat_map(u64::to_ne_bytes).take(len).collect()
}

fn rows_of(bytes: *const u8, stride: usize) -> Rows {
    Rows { start: bytes.cast_mut(), stride: stride as isize }
}

#[test]
fn casts_agree() {
    let all = DType::scalars().iter().map(|(dtype, _)| *dtype);
    let all: Vec<_> = all.filter(|dtype| dtype.is_numeric() && !dtype.is_encoded()).collect();
    for_seeds(6, |rng| {
        for (&from, &to) in all.iter().flat_map(|from| all.iter().map(move |to| (from, to))) {
            let (rows, cols, saturate) = (rng.usize(1..4), pick(rng, &[5, 16, 23, 32, 70, 200]), rng.bool());
            if from.is_complex() && !to.is_complex() && to != DType::BOOL {
                for isa in Isa::available() {
                    let refusal = Cast::new(from, to, saturate, isa).err().expect("a refusal").to_string();
                    assert!(refusal.contains("would drop the imaginary part"), "{refusal}");
                }
                continue;
            }
            let strides = [from, to].map(|dtype| (cols + 1) * dtype.whole_bytes());
            let source = any_bits(rng, rows * strides[0]);
            assert_all_agree((from, to, cols), |isa| {
                let (cast, mut result) = (Cast::new(from, to, saturate, isa).unwrap(), vec![0; rows * strides[1]]);
                let (src, dst) = (rows_of(source.as_ptr(), strides[0]), rows_of(result.as_mut_ptr(), strides[1]));
                // SAFETY: both have these rows.
                (unsafe { cast.run(src, dst, rows, cols) }, result)
            });
        }
    });
}

#[test]
fn nearest_int8_is_right_for_any_float() {
    for_seeds(300, |rng| {
        let value = |_| match (rng.i16(-260..260) as f32 / 2.0, rng.i32(-1..3)) {
            (_, 2) => pick(rng, &[f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 3e9, -3e9, 1e-40, 7e4]),
            (half, ulps) => f32::from_bits(half.to_bits().wrapping_add_signed(ulps)),
        };
        let values: Vec<f32> = (0..70).map(value).collect();
        let values = &values[..rng.usize(1..=70)];
        for isa in Isa::available() {
            let mut codes = vec![0i8; values.len()];
            let (src, dst) = (rows_of(values.as_ptr().cast(), 0), rows_of(codes.as_mut_ptr().cast(), 0));
            // SAFETY: both have this row.
            unsafe { Cast::to_nearest_int8(isa).run(src, dst, 1, values.len()) };
            assert_eq!(codes, Vec::from_iter(values.iter().map(|value| value.round_ties_even() as i8)), "{values:?}");
        }
    });
}

#[test]
fn encoders_and_decoders_agree() {
    for_seeds(300, |rng| {
        let (row, ties_away, is_bf16) = (block_float_row(pick(rng, &[4, 8])), rng.usize(..2), rng.bool());
        let (encoding, mut values, stored) = (&ENCODINGS[row], any_bits(rng, 64 * 64), any_bits(rng, 1088));
        let halves: Vec<u8> = values.chunks(4).flat_map(|word| [word[2], word[3]]).collect();
        if is_bf16 {
            values.chunks_mut(4).for_each(|word| word[..2].fill(0));
        }
        let tile = |base: *const u8| EncodedBlocks {
            base: base.cast_mut(),
            encoding,
            tile: Tile::default(),
            first: 0,
            step: 16,
            count: 64,
        };
        assert_all_agree((encoding.name, ties_away, is_bf16), |isa| {
            let kernels = isa.encodings[row];
            let (encoders, source) = match kernels.encode_bf16.filter(|_| is_bf16) {
                Some(encoders) => (encoders, rows_of(halves.as_ptr(), 32)),
                None => (kernels.encode.unwrap(), rows_of(values.as_ptr(), 64)),
            };
            let (mut encoded, mut decoded) = (vec![0; 1088], vec![0; 64 * 64]);
            // SAFETY: each buffer holds one tile.
            unsafe {
                (encoders[ties_away].rows)(tile(encoded.as_mut_ptr()), source);
                (kernels.decode)(tile(stored.as_ptr()), rows_of(decoded.as_mut_ptr(), 64));
            }
            (encoded, decoded)
        });
    });
}

#[test]
fn decoders_of_blocks_along_rows_agree() {
    for_seeds(40, |rng| {
        for (row, encoding) in ENCODINGS.iter().enumerate().filter(|(_, encoding)| encoding.code >= GGML) {
            let (count, extent, pitch) = (rng.usize(1..20), encoding.extent, 4 * encoding.extent + 1);
            let (first, step) = pick(rng, &[(0, 1), (1, 2), (40, -2), (3, 0)]);
            let (first, step) = (first * extent as isize, step * extent as isize);
            // Bytes such as these make infinite and NaN scales common.
            let mut stored = any_bits(rng, 41 * encoding.code_bytes);
            stored.iter_mut().for_each(|byte| *byte = pick(rng, &[*byte, *byte, *byte, *byte, 0, 0x7C, 0x80, 0xFF]));
            let blocks =
                EncodedBlocks { base: stored.as_mut_ptr(), encoding, tile: Tile::default(), first, step, count };
            assert_all_agree(encoding.name, |isa| {
                let mut decoded = vec![0; count * pitch];
                // SAFETY: the blocks are among those stored, and each has a row.
                unsafe { (isa.encodings[row].decode)(blocks, rows_of(decoded.as_mut_ptr(), pitch)) };
                decoded
            });
        }
    });
}

#[test]
fn encoders_of_columns_give_the_bytes_of_the_rows() {
    #[derive(PartialEq)]
    #[repr(align(64))]
    struct Aligned([u8; 1088 + 16]);
    for_seeds(1000, |rng| {
        let (row, size, ties_away) = (block_float_row(pick(rng, &[4, 8])), pick(rng, &[2, 4]), rng.usize(..2));
        let (rows, shift) = (any_bits(rng, 256 * size), pick(rng, &[0, 0, 1, 16]));
        let element = |at: usize| &rows[(at % 16 * 16 + at / 16) * size..][..size];
        let columns: Vec<u8> = (0..256).flat_map(element).copied().collect();
        let (encoding, tile, first) = (&ENCODINGS[row], Tile::default(), 256 * rng.isize(0..4));
        let encode = |kernel: BlockKernel, values: &[u8]| {
            let mut stored = Aligned([0; 1088 + 16]);
            let base = stored.0[shift..].as_mut_ptr();
            let face = EncodedBlocks { base, encoding, tile, first, step: 16, count: 16 };
            // SAFETY: there is room for a tile, and the values are a face's.
            unsafe { kernel(face, rows_of(values.as_ptr(), 16 * size)) };
            stored
        };
        for isa in Isa::available() {
            let encoders = if size == 2 { isa.encodings[row].encode_bf16 } else { isa.encodings[row].encode };
            if let Some(Encoder { rows: of_rows, columns: Some(of_columns) }) = encoders.map(|pair| pair[ties_away]) {
                assert!(encode(of_columns, &columns) == encode(of_rows, &rows), "{:?}, {}", isa.name, encoding.name);
            }
        }
    });
}

/// Debug prints every digit of a float, and all NaNs alike.
#[test]
fn sums_agree() {
    use Format::*;
    for_seeds(300, |rng| {
        let formats = [(); 2].map(|()| pick(rng, &[Float32, Float64, Int64, UInt64, Complex64, Complex128]));
        let formats = if rng.bool() { formats } else { [formats[0]; 2] };
        let (rows, cols) = (rng.usize(1..4), rng.usize(1..RUN / 4));
        let values = [(); 2].map(|()| any_bits(rng, RUN * 16));
        let (sides, pivots) = (values.each_ref().map(|bytes| rows_of(bytes.as_ptr(), cols * 16)), Default::default());
        let tolerance = Tolerance { absolute: 1.0, relative: 0.5 };
        let run = Run { sides, formats, rows, cols, pivots, tolerance, has_specials: true };
        assert_all_agree((rows, cols), |isa| {
            let mut errors: Errors = [[MaybeUninit::uninit(); RUN + 3]; 2];
            // SAFETY: both sides have these rows.
            let sums = unsafe { (isa.sum_run)(&run, &mut errors) };
            let totals = (sums.totals.moments, sums.totals.error, sums.totals.squared_error);
            format!("{totals:?} {:?} {:?}", sums.largest, sums.counts)
        });
    });
}

#[test]
fn profiles_agree() {
    for_seeds(300, |rng| {
        let (is_bf16, cols) = ([rng.bool(), rng.bool()], rng.usize(1..40));
        let cols = if is_bf16.contains(&true) { cols.next_multiple_of(LANES) } else { cols };
        let values = [(); 2].map(|()| any_bits(rng, 3 * 160));
        assert_all_agree((is_bf16, cols), |isa| {
            let (mut row_sums, mut col_sums) = ([[0.0; 2]; 3], [[0.0; 40]; 2]);
            let sides = values.each_ref().map(|bytes| rows_of(bytes.as_ptr(), 160));
            let columns = col_sums.each_mut().map(|sums| &mut sums[..]);
            let profile =
                Profile { sides, is_bf16, cols, mask_level: -1.0, row_sums: &mut row_sums, col_sums: columns };
            // SAFETY: both sides have three rows.
            let found = unsafe { (isa.profile)(profile) };
            format!("{:?} {:?} {row_sums:?} {col_sums:?}", found.sums, found.largest)
        });
    });
}
