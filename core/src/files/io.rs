//! File operations that leave only whole lines behind, whatever fails.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use ppamltracer_format::whole_lines;

use crate::base::{FileResult, OnFile};
use crate::sys::{self, Access};

/// Options that open an existing file for reading and writing.
pub fn existing() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    options
}

/// Makes `bytes` the file's content from `offset`. On failure the file ends at `offset`.
pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    sys::check_size_limit(offset + bytes.len() as u64)?;
    sys::write_all_at(file, bytes, offset).inspect_err(|_| {
        let _ = file.set_len(offset);
    })
}

/// Removes a file if it exists.
pub fn remove(path: &Path) -> FileResult<()> {
    match sys::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).on("remove", path),
        _ => Ok(()),
    }
}

/// Appends lines, in place of a last line that a dying writer left unfinished.
pub fn append_lines(path: &Path, access: Access, lines: &[u8]) -> FileResult<()> {
    let append = || {
        let file = access.withhold(existing().create(true)).open(path)?;
        let len = file.metadata()?.len();
        if len == 0 {
            access.grant(&file);
        }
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
    sys::read_exact_at(file, &mut tail, start)?;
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

/// Fails unless the file still starts with the lines that tell it from a later one at the same path.
pub fn check_signature(file: &File, signature: &[u8]) -> io::Result<()> {
    match read_tail(file, signature.len() as u64, signature.len() as u64) {
        Ok((_, found)) if found == signature => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Err(replaced()),
    }
}

pub fn replaced() -> io::Error {
    io::Error::other("the trace was replaced while it was open")
}
