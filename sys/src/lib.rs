//! Tenport's C ABI, as `tenport.h` and `tenport_dlpack.h` declare and document it.
//!
//! A process must hold one Tenport, or its frontends do not hear its runtime. So Rust code depends on this crate,
//! which links the shared library, and never on the crate `tenport`, which would embed a second one.
#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]

use core::ffi::{c_char, c_int, c_void};

macro_rules! opaque {
    ($name:ident) => {
        #[repr(C)]
        pub struct $name {
            _private: [u8; 0],
            _pinned: core::marker::PhantomData<(*mut u8, core::marker::PhantomPinned)>,
        }
    };
}

macro_rules! growable {
    ($name:ident) => {
        /// As `TENPORT_INIT`: zero, but for `struct_size`.
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: zero is valid for every field of a C struct.
                Self { struct_size: size_of::<Self>(), ..unsafe { core::mem::zeroed() } }
            }
        }
    };
}

include!("bindings.rs");
