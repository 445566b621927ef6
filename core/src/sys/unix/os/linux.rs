//! Linux.

use std::ffi::{CStr, CString, c_int};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::OnceLock;

use ppamltracer_format::{decimal, whole_lines};

pub use libc::__errno_location as errno;

pub const MONOTONIC: libc::clockid_t = libc::CLOCK_MONOTONIC;
pub const CANCEL_DISABLE: c_int = 1;
pub const CANCEL_DEFERRED: c_int = 0;

/// The kernel keeps the counter as its clock source only while it is steady and agrees across cores.
pub fn kernel_trusts_cycles() -> bool {
    let counter = match std::env::consts::ARCH {
        "x86_64" => "tsc",
        "aarch64" => "arch_sys_counter",
        _ => return false,
    };
    fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource")
        .is_ok_and(|source| source.trim() == counter)
}

/// Equal in processes whose monotonic clocks are the same clock.
pub fn boot_id() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let time_namespace = fs::read_link("/proc/self/ns/time").unwrap_or_default();
    let digits: String = time_namespace.to_string_lossy().chars().filter(char::is_ascii_digit).collect();
    Some(format!("{}.{digits}", boot.trim()))
}

/// Gives the file real blocks without writing them. `false` if its filesystem cannot.
pub fn reserve_blocks(file: &File, len: usize) -> bool {
    write_in_place(file);
    // SAFETY: the descriptor is open.
    unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, len as libc::off_t) == 0 }
}

/// Btrfs would take new blocks whenever a page is written again, and fault the store if the disk is full. The file must be empty.
fn write_in_place(file: &File) {
    const NO_COPY_ON_WRITE: c_int = 0x0080_0000;
    // SAFETY: the descriptor is open, zeros are a valid description, and the pointers are valid for what each call does.
    unsafe {
        let mut filesystem: libc::statfs = std::mem::zeroed();
        let is_known = libc::fstatfs(file.as_raw_fd(), &mut filesystem) == 0;
        if is_known && filesystem.f_type as u32 == libc::BTRFS_SUPER_MAGIC as u32 {
            libc::ioctl(file.as_raw_fd(), libc::FS_IOC_SETFLAGS, &NO_COPY_ON_WRITE);
        }
    }
}

/// Whether a process on this host has the file mapped.
pub fn has_mapped(pid: u32, path: &Path) -> bool {
    let Ok(maps) = fs::read(format!("/proc/{pid}/maps")) else { return false };
    let Ok(path) = path.canonicalize() else { return false };
    maps.split(|&byte| byte == b'\n').any(|line| line.ends_with(path.as_os_str().as_encoded_bytes()))
}

fn membarrier(command: c_int) -> libc::c_long {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

pub fn has_fence_for_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands as c_int & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED != 0
}

pub fn fence_all_threads() -> bool {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    // Registering takes milliseconds in a threaded process, and most never need it.
    fence() || (membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 && fence())
}

/// The C library's function would act on a pending `pthread_cancel`.
pub fn sleep(time: &libc::timespec) {
    // SAFETY: `time` is valid for reading, and the remainder may be null.
    unsafe { libc::syscall(libc::SYS_nanosleep, time, 0usize) };
}

/// The addresses of this thread's own stack.
pub fn thread_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut len) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they are initialised, and all pointers are valid for the writes.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start.addr()..start.addr() + len)
}

/// `false` if a forked child will inherit the page after all.
pub fn keep_from_children(page: *mut u8) -> bool {
    // SAFETY: the advice changes nothing in this process.
    unsafe { libc::madvise(page.cast(), 1, libc::MADV_DONTFORK) == 0 }
}

/// The CPU clock of this thread, which the process's other threads may read too.
pub fn thread_clock() -> Option<libc::clockid_t> {
    let mut clock = 0;
    // SAFETY: the thread is this one, and `clock` is valid for the write.
    (unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) } == 0).then_some(clock)
}

