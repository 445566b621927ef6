//! Where `-o` leads. A file is replaced only once the new one is whole.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{self, Path, PathBuf};

use ppamltracer_analysis::{Scratch, is_trace_file};

use crate::error::{Result, usage};
use crate::output;
use crate::render::sheet::Sheet;
use crate::sys::file::is_same_file;
use crate::sys::signals;

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether it names a descriptor of ours, which is written to, and never replaced.
pub fn is_stream(path: &Path) -> bool {
    is_stdout(path)
        || is_descriptor(path)
        || ["/dev/stdout", "/dev/stderr"].iter().any(|ours| is_same_file(path, ours.as_ref()))
}

/// By whatever names, and whether or not it exists yet.
pub fn is_same(a: &Path, b: &Path) -> bool {
    let (a, b) = (followed(a), followed(b));
    is_same_file(&a, &b) || (a.file_name() == b.file_name() && is_same_file(folder_of(&a), folder_of(&b)))
}

/// Fails if writing `path` would replace one of the `inputs`.
pub fn check_apart(path: &Path, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    if path.is_file()
        && !is_stdout(path)
        && !is_descriptor(path)
        && inputs.into_iter().any(|input| is_same(path, input.as_ref()))
    {
        return Err(format!("{}: writing it would replace an input; choose another name", path.display()).into());
    }
    Ok(())
}

/// The files that a command may read, as far as its words show: the program, its arguments and its standard input.
pub fn inputs_of(command: &[OsString]) -> Vec<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&search_path).filter_map(|folder| Some(folder.join(command.first()?)));
    let values = command.iter().filter_map(|word| Some(word.to_str()?.split_once('=')?.1.into()));
    command.iter().map(PathBuf::from).chain(programs).chain(values).chain(["/dev/stdin".into()]).collect()
}

/// The file that a command of this name would run.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if Path::new(name).components().count() > 1 {
        return path::absolute(name).ok();
    }
    let search_path = env::var_os("PATH")?;
    let mut files = env::split_paths(&search_path).map(|folder| folder.join(name));
    path::absolute(files.find(|file| file.is_file())?).ok()
}

/// As [`check`], for `--save`. What a program reads cannot be known beforehand, so only a profile is replaced.
pub fn check_profile(path: &Path) -> Result<()> {
    check(path)?;
    let start = start_of(path);
    if !start.is_empty() && (start.starts_with(b"\x1f\x8b") || !ppamltracer_analysis::cache::is_profile(path)) {
        return Err(
            format!("{}: --save would replace a file that is no profile; choose another name", path.display()).into()
        );
    }
    Ok(())
}

/// As [`check_page`], for a name that the user has not chosen.
pub fn check_default_page(path: &Path) -> Result<()> {
    let start = String::from_utf8_lossy(&start_of(path)).into_owned();
    if !start.is_empty() && !start.contains("<title>ppamltracer</title>") {
        return Err(format!("{}: the page would replace one that is not ours; name it with -o", path.display()).into());
    }
    Ok(())
}

/// Empty unless it is a plain file that writing would replace.
fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() && !is_descriptor(path) {
        let _ = File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start));
    }
    start
}

/// Fails where [`write`] surely would, so that long work need not be done first.
pub fn check(path: &Path) -> Result<()> {
    let cause = if [path, &followed(path)].into_iter().any(is_trace_file) {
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

/// As [`check`], for a page that is written beside what is printed.
pub fn check_page(path: &Path) -> Result<()> {
    if is_stdout(path)
        || path.extension().is_some_and(|ending| ["md", "json", "txt"].iter().any(|other| ending == *other))
    {
        return Err(usage("-o takes the name of an HTML file; redirect standard output to save the rest"));
    }
    check(path)?;
    if holds_other_work(path) {
        return Err(
            format!("{}: the page would replace a file that is no page; choose another name", path.display()).into()
        );
    }
    Ok(())
}

/// Such as a source or a profile, named by mistake.
fn holds_other_work(path: &Path) -> bool {
    const START: &[u8] = b"<!doctype html";
    let is_named_as_page = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("html"));
    let start = start_of(path);
    !is_named_as_page && !START.starts_with(&start[..start.len().min(START.len())].to_ascii_lowercase())
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
}

/// Where symbolic links lead, even if nothing is there yet.
fn followed(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub fn write(path: &Path, fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
    // Opening these anew would fail on a socket, and replacing them would lose what has been printed.
    if is_stdout(path) || (is_same_file(path, "/dev/stdout".as_ref()) && !is_trace_file(path)) {
        return write_stream(io::stdout(), fill);
    }
    if is_same_file(path, "/dev/stderr".as_ref()) && !is_trace_file(path) {
        return write_stream(io::stderr(), fill);
    }
    check(path)?;
    let failure = |cause: io::Error| format!("cannot write {}: {cause}", path.display());
    let old = fs::metadata(path).ok();
    // Renaming would replace a device, or detach a file that the shell has opened for us.
    if old.as_ref().is_some_and(|old| !old.is_file()) || is_descriptor(path) {
        return write_stream(File::options().append(true).open(path).map_err(failure)?, fill);
    }
    let target = followed(path);
    let scratch = Scratch::beside(&target).map_err(failure)?;
    let draft = scratch.path().join("draft");
    let mut file = File::create_new(&draft).map_err(failure)?;
    old.map(|old| file.set_permissions(old.permissions())).transpose().map_err(failure)?;
    signals::cleaning_up(Scratch::remove_all, || fill(&mut file))?;
    drop(file);
    Ok(fs::rename(draft, &target).map_err(failure)?)
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |out| {
        Ok(out.write_all(text.as_bytes()).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?)
    })
}

pub fn write_page(path: &Path, page: &str) -> Result<()> {
    write_text(path, page)?;
    if !is_stdout(path) {
        output::note(&format!("the page is {}", path.display()));
    }
    Ok(())
}

/// Gives its warnings, and writes its page if one is wanted.
pub fn finish_sheet(sheet: &Sheet, page: Option<&Path>) -> Result<()> {
    sheet.warnings.iter().for_each(|warning| output::warning(warning));
    page.map_or(Ok(()), |page| check_apart(page, &sheet.sources).and_then(|()| write_page(page, &sheet.html())))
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
