//! Why a trace could not be read or written.

use std::fmt;
use std::path::Path;

use ppamltracer_core::store::FileError;

/// The result of reading or writing a trace.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names the file and the cause.
#[derive(Debug)]
pub struct Error(String);

impl Error {
    pub(crate) fn about(path: &Path, cause: impl fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }

    /// For one whose message names its file already.
    pub(crate) fn from_core(error: ppamltracer_core::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
