//! Where a stripped file's symbols and lines are kept. The places are those in which GDB looks.

use std::path::{Path, PathBuf};

use object::Object;
use object::read::elf::NativeElfFile;
use ppamltracer_core::path_of;

use crate::sys;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// For the file at `path`, which has these bytes.
pub fn find(path: &Path, bytes: &[u8]) -> Option<PathBuf> {
    let file = NativeElfFile::<'_, &[u8]>::parse(bytes).ok()?;
    if file.has_debug_symbols() {
        return None;
    }
    by_build_id(&file).or_else(|| by_link(&file, path.parent()?))
}

fn by_build_id<'a>(file: &impl Object<'a>) -> Option<PathBuf> {
    let (first, rest) = file.build_id().ok()??.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(Path::new(SYSTEM_FOLDER).join(format!(".build-id/{first:02x}/{rest}.debug"))).filter(|path| path.is_file())
}

/// The checksum keeps out a file from another build, which would give wrong names.
fn by_link<'a>(file: &impl Object<'a>, folder: &Path) -> Option<PathBuf> {
    let (name, checksum) = file.gnu_debuglink().ok()??;
    let folders =
        [folder.to_owned(), folder.join(".debug"), Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").ok()?)];
    let mut paths = folders.into_iter().map(|folder| folder.join(path_of(name)));
    paths.find(|path| sys::map(path).is_some_and(|bytes| crc32fast::hash(&bytes) == checksum))
}
