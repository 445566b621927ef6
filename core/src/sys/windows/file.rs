//! Files that outlive a call, and locks on them.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::ops::Deref;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::Instant;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_LOCK_VIOLATION, ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_FLAG_DELETE_ON_CLOSE, GetFileInformationByHandle, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::hooks::SyscallGuard;
use super::system::{nap, random};

/// A lock keeps others from reading its bytes, so it is on one far beyond the end: the high half of that offset.
const LOCKED_BYTE: u32 = 1 << 30;

/// No child inherits it.
#[derive(Debug)]
pub struct HeldFile(File);

/// Who else may lock a file.
#[derive(Clone, Copy)]
pub enum LockMode {
    /// Others that ask for this mode.
    Shared,
    /// Nobody.
    Exclusive,
}

fn identity(file: &File) -> Option<[u32; 3]> {
    let mut it = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `it` is valid for the write.
    let is_known = unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut it) } != 0;
    is_known.then_some([it.dwVolumeSerialNumber, it.nFileIndexHigh, it.nFileIndexLow])
}

impl HeldFile {
    /// It has no lock yet.
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        options.open(path).map(Self)
    }

    /// Programs here do not close handles that are not theirs.
    pub fn is_ours(&self) -> bool {
        true
    }

    /// There is nothing to do here.
    pub fn pin(&mut self) {}

    /// Whether it is the file that `path` leads to now.
    pub fn is_at(&self, path: &Path) -> bool {
        OpenOptions::new().access_mode(0).open(path).is_ok_and(|file| identity(&file) == identity(&self.0))
    }

    /// `false` if someone else holds the lock; `ErrorKind::Unsupported` on filesystems without locks.
    pub fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let exclusive = if matches!(mode, LockMode::Exclusive) { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
        let mut place = OVERLAPPED::default();
        place.Anonymous.Anonymous.OffsetHigh = LOCKED_BYTE;
        // SAFETY: the handle is open and synchronous, so `place` is not used after the call.
        if unsafe { LockFileEx(self.as_raw_handle(), exclusive | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &mut place) } != 0
        {
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        match error.raw_os_error().map(|code| code as u32) {
            Some(ERROR_LOCK_VIOLATION) => Ok(false),
            Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED) => Err(io::ErrorKind::Unsupported.into()),
            _ => Err(error),
        }
    }
}

impl Deref for HeldFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

/// The system may take its time over a lock that is only closed.
impl Drop for HeldFile {
    fn drop(&mut self) {
        let _syscalls = SyscallGuard::enter();
        // SAFETY: the handle is open.
        unsafe { UnlockFile(self.as_raw_handle(), 0, LOCKED_BYTE, 1, 0) };
    }
}

pub struct FrozenFiles;

impl FrozenFiles {
    pub fn freeze() -> Self {
        Self
    }

    /// # Safety
    /// It is only for a forked child, and there is none.
    pub unsafe fn close_all(self) {}
}

/// A virus scanner or an indexer may hold a new file for a moment.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let began = Instant::now();
    loop {
        let result = fs::rename(from, to);
        let code = result.as_ref().err().and_then(io::Error::raw_os_error).map(i32::cast_unsigned);
        if !matches!(code, Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION)) || began.elapsed().as_secs() > 0 {
            return result;
        }
        nap();
    }
}

/// On some filesystems a file that is open keeps its name until it is closed, and one that is mapped cannot be deleted.
/// Both can be renamed.
pub fn remove_file(path: &Path) -> io::Result<()> {
    let aside = path.with_file_name(format!("ppamltracer-{:016x}.removed", random()));
    rename(path, &aside)?;
    let when_closed = |_| OpenOptions::new().access_mode(DELETE).custom_flags(FILE_FLAG_DELETE_ON_CLOSE).open(&aside);
    fs::remove_file(&aside).or_else(|error| when_closed(error).map(drop))
}

/// Here, reading at an offset moves the file's position.
pub fn read_exact_at(mut file: &File, mut bytes: &mut [u8], mut offset: u64) -> io::Result<()> {
    let position = file.stream_position()?;
    while !bytes.is_empty() {
        match file.seek_read(bytes, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => (bytes, offset) = (&mut bytes[count..], offset + count as u64),
        }
    }
    file.seek(SeekFrom::Start(position)).map(drop)
}

pub fn write_all_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.seek_write(bytes, offset)? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => (bytes, offset) = (&bytes[count..], offset + count as u64),
        }
    }
    Ok(())
}
