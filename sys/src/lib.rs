//! Tenport's C ABI, as `tenport.h` and `tenport_dlpack.h` declare and document it.
//!
//! A process must hold one Tenport, or its frontends do not hear its runtime. So Rust code depends on this crate,
//! which links the shared library, and never on the crate `tenport`, which would embed a second one.
#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]

/// From the number that stands for it in `tenport_ffi.h`.
const fn dtype(number: u32) -> tenport_dtype_t {
    tenport_dtype_t { code: number as u8, bits: (number >> 8) as u8, lanes: (number >> 16) as u16 }
}

macro_rules! growable {
    ($name:ident) => {
        /// As `TENPORT_INIT`: zero, but for `struct_size`.
        impl Default for $name {
            #[inline]
            #[allow(clippy::needless_update, reason = "a struct may have no other field yet")]
            fn default() -> Self {
                // SAFETY: zero is valid for every field of a C struct.
                Self { struct_size: size_of::<Self>(), ..unsafe { core::mem::zeroed() } }
            }
        }
    };
}

// SAFETY: its pointer is only an address, which nothing reads outside an unsafe call.
unsafe impl Send for tenport_conv_options_t {}
// SAFETY: likewise.
unsafe impl Sync for tenport_conv_options_t {}

include!("bindings.rs");
