//! Runs a traced program, passes signals on to it, and waits for its descendants.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use ppamltracer_analysis as analysis;
use ppamltracer_core::store::{Death, new_run_id, run_id_from_environment};
use ppamltracer_core::variable;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::SIGCHLD;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

use crate::signals::{self, Exit, Interrupted};
use crate::witness::Witness;
use crate::{Result, output};

/// How long descendants that outlive the command get to open the trace. They may be daemons.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);
/// The longest wait for a signal. SIGCHLD does not come if we were started with it blocked.
const TICK: Duration = Duration::from_millis(100);

/// Holds the signals that would end this process, until it is dropped.
pub struct Supervisor {
    signals: SignalDelivery<UnixStream, SignalOnly>,
    resolution: Option<String>,
    /// The last that has asked us to end.
    interruption: Option<i32>,
}

/// How a program ended.
pub struct Ending {
    /// As a shell would give it.
    pub code: u8,
    pub signal: Option<i32>,
    /// The signal that ended the wait for its descendants.
    impatience: Option<i32>,
    is_cut_short: bool,
    base: PathBuf,
    run_id: String,
    death: Death,
}

impl Ending {
    pub fn has_trace(&self) -> bool {
        analysis::has_run(&self.base, &self.run_id)
    }

    pub fn exit(&self) -> Exit {
        Exit::after(self.impatience.or(self.signal), self.code)
    }

    /// Completes what the dead processes have left.
    pub fn complete(&self) -> Result<()> {
        analysis::complete_run(&self.base, self.death)?;
        if self.is_cut_short { self.mark_interrupted() } else { Ok(()) }
    }

    /// A program may close its trace on its way out, which would then pass for a whole run.
    pub fn mark_interrupted(&self) -> Result<()> {
        Ok(analysis::mark_interrupted(&self.base)?)
    }
}

impl Supervisor {
    pub fn new(resolution: Option<&str>) -> Result<Self> {
        // Orphans then become our children, so we can tell when the whole tree has ended.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let (bell, ringer) = UnixStream::pair()?;
        bell.set_read_timeout(Some(TICK))?;
        Ok(Self {
            signals: SignalDelivery::with_pipe(
                bell,
                ringer,
                SignalOnly,
                signals::for_the_program().into_iter().chain([SIGCHLD]),
            )?,
            resolution: resolution.map(str::to_owned),
            interruption: None,
        })
    }

    /// Fails if we have been asked to end.
    pub fn check(&self) -> Result<()> {
        self.interruption.map_or(Ok(()), |signal| Err(Interrupted(signal).into()))
    }

    pub fn run(&mut self, command: &mut Command, base: &Path) -> Result<Ending> {
        let absolute = path::absolute(base).map_err(|error| format!("{}: {error}", base.display()))?;
        if let Some(folder) = absolute.parent().filter(|folder| !folder.is_dir()) {
            return Err(format!("{}: there is no such folder for the trace", folder.display()).into());
        }
        let run_id = run_id_from_environment().unwrap_or_else(new_run_id);
        command.env(variable::BASE, &absolute).env(variable::RUN_ID, &run_id);
        command.envs(self.resolution.iter().map(|resolution| (variable::RESOLUTION, resolution)));
        end_with_us(command);
        let witness = Witness::new();
        let child =
            command.spawn().map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let (status, ended) = self.wait_for(Pid::from_child(&child), witness)?;
        let impatience = self.wait_for_descendants(base);
        let signal = status.terminating_signal();
        let code = status.exit_status().or(signal.map(|signal| 128 + signal)).unwrap_or(1) as u8;
        // Even with code 0: PyMC, for one, takes Ctrl-C to mean "return the draws so far".
        let is_cut_short =
            self.interruption.is_some() || signal.is_some_and(|signal| signals::ENDING.contains(&signal));
        Ok(Ending { code, signal, impatience, is_cut_short, base: base.to_owned(), run_id, death: ended })
    }

    /// Passes signals on to the child until it ends.
    fn wait_for(&mut self, child: Pid, mut witness: Witness) -> io::Result<(WaitStatus, Death)> {
        loop {
            while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
                if pid == child {
                    // One that the whole group was sent may have ended it before we saw ours.
                    self.note_interruption();
                    return Ok((status, Death::now(child.as_raw_pid() as u32)));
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

    fn note_interruption(&mut self) -> Option<i32> {
        let signal = self.signals.pending().filter(|signal| signals::ENDING.contains(signal)).last();
        signal.inspect(|_| self.interruption = signal)
    }

    /// Returns the signal that ended the wait, if one did.
    fn wait_for_descendants(&mut self, base: &Path) -> Option<i32> {
        let (mut last_activity, mut has_told) = (Instant::now(), false);
        while last_activity.elapsed() < GRACE {
            if let Some(signal) = self.note_interruption() {
                return Some(signal);
            }
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => continue,
                Ok(None) => thread::sleep(POLL),
                Err(_) => break,
            }
            if analysis::is_running(base) {
                if !has_told {
                    output::note(
                        "waiting for background processes that still write to the trace (Ctrl-C stops waiting)",
                    );
                }
                (last_activity, has_told) = (Instant::now(), true);
            }
        }
        None
    }
}

/// So that long work afterwards can be interrupted.
impl Drop for Supervisor {
    fn drop(&mut self) {
        signals::restore();
    }
}

#[allow(unsafe_code)]
fn pass_on(signal: i32, child: Pid) {
    // SAFETY: it is a signal that we have caught, so not zero, and none that the C library keeps for itself.
    let _ = process::kill_process(child, unsafe { Signal::from_raw_unchecked(signal) });
}

/// SIGKILL cannot be passed on, but the kernel can be asked to.
#[allow(unsafe_code)]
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
