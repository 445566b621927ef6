//! Where `-o` leads. A file is replaced only once the new one is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{Result, output};

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Fails where [`write`] surely would, so that long work need not be done first.
pub fn check(path: &Path) -> Result<()> {
    let cause = if ppamltracer_analysis::is_trace_file(path) {
        "this is a file of a trace; choose another name"
    } else if path.is_dir() {
        "this is a folder; give a file's name"
    } else if !folder_of(path).is_dir() {
        "there is no such folder"
    } else {
        return Ok(());
    };
    Err(format!("{}: {cause}", path.display()).into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub fn write(path: &Path, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
    if is_stdout(path) {
        return write_stream(io::stdout(), fill);
    }
    check(path)?;
    let failure = |cause: io::Error| format!("cannot write {}: {cause}", path.display());
    let old = fs::metadata(path).ok();
    // Renaming would replace a device, or detach a file that the shell has opened for us.
    if old.as_ref().is_some_and(|old| !old.is_file()) || path.starts_with("/dev/fd") || path == Path::new("/dev/stdout")
    {
        return write_stream(File::options().append(true).open(path).map_err(failure)?, fill);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let mut builder = tempfile::Builder::new();
    builder.prefix("ppamltracer-").suffix(".partial");
    builder.permissions(old.map_or(Permissions::from_mode(0o666), |old| old.permissions()));
    let mut file = builder.tempfile_in(folder_of(&target)).map_err(|cause| failure(cause.kind().into()))?;
    fill(file.as_file_mut())?;
    file.persist(&target).map_err(|cause| failure(cause.error))?;
    Ok(())
}

pub fn write_page(path: &Path, page: &str) -> Result<()> {
    write(path, |out| {
        Ok(out.write_all(page.as_bytes()).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?)
    })?;
    if !is_stdout(path) {
        output::note(&format!("the page is {}", path.display()));
    }
    Ok(())
}

/// It is no failure if a reader such as `head` has seen enough.
fn write_stream(out: impl Write + Send, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
    let mut pipe = Pipe { out, is_closed: false };
    let result = fill(&mut pipe).and_then(|()| Ok(pipe.flush()?));
    if pipe.is_closed { Ok(()) } else { result }
}

struct Pipe<W> {
    out: W,
    is_closed: bool,
}

impl<W> Pipe<W> {
    fn watch<T>(&mut self, act: impl FnOnce(&mut W) -> io::Result<T>) -> io::Result<T> {
        act(&mut self.out).inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl<W: Write> Write for Pipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch(|out| out.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(W::flush)
    }
}
