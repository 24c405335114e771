//! Transposes a cell of any number of dimensions, whose rows and columns are listed in tables.

use super::moves::{Transposer, copy_lines};
use super::rows::{Rows, for_each_start, prefetch};

pub const LINE: usize = 64;

/// The element at a row and a column of a plane goes from `cols[col] + row * size` to `rows[row] + col * size`.
pub struct Tables {
    pub cols: Vec<isize>,
    pub rows: Vec<isize>,
    /// Each plane's offset in the destination and in the source.
    pub planes: Vec<[isize; 2]>,
}

pub type ShuffleKernel = unsafe fn(src: *const u8, dst: *mut u8, tables: &Tables);

/// A kernel may read this many bytes from the start of a column, even if the column is shorter.
pub const READ_AHEAD: usize = 64;

impl Tables {
    /// Whether each row follows the one before it in the destination.
    pub fn rows_adjoin(&self, size: usize) -> bool {
        are_spaced(&self.rows, self.cols.len() * size)
    }

    /// Whether each column follows the one before it in the source.
    pub fn cols_adjoin(&self, size: usize) -> bool {
        are_spaced(&self.cols, self.rows.len() * size)
    }

    /// How a cell must be aligned for a transposer to write one whole cache line after another, if it can.
    pub fn stream_alignment(&self, size: usize) -> Option<usize> {
        let (bytes, planes) = (self.cols.len() * size, self.planes.iter().map(|plane| &plane[0]));
        let alignment = if matches!(bytes, 16 | 32 | LINE) && self.rows_adjoin(size) { 16 } else { LINE };
        let offsets = self.rows.iter().chain(planes).fold(bytes, |bits, &offset| bits | offset as usize);
        (self.rows.len() * size >= LINE && offsets.is_multiple_of(alignment)).then_some(alignment)
    }
}

fn are_spaced(offsets: &[isize], distance: usize) -> bool {
    offsets.iter().enumerate().all(|(index, &offset)| offset == (index * distance) as isize)
}

/// It alone reads nothing ahead.
pub unsafe fn one_by_one<const SIZE: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    for &[to, from] in &tables.planes {
        let (src, dst) = (src.offset(from), dst.offset(to));
        for (row, &to) in tables.rows.iter().enumerate() {
            for (col, &from) in tables.cols.iter().enumerate() {
                dst.offset(to).add(col * SIZE).copy_from_nonoverlapping(src.offset(from).add(row * SIZE), SIZE);
            }
        }
    }
}

/// For at least a block's columns.
#[inline(always)]
pub unsafe fn transpose<const SIZE: usize, T: Transposer>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let ((height, width), rows, cols) = (T::block(SIZE), &tables.rows[..], &tables.cols[..]);
    for &[to, from] in &tables.planes {
        for_each_start(
            cols.len(),
            width,
            #[inline(always)]
            |col| {
                let (src, dst) = (src.offset(from), dst.offset(to).add(col * SIZE));
                let cols = cols.as_ptr().add(col);
                if rows.len() < height {
                    return T::transpose::<SIZE>(
                        |col| src.offset(*cols.add(col)),
                        |row| Some(dst.offset(*rows.get(row)?)),
                    );
                }
                // A copy can stay in registers, where any store might change the table.
                let mut held = [0; 8];
                held[..width.min(8)].copy_from_slice(std::slice::from_raw_parts(cols, width.min(8)));
                for_each_start(
                    rows.len(),
                    height,
                    #[inline(always)]
                    |row| {
                        let (src, rows) = (src.add(row * SIZE), rows.as_ptr().add(row));
                        let read = |col: usize| src.offset(if col < 8 { held[col] } else { *cols.add(col) });
                        T::transpose::<SIZE>(read, |row| Some(dst.offset(*rows.add(row))));
                    },
                );
            },
        );
    }
}

/// For fewer columns than a block has. The last is read again for the missing ones, which are then left out.
#[inline(always)]
pub unsafe fn transpose_few<const SIZE: usize, T: Transposer>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (height, rows, count) = (T::block(SIZE).0, &tables.rows[..], tables.cols.len());
    let cols: [isize; 16] = std::array::from_fn(|col| tables.cols[col.min(count - 1)]);
    let mut block = [[0u8; LINE]; 32];
    let block = Rows { start: block.as_mut_ptr().cast(), stride: LINE as isize };
    for &[to, from] in &tables.planes {
        for_each_start(
            rows.len(),
            height,
            #[inline(always)]
            |first| {
                T::transpose::<SIZE>(|col| src.offset(from + cols[col]).add(first * SIZE), |row| Some(block.row(row)));
                let place = |row: usize| dst.offset(to + rows.get_unchecked(first + row));
                copy_lines(block, place, height.min(rows.len()), count * SIZE);
            },
        );
    }
}

/// For `WAYS` columns whose rows adjoin in the destination. The compiler vectorises it.
#[inline(always)]
pub unsafe fn interleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (cols, count): ([isize; WAYS], _) = (std::array::from_fn(|col| tables.cols[col]), tables.rows.len());
    for &[to, from] in &tables.planes {
        let (lines, interleaved) =
            (cols.map(|col| src.offset(from + col).cast::<[u8; SIZE]>()), dst.offset(to).cast::<[u8; SIZE]>());
        for ahead in (0..count * SIZE).step_by(LINE) {
            lines.iter().for_each(|&line| prefetch(line, ahead + 16 * LINE));
        }
        for index in 0..count {
            for (way, line) in lines.iter().enumerate() {
                interleaved.add(index * WAYS + way).write(line.add(index).read());
            }
        }
    }
}

/// For `WAYS` rows whose columns adjoin in the source.
#[inline(always)]
pub unsafe fn deinterleave<const SIZE: usize, const WAYS: usize>(src: *const u8, dst: *mut u8, tables: &Tables) {
    let (rows, count): ([isize; WAYS], _) = (std::array::from_fn(|row| tables.rows[row]), tables.cols.len());
    for &[to, from] in &tables.planes {
        let (interleaved, lines) =
            (src.offset(from).cast::<[u8; SIZE]>(), rows.map(|row| dst.offset(to + row).cast::<[u8; SIZE]>()));
        for index in 0..count {
            for (way, line) in lines.iter().enumerate() {
                line.add(index).write(interleaved.add(index * WAYS + way).read());
            }
        }
    }
}
