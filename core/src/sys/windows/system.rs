//! Clocks, and what the system says of this process.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Foundation::{CloseHandle, ERROR_INVALID_PARAMETER, FILETIME, GetLastError, WAIT_OBJECT_0};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};
use windows_sys::Win32::System::Threading::{
    FlushProcessWriteBuffers, GetCurrentProcess, GetCurrentThreadId, GetProcessTimes, OpenProcess, PROCESS_SYNCHRONIZE,
    WaitForSingleObject,
};

use super::hooks::SyscallGuard;

pub const CLOCK_STEP_NS: u64 = 100;

/// The monotonic clock that [`Interval::monotonic`](crate::Interval::monotonic) refers to: the performance counter.
pub fn monotonic_ns() -> u64 {
    const USUAL_FREQUENCY: i64 = 10_000_000;
    let (mut count, mut frequency) = (0, 0);
    // SAFETY: both are valid for the writes.
    unsafe { (QueryPerformanceCounter(&mut count), QueryPerformanceFrequency(&mut frequency)) };
    match frequency {
        USUAL_FREQUENCY => count as u64 * 100,
        _ => (count as u128 * 1_000_000_000 / frequency.max(1) as u128) as u64,
    }
}

pub fn epoch_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// Windows does not say whether the cycle counter agrees across cores.
pub fn kernel_trusts_cycles() -> bool {
    false
}

/// Unknown, so joining processes align by the wall clock.
pub fn boot_id() -> Option<String> {
    None
}

/// Sleeps for a moment, and returns how many nanoseconds that took.
pub fn nap() -> u64 {
    const LONGEST_NS: u64 = 100_000_000;
    let (_syscalls, started) = (SyscallGuard::enter(), monotonic_ns());
    std::thread::sleep(Duration::from_micros(50));
    // More means that the whole process was stopped, which is no fault of the thread that we wait for.
    (monotonic_ns() - started).min(LONGEST_NS)
}

/// This machine's name.
pub fn host_name() -> String {
    let (mut name, mut len) = ([0; 256], 256);
    // SAFETY: `len` is the room in `name`.
    let is_known = unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut len) } != 0;
    String::from_utf16_lossy(&name[..if is_known { len as usize } else { 0 }])
}

pub fn thread_number() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() as usize }
}

/// What another process has used is not asked for here.
pub fn usage_of(_: u32) -> Option<ppamltracer_format::delay::Usage> {
    None
}

pub fn parent_pid() -> Option<u32> {
    None
}

pub fn process_exists(pid: u32) -> bool {
    // SAFETY: the handle is used only if it is one, and is then closed.
    unsafe {
        let process = OpenProcess(PROCESS_SYNCHRONIZE, 0, pid);
        if process.is_null() {
            return GetLastError() != ERROR_INVALID_PARAMETER;
        }
        let has_ended = WaitForSingleObject(process, 0) == WAIT_OBJECT_0;
        CloseHandle(process);
        !has_ended
    }
}

pub fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), epoch_ns()))
}

pub fn has_fence_for_all_threads() -> bool {
    true
}

/// Returns once every thread of the process has passed a full memory fence.
pub fn fence_all_threads() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { FlushProcessWriteBuffers() };
    true
}

/// Of all its threads together.
pub fn process_cpu_ns() -> Option<u64> {
    let [mut created, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: all four are valid for the writes.
    let is_known =
        unsafe { GetProcessTimes(GetCurrentProcess(), &mut created, &mut ended, &mut kernel, &mut user) } != 0;
    let ns = |time: FILETIME| (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100;
    is_known.then(|| ns(kernel) + ns(user))
}

/// Windows keeps no account of the children that a process has waited for.
pub fn children_cpu_ns() -> u64 {
    0
}

/// In bytes.
pub fn peak_memory() -> Option<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the size is that of `counters`.
    let is_known =
        unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size_of_val(&counters) as u32) } != 0;
    is_known.then_some(counters.PeakWorkingSetSize as u64)
}

/// Windows does not count one thread's page faults.
pub fn peak_and_faults() -> Option<(u64, u64)> {
    Some((peak_memory()?, 0))
}

/// There is none: a thread's CPU time is only counted in steps of about 16 ms.
pub enum ThreadClock {}

impl ThreadClock {
    pub fn exists() -> bool {
        false
    }

    pub fn of_this_thread(_: bool) -> Option<Self> {
        None
    }

    pub fn cpu_ns(&self) -> Option<u64> {
        match *self {}
    }

    pub fn queued_ns(&self, _: u64) -> Option<u64> {
        match *self {}
    }
}

/// It is only asked where a program may close the handle of our lock, and here none does.
pub fn has_mapped(_: u32, _: &std::path::Path) -> bool {
    false
}
