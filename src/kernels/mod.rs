//! The inner loops. Each has a portable form and an AVX2 twin that gives the same bytes.
//!
//! Kernels take raw pointers of any alignment. Their one safety contract: every element that the
//! arguments describe is valid to read or write, and source and destination do not overlap.
#![allow(unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

#[cfg(target_arch = "x86_64")]
mod avx2;
pub mod bits;
pub mod block_float;
pub mod cast;
mod elementwise;
mod float_mode;
pub mod moves;
pub mod statistics;

pub use float_mode::DefaultFloatMode;

use std::ffi::CStr;
use std::sync::atomic::{AtomicU8, Ordering};

/// A kernel set. `Avx2` exists only on a processor that has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Detected),
}

impl Isa {
    pub fn current() -> Self {
        // No lock, so that a fork during the first call cannot leave one held.
        static FORCE_PORTABLE: AtomicU8 = AtomicU8::new(u8::MAX);
        if FORCE_PORTABLE.load(Ordering::Relaxed) == u8::MAX {
            let forced = std::env::var_os("TENPORT_ISA").is_some_and(|isa| isa == "portable");
            FORCE_PORTABLE.store(forced.into(), Ordering::Relaxed);
        }
        #[cfg(target_arch = "x86_64")]
        if let (0, Some(detected)) = (FORCE_PORTABLE.load(Ordering::Relaxed), avx2::Detected::new()) {
            return Self::Avx2(detected);
        }
        Self::Portable
    }

    pub fn name(self) -> &'static CStr {
        if self == Self::Portable { c"portable" } else { c"avx2" }
    }
}

/// Picks between a portable kernel and its AVX2 twin.
macro_rules! twin {
    ($isa:expr, $portable:expr, $avx2:expr) => {
        match $isa {
            $crate::kernels::Isa::Portable => $portable,
            #[cfg(target_arch = "x86_64")]
            $crate::kernels::Isa::Avx2(_) => $avx2,
        }
    };
}
use twin;

/// How far ahead to prefetch, in bytes, when reading short rows that are `stride` apart. Close rows are
/// one stream; distant rows are each a stream of their own, which later faces follow.
#[inline(always)]
fn lookahead(stride: isize) -> usize {
    if stride <= 128 { 4096 } else { 512 }
}

/// Asks for the cache line `ahead` bytes on. It need not be valid memory.
#[inline(always)]
fn prefetch<T>(address: *const T, ahead: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.wrapping_byte_add(ahead).cast(), std::arch::x86_64::_MM_HINT_T0)
    };
    let _ = (address, ahead);
}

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
