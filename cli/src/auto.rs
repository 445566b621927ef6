//! What `--auto` puts in a program's environment, and takes from it afterwards.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ppamltracer_analysis::{self as analysis, Scratch};
use ppamltracer_core::variable;

use crate::destination::find_program;
use crate::error::Result;
use crate::preload;
use crate::sys::file::link;
use crate::sys::process::LIST_SEPARATOR;

const DEFAULT_MAX_SIZE: &str = "100MB";
/// The lists that get an entry of ours, each with the variable that holds only that entry. `ppamltracer.pth` reads the first.
const PYTHON_PATH: [&str; 2] = ["PYTHONPATH", "PPAMLTRACER_AUTO_SITE"];
const PRELOAD: [&str; 2] = ["LD_PRELOAD", "PPAMLTRACER_AUTO_PRELOAD"];

static PYTHON_PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Says which Python package this command is a part of. A Python that lacks the package then uses that one.
pub fn lend_python_package(folder: PathBuf) {
    let _ = PYTHON_PACKAGE.set(folder);
}

/// The folder of one run, which is removed when this is dropped.
pub struct Auto {
    folder: Scratch,
    variables: Vec<(&'static str, OsString)>,
}

impl Auto {
    /// With `functions`, Python's are recorded too. Its patterns may be none.
    pub fn new(measures_variables: bool, functions: Option<&[String]>) -> Result<Self> {
        let failed = |error| format!("cannot make a folder for --auto in {}: {error}", env::temp_dir().display());
        let folder = Scratch::temporary().map_err(failed)?;
        let (site, results) = (folder.path().join("site"), folder.path().join("results"));
        [&site.join("package"), &results].into_iter().try_for_each(fs::create_dir_all).map_err(failed)?;
        fs::write(site.join("sitecustomize.py"), include_str!("../auto/sitecustomize.py")).map_err(failed)?;
        PYTHON_PACKAGE.get().map(|it| link(it, &site.join("package/ppamltracer"))).transpose().map_err(failed)?;
        let patterns = functions.map(|patterns| patterns.join("\n") + "\n");
        let mut variables = vec![
            (variable::AUTO, results.into()),
            (variable::AUTO_VARIABLES, if measures_variables { "1" } else { "" }.into()),
            (variable::AUTO_FUNCTIONS, patterns.unwrap_or_default().into()),
            prepended(PYTHON_PATH[0], &site),
            (PYTHON_PATH[1], site.into()),
        ];
        variables.extend(read(variable::MAX_SIZE).is_none().then(|| (variable::MAX_SIZE, DEFAULT_MAX_SIZE.into())));
        Ok(Self { folder, variables })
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

/// Why a program may have written no trace under `--auto`.
pub(crate) fn no_trace_remedy() -> String {
    let library = match preload::library() {
        Some(_) => String::new(),
        None => format!(", and {}, which `ci/install` installs with the command", preload::LIBRARY),
    };
    format!(
        "--auto needs a Python that has the ppamltracer package and is started without -I, -E or -S, or a dynamically \
         linked program that was built with -finstrument-functions{library}"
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
