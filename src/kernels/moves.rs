//! Moves elements of 1, 2, 4, 8 or 16 bytes between any two grids, unchanged.

use super::rows::{Grid, Rows, for_each_start, lookahead, prefetch};

pub type MoveKernel = unsafe fn(src: Grid, dst: Grid, rows: usize, cols: usize);
pub type ZeroKernel = unsafe fn(start: *mut u8, len: usize);

pub unsafe fn zero(start: *mut u8, len: usize) {
    start.write_bytes(0, len)
}

pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}

/// Transposes one register-sized block.
pub trait Transposer {
    /// The destination rows and columns of a block.
    fn block(size: usize) -> (usize, usize);

    /// `src` says where each column is read, and `dst` where each row is written, until it says nowhere.
    unsafe fn transpose<const SIZE: usize>(src: impl Fn(usize) -> *const u8, dst: impl Fn(usize) -> Option<*mut u8>);
}

pub struct PortableTransposer;

impl Transposer for PortableTransposer {
    #[inline(always)]
    fn block(_: usize) -> (usize, usize) {
        (4, 4)
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(src: impl Fn(usize) -> *const u8, dst: impl Fn(usize) -> Option<*mut u8>) {
        let block: [_; 4] = std::array::from_fn(|col| src(col).cast::<[[u8; SIZE]; 4]>().read());
        for row in 0..4 {
            let Some(to) = dst(row) else { return };
            to.cast::<[[u8; SIZE]; 4]>().write(block.map(|col| col[row]));
        }
    }
}

#[inline(always)]
pub unsafe fn move_grid<const SIZE: usize, T: Transposer>(
    mut src: Grid,
    mut dst: Grid,
    mut rows: usize,
    mut cols: usize,
) {
    let unit = SIZE as isize;
    if src.across == unit && dst.across == unit {
        return copy_rows(src.rows(), dst.rows(), rows, cols * SIZE);
    }
    if dst.across != unit && dst.down == unit {
        (src, dst, rows, cols) = (src.transposed(), dst.transposed(), cols, rows);
    }
    let (block_rows, block_cols) = T::block(SIZE);
    if dst.across == unit && src.down == unit && src.across != 0 && rows >= block_rows && cols >= block_cols {
        for_each_start(
            cols,
            block_cols,
            #[inline(always)]
            |col| {
                let (from, to) = (Rows { start: src.at(0, col), stride: src.across }, dst.rows().at(0, col * SIZE));
                for line in (0..rows * SIZE).step_by(64) {
                    (0..block_cols).for_each(|next| prefetch(from.row(block_cols + next), line));
                }
                for_each_start(
                    rows,
                    block_rows,
                    #[inline(always)]
                    |row| {
                        let (from, to) = (from.at(0, row * SIZE), to.at(row, 0));
                        T::transpose::<SIZE>(|line| from.row(line), |line| Some(to.row(line)));
                    },
                );
            },
        );
        return;
    }
    if cols < 8 && rows > cols {
        (src, dst, rows, cols) = (src.transposed(), dst.transposed(), cols, rows);
    }
    if cols == 0 {
        return;
    }
    // Constant steps let the compiler vectorise broadcasts, reversals and every second or third element.
    match (src.across, dst.across) {
        (0, across) if across == unit => {
            for row in 0..rows {
                let (value, to) = (src.at(row, 0).cast::<[u8; SIZE]>().read(), dst.at(row, 0).cast::<[u8; SIZE]>());
                (0..cols).for_each(|col| to.add(col).write(value));
            }
        }
        steps if steps == (unit, unit) => copy_rows(src.rows(), dst.rows(), rows, cols * SIZE),
        steps if steps == (-unit, unit) => move_strided::<SIZE>(src, dst, rows, cols, (-unit, unit)),
        steps if steps == (2 * unit, unit) => move_strided::<SIZE>(src, dst, rows, cols, (2 * unit, unit)),
        steps if steps == (3 * unit, unit) && SIZE <= 4 => move_strided::<SIZE>(src, dst, rows, cols, (3 * unit, unit)),
        steps => move_strided::<SIZE>(src, dst, rows, cols, steps),
    }
}

#[inline(always)]
unsafe fn move_strided<const SIZE: usize>(src: Grid, dst: Grid, rows: usize, cols: usize, steps: (isize, isize)) {
    for row in 0..rows {
        let (from, to) = (src.at(row, 0), dst.at(row, 0));
        for col in 0..cols as isize {
            to.offset(col * steps.1).copy_from_nonoverlapping(from.offset(col * steps.0), SIZE);
        }
    }
}

#[inline(always)]
unsafe fn copy_rows(src: Rows, dst: Rows, rows: usize, bytes: usize) {
    copy_lines(src, |row| dst.row(row), rows, bytes)
}

#[inline(always)]
pub unsafe fn copy_lines(src: Rows, dst: impl Fn(usize) -> *mut u8, rows: usize, bytes: usize) {
    /// Rows of `CHUNK` to twice `CHUNK` bytes take two overlapping moves, and no call.
    #[inline(always)]
    unsafe fn short<const CHUNK: usize>(src: Rows, dst: impl Fn(usize) -> *mut u8, rows: usize, bytes: usize) {
        let ahead = lookahead(src.stride);
        for row in 0..rows {
            let (from, to) = (src.row(row), dst(row));
            if CHUNK >= 32 {
                prefetch(from, ahead);
            }
            to.copy_from_nonoverlapping(from, CHUNK);
            if bytes > CHUNK {
                to.add(bytes - CHUNK).copy_from_nonoverlapping(from.add(bytes - CHUNK), CHUNK);
            }
        }
    }
    match bytes {
        0 => {}
        1 => short::<1>(src, dst, rows, 1),
        2..4 => short::<2>(src, dst, rows, bytes),
        4..8 => short::<4>(src, dst, rows, bytes),
        8..16 => short::<8>(src, dst, rows, bytes),
        16..32 => short::<16>(src, dst, rows, bytes),
        32..64 => short::<32>(src, dst, rows, bytes),
        64..=128 => short::<64>(src, dst, rows, bytes),
        // A call of memcpy would take a third of the time.
        129..=2048 => {
            for row in 0..rows {
                let (from, to, mut at) = (src.row(row), dst(row), 0);
                while at < bytes - 64 {
                    to.add(at).cast::<[u8; 64]>().write(from.add(at).cast::<[u8; 64]>().read());
                    at += 64;
                }
                to.add(bytes - 64).copy_from_nonoverlapping(from.add(bytes - 64), 64);
            }
        }
        _ => (0..rows).for_each(|row| dst(row).copy_from_nonoverlapping(src.row(row), bytes)),
    }
}
