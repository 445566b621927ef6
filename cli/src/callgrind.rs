//! `cache --run`: runs a program under Callgrind, as often as its phases need.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ppamltracer_analysis::cache::Reader;
use ppamltracer_analysis::{Name, Scratch};
use ppamltracer_format::label::{AttributionMethod, METHOD_VARIABLE};

use crate::arguments::{Measuring, Recording};
use crate::error::Result;
use crate::format::counted;
use crate::supervise::Supervisor;
use crate::sys::file::write_script;
use crate::sys::signals::Exit;
use crate::{destination, output};

/// Without `--phase`, no more phases than this get a run of their own.
const MAX_TOGGLED_PHASES: usize = 12;

const OPTIONS: [&str; 19] = [
    "--tool=callgrind",
    "--command-line-only=yes",
    "--quiet",
    "--vgdb=no",
    "--cache-sim=yes",
    "--I1=32768,8,64",
    "--trace-children=yes",
    // Otherwise one thread's dump takes the others' costs.
    "--separate-threads=yes",
    "--combine-dumps=yes",
    "--separate-recs=1",
    // A forked child inherits the counts so far.
    "--dump-before=_Fork",
    "--dump-before=vfork",
    "--dump-before=posix_spawn*",
    // That dumps only the forking thread. These dumps let the reader tell what the child has inherited from the others: a
    // child's first part, and a part at the start of each thread, which is when the C library calls the last function.
    "--dump-after=_Fork",
    "--dump-after=vfork",
    "--dump-before=__ctype_init",
    // Valgrind writes nothing at `exec`, so the thread that calls it dumps first, and each other thread at its end.
    "--dump-before=execve",
    "--dump-before=__call_tls_dtors",
    // A thread that spins would starve the one that it waits for.
    "--fair-sched=try",
];

pub struct Measured {
    pub reader: Reader,
    pub exit: Exit,
    /// `None` if no phase was measured.
    pub method: Option<UsedMethod>,
}

pub struct UsedMethod {
    pub name: &'static str,
    pub explanation: String,
}

/// What its profiles can be sorted by.
pub const SORT_KEYS: [&str; 12] =
    ["misses", "references", "instructions", "Ir", "Dr", "Dw", "I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw"];

/// With `is_stdout_ours`, the program's output goes to stderr.
pub fn measure(measuring: &Measuring, is_stdout_ours: bool) -> Result<Measured> {
    let connect =
        |command: &mut Command| _ = command.stdout(if is_stdout_ours { io::stderr().into() } else { Stdio::inherit() });
    let runner = Runner::new(measuring, &Recording::default(), Input::of_this_process(), MAX_TOGGLED_PHASES, &|_| {})?;
    runner.measure(Reader::default(), connect)
}

/// For a gate, which must see every phase, and none of the loader's work. `prepare` sets up each run's command.
pub fn count(
    measuring: &Measuring,
    recording: &Recording,
    log: File,
    prepare: &dyn Fn(&mut Command),
) -> Result<Measured> {
    let (mut reader, copy) = (Reader::default(), log.try_clone()?);
    reader.leave_loader_out_of_phases();
    let runner = Runner::new(measuring, recording, Input::Nothing, usize::MAX, prepare)?;
    runner.measure(reader, |command| _ = command.stdin(Stdio::null()).stdout(log).stderr(copy))
}

struct Runner<'a> {
    measuring: &'a Measuring,
    supervisor: Supervisor,
    input: Input,
    max_toggled: usize,
    prepare: &'a dyn Fn(&mut Command),
}

/// What one run left, for as long as this lives.
struct Run {
    code: u8,
    exit: Exit,
    profiles: Vec<PathBuf>,
    _folder: Scratch,
}

impl<'a> Runner<'a> {
    fn new(
        measuring: &'a Measuring,
        recording: &Recording,
        input: Input,
        max_toggled: usize,
        prepare: &'a dyn Fn(&mut Command),
    ) -> Result<Self> {
        Command::new("valgrind").arg("--version").output().map_err(|error| {
            format!(
                "this needs Valgrind, which cannot be started ({error}); on Debian and Ubuntu, `apt install valgrind`"
            )
        })?;
        Ok(Self { measuring, supervisor: Supervisor::new(recording)?, input, max_toggled, prepare })
    }

