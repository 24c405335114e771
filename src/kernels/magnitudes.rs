//! The largest magnitude in each channel of a block of float32.
//!
//! Magnitudes are compared by their bits, in which infinity follows the numbers and NaN follows infinity.

use super::rows::{Grid, Rows, for_each_start};

/// Raises each entry of `largest` to the magnitude of the value at its place. The rows share their entries, or the
/// columns do, or both. The entries are aligned.
pub type MagnitudeKernel = unsafe fn(values: Rows, largest: Grid, rows: usize, cols: usize);

const LANES: usize = 8;

#[inline(always)]
pub unsafe fn raise(values: Rows, largest: Grid, rows: usize, cols: usize) {
    raise_with(values, largest, rows, cols, |row| {
        let mut lanes = [0; LANES];
        for_each_start(cols, LANES, |col| {
            let group = row.add(col).cast::<[i32; LANES]>().read_unaligned();
            lanes = std::array::from_fn(|lane| lanes[lane].max(group[lane] & i32::MAX));
        });
        lanes.into_iter().fold(0, i32::max)
    })
}

/// `of_row` gives the largest magnitude in a row of at least [`LANES`] values.
#[inline(always)]
pub unsafe fn raise_with(values: Rows, largest: Grid, rows: usize, cols: usize, of_row: impl Fn(*const i32) -> i32) {
    for row in 0..rows {
        let (values, entries) = (values.row(row).cast::<i32>(), largest.at(row, 0).cast::<i32>());
        let raise = |entry: *mut i32, col: usize| *entry = (*entry).max(values.add(col).read_unaligned() & i32::MAX);
        match largest.across {
            0 if cols >= LANES => *entries = (*entries).max(of_row(values)),
            4 => (0..cols).for_each(|col| raise(entries.add(col), col)),
            _ => (0..cols).for_each(|col| raise(largest.at(row, col).cast(), col)),
        }
    }
}
