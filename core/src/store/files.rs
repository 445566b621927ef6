//! File operations that leave only whole lines behind, whatever fails.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::recognise::{self, Origin};
use crate::error::{FileResult, OnFile};
use crate::sys;

/// Options that open an existing file for reading and writing.
pub fn existing() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

/// Makes `bytes` the file's content from `offset`. On failure the file ends at `offset`.
pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    sys::check_size_limit(offset + bytes.len() as u64)?;
    file.write_all_at(bytes, offset).inspect_err(|_| {
        let _ = file.set_len(offset);
    })
}

/// Creates a file, in place of any that a trace has left. Truncating could pull a mapping from under
/// its owner, and makes ext4 flush the file when it is closed.
pub fn create(path: &Path, content: &[u8]) -> FileResult<File> {
    recognise::check_replaceable(path)?;
    remove(path)?;
    let file = existing().create_new(true).open(path).on("create", path)?;
    write_at(&file, 0, content).on("write", path).inspect_err(|_| {
        let _ = remove(path);
    })?;
    Ok(file)
}

/// Replaces a file in one step, so that a reader sees the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> FileResult<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".ppamltracer-draft");
    remove(draft.as_ref())?;
    create(draft.as_ref(), content)?;
    fs::rename(&draft, path).on("replace", path)
}

/// Removes a file if it exists.
pub fn remove(path: &Path) -> FileResult<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).on("remove", path),
        _ => Ok(()),
    }
}

/// Removes a file that a writer was creating when it died, but not one that kept it from doing so.
pub fn remove_unless_users(path: &Path) {
    if recognise::origin(path).is_ok_and(|origin| origin != Origin::Other) {
        let _ = remove(path);
    }
}

/// Appends lines, in place of a last line that a dying writer left unfinished.
pub fn append_lines(path: &Path, lines: &[u8]) -> FileResult<()> {
    let append = || {
        let file = existing().create(true).open(path)?;
        let len = file.metadata()?.len();
        let (start, tail) = read_tail(&file, len, 4096)?;
        let end = start + whole_lines(&tail).len() as u64;
        if end < len {
            file.set_len(end)?;
        }
        write_at(&file, end, lines)
    };
    append().on("write", path)
}

/// Up to `limit` bytes that end at `end`, and the offset they start at.
pub fn read_tail(file: &File, end: u64, limit: u64) -> io::Result<(u64, Vec<u8>)> {
    let start = end.saturating_sub(limit);
    let mut tail = vec![0; (end - start) as usize];
    file.read_exact_at(&mut tail, start)?;
    Ok((start, tail))
}

/// The file's length without the NULs at its end, which a crashed filesystem leaves for blocks that it never wrote.
pub fn len_before_nuls(file: &File, mut len: u64) -> io::Result<u64> {
    let mut window = 1;
    loop {
        let (start, tail) = read_tail(file, len, window)?;
        match tail.iter().rposition(|&byte| byte != 0) {
            None if start > 0 => (len, window) = (start, 1 << 20),
            last => return Ok(start + last.map_or(0, |last| last as u64 + 1)),
        }
    }
}

/// `text` up to its last newline.
pub fn whole_lines(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1)]
}
