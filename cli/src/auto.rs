//! What `--auto` puts in a program's environment, and takes from it afterwards.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ppamltracer_analysis::{self as analysis, Scratch};
use ppamltracer_core::{Binding, Options, variable};

use crate::arguments::More;
use crate::destination::find_program;
use crate::error::Result;
use crate::follow::{Follower, INBOX};
use crate::preload;
use crate::stan_lines::{self, Jobs};
use crate::sys::file::link;
use crate::sys::process::LIST_SEPARATOR;

const DEFAULT_MAX_SIZE: &str = "100MB";
/// The lists that get an entry of ours, each with the variable that holds only that entry. `ppamltracer.pth` reads the first.
const PYTHON_PATH: [&str; 2] = ["PYTHONPATH", "PPAMLTRACER_AUTO_SITE"];
const PRELOAD: [&str; 2] = ["LD_PRELOAD", "PPAMLTRACER_AUTO_PRELOAD"];

/// The file that R reads as it starts, and the variable that holds the user's own.
const R_PROFILE: [&str; 2] = ["R_PROFILE_USER", "PPAMLTRACER_AUTO_R_PROFILE"];
/// They make up that file.
const R_FILES: [&str; 7] = [
    include_str!("../auto/messages.R"),
    include_str!("../auto/places.R"),
    include_str!("../auto/hooks.R"),
    include_str!("../auto/lines.R"),
    include_str!("../auto/fits.R"),
    include_str!("../auto/adapters.R"),
    include_str!("../auto/start.R"),
];

static PYTHON_PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Says which Python package this command is a part of. A Python that lacks the package then uses that one.
pub fn lend_python_package(folder: PathBuf) {
    let _ = PYTHON_PACKAGE.set(folder);
}

/// The folder of one run, which is removed when this is dropped.
pub struct Auto {
    /// It must end before the folder goes.
    follower: Option<Follower>,
    /// What the follower has kept of Stan's fits.
    stan_jobs: Option<Jobs>,
    more: Option<More>,
    folder: Scratch,
    variables: Vec<(&'static str, OsString)>,
}

impl Auto {
    /// With `functions`, Python's are recorded too. Its patterns may be none.
    pub fn new(more: Option<More>, functions: Option<&[String]>) -> Result<Self> {
        let failed = |error| format!("cannot make a folder for --auto in {}: {error}", env::temp_dir().display());
        let folder = Scratch::temporary().map_err(failed)?;
        let (site, results) = (folder.path().join("site"), folder.path().join("results"));
        [&site.join("package"), &results.join(INBOX)].into_iter().try_for_each(fs::create_dir_all).map_err(failed)?;
        fs::write(site.join("sitecustomize.py"), include_str!("../auto/sitecustomize.py")).map_err(failed)?;
        let r_profile = folder.path().join("profile.R");
        fs::write(&r_profile, format!("local({{\n{}\n}}, new.env(parent = baseenv()))\n", R_FILES.concat()))
            .map_err(failed)?;
        PYTHON_PACKAGE.get().map(|it| link(it, &site.join("package/ppamltracer"))).transpose().map_err(failed)?;
        let patterns = functions.map(|patterns| patterns.join("\n") + "\n");
        let mut variables = vec![
            (variable::AUTO, results.into()),
            (variable::AUTO_GRADIENT, more.map_or("", More::name).into()),
            (variable::AUTO_FUNCTIONS, patterns.unwrap_or_default().into()),
            prepended(PYTHON_PATH[0], &site),
            (PYTHON_PATH[1], site.into()),
            (R_PROFILE[0], r_profile.into()),
            // A run within a run must not read the outer one's profile as the user's.
            (R_PROFILE[1], env::var_os(R_PROFILE[1]).or_else(|| read(R_PROFILE[0])).unwrap_or_default()),
        ];
        variables.extend(read(variable::MAX_SIZE).is_none().then(|| (variable::MAX_SIZE, DEFAULT_MAX_SIZE.into())));
        Ok(Self { follower: None, stan_jobs: None, more, folder, variables })
    }

