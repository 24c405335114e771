//! Every conversion between C's pointers and Rust's values, and the guard that stops panics.
//!
//! All of these are unsafe for one reason: a pointer that is not NULL is trusted to be what the
//! header says it is.

use super::status::{TENPORT_OK, record_error, tenport_status_t};
use crate::error::{Error, Result, ensure, error};
use crate::feature::Feature;
use crate::kernels;
use crate::layout::MAX_RANK;
use crate::panics;
use crate::tensor::{TensorRef, check_buffer_size};
use std::ffi::{CStr, c_char};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::sync::Arc;
use std::{ptr, slice};

/// Runs the body of a call that can fail.
#[inline]
pub fn guard(body: impl FnOnce() -> Result<()>) -> tenport_status_t {
    kernels::link_casts();
    guard_without_casts(body)
}

/// The same for a call that changes no dtype, and makes no tensor that is lazy or in a context.
/// A program that makes only such calls is linked without the casts.
#[inline]
pub fn guard_without_casts(body: impl FnOnce() -> Result<()>) -> tenport_status_t {
    match panics::catch(body) {
        Ok(Ok(())) => TENPORT_OK,
        Ok(Err(error)) | Err(error) => record_error(&error),
    }
}

/// An opaque C type, whose pointers are `Self::Ref` in raw form.
pub trait Handle {
    type Ref: Shared;
    /// Without it, every call that takes or makes such a handle is left out.
    const FEATURE: Option<Feature> = None;
}

#[inline(always)]
fn require<H: Handle>() -> Result<()> {
    H::FEATURE.map_or(Ok(()), Feature::require)
}

/// False if no such handle can exist in this build.
#[inline(always)]
fn is_built<H: Handle>() -> bool {
    H::FEATURE.is_none_or(|feature| feature.is_built)
}

/// A counted pointer, whose raw form is the address of its object.
pub trait Shared: Clone + Deref<Target: Sized> {
    unsafe fn from_raw(object: *const Self::Target) -> Self;

    fn release(self) {
        _ = panics::catch(|| drop(self));
    }
}

impl<T> Shared for Arc<T> {
    unsafe fn from_raw(object: *const T) -> Self {
        Self::from_raw(object)
    }
}

impl Shared for TensorRef {
    unsafe fn from_raw(object: *const Self::Target) -> Self {
        Self::from_raw(object)
    }

    /// A tensor has a guard of its own, where it needs one.
    fn release(self) {}
}

/// Runs a call whose result is one pointer. `*out` is NULL unless it succeeds.
#[inline]
pub unsafe fn produce_pointer<T>(out: *mut *mut T, body: impl FnOnce() -> Result<*mut T>) -> tenport_status_t {
    guard(|| write_pointer(out, body))
}

#[inline]
unsafe fn write_pointer<T>(out: *mut *mut T, body: impl FnOnce() -> Result<*mut T>) -> Result<()> {
    let out = output(out, "out")?;
    out.write(ptr::null_mut());
    out.write(body()?);
    Ok(())
}

/// The same without casts, after a `fast` path, which must not panic: the guard would be a large part of its time.
#[inline(always)]
pub unsafe fn produce_fast<T>(
    out: *mut *mut T,
    fast: impl FnOnce() -> Option<*mut T>,
    body: impl FnOnce() -> Result<*mut T>,
) -> tenport_status_t {
    #[inline(never)]
    unsafe fn slow<T>(out: *mut *mut T, body: impl FnOnce() -> Result<*mut T>) -> tenport_status_t {
        guard_without_casts(|| write_pointer(out, body))
    }
    let made = if out.is_null() { None } else { fast() };
    let Some(result) = made else { return slow(out, body) };
    out.write(result);
    TENPORT_OK
}

/// Runs a call whose result is one new handle.
#[inline]
pub unsafe fn produce<H: Handle>(out: *mut *mut H, body: impl FnOnce() -> Result<H::Ref>) -> tenport_status_t {
    kernels::link_casts();
    produce_without_casts(out, body)
}

#[inline]
pub unsafe fn produce_without_casts<H: Handle>(
    out: *mut *mut H,
    body: impl FnOnce() -> Result<H::Ref>,
) -> tenport_status_t {
    guard_without_casts(|| write_pointer(out, || require::<H>().and_then(|()| body()).map(into_handle)))
}

