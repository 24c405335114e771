//! Windows, with the functions of `posix.rs`.

use std::fs::{self, File};
use std::ops::Range;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::SystemTime;
use std::{io, panic, process};
use windows_sys::Win32::Foundation::{ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED};
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::IO::OVERLAPPED;

/// What follows a colon would name a hidden stream of another file.
pub const NOT_IN_NAMES: &str = r#"/\:*?"<>|"#;

pub type Identity = (u64, u128);

/// Opens a folder or a read-only file too.
fn open(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// # Safety
/// `T` is the struct of this class.
unsafe fn information<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> Option<T> {
    let (handle, mut found) = (file.as_raw_handle(), T::default());
    // SAFETY: the caller's promise.
    let succeeded =
        unsafe { GetFileInformationByHandleEx(handle, class, (&raw mut found).cast(), size_of::<T>() as u32) };
    (succeeded != 0).then_some(found)
}

pub fn identity(path: &Path) -> Option<Identity> {
    let (file, mut short) = (open(path, FILE_READ_ATTRIBUTES).ok()?, BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the calls fill their structs. Not every file system has long numbers, and ReFS's short ones are not unique.
    unsafe {
        if let Some(long) = information::<FILE_ID_INFO>(&file, FileIdInfo) {
            return Some((long.VolumeSerialNumber, u128::from_le_bytes(long.FileId.Identifier)));
        }
        (GetFileInformationByHandle(file.as_raw_handle(), &mut short) != 0).then_some(())?;
    }
    Some((short.dwVolumeSerialNumber.into(), u128::from(short.nFileIndexHigh) << 32 | u128::from(short.nFileIndexLow)))
}

pub fn times(path: &Path) -> Option<[i64; 4]> {
    const TICKS_A_SECOND: i64 = 10_000_000;
    const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
    // SAFETY: it is that class's struct.
    let file: FILE_BASIC_INFO = unsafe { information(&open(path, FILE_READ_ATTRIBUTES).ok()?, FileBasicInfo) }?;
    let parts = |ticks| [ticks / TICKS_A_SECOND - SECONDS_FROM_1601_TO_1970, ticks % TICKS_A_SECOND * 100];
    [file.LastWriteTime, file.ChangeTime].map(parts).as_flattened().try_into().ok()
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    open(path, FILE_WRITE_ATTRIBUTES)?.set_modified(time)
}

/// Also clears the read-only flag that a copy may have. Syncing needs that, and so may the file's removal.
pub fn sync(path: &Path) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    #[allow(clippy::permissions_set_readonly_false)]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)?;
    File::options().write(true).open(path)?.sync_all()
}

pub fn lock(file: &File, span: Range<i64>) {
    // Nobody else can read locked bytes, so these lie far past the file's end.
    let (mut start, len) = (OVERLAPPED::default(), span.end - span.start);
    (start.Anonymous.Anonymous.Offset, start.Anonymous.Anonymous.OffsetHigh) = (span.start as u32, 1 << 30);
    // SAFETY: the handle is open.
    unsafe { LockFileEx(file.as_raw_handle(), LOCKFILE_EXCLUSIVE_LOCK, 0, len as u32, (len >> 32) as u32, &mut start) };
}

/// There is no signal, so `println!` panics.
pub fn end_quietly_at_a_closed_pipe() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let message = panic.payload().downcast_ref::<String>().map_or("", String::as_str);
        let has_code = |code| message.ends_with(&format!("(os error {code})"));
        if [ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED].into_iter().any(has_code) {
            process::exit(crate::FAILED.into());
        }
        report(panic)
    }));
}
