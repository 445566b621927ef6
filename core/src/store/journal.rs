//! Who wrote a trace and how they ended, kept as OTF comments among the definitions.
//!
//! A note is `DCMT"ppamltracer KIND field=value …"`, with decimal numbers and percent-encoded
//! text. `docs/files.md` lists them. Readers skip kinds and fields that they do not know.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{Display, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::str::FromStr;

use super::encode::parse_hex;

/// The version of the notes and of the side files.
pub const FORMAT: u32 = 1;

const PREFIX: &str = "ppamltracer ";

/// One note.
#[derive(Clone, Debug)]
pub struct Note(String);

impl Note {
    /// A note with no fields yet.
    pub fn new(kind: &str) -> Self {
        Self(kind.to_owned())
    }

    /// The note in an OTF comment, if it is one.
    pub fn parse(comment: &[u8]) -> Option<Self> {
        Some(Self(str::from_utf8(comment).ok()?.strip_prefix(PREFIX)?.to_owned()))
    }

    /// Adds a field that needs no encoding.
    pub fn number(mut self, field: &str, value: impl Display) -> Self {
        let _ = write!(self.0, " {field}={value}");
        self
    }

    /// Adds a field of any bytes.
    pub fn text(self, field: &str, value: impl AsRef<[u8]>) -> Self {
        let mut note = self.number(field, "");
        for &byte in value.as_ref() {
            if byte.is_ascii_graphic() && !matches!(byte, b'"' | b'%') {
                note.0.push(byte.into());
            } else {
                let _ = write!(note.0, "%{byte:02x}");
            }
        }
        note
    }

    pub(crate) fn optional(self, field: &str, value: Option<impl AsRef<[u8]>>) -> Self {
        match value {
            Some(value) => self.text(field, value),
            None => self,
        }
    }

    fn flag(self, field: &str, set: bool) -> Self {
        if set { self.number(field, 1) } else { self }
    }

    /// Appends the note as a line of a definitions file.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(format!("DCMT\"{self}\"\n").as_bytes());
    }

    /// The note's first word.
    pub fn kind(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    fn raw(&self, field: &str) -> Option<&str> {
        self.0.split(' ').find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='))
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.raw(field).is_some()
    }

    /// A field as a number.
    pub fn get<T: FromStr>(&self, field: &str) -> Option<T> {
        self.raw(field)?.parse().ok()
    }

    /// A field as bytes.
    pub fn bytes(&self, field: &str) -> Option<Vec<u8>> {
        let mut parts = self.raw(field)?.as_bytes().split(|&byte| byte == b'%');
        let mut bytes = parts.next()?.to_vec();
        for part in parts {
            let (digits, plain) = part.split_at_checked(2)?;
            bytes.push(parse_hex(digits)? as u8);
            bytes.extend_from_slice(plain);
        }
        Some(bytes)
    }

    /// A field as text.
    pub fn string(&self, field: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(field)?).into_owned())
    }

    pub(crate) fn path(&self, field: &str) -> Option<PathBuf> {
        Some(OsString::from_vec(self.bytes(field)?).into())
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{PREFIX}{}", self.0)
    }
}

/// The trace as a whole.
#[derive(Clone, Debug, Default)]
pub struct TraceEntry {
    /// The [`FORMAT`] it was written in.
    pub format: u32,
    /// Random.
    pub id: u64,
    /// The timer resolution.
    pub ticks_per_second: u64,
    /// Tick 0 on the wall clock.
    pub zero_epoch_ns: i64,
    /// Tick 0 on the monotonic clock of `boot`.
    pub zero_monotonic_ns: i64,
    /// Names the first writer's monotonic clock.
    pub boot: Option<String>,
}

impl TraceEntry {
    /// The note that records this.
    pub fn note(&self) -> Note {
        Note::new("trace")
            .number("format", self.format)
            .number("id", self.id)
            .number("hz", self.ticks_per_second)
            .number("epoch", self.zero_epoch_ns)
            .number("monotonic", self.zero_monotonic_ns)
            .optional("boot", self.boot.as_ref())
    }
}

/// How a writer's streams were completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It closed its tracer.
    Closed,
    /// It died, and someone else completed them.
    Recovered,
}

impl Ending {
    /// The note that records this for `writer`.
    pub fn note(self, writer: u32) -> Note {
        Note::new("end").number("writer", writer).flag("recovered", self == Self::Recovered)
    }
}

/// One opened tracer in one process.
#[derive(Clone, Debug, Default)]
pub struct WriterEntry {
    /// Its process id.
    pub pid: u32,
    /// Its host's name.
    pub host: String,
    /// What the names of its lanes start with.
    pub label: String,
    /// Processes with this run id may join at any time.
    pub run: Option<String>,
    /// It took over a parent's tracer, so its program is not expected to close it.
    pub inherited: bool,
    /// What one call costs it, estimated at open.
    pub call_ns: u64,
    /// What its launcher calls the launch.
    pub launch: Option<String>,
    /// Its rank there.
    pub rank: Option<u32>,
    /// It replaced a trace that may have been of the same launch, which has this many ranks.
    pub ranks: Option<u32>,
    /// Its rank or its process had written here before, in what may have been another run.
    pub rerun: bool,
    /// It is inherited, and moves on when its parent replaces the trace.
    pub follows: bool,
    /// Where its side files are, if not beside the trace.
    pub side_dir: Option<PathBuf>,
    /// Events that it could not record.
    pub lost: u64,
    /// `None` while it runs, and after its death until it is recovered.
    pub ending: Option<Ending>,
    /// Its streams.
    pub streams: Vec<u32>,
}

