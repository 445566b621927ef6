//! Private folders for drafts and temporary files. What a killed process leaves, the next one clears.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ppamltracer_core::store::{HeldFile, LockMode, host_name};
use tempfile::TempDir;

use crate::sys;

/// Its owner keeps this file in it locked.
const LOCK: &str = ".alive";

/// The folders of this process.
static OURS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A folder that only this user can open. It is removed when this is dropped.
#[derive(Debug)]
pub struct Scratch {
    /// It is closed before the folder is removed, as Windows requires.
    _lock: HeldFile,
    folder: TempDir,
}

fn ours() -> MutexGuard<'static, Vec<PathBuf>> {
    OURS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It names the host, since a shared filesystem may not show us the locks of another.
fn prefix() -> String {
    format!(".ppamltracer-{}-", host_name().replace(|it: char| !it.is_ascii_alphanumeric(), "_"))
}

impl Scratch {
    /// One among the system's temporary files.
    pub fn temporary() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    /// One from which a finished draft can be renamed to this file.
    pub fn beside(file: &Path) -> io::Result<Self> {
        Self::new_in(&folder_of(file)?)
    }

    fn new_in(parent: &Path) -> io::Result<Self> {
        clear(parent);
        let (prefix, mut builder) = (prefix(), tempfile::Builder::new());
        if let Some(private) = sys::private_permissions() {
            builder.permissions(private);
        }
        // The library's own message would name a folder that the user has never heard of.
        let folder = builder.prefix(&prefix).tempdir_in(parent).map_err(|error| error.kind())?;
        // The file gets its name only once it is locked, so that nobody takes the folder for a dead process's.
        let unlocked = folder.path().join(".new");
        let lock = HeldFile::open(OpenOptions::new().read(true).write(true).create_new(true), &unlocked)?;
        if lock.try_lock(LockMode::Exclusive).is_ok_and(|is_locked| is_locked) {
            fs::rename(unlocked, folder.path().join(LOCK))?;
        }
        ours().push(folder.path().to_owned());
        Ok(Self { _lock: lock, folder })
    }

    /// It is absolute.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The folders that this process has now.
    pub fn all() -> Vec<PathBuf> {
        ours().clone()
    }

    /// For a process that a signal is about to end.
    pub fn remove_all() {
        for folder in ours().iter() {
            let _ = fs::remove_dir_all(folder);
        }
    }

    /// Removes those that killed processes have left beside this file.
    pub fn clear_beside(file: &Path) {
        if let Ok(folder) = folder_of(file) {
            clear(&folder);
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        ours().retain(|folder| folder != self.folder.path());
    }
}

fn folder_of(file: &Path) -> io::Result<PathBuf> {
    let file = path::absolute(file)?;
    Ok(file.parent().unwrap_or(&file).to_owned())
}

fn clear(parent: &Path) {
    let prefix = prefix();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        if is_scratch && is_abandoned(&entry.path()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn is_abandoned(folder: &Path) -> bool {
    let lock = HeldFile::open(OpenOptions::new().read(true).write(true), &folder.join(LOCK));
    lock.and_then(|lock| lock.try_lock(LockMode::Exclusive)).unwrap_or(false)
}
