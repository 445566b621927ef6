//! Who wrote a trace and how they ended, kept as notes among the definitions.
//!
//! This crate's README lists them. Readers skip kinds and fields that they do not know.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::definitions::{self, Kind};
use crate::delay::Usage;
use crate::encode::{OWN_TIME_KEY, OWN_TIME_KEY_ID};
use crate::fact::Fact;
use crate::fit::{FitEntry, FitId, FitNews};
use crate::loss::{Loss, LossCauses};
use crate::note::Note;
use crate::sys::path_of;

/// The version that this release writes. Formats 1 and 2 had text in their side files, and format 2 other figures.
pub const FORMAT: u32 = 3;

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
    /// Its budget, in bytes.
    pub max_size: Option<u64>,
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
            .optional_number("max_size", self.max_size)
    }

    /// The first lines of the definitions.
    pub fn header(&self, may_have_figures: bool) -> Vec<u8> {
        let mut text = Vec::new();
        definitions::header(self.id, self.ticks_per_second, &mut text);
        if may_have_figures {
            definitions::named(Kind::Key, OWN_TIME_KEY_ID, OWN_TIME_KEY.as_bytes(), &mut text);
        }
        self.note().write(&mut text);
        text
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

/// A program's own way out that does not close its tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    /// When it left, if that was seen.
    pub tick: Option<u64>,
}

impl Departure {
    pub fn note(self, writer: u32) -> Note {
        Note::new("left").number("writer", writer).optional_number("tick", self.tick)
    }

    /// The note that takes a departure back, after an `exec` that failed.
    pub fn stayed_note(writer: u32) -> Note {
        Note::new("stayed").number("writer", writer)
    }
}

/// The child processes that a writer's process has waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChildUsage {
    pub cpu_ns: u64,
    /// How many writers joined while it was open. Those may be among the children.
    pub later_writers: u32,
}

impl ChildUsage {
    pub fn note(self, writer: u32) -> Note {
        Note::new("children").number("writer", writer).number("cpu_ns", self.cpu_ns).number("later", self.later_writers)
    }
}

/// What recording adds to a call, as measured in its process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CallCost {
    /// If each event is in the tick of the one before, and if none is.
    pub same_tick_ns: f64,
    pub new_tick_ns: f64,
    /// The fraction that falls between the call's own start and stop. The rest is its caller's.
    pub inside: f64,
    /// After a merge with a finer trace, how many ticks each of its own has become.
    pub merged_ticks: Option<u64>,
}

impl CallCost {
    pub fn even(ns: f64) -> Self {
        Self { same_tick_ns: ns, new_tick_ns: ns, inside: 0.5, merged_ticks: None }
    }

    /// The sum of some costs, each times its weight.
    pub fn mixed(parts: &[(Self, f64)]) -> Self {
        let sum = |of: fn(&Self) -> f64| parts.iter().map(|(cost, weight)| of(cost) * weight).sum::<f64>();
        let new_tick_ns = sum(|it| it.new_tick_ns);
        let inside = sum(|it| it.new_tick_ns * it.inside) / new_tick_ns.max(f64::MIN_POSITIVE);
        Self { same_tick_ns: sum(|it| it.same_tick_ns), new_tick_ns, inside, merged_ticks: None }
    }

    /// A writer's last such note counts.
    pub fn note(self, writer: u32) -> Note {
        let note = Note::new("cost")
            .number("writer", writer)
            .number("same_tick_ps", (self.same_tick_ns * 1e3) as u32)
            .number("new_tick_ps", (self.new_tick_ns * 1e3) as u32)
            .number("inside_percent", (self.inside * 100.0).round() as u8);
        self.merged_ticks.into_iter().fold(note, |note, ticks| note.number("merged_ticks", ticks))
    }
}

/// One opened tracer in one process.
#[derive(Clone, Debug, Default)]
pub struct WriterEntry {
    /// Its process id.
    pub pid: u32,
    /// That of the process that started it, where the system says.
    pub parent_pid: Option<u32>,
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
    /// The same, measured.
    pub cost: Option<CallCost>,
    /// Its process's peak memory when it opened, if the rises of that are noted.
    pub first_peak_bytes: Option<u64>,
    /// What its process had used when it closed.
    pub usage: Option<Usage>,
    /// The same for its children, if they had used anything.
    pub children: Option<ChildUsage>,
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
    pub lost: Loss,
    /// Its program has left through `exec` or `_exit`, and so was not cut short.
    pub departure: Option<Departure>,
    /// `None` while it runs, and after its death until it is recovered.
    pub ending: Option<Ending>,
    /// Its streams.
    pub streams: Vec<u32>,
    /// Its fits, by number.
    pub fits: BTreeMap<u32, FitEntry>,
}

