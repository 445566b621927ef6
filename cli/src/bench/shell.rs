//! Running a shell command with its output hidden, unless it fails.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use super::plan::Job;
use crate::error::Result;
use crate::output;
use crate::supervise::Supervisor;
use crate::sys::process::shell_command;

/// A seed for the program, which all variants share.
pub const ROUND_VARIABLE: &str = "PPAMLTRACER_ROUND";

fn command(line: &OsStr, round: Option<u32>) -> Result<(Command, File)> {
    let (mut command, log) = (shell_command(line), tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    command.envs(round.map(|round| (ROUND_VARIABLE, round.to_string())));
    Ok((command, log))
}

/// Shows the end of what it printed, and gives the error.
pub fn failure<T>(line: &OsStr, fault: &str, mut log: File) -> Result<T> {
    const SHOWN_BYTES: u64 = 2000;
    let (len, mut last_words) = (log.metadata()?.len(), Vec::new());
    log.seek(SeekFrom::Start(len.saturating_sub(SHOWN_BYTES)))?;
    log.read_to_end(&mut last_words)?;
    String::from_utf8_lossy(&last_words).lines().for_each(output::note);
    Err(format!("`{}` {fault}", line.display()).into())
}

/// Runs `--setup` and `--prepare`. Variants take turns, and one's setup may undo another's, as a checkout does.
#[derive(Default)]
pub struct Hooks<'a> {
    last_setup: Option<&'a OsStr>,
}

impl<'a> Hooks<'a> {
    pub fn before(&mut self, supervisor: &mut Supervisor, job: &'a Job, round: u32) -> Result<()> {
        if std::mem::replace(&mut self.last_setup, job.setup.as_deref()) != self.last_setup {
            run_untraced(supervisor, self.last_setup, None)?;
        }
        run_untraced(supervisor, job.prepare.as_deref(), Some(round))
    }
}

fn run_untraced(supervisor: &mut Supervisor, line: Option<&OsStr>, round: Option<u32>) -> Result<()> {
    let Some(line) = line else { return Ok(()) };
    let (mut command, log) = command(line, round)?;
    match supervisor.run_untraced(&mut command)? {
        0 => Ok(()),
        code => failure(line, &format!("failed with exit code {code}"), log),
    }
}

pub fn run_traced(supervisor: &mut Supervisor, line: &OsStr, round: u32, base: &Path) -> Result<()> {
    let (mut command, log) = command(&supervisor.shell_line(line), Some(round))?;
    let ending = supervisor.run(&mut command, base)?;
    // The trace may be kept, and must not count in a later comparison.
    if (ending.code != 0 || supervisor.check().is_err()) && ending.has_trace() {
        let _ = (ending.complete(), ending.mark_interrupted());
    }
    supervisor.check()?;
    match ending.code {
        0 if ending.has_trace() => ending.complete(),
        0 => failure(line, &format!("wrote no trace; {}", ending.no_trace_remedy()), log),
        code => failure(line, &format!("failed with exit code {code}"), log),
    }
}