    /// `connect` sets the streams of the first run.
    fn measure(mut self, mut reader: Reader, connect: impl FnOnce(&mut Command)) -> Result<Measured> {
        let measuring = self.measuring;
        let first = match measuring.method.as_str() {
            "dump" => AttributionMethod::Dump,
            "toggle" => AttributionMethod::ListPhases,
            _ => AttributionMethod::DumpWhilePractical,
        };
        let run = self.run(&first, connect)?;
        run.profiles.iter().try_for_each(|profile| reader.add(profile))?;
        if let Some(file) = &measuring.save {
            destination::write(file, |out| {
                run.profiles.iter().try_for_each(|profile| Ok(_ = io::copy(&mut File::open(profile)?, out)?))
            })?;
        }
        let (code, exit, unmeasured) = (run.code, run.exit, reader.take_unmeasured_phases());
        drop(run);
        if code != 0 {
            output::warning(&format!("the program ended with exit code {code}"));
        }
        let wanted = Vec::from_iter(measuring.phase.iter().map(|name| Name::new(name.as_encoded_bytes())));
        let known = [reader.phases(), &unmeasured].concat();
        for name in wanted.iter().filter(|name| !known.contains(name)) {
            output::warning(&format!("the program had no call of a phase named {}", name.quoted()));
        }
        let is_wanted = |name: &Name| wanted.is_empty() || wanted.contains(name);
        let method = if known.is_empty() {
            output::note("the program started no phase, so there are no figures by phase");
            None
        } else if unmeasured.is_empty() {
            reader.keep_phases(is_wanted);
            Some(UsedMethod {
                name: "dump",
                explanation: "Method: dumping, at each start and stop, in one run.".to_owned(),
            })
        } else {
            Some(self.toggle(unmeasured.into_iter().filter(is_wanted).collect(), code, &mut reader)?)
        };
        Ok(Measured { reader, exit, method })
    }

    fn toggle(&mut self, mut phases: Vec<Name>, first_code: u8, reader: &mut Reader) -> Result<UsedMethod> {
        if self.measuring.phase.is_empty() && phases.len() > self.max_toggled {
            let left_out = Vec::from_iter(phases.drain(self.max_toggled..).map(|name| name.quoted()));
            let some = left_out[..left_out.len().min(10)].join(", ");
            reader.warn(format!(
                "{} not measured, such as {some}; choose with --phase",
                counted(left_out.len() as u64, "more phase")
            ));
        }
        if matches!(self.input, Input::Unrepeatable) {
            reader.warn(
                "the runs for the phases had no standard input; if the program reads it, redirect it from a file"
                    .to_owned(),
            );
        }
        for (number, phase) in (1..).zip(&phases) {
            output::note(&format!("running the program again for {} ({number} of {})", phase.quoted(), phases.len()));
            let input = self.input.again()?;
            let quietly = |command: &mut Command| _ = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
            let run = self.run(&AttributionMethod::Toggle(phase.as_bytes().to_vec()), quietly)?;
            self.supervisor.check()?;
            if run.code != first_code {
                return Err(format!(
                    "the run for {} ended with exit code {}, unlike the first; --method dump needs only one run",
                    phase.quoted(),
                    run.code
                )
                .into());
            }
            run.profiles.iter().try_for_each(|profile| reader.add_to_phase(profile, phase))?;
        }
        let reason = if self.measuring.method == "toggle" { "" } else { ", as there were too many calls for dumping" };
        let explanation = format!(
            "Method: toggling{reason}. The program ran once more for each phase, and must do the same each time."
        );
        Ok(UsedMethod { name: "toggle", explanation })
    }

