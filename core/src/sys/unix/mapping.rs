//! Mapped memory.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};

use super::os;

/// Zeroed, page-aligned memory: a shared view of a file, or anonymous.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping only hands out its address; whoever writes there answers for the access.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Grows an empty file to `len` and maps it. The file must never be truncated afterwards.
    pub fn of_file(file: &File, len: usize) -> io::Result<Self> {
        check_size_limit(len as u64)?;
        // With real blocks, a store through the mapping cannot fail on a full disk.
        if !os::reserve_blocks(file, len) {
            file.write_all_at(&vec![0; len], 0)?;
        }
        Self::new(len, libc::MAP_SHARED, file.as_raw_fd())
    }

    /// A mapping that only keeps the file open, and must not be accessed.
    pub fn pinning(file: &File) -> io::Result<Self> {
        Self::new(1, libc::MAP_SHARED, file.as_raw_fd())
    }

    pub fn anonymous(len: usize) -> io::Result<Self> {
        Self::new(len, libc::MAP_PRIVATE | libc::MAP_ANON, -1)
    }

    fn new(len: usize, flags: libc::c_int, fd: libc::c_int) -> io::Result<Self> {
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, fd, 0) };
        match NonNull::new(start.cast()) {
            Some(mapped) if start != libc::MAP_FAILED => Ok(Self { start: mapped, len }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and its users keep `self` alive.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}

/// Growing a file past `ulimit -f` would raise SIGXFSZ, which kills the host.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if limit.rlim_cur != libc::RLIM_INFINITY && u128::from(size) > u128::from(limit.rlim_cur) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}
