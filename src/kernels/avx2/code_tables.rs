use crate::kernels::code_tables::{CodeRuns, Table, serves_e4m3};
use crate::kernels::rows::Rows;
use std::arch::x86_64::*;

/// The entries' low bytes and their high bytes, in both lanes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn split(table: &Table) -> [__m256i; 2] {
    let order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
    let bytes = _mm256_shuffle_epi8(_mm256_loadu_si256(table.as_ptr().cast()), order);
    [_mm256_permute4x64_epi64(bytes, 0b10_00_10_00), _mm256_permute4x64_epi64(bytes, 0b11_01_11_01)]
}

#[target_feature(enable = "avx2")]
pub unsafe fn look_up_nibbles(runs: &CodeRuns, out: Rows) -> bool {
    // Each byte gets a word. Unpacking stays within lanes, so fours are dealt to the lanes in turn.
    let dealt = _mm256_setr_epi16(0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15);
    let dealt = _mm256_or_si256(dealt, _mm256_set1_epi16(i16::MIN));
    runs.for_each::<4, _>(
        out,
        |table| split(table),
        |[low, high], codes, out| {
            let pairs = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(codes.cast())), dealt);
            let index = _mm256_and_si256(_mm256_or_si256(pairs, _mm256_slli_epi16(pairs, 4)), _mm256_set1_epi8(15));
            let (low, high) = (_mm256_shuffle_epi8(low, index), _mm256_shuffle_epi8(high, index));
            _mm256_storeu_si256(out.cast(), _mm256_unpacklo_epi8(low, high));
            _mm256_storeu_si256(out.add(16).cast(), _mm256_unpackhi_epi8(low, high));
        },
    );
    true
}

#[target_feature(enable = "avx2")]
pub unsafe fn look_up_e4m3(runs: &CodeRuns, out: Rows) -> bool {
    let (splat, zero) = (|byte: u8| _mm256_set1_epi8(byte as i8), _mm256_setzero_si256());
    let (mut are_served, mut largest) = (true, zero);
    let prepare = |table: &Table| {
        are_served &= serves_e4m3(table);
        split(table)
    };
    runs.for_each::<8, _>(out, prepare, |[low, high], codes, out| {
        let codes = _mm256_permute4x64_epi64(_mm256_loadu_si256(codes.cast()), 0b11_01_10_00);
        let (signs, magnitudes) = (_mm256_and_si256(codes, splat(0x80)), _mm256_and_si256(codes, splat(0x7F)));
        let excess = _mm256_and_si256(_mm256_subs_epu8(magnitudes, splat(8)), splat(0x78));
        let index = _mm256_sub_epi8(magnitudes, excess);
        let (low, high) = (_mm256_shuffle_epi8(low, index), _mm256_xor_si256(_mm256_shuffle_epi8(high, index), signs));
        let doubled = |values, excess| _mm256_add_epi16(values, _mm256_slli_epi16(excess, 4));
        let first = doubled(_mm256_unpacklo_epi8(low, high), _mm256_unpacklo_epi8(excess, zero));
        let last = doubled(_mm256_unpackhi_epi8(low, high), _mm256_unpackhi_epi8(excess, zero));
        _mm256_storeu_si256(out.cast(), first);
        _mm256_storeu_si256(out.add(16).cast(), last);
        largest = _mm256_max_epu8(largest, magnitudes);
    });
    are_served && _mm256_movemask_epi8(_mm256_cmpeq_epi8(largest, splat(0x7F))) == 0
}
