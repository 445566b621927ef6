//! Records, on behalf of programs that have no tracer, what they do: CmdStan's chains, and the phases of R.
//!
//! A program sends a *message* by putting a file in the inbox. It has one [`Note`], and is removed once it has been acted on,
//! so a sender may wait for that. Moments are nanoseconds since 1970.
//!
//! | Kind | Fields | Says |
//! |---|---|---|
//! | `process` | `pid early` | This process may be CmdStan, or its compiler; `early` if it has not begun its work |
//! | `process_end` | `pid` | It is about to exit |
//! | `fit` | `key library pid at file line source generated folder outputs copies slopes coefficients predictors` | A front end's fit has these files, one a line. Under `--auto=lines` it also has the fields of a `Request` |
//! | `fit_end` | `key failed` | Its call has returned |
//! | `start`, `stop` | `pid at name file line` | A phase has started or stopped |
//! | Any [`Fact`] | | It is added to the journal |

mod fits;
mod phases;
mod programs;
mod tracer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ppamltracer_core::{Options, Result};
use ppamltracer_format::fact::Fact;
use ppamltracer_format::note::Note;

use crate::stan_lines::Jobs;
use crate::sys::inbox::Doorbell;
use fits::Fits;
use phases::Phases;
use programs::{Program, Programs};
use tracer::{LazyTracer, now_ns};

/// The folder within `--auto`'s.
pub const INBOX: &str = "inbox";
/// How often files are read while a chain or a compiler runs, and how often the inbox is looked at otherwise.
const BUSY_PERIOD: Duration = Duration::from_millis(100);
const IDLE_PERIOD: Duration = Duration::from_secs(5);

/// Sends a message, and does not wait.
pub fn send(inbox: &Path, message: &Note) {
    let file = inbox.join(format!("{:020}-{}.message", now_ns(), std::process::id()));
    let draft = file.with_extension("part");
    let _ = fs::write(&draft, message.to_string()).and_then(|()| fs::rename(draft, file));
}

/// Tells the follower of a process that it may want to know of.
pub fn introduce(inbox: &Path, pid: u32) {
    if programs::may_matter(pid) {
        send(inbox, &Note::new("process").number("pid", pid));
    }
}

/// The thread that follows. It ends when this is dropped.
pub struct Follower {
    inbox: PathBuf,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<Option<Jobs>>>,
}

impl Follower {
    /// It joins the trace that `options` name once it has something to record. `alerts` gets the forecasts that are too large.
    /// `jobs` gets the fits whose lines are to be measured.
    pub fn start(inbox: PathBuf, options: Options, alerts: Option<PathBuf>, jobs: Option<Jobs>) -> Self {
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (folder, should_stop, doorbell) = (inbox.clone(), is_stopped.clone(), Doorbell::new(&inbox));
        let mut state = State::new(options, Fits::new(alerts, jobs));
        let follow = move || {
            loop {
                let is_last = should_stop.load(Ordering::Acquire);
                state.read_inbox(&folder);
                if is_last {
                    return state.finish();
                }
                state.attempt(State::catch_up);
                doorbell.wait(if state.is_busy() { BUSY_PERIOD } else { IDLE_PERIOD });
            }
        };
        Self { inbox, is_stopped, thread: thread::Builder::new().spawn(follow).ok() }
    }

    /// Gives the jobs back.
    pub fn stop(&mut self) -> Option<Jobs> {
        let thread = self.thread.take()?;
        self.is_stopped.store(true, Ordering::Release);
        send(&self.inbox, &Note::new("wake"));
        thread.join().ok()?
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.stop();
    }
}

struct State {
    tracer: LazyTracer,
    programs: Programs,
    fits: Fits,
    phases: Phases,
}

impl State {
    fn new(options: Options, fits: Fits) -> Self {
        let tracer = LazyTracer::new(options);
        Self { tracer, programs: Programs::default(), fits, phases: Phases::default() }
    }

    /// A failure becomes a warning of the summary, and the following goes on.
    fn attempt(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = act(self)
            && let Ok(tracer) = self.tracer.get()
        {
            tracer.remark(&error.to_string());
        }
    }

    fn is_busy(&self) -> bool {
        self.fits.is_busy() || self.programs.is_busy()
    }

    fn read_inbox(&mut self, inbox: &Path) {
        let files = fs::read_dir(inbox).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "message")));
        files.sort();
        for file in files {
            if let Some(message) = fs::read(&file).ok().and_then(|bytes| Note::parse(bytes.trim_ascii())) {
                self.attempt(|state| state.take(&message));
            }
            let _ = fs::remove_file(file);
        }
    }

    fn take(&mut self, message: &Note) -> Result<()> {
        let (pid, at_ns) = (message.get("pid").unwrap_or(0), message.get("at").unwrap_or_else(now_ns));
        match message.kind() {
            "process" => match self.programs.identify(pid) {
                Some(Program::Sampler(sampler)) => self.fits.expect(pid, &sampler, message.has("early")),
                Some(Program::Other(phase)) => self.phases.start(pid, phase, None, at_ns, &mut self.tracer),
                None => Ok(()),
            },
            "process_end" => {
                self.programs.note_exit(pid);
                self.catch_up()
            }
            "fit" => self.fits.begin(message, at_ns, self.tracer.get()?),
            "fit_end" => self.fits.end(message),
            "start" => {
                let (name, place) =
                    (message.string("name").unwrap_or_default(), message.string("file").zip(message.get("line")));
                self.phases.start(pid, &name, place, at_ns, &mut self.tracer)
            }
            "stop" => self.phases.stop(pid, at_ns),
            _ => Fact::of(message).map_or(Ok(()), |fact| self.tracer.get()?.add_notes([fact.note()])),
        }
    }

    fn catch_up(&mut self) -> Result<()> {
        for pid in self.programs.take_ended() {
            self.phases.stop(pid, now_ns())?;
        }
        self.fits.catch_up(&|pid| self.programs.is_running(pid), &mut self.tracer)
    }

    fn finish(mut self) -> Option<Jobs> {
        self.attempt(Self::catch_up);
        self.attempt(|state| state.phases.stop_all(now_ns()));
        self.attempt(|state| state.fits.end_all());
        self.tracer.close();
        self.fits.jobs
    }
}
