//! Definition records as OTF text. They are written in the short spelling, and read in both.

use std::borrow::Cow;
use std::io::Write;

use crate::encode::{self, MarkerKey};
use crate::note::Note;
use crate::scanner::Scanner;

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

    /// The short and the long one.
    fn keywords(self) -> [&'static str; 2] {
        match self {
            Self::Phase => ["DF", "DEFFUNCTION"],
            Self::Lane => ["DP", "DEFPROCESS"],
            Self::Key => ["DK", "DEFKEYVALUE"],
            Self::Counter => ["DCNT", "DEFCOUNTER"],
            Self::File => ["DSF", "DEFSCLFILE"],
        }
    }

    fn of_keyword(word: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.keywords().iter().any(|keyword| keyword.as_bytes() == word))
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
pub fn signature(trace_id: u64) -> String {
    format!("DV1.c.5\"ppamltracer\"\nDUI{trace_id:x}\n")
}

/// What every trace of ours starts with.
pub fn header(trace_id: u64, ticks_per_second: u64, out: &mut Vec<u8>) {
    let version = env!("CARGO_PKG_VERSION");
    out.extend_from_slice(signature(trace_id).as_bytes());
    resolution(ticks_per_second, out);
    let _ = writeln!(out, "DCR\"ppamltracer {version}\"");
    for mark in MarkerKey::ALL {
        named(Kind::Key, mark as u32, mark.name().as_bytes(), out);
    }
}

pub fn resolution(ticks_per_second: u64, out: &mut Vec<u8>) {
    let _ = writeln!(out, "DTR{ticks_per_second:x}");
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
    record(kind, id, before, name, out);
    out.extend_from_slice(after.as_bytes());
    out.push(b'\n');
}

/// Defines a phase created at `line` of `file`. The source location takes the phase's id.
pub fn located_phase(id: u32, name: &[u8], file: u32, line: u32, out: &mut Vec<u8>) {
    [("DS", id), ("F", file), ("LN", line)].into_iter().for_each(|(keyword, number)| field(keyword, number, out));
    out.push(b'\n');
    record(Kind::Phase, id, "G0", name, out);
    field("X", id, out);
    out.push(b'\n');
}

fn field(keyword: &str, number: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(keyword.as_bytes());
    encode::hex(number.into(), out);
}

/// Up to the end of the name.
fn record(kind: Kind, id: u32, before: &str, name: &[u8], out: &mut Vec<u8>) {
    let shown = for_libotf(name);
    if shown != name {
        Note::new("name").text("exact", name).write(out);
    }
    field(kind.keywords()[0], id, out);
    [before.as_bytes(), b"NM\"", &shown, b"\""].into_iter().for_each(|part| out.extend_from_slice(part));
}

/// OTF strings have no escapes, and libotf's tools abort on an empty name.
fn for_libotf(name: &[u8]) -> Vec<u8> {
    if name.is_empty() {
        return b" ".to_vec();
    }
    name.iter().map(|&byte| if matches!(byte, b'"' | b'\n' | b'\r' | 0) { b' ' } else { byte }).collect()
}

/// The name as the program gave it. `exact` comes from a `name` note just before the definition.
pub(crate) fn exact_name(shown: &[u8], exact: Option<Vec<u8>>) -> Vec<u8> {
    exact.filter(|exact| for_libotf(exact) == shown).unwrap_or_else(|| shown.to_vec())
}

/// What one line says.
#[derive(Debug)]
pub enum Line<'a> {
    /// `detail` is a phase's source location, or a counter's properties.
    Named {
        kind: Kind,
        id: u32,
        name: Cow<'a, [u8]>,
        detail: u32,
    },
    Location {
        id: u32,
        file: u32,
        line: u32,
    },
    Resolution(u64),
    Note(Note),
    /// A blank line, or a record that we do not use.
    Other,
}

/// Reads the lines of one file in order.
#[derive(Clone, Debug, Default)]
pub struct Parser {
    exact_name: Option<Vec<u8>>,
}

impl Parser {
    /// `None` for a line that makes no sense.
    pub fn parse<'a>(&mut self, line: &'a [u8]) -> Option<Line<'a>> {
        let mut line = Scanner::new(line);
        if line.is_done() || line.skip(b'#') {
            return Some(Line::Other);
        }
        let (exact, keyword) = (self.exact_name.take(), line.keyword());
        let Some(kind) = Kind::of_keyword(keyword) else { return self.parse_unnamed(keyword, line) };
        let id = line.id();
        for (short, long) in [("G", "GROUP"), ("Y", "TYPE")] {
            line.field(short, long).map(Scanner::id);
        }
        let name = match line.field("NM", "NAME") {
            Some(field) if exact.is_none() => field.string()?.into(),
            Some(field) => exact_name(field.string()?, exact).into(),
            None if kind == Kind::Lane => format!("process {id}").into_bytes().into(),
            None => return None,
        };
        let (short, long) = if kind == Kind::Counter { ("P", "PROPERTIES") } else { ("X", "SCL") };
        Some(Line::Named { kind, id, name, detail: line.field(short, long).map_or(0, Scanner::id) })
    }

    fn parse_unnamed(&mut self, keyword: &[u8], mut line: Scanner<'_>) -> Option<Line<'static>> {
        Some(match keyword {
            b"" => return None,
            b"DTR" | b"DEFTIMERRESOLUTION" => Line::Resolution(Some(line.number()).filter(|&hz| hz > 0)?),
            b"DS" | b"DEFSCL" => {
                let (id, file) = (line.id(), line.field("F", "FILE")?.id());
                Line::Location { id, file, line: line.field("LN", "LINE")?.id() }
            }
            b"DCMT" | b"DEFCOMMENT" => {
                let note = Note::parse(line.string()?);
                self.exact_name = note.as_ref().and_then(|note| note.bytes("exact"));
                note.map_or(Line::Other, Line::Note)
            }
            _ => Line::Other,
        })
    }
}

/// Whether a last line lacks only its newline. A number may have lost digits, but a closing quote shows the end.
pub fn is_whole(line: &[u8]) -> bool {
    let has_two = matches!(Kind::of_keyword(Scanner::new(line).keyword()), Some(Kind::Key | Kind::Counter));
    line.ends_with(b"\"") && line.iter().filter(|&&byte| byte == b'"').count() == if has_two { 4 } else { 2 }
}
