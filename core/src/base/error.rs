//! The one error type.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use ppamltracer_format::loss::{LossCause, LossCauses};

/// The result of a tracer operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed. Bindings match on this exhaustively to choose a code or an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No base was given, and `PPAMLTRACER_TRACE_BASE` is unset or empty.
    BaseUnset,
    /// An environment variable has a value that means nothing.
    Setting,
    /// An argument was refused.
    Argument,
    /// The trace could not be created or joined.
    Open,
    /// A phase, key or counter could not be defined.
    Define,
    /// An event could not be recorded. It is counted as lost.
    Record,
    /// The trace could not be flushed, closed or recovered, or it lost events.
    Close,
    /// The tracer is not open.
    Closed,
}

/// A failure. Its message names the path and the system's cause, where there is one.
#[derive(Clone, Debug)]
pub struct Error(Repr);

#[derive(Clone, Debug)]
enum Repr {
    // These need no allocation, so they can be returned inside a signal handler.
    Closed,
    Reentered,
    Suspended,
    Panicked,
    OutOfMemory,
    Detailed(Arc<Detail>),
}

#[derive(Debug)]
struct Detail {
    kind: ErrorKind,
    message: String,
    path: Option<PathBuf>,
    os_error: Option<i32>,
    /// What the trace says of the events that are lost to it.
    causes: LossCauses,
}

impl Error {
    pub(crate) const CLOSED: Error = Error(Repr::Closed);
    pub(crate) const REENTERED: Error = Error(Repr::Reentered);
    pub(crate) const OUT_OF_MEMORY: Error = Error(Repr::OutOfMemory);
    pub(crate) const SUSPENDED: Error = Error(Repr::Suspended);

    /// An error with no file behind it. Bindings use this for arguments they refuse.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        let causes = LossCauses::default();
        Self(Repr::Detailed(Arc::new(Detail { kind, message, path: None, os_error: None, causes })))
    }

    /// The error of an event that is lost for this cause.
    pub(crate) fn of_loss(cause: LossCause, message: String) -> Self {
        let (kind, causes) = (ErrorKind::Record, LossCauses::of(cause));
        Self(Repr::Detailed(Arc::new(Detail { kind, message, path: None, os_error: None, causes })))
    }

    pub(crate) fn loss_causes(&self) -> LossCauses {
        match &self.0 {
            Repr::Reentered => LossCauses::of(LossCause::Handler),
            Repr::Suspended => LossCauses::of(LossCause::Suspended),
            Repr::OutOfMemory => LossCauses::of(LossCause::Memory),
            Repr::Closed | Repr::Panicked => LossCauses::default(),
            Repr::Detailed(detail) => detail.causes,
        }
    }

    /// What failed.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Repr::Closed => ErrorKind::Closed,
            Repr::Reentered | Repr::Suspended | Repr::OutOfMemory | Repr::Panicked => ErrorKind::Record,
            Repr::Detailed(detail) => detail.kind,
        }
    }

    /// As it is displayed, but with nothing that could panic.
    #[doc(hidden)]
    pub fn message(&self) -> &str {
        match &self.0 {
            Repr::Closed => "the tracer is closed, or was never opened",
            Repr::Reentered => "called from a signal handler that interrupted the tracer",
            Repr::Suspended => "another thread is suspended in mid-event",
            Repr::OutOfMemory => "memory ran out",
            Repr::Panicked => "internal error in ppamltracer",
            Repr::Detailed(detail) => &detail.message,
        }
    }

    /// The file that the failure concerns.
    pub fn path(&self) -> Option<&Path> {
        self.detail()?.path.as_deref()
    }

    /// The system's error number.
    pub fn os_error(&self) -> Option<i32> {
        self.detail()?.os_error
    }

    fn detail(&self) -> Option<&Detail> {
        match &self.0 {
            Repr::Detailed(detail) => Some(detail),
            Repr::Closed | Repr::Reentered | Repr::Suspended | Repr::OutOfMemory | Repr::Panicked => None,
        }
    }

    /// The same failure, as the cause of another.
    pub(crate) fn causing(&self, kind: ErrorKind, outcome: impl fmt::Display) -> Self {
        Self(Repr::Detailed(Arc::new(Detail {
            kind,
            message: format!("{outcome}: {self}"),
            path: self.path().map(Path::to_owned),
            os_error: self.os_error(),
            causes: self.loss_causes(),
        })))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// For a binding's entry points: a panic must not unwind into the host, so it becomes an error.
#[inline(always)]
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error(Repr::Panicked)))
}

/// A failed file operation, before the caller has said what it was for.
#[derive(Debug)]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

/// The result of a file operation.
pub type FileResult<T> = Result<T, FileError>;

impl FileError {
    /// A failure that the system did not report: the file's content or state is wrong.
    pub fn refused(action: &'static str, path: &Path, why: impl Into<String>) -> Self {
        Self { action, path: path.to_owned(), cause: io::Error::other(why.into()) }
    }

    pub(crate) fn during(self, kind: ErrorKind) -> Error {
        let cause = match self.cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => LossCause::DiskFull,
            io::ErrorKind::FileTooLarge => LossCause::FileSizeLimit,
            io::ErrorKind::OutOfMemory => LossCause::Memory,
            _ => LossCause::Files,
        };
        Error(Repr::Detailed(Arc::new(Detail {
            kind,
            message: self.to_string(),
            os_error: self.cause.raw_os_error(),
            path: Some(self.path),
            causes: LossCauses::of(cause),
        })))
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} {}: {}", self.action, self.path.display(), self.cause)
    }
}

impl std::error::Error for FileError {}

/// Attaches the file to an I/O error.
pub trait OnFile<T> {
    /// `action` completes "cannot … PATH".
    fn on(self, action: &'static str, path: &Path) -> FileResult<T>;
}

impl<T> OnFile<T> for io::Result<T> {
    fn on(self, action: &'static str, path: &Path) -> FileResult<T> {
        self.map_err(|cause| FileError { action, path: path.to_owned(), cause })
    }
}
