//! Open files: reading and writing at an offset, locks, names and owners.

use super::{check, is_one_of, wide};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::Duration;
use std::{io, ptr, thread};
use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::IO::OVERLAPPED;

/// What stays the same while a file is renamed or written.
pub type Identity = (u64, u128);

pub fn identity(file: &File) -> io::Result<Identity> {
    let (handle, mut long, mut short) = (file.as_raw_handle(), FILE_ID_INFO::default(), Default::default());
    // SAFETY: the calls fill the structs. Not every file system has long numbers, and ReFS's short ones are not unique.
    unsafe {
        if GetFileInformationByHandleEx(handle, FileIdInfo, (&raw mut long).cast(), size_of_val(&long) as u32) != 0 {
            return Ok((long.VolumeSerialNumber, u128::from_le_bytes(long.FileId.Identifier)));
        }
        check(GetFileInformationByHandle(handle, &mut short))?;
    }
    Ok((short.dwVolumeSerialNumber.into(), u128::from(short.nFileIndexHigh) << 32 | u128::from(short.nFileIndexLow)))
}

/// Whether `path` leads to this open file.
pub fn is_named(file: &File, path: &Path) -> io::Result<bool> {
    Ok(identity(file)? == identity(&File::open(path)?)?)
}

/// Windows refuses to truncate a mapped file, and so to copy over one.
pub fn may_be_copied_over(_path: &Path, _before: &Metadata, _now: &Metadata) -> bool {
    false
}

pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// How many handles a process may have.
pub fn max_open() -> u64 {
    1 << 24
}

fn at(offset: u64) -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    (place.Anonymous.Anonymous.Offset, place.Anonymous.Anonymous.OffsetHigh) = (offset as u32, (offset >> 32) as u32);
    place
}

/// # Safety
/// `out` has room for the bytes.
pub unsafe fn read_at(file: &File, bytes: Range<usize>, out: *mut u8) -> io::Result<()> {
    // File servers refuse very large reads.
    const MAX_BYTES: usize = 16 << 20;
    let mut done = 0;
    while done < bytes.len() {
        let (next, mut place, mut count) = (MAX_BYTES.min(bytes.len() - done), at((bytes.start + done) as u64), 0);
        // SAFETY: the caller's promise.
        check(unsafe { ReadFile(file.as_raw_handle(), out.add(done), next as u32, &mut count, &mut place) })?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        done += count as usize;
    }
    Ok(())
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

#[derive(Clone, Copy)]
pub enum Lock {
    Exclusive,
    TryExclusive,
    TryShared,
    Release,
}

/// A lock lasts until the file is closed. One that is tried while another has it gives `WouldBlock`.
pub fn lock(file: &File, lock: Lock) -> io::Result<()> {
    // Nobody else can read locked bytes, so the one that is locked lies far past any file's end.
    let (handle, mut place) = (file.as_raw_handle(), at(1 << 62));
    let flags = match lock {
        Lock::Exclusive => LOCKFILE_EXCLUSIVE_LOCK,
        Lock::TryExclusive => LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY,
        Lock::TryShared => LOCKFILE_FAIL_IMMEDIATELY,
        // SAFETY: the handle is open.
        Lock::Release => return check(unsafe { UnlockFileEx(handle, 0, 1, 0, &mut place) }),
    };
    // SAFETY: likewise.
    check(unsafe { LockFileEx(handle, flags, 0, 1, 0, &mut place) }).map_err(|error| {
        if is_one_of(&error, &[ERROR_LOCK_VIOLATION]) { io::ErrorKind::WouldBlock.into() } else { error }
    })
}

/// A file server shows each machine the others' locks.
pub fn lock_domain() -> Option<String> {
    Some("windows".into())
}

/// Makes other callers with this path wait until the result is dropped. It is `None` if the permissions allow no lock.
///
/// The name may be free for a moment in [`rename_over`], so the lock is a file of its own, for the whole folder.
pub fn lock_name(path: &Path) -> Option<File> {
    let (mut options, path) = (File::options(), path.with_file_name(".tenport-lock"));
    options.write(true).create(true).truncate(false).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    loop {
        match patiently(|| options.open(&path)) {
            Err(error) if is_one_of(&error, &[ERROR_SHARING_VIOLATION]) => {}
            outcome => return outcome.ok(),
        }
    }
}

/// Tries again for a second while a file is busy: virus scanners open every new one, and a deletion takes a moment.
fn patiently<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in 0..10 {
        match call() {
            Err(error) if is_one_of(&error, &[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING]) => {
                thread::sleep(Duration::from_millis(1 << pause))
            }
            outcome => return outcome,
        }
    }
    call()
}

