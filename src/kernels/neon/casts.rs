//! Rust has no stable intrinsics for float16, so its conversions are in assembly.

use crate::kernels::elementwise::{F16ToF32, F32ToBf16, F32ToF16, by_sixteens};
use crate::kernels::rows::Rows;
use std::arch::aarch64::*;
use std::arch::asm;

pub unsafe fn f32_to_bf16(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<F32ToBf16>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            let [a, b] = from.add(half).cast::<[uint16x8_t; 2]>().read_unaligned();
            let (lower, upper) = (vuzp1q_u16(a, b), vuzp2q_u16(a, b));
            let is_number =
                |bits| vreinterpretq_u16_u32(vceqq_f32(vreinterpretq_f32_u16(bits), vreinterpretq_f32_u16(bits)));
            // A tie is above the bound of an odd value. A comparison that holds gives -1.
            let bound = vsubq_u16(vdupq_n_u16(0x8000), vandq_u16(upper, vdupq_n_u16(1)));
            let (rounded, quiet) = (vsubq_u16(upper, vcgtq_u16(lower, bound)), vorrq_u16(upper, vdupq_n_u16(0x40)));
            let result = vbslq_u16(vuzp1q_u16(is_number(a), is_number(b)), rounded, quiet);
            to.add(half).cast::<uint16x8_t>().write_unaligned(result);
        }
    })
}

pub unsafe fn f32_to_f16(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<F32ToF16>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            let [a, b] = from.add(half).cast::<[float32x4_t; 2]>().read_unaligned();
            let narrow: uint16x8_t;
            asm!(
                "fcvtn {narrow:v}.4h, {a:v}.4s",
                "fcvtn2 {narrow:v}.8h, {b:v}.4s",
                narrow = out(vreg) narrow, a = in(vreg) a, b = in(vreg) b, options(pure, nomem, nostack),
            );
            to.add(half).cast::<uint16x8_t>().write_unaligned(narrow);
        }
    })
}

pub unsafe fn f16_to_f32(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool {
    by_sixteens::<F16ToF32>((src, dst), rows, cols, |from, to| {
        for half in [0, 8] {
            let narrow = from.add(half).cast::<uint16x8_t>().read_unaligned();
            let (a, b): (float32x4_t, float32x4_t);
            asm!(
                "fcvtl {a:v}.4s, {narrow:v}.4h",
                "fcvtl2 {b:v}.4s, {narrow:v}.8h",
                a = out(vreg) a, b = out(vreg) b, narrow = in(vreg) narrow, options(pure, nomem, nostack),
            );
            to.add(half).cast::<[float32x4_t; 2]>().write_unaligned([a, b]);
        }
    })
}
