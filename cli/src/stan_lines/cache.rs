//! Keeps the latest marked programs in the user's cache folder, so that a model is compiled only once.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::Result;

const MAX_PROGRAMS: usize = 20;

/// The program that was compiled for this key, now or earlier.
pub fn program(key: &impl Hash, compile: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    let Some(folder) = dirs::cache_dir().map(|cache| cache.join("ppamltracer/stan")) else { return compile() };
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let cached = folder.join(format!("{:016x}{}", hasher.finish(), std::env::consts::EXE_SUFFIX));
    if let Ok(file) = File::open(&cached) {
        let _ = file.set_modified(SystemTime::now());
        return Ok(cached);
    }
    let compiled = compile()?;
    // Without the copy, it is only compiled again the next time.
    let _ = keep(&compiled, &cached, &folder);
    Ok(compiled)
}

fn keep(compiled: &Path, cached: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    fs::copy(compiled, &draft)?;
    draft.persist(cached)?;
    let mut files = Vec::from_iter(fs::read_dir(folder)?.flatten());
    files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|metadata| metadata.modified()).ok()));
    files.iter().skip(MAX_PROGRAMS).try_for_each(|file| fs::remove_file(file.path()))
}
