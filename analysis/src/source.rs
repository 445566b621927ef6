//! Source files: which of the paths in a profile or trace a file is, and its text.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

use ppamltracer_core::store::OnFile;

use crate::error::{Error, Result};
use crate::name::Name;

const MAX_SOURCE_LEN: u64 = 16 << 20;

/// Without `.`, doubled slashes, or a `..` that undoes a name.
pub(crate) fn normalised(path: &[u8]) -> Name {
    let is_absolute = path.starts_with(b"/");
    let mut parts = Vec::<&[u8]>::new();
    for part in path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")) {
        if part != b".." || (parts.pop_if(|last| *last != b"..").is_none() && !is_absolute) {
            parts.push(part);
        }
    }
    Name::new([if is_absolute { &b"/"[..] } else { b"" }, &parts.join(&b'/')].concat())
}

fn normalised_path(path: &Path) -> PathBuf {
    normalised(path.as_os_str().as_encoded_bytes()).as_path().to_owned()
}

/// How many components two paths end in alike.
pub(crate) fn common_ending(a: &Path, b: &Path) -> usize {
    a.components().rev().zip(b.components().rev()).take_while(|(a, b)| a == b).count()
}

/// Finds recorded paths on this machine.
#[derive(Clone, Debug, Default)]
pub struct Finder {
    /// Prefixes as recorded, and what stands for each here. The first that fits is used.
    pub remaps: Vec<(PathBuf, PathBuf)>,
    /// Where relative paths may start, besides the current folder.
    pub folders: Vec<PathBuf>,
}

/// Which recorded paths a file is.
#[derive(Debug, PartialEq, Eq)]
pub enum Match<'a> {
    /// These, which may be none.
    Paths(Vec<&'a Name>),
    /// It could be any of these.
    Ambiguous(Vec<&'a Name>),
}

impl Finder {
    fn remapped(&self, recorded: &Name) -> PathBuf {
        let path = normalised_path(recorded.as_path());
        let remap = |(old, new): &(PathBuf, PathBuf)| Some(new.join(path.strip_prefix(normalised_path(old)).ok()?));
        self.remaps.iter().find_map(remap).unwrap_or(path)
    }

    /// The file that a recorded path leads to.
    pub fn find(&self, recorded: &Name) -> Option<PathBuf> {
        let path = self.remapped(recorded);
        [path.clone()]
            .into_iter()
            .chain(self.folders.iter().map(|folder| folder.join(&path)))
            .find(|path| path.is_file())
    }

    /// Those of `recorded` that lead to `source`. Failing that, the one that ends most like it and
    /// leads nowhere else, unless one of the `other_sources` fits it as well.
    pub fn identify<'a>(&self, source: &Path, other_sources: &[PathBuf], recorded: &[&'a Name]) -> Match<'a> {
        let real = |path: &Path| fs::canonicalize(path).ok();
        let likeness = |source: &Path, name: &Name| {
            common_ending(&normalised_path(&path::absolute(source).unwrap_or_default()), &self.remapped(name))
        };
        let own = real(source);
        let found = Vec::from_iter(recorded.iter().map(|&name| (name, self.find(name).and_then(|path| real(&path)))));
        let same = Vec::from_iter(found.iter().filter(|(_, path)| path.is_some() && *path == own).map(|found| found.0));
        if !same.is_empty() {
            return Match::Paths(same);
        }
        let best = recorded.iter().map(|name| likeness(source, name)).max().unwrap_or(0);
        let alike = Vec::from_iter(found.iter().filter(|(name, _)| best > 0 && likeness(source, name) == best));
        let has_rival = |name| other_sources.iter().any(|other| real(other) != own && likeness(other, name) >= best);
        match alike[..] {
            [(name, None)] if !has_rival(name) => Match::Paths(vec![name]),
            [] => Match::Paths(Vec::new()),
            _ => Match::Ambiguous(alike.into_iter().map(|found| found.0).collect()),
        }
    }
}

/// A source file's text.
#[derive(Debug)]
#[non_exhaustive]
pub struct Source {
    /// Without their ends.
    pub lines: Vec<String>,
    /// When it was last changed.
    pub modified: Option<SystemTime>,
}

impl Source {
    /// Takes UTF-8, or UTF-16 with a byte-order mark. Any other byte shows as a replacement character.
    pub fn read(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).on("read", path)?;
        if !metadata.is_file() || metadata.len() > MAX_SOURCE_LEN {
            return Err(Error::about(
                path,
                format!("a source is a plain file of at most {} MiB", MAX_SOURCE_LEN >> 20),
            ));
        }
        let bytes = fs::read(path).on("read", path)?;
        Ok(Self { modified: metadata.modified().ok(), ..Self::of_text(&encoding_rs::UTF_8.decode(&bytes).0) })
    }

    /// One that is in no file.
    pub fn of_text(text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self { lines: text.lines().map(str::to_owned).collect(), modified: None }
    }
}
