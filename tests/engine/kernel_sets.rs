//! Each vector kernel against the portable one, on any bits: NaNs and their payloads too.

use super::fenced::Fenced;
use crate::dtype::{DType, code};
use crate::encoding::{ENCODINGS, GGML};
use crate::kernels::cast::Cast;
use crate::kernels::code_tables::{CodeRuns, GROUP};
use crate::kernels::encoded_blocks::{BlockKernel, EncodedBlocks, Encoder, block_float_row};
use crate::kernels::profile::{LANES, Profile};
use crate::kernels::shuffles::{LINE, READ_AHEAD, Tables};
use crate::kernels::statistics::{Errors, Format, RUN, Run, Tolerance};
use crate::kernels::{Isa, Rows};
use crate::layout::Tile;
use crate::naive::{dtype, for_seeds, pick};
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

/// The source ends with its last element.
fn assert_casts_agree(
    (from, to): (DType, DType),
    saturate: bool,
    source: &[u8],
    (rows, cols): (usize, usize),
    strides: [usize; 2],
) {
    let source = Fenced::new(source);
    let mut result = Fenced::new(&vec![0; (rows - 1) * strides[1] + cols * to.whole_bytes()]);
    assert_all_agree((from, to, cols), |isa| {
        result.fill(0x55);
        let (src, dst) = (rows_of(source.as_ptr(), strides[0]), rows_of(result.as_mut_ptr(), strides[1]));
        // SAFETY: both have these rows.
        (unsafe { Cast::new(from, to, saturate, isa).unwrap().run(src, dst, rows, cols) }, result.to_vec())
    });
}

/// Random bits seldom fit, and then a speculative step's result is not the one that is kept.
#[test]
fn narrowing_casts_agree_at_the_edges_of_the_range() {
    let integers = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"].map(dtype);
    for_seeds(3000, |rng| {
        let (from, to) =
            (if rng.u8(..5) == 0 { DType::FLOAT32 } else { pick(rng, &integers) }, pick(rng, &integers[..6]));
        let least = if to.code() == code::INT { -1i64 << (to.bits() - 1) } else { 0 };
        let (most, cols) = (least + (1 << to.bits()) - 1, rng.usize(1..150));
        let first = if from.code() == code::UINT { 0 } else { least };
        let mut values: Vec<_> = (0..cols).map(|_| rng.i64(first..=most)).collect();
        values[rng.usize(..cols)] = pick(rng, &[least - 1, least, most, most + 1, 1 << 32, i64::MIN]);
        let bits = |value: i64| if from == DType::FLOAT32 { (value as f32 + 0.5).to_bits().into() } else { value };
        let bytes = |&value: &i64| bits(value).to_le_bytes().into_iter().take(from.whole_bytes());
        if from != to {
            assert_casts_agree((from, to), false, &Vec::from_iter(values.iter().flat_map(bytes)), (1, cols), [0; 2]);
        }
    });
}

#[test]
fn narrowing_floats_agree_on_ties_subnormals_and_nans() {
    let tails = [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF];
    let floats = (0..1u32 << 16).map(|top| top << 16 | tails[top as usize / 2 % 6]).flat_map(u32::to_le_bytes);
    assert_casts_agree((DType::FLOAT32, DType::BFLOAT16), false, &Vec::from_iter(floats), (1, 1 << 16), [0; 2]);
    let tails = [0, 1, 1 << 28, 3 << 28, (1 << 28) + 1, 1 << 44, (1 << 44) + 1, (1 << 52) - 1];
    let doubles = (0..1u64 << 15).map(|at| (at / 8) << 52 | tails[at as usize % 8]).flat_map(u64::to_le_bytes);
    let doubles = Vec::from_iter(doubles);
    for to in [DType::FLOAT32, DType::BFLOAT16] {
        assert_casts_agree((DType::FLOAT64, to), false, &doubles, (1, 1 << 15), [0; 2]);
    }
}