    fn run(&mut self, method: &AttributionMethod, connect: impl FnOnce(&mut Command)) -> Result<Run> {
        self.supervisor.check()?;
        let Measuring { command: words, d1, ll, .. } = self.measuring;
        let folder = Scratch::temporary()?;
        let mut command = Command::new("valgrind");
        command.args(OPTIONS).args([format!("--D1={d1}"), format!("--LL={ll}")]);
        command.arg(if let AttributionMethod::Toggle(_) = method {
            "--collect-atstart=no"
        } else {
            "--dump-instr=yes"
        });
        command
            .args([file_option("--callgrind-out-file", &folder, "profile"), file_option("--log-file", &folder, "log")]);
        connect(command.arg("--").args(words).env(METHOD_VARIABLE, method.encode()));
        (self.prepare)(&mut command);
        command.envs(relauncher(&folder).map(|script| ("VALGRIND_LAUNCHER", script)));
        let ending = self.supervisor.run(&mut command, &folder.path().join("trace"))?;
        let (code, exit) = (ending.code, ending.exit());
        let profiles = written(folder.path(), "profile")?;
        if profiles.is_empty() {
            self.supervisor.check()?;
            for log in written(folder.path(), "log")? {
                String::from_utf8_lossy(&fs::read(log)?).lines().take(20).for_each(output::note);
            }
            return Err(format!("Valgrind wrote no profile of {} (exit code {code})", words[0].display()).into());
        }
        Ok(Run { code, exit, profiles, _folder: folder })
    }
}

/// After `exec`, Valgrind starts anew through the program that `VALGRIND_LAUNCHER` names, and empties the process's profile.
/// This script first moves that aside. `None` where the folder's programs cannot be run.
fn relauncher(folder: &Scratch) -> Option<PathBuf> {
    const SCRIPT: &str = r#"#!/bin/sh
[ $# -gt 0 ] || exit 0
folder=${0%/*} number=1
while [ -e "$folder/profile.$$-$number" ]; do number=$((number + 1)); done
[ ! -e "$folder/profile.$$" ] || command -p mv "$folder/profile.$$" "$folder/profile.$$-$number"
read -r valgrind <"$folder/valgrind"
VALGRIND_LAUNCHER=$0 exec "$valgrind" "$@"
"#;
    let script = folder.path().join("relaunch");
    let valgrind = destination::find_program("valgrind".as_ref())?;
    fs::write(folder.path().join("valgrind"), [valgrind.as_os_str().as_encoded_bytes(), b"\n"].concat()).ok()?;
    write_script(&script, SCRIPT).ok()?;
    Command::new(&script).status().ok()?.success().then_some(script)
}

/// Valgrind puts each process's id in place of `%p`.
fn file_option(option: &str, folder: &Scratch, name: &str) -> OsString {
    format!("{option}={}/{name}.%p", folder.path().to_string_lossy().replace('%', "%%")).into()
}

/// The files of that name that are not empty, in the order in which their processes began.
fn written(folder: &Path, name: &str) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.file_stem() == Some(name.as_ref()) && file.metadata().is_ok_and(|file| file.len() > 0));
    // The programs that a process was before have a number after its id.
    let numbers = |file: &PathBuf| {
        let ending = file.extension().unwrap_or_default().to_string_lossy();
        let mut numbers = ending.split('-').map(|number| number.parse().ok());
        [(); 2].map(|()| numbers.next().flatten().unwrap_or(u64::MAX))
    };
    files.sort_by_key(numbers);
    Ok(files)
}

/// The program's standard input, as far as it can be had again.
enum Input {
    File(File, u64),
    Nothing,
    Unrepeatable,
}

impl Input {
    fn of_this_process() -> Self {
        let file = crate::sys::file::standard_input();
        match file.and_then(|mut file| Ok((file.stream_position()?, file))) {
            _ if io::stdin().is_terminal() => Self::Nothing,
            Ok((start, file)) => Self::File(file, start),
            Err(_) => Self::Unrepeatable,
        }
    }

    fn again(&mut self) -> io::Result<Stdio> {
        let Self::File(file, start) = self else { return Ok(Stdio::null()) };
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.try_clone()?.into())
    }
}
