//! The memory that kernels work on.

/// Rows of adjacent elements, `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: *mut u8,
    pub stride: isize,
}

impl Rows {
    #[inline(always)]
    pub fn row(self, row: usize) -> *mut u8 {
        self.start.wrapping_offset(row as isize * self.stride)
    }

    /// The rows that start `bytes` into `row`.
    #[inline(always)]
    pub fn at(self, row: usize, bytes: usize) -> Self {
        Self { start: self.row(row).wrapping_add(bytes), ..self }
    }

    /// How far ahead to prefetch while decoding `rows` rows of `bytes`. Short rows are a strip of a matrix, in which
    /// the processor sees no stream, so it is some rows down.
    #[inline(always)]
    pub fn next_reads(self, rows: usize, bytes: usize) -> usize {
        match bytes {
            _ if rows == 1 => bytes.min(2048),
            ..256 => self.stride.wrapping_mul(32) as usize,
            256..2048 => self.stride.wrapping_mul(8) as usize,
            _ => 2048,
        }
    }

    #[inline(always)]
    pub fn grid(self, size: usize) -> Grid {
        Grid { start: self.start, down: self.stride, across: size as isize }
    }
}

/// Elements with any distance in bytes between rows and between columns.
#[derive(Clone, Copy)]
pub struct Grid {
    pub start: *mut u8,
    pub down: isize,
    pub across: isize,
}

impl Grid {
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut u8 {
        self.start.wrapping_offset(row as isize * self.down + col as isize * self.across)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { start: self.start, down: self.across, across: self.down }
    }

    #[inline(always)]
    pub fn rows(self) -> Rows {
        Rows { start: self.start, stride: self.down }
    }
}

/// Converts `rows` × `cols` elements. Returns false if a value did not fit and was clamped.
pub type RowKernel = unsafe fn(src: Rows, dst: Rows, rows: usize, cols: usize) -> bool;

/// How far ahead to prefetch, in bytes, when reading short rows that are `stride` apart. Close rows are
/// one stream; distant rows are each a stream of their own, which later faces follow.
#[inline(always)]
pub fn lookahead(stride: isize) -> usize {
    if stride <= 128 { 4096 } else { 384 }
}

/// Asks for the cache line `ahead` bytes on. It need not be valid memory. It goes no nearer than L2: in L1, rows
/// whose distance is a power of two would evict each other.
#[inline(always)]
pub fn prefetch<T>(address: *const T, ahead: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.wrapping_byte_add(ahead).cast(), std::arch::x86_64::_MM_HINT_T1)
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        let line = address.addr().wrapping_add(ahead);
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) line, options(nomem, nostack, preserves_flags))
    };
    let _ = (address, ahead);
}

/// Calls `each` with the starts of blocks that cover `len`. The last overlaps the one before it, so there are no edge loops.
#[inline(always)]
pub fn for_each_start(len: usize, block: usize, mut each: impl FnMut(usize)) {
    let (last, mut start) = (len.saturating_sub(block), 0);
    loop {
        each(start);
        if start == last {
            return;
        }
        start = last.min(start + block);
    }
}