#[test]
fn shuffles_agree() {
    for_seeds(1500, |rng| {
        let (size, streams) = (1 << rng.usize(..5), rng.u8(..4) == 0);
        let mut side = || if rng.u8(..4) == 0 { rng.usize(2..5) } else { rng.usize(2..=3 * LINE / size) };
        let (rows, cols) = (side(), if streams { side().next_multiple_of(LINE / size) } else { side() });
        let gaps = [pick(rng, &[0, 0, 3]), if streams { 0 } else { pick(rng, &[0, 0, 5]) }];
        let (col_step, row_step) = ((rows + gaps[0]) * size, (cols + gaps[1]) * size);
        let tables = Tables {
            cols: (0..cols).map(|col| (col * col_step) as isize).collect(),
            rows: (0..rows).map(|row| (row * row_step) as isize).collect(),
            planes: vec![[0, 0], [(rows * row_step) as isize, (cols * col_step) as isize]],
        };
        let streams = streams && tables.stream_alignment(size).is_some();
        let source = Fenced::new(&any_bits(rng, (2 * cols - 1) * col_step + READ_AHEAD.max(rows * size)));
        let mut result = Fenced::new(&vec![0; 2 * rows * row_step - gaps[1] * size]);
        assert_all_agree((size, rows, cols, streams), |isa| {
            result.fill(0x55);
            // SAFETY: both hold the two planes, and a result that is streamed has whole lines.
            unsafe { isa.shufflers(size, &tables, streams)[0](source.as_ptr(), result.as_mut_ptr(), &tables) };
            result.to_vec()
        });
    });
}

#[test]
fn look_ups_agree() {
    for_seeds(500, |rng| {
        let (bits, rows, run, count) = (pick(rng, &[4, 8]), rng.usize(1..3), GROUP << rng.usize(..3), rng.usize(1..3));
        let (cols, tables) = (run * count, any_bits(rng, 32 * rows * count));
        let codes = Fenced::new(&any_bits(rng, rows * cols * bits / 8));
        let (codes, tables) = (rows_of(codes.as_ptr(), cols * bits / 8), rows_of(tables.as_ptr(), 32 * count));
        assert_all_agree((bits, run), |isa| {
            let (kernel, mut out) =
                (if bits == 4 { isa.look_up_nibbles } else { isa.look_up_e4m3 }, vec![0; 2 * rows * cols]);
            // SAFETY: each buffer has these rows.
            unsafe { kernel(&CodeRuns { codes, tables, rows, cols, run }, rows_of(out.as_mut_ptr(), 2 * cols)) }
                .then_some(out)
        });
    });
}

#[test]
fn casts_agree() {
    assert_casts_agree_to(|to| to.component() != DType::FLOAT16);
}

/// Apart, because `make test-avx512` must leave it out.
#[test]
fn casts_to_float16_agree() {
    assert_casts_agree_to(|to| to.component() == DType::FLOAT16);
}

fn assert_casts_agree_to(is_chosen: fn(DType) -> bool) {
    let all = DType::scalars().iter().map(|(dtype, _)| *dtype);
    let all: Vec<_> = all.filter(|dtype| dtype.is_numeric() && !dtype.is_encoded()).collect();
    for_seeds(6, |rng| {
        for (&from, &to) in
            all.iter().flat_map(|from| all.iter().map(move |to| (from, to))).filter(|(_, to)| is_chosen(**to))
        {
            let (rows, cols, saturate) = (rng.usize(1..4), pick(rng, &[5, 16, 23, 32, 70, 200]), rng.bool());
            if from.is_complex() && !to.is_complex() && to != DType::BOOL {
                for isa in Isa::available() {
                    let refusal = Cast::new(from, to, saturate, isa).err().expect("a refusal").to_string();
                    assert!(refusal.contains("would drop the imaginary part"), "{refusal}");
                }
                continue;
            }
            let strides = [from, to].map(|dtype| (cols + 1) * dtype.whole_bytes());
            let source = any_bits(rng, rows * strides[0] - from.whole_bytes());
            assert_casts_agree((from, to), saturate, &source, (rows, cols), strides);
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
        let columns = Fenced::new(&Vec::from_iter((0..256).flat_map(element).copied()));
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
            let sums = unsafe { (isa.casts().sum_run)(&run, &mut errors) };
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

#[test]
#[ignore = "`make test-avx512` checks its emulator with it"]
fn this_processor_has_avx512() {
    assert_eq!(Isa::current().name, c"avx512");
}
