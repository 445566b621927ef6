//! The names of a trace's files.

use std::path::{Path, PathBuf};

use ppamltracer_format::path_of;
use ppamltracer_format::recognise::FileKind;

use super::{io, recognise};
use crate::base::FileResult;
use crate::sys::Access;

/// The files of one trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    base: PathBuf,
}

impl Paths {
    /// Drops one trailing `.otf`, as libotf does.
    pub fn new(base: &Path) -> Self {
        let bytes = base.as_os_str().as_encoded_bytes();
        Self { base: path_of(bytes.strip_suffix(b".otf").unwrap_or(bytes)).into() }
    }

    /// The base to write at. One that can only be a folder, such as `out/` or `.`, means `trace` inside it.
    pub fn base_for(given: &Path) -> PathBuf {
        let base = Self::new(given).base;
        match base.as_os_str().as_encoded_bytes().rsplit(|&byte| std::path::is_separator(byte.into())).next() {
            Some(b"" | b"." | b"..") => base.join("trace"),
            _ => given.to_owned(),
        }
    }

    /// What every file's name starts with.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// `BASE` followed by `suffix`.
    pub fn with(&self, suffix: &str) -> PathBuf {
        let mut name = self.base.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    /// `BASE.otf`.
    pub fn master(&self) -> PathBuf {
        self.with(".otf")
    }

    /// `BASE.0.def`.
    pub fn definitions(&self) -> PathBuf {
        self.of_stream(0, "def")
    }

    /// `BASE.STREAM.events`.
    pub fn events(&self, stream: u32) -> PathBuf {
        self.of_stream(stream, "events")
    }

    /// `BASE.STREAM.figures`.
    pub fn figures(&self, stream: u32) -> PathBuf {
        self.of_stream(stream, "figures")
    }

    /// `BASE.STREAM.EXTENSION`, the number in hex.
    pub fn of_stream(&self, stream: u32, extension: &str) -> PathBuf {
        self.with(&format!(".{stream:x}.{extension}"))
    }

    /// The file that a writer keeps locked for as long as it lives.
    pub fn writer_lock(&self, writer: u32) -> PathBuf {
        self.with(&format!(".{writer:x}.alive"))
    }

    /// The file that the holders of a run's claim on this base keep locked.
    pub fn claim(&self) -> PathBuf {
        self.with(".ppamltracer-run")
    }

    /// A stream's side file: beside the trace, or in a folder that many traces may share.
    pub fn side(&self, folder: Option<&Path>, trace_id: u64, stream: u32) -> PathBuf {
        self.mapped(folder, trace_id, stream, "side")
    }

    /// A writer's board, which lies with its side files.
    pub fn board(&self, folder: Option<&Path>, trace_id: u64, writer: u32) -> PathBuf {
        self.mapped(folder, trace_id, writer, "chains")
    }

    fn mapped(&self, folder: Option<&Path>, trace_id: u64, number: u32, extension: &str) -> PathBuf {
        match folder {
            Some(folder) => folder.join(format!("ppamltracer-{trace_id:016x}.{number:x}.{extension}")),
            None => self.of_stream(number, extension),
        }
    }

    /// Who may read the trace. Each of its new files takes that over.
    pub fn access(&self) -> Access {
        Access::of(&self.definitions()).and(Access::of(&self.master()))
    }

    /// Fails if `BASE.otf` or `BASE.0.def` is something other than a trace's. OpenType fonts share the one extension,
    /// and linkers the other.
    pub fn check_replaceable(&self) -> FileResult<()> {
        [self.master(), self.definitions()].iter().try_for_each(|path| recognise::check_replaceable(path))
    }

    /// Removes what libotf's tools have written about a stream, which they would read along with new events.
    /// Compressed files cannot be judged by their text, so they go only with a compressed trace.
    pub(crate) fn remove_companions(&self, stream: u32, is_compressed: bool) -> FileResult<()> {
        let kinds = if stream == 0 { &["marker", "def"][..] } else { &["events", "def", "snaps", "stats"] };
        let compressed = kinds.iter().filter(|_| is_compressed).map(|kind| format!("{kind}.z"));
        let plain = kinds.iter().map(|&kind| kind.to_owned()).filter(|kind| stream != 0 || kind != "def");
        let mut companions = plain.chain(compressed).map(|extension| self.of_stream(stream, &extension));
        companions.try_for_each(|path| match recognise::kind_of(&path) {
            Ok(FileKind::Trace) => io::remove(&path),
            _ => Ok(()),
        })
    }
}