/// Where this thread's time on a core, and then its time in the run queue, stand as nanoseconds.
pub fn schedule_file() -> Option<CString> {
    // The link has the thread's number as that mount of /proc knows it, which a container's may not be.
    let thread = fs::read_link("/proc/thread-self").ok()?;
    CString::new(format!("/proc/{}/schedstat", thread.display())).ok()
}

/// The C library's functions would act on a pending `pthread_cancel`.
fn read_at(descriptor: c_int, room: &mut [u8], offset: usize) -> Option<&[u8]> {
    // SAFETY: `room` is valid for the write.
    let len = unsafe { libc::syscall(libc::SYS_pread64, descriptor, room.as_mut_ptr(), room.len(), offset) };
    room.get(..usize::try_from(len).ok()?)
}

fn with_file<T>(path: &CStr, read: impl FnOnce(c_int) -> Option<T>) -> Option<T> {
    // SAFETY: the path is a C string, and the descriptor is closed only once it is ours.
    unsafe {
        let opened = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        let descriptor = c_int::try_from(opened).ok().filter(|&descriptor| descriptor >= 0)?;
        let result = read(descriptor);
        libc::syscall(libc::SYS_close, descriptor);
        result
    }
}

/// The start of a file.
pub fn read_start(descriptor: c_int, room: &mut [u8]) -> Option<&[u8]> {
    read_at(descriptor, room, 0)
}

/// The same by its path.
pub fn read_start_of<'a>(path: &CStr, room: &'a mut [u8]) -> Option<&'a [u8]> {
    with_file(path, |descriptor| read_start(descriptor, room))
}

/// `getrusage` would also count the memory of the program that this process was before `exec`.
pub fn peak_memory() -> Option<u64> {
    peak_memory_in(c"/proc/self/status")
}

/// The peak memory in bytes, which may be that from before `exec`, and this thread's page faults. It takes one system call.
pub fn peak_and_faults() -> Option<(u64, u64)> {
    // SAFETY: zeros are a valid account, and it is valid for the write.
    let (status, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_THREAD, &mut usage), usage)
    };
    (status == 0).then_some(((usage.ru_maxrss as u64).wrapping_mul(1024), usage.ru_minflt as u64))
}

/// The CPU clock of a process, if there is such a process.
pub fn process_clock(pid: u32) -> Option<libc::clockid_t> {
    let mut clock = 0;
    // SAFETY: `clock` is valid for the write.
    (unsafe { libc::clock_getcpuclockid(pid.try_into().ok()?, &mut clock) } == 0).then_some(clock)
}

/// From a process's `status` file.
pub fn peak_memory_in(status: &CStr) -> Option<u64> {
    // A user's groups come before it, so the file may be of any length.
    with_file(status, |descriptor| {
        let (mut room, mut offset) = ([0; 4096], 0);
        loop {
            let text = read_at(descriptor, &mut room, offset).filter(|text| !text.is_empty())?;
            let lines = Some(whole_lines(text)).filter(|lines| !lines.is_empty()).unwrap_or(text);
            let mut each = lines.split(|&byte| byte == b'\n');
            if let Some(kib) = each.find_map(|line| line.strip_prefix(b"VmHWM:")?.strip_suffix(b" kB")) {
                return decimal(kib.trim_ascii())?.checked_mul(1024);
            }
            offset = offset.wrapping_add(lines.len());
        }
    })
}

/// Declares a static through which the loader runs a function, before `main` or within `dlopen`.
macro_rules! at_load {
    ($name:ident = $function:path) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static $name: extern "C" fn() = $function;
    };
}
pub(crate) use at_load;

static EXIT_HOOK: OnceLock<extern "C" fn()> = OnceLock::new();

extern "C" fn run_exit_hook() {
    if let Some(hook) = EXIT_HOOK.get() {
        hook();
    }
}

// A finaliser runs after every `atexit` handler and C++ destructor, which may still be tracing.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = run_exit_hook;

pub fn at_exit(hook: extern "C" fn()) {
    // The reference pulls the finaliser out of a static library.
    std::hint::black_box(&FINALISER);
    let _ = EXIT_HOOK.set(hook);
}

/// Of the clocks that time calls. Here it is too small to matter.
pub const CLOCK_STEP_NS: u64 = 0;
