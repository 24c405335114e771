//! The program and the shared libraries that are loaded, where they are ELF files.

use std::ffi::{CStr, c_int, c_void};
use std::{env, slice};

#[repr(C, align(4))]
pub struct Note([u8; 20]);

/// An ELF note: the name's size, no contents, a type, and the name. It shows a copy that exports no symbol.
/// Other releases look for these very bytes.
#[used]
#[unsafe(link_section = ".note.tenport")]
pub static MARK: Note = Note(*b"\x08\0\0\0\0\0\0\0\x01\0\0\0Tenport\0");

/// Those that have the mark.
pub fn marked_files() -> Vec<String> {
    let mut files = Vec::<String>::new();
    // SAFETY: the callback gets `files` back.
    unsafe { libc::dl_iterate_phdr(Some(add_if_marked), (&raw mut files).cast()) };
    files
}

unsafe extern "C" fn add_if_marked(info: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
    // SAFETY: the loader describes a program or a shared library that stays mapped during this call.
    unsafe {
        let info = &*info;
        let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let is_marked = segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).any(|notes| {
            let start = info.dlpi_addr.wrapping_add(notes.p_vaddr) as *const u8;
            slice::from_raw_parts(start, notes.p_memsz as usize).windows(MARK.0.len()).any(|place| *place == MARK.0)
        });
        if is_marked {
            // The loader has no name for the program.
            let name = CStr::from_ptr(info.dlpi_name);
            let program = || env::current_exe().unwrap_or_default().display().to_string();
            (*files.cast::<Vec<String>>()).push(if name.is_empty() {
                program()
            } else {
                name.to_string_lossy().into()
            });
        }
    }
    0
}
