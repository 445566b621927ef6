//! Progress bars. They show only on a terminal, and only once the work has taken a moment.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ppamltracer_analysis::Trace;

const DELAY: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);

fn bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are ours").progress_chars("█░");
    let bar = if crate::output::is_quiet() { ProgressBar::hidden() } else { ProgressBar::new(len) };
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// A bar that the caller advances.
pub fn steps(len: usize, what: &'static str) -> ProgressBar {
    bar(len as u64, "{msg} {bar:30.cyan} {pos}/{len}, {eta} left").with_message(what)
}

/// The same for steps whose number is not known.
pub fn open_ended(what: &'static str) -> ProgressBar {
    bar(0, "{msg} {spinner} {pos} done in {elapsed}").with_message(what)
}

/// Does `work`, which reads the trace once or more.
pub fn reading<T>(trace: &Trace, work: impl FnOnce() -> T) -> T {
    let progress = trace.progress();
    let bar = bar(progress.total(), "reading {bar:30.cyan} {decimal_bytes}/{decimal_total_bytes}");
    watch(&bar, || bar.set_position(progress.done()), work)
}

/// Does work of unknown length.
pub fn waiting<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = bar(0, "{msg} {spinner} {elapsed}");
    watch(&spinner, || spinner.set_message(what), work)
}

fn watch<T>(bar: &ProgressBar, update: impl Fn() + Send, work: impl FnOnce() -> T) -> T {
    if bar.is_hidden() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut wait = DELAY;
            while done.recv_timeout(std::mem::replace(&mut wait, FRAME)) == Err(RecvTimeoutError::Timeout) {
                update();
                bar.tick();
            }
        });
        let _working = working;
        work()
    })
}
