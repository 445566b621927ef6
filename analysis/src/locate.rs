//! From what a user types to the files of a trace.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::{OnFile, Paths};
use ppamltracer_format::path_of;

use crate::error::{Error, Result};
use crate::otf::lines::compressed_path;
use crate::otf2::is_anchor;
use crate::sniff;

const STREAM_EXTENSIONS: [&[u8]; 9] =
    [b"events", b"chains", b"def", b"marker", b"snaps", b"stats", b"side", b"alive", b"figures"];

/// `given` is a base, any file of a trace, or a folder that holds one trace.
pub fn locate(given: &Path) -> Result<Paths> {
    if is_anchor(given) {
        return Ok(Paths::new(given));
    }
    let owner = base_of(given).map(Paths::new);
    // A hidden `.otf` in a folder is read when it is named, or else when the folder has no `trace`.
    let written = (!is_master(&given.into())).then(|| Paths::new(&base_for(given)));
    if let Some(paths) = [written, Some(Paths::new(given)), owner].into_iter().flatten().find(is_trace) {
        return Ok(paths);
    }
    if let Some(anchor) = anchor_of(given) {
        return Ok(Paths::new(&anchor));
    }
    if given.is_dir() {
        return only_trace_in(given);
    }
    let cause = if let Some(base) = base_of(given).filter(|_| given.exists()) {
        format!("its trace's {} is missing", Paths::new(base).master().display())
    } else if given.exists() {
        format!(
            "this is not a file of a trace{}; give the trace's .otf file, its base or its folder",
            sniff::aside(given)
        )
    } else {
        format!("no such trace (looked for {})", Paths::new(given).master().display())
    };
    Err(Error::about(given, cause))
}

/// The base that a tracer or a merge writes at. One that can only be a folder, such as `out/`, means `trace` inside it.
pub fn base_for(given: &Path) -> PathBuf {
    Paths::base_for(given)
}

/// An archive is `NAME.otf2` and `NAME.def`, and a folder `NAME` of `.evt` and `.def` files.
fn anchor_of(given: &Path) -> Option<PathBuf> {
    let is_part = ["otf2", "def", "evt"].iter().any(|wanted| given.extension() == Some(wanted.as_ref()));
    let names = [Some(given.components().collect()), is_part.then(|| given.with_extension(""))];
    let folder = given.parent().filter(|_| is_part && given.exists()).map(Path::to_owned);
    names
        .into_iter()
        .chain([folder])
        .flatten()
        .map(|name: PathBuf| Paths::new(&name).with(".otf2"))
        .find(|it| is_anchor(it))
}

/// Whether writing this file would damage a trace.
pub fn is_trace_file(file: &Path) -> bool {
    file.is_file() && (base_of(file).is_some_and(|base| is_trace(&Paths::new(base))) || anchor_of(file).is_some())
}

/// The files that are named as a trace's are.
pub(crate) fn files_of(paths: &Paths) -> Result<Vec<PathBuf>> {
    let folder = paths.base().parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let is_its_own = |name: &OsString| base_of(name.as_ref()).map(Path::as_os_str) == paths.base().file_name();
    Ok(names_in(folder)?.into_iter().filter(is_its_own).map(|name| folder.join(name)).collect())
}

/// Like [`locate`], but a folder may hold many traces.
pub fn locate_all(given: &Path) -> Result<Vec<Paths>> {
    if given.is_dir() && (base_for(given) != given || !is_trace(&Paths::new(given))) {
        let names = names_in(given)?;
        let mut found = traces_among(&names, given);
        // Score-P makes a folder for each run.
        if found.is_empty() && anchor_of(given).is_none() {
            found.extend(names.iter().map(|name| given.join(name).join("traces.otf2")).filter(|it| is_anchor(it)));
        }
        if !found.is_empty() {
            return Ok(found.iter().map(|path| Paths::new(path)).collect());
        }
    }
    Ok(vec![locate(given)?])
}

/// Whether this folder is, or holds, a trace or an archive.
pub fn has_traces(folder: &Path) -> bool {
    locate_all(folder).is_ok()
}

/// A writer that was killed while opening may have left definitions and no master file.
fn is_trace(paths: &Paths) -> bool {
    [paths.master(), paths.definitions()].iter().any(|file| file.is_file() || compressed_path(file).is_file())
}

/// `BASE` of `BASE.otf` or `BASE.STREAM.EXTENSION`, with or without `.z`.
fn base_of(file: &Path) -> Option<&Path> {
    let name = file.as_os_str().as_encoded_bytes();
    let name = name.strip_suffix(b".z").unwrap_or(name);
    if let Some(base) = name.strip_suffix(b".otf") {
        return Some(path_of(base));
    }
    let mut parts = name.rsplitn(3, |&byte| byte == b'.');
    let (extension, stream, base) = (parts.next()?, parts.next()?, parts.next()?);
    let is_stream_file = STREAM_EXTENSIONS.contains(&extension) && stream.iter().all(u8::is_ascii_hexdigit);
    is_stream_file.then(|| path_of(base))
}

fn is_master(name: &OsString) -> bool {
    name.as_encoded_bytes().ends_with(b".otf")
}

fn names_in(folder: &Path) -> Result<Vec<OsString>> {
    let entries = fs::read_dir(folder).on("read", folder)?.flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    // macOS leaves a `._NAME` beside each file that it copies.
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"._"));
    names.sort();
    Ok(names)
}

/// The master files, or if there are none, the anchors. An archive beside a trace is likely its export.
fn traces_among(names: &[OsString], folder: &Path) -> Vec<PathBuf> {
    let has_masters = names.iter().any(is_master);
    let paths = names.iter().filter(|name| is_master(name) || !has_masters).map(|name| folder.join(name));
    paths.filter(|path| has_masters || is_anchor(path)).collect()
}

fn only_trace_in(folder: &Path) -> Result<Paths> {
    let (names, file_name) =
        (names_in(folder)?, |path: &Path| path.file_name().unwrap_or_default().display().to_string());
    let masters = traces_among(&names, folder);
    match &masters[..] {
        [master] => Ok(Paths::new(master)),
        [] => {
            match names
                .iter()
                .find(|name| [".0.def", ".otf.z"].iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes())))
            {
                Some(other) => locate(&folder.join(other)),
                None => Err(Error::about(folder, "this folder holds no trace (no .otf or .otf2 file)")),
            }
        }
        [first, second, ..] => {
            let (count, first, second) = (masters.len(), file_name(first), file_name(second));
            Err(Error::about(
                folder,
                format!("this folder holds {count} traces; name one, such as {first} or {second}"),
            ))
        }
    }
}

/// The same for every spelling of one trace's base. `None` if there is no such trace.
pub fn identity(base: &Path) -> Option<PathBuf> {
    let paths = Paths::new(base);
    let files = [paths.master(), paths.definitions()].into_iter().flat_map(|file| [compressed_path(&file), file]);
    files
        .chain((is_anchor(base) || sniff::is_stan_csv(base)).then(|| base.to_owned()))
        .find_map(|file| file.canonicalize().ok())
}
