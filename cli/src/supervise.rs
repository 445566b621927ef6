//! Runs a traced program, and waits for its descendants.

use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use ppamltracer_analysis as analysis;
use ppamltracer_core::store::{Death, job_from_environment, new_run_id};
use ppamltracer_core::{Options, variable};
use ppamltracer_format::memory::{MemoryHistory, Watched};

use crate::arguments::Recording;
use crate::auto::{self, Auto};
use crate::error::Result;
use crate::monitor::Monitor;
use crate::sys::process::{HAS_POSIX_SHELL, Parent, Status};
use crate::sys::signals::{self, Exit, Interrupted};
use crate::{output, watch};

/// How long descendants that outlive the command get to open the trace. They may be daemons.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

/// Holds the signals that would end this process, until it is dropped.
pub struct Supervisor {
    parent: Parent,
    pub recording: Recording,
    /// Some descendants are not the program's, so only those that write to the trace are waited for.
    has_servers: bool,
    /// With this, it shows the trace while the program runs.
    pub watch_interval: Option<Duration>,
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
    auto: Option<Auto>,
    program: String,
    command: analysis::Command,
    memory: Option<(MemoryHistory, Vec<Watched>)>,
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
        if self.is_cut_short {
            self.mark_interrupted()?;
        }
        self.auto.as_ref().map_or(Ok(()), |auto| auto.add_results(&self.base))?;
        // Without this note, the stages are those of the trace's own span.
        let _ = analysis::note_command(&self.base, self.command.clone());
        if let Some((job, processes)) = self.memory.clone() {
            // Without this one, a killed process's peak is given as a bound.
            let _ = analysis::note_watched(&self.base, job, processes);
        }
        Ok(())
    }

    /// What `--auto` has to say of its programs.
    pub fn remarks(&self) -> Vec<String> {
        self.auto.as_ref().map(Auto::remarks).unwrap_or_default()
    }

    /// What to do if it has no trace.
    pub fn no_trace_remedy(&self) -> String {
        let remarks = self.remarks();
        if !remarks.is_empty() {
            return remarks.join("; ");
        }
        let remedy = "open its tracer without a base (in C, with ppaml_tracer_init_from_env), and check that the opening \
                      succeeds and that PPAMLTRACER_ENABLED is not 0; or try --auto";
        if self.auto.is_some() { self.nothing_known() } else { remedy.to_owned() }
    }

    pub fn nothing_known(&self) -> String {
        auto::nothing_known(self.command.script.as_ref().unwrap_or(&self.program))
    }

    /// A program may close its trace on its way out, which would then pass for a whole run.
    pub fn mark_interrupted(&self) -> Result<()> {
        Ok(analysis::mark_interrupted(&self.base)?)
    }
}

impl Supervisor {
    pub fn new(recording: &Recording) -> Result<Self> {
        Ok(Self { parent: Parent::new()?, recording: recording.clone(), has_servers: false, watch_interval: None })
    }

    /// Fails if we have been asked to end.
    pub fn check(&self) -> Result<()> {
        self.parent.interruption.map_or(Ok(()), |signal| Err(Interrupted(signal).into()))
    }

    /// What a shell is to run for this line, so that it is traced.
    pub fn shell_line(&self, line: &OsStr) -> OsString {
        if self.recording.is_auto() && HAS_POSIX_SHELL { auto::keeping_our_entries(line) } else { line.to_owned() }
    }

    /// Gives its exit code. What it leaves running, such as a server, is not waited for.
    pub fn run_untraced(&mut self, command: &mut Command) -> Result<u8> {
        let status = self.parent.run(command.env(variable::ENABLED, "0"), |_| {})?;
        self.has_servers |= self.parent.has_descendants();
        self.check().map(|()| status.code)
    }

