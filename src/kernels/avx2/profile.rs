use crate::kernels::profile::{BlockSums, LANES, Profile, fold};
use crate::kernels::rows::{lookahead, prefetch};
use std::arch::x86_64::*;
use std::mem::transmute;

#[target_feature(enable = "avx2")]
pub unsafe fn profile(Profile { sides, is_bf16, cols, mask_level, row_sums, col_sums }: Profile) -> BlockSums {
    let (zero, sign, level) = (_mm256_setzero_ps(), _mm256_set1_ps(-0.0), _mm256_set1_ps(mask_level));
    let tail = _mm256_cmpgt_epi32(_mm256_set1_epi32((cols % LANES) as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    let [col_errors, col_values] = col_sums.map(|sums| sums[..cols.next_multiple_of(LANES)].as_mut_ptr());
    let (mut sums, mut largest) = ([zero; 4], zero);
    for (row, row_sums) in row_sums.iter_mut().enumerate() {
        let (actual, golden) = (sides[0].row(row).cast::<f32>(), sides[1].row(row).cast::<f32>());
        let (mut errors, mut values) = (zero, zero);
        let mut add = |col: usize, a: __m256, g: __m256| {
            let masked = _mm256_and_ps(_mm256_cmp_ps(a, level, _CMP_LE_OQ), _mm256_cmp_ps(g, level, _CMP_LE_OQ));
            let (e, g) = (_mm256_andnot_ps(masked, _mm256_sub_ps(a, g)), _mm256_andnot_ps(masked, g));
            let (ee, gg) = (_mm256_mul_ps(e, e), _mm256_mul_ps(g, g));
            (errors, values) = (_mm256_add_ps(errors, ee), _mm256_add_ps(values, gg));
            _mm256_storeu_ps(col_errors.add(col), _mm256_add_ps(_mm256_loadu_ps(col_errors.add(col)), ee));
            _mm256_storeu_ps(col_values.add(col), _mm256_add_ps(_mm256_loadu_ps(col_values.add(col)), gg));
            sums = [
                _mm256_add_ps(sums[0], e),
                _mm256_add_ps(sums[1], g),
                _mm256_add_ps(sums[2], _mm256_andnot_ps(sign, g)),
                _mm256_add_ps(sums[3], _mm256_mul_ps(e, g)),
            ];
            largest = _mm256_max_ps(_mm256_andnot_ps(sign, e), largest);
        };
        let whole = cols / LANES * LANES;
        for col in (0..cols / LANES).map(|vector| vector * LANES) {
            add(col, load(actual, is_bf16[0], col), load(golden, is_bf16[1], col));
        }
        if whole < cols {
            add(whole, _mm256_maskload_ps(actual.add(whole), tail), _mm256_maskload_ps(golden.add(whole), tail));
        }
        // In the order of `fold`.
        let pairs = _mm256_hadd_ps(errors, values);
        let fours = _mm256_hadd_ps(pairs, pairs);
        let both =
            transmute::<__m128, [f32; 4]>(_mm_add_ps(_mm256_castps256_ps128(fours), _mm256_extractf128_ps(fours, 1)));
        *row_sums = [both[0], both[1]];
    }
    BlockSums {
        sums: transmute::<[__m256; 4], [[f32; LANES]; 4]>(sums).map(fold),
        largest: transmute::<__m256, [f32; LANES]>(largest).into_iter().fold(0.0, f32::max),
    }
}

#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load(row: *const f32, is_bf16: bool, col: usize) -> __m256 {
    let start = if is_bf16 { row.byte_add(2 * col) } else { row.add(col) };
    prefetch(start, lookahead(0));
    match is_bf16 {
        true => _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(start.cast())), 16)),
        false => _mm256_loadu_ps(start),
    }
}