    /// From now on, records Stan's chains and R's phases in this trace. With `alerts`, a monitor passes forecasts on.
    pub fn follow(&mut self, options: Options, alerts: bool) {
        let (inbox, alerts) = (self.results().join(INBOX), alerts.then(|| self.results()));
        let jobs = self.more.map(|_| Jobs::in_folder(self.folder.path().to_owned()));
        self.follower = Some(Follower::start(inbox, options.binding(Binding::standing_in("")), alerts, jobs));
    }

    /// Ends the fits and the phases that are still open.
    pub fn stop_following(&mut self) {
        self.stan_jobs = self.follower.take().and_then(|mut follower| follower.stop());
    }

    /// Under `--auto=lines`, for when the following has stopped. Python measures its own models.
    pub fn measure_stan_models(&mut self, is_interrupted: impl FnMut() -> bool) -> Result<()> {
        let by_variable = self.more == Some(More::Variables);
        self.stan_jobs
            .take()
            .map_or(Ok(()), |jobs| stan_lines::measure_all(jobs, by_variable, &self.results(), is_interrupted))
    }

    /// Also traces compiled programs, if the library for them is installed. `program` is the first that will run.
    pub(crate) fn with_preload(mut self, program: &OsStr) -> Result<Self> {
        let Some(library) = preload::entry(self.folder.path())? else { return Ok(self) };
        self.variables.push(prepended(PRELOAD[0], &library));
        self.variables.push((PRELOAD[1], library.into()));
        // AddressSanitizer refuses to start after any other library.
        self.variables.push(prepended("ASAN_OPTIONS", "verify_asan_link_order=0"));
        // The library makes such a link to each later program. Without one, the program is only not named.
        if let Some(program) = find_program(program) {
            let _ = link(&program, &self.results().join("first.program"));
        }
        Ok(self)
    }

    pub(crate) fn results(&self) -> PathBuf {
        self.folder.path().join("results")
    }

    /// What the program's environment needs, besides the trace's base.
    pub fn variables(&self) -> &[(&'static str, OsString)] {
        &self.variables
    }

    /// For when the program has ended, and has written this trace.
    pub fn add_results(&self, base: &Path) -> Result<()> {
        Ok(analysis::add_results(&self.results(), base)?)
    }

    /// The warnings for when it has written none.
    pub(crate) fn remarks(&self) -> Vec<String> {
        analysis::remarks_in(&self.results()).into_iter().flatten().collect()
    }
}

/// What to say if `--auto` has seen nothing that it knows in this program.
pub(crate) fn nothing_known(program: &str) -> String {
    let library = match preload::library() {
        Some(_) => String::new(),
        None => format!(", with {}, which `ci/install` installs", preload::LIBRARY),
    };
    format!(
        "--auto saw no sampler in {program}. It knows PyMC, nutpie, NumPyro, BlackJAX, CmdStanPy and emcee, in a Python that has \
         the ppamltracer package and is started without -I, -E or -S; brms, cmdstanr, rstan and rstanarm, in an R that is started \
         without --vanilla and has no R_PROFILE_USER in its .Renviron; CmdStan's programs; and dynamically linked programs that were built with -finstrument-functions{library}"
    )
}

/// A shell's command line, in which the leading assignments keep our entry in the lists that they set.
pub(crate) fn keeping_our_entries(line: &OsStr) -> OsString {
    let Some(mut rest) = line.to_str() else { return line.to_owned() };
    let mut kept = String::new();
    while let Some((word, after)) =
        rest.split_once(' ').filter(|(word, _)| ["", "env"].contains(word) || word.contains('='))
    {
        let (name, value) = word.split_once('=').unwrap_or_default();
        match [PYTHON_PATH, PRELOAD].into_iter().find(|[list, _]| *list == name) {
            // An empty entry would stand for the working folder.
            Some([_, ours]) if ["", "''", "\"\""].contains(&value) => kept += &format!("{name}=\"${ours}\" "),
            Some([_, ours]) => kept += &format!("{name}=\"${ours}\":{value} "),
            None => kept += &format!("{word} "),
        }
        rest = after;
    }
    (kept + rest).into()
}

fn read(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn prepended(name: &'static str, first: impl AsRef<OsStr>) -> (&'static str, OsString) {
    let parts = Vec::from_iter([first.as_ref().to_owned()].into_iter().chain(read(name)));
    (name, parts.join(OsStr::new(LIST_SEPARATOR)))
}
