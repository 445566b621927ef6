//! Runs a traced program, passes signals on to it, and waits for its descendants.

use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use ppamltracer_analysis as analysis;
use ppamltracer_core::store::{Death, random_id, run_id_from_environment};
use ppamltracer_core::variable;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGQUIT};
use signal_hook::iterator::Signals;

use crate::{Result, output, signals};

/// How long descendants that outlive the command get to open the trace. They may be daemons.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

/// Holds the signals that would end this process, until it is dropped.
pub struct Supervisor {
    signals: Signals,
    resolution: Option<String>,
    /// One of them has come.
    pub is_interrupted: bool,
}

/// How a program ended.
pub struct Ending {
    /// As a shell would give it.
    pub code: u8,
    pub signal: Option<i32>,
    base: PathBuf,
    run_id: String,
    death: Death,
}

impl Ending {
    pub fn has_trace(&self) -> bool {
        analysis::has_run(&self.base, &self.run_id)
    }

    /// Completes what the dead processes have left.
    pub fn complete(&self) -> Result<()> {
        Ok(analysis::complete_run(&self.base, self.death)?)
    }
}

impl Supervisor {
    pub fn new(resolution: Option<&str>) -> Result<Self> {
        // Orphans then become our children, so we can tell when the whole tree has ended.
        #[cfg(target_os = "linux")]
        let _ = process::set_child_subreaper(Some(process::getpid()));
        Ok(Self {
            signals: Signals::new(signals::ending().into_iter().chain([SIGCHLD]))?,
            resolution: resolution.map(str::to_owned),
            is_interrupted: false,
        })
    }

    pub fn run(&mut self, command: &mut Command, base: &Path) -> Result<Ending> {
        let absolute = path::absolute(base).map_err(|error| format!("{}: {error}", base.display()))?;
        if let Some(folder) = absolute.parent().filter(|folder| !folder.is_dir()) {
            return Err(format!("{}: there is no such folder for the trace", folder.display()).into());
        }
        // Under a launcher, each rank may have a `run` of its own, and they must agree.
        let run_id = run_id_from_environment().unwrap_or_else(|| format!("run:{:016x}", random_id()));
        command.env(variable::BASE, &absolute).env(variable::RUN_ID, &run_id);
        command.envs(self.resolution.iter().map(|resolution| (variable::RESOLUTION, resolution)));
        let child =
            command.spawn().map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let status = self.wait_for(Pid::from_child(&child))?;
        let death = Death::now(child.id());
        self.wait_for_descendants(base);
        let signal = status.terminating_signal();
        let code = status.exit_status().or(signal.map(|signal| 128 + signal)).unwrap_or(1) as u8;
        Ok(Ending { code, signal, base: base.to_owned(), run_id, death })
    }

    /// Passes signals on to the child until it ends.
    fn wait_for(&mut self, child: Pid) -> io::Result<WaitStatus> {
        loop {
            while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
                if pid == child {
                    return Ok(status);
                }
            }
            for signal in self.signals.wait().filter(|&signal| signal != SIGCHLD) {
                self.is_interrupted = true;
                if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !came_from_keyboard(signal)) {
                    let _ = process::kill_process(child, signal);
                }
            }
        }
    }

    fn wait_for_descendants(&mut self, base: &Path) {
        let (mut last_activity, mut has_told) = (Instant::now(), false);
        while last_activity.elapsed() < GRACE {
            if self.signals.pending().any(|signal| signal != SIGCHLD) {
                self.is_interrupted = true;
                return;
            }
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => continue,
                Ok(None) => thread::sleep(POLL),
                Err(_) => return,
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
    }
}

/// So that long work afterwards can be interrupted.
impl Drop for Supervisor {
    fn drop(&mut self) {
        signals::restore();
    }
}

/// The terminal sends those to the child itself.
fn came_from_keyboard(signal: i32) -> bool {
    let foreground = || rustix::termios::tcgetpgrp(File::open("/dev/tty").ok()?).ok();
    matches!(signal, SIGINT | SIGQUIT) && foreground() == Some(process::getpgrp())
}
