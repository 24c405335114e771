//! How Rust's values cross into C and back.
//!
//! The macros hide `unsafe`, so they stay in this crate. Each use vouches for what types cannot show: that a count is
//! its array's, that a raw pointer is what the header asks for, and that the call writes no tensor that others can see.

use crate::Result;
use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::{ptr, slice};
use tenport_sys::*;

/// A value that stands for an argument of the C type `C`.
pub trait Argument<C> {
    fn to_c(self) -> C;
}

/// A value that is made from a result of the C type `C`.
pub trait Output<C> {
    /// # Safety
    /// The library has just given `value`. A `*mut` handle is the caller's reference, and a `*const` one is lent.
    unsafe fn from_c(value: C) -> Self;
}

macro_rules! argument {
    ($(<$($parameter:ident $(: $bound:path)?),*>)? |$value:ident: $rust:ty| -> $c:ty $body:block) => {
        impl $(<$($parameter $(: $bound)?),*>)? $crate::call::Argument<$c> for $rust {
            #[inline(always)]
            fn to_c(self) -> $c {
                let $value = self;
                $body
            }
        }
    };
}

macro_rules! output {
    ($(<$parameter:ident>)? |$value:ident: $c:ty| -> $rust:ty $body:block) => {
        impl $(<$parameter>)? $crate::call::Output<$c> for $rust {
            #[inline(always)]
            #[allow(unsafe_op_in_unsafe_fn)]
            unsafe fn from_c($value: $c) -> Self $body
        }
    };
}

argument!(<T> |value: T| -> T { value });
argument!(<T> |values: &[T]| -> *const T { values.as_ptr() });
argument!(<T, A: Argument<*const T>> |value: Option<A>| -> *const T { value.map_or(ptr::null(), A::to_c) });
argument!(|text: &CStr| -> *const c_char { text.as_ptr() });
argument!(|text: &CString| -> *const c_char { text.as_ptr() });
argument!(|flag: bool| -> u32 { flag.into() });
output!(<T> |value: T| -> T { value });
output!(|count: i32| -> usize { count as usize });
output!(|text: *const c_char| -> String { CStr::from_ptr(text).to_string_lossy().into_owned() });
output!(|text: *const c_char| -> Option<String> { (!text.is_null()).then(|| String::from_c(text)) });

/// Lets references to these C structs, which must hold no pointers, be arguments.
macro_rules! plain_structs {
    ($($c:ty),*) => {$(
        argument!(|fields: &$c| -> *const $c {
            assert!(fields.struct_size == size_of::<$c>(), "struct_size must stay as `default()` sets it");
            fields
        });
    )*};
}

/// Calls a function that cannot fail.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        // SAFETY: as this file's comment says.
        unsafe { $crate::call::Output::from_c($function($($crate::call::Argument::to_c($argument)),*)) }
    }};
}

/// Calls a function that gives only a status.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => { $crate::check(get!($function($($argument),*))) };
}

/// Calls a function whose last argument, which is left out, receives the result.
macro_rules! make {
    ($function:ident($($argument:expr),*)) => {{
        let mut out = Default::default();
        // SAFETY: the call has succeeded.
        call!($function($($argument,)* &raw mut out)).map(|()| unsafe { $crate::call::Output::from_c(out) })
    }};
}

/// As `make!`, for a function whose last two arguments receive results.
macro_rules! make_two {
    ($function:ident($($argument:expr),*)) => {{
        let mut first = Default::default();
        // SAFETY: the call has succeeded.
        make!($function($($argument,)* &raw mut first)).map(|last| (unsafe { $crate::call::Output::from_c(first) }, last))
    }};
}

