//! Descriptors that outlive a call, and locks on them.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

static HELD: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

/// A file that a forked child closes at once. An inherited descriptor would keep the parent's
/// `flock`, and with it the appearance of life, after the parent's death.
#[derive(Debug)]
pub struct HeldFile(ManuallyDrop<File>);

#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

impl HeldFile {
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        let mut held = super::lock(&HELD);
        let mut file = options.open(path)?;
        // With stdout closed we would get its number, and the host's output with it. Clones start at 3.
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            file = file.try_clone()?;
        }
        held.push(file.as_raw_fd());
        Ok(Self(ManuallyDrop::new(file)))
    }

    /// `false` if someone else holds the lock; `ErrorKind::Unsupported` on filesystems without locks.
    pub fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let operation = match mode {
            LockMode::Shared => libc::LOCK_SH,
            LockMode::Exclusive => libc::LOCK_EX,
        };
        // SAFETY: the descriptor is open.
        if unsafe { libc::flock(self.as_raw_fd(), operation | libc::LOCK_NB) } == 0 {
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EWOULDBLOCK | libc::EINTR) => Ok(false),
            Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP) => Err(io::ErrorKind::Unsupported.into()),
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

impl Drop for HeldFile {
    fn drop(&mut self) {
        let _guest = super::Guest::enter();
        let fd = self.as_raw_fd();
        // Closing is not enough while a child that is about to `exec` shares the descriptor.
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(fd, libc::LOCK_UN) };
        let mut held = super::lock(&HELD);
        held.retain(|&other| other != fd);
        if held.is_empty() {
            *held = Vec::new();
        }
        // SAFETY: the file is not used again. It closes under the lock, so no fork sees it unlisted.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}

/// Keeps every [`HeldFile`] as it is, across a fork.
pub struct HeldFiles(MutexGuard<'static, Vec<RawFd>>);

impl HeldFiles {
    pub fn freeze() -> Self {
        Self(super::lock(&HELD))
    }

    /// # Safety
    /// No `HeldFile` that exists now may be used or dropped afterwards.
    pub unsafe fn close_all(mut self) {
        for fd in self.0.drain(..) {
            // SAFETY: the descriptor's owner is never used again, as the caller promises.
            unsafe { libc::close(fd) };
        }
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

pub fn fill_with_zeros(file: &File, len: usize) -> io::Result<()> {
    file.write_all_at(&vec![0; len], 0)
}