impl WriterEntry {
    /// The note that introduces the writer as `id`.
    pub fn note(&self, id: u32) -> Note {
        Note::new("writer")
            .number("id", id)
            .number("pid", self.pid)
            .text("host", &self.host)
            .text("label", &self.label)
            .number("call_ns", self.call_ns)
            .optional("run", self.run.as_ref())
            .optional("launch", self.launch.as_ref())
            .optional("rank", self.rank.map(|rank| rank.to_string()))
            .optional("ranks", self.ranks.map(|ranks| ranks.to_string()))
            .flag("rerun", self.rerun)
            .flag("inherited", self.inherited)
            .flag("follows", self.follows)
            .optional("side", self.side_dir.as_ref().map(|folder| folder.as_os_str().as_bytes()))
    }

    /// The note that gives a writer's total of lost events.
    pub fn lost_note(id: u32, events: u64) -> Note {
        Note::new("lost").number("writer", id).number("events", events)
    }
}

/// One events file.
#[derive(Clone, Debug, Default)]
pub struct StreamEntry {
    /// Whose it is.
    pub writer: u32,
    /// Its buffer has no side file, and dies with its writer.
    pub volatile: bool,
    /// Its lanes.
    pub lanes: Vec<u32>,
    /// The events file's final size, once nothing more will be written to it.
    pub sealed: Option<u64>,
}

impl StreamEntry {
    /// The note that introduces a stream.
    pub fn note(id: u32, writer: u32, volatile: bool) -> Note {
        Note::new("stream").number("id", id).number("writer", writer).flag("volatile", volatile)
    }

    /// The note that puts a lane in a stream.
    pub fn lane_note(id: u32, lane: u32) -> Note {
        Note::new("lane").number("id", lane).number("stream", id)
    }

    /// The note that gives a stream's final size.
    pub fn sealed_note(id: u32, bytes: u64) -> Note {
        Note::new("sealed").number("stream", id).number("bytes", bytes)
    }
}

/// What the notes so far add up to.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// `None` in traces from other programs.
    pub trace: Option<TraceEntry>,
    /// Writers by id, counting from 1.
    pub writers: BTreeMap<u32, WriterEntry>,
    /// Streams by id, counting from 1.
    pub streams: BTreeMap<u32, StreamEntry>,
    /// Losses that a repair has since made invisible, in words.
    pub damage: Vec<String>,
    /// The command that ran the program saw it interrupted, or fail.
    pub interrupted: bool,
    pub(crate) last_ended: Option<u32>,
}

impl Journal {
    /// The note that keeps a loss on record.
    pub fn damage_note(what: &str) -> Note {
        Note::new("damage").text("what", what)
    }

    /// The note that says that the program did not run to its end.
    pub fn interrupted_note() -> Note {
        Note::new("interrupted")
    }

    /// Takes in a note. `None` if it is malformed or refers to something unknown.
    pub fn apply(&mut self, note: &Note) -> Option<()> {
        match note.kind() {
            "trace" => {
                self.trace = Some(TraceEntry {
                    format: note.get("format")?,
                    id: note.get("id").unwrap_or_default(),
                    ticks_per_second: note.get("hz").unwrap_or_default(),
                    zero_epoch_ns: note.get("epoch").unwrap_or_default(),
                    zero_monotonic_ns: note.get("monotonic").unwrap_or_default(),
                    boot: note.string("boot"),
                });
            }
            "writer" => {
                let writer = WriterEntry {
                    pid: note.get("pid")?,
                    host: note.string("host")?,
                    label: note.string("label")?,
                    run: note.string("run"),
                    launch: note.string("launch"),
                    rank: note.get("rank"),
                    ranks: note.get("ranks"),
                    rerun: note.has("rerun"),
                    inherited: note.has("inherited"),
                    follows: note.has("follows"),
                    call_ns: note.get("call_ns")?,
                    side_dir: note.path("side"),
                    ..WriterEntry::default()
                };
                self.writers.insert(note.get("id")?, writer);
            }
            "stream" => {
                let (id, writer) = (note.get("id")?, note.get("writer")?);
                self.writers.get_mut(&writer)?.streams.push(id);
                let volatile = note.has("volatile");
                self.streams.insert(id, StreamEntry { writer, volatile, ..StreamEntry::default() });
            }
            "lane" => self.streams.get_mut(&note.get("stream")?)?.lanes.push(note.get("id")?),
            "sealed" => self.streams.get_mut(&note.get("stream")?)?.sealed = Some(note.get("bytes")?),
            "lost" => self.writers.get_mut(&note.get("writer")?)?.lost = note.get("events")?,
            "end" => {
                let ending = if note.has("recovered") { Ending::Recovered } else { Ending::Closed };
                let writer = note.get("writer")?;
                self.writers.get_mut(&writer)?.ending = Some(ending);
                self.last_ended = Some(writer);
            }
            "damage" => self.damage.push(note.string("what")?),
            "interrupted" => self.interrupted = true,
            _ => {}
        }
        Some(())
    }

    /// Writers that are running, or dead and not yet recovered.
    pub fn unended(&self) -> Vec<u32> {
        self.writers.iter().filter(|(_, writer)| writer.ending.is_none()).map(|(&id, _)| id).collect()
    }

    /// Whether a writer with this run id has been here.
    pub fn has_run(&self, run: &str) -> bool {
        self.writers.values().any(|writer| writer.run.as_deref() == Some(run))
    }

    /// The streams that have a lane, with their lanes: what the master file should say.
    pub fn master(&self) -> impl Iterator<Item = (u32, &[u32])> {
        self.streams.iter().map(|(&id, stream)| (id, &stream.lanes[..])).filter(|(_, lanes)| !lanes.is_empty())
    }

    pub(crate) fn next_writer(&self) -> u32 {
        self.writers.keys().next_back().map_or(1, |last| last.saturating_add(1))
    }
}