/// Methods that are one C call each, by one of the macros above, with `self` as its first argument.
macro_rules! methods {
    ($($(#[$doc:meta])* $visible:vis fn $name:ident($($parameter:ident: $kind:ty),*) -> $result:ty =
        $how:ident $function:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        #[inline]
        $visible fn $name(&self, $($parameter: $kind),*) -> $result {
            $how!($function(self $(, $argument)*))
        }
    )*};
}

/// A type that owns one reference to an object of the library. An `Option` of it is laid out as a nullable handle.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $c:ty, $retain:ident, $release:ident) => {
        $(#[$doc])*
        ///
        /// A clone is another reference, and `==` asks whether two are to the same object.
        #[repr(transparent)]
        #[derive(Debug, PartialEq, Eq, Hash)]
        pub struct $name(std::ptr::NonNull<$c>);

        // SAFETY: the library's objects may be used and released from any thread.
        unsafe impl Send for $name {}
        // SAFETY: likewise.
        unsafe impl Sync for $name {}

        impl $name {
            /// Takes over a reference.
            ///
            /// # Safety
            /// `handle` is a reference that the caller owns, and not NULL.
            #[inline]
            pub unsafe fn from_raw(handle: *mut $c) -> Self {
                // SAFETY: promised by the caller.
                Self(unsafe { std::ptr::NonNull::new_unchecked(handle) })
            }

            /// Adds a reference.
            ///
            /// # Safety
            /// `handle` is live, or NULL.
            #[inline]
            pub unsafe fn share(handle: *const $c) -> Option<Self> {
                // SAFETY: promised by the caller.
                std::ptr::NonNull::new(unsafe { $retain(handle) }).map(Self)
            }

            /// Lends the handle.
            #[inline]
            pub fn as_ptr(&self) -> *mut $c {
                self.0.as_ptr()
            }

            /// Gives up the reference, for C to release.
            #[inline]
            pub fn into_raw(self) -> *mut $c {
                std::mem::ManuallyDrop::new(self).as_ptr()
            }
        }

        impl Clone for $name {
            #[inline]
            fn clone(&self) -> Self {
                get!($retain(self))
            }
        }

        impl Drop for $name {
            #[inline]
            fn drop(&mut self) {
                get!($release(&*self))
            }
        }

        argument!(|object: &$name| -> *const $c { object.as_ptr() });
        argument!(|object: &$name| -> *mut $c { object.as_ptr() });
        output!(|owned: *mut $c| -> $name { Self::from_raw(owned) });
        output!(|owned: *mut $c| -> Option<$name> { std::ptr::NonNull::new(owned).map($name) });
        output!(|lent: *const $c| -> $name { $name::share(lent).expect("the library lends no NULL here") });
        output!(|lent: *const $c| -> Option<$name> { $name::share(lent) });
    };
}

/// The length of a shape or an order. One beyond the limit stays beyond it, for the library to refuse.
#[inline]
pub fn rank<T>(per_dim: &[T]) -> i32 {
    per_dim.len().try_into().unwrap_or(i32::MAX)
}

/// # Safety
/// `values` has `count` entries for `'a`, or is NULL, which gives none.
#[inline]
pub unsafe fn lent<'a, T>(values: *const T, count: usize) -> &'a [T] {
    // SAFETY: promised by the caller.
    if values.is_null() { &[] } else { unsafe { slice::from_raw_parts(values, count) } }
}

/// A copy of a struct that starts with `struct_size`, from a program of any release. NULL gives the default.
///
/// # Safety
/// `lent` is NULL, or has as many bytes as it says.
pub unsafe fn grown<T: Default>(lent: *const T) -> T {
    let (mut copy, skipped) = (T::default(), size_of::<usize>());
    // SAFETY: promised by the caller.
    unsafe {
        if let Some(size) =
            lent.cast::<usize>().as_ref().and_then(|size| size_of::<T>().min(*size).checked_sub(skipped))
        {
            lent.byte_add(skipped).cast::<u8>().copy_to((&raw mut copy).byte_add(skipped).cast(), size);
        }
    }
    copy
}

pub fn c_string(text: impl AsRef<[u8]>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text).map_err(|_| crate::Error::invalid(format!("{:?} holds a NUL", String::from_utf8_lossy(text))))
}

/// On Windows these bytes are UTF-8, as the library wants them.
pub fn c_path(path: impl AsRef<Path>) -> Result<CString> {
    c_string(path.as_ref().as_os_str().as_encoded_bytes())
}

/// The text that a call writes into a buffer of `N` bytes.
pub fn written<const N: usize>(write: impl FnOnce(*mut c_char, usize) -> Result<()>) -> Result<String> {
    let mut buffer = [0; N];
    write(buffer.as_mut_ptr().cast(), N)?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned())
}

/// Gives `value` to a call as `user_data`, with its destructor. The library owns it only if the call succeeds.
pub fn hand_over<T: Send + 'static, R>(
    value: T,
    call: impl FnOnce(*mut c_void, tenport_destructor_t) -> Result<R>,
) -> Result<R> {
    unsafe extern "C" fn destroy<T>(value: *mut c_void) {
        // SAFETY: it is the box below, and this runs once.
        drop(unsafe { Box::from_raw(value.cast::<T>()) });
    }
    let value = Box::into_raw(Box::new(value)).cast();
    // SAFETY: after a failure the box is still ours.
    call(value, Some(destroy::<T>)).inspect_err(|_| unsafe { destroy::<T>(value) })
}
