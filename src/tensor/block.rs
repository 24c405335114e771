//! The unit in which a lazy tensor gives its values.

/// Some of a formula's elements, and where to put them. Positions count elements.
#[derive(Clone, Copy)]
pub struct Block {
    pub at: isize,
    pub down: isize,
    pub across: isize,
    pub rows: usize,
    pub cols: usize,
    /// Rows of adjacent elements of whole bytes, `stride` bytes apart.
    pub out: *mut u8,
    pub stride: isize,
}

impl Block {
    pub fn is_all_of(&self, whole: &Self) -> bool {
        (self.rows, self.cols) == (whole.rows, whole.cols)
    }

    /// The part that starts at `corner`, where an element of `out` has `size` bytes.
    pub fn part(&self, (row, col): (usize, usize), (rows, cols): (usize, usize), size: usize) -> Self {
        let (row, col) = (row as isize, col as isize);
        let out = self.out.wrapping_offset(row * self.stride + col * size as isize);
        Self { at: self.at + row * self.down + col * self.across, rows, cols, out, ..*self }
    }
}
