//! Finds the copies of the library in this process, each of which has global hooks of its own.

use crate::error::{Result, ensure};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int, c_void};
use std::{mem, ptr, slice};

#[repr(C, align(4))]
pub struct Note([u8; 20]);

/// An ELF note: the name's size, no contents, a type, and the name. It shows a copy that exports no symbol.
/// Other releases look for these very bytes.
#[used]
#[unsafe(link_section = ".note.tenport")]
pub static MARK: Note = Note(*b"\x08\0\0\0\0\0\0\0\x01\0\0\0Tenport\0");

/// A program or a shared library.
struct Object {
    name: CString,
    mark: Option<*const c_void>,
}

pub fn check_unique() -> Result<()> {
    let mut objects = Vec::<Object>::new();
    // SAFETY: the callback gets `objects` back.
    unsafe { libc::dl_iterate_phdr(Some(add_object), (&raw mut objects).cast()) };
    let within_copies = objects.iter().filter_map(|object| object.mark.or_else(|| exported_function(&object.name)));
    let files: Vec<_> = BTreeMap::from_iter(within_copies.filter_map(file_at)).into_values().collect();
    ensure!(
        files.len() <= 1,
        Unsupported,
        "this process has {} copies of Tenport, in {}; callbacks on one never hear the ops of another, \
         so link everything to one shared library",
        files.len(),
        files.join(" and ")
    );
    Ok(())
}

unsafe extern "C" fn add_object(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays mapped during this call.
    unsafe {
        let info = &*info;
        let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let mark = segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|notes| {
            let start = info.dlpi_addr.wrapping_add(notes.p_vaddr) as *const u8;
            let mut places = slice::from_raw_parts(start, notes.p_memsz as usize).windows(MARK.0.len());
            places.find(|place| *place == MARK.0).map(|place| place.as_ptr().cast())
        });
        (*objects.cast::<Vec<Object>>()).push(Object { name: CStr::from_ptr(info.dlpi_name).into(), mark });
    }
    0
}

/// Release 1.0 has no mark. The function may also be that of a library which the object needs.
fn exported_function(name: &CStr) -> Option<*const c_void> {
    // SAFETY: this loads nothing, and the address is only looked up. A failure leaves no message for the program.
    unsafe {
        let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let mut function = ptr::null();
        if !handle.is_null() {
            function = libc::dlsym(handle, c"tenport_version".as_ptr());
            libc::dlclose(handle);
        }
        libc::dlerror();
        (!function.is_null()).then_some(function)
    }
}

/// Where the object that holds an address starts, and its path.
fn file_at(address: *const c_void) -> Option<(usize, String)> {
    // SAFETY: on success `info` has a C string.
    unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr(address, &mut info) != 0;
        is_found.then(|| (info.dli_fbase.addr(), CStr::from_ptr(info.dli_fname).to_string_lossy().into()))
    }
}
