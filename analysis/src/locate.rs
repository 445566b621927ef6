//! From what a user types to the files of a trace.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::{OnFile, Paths};
use ppamltracer_format::path_of;

use crate::error::{Error, Result};
use crate::otf::lines::compressed_path;
use crate::sniff;

const STREAM_EXTENSIONS: [&[u8]; 8] = [b"events", b"def", b"marker", b"snaps", b"stats", b"side", b"alive", b"figures"];

/// `given` is a base, any file of a trace, or a folder that holds one trace.
pub fn locate(given: &Path) -> Result<Paths> {
    let owner = base_of(given).map(Paths::new);
    // A hidden `.otf` in a folder is read when it is named, or else when the folder has no `trace`.
    let written = (!is_master(&given.into())).then(|| Paths::new(&base_for(given)));
    if let Some(paths) = [written, Some(Paths::new(given)), owner].into_iter().flatten().find(is_trace) {
        return Ok(paths);
    }
    if given.is_dir() && !is_otf2(given) {
        return only_trace_in(given);
    }
    let cause = if is_otf2(given) {
        "this is an OTF2 archive, a different format from the OTF 1 that ppamltracer reads".to_owned()
    } else if let Some(base) = base_of(given).filter(|_| given.exists()) {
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
fn is_otf2(given: &Path) -> bool {
    let has_extension = |wanted: &[&str]| wanted.iter().any(|wanted| given.extension() == Some(wanted.as_ref()));
    let has_anchor = |name: &Path| Paths::new(name).with(".otf2").is_file();
    let is_part = has_anchor(&given.with_extension("")) || given.parent().is_some_and(has_anchor);
    has_anchor(given) || (has_extension(&["otf2", "def", "evt"]) && is_part)
}

/// Whether writing this file would damage a trace.
pub fn is_trace_file(file: &Path) -> bool {
    file.exists() && base_of(file).is_some_and(|base| is_trace(&Paths::new(base)))
}

/// Like [`locate`], but a folder may hold many traces.
pub fn locate_all(given: &Path) -> Result<Vec<Paths>> {
    if given.is_dir() && (base_for(given) != given || !is_trace(&Paths::new(given))) {
        let masters: Vec<_> = names_in(given)?.into_iter().filter(is_master).collect();
        if !masters.is_empty() {
            return Ok(masters.iter().map(|master| Paths::new(&given.join(master))).collect());
        }
    }
    Ok(vec![locate(given)?])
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

fn only_trace_in(folder: &Path) -> Result<Paths> {
    let names = names_in(folder)?;
    let masters: Vec<_> = names.iter().filter(|name| is_master(name)).collect();
    match masters[..] {
        [master] => Ok(Paths::new(&folder.join(master))),
        [] => {
            match names.iter().find(|name| {
                [".otf2", ".0.def", ".otf.z"].iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes()))
            }) {
                Some(other) => locate(&folder.join(other)),
                None => Err(Error::about(folder, "this folder holds no trace (no .otf file)")),
            }
        }
        [first, second, ..] => {
            let (count, first, second) = (masters.len(), first.display(), second.display());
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
    let mut files = [paths.master(), paths.definitions()].into_iter().flat_map(|file| [compressed_path(&file), file]);
    files.find_map(|file| file.canonicalize().ok())
}
