//! Running a program as its parent: passing signals on to it, and adopting its orphans.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use ppamltracer_fits::children_of;
use rustix::process::{self, Pid, Signal, WaitOptions};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use super::signals;
use super::watchdog::Watchdog;
use super::witness::Witness;
use crate::sys::shared::Account;
pub use crate::sys::shared::Status;

/// What parts the folders in a variable such as `PYTHONPATH`.
pub const LIST_SEPARATOR: &str = ":";
pub const HAS_POSIX_SHELL: bool = true;

/// The longest wait for a signal. SIGCHLD does not come if we were started with it blocked.
const TICK: Duration = Duration::from_millis(100);

pub fn shell_command(line: &OsStr) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(line);
    command
}

/// What the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Holds the signals that would end this process, until it is dropped.
pub struct Parent {
    signals: SignalDelivery<UnixStream, SignalOnly>,
    /// The last that has asked us to end.
    pub interruption: Option<i32>,
    /// That of the last program, whose descendants may still run.
    watchdog: Option<Watchdog>,
}

impl Parent {
    pub fn new() -> io::Result<Self> {
        // Orphans then become our children, so we can tell when the whole tree has ended.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let (bell, ringer) = UnixStream::pair()?;
        bell.set_read_timeout(Some(TICK))?;
        let wanted = signals::for_the_program().into_iter().chain([SIGCHLD]);
        let signals = SignalDelivery::with_pipe(bell, ringer, SignalOnly, wanted)?;
        Ok(Self { signals, interruption: None, watchdog: None })
    }

    /// `on_start` gets the program's process id.
    pub fn run(&mut self, command: &mut Command, on_start: impl FnOnce(u32)) -> io::Result<Status> {
        self.watchdog = None;
        let (witness, mut watchdog) = (Witness::new(), Watchdog::start(command));
        if watchdog.is_none() {
            end_with_us(command);
        }
        let child = command.spawn()?;
        if let Some(watchdog) = &mut watchdog {
            watchdog.watch(&child);
        }
        on_start(child.id());
        let (status, account) = self.wait_for(Pid::from_child(&child), witness)?;
        // It is a child too, so it can stay only where we can tell it from the program's descendants.
        self.watchdog = watchdog.filter(|_| children().is_some()).map(Watchdog::without_program);
        let signal = status.signal();
        let code = status.code().or(signal.map(|signal| 128 + signal)).unwrap_or(1) as u8;
        Ok(Status { pid: child.id(), code, signal, has_exited: signal.is_none(), account })
    }

    /// Passes signals on to the child until it ends.
    fn wait_for(&mut self, child: Pid, mut witness: Witness) -> io::Result<(ExitStatus, Option<Account>)> {
        loop {
            while let Some((pid, status, account)) = collect_child()? {
                if pid == child {
                    // One that the whole group was sent may have ended it before we saw ours.
                    self.note_interruption();
                    return Ok((status, account));
                }
            }
            let _ = self.signals.get_read_mut().read(&mut [0]);
            let received = Vec::from_iter(self.signals.pending().filter(|&signal| signal != SIGCHLD));
            self.interruption = received.iter().copied().find(|it| signals::ENDING.contains(it)).or(self.interruption);
            let (only_ours, is_in_our_group) =
                (witness.only_ours(received.clone()), process::getpgid(Some(child)) == Ok(process::getpgrp()));
            if is_in_our_group { only_ours } else { received }.into_iter().for_each(|signal| pass_on(signal, child));
        }
    }

    /// The signal that has just asked us to end, if one has.
    pub fn note_interruption(&mut self) -> Option<i32> {
        let signal = self.signals.pending().filter(|signal| signals::ENDING.contains(signal)).last();
        signal.inspect(|_| self.interruption = signal)
    }

    /// Collects the descendants that have ended, and says whether any are left.
    pub fn has_descendants(&self) -> bool {
        let mut waits = std::iter::repeat_with(|| process::wait(WaitOptions::NOHANG));
        let has_children = waits.find(|it| !matches!(it, Ok(Some(_)))).is_some_and(|it| it.is_ok());
        has_children && self.watchdog.as_ref().is_none_or(|watchdog| children() != Some(vec![watchdog.pid()]))
    }
}

/// The ids of our children, where the system lists them.
fn children() -> Option<Vec<u32>> {
    children_of(std::process::id())
}

/// A child that has ended, if one has.
#[allow(unsafe_code)]
fn collect_child() -> io::Result<Option<(Pid, ExitStatus, Option<Account>)>> {
    let mut status = 0;
    // SAFETY: zeros are a valid account, and both it and the status are valid for the writes.
    let (pid, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    let account = Account { peak_bytes: usage.ru_maxrss as u64 * 1024, page_faults: usage.ru_minflt as u64 };
    let account = cfg!(target_os = "linux").then_some(account);
    Ok(Pid::from_raw(pid).map(|pid| (pid, ExitStatus::from_raw(status), account)))
}

/// So that long work afterwards can be interrupted.
impl Drop for Parent {
    fn drop(&mut self) {
        signals::restore();
    }
}

#[allow(unsafe_code)]
fn pass_on(signal: i32, child: Pid) {
    // SAFETY: it is a signal that we have caught, so not zero, and none that the C library keeps for itself.
    let _ = process::kill_process(child, unsafe { Signal::from_raw_unchecked(signal) });
}

/// Where there is no shell for a watchdog, the kernel can at least pass SIGKILL on to the program itself.
#[allow(unsafe_code)]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn end_with_us(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and touches no memory.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            Ok(())
        })
    };
}
