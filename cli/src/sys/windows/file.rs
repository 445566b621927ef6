//! Files.

use std::fs::{self, File};
use std::io;
use std::os::windows::io::AsHandle;
use std::path::Path;

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

pub fn standard_input() -> io::Result<File> {
    io::stdin().as_handle().try_clone_to_owned().map(File::from)
}

/// Copies, since a symbolic link takes a privilege here.
pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    if !target.is_dir() {
        return fs::copy(target, link).map(drop);
    }
    fs::create_dir(link)?;
    fs::read_dir(target)?.try_for_each(|entry| entry.and_then(|it| self::link(&it.path(), &link.join(it.file_name()))))
}

/// No script for a POSIX shell runs here.
pub fn write_script(_: &Path, _: &str) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The room that is left on a folder's filesystem is not asked for here.
pub fn free_bytes(_: &Path) -> Option<u64> {
    None
}
