//! `ppamltracer watch` and `run --watch`: the summary of a running program, again and again.

use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use ppamltracer_analysis::{self as analysis, Update, Watch};

use crate::error::Result;
use crate::panel::Panel;
use crate::render::live;
use crate::sys::signals::{self, Exit};
use crate::sys::terminal::Output;
use crate::{output, progress, render};

/// How soon a signal or a new size of the terminal is noticed.
const POLL: Duration = Duration::from_millis(50);
/// A program that has just been started gets this long to open its trace.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where updates go: a panel on a terminal, or else one table after another.
struct Screen {
    output: Output,
    panel: Option<Panel>,
    interval: Duration,
}

impl Screen {
    fn new(output: Output, interval: Duration) -> Self {
        Self { output, panel: Panel::new(output, output == Output::Error), interval }
    }

    /// Shows an update until the next is due. Returns whether to go on. `pause` waits, and says the same.
    fn show(&mut self, update: &Update, base: &Path, pause: &mut dyn FnMut(Duration) -> bool) -> bool {
        let (due, render) = (Instant::now() + self.interval, |room| live::update(update, base, Some(room)));
        let table = || live::update(update, base, None) + "\n";
        let is_read = match (&mut self.panel, self.output) {
            (Some(panel), _) => {
                panel.draw(render);
                true
            }
            (None, Output::Standard) => anstream::stdout().write_all(table().as_bytes()).is_ok(),
            (None, Output::Error) => anstream::stderr().write_all(table().as_bytes()).is_ok(),
        };
        while let Some(left) = due.checked_duration_since(Instant::now()).filter(|_| is_read) {
            if !pause(left.min(POLL)) {
                return false;
            }
            self.panel.iter_mut().filter(|panel| panel.is_resized()).for_each(|panel| panel.draw(render));
        }
        is_read
    }
}

/// Tries again for a moment, since a trace that is just being created or replaced is not whole.
fn patiently<T>(mut attempt: impl FnMut() -> analysis::Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(POLL),
            result => return Ok(result?),
        }
    }
}

/// Ends when the program does, or at a signal, with the last summary.
pub fn watch(trace: &Path, interval: Duration) -> Result<Exit> {
    let mut watch = patiently(|| Watch::open(trace))?;
    let mut update = progress::waiting("reading", || patiently(|| watch.update()))?;
    signals::deferring(|is_told_to_end| {
        let mut screen = Screen::new(Output::Standard, interval);
        let mut pause = |time| {
            thread::sleep(time);
            !is_told_to_end()
        };
        while update.is_running && screen.show(&update, watch.base(), &mut pause) {
            update = patiently(|| watch.update())?;
        }
        drop(screen);
        output::result(
            &render::summary_in(&update.summary, watch.base(), render::Layout::of_standard_output(None)),
            false,
        )?;
        update.summary.warnings.iter().for_each(|warning| output::warning(&warning.message));
        Ok(Exit::Code(0))
    })
}

/// Does `work`. Given an interval, it meanwhile shows the trace of the run that has this id.
pub fn beside<T>(interval: Option<Duration>, base: &Path, run_id: &str, work: impl FnOnce() -> T) -> T {
    let Some(interval) = interval else { return work() };
    let (working, done) = mpsc::channel::<()>();
    let show = move || {
        let mut pause = |time| done.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let (mut screen, mut watch) = (Screen::new(Output::Error, interval), None);
        let mut goes_on = pause(interval);
        while goes_on {
            if watch.is_none() && analysis::has_run(base, run_id) {
                watch = Watch::open(base).ok();
            }
            // What cannot be read is for the summary to report, once the program has ended.
            goes_on = match watch.as_mut().and_then(|watch| watch.update().ok()) {
                Some(update) => screen.show(&update, base, &mut pause),
                None => pause(interval),
            };
        }
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, show);
        let _working = working;
        work()
    })
}
