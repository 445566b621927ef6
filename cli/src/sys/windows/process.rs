//! Running a program in a job object, which counts its descendants and ends them if we are killed.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io, ptr};

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::signals::Catching;
use crate::sys::shared::INTERRUPT;
pub use crate::sys::shared::Status;

/// What parts the folders in a variable such as `PYTHONPATH`.
pub const LIST_SEPARATOR: &str = ";";
pub const HAS_POSIX_SHELL: bool = false;

/// We are in it ourselves, so that a child is in it from its start. `None` if a job that we are already in forbids that.
static JOB: LazyLock<Option<OwnedHandle>> = LazyLock::new(|| {
    // SAFETY: the handle is owned only if it is one.
    unsafe {
        let job = Some(CreateJobObjectW(ptr::null(), ptr::null())).filter(|job| !job.is_null())?;
        Some(OwnedHandle::from_raw_handle(job)).filter(|_| AssignProcessToJobObject(job, GetCurrentProcess()) != 0)
    }
});

fn set_limits(flags: u32) {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    if let Some(job) = JOB.as_ref().map(AsRawHandle::as_raw_handle) {
        let (place, len) = (ptr::from_ref(&limits).cast(), size_of_val(&limits) as u32);
        // SAFETY: the struct is the one for that class, and is valid for reading.
        unsafe { SetInformationJobObject(job, JobObjectExtendedLimitInformation, place, len) };
    }
}

/// `cmd` has its own rules for quotes. With `/S` it drops the outer pair, and leaves the rest as it was typed.
pub fn shell_command(line: &OsStr) -> Command {
    let mut command = Command::new("cmd");
    command.args(["/D", "/S", "/C"]).raw_arg(["\"".as_ref(), line, "\"".as_ref()].join(OsStr::new("")));
    command
}

/// Holds Ctrl-C back, until it is dropped.
pub struct Parent {
    catching: Catching,
    /// Whether that has asked us to end.
    pub interruption: Option<i32>,
}

impl Parent {
    pub fn new() -> io::Result<Self> {
        Ok(Self { catching: Catching::new(), interruption: None })
    }

    /// What the program leaves running, such as a server, outlives us, unless whatever started us has such a job too.
    pub fn run(&mut self, command: &mut Command, on_start: impl FnOnce(u32)) -> io::Result<Status> {
        // Otherwise our own folder is searched first. For the wheel's command, that has the Python outside the venv.
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
        let ended = command.spawn().and_then(|mut child| {
            on_start(child.id());
            Ok((child.id(), child.wait()?.code().unwrap_or(1)))
        });
        set_limits(0);
        self.note_interruption();
        let (pid, code) = ended?;
        Ok(Status {
            pid,
            account: None,
            // A program that is killed gets an exit code like any other.
            has_exited: code == 0,
            code: code.try_into().unwrap_or(u8::MAX),
            signal: match code {
                STATUS_CONTROL_C_EXIT => Some(INTERRUPT),
                // The system's own errors, such as an access violation.
                _ => Some(code).filter(|code| code.cast_unsigned() >> 28 == 0xC),
            },
        })
    }

    /// The signal that has just asked us to end, if one has.
    pub fn note_interruption(&mut self) -> Option<i32> {
        self.catching.take().then_some(INTERRUPT).inspect(|&signal| self.interruption = Some(signal))
    }

    /// Without a job, there may be.
    pub fn has_descendants(&self) -> bool {
        let Some(job) = JOB.as_ref().map(AsRawHandle::as_raw_handle) else { return true };
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (len, place) = (size_of_val(&counts) as u32, ptr::from_mut(&mut counts).cast());
        // SAFETY: the struct is the one for that class, and is valid for the write.
        unsafe { QueryInformationJobObject(job, JobObjectBasicAccountingInformation, place, len, ptr::null_mut()) };
        counts.ActiveProcesses != 1
    }
}

/// It only paces the reading of files that Windows does not have.
pub fn thread_cpu_time() -> std::time::Duration {
    std::time::Duration::ZERO
}
