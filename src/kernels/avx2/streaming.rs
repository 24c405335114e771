use crate::kernels::rows::{Grid, lookahead, prefetch};
use crate::kernels::shuffles::LINE;
use std::arch::x86_64::*;
use std::ops::Range;

/// The offsets of the whole cache lines among `len` bytes.
fn whole_lines(start: *mut u8, len: usize) -> Range<usize> {
    let head = (start.addr().next_multiple_of(LINE) - start.addr()).min(len);
    head..head + (len - head) / LINE * LINE
}

/// Like `move_grid`, but whole cache lines go straight to memory without being read first.
#[target_feature(enable = "avx2,f16c")]
pub unsafe fn stream_grid<const SIZE: usize>(src: Grid, dst: Grid, rows: usize, cols: usize) {
    let (bytes, are_rows) = (cols * SIZE, src.across == SIZE as isize && dst.across == SIZE as isize);

    if are_rows && bytes >= 4 * LINE {
        let is_one_run = src.down == bytes as isize && dst.down == src.down;
        let (rows, bytes) = if is_one_run { (1, rows * bytes) } else { (rows, bytes) };
        for row in 0..rows {
            let (from, to) = (src.at(row, 0), dst.at(row, 0));
            let Range { start: head, end } = whole_lines(to, bytes);
            if (head, end) != (0, bytes) {
                // Lines that are written in part must be read, and the streaming stores would wait for that.
                [0, bytes - 1].into_iter().for_each(|edge| prefetch(dst.at(row + 8, 0), edge));
                to.copy_from_nonoverlapping(from, head);
            }
            for line in (head..end).step_by(LINE) {
                prefetch(from, line + 16 * LINE);
                for offset in [line, line + 32] {
                    _mm256_stream_si256(to.add(offset).cast(), _mm256_loadu_si256(from.add(offset).cast()));
                }
            }
            if end < bytes {
                to.add(end).copy_from_nonoverlapping(from.add(end), bytes - end);
            }
        }
    } else if are_rows
        && dst.down == bytes as isize
        && (dst.start.addr() | bytes).is_multiple_of(16)
        && rows * bytes >= 4 * LINE
    {
        // A face: short rows that adjoin in the destination.
        let ahead = lookahead(src.down);
        for row in 0..rows {
            prefetch(src.at(row, 0), ahead);
            for offset in (0..bytes).step_by(16) {
                _mm_stream_si128(dst.at(row, 0).add(offset).cast(), _mm_loadu_si128(src.at(row, 0).add(offset).cast()));
            }
        }
    } else {
        super::moves::move_grid::<SIZE>(src, dst, rows, cols)
    }
}

#[target_feature(enable = "avx2,f16c")]
pub unsafe fn stream_zeros(start: *mut u8, len: usize) {
    let Range { start: head, end } = whole_lines(start, len);
    start.write_bytes(0, head);
    for offset in (head..end).step_by(32) {
        _mm256_stream_si256(start.add(offset).cast(), _mm256_setzero_si256());
    }
    start.add(end).write_bytes(0, len - end);
}
