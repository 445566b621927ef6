//! `ppamltracer run`: a program and all its descendants, in one trace.

use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use ppamltracer_analysis as analysis;
use ppamltracer_core::store::{Death, random_id, run_id_from_environment};
use ppamltracer_core::variable;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::arguments::Run;
use crate::{FAILURE, Result, output, summarise};

/// How long descendants that outlive the command get to open the trace. They may be daemons.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

pub fn run(run: &Run) -> Result<u8> {
    let from_env = env::var_os(variable::BASE).filter(|base| !base.is_empty()).map(PathBuf::from);
    let base = run.output.clone().or(from_env).unwrap_or_else(|| "trace".into());
    let absolute = path::absolute(&base).map_err(|error| format!("{}: {error}", base.display()))?;
    if let Some(folder) = absolute.parent().filter(|folder| !folder.is_dir()) {
        return Err(format!("{}: there is no such folder for the trace", folder.display()).into());
    }
    // Under a launcher, each rank may have a `run` of its own, and they must agree.
    let run_id = run_id_from_environment().unwrap_or_else(|| format!("run:{:016x}", random_id()));
    let mut command = Command::new(&run.command[0]);
    command.args(&run.command[1..]).env(variable::BASE, &absolute).env(variable::RUN_ID, &run_id);
    command.envs(run.resolution.iter().map(|resolution| (variable::RESOLUTION, resolution)));

    let mut signals = Signals::new(heeded_signals())?;
    // Orphans then become our children, so we can tell when the whole tree has ended.
    #[cfg(target_os = "linux")]
    let _ = process::set_child_subreaper(Some(process::getpid()));
    let child = command.spawn().map_err(|error| format!("cannot run {}: {error}", run.command[0].display()))?;
    let status = wait_for(Pid::from_child(&child), &mut signals)?;
    let death = Death::now(child.id());
    wait_for_descendants(&base, &mut signals);
    restore_signals();

    if let Some(signal) = status.terminating_signal() {
        output::warning(&format!("{} was ended by signal {signal}", run.command[0].display()));
    }
    let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    if !analysis::has_run(&base, &run_id) {
        let remedy = format!(
            "unless it failed to open one, it must take its base from {}, and {} must not be 0",
            variable::BASE,
            variable::ENABLED
        );
        output::warning(&format!("the program wrote no trace at {}; {remedy}", base.display()));
        return Ok(code);
    }
    let completed = analysis::complete_run(&base, death).map_err(Into::into);
    let failures: Vec<_> = [completed, summarise(&base, &run.view)].into_iter().filter_map(Result::err).collect();
    failures.iter().for_each(|error| output::error(&error.to_string()));
    Ok(if code == 0 && !failures.is_empty() { FAILURE } else { code })
}

const ENDING_SIGNALS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Catching a signal that we were told to ignore, as by `nohup`, would un-ignore it for the program.
fn heeded_signals() -> Vec<i32> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ENDING_SIGNALS.into_iter().filter(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0).chain([SIGCHLD]).collect()
}

/// So that a long summary can be interrupted.
fn restore_signals() {
    for signal in heeded_signals().into_iter().filter(|&signal| signal != SIGCHLD) {
        let _ = signal_hook::flag::register_conditional_default(signal, std::sync::Arc::new(true.into()));
    }
}

/// Passes signals on to the child until it ends.
fn wait_for(child: Pid, signals: &mut Signals) -> io::Result<WaitStatus> {
    loop {
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok(status);
            }
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD && !came_from_keyboard(signal)) {
            let _ = Signal::from_named_raw(signal).map(|signal| process::kill_process(child, signal));
        }
    }
}

/// The terminal sends those to the child itself.
fn came_from_keyboard(signal: i32) -> bool {
    let foreground = || rustix::termios::tcgetpgrp(File::open("/dev/tty").ok()?).ok();
    matches!(signal, SIGINT | SIGQUIT) && foreground() == Some(process::getpgrp())
}

fn wait_for_descendants(base: &Path, signals: &mut Signals) {
    let (mut last_activity, mut has_told) = (Instant::now(), false);
    while signals.pending().all(|signal| signal == SIGCHLD) && last_activity.elapsed() < GRACE {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => thread::sleep(POLL),
            Err(_) => return,
        }
        if analysis::is_running(base) {
            if !has_told {
                output::note("waiting for background processes that still write to the trace (Ctrl-C stops waiting)");
            }
            (last_activity, has_told) = (Instant::now(), true);
        }
    }
}