impl WriterEntry {
    /// The note that introduces the writer as `id`.
    pub fn note(&self, id: u32) -> Note {
        Note::new("writer")
            .number("id", id)
            .number("pid", self.pid)
            .optional_number("parent", self.parent_pid)
            .text("host", &self.host)
            .text("label", &self.label)
            .number("call_ns", self.call_ns)
            .optional_number("peak_bytes", self.first_peak_bytes)
            .optional("run", self.run.as_ref())
            .optional("launch", self.launch.as_ref())
            .optional_number("rank", self.rank)
            .optional_number("ranks", self.ranks)
            .flag("rerun", self.rerun)
            .flag("inherited", self.inherited)
            .flag("follows", self.follows)
            .optional("side", self.side_dir.as_ref().map(|folder| folder.as_os_str().as_encoded_bytes()))
    }

    pub fn usage_note(id: u32, usage: Usage) -> Note {
        let note = Note::new("usage").number("writer", id).number("cpu_ns", usage.cpu_ns);
        note.optional_number("peak_bytes", usage.peak_bytes)
    }

    /// The note that gives a writer's total of lost events, if there are any.
    pub fn lost_note(id: u32, lost: Loss) -> Option<Note> {
        let note = Note::new("lost").number("writer", id).number("events", lost.events);
        (lost.events > 0).then(|| note.number("causes", lost.causes.0))
    }

    /// All the notes of a writer that has ended, for a copy of it as `id` in another trace.
    pub fn notes_for_copy(&self, id: u32, ending: Ending) -> impl Iterator<Item = Note> {
        // Without its run id, no late process of that run mistakes the other trace for its own.
        let copy = Self { run: None, launch: None, side_dir: None, ..self.clone() };
        let notes = [
            Some(copy.note(id)),
            Some(ending.note(id)),
            Self::lost_note(id, self.lost),
            self.cost.map(|cost| cost.note(id)),
            self.usage.map(|usage| Self::usage_note(id, usage)),
            self.children.map(|children| children.note(id)),
            self.departure.map(|departure| departure.note(id)),
        ];
        let fits = copy.fits.into_iter().flat_map(move |(number, fit)| {
            fit.as_news().into_iter().map(move |news| news.note(FitId { writer: id, number }))
        });
        notes.into_iter().flatten().chain(fits)
    }

    /// News of a fit that has not begun is ignored.
    pub fn take_in(&mut self, fit: u32, news: FitNews) {
        if matches!(news, FitNews::Begun { .. }) {
            self.fits.entry(fit).or_default();
        }
        if let Some(fit) = self.fits.get_mut(&fit) {
            fit.take_in(news);
        }
    }
}

/// How a stream's calls were timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeSource {
    /// By the wall clock alone.
    #[default]
    Wall,
    /// By their thread's CPU clock too, so its text says when they waited.
    Cpu,
    /// By the program, which recorded them afterwards.
    Given,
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
    /// It has a figures file, and its events file has only some of its calls.
    pub folded: bool,
    pub timing: TimeSource,
}

impl StreamEntry {
    /// The note that introduces a stream.
    pub fn introduction(&self, id: u32) -> Note {
        let note = Note::new("stream").number("id", id).number("writer", self.writer).flag("volatile", self.volatile);
        note.flag("cpu", self.timing == TimeSource::Cpu).flag("given", self.timing == TimeSource::Given)
    }

    /// The note that puts a lane in a stream.
    pub fn lane_note(id: u32, lane: u32) -> Note {
        Note::new("lane").number("id", lane).number("stream", id)
    }

    /// The note that says that a stream has a figures file.
    pub fn folded_note(id: u32) -> Note {
        Note::new("folded").number("stream", id)
    }

    /// The note that gives a stream's final size.
    pub fn sealed_note(id: u32, bytes: u64) -> Note {
        Note::new("sealed").number("stream", id).number("bytes", bytes)
    }
}

/// The note that keeps a loss on record.
pub fn damage_note(what: &str) -> Note {
    Note::new("damage").text("what", what)
}

/// The note that says that the program did not run to its end.
pub fn interrupted_note() -> Note {
    Note::new("interrupted")
}

