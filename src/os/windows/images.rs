//! The program and the DLLs that are loaded.

use super::check;
use std::{ptr, slice};
use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE};
use windows_sys::Win32::System::Diagnostics::Debug::{IMAGE_FILE_HEADER, IMAGE_SECTION_HEADER};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// Its section shows a copy that exports no symbol. Other releases look for this very name.
#[used]
#[unsafe(link_section = ".tenport")]
pub static MARK: u8 = 1;

/// Runs as the library is loaded.
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static ON_LOAD: extern "C" fn() = stay_loaded;

/// Keeps deleters and worker threads callable after FreeLibrary.
extern "C" fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with this flag the name is any address in the library.
    unsafe { GetModuleHandleExW(flags, (&raw const MARK).cast(), &mut ptr::null_mut()) };
}

/// Those that have the mark.
pub fn marked_files() -> Vec<String> {
    // SAFETY: a handle is its image's address, and the image stays loaded while it is read.
    let if_marked = |mut image: HMODULE| unsafe {
        check(GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, image.cast(), &mut image)).ok()?;
        let name = sections(image).iter().any(|section| section.Name == *b".tenport").then(|| {
            let mut name = vec![0; 1 << 15];
            let len = GetModuleFileNameW(image, name.as_mut_ptr(), name.len() as u32);
            String::from_utf16_lossy(&name[..len as usize])
        });
        FreeLibrary(image);
        name
    };
    loaded().into_iter().filter_map(if_marked).collect()
}

fn loaded() -> Vec<HMODULE> {
    let mut images = Vec::new();
    loop {
        let (room, mut needed) = (size_of_val(&images[..]) as u32, 0);
        // SAFETY: the list has this room.
        unsafe { K32EnumProcessModules(GetCurrentProcess(), images.as_mut_ptr(), room, &mut needed) };
        images.resize(needed as usize / size_of::<HMODULE>(), ptr::null_mut());
        if needed <= room {
            return images;
        }
    }
}

unsafe fn sections<'a>(image: HMODULE) -> &'a [IMAGE_SECTION_HEADER] {
    // Where an image has the offset of its signature, which the header follows.
    const SIGNATURE_OFFSET: usize = 0x3c;
    // SAFETY: the loader has checked these headers.
    unsafe {
        let signature = image.byte_add(image.byte_add(SIGNATURE_OFFSET).cast::<u32>().read() as usize);
        let header = signature.byte_add(4).cast::<IMAGE_FILE_HEADER>();
        let first = header.add(1).byte_add((*header).SizeOfOptionalHeader.into());
        slice::from_raw_parts(first.cast(), (*header).NumberOfSections.into())
    }
}
