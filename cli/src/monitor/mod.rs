//! Watches the memory of a program and its descendants from outside, where a kill cannot stop us.

mod job;
mod kills;
mod series;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ppamltracer_analysis::{finished_processes, shortfall};
use ppamltracer_format::memory::{MemoryHistory, Watched};

use crate::sys::process::Status;
use crate::{follow, output};
use job::JobWatch;

/// How soon a program's forecast is passed on.
const ALERT_PERIOD: Duration = Duration::from_millis(100);

pub struct Monitor {
    running: Sender<()>,
    thread: JoinHandle<JobWatch>,
}

impl Monitor {
    /// `alerts` is the folder of `--auto`, in which programs leave the forecasts that exceed their limits.
    pub fn start(pid: u32, alerts: Option<PathBuf>) -> Option<Self> {
        let (running, stopped) = mpsc::channel();
        let watch = move || {
            let (mut job, mut alerted) = (JobWatch::new(pid), Instant::now());
            loop {
                let period = job.look();
                if let Some(folder) = &alerts {
                    job.newcomers().for_each(|pid| follow::introduce(&folder.join(follow::INBOX), pid));
                }
                let is_last = stopped.recv_timeout(period) != Err(RecvTimeoutError::Timeout);
                if let Some(folder) = alerts.as_ref().filter(|_| is_last || alerted.elapsed() >= ALERT_PERIOD) {
                    read_alerts(folder, &mut job);
                    alerted = Instant::now();
                }
                if is_last {
                    return job;
                }
            }
        };
        Some(Self { running, thread: thread::Builder::new().spawn(watch).ok()? })
    }

    /// `None` on a system that says nothing of memory.
    pub fn finish(self, status: &Status, base: &Path) -> Option<(MemoryHistory, Vec<Watched>)> {
        drop(self.running);
        self.thread.join().ok()?.finish(status, || finished_processes(base))
    }
}

/// A `.forecast` file has a forecast of more memory than there is. `PID.leaving` says that this process does only our work from now on.
fn read_alerts(folder: &Path, job: &mut JobWatch) {
    for file in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        match file.extension().and_then(|ending| ending.to_str()) {
            Some("forecast") => pass_on(&file),
            Some("leaving") => job.leave_out(file.file_stem().and_then(|pid| pid.to_str()?.parse().ok()).unwrap_or(0)),
            _ => continue,
        }
        let _ = fs::remove_file(file);
    }
}

fn pass_on(file: &Path) {
    if let Some(forecast) = fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
        let shortfall = shortfall(&forecast);
        output::warning(&format!("memory is likely to run out, though the program has not been stopped. {shortfall}"));
    }
}
