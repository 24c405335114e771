use crate::kernels::code_tables::{CodeRuns, Table, serves_e4m3};
use crate::kernels::rows::Rows;
use std::arch::aarch64::*;

pub unsafe fn look_up_nibbles(runs: &CodeRuns, out: Rows) -> bool {
    runs.for_each::<4, _>(
        out,
        |table| vld2q_u8(table.as_ptr().cast()),
        |uint8x16x2_t(low, high), codes, out| {
            let pairs = vld1q_u8(codes);
            let (even, odd) = (vandq_u8(pairs, vdupq_n_u8(15)), vshrq_n_u8::<4>(pairs));
            let bytes = uint8x16x4_t(
                vqtbl1q_u8(low, even),
                vqtbl1q_u8(high, even),
                vqtbl1q_u8(low, odd),
                vqtbl1q_u8(high, odd),
            );
            vst4q_u8(out.cast(), bytes);
        },
    );
    true
}

pub unsafe fn look_up_e4m3(runs: &CodeRuns, out: Rows) -> bool {
    let (splat, mut are_served, mut largest) = (|byte: u8| vdupq_n_u8(byte), true, vdupq_n_u8(0));
    let prepare = |table: &Table| {
        are_served &= serves_e4m3(table);
        vld2q_u8(table.as_ptr().cast())
    };
    runs.for_each::<8, _>(out, prepare, |uint8x16x2_t(low, high), codes, out| {
        for half in [0, 16] {
            let codes = vld1q_u8(codes.add(half));
            let (signs, magnitudes) = (vandq_u8(codes, splat(0x80)), vandq_u8(codes, splat(0x7F)));
            let excess = vandq_u8(vqsubq_u8(magnitudes, splat(8)), splat(0x78));
            let index = vsubq_u8(magnitudes, excess);
            let values = vzipq_u8(vqtbl1q_u8(low, index), veorq_u8(vqtbl1q_u8(high, index), signs));
            let first = vmlal_u8(vreinterpretq_u16_u8(values.0), vget_low_u8(excess), vdup_n_u8(16));
            let last = vmlal_high_u8(vreinterpretq_u16_u8(values.1), excess, splat(16));
            out.add(half).cast::<[uint16x8_t; 2]>().write_unaligned([first, last]);
            largest = vmaxq_u8(largest, magnitudes);
        }
    });
    are_served && vmaxvq_u8(largest) < 0x7F
}
