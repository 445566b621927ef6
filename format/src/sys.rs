//! What depends on the operating system.

use std::path::Path;

/// The path that a file, or a caller in another language, spells with these bytes.
#[cfg(unix)]
pub fn path_of(bytes: &[u8]) -> &Path {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).as_ref()
}

/// The path that a file, or a caller in another language, spells in UTF-8. Other bytes give a name that no file can have.
#[cfg(windows)]
pub fn path_of(bytes: &[u8]) -> &Path {
    str::from_utf8(bytes).unwrap_or("<a path that is not UTF-8>").as_ref()
}
