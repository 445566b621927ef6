//! Finding the library that `--auto` preloads.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::sys::file::link;

pub const LIBRARY: &str = "libppamltracer_preload.so";
/// Beside the library, `ci/layout.sh` makes this folder, which has one for each value of the loader's `PLATFORM`.
const BY_PLATFORM: &str = "ppamltracer";

/// Beside this command, or else with one on the search path: Python's package does not bring it.
pub fn library() -> Option<PathBuf> {
    let own = env::current_exe().ok().and_then(|command| Some(command.parent()?.to_owned()));
    let search_path = env::var_os("PATH").unwrap_or_default();
    let installed = own.clone().into_iter().chain(env::split_paths(&search_path).filter(|folder| folder.is_absolute()));
    let mut folders = own.into_iter().chain(installed.map(|folder| folder.join("../lib")));
    folders.find_map(|folder| folder.join(LIBRARY).canonicalize().ok())
}

/// What goes into `LD_PRELOAD`, if the library is installed. `scratch` may get a link.
///
/// musl's loader would load the library and then fail, and a 32-bit loader would complain of it. So the path has a token
/// that only glibc's loader expands, and that leads a 32-bit one to an empty library. musl's finds no such file, and goes on.
pub fn entry(scratch: &Path) -> Result<Option<PathBuf>> {
    let Some(mut folder) = library().and_then(|library| Some(library.parent()?.to_owned())) else { return Ok(None) };
    // The loader's list has no quoting.
    if folder.to_string_lossy().contains([' ', ':', '$']) {
        let plain = scratch.join("lib");
        link(&folder, &plain).map_err(|error| format!("{}: {error}", plain.display()))?;
        folder = plain;
    }
    if folder.join(BY_PLATFORM).join(env::consts::ARCH).join(LIBRARY).exists() {
        folder = folder.join(BY_PLATFORM).join("${PLATFORM}");
    }
    Ok(Some(folder.join(LIBRARY)))
}
