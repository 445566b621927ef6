//! `ppamltracer bench`: makes runs of two commands in turn, and compares them.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::arguments::Bench;
use crate::compare::{Runs, judge};
use crate::error::Result;
use crate::supervise::Supervisor;
use crate::{destination, output, progress};

pub fn bench(bench: &Bench) -> Result<u8> {
    bench.judging.output.as_deref().map(destination::check_page).transpose()?;
    let lines = [&bench.before, &bench.after].map(|line| line.to_string_lossy());
    let words = lines.iter().flat_map(|line| line.split([' ', '\t', '\n', '<', '=', ';', '&', '|', '"', '\'']));
    bench.judging.output.as_deref().map(|page| destination::check_apart(page, words)).transpose()?;
    let scratch = tempfile::Builder::new().prefix("ppamltracer-").tempdir()?;
    let folders = ["before", "after"].map(|side| bench.keep.as_deref().unwrap_or(scratch.path()).join(side));
    folders.iter().try_for_each(|folder| make_empty_folder(folder))?;
    let rounds = bench.warmup.saturating_add(bench.runs);
    let mut supervisor = Supervisor::new(&bench.recording)?;
    let (mut runs, bar) = (Runs::default(), progress::steps(2 * rounds as usize, "running"));
    bar.tick();
    for round in 0..rounds {
        for (side, command) in [&bench.before, &bench.after].into_iter().enumerate() {
            let number = round.checked_sub(bench.warmup);
            let kept = number
                .filter(|_| bench.keep.is_some())
                .map(|number| folders[side].join(format!("run-{:03}", number + 1)));
            // A new folder each time, so that old traces neither pile up nor are joined.
            let passing = tempfile::tempdir_in(&scratch)?;
            let base = kept.unwrap_or_else(|| passing.path().join("trace"));
            run_quietly(&mut supervisor, command, &base)?;
            number.map(|_| runs.add(side, &base, &bench.judging)).transpose()?;
            bar.inc(1);
        }
    }
    drop((bar, supervisor));
    judge(runs, &bench.judging)
}

fn make_empty_folder(folder: &Path) -> Result<()> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    match entries.map_err(|error| format!("{}: {error}", folder.display()))?.next() {
        Some(_) => {
            Err(format!("{}: it holds earlier runs; remove it, or choose another folder", folder.display()).into())
        }
        None => Ok(()),
    }
}

/// The end of what the command printed is shown if it fails.
fn run_quietly(supervisor: &mut Supervisor, line: &OsStr, base: &Path) -> Result<()> {
    const SHOWN_BYTES: u64 = 2000;
    let mut log = tempfile::tempfile()?;
    let mut command = Command::new("sh");
    command.arg("-c").arg(line).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let ending = supervisor.run(&mut command, base)?;
    // The trace may be kept, and must not count in a later comparison.
    if (ending.code != 0 || supervisor.check().is_err()) && ending.has_trace() {
        let _ = (ending.complete(), ending.mark_interrupted());
    }
    supervisor.check()?;
    let fault = match ending.code {
        0 if ending.has_trace() => return ending.complete(),
        0 => format!("wrote no trace; {}", ending.no_trace_remedy()),
        code => format!("failed with exit code {code}"),
    };
    let (len, mut last_words) = (log.metadata()?.len(), Vec::new());
    log.seek(SeekFrom::Start(len.saturating_sub(SHOWN_BYTES)))?;
    log.read_to_end(&mut last_words)?;
    String::from_utf8_lossy(&last_words).lines().for_each(output::note);
    Err(format!("`{}` {fault}", line.display()).into())
}
