//! Creating and removing files, but never one of the user's that only has the name of a trace's.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use ppamltracer_format::recognise::{self, FileKind};

use super::io::{existing, len_before_nuls, remove, write_at};
use crate::base::{FileError, FileResult, OnFile};
use crate::sys::{self, Access};

/// Judges by the file's first lines.
pub fn kind_of(path: &Path) -> FileResult<FileKind> {
    let start = match path.metadata() {
        // Opening a pipe could wait for ever.
        Ok(file) if !file.is_file() => return Ok(FileKind::Other),
        _ => match start_of(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            start => start.on("read", path)?,
        },
    };
    Ok(recognise::kind_of(path.extension().unwrap_or_default().as_encoded_bytes(), &start))
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let (len, mut start) = (len_before_nuls(&file, file.metadata()?.len())?, Vec::new());
    file.take(len.min(4096)).read_to_end(&mut start).map(|_| start)
}

/// Fails if the file is something other than a trace's.
pub fn check_replaceable(path: &Path) -> FileResult<()> {
    match kind_of(path)? {
        FileKind::Other => Err(FileError::refused("replace", path, "it is not a trace's file; choose another base")),
        FileKind::Blank | FileKind::Stub | FileKind::Trace => Ok(()),
    }
}

/// Creates a file, in place of any that a trace has left. Truncating could pull a mapping from under
/// its owner, and makes ext4 flush the file when it is closed.
pub fn create(path: &Path, access: Access, content: &[u8]) -> FileResult<File> {
    check_replaceable(path)?;
    remove(path)?;
    let file = access.withhold(existing().create_new(true)).open(path).on("create", path)?;
    access.grant(&file);
    write_at(&file, 0, content).on("write", path).inspect_err(|_| {
        let _ = remove(path);
    })?;
    Ok(file)
}

/// Replaces a file in one step, so that a reader sees the old content or the new.
pub fn replace(path: &Path, access: Access, content: &[u8]) -> FileResult<()> {
    let draft = draft_of(path);
    remove(&draft)?;
    create(&draft, access, content)?;
    sys::rename(&draft, path).on("replace", path)
}

/// What a process leaves if it is killed in [`replace`].
pub fn draft_of(path: &Path) -> PathBuf {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".ppamltracer-draft");
    draft.into()
}

/// Removes a file that a writer was creating when it died, but not one that kept it from doing so.
pub fn remove_unless_users(path: &Path) {
    if kind_of(path).is_ok_and(|kind| kind != FileKind::Other) {
        let _ = remove(path);
    }
}
