//! Forks, exits, signals and contexts.

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{mem, ptr};

/// Has the loader run a closure that captures nothing, before `main`.
macro_rules! at_load {
    ($closure:expr) => {
        const _: () = {
            extern "C" fn run() {
                let act: fn() = $closure;
                act();
            }

            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = run;
        };
    };
}
pub(crate) use at_load;

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// It fills whole pages of any size, so that the kernel can clear it, and nothing else, in each forked child.
#[repr(align(65536))]
struct Mark(AtomicBool);

static MARK: Mark = Mark(AtomicBool::new(false));
static HAS_BEEN_MARKED: AtomicBool = AtomicBool::new(false);

/// For the start of the process, and for each child that the fork handlers see.
pub fn mark_this_process() {
    MARK.0.store(true, Relaxed);
    if !HAS_BEEN_MARKED.swap(true, Relaxed) {
        // SAFETY: the range is exactly that static, for which zeros are a valid value.
        unsafe { libc::madvise((&raw const MARK).cast_mut().cast(), size_of::<Mark>(), libc::MADV_WIPEONFORK) };
    }
}

/// Whether this is a child of `_Fork` or of a raw `clone`, which run no fork handlers. It still has its parent's streams.
#[inline(always)]
pub fn is_unannounced_child() -> bool {
    !MARK.0.load(Relaxed) && HAS_BEEN_MARKED.load(Relaxed)
}

pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(hook) };
}

/// Runs a function at the end of each thread that has armed it. Those that were registered earlier run first.
pub struct ThreadExit {
    /// Too large for a key until it is registered.
    key: AtomicU64,
}

impl ThreadExit {
    pub const fn new() -> Self {
        Self { key: AtomicU64::new(u64::MAX) }
    }

    pub fn register(&self, hook: extern "C" fn(*mut c_void)) {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and this library is never unloaded.
        if unsafe { libc::pthread_key_create(&mut key, Some(hook)) } == 0 {
            self.key.store(key.into(), Relaxed);
        }
    }

    pub fn arm(&self) {
        if let Ok(key) = self.key.load(Relaxed).try_into() {
            // SAFETY: the key is never deleted, and the value is never dereferenced.
            unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
        }
    }
}

/// Holds this thread's signals back until it is dropped.
pub struct HeldSignals(libc::sigset_t);

impl HeldSignals {
    pub fn new() -> Self {
        // SAFETY: zeros are a set, and both are valid for the writes.
        unsafe {
            let (mut held, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut held);
            // Holding one of these back would kill the process instead of running its handler.
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
                libc::sigdelset(&mut held, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
            Self(before)
        }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        // SAFETY: the set is valid for reading.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// A context's stack, and the address of the one that it is linked to.
///
/// # Safety
/// `context` is the address of a `ucontext_t` in which both are set.
pub unsafe fn stack_and_link(context: usize) -> (Range<usize>, usize) {
    let context = context as *const libc::ucontext_t;
    // SAFETY: as the caller promises.
    let (stack, link) = unsafe { ((*context).uc_stack, (*context).uc_link) };
    (stack.ss_sp.addr()..stack.ss_sp.addr().saturating_add(stack.ss_size), link.addr())
}

/// Makes a link `DEVICE-INODE.program` to the file whose path is at this address, in the folder that a variable names.
///
/// It neither allocates nor locks, since it may run between `vfork` and `exec`.
pub fn link_to_program(path: usize, variable: &str) {
    const ROOM: usize = 2 * libc::PATH_MAX as usize;
    /// The parts as one C string, if they fit.
    fn joined<'a>(room: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
        let mut free = &mut *room;
        parts.iter().try_for_each(|part| free.write_all(part)).and_then(|()| free.write_all(b"\0")).ok()?;
        CStr::from_bytes_until_nul(room).ok()
    }
    let link = || {
        let [mut working_folder, mut target, mut link] = [[0; ROOM]; 3];
        let mut name = [0; 64];
        // SAFETY: `stat` fails for a path that is no C string, zeros are a valid status, and each buffer has room for
        // what is written to it.
        unsafe {
            let mut status: libc::stat = mem::zeroed();
            let folder = libc::getenv(joined(&mut link, &[variable.as_bytes()])?.as_ptr());
            if folder.is_null() || libc::stat(path as *const c_char, &mut status) != 0 {
                return None;
            }
            let path = CStr::from_ptr(path as *const c_char).to_bytes();
            if !path.starts_with(b"/") && libc::getcwd(working_folder.as_mut_ptr().cast(), ROOM).is_null() {
                return None;
            }
            write!(&mut name[..], "/{}-{}.program", status.st_dev, status.st_ino).ok()?;
            let [working_folder, name] = [&working_folder[..], &name].map(CStr::from_bytes_until_nul);
            let target = joined(&mut target, &[working_folder.ok()?.to_bytes(), b"/", path])?;
            let link = joined(&mut link, &[CStr::from_ptr(folder).to_bytes(), name.ok()?.to_bytes()])?;
            Some(libc::symlink(target.as_ptr(), link.as_ptr()))
        }
    };
    link();
}

/// Its words, each followed by a zero.
pub fn command_line() -> Vec<u8> {
    std::fs::read("/proc/self/cmdline").unwrap_or_default()
}
