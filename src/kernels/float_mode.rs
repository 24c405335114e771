//! Frameworks may set flush-to-zero or another rounding mode on a thread. Results must not depend on it.

/// Holds the default floating-point mode on this thread until dropped.
pub struct DefaultFloatMode(Option<u64>);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let mode = arch::get();
        Self((mode & arch::CONTROL != arch::DEFAULT).then(|| {
            arch::set(arch::DEFAULT);
            mode
        }))
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        if let Some(mode) = self.0 {
            arch::set(mode);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    /// MXCSR without its sticky exception flags.
    pub const CONTROL: u64 = 0xFFC0;
    pub const DEFAULT: u64 = 0x1F80;

    pub fn get() -> u64 {
        let mut mode = 0u32;
        // SAFETY: stores four bytes into `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack)) };
        mode.into()
    }

    pub fn set(mode: u64) {
        // SAFETY: `mode` is the default, or what this thread had before.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    /// All of FPCR: rounding, flushing, default NaNs, the other half-precision format, and traps.
    pub const CONTROL: u64 = u64::MAX;
    pub const DEFAULT: u64 = 0;

    pub fn get() -> u64 {
        let mode;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack)) };
        mode
    }

    pub fn set(mode: u64) {
        // SAFETY: `mode` is the default, or what this thread had before.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub const CONTROL: u64 = 0;
    pub const DEFAULT: u64 = 0;

    pub fn get() -> u64 {
        DEFAULT
    }

    pub fn set(_: u64) {}
}