/// Runs a call whose results are two handles. The outputs come with their names.
pub unsafe fn produce_two<H: Handle>(
    outs: [(*mut *mut H, &str); 2],
    body: impl FnOnce() -> Result<(H::Ref, H::Ref)>,
) -> tenport_status_t {
    guard(|| {
        let [first, second] = outs.map(|(out, name)| output(out, name).map(|out| out.write(ptr::null_mut())));
        let (outs, made) = ((first?, second?), body()?);
        (*outs.0, *outs.1) = (into_handle(made.0), into_handle(made.1));
        Ok(())
    })
}

pub fn into_handle<H: Handle>(object: H::Ref) -> *mut H {
    lend::<H>(&ManuallyDrop::new(object)).cast_mut()
}

/// A handle that borrows from whoever holds `object`.
pub fn lend<H: Handle>(object: &H::Ref) -> *const H {
    ptr::from_ref(&**object).cast()
}

/// A handle argument that must not be NULL.
#[inline]
pub unsafe fn object<H: Handle>(handle: *const H, name: &str) -> Result<ManuallyDrop<H::Ref>> {
    require::<H>()?;
    if handle.is_null() { Err(is_null(name)) } else { Ok(ManuallyDrop::new(H::Ref::from_raw(handle.cast()))) }
}

/// The body of a getter: zero, or NULL, for a NULL handle.
#[inline]
pub unsafe fn get<H: Handle, T: Default>(handle: *const H, getter: impl FnOnce(&<H::Ref as Deref>::Target) -> T) -> T {
    handle.cast::<<H::Ref as Deref>::Target>().as_ref().filter(|_| is_built::<H>()).map(getter).unwrap_or_default()
}

pub unsafe fn retain<H: Handle>(handle: *const H) -> *mut H {
    if !handle.is_null() {
        let held = ManuallyDrop::new(H::Ref::from_raw(handle.cast()));
        mem::forget(H::Ref::clone(&held));
    }
    handle.cast_mut()
}

pub unsafe fn release<H: Handle>(handle: *mut H) {
    if is_built::<H>() && !handle.is_null() {
        H::Ref::from_raw(handle.cast()).release();
    }
}

/// An output argument that must not be NULL.
#[inline]
pub unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    pointer.cast::<MaybeUninit<T>>().as_mut().ok_or_else(|| is_null(name))
}

#[cold]
fn is_null(name: &str) -> Error {
    error!(InvalidArgument, "{name} is NULL")
}

/// An array argument, which may be NULL only when it is empty.
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(!pointer.is_null(), InvalidArgument, "{name} is NULL, but should hold {count} entries");
    let fits = count <= isize::MAX as usize / size_of::<T>();
    ensure!(fits, InvalidArgument, "{name} cannot hold {count} entries: that overflows the address space");
    Ok(slice::from_raw_parts(pointer, count))
}

pub fn checked_rank(rank: i32, name: &str) -> Result<usize> {
    ensure!((0..=MAX_RANK as i32).contains(&rank), InvalidArgument, "{name} is {rank}; it must be 0 to {MAX_RANK}");
    Ok(rank as usize)
}

/// An array argument with one entry for each dimension.
pub unsafe fn per_dim<'a, T>(pointer: *const T, rank: i32, name: &str) -> Result<&'a [T]> {
    array(pointer, checked_rank(rank, "rank")?, name)
}

pub fn index(value: i32, name: &str) -> Result<usize> {
    value.try_into().map_err(|_| error!(InvalidArgument, "{name} is {value}; it cannot be negative"))
}

pub unsafe fn c_string<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    ensure!(!pointer.is_null(), InvalidArgument, "{name} is NULL");
    Ok(CStr::from_ptr(pointer))
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    let string = c_string(pointer, name)?;
    string.to_str().map_err(|_| error!(InvalidArgument, "{name} {string:?} is not UTF-8"))
}

/// Copies text, and a NUL, into the caller's buffer.
pub unsafe fn write_text(text: &str, buffer: *mut c_char, size: usize) -> Result<()> {
    ensure!(!buffer.is_null(), InvalidArgument, "buffer is NULL");
    check_buffer_size(text.len() + 1, size)?;
    buffer.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
    buffer.add(text.len()).write(0);
    Ok(())
}

/// A C struct that starts with `struct_size` and may grow.
///
/// # Safety
/// Every bit pattern must be valid for it, and it must have no padding: a later field could not use that space.
pub unsafe trait Growable: Copy {
    fn zeroed() -> Self {
        // SAFETY: promised by the implementer.
        unsafe { mem::zeroed() }
    }
}

