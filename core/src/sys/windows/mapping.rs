//! Mapped memory.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::{self, NonNull};

use windows_sys::Win32::Foundation::{CloseHandle, HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE, UnmapViewOfFile,
};

use super::file::write_all_at;

/// Zeroed, page-aligned memory: a shared view of a file, or anonymous.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
}

// SAFETY: a mapping only hands out its address; whoever writes there answers for the access.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Grows an empty file to `len` and maps it. With real blocks, a store through the mapping cannot fail on a full disk.
    pub fn of_file(file: &File, len: usize) -> io::Result<Self> {
        write_all_at(file, &vec![0; len], 0)?;
        Self::new(file.as_raw_handle(), len)
    }

    pub fn anonymous(len: usize) -> io::Result<Self> {
        Self::new(INVALID_HANDLE_VALUE, len)
    }

    fn new(file: HANDLE, len: usize) -> io::Result<Self> {
        // SAFETY: the system chooses the address. The view keeps the section alive after its handle is closed.
        unsafe {
            let section = CreateFileMappingW(
                file,
                ptr::null(),
                PAGE_READWRITE,
                (len as u64 >> 32) as u32,
                len as u32,
                ptr::null(),
            );
            if section.is_null() {
                return Err(io::Error::last_os_error());
            }
            let start = NonNull::new(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, len).Value.cast());
            let mapping = start.map(|start| Self { start }).ok_or_else(io::Error::last_os_error);
            CloseHandle(section);
            mapping
        }
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the view that `new` mapped, and its users keep `self` alive.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.as_ptr().cast() }) };
    }
}

/// No limit on a file's size kills a process here.
pub fn check_size_limit(_: u64) -> io::Result<()> {
    Ok(())
}