/// The note that gives the bytes of whole events that all writers together have taken from the budget.
pub fn spent_note(bytes: u64) -> Note {
    Note::new("spent").number("bytes", bytes)
}

/// What one note says.
#[derive(Debug)]
pub enum Entry {
    Trace(TraceEntry),
    Writer(u32, Box<WriterEntry>),
    Stream(u32, StreamEntry),
    Lane { id: u32, stream: u32 },
    Sealed { stream: u32, bytes: u64 },
    Lost { writer: u32, lost: Loss },
    Departure { writer: u32, departure: Option<Departure> },
    Cost { writer: u32, cost: CallCost },
    Usage { writer: u32, usage: Usage },
    Children { writer: u32, children: ChildUsage },
    End { writer: u32, ending: Ending },
    Folded { stream: u32 },
    Spent(u64),
    Damage(String),
    Interrupted,
    Fact(Fact),
    Fit(FitId, FitNews),
    Index,
    Other,
}

impl Entry {
    /// `None` if the note is malformed.
    pub fn of(note: &Note) -> Option<Self> {
        Some(match note.kind() {
            "trace" => Self::Trace(TraceEntry {
                format: note.get("format")?,
                id: note.get("id").unwrap_or_default(),
                ticks_per_second: note.get("hz").unwrap_or_default(),
                zero_epoch_ns: note.get("epoch").unwrap_or_default(),
                zero_monotonic_ns: note.get("monotonic").unwrap_or_default(),
                boot: note.string("boot"),
                max_size: note.get("max_size"),
            }),
            "writer" => {
                let writer = WriterEntry {
                    pid: note.get("pid")?,
                    parent_pid: note.get("parent"),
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
                    first_peak_bytes: note.get("peak_bytes"),
                    side_dir: note.bytes("side").map(|folder| path_of(&folder).to_owned()),
                    ..WriterEntry::default()
                };
                Self::Writer(note.get("id")?, Box::new(writer))
            }
            "stream" => {
                let (writer, volatile) = (note.get("writer")?, note.has("volatile"));
                let timings = [("cpu", TimeSource::Cpu), ("given", TimeSource::Given)];
                let timing = timings.into_iter().find(|it| note.has(it.0)).map_or(TimeSource::Wall, |it| it.1);
                Self::Stream(note.get("id")?, StreamEntry { writer, volatile, timing, ..StreamEntry::default() })
            }
            "lane" => Self::Lane { id: note.get("id")?, stream: note.get("stream")? },
            "sealed" => Self::Sealed { stream: note.get("stream")?, bytes: note.get("bytes")? },
            "lost" => {
                let lost = Loss { events: note.get("events")?, causes: LossCauses(note.get("causes").unwrap_or(0)) };
                Self::Lost { writer: note.get("writer")?, lost }
            }
            "left" => {
                Self::Departure { writer: note.get("writer")?, departure: Some(Departure { tick: note.get("tick") }) }
            }
            "stayed" => Self::Departure { writer: note.get("writer")?, departure: None },
            "cost" => {
                let number = |field| note.get::<u32>(field).map(f64::from);
                let cost = CallCost {
                    same_tick_ns: number("same_tick_ps")? / 1e3,
                    new_tick_ns: number("new_tick_ps")? / 1e3,
                    inside: number("inside_percent")?.min(100.0) / 100.0,
                    merged_ticks: note.get("merged_ticks"),
                };
                Self::Cost { writer: note.get("writer")?, cost }
            }
            "usage" => {
                let usage = Usage { cpu_ns: note.get("cpu_ns")?, peak_bytes: note.get("peak_bytes") };
                Self::Usage { writer: note.get("writer")?, usage }
            }
            "children" => {
                let children = ChildUsage { cpu_ns: note.get("cpu_ns")?, later_writers: note.get("later")? };
                Self::Children { writer: note.get("writer")?, children }
            }
            "end" => {
                let ending = if note.has("recovered") { Ending::Recovered } else { Ending::Closed };
                Self::End { writer: note.get("writer")?, ending }
            }
            "folded" => Self::Folded { stream: note.get("stream")? },
            "spent" => Self::Spent(note.get("bytes")?),
            "damage" => Self::Damage(note.string("what")?),
            "interrupted" => Self::Interrupted,
            "index" => Self::Index,
            _ => match FitNews::of(note) {
                Some((id, news)) => Self::Fit(id, news),
                None => Fact::of(note).map_or(Self::Other, Self::Fact),
            },
        })
    }
}
