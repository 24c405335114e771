//! Turns small codes into bfloat16 by tables. Where a run of codes shares its scale, only a table need be scaled.

use super::rows::Rows;

/// The values of the codes from 0 to 15.
pub type Table = [u16; 16];

/// The least run. Every run is a multiple of it.
pub const GROUP: usize = 32;

/// Rows of codes, and for each a row of tables: one for every `run` codes.
#[derive(Clone, Copy)]
pub struct CodeRuns {
    pub codes: Rows,
    pub tables: Rows,
    pub rows: usize,
    pub cols: usize,
    pub run: usize,
}

/// Returns false if the tables do not tell every value. What it wrote is then void.
pub type TableKernel = unsafe fn(runs: &CodeRuns, out: Rows) -> bool;

impl CodeRuns {
    /// Calls `prepare` for each table, and `each` with its result for each [`GROUP`] of codes of `BITS` bits.
    #[inline(always)]
    pub unsafe fn for_each<const BITS: usize, T: Copy>(
        self,
        out: Rows,
        mut prepare: impl FnMut(&Table) -> T,
        mut each: impl FnMut(T, *const u8, *mut u16),
    ) {
        let ahead = self.codes.next_reads(self.rows, self.cols * BITS / 8);
        for row in 0..self.rows {
            let (mut codes, mut table, mut out) =
                (self.codes.row(row), self.tables.row(row), out.row(row).cast::<u16>());
            let end = out.add(self.cols);
            while out < end {
                let (prepared, run_end) = (prepare(&*table.cast()), out.add(self.run));
                loop {
                    super::rows::prefetch(codes, ahead);
                    each(prepared, codes, out);
                    (codes, out) = (codes.add(GROUP * BITS / 8), out.add(GROUP));
                    if out == run_end {
                        break;
                    }
                }
                table = table.add(size_of::<Table>());
            }
        }
    }
}

/// For packed codes of four bits.
pub unsafe fn look_up_nibbles(runs: &CodeRuns, out: Rows) -> bool {
    runs.for_each::<4, _>(
        out,
        |table| *table,
        |table, codes, out| {
            for at in 0..GROUP {
                out.add(at).write_unaligned(table[usize::from(*codes.add(at / 2) >> (at % 2 * 4) & 15)]);
            }
        },
    );
    true
}

/// Whether the table's normal numbers stay normal and finite at each of float8_e4m3fn's 14 higher exponents.
#[inline(always)]
pub fn serves_e4m3(table: &Table) -> bool {
    (2..240).contains(&(table[8] >> 7 & 0xFF))
}

/// For float8_e4m3fn times a scale. The table has the lowest two exponents, and each further one doubles the product.
pub unsafe fn look_up_e4m3(runs: &CodeRuns, out: Rows) -> bool {
    let (mut are_served, mut largest) = (true, 0);
    let prepare = |table: &Table| {
        are_served &= serves_e4m3(table);
        *table
    };
    runs.for_each::<8, _>(out, prepare, |table, codes, out| {
        for at in 0..GROUP {
            let (sign, magnitude) = (*codes.add(at) & 0x80, *codes.add(at) & 0x7F);
            let excess = magnitude.saturating_sub(8) & 0x78;
            let value = table[usize::from((magnitude - excess) & 15)] ^ u16::from(sign) << 8;
            out.add(at).write_unaligned(value.wrapping_add(u16::from(excess) << 4));
            largest = largest.max(magnitude);
        }
    });
    // The largest magnitude is NaN.
    are_served && largest < 0x7F
}
