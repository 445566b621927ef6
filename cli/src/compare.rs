//! `ppamltracer compare`, and `bench`, which makes the runs first.

use std::ffi::OsStr;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ppamltracer_analysis::{self as analysis, Comparison, Detail, MIN_RUNS, Run, Summary, Trace};

use crate::arguments::{Bench, Judging};
use crate::render::comparison as render;
use crate::supervise::Supervisor;
use crate::{REGRESSION, Result, destination, output, progress};

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;

#[derive(Default)]
struct Runs {
    sides: [Vec<Run>; 2],
    warnings: Vec<String>,
}

impl Runs {
    fn add(&mut self, side: usize, base: &Path) -> Result<()> {
        let summary = Summary::of(&Trace::open(base)?, &Detail::default())?;
        let fault = summary.warnings.iter().find(|warning| warning.kind.means_incomplete());
        self.warnings.extend(fault.map(|fault| format!("{} is incomplete: {}", base.display(), fault.message)));
        self.sides[side].push(Run::from(&summary));
        Ok(())
    }
}

pub fn compare(before: &[PathBuf], after: &[PathBuf], judging: &Judging) -> Result<u8> {
    judging.output.as_deref().map(destination::check_page).transpose()?;
    let sides = [analysis::find_runs(before)?, analysis::find_runs(after)?];
    let (mut runs, bar) = (Runs::default(), progress::steps(sides.concat().len(), "reading"));
    let twice = sides[0].iter().find(|base| sides[1].contains(base));
    runs.warnings.extend(twice.map(|base| format!("{} is on both sides", base.display())));
    for (side, bases) in sides.iter().enumerate() {
        bases.iter().try_for_each(|base| runs.add(side, base).map(|()| bar.inc(1)))?;
    }
    drop(bar);
    judge(runs, judging)
}

fn judge(Runs { sides: [before, after], mut warnings }: Runs, judging: &Judging) -> Result<u8> {
    // A change that fails the gate must not be called the same.
    let default = judging.fail_above.map_or(DEFAULT_TOLERANCE_PERCENT, |limit| limit.min(DEFAULT_TOLERANCE_PERCENT));
    let comparison = Comparison::of(&before, &after, judging.tolerance.unwrap_or(default) / 100.0);
    if judging.fail_above.is_some() && before.len().min(after.len()) < MIN_RUNS {
        warnings.push(format!("--fail-above can find nothing with fewer than {MIN_RUNS} runs a side"));
    }
    for (side, runs, wall) in [("earlier", &before, &comparison.wall.before), ("later", &after, &comparison.wall.after)]
    {
        let typical_ns = wall.as_ref().map_or(0, |wall| wall.total_ns);
        let empty = runs.iter().filter(|run| run.phases.is_empty()).count();
        let slow = runs.iter().filter(|run| run.wall_ns / 2 > typical_ns).count();
        for (count, fault) in [(empty, "had no calls"), (slow, "took over twice the typical time")] {
            warnings.extend((count > 0).then(|| format!("{count} of the {} {side} runs {fault}", runs.len())));
        }
    }
    if judging.json {
        let mut json = serde_json::to_value(&comparison)?;
        json["warnings"] = warnings.clone().into();
        output::json(&json)?;
    } else if judging.markdown {
        output::result(&render::markdown(&comparison, &warnings), true)?;
    } else {
        output::result(&render::text(&comparison), false)?;
    }
    warnings.iter().for_each(|warning| output::warning(warning));
    if let Some(file) = &judging.output {
        destination::write_page(file, &render::html(&comparison, &warnings))?;
    }
    let mut code = 0;
    for (limit, change) in
        judging.fail_above.iter().flat_map(|limit| comparison.regressions(limit / 100.0).map(move |it| (limit, it)))
    {
        let percent = 100.0 * (change.ratio.unwrap_or(1.0) - 1.0);
        output::error(&format!("{} is {percent:.1}% slower, above the limit of {limit}%", change.name.quoted()));
        code = REGRESSION;
    }
    Ok(code)
}

pub fn bench(bench: &Bench) -> Result<u8> {
    bench.judging.output.as_deref().map(destination::check_page).transpose()?;
    let scratch = tempfile::Builder::new().prefix("ppamltracer-").tempdir()?;
    let folders = ["before", "after"].map(|side| bench.keep.as_deref().unwrap_or(scratch.path()).join(side));
    folders.iter().try_for_each(|folder| make_empty_folder(folder))?;
    let rounds = bench.warmup.saturating_add(bench.runs);
    let mut supervisor = Supervisor::new(bench.resolution.as_deref())?;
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
            number.map(|_| runs.add(side, &base)).transpose()?;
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
    if supervisor.is_interrupted {
        return Err("interrupted".into());
    }
    let fault = match ending.code {
        0 if ending.has_trace() => return ending.complete(),
        0 => format!("wrote no trace; {}", crate::run::NO_TRACE_REMEDY),
        code => format!("failed with exit code {code}"),
    };
    let (len, mut last_words) = (log.metadata()?.len(), Vec::new());
    log.seek(SeekFrom::Start(len.saturating_sub(SHOWN_BYTES)))?;
    log.read_to_end(&mut last_words)?;
    String::from_utf8_lossy(&last_words).lines().for_each(output::note);
    Err(format!("`{}` {fault}", line.display()).into())
}
