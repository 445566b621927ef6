//! Compiles a marked model as its sampler's was compiled: with CmdStan's makefile, or with rstan's headers and flags.

use std::env::{self, consts::EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ppamltracer_format::path_of;

use super::job::{Job, SOURCE};
use super::marks::Marked;
use crate::error::Result;
use crate::sys::process::shell_command;

/// A program's libraries are sought in this folder of the CmdStan that has built it.
const LIBRARIES: &[u8] = b"/stan/lib/stan_math/lib/tbb";
/// The makefile's variables that a program's `info` gives, and that change its speed.
const SWITCHES: [&str; 3] = ["STAN_THREADS", "STAN_NO_RANGE_CHECKS", "STAN_CPP_OPTIMS"];

pub enum Toolchain {
    CmdStan {
        folder: PathBuf,
        switches: Vec<String>,
    },
    /// A shell's command, which compiles `marked.hpp` to `marked` in its folder.
    Rstan {
        command: String,
    },
}

impl Toolchain {
    pub fn of(job: &Job) -> Result<Self> {
        if let Ok(command) = fs::read_to_string(job.folder().join("compiler")) {
            return Ok(Self::Rstan { command });
        }
        let program = job.request.program.as_deref();
        let guesses =
            [job.request.cmdstan.clone(), program.and_then(builder_of), env::var_os("CMDSTAN").map(Into::into)];
        let folder = guesses.into_iter().flatten().find(|folder| stanc_in(folder).is_file());
        let folder = folder.ok_or("CmdStan was not found; set CMDSTAN to its folder")?;
        let info = program.and_then(|program| output_of(Command::new(program).arg("info")).ok()).unwrap_or_default();
        let switches = SWITCHES.iter().map(|name| format!("{name}=true")).filter(|switch| info.contains(switch));
        Ok(Self::CmdStan { folder, switches: switches.collect() })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::CmdStan { .. } => "CmdStan",
            Self::Rstan { .. } => "rstan",
        }
    }

    /// All that a compiled program depends on, besides its code.
    pub fn identity(&self) -> String {
        match self {
            Self::CmdStan { folder, switches } => {
                let settings = fs::read_to_string(folder.join("make/local")).unwrap_or_default();
                format!("{} {switches:?} {settings}", folder.display())
            }
            Self::Rstan { command } => command.clone(),
        }
    }

    /// The model's C++.
    pub fn translate(&self, job: &Job) -> Result<String> {
        if let Self::CmdStan { folder, .. } = self {
            // A path may have " - " in it, so only the few flags that take one dash count as flags with one.
            let long_forms =
                [(" -I ", " --include-paths="), (" -I", " --include-paths="), (" -O", " --O"), (" -f", " --f")];
            let lengthen = |flags: String, (short, long): (&str, &str)| flags.replace(short, long);
            let stanc_flags = long_forms.into_iter().fold(format!(" {}", job.replay.stanc_flags), lengthen);
            let flags = Vec::from_iter(stanc_flags.split(" --").map(|flag| flag.trim().trim_start_matches('-')));
            let given = flags.iter().filter_map(|flag| flag.strip_prefix("include-paths")?.get(1..));
            // `make` has run stanc in CmdStan's folder, so relative paths start there.
            let given = given.flat_map(|paths| paths.split(',')).map(|path| folder.join(path));
            let own = [Path::new(&job.source.name).with_file_name(""), job.folder().to_owned()];
            let included = given.chain(own).map(|path| path.display().to_string()).filter(|it| !it.is_empty());
            let included = Vec::from_iter(included).join(",");
            let optimisations = flags.iter().filter(|flag| flag.starts_with('O')).map(|flag| format!("--{flag}"));
            let mut stanc = Command::new(stanc_in(folder));
            stanc.current_dir(job.folder()).args(optimisations).arg(format!("--include-paths={included}"));
            output_of(stanc.args(["--name=marked_model", "--o=model.hpp", SOURCE]))?;
        }
        Ok(fs::read_to_string(job.folder().join("model.hpp"))?)
    }

    /// Returns the program, in this folder.
    pub fn compile(&self, marked: &Marked, folder: &Path) -> Result<PathBuf> {
        fs::write(folder.join("marked.hpp"), &marked.code)?;
        let program = folder.join(format!("marked{EXE_SUFFIX}"));
        match self {
            Self::CmdStan { folder: cmdstan, switches } => {
                let mut make = Command::new(env::var_os("MAKE").unwrap_or_else(|| "make".into()));
                // The marked code has its own `main`.
                make.current_dir(cmdstan).arg(&program).args(switches).arg("CMDSTAN_MAIN_O=");
                output_of(make.args(marked.has_own_tolerance.then_some("PRECOMPILED_HEADERS=false")))?
            }
            Self::Rstan { command } => output_of(shell_command(command.as_ref()).current_dir(folder))?,
        };
        Ok(program)
    }
}

fn stanc_in(cmdstan: &Path) -> PathBuf {
    cmdstan.join(format!("bin/stanc{EXE_SUFFIX}"))
}

fn builder_of(program: &Path) -> Option<PathBuf> {
    let bytes = fs::read(program).ok()?;
    let before = &bytes[..memchr::memmem::find(&bytes, LIBRARIES)?];
    Some(path_of(before.rsplit(|&byte| byte == 0 || byte == b':').next()?).to_owned())
}

/// What it has printed. If it fails, the error has the first line of its complaint.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("cannot run {name}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let cause = complaint.lines().find(|line| line.contains("error")).or(complaint.lines().next());
    Err(cause.map_or_else(|| format!("{name} has failed, with {}", output.status), str::to_owned).into())
}