    pub fn run(&mut self, command: &mut Command, base: &Path) -> Result<Ending> {
        let absolute = path::absolute(base).map_err(|error| format!("{}: {error}", base.display()))?;
        if let Some(folder) = absolute.parent().filter(|folder| !folder.is_dir()) {
            return Err(format!("{}: there is no such folder for the trace", folder.display()).into());
        }
        let run_id = job_from_environment().run_id.unwrap_or_else(new_run_id);
        command.env(variable::BASE, &absolute).env(variable::RUN_ID, &run_id);
        let Recording { auto: more, functions, .. } = &self.recording;
        let auto = || Auto::new(more.flatten(), functions.as_deref())?.with_preload(command.get_program());
        let mut auto = self.recording.is_auto().then(auto).transpose()?;
        if let Some(auto) = &mut auto {
            let mut options = Options::new().base(&absolute).run_id(&run_id);
            if let Some(resolution) = &self.recording.resolution {
                options = options.resolution(resolution.parse()?);
            }
            auto.follow(options, true);
        }
        command.envs(auto.iter().flat_map(Auto::variables).cloned());
        command.envs(self.recording.resolution.iter().map(|resolution| (variable::RESOLUTION, resolution)));
        command.envs(self.recording.max_size.map(|size| (variable::MAX_SIZE, size.0.to_string())));
        let began = Instant::now();
        let mut monitor = None;
        let start_monitor = |pid| monitor = Monitor::start(pid, auto.as_ref().map(Auto::results));
        let status = watch::beside(self.watch_interval, base, &run_id, || self.parent.run(command, start_monitor));
        let status = status.map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let Status { pid, code, signal, has_exited, .. } = status;
        let program = command.get_program().display().to_string();
        let command = described(command, began.elapsed());
        let death = if has_exited { Death::by_exit(pid) } else { Death::now(pid) };
        auto.iter_mut().for_each(Auto::stop_following);
        let impatience = self.wait_for_descendants(base);
        let memory = monitor.and_then(|monitor| monitor.finish(&status, base));
        // Even with code 0: PyMC, for one, takes Ctrl-C to mean "return the draws so far".
        let is_cut_short =
            self.parent.interruption.is_some() || signal.is_some_and(|signal| signals::ENDING.contains(&signal));
        if let Some(auto) = auto.as_mut().filter(|_| !is_cut_short) {
            auto.measure_stan_models(|| self.parent.note_interruption().is_some())?;
        }
        Ok(Ending {
            code,
            signal,
            impatience,
            is_cut_short,
            base: base.to_owned(),
            run_id,
            death,
            auto,
            program,
            command,
            memory,
        })
    }

    /// Returns the signal that ended the wait, if one did.
    fn wait_for_descendants(&mut self, base: &Path) -> Option<i32> {
        let (mut last_activity, mut has_told) = (Instant::now(), false);
        while last_activity.elapsed() < GRACE {
            if let Some(signal) = self.parent.note_interruption() {
                return Some(signal);
            }
            if !self.parent.has_descendants() || (self.has_servers && !analysis::is_running(base)) {
                break;
            }
            thread::sleep(POLL);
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

/// The script is the first argument that names a file of a language in which models are written.
fn described(command: &Command, duration: Duration) -> analysis::Command {
    let is_script = |word: &&OsStr| {
        let path = Path::new(word);
        path.extension().is_some_and(|ending| ending == "py" || ending.eq_ignore_ascii_case("r")) && path.is_file()
    };
    let arguments = Vec::from_iter(command.get_args());
    let place = arguments.iter().position(is_script);
    // A launcher's own arguments are not kept, and without them its name would mislead.
    let program = if place == Some(0) { command.get_program().to_string_lossy() } else { "COMMAND".into() };
    analysis::Command {
        program: program.into_owned(),
        script: place.map(|place| arguments[place].to_string_lossy().into_owned()),
        has_other_arguments: place.is_some_and(|place| place + 1 < arguments.len()),
        ns: duration.as_nanos() as u64,
    }
}