/// A path that means the same from any working directory, and that every call takes, also past 260 characters.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let mut parts = path.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return Ok(path) };
    let start: OsString = match prefix.kind() {
        Prefix::Disk(_) => [r"\\?\".as_ref(), prefix.as_os_str()].into_iter().collect(),
        Prefix::UNC(server, share) => [r"\\?\UNC\".as_ref(), server, r"\".as_ref(), share].into_iter().collect(),
        _ => return Ok(path),
    };
    Ok(PathBuf::from(start).join(parts.as_path()))
}

/// Those who have the old file open keep it, unless they have forbidden its deletion, which is an error.
pub fn rename_over(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let draft = file.path();
    patiently(|| match fs::rename(draft, path) {
        Err(error) if is_one_of(&error, &[ERROR_ACCESS_DENIED]) && path.is_file() => swap_in(draft, path),
        outcome => outcome,
    })
    // Dropping the draft removes the old file, if that has its name now. While it is in use, a later save does.
}

/// Only NTFS can replace a file that is in use, but any can rename one. The old file ends under the draft's name.
/// No save removes the name that it has in between, so a crash loses nothing.
fn swap_in(draft: &Path, path: &Path) -> io::Result<()> {
    let aside = draft.with_extension("old");
    fs::rename(path, &aside)?;
    let outcome = fs::rename(draft, path);
    if outcome.is_ok() {
        // SAFETY: it is a C string. A read-only file could not be removed.
        unsafe { SetFileAttributesW(wide(&aside).as_ptr(), FILE_ATTRIBUTE_NORMAL) };
    }
    _ = fs::rename(&aside, if outcome.is_ok() { draft } else { path });
    outcome
}

/// Gives a file the owner, the access list and the read-only flag of the `old` one at `path`.
pub fn copy_access(path: &Path, old: &Metadata, to: &File) -> io::Result<()> {
    let set = |parts, right, mut descriptor: Vec<u32>| {
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        // SAFETY: the new handle is ours, and the descriptor is the system's.
        unsafe {
            let handle = HandleOrInvalid::from_raw_handle(ReOpenFile(to.as_raw_handle(), right, sharing, 0));
            let handle = OwnedHandle::try_from(handle).map_err(|_| io::Error::last_os_error())?;
            check(SetKernelObjectSecurity(handle.as_raw_handle(), parts, descriptor.as_mut_ptr().cast()))
        }
    };
    // Only an administrator may give a file away.
    if let Some(owner) = security(&File::open(path), OWNER_SECURITY_INFORMATION) {
        _ = set(OWNER_SECURITY_INFORMATION, WRITE_OWNER, owner);
    }
    // Mostly both have the folder's list, and on a file server the process may have no right to set one.
    let [wanted, own] = [File::open(path), to.try_clone()].map(|file| security(&file, DACL_SECURITY_INFORMATION));
    if let Some(list) = wanted.filter(|list| Some(list) != own.as_ref()) {
        set(DACL_SECURITY_INFORMATION, WRITE_DAC, list)?;
    }
    if old.permissions().readonly() { to.set_permissions(old.permissions()) } else { Ok(()) }
}

/// These parts of a file's security descriptor, if it has one that may be read.
fn security(file: &io::Result<File>, parts: OBJECT_SECURITY_INFORMATION) -> Option<Vec<u32>> {
    let (handle, mut bytes) = (file.as_ref().ok()?.as_raw_handle(), 0);
    // SAFETY: the first call only gives the size.
    unsafe {
        GetKernelObjectSecurity(handle, parts, ptr::null_mut(), 0, &mut bytes);
        let mut descriptor = vec![0u32; bytes.div_ceil(4) as usize];
        check(GetKernelObjectSecurity(handle, parts, descriptor.as_mut_ptr().cast(), bytes, &mut bytes)).ok()?;
        Some(descriptor)
    }
}
