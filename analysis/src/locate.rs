//! From what a user types to the files of a trace.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ppamltracer_core::store::{OnFile, Paths};

use crate::error::{Error, Result};

const STREAM_EXTENSIONS: [&[u8]; 7] = [b"events", b"def", b"marker", b"snaps", b"stats", b"side", b"alive"];

/// `given` is a base, any file of a trace, or a folder that holds one trace.
pub fn locate(given: &Path) -> Result<Paths> {
    let owner = base_of(given).map(Paths::new);
    if let Some(paths) = [Some(Paths::new(given)), owner].into_iter().flatten().find(is_trace) {
        return Ok(paths);
    }
    if given.is_dir() {
        return only_trace_in(given);
    }
    let is_otf2 = |path: &Path| path.extension() == Some("otf2".as_ref()) && path.exists();
    let cause = if is_otf2(given) || is_otf2(&Paths::new(given).with(".otf2")) {
        "this is an OTF2 archive, a different format from the OTF 1 that ppamltracer reads".to_owned()
    } else if let Some(base) = base_of(given).filter(|_| given.exists()) {
        format!("its trace's {} is missing", Paths::new(base).master().display())
    } else if given.exists() {
        "this is not a file of a trace; give the trace's .otf file, its base or its folder".to_owned()
    } else {
        format!("no such trace (looked for {})", Paths::new(given).master().display())
    };
    Err(Error::about(given, cause))
}

/// A writer that was killed while opening may have left definitions and no master file.
fn is_trace(paths: &Paths) -> bool {
    paths.master().is_file() || paths.definitions().is_file()
}

/// `BASE` of `BASE.STREAM.EXTENSION`, with or without `.z`.
fn base_of(file: &Path) -> Option<&Path> {
    let name = file.as_os_str().as_bytes();
    let mut parts = name.strip_suffix(b".z").unwrap_or(name).rsplitn(3, |&byte| byte == b'.');
    let (extension, stream, base) = (parts.next()?, parts.next()?, parts.next()?);
    let is_stream_file = STREAM_EXTENSIONS.contains(&extension) && stream.iter().all(u8::is_ascii_hexdigit);
    is_stream_file.then(|| OsStr::from_bytes(base).as_ref())
}

fn only_trace_in(folder: &Path) -> Result<Paths> {
    let entries = fs::read_dir(folder).on("read", folder)?.flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    // macOS leaves a `._NAME` beside each file that it copies.
    names.retain(|name| !name.as_bytes().starts_with(b"._"));
    names.sort();
    let masters: Vec<_> = names.iter().filter(|name| name.as_bytes().ends_with(b".otf")).collect();
    match masters[..] {
        [master] => Ok(Paths::new(&folder.join(master))),
        [] => {
            match names.iter().find(|name| name.as_bytes().ends_with(b".otf2") || name.as_bytes().ends_with(b".0.def"))
            {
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
