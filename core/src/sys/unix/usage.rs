//! The CPU time and the memory that threads and the process have used. Reading them neither allocates nor panics.

use std::ffi::CString;
use std::fs::OpenOptions;
use std::os::fd::AsRawFd;

use ppamltracer_format::delay::Usage;
use ppamltracer_format::{decimal, path_of};

use super::file::HeldFile;
use super::guard::SyscallGuard;
use super::os;
use super::signals::uninterrupted;

fn keeping_errno<T>(act: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer refers to this thread's own memory.
    let errno = unsafe { *os::errno() };
    let result = act();
    // SAFETY: as above.
    unsafe { *os::errno() = errno };
    result
}

fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    let status = keeping_errno(|| unsafe { libc::clock_gettime(clock, &mut time) });
    (status == 0).then(|| (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64))
}

/// Of all its threads together.
pub fn process_cpu_ns() -> Option<u64> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Of the children that it has waited for, and of theirs.
pub fn children_cpu_ns() -> u64 {
    // SAFETY: zeros are a valid account, and it is valid for the write. With these arguments the call cannot fail.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let ns = |time: libc::timeval| {
        (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add((time.tv_usec as u64).wrapping_mul(1000))
    };
    ns(usage.ru_utime).wrapping_add(ns(usage.ru_stime))
}

/// In bytes. The quick path reads it too, and the buffer for that may not fit on the host's stack.
pub fn peak_memory() -> Option<u64> {
    uninterrupted(|| keeping_errno(os::peak_memory))
}

/// A far cheaper reading of it, which may be too high after `exec`, and this thread's page faults.
pub fn peak_and_faults() -> Option<(u64, u64)> {
    keeping_errno(os::peak_and_faults)
}

/// What a process on this host has used so far. Unlike the other readings, this one allocates.
pub fn usage_of(pid: u32) -> Option<Usage> {
    let cpu_ns = read_clock(os::process_clock(pid)?)?;
    let status = CString::new(format!("/proc/{pid}/status")).ok()?;
    Some(Usage { cpu_ns, peak_bytes: keeping_errno(|| os::peak_memory_in(&status)) })
}

/// The kernel's account of one thread, which any thread may read.
pub struct ThreadClock {
    clock: libc::clockid_t,
    schedule_path: Option<CString>,
    schedule: Option<HeldFile>,
}

impl ThreadClock {
    pub fn exists() -> bool {
        os::thread_clock().is_some()
    }

    /// Unless it may `keep_open` a file, it opens that for each reading.
    pub fn of_this_thread(keep_open: bool) -> Option<Self> {
        let _syscalls = SyscallGuard::enter();
        let schedule_path = os::schedule_file();
        let open = |path: &CString| HeldFile::open(OpenOptions::new().read(true), path_of(path.to_bytes())).ok();
        let schedule = schedule_path.as_ref().filter(|_| keep_open).and_then(open);
        Some(Self { clock: os::thread_clock()?, schedule_path, schedule })
    }

    /// `None` once the thread has ended.
    pub fn cpu_ns(&self) -> Option<u64> {
        read_clock(self.clock)
    }

    /// How long it has stood in the run queue. `cpu_ns` is a reading that has just been made.
    pub fn queued_ns(&self, cpu_ns: u64) -> Option<u64> {
        const MOST_AHEAD_NS: u64 = 100_000_000;
        let parse = |text: &[u8]| {
            let mut numbers = text.split(|&byte| byte == b' ').map(decimal);
            let (ran_ns, queued_ns) = (numbers.next()??, numbers.next()??);
            // The host may have put another file at our descriptor, and a kernel that keeps no account gives zeros.
            (ran_ns.checked_sub(cpu_ns)? < MOST_AHEAD_NS).then_some(queued_ns)
        };
        let mut room = [0; 64];
        keeping_errno(|| {
            let kept = self.schedule.as_ref().and_then(|file| parse(os::read_start(file.as_raw_fd(), &mut room)?));
            kept.or_else(|| parse(os::read_start_of(self.schedule_path.as_ref()?, &mut room)?))
        })
    }
}
