//! What macOS does in a way of its own: its loaded images, and access lists.

use std::ffi::{CStr, c_char, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

unsafe extern "C" {
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_header(index: u32) -> *const c_void;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
    fn getsectiondata(image: *const c_void, segment: *const c_char, name: *const c_char, size: &mut c_ulong)
    -> *mut u8;
}

/// Its section shows a copy that exports no symbol. Other releases look for this very name.
#[used]
#[unsafe(link_section = "__DATA,__tenport")]
pub static MARK: u8 = 1;

/// The program and the libraries that have the mark.
pub fn marked_files() -> Vec<String> {
    // SAFETY: the loader describes an image, or gives NULL for one that has been unloaded since it was counted.
    let if_marked = |index| unsafe {
        let (image, name) = (_dyld_get_image_header(index).as_ref()?, _dyld_get_image_name(index).as_ref()?);
        getsectiondata(image, c"__DATA".as_ptr(), c"__tenport".as_ptr(), &mut 0).as_ref()?;
        Some(CStr::from_ptr(name).to_string_lossy().into_owned())
    };
    (0.._dyld_image_count()).filter_map(if_marked).collect()
}

/// A file that cannot be read gives no list.
pub fn copy_access_list(path: &Path, to: &File) -> io::Result<()> {
    let Ok(from) = File::open(path) else { return Ok(()) };
    // SAFETY: both descriptors are open.
    let copy =
        || unsafe { libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL) };
    match super::posix::call(copy) {
        Err(error) if error.raw_os_error() != Some(libc::ENOTSUP) => Err(error),
        _ => Ok(()),
    }
}
