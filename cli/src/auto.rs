//! What `--auto` puts in a program's environment, and takes from it afterwards.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ppamltracer_analysis as analysis;
use ppamltracer_core::variable;
use tempfile::TempDir;

use crate::error::Result;
use crate::sys::file::link;
use crate::sys::process::LIST_SEPARATOR;

const DEFAULT_MAX_SIZE: &str = "100MB";
const PRELOAD_LIBRARY: &str = "libppamltracer_preload.so";

static PYTHON_PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Says which Python package this command is a part of. A Python that lacks the package then uses that one.
pub fn lend_python_package(folder: PathBuf) {
    let _ = PYTHON_PACKAGE.set(folder);
}

/// The folder of one run, which is removed when this is dropped.
pub struct Auto {
    folder: TempDir,
    variables: Vec<(&'static str, OsString)>,
}

impl Auto {
    /// With `functions`, Python's are recorded too. Its patterns may be none.
    pub fn new(measures_variables: bool, functions: Option<&[String]>) -> Result<Self> {
        let failed = |error| format!("cannot make a folder for --auto in {}: {error}", env::temp_dir().display());
        let folder = tempfile::Builder::new().prefix("ppamltracer-").tempdir().map_err(failed)?;
        let (site, results) = (folder.path().join("site"), folder.path().join("results"));
        [&site.join("package"), &results].into_iter().try_for_each(fs::create_dir_all).map_err(failed)?;
        fs::write(site.join("sitecustomize.py"), include_str!("../auto/sitecustomize.py")).map_err(failed)?;
        PYTHON_PACKAGE.get().map(|it| link(it, &site.join("package/ppamltracer"))).transpose().map_err(failed)?;
        let patterns = functions.map(|patterns| patterns.join("\n") + "\n");
        let mut variables = vec![
            (variable::AUTO, results.into()),
            (variable::AUTO_VARIABLES, if measures_variables { "1" } else { "" }.into()),
            (variable::AUTO_FUNCTIONS, patterns.unwrap_or_default().into()),
            prepended("PYTHONPATH", &site),
        ];
        variables.extend(read(variable::MAX_SIZE).is_none().then(|| (variable::MAX_SIZE, DEFAULT_MAX_SIZE.into())));
        Ok(Self { folder, variables })
    }

    /// Also traces compiled programs, if the library for them is installed.
    pub(crate) fn with_preload(mut self) -> Result<Self> {
        let Some(mut library) = preload_library() else { return Ok(self) };
        // The loader's list has no quoting.
        if library.to_string_lossy().contains([' ', ':']) {
            let plain = self.folder.path().join(PRELOAD_LIBRARY);
            link(&library, &plain).map_err(|error| format!("{}: {error}", plain.display()))?;
            library = plain;
        }
        // AddressSanitizer refuses to start after any other library.
        self.variables
            .extend([prepended("LD_PRELOAD", &library), prepended("ASAN_OPTIONS", "verify_asan_link_order=0")]);
        Ok(self)
    }

    /// What the program's environment needs, besides the trace's base.
    pub fn variables(&self) -> &[(&'static str, OsString)] {
        &self.variables
    }

    /// For when the program has ended, and has written this trace.
    pub fn add_results(&self, base: &Path) -> Result<()> {
        Ok(analysis::add_results(&self.folder.path().join("results"), base)?)
    }
}

/// Why a program may have written no trace under `--auto`.
pub(crate) fn no_trace_remedy() -> String {
    let library = match preload_library() {
        Some(_) => String::new(),
        None => format!(", and {PRELOAD_LIBRARY}, which `ci/install` installs with the command"),
    };
    format!(
        "--auto needs a Python that is started without -I, -E or -S, or a dynamically linked program that was built with \
         -finstrument-functions{library}"
    )
}

fn read(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn prepended(name: &'static str, first: impl AsRef<OsStr>) -> (&'static str, OsString) {
    let parts = Vec::from_iter([first.as_ref().to_owned()].into_iter().chain(read(name)));
    (name, parts.join(OsStr::new(LIST_SEPARATOR)))
}

/// Beside this command, or else with one on the search path: Python's package does not bring it.
fn preload_library() -> Option<PathBuf> {
    let own = env::current_exe().ok().and_then(|command| Some(command.parent()?.to_owned()));
    let search_path = read("PATH").unwrap_or_default();
    let installed = own.clone().into_iter().chain(env::split_paths(&search_path).filter(|folder| folder.is_absolute()));
    let mut folders = own.into_iter().chain(installed.map(|folder| folder.join("../lib")));
    folders.find_map(|folder| folder.join(PRELOAD_LIBRARY).canonicalize().ok())
}
