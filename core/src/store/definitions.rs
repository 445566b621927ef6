//! Definition records as OTF text.

use std::io::Write;

use super::encode::{Mark, parse_hex};
use super::journal::Note;

/// The longest name, in bytes. libotf's own writer stops just short of this.
pub const MAX_NAME_LEN: usize = 1 << 20;

/// The things that have an id and a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An OTF function.
    Phase,
    /// An OTF process.
    Lane,
    /// The name of a value on a call.
    Key,
    /// A sampled series.
    Counter,
    /// A source file.
    File,
}

impl Kind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Kind; 5] = [Kind::Phase, Kind::Lane, Kind::Key, Kind::Counter, Kind::File];

    fn keyword(self) -> &'static str {
        match self {
            Self::Phase => "DF",
            Self::Lane => "DP",
            Self::Key => "DK",
            Self::Counter => "DCNT",
            Self::File => "DSF",
        }
    }

    /// The word for it in messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Phase => "phase",
            Self::Lane => "lane",
            Self::Key => "key",
            Self::Counter => "counter",
            Self::File => "source file",
        }
    }
}

/// The first two lines, which tell one trace from another at the same path.
pub(crate) fn identity(trace_id: u64) -> String {
    format!("DV1.c.5\"ppamltracer\"\nDUI{trace_id:x}\n")
}

/// What every trace of ours starts with.
pub fn header(trace_id: u64, ticks_per_second: u64, out: &mut Vec<u8>) {
    let version = env!("CARGO_PKG_VERSION");
    let _ = write!(out, "{}DTR{ticks_per_second:x}\nDCR\"ppamltracer {version}\"\n", identity(trace_id));
    for mark in Mark::ALL {
        named(Kind::Key, mark as u32, mark.name().as_bytes(), out);
    }
}

/// Defines anything but a phase with a source location.
pub fn named(kind: Kind, id: u32, name: &[u8], out: &mut Vec<u8>) {
    let (before, after) = match kind {
        Kind::Phase => ("G0", ""),
        Kind::Lane | Kind::File => ("", ""),
        // Each value states its own type; readers go by that.
        Kind::Key => ("Y7", "T\"\""),
        // Absolute, at this point, f64.
        Kind::Counter => ("G0", "P125U\"\""),
    };
    record(kind, id, before, name, after, out);
}

/// Defines a phase created at `line` of `file`. The source location takes the phase's id.
pub fn located_phase(id: u32, name: &[u8], file: u32, line: u32, out: &mut Vec<u8>) {
    let _ = writeln!(out, "DS{id:x}F{file:x}LN{line:x}");
    record(Kind::Phase, id, "G0", name, &format!("X{id:x}"), out);
}

fn record(kind: Kind, id: u32, before: &str, name: &[u8], after: &str, out: &mut Vec<u8>) {
    let shown = for_libotf(name);
    if shown != name {
        Note::new("name").text("exact", name).write(out);
    }
    let _ = write!(out, "{}{id:x}{before}NM\"", kind.keyword());
    out.extend_from_slice(&shown);
    let _ = writeln!(out, "\"{after}");
}

/// OTF strings have no escapes, and libotf's tools abort on an empty name.
fn for_libotf(name: &[u8]) -> Vec<u8> {
    if name.is_empty() {
        return b" ".to_vec();
    }
    name.iter().map(|&byte| if matches!(byte, b'"' | b'\n' | b'\r' | 0) { b' ' } else { byte }).collect()
}

/// The name as the program gave it. `exact` comes from a `name` note just before the definition.
pub fn exact_name(shown: &[u8], exact: Option<Vec<u8>>) -> Vec<u8> {
    exact.filter(|exact| for_libotf(exact) == shown).unwrap_or_else(|| shown.to_vec())
}

/// Reads back a line that [`record`] wrote.
pub(crate) fn parse_named(line: &[u8]) -> Option<(Kind, u32, &[u8])> {
    let (keyword, rest) = line.split_at(line.iter().position(|byte| !byte.is_ascii_uppercase())?);
    let kind = Kind::ALL.into_iter().find(|kind| kind.keyword().as_bytes() == keyword)?;
    let id = parse_hex(&rest[..rest.iter().position(u8::is_ascii_uppercase)?])?;
    Some((kind, id.try_into().ok()?, rest.split(|&byte| byte == b'"').nth(1)?))
}
