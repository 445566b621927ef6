//! Descriptors that outlive a call, and locks on them.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use super::guard::{SyscallGuard, lock};
use super::mapping::Mapping;
use super::os;

/// The kernel's own "not supported", which Cray's DVS lets out.
const ENOTSUPP: i32 = 524;

static HELD: Mutex<Vec<Descriptor>> = Mutex::new(Vec::new());

/// A number, with the file that it stood for when we opened it. The host may close it, and get it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Descriptor {
    number: RawFd,
    file: (u64, u64),
}

impl Descriptor {
    fn of(number: RawFd) -> io::Result<Self> {
        // SAFETY: the file is never dropped, and asking about a number that is closed or another's does no harm.
        let metadata = ManuallyDrop::new(unsafe { File::from_raw_fd(number) }).metadata()?;
        Ok(Self { number, file: (metadata.dev(), metadata.ino()) })
    }

    fn is_ours(self) -> bool {
        Self::of(self.number).is_ok_and(|now| now == self)
    }
}

/// A file that a forked child closes at once. An inherited descriptor would keep the parent's
/// `flock`, and with it the appearance of life, after the parent's death.
#[derive(Debug)]
pub struct HeldFile {
    file: ManuallyDrop<File>,
    descriptor: Descriptor,
    pin: Option<Mapping>,
}

/// Who else may lock a file.
#[derive(Clone, Copy)]
pub enum LockMode {
    /// Others that ask for this mode.
    Shared,
    /// Nobody.
    Exclusive,
}

impl HeldFile {
    /// It has no lock yet.
    pub fn open(options: &OpenOptions, path: &Path) -> io::Result<Self> {
        let mut held = lock(&HELD);
        let mut file = options.open(path)?;
        // With stdout closed we would get its number, and the host's output with it. Clones start at 3.
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            file = file.try_clone()?;
        }
        let descriptor = Descriptor::of(file.as_raw_fd())?;
        held.push(descriptor);
        Ok(Self { file: ManuallyDrop::new(file), descriptor, pin: None })
    }

    /// `false` once the host has closed it. Ask before using one that has outlived a call.
    pub fn is_ours(&self) -> bool {
        self.descriptor.is_ours()
    }

    /// Whether it is the file that `path` leads to now.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| (file.dev(), file.ino()) == self.descriptor.file)
    }

    /// Makes its lock last even if the host closes the descriptor, on filesystems where a mapping does that.
    pub fn pin(&mut self) {
        let _no_fork = lock(&HELD);
        self.pin = Mapping::pinning(self).ok().filter(|pin| os::keep_from_children(pin.start().as_ptr()));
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
            Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP | ENOTSUPP) => Err(io::ErrorKind::Unsupported.into()),
            _ => Err(error),
        }
    }
}

impl Deref for HeldFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        let _syscalls = SyscallGuard::enter();
        self.pin = None;
        let is_ours = self.is_ours();
        if is_ours {
            // Closing is not enough while a child that is about to `exec` shares the descriptor.
            // SAFETY: the descriptor is open.
            unsafe { libc::flock(self.descriptor.number, libc::LOCK_UN) };
        }
        let mut held = lock(&HELD);
        if let Some(index) = held.iter().position(|&other| other == self.descriptor) {
            held.swap_remove(index);
        }
        if held.is_empty() {
            *held = Vec::new();
        }
        if is_ours {
            // SAFETY: the file is not used again. It closes under the lock, so no fork sees it unlisted.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// Keeps every [`HeldFile`] as it is, across a fork.
pub struct FrozenFiles(MutexGuard<'static, Vec<Descriptor>>);

impl FrozenFiles {
    pub fn freeze() -> Self {
        Self(lock(&HELD))
    }

    /// # Safety
    /// No `HeldFile` that exists now may be used or dropped afterwards.
    pub unsafe fn close_all(mut self) {
        let _syscalls = SyscallGuard::enter();
        for descriptor in self.0.drain(..).filter(|descriptor| descriptor.is_ours()) {
            // SAFETY: the descriptor's owner is never used again, as the caller promises.
            unsafe { libc::close(descriptor.number) };
        }
    }
}

pub fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}