/// Larger than any struct will grow; a size beyond it was never initialised.
const MAX_STRUCT_SIZE: usize = 1 << 16;

unsafe fn struct_size<T: Growable>(pointer: *const T, name: &str) -> Result<usize> {
    ensure!(!pointer.is_null(), InvalidArgument, "{name} is NULL");
    let size = pointer.cast::<usize>().read();
    ensure!(
        (size_of::<usize>()..=MAX_STRUCT_SIZE).contains(&size) && size.is_multiple_of(4),
        InvalidArgument,
        "{name}->struct_size is {size}; zero the struct and set that to {}, as TENPORT_INIT does",
        size_of::<T>()
    );
    Ok(size)
}

/// Reads an older struct with zeros for what it lacks, and a newer one if what we do not know is zero.
pub unsafe fn read_struct<T: Growable>(pointer: *const T, name: &str) -> Result<T> {
    let size = struct_size(pointer, name)?;
    let known = size.min(size_of::<T>());
    let tail = slice::from_raw_parts(pointer.cast::<u8>().add(known), size - known);
    let unused = tail.iter().all(|&byte| byte == 0);
    ensure!(unused, Unsupported, "{name} sets a field past byte {known}, which needs a newer Tenport");
    let mut value = T::zeroed();
    ptr::copy_nonoverlapping(pointer.cast::<u8>(), (&raw mut value).cast(), known);
    Ok(value)
}

/// Like [`read_struct`], with all defaults for NULL.
#[inline]
pub unsafe fn read_options<T: Growable>(pointer: *const T) -> Result<T> {
    if pointer.is_null() { Ok(T::zeroed()) } else { read_struct(pointer, "options") }
}

/// Fills the caller's struct as far as its `struct_size`, which stays as it is.
pub unsafe fn write_struct<T: Growable>(pointer: *mut T, name: &str, value: &T) -> Result<()> {
    let size = struct_size(pointer, name)?;
    let (skipped, known) = (size_of::<usize>(), size.min(size_of::<T>()));
    let bytes = pointer.cast::<u8>();
    bytes.add(skipped).copy_from_nonoverlapping(ptr::from_ref(value).cast::<u8>().add(skipped), known - skipped);
    bytes.add(known).write_bytes(0, size - known);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::status::{TENPORT_INTERNAL_ERROR, tenport_last_error};
    use crate::tensor::UserData;
    use crate::threads;
    use std::ffi::c_void;
    use std::process::Command;
    use std::sync::Barrier;
    use std::{env, panic, thread};

    fn fails_with(text: &str, body: impl FnOnce() -> Result<()>) {
        assert_eq!(guard(body), TENPORT_INTERNAL_ERROR);
        // SAFETY: the last error is a C string.
        let message = unsafe { CStr::from_ptr(tenport_last_error()) }.to_string_lossy();
        assert!(message.contains(text) && message.contains("boundary.rs"), "{message}");
    }

    fn panic_everywhere() {
        panic::set_hook(Box::new(|info| eprintln!("heard {}", info.payload().downcast_ref::<&str>().unwrap())));
        fails_with("in a call", || panic!("in a call"));

        let (caller, both) = (thread::current().id(), Barrier::new(2));
        let work = |_: &mut dyn Iterator<Item = usize>| {
            both.wait();
            if thread::current().id() == caller { Ok(()) } else { panic!("in the pool") }
        };
        fails_with("in the pool", || threads::run(2, usize::MAX, work));

        extern "C" fn destructor(_: *mut c_void) {
            _ = panic::catch_unwind(|| panic!("the program's destructor"));
        }
        fails_with("after a callback", || {
            // SAFETY: the destructor ignores its argument.
            drop(unsafe { UserData::new(ptr::null_mut(), Some(destructor)) });
            panic!("after a callback")
        });
        _ = panic::catch_unwind(|| panic!("the program"));
    }

    /// The hook and stderr are the process's, so the test runs again in one of its own.
    #[test]
    fn only_the_programs_own_panics_are_printed() {
        if env::var_os("TENPORT_TEST_PANIC").is_some() {
            return panic_everywhere();
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["only_the_programs_own_panics", "--nocapture"]);
        let output = child.env("TENPORT_TEST_PANIC", "1").env("TENPORT_NUM_THREADS", "2").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "heard the program's destructor\nheard the program\n");
        assert!(output.status.success());
    }
}
