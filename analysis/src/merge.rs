//! One trace from several, aligned by the wall clock.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ppamltracer_core::store::{DefinitionsFile, OnFile, Paths, check_replaceable, job_from_environment, random_id};
use ppamltracer_engine::folds::{Folded, WholePart};
use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{Comment, Delay};
use ppamltracer_format::encode::{self, MarkerKey, OWN_TIME_KEY_ID, Position};
use ppamltracer_format::ids::{Exhausted, Ids};
use ppamltracer_format::journal;
use ppamltracer_format::journal::{CallCost, Ending, FORMAT, StreamEntry, TimeSource, TraceEntry, WriterEntry};
use ppamltracer_format::master;

use crate::calls::{Entry, Exit, Observer, Piece, Values, walk};
use crate::claim::Claim;
use crate::error::{Error, Result};
use crate::indexes::Tables;
use crate::locate::{identity, locate};
use crate::name::Name;
use crate::scratch::Scratch;
use crate::trace::{Fate, Stream, Trace};

const NS_PER_SECOND: u64 = 1_000_000_000;
const WRITE_LEN: usize = 128 << 10;

/// What [`merge`] wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Merged {
    /// How many traces went in.
    pub traces: usize,
    /// How many streams came out.
    pub streams: usize,
    /// What could not be carried over exactly.
    pub warnings: Vec<String>,
}

/// Writes the traces as one at `base`, in place of any trace there. The inputs are only read.
pub fn merge(inputs: &[PathBuf], base: &Path) -> Result<Merged> {
    let paths = Paths::new(&Paths::base_for(base));
    let traces = open_inputs(inputs, &paths)?;
    paths.check_replaceable()?;
    let scratch = Scratch::beside(&paths.master()).on("create", &paths.master())?;
    let (draft, access) = (Paths::new(&scratch.path().join("merged")), paths.access());
    let mut output = Output::new(&draft, &traces);
    let prefixes = lane_prefixes(&traces);
    traces.iter().zip(&prefixes).try_for_each(|(trace, prefixes)| output.add_trace(trace, prefixes))?;
    output.finish()?;
    output.folded.iter().try_for_each(|&stream| check_replaceable(&paths.figures(stream)))?;
    remove_old(&paths, output.lanes.len() as u32)?;
    // The master file comes last, as it is what makes them a trace.
    let files = |paths: &Paths| {
        let events = (1..=output.lanes.len() as u32).map(|stream| paths.events(stream));
        let figures = output.folded.iter().map(|&stream| paths.figures(stream));
        events.chain(figures).chain([paths.definitions(), paths.master()]).collect::<Vec<_>>()
    };
    for (from, to) in files(&draft).into_iter().zip(files(&paths)).filter(|(from, _)| from.exists()) {
        access.grant(&File::open(&from).on("open", &from)?);
        fs::rename(from, &to).on("create", &to)?;
    }
    Ok(Merged { traces: traces.len(), streams: output.lanes.len(), warnings: output.warnings })
}

/// Makes way for a trace with so many streams, or fails and removes nothing.
fn remove_old(paths: &Paths, streams: u32) -> Result<()> {
    // A run may be between two of its programs.
    let _claim = Claim::exactly(paths.base(), &job_from_environment())?;
    let mut definitions = DefinitionsFile::new(paths.clone());
    let old = definitions.lock_or_create()?;
    if old.is_in_use() {
        return Err(Error::about(paths.base(), "a program is writing to this trace; choose another base"));
    }
    let listed = old.streams();
    let mut unlisted = (1..=streams).filter(|stream| !listed.contains(stream));
    let is_free = unlisted.try_for_each(|stream| check_replaceable(&paths.events(stream)));
    // With no old trace, this only removes the file that we have locked.
    if is_free.is_ok() || listed.is_empty() {
        old.remove_trace()?;
    }
    Ok(is_free?)
}

/// A shell pattern may name several files of one trace, which goes in once.
fn open_inputs(inputs: &[PathBuf], output: &Paths) -> Result<Vec<Trace>> {
    let mut seen = std::collections::HashSet::new();
    let mut traces = Vec::new();
    for input in inputs {
        let paths = locate(input)?;
        if identity(paths.base()) == identity(output.base()) {
            return Err(Error::about(input, "this is both an input and the output; choose another base"));
        }
        if seen.insert(identity(paths.base())) {
            traces.push(Trace::at(&paths)?);
        }
    }
    Ok(traces)
}

/// For each trace, the lane names that another trace has too, and what to put before them: the
/// host if that tells the traces apart, or else the base.
fn lane_prefixes(traces: &[Trace]) -> Vec<HashMap<Name, String>> {
    fn lane_names(trace: &Trace) -> std::collections::HashSet<Name> {
        let lanes = trace.streams.iter().flat_map(|stream| stream.lanes.iter().map(move |&lane| (stream, lane)));
        lanes.filter_map(|(stream, lane)| Some(trace.definition(stream, Kind::Lane, lane)?.name.clone())).collect()
    }
    let host = |trace: &Trace| Some(trace.writers.values().next()?.entry.host.clone());
    let stem = |trace: &Trace| Some(trace.base().file_name()?.display().to_string());
    let distinct = |label: &dyn Fn(&Trace) -> Option<String>| {
        let labels: Vec<String> = traces.iter().map(label).collect::<Option<_>>()?;
        (labels.iter().collect::<std::collections::HashSet<_>>().len() == labels.len()).then_some(labels)
    };
    let full = || traces.iter().map(|trace| trace.base().display().to_string()).collect();
    let labels = distinct(&host).or_else(|| distinct(&stem)).unwrap_or_else(full);
    let mut users = HashMap::<Name, usize>::new();
    traces.iter().flat_map(lane_names).for_each(|name| *users.entry(name).or_default() += 1);
    let shared = |(trace, label): (&Trace, String)| {
        lane_names(trace).into_iter().filter(|name| users[name] > 1).map(|name| (name, format!("{label} "))).collect()
    };
    traces.iter().zip(labels).map(shared).collect()
}

struct Output<'a> {
    paths: &'a Paths,
    header: TraceEntry,
    definitions: Vec<u8>,
    ids: Ids,
    exhausted: Option<Exhausted>,
    writers: u32,
    /// The lanes of each stream so far.
    lanes: Vec<Vec<u32>>,
    /// The streams that have figures.
    folded: Vec<u32>,
    warnings: Vec<String>,
}

impl<'a> Output<'a> {
    fn new(paths: &'a Paths, traces: &[Trace]) -> Self {
        let all_coarse = traces.iter().all(|trace| trace.ticks_per_second == 1_000_000);
        let is_folded = traces.iter().flat_map(|trace| &trace.streams).any(|stream| stream.folded.is_some());
        let header = TraceEntry {
            format: FORMAT,
            id: random_id(),
            ticks_per_second: if all_coarse { 1_000_000 } else { NS_PER_SECOND },
            zero_epoch_ns: traces.iter().filter_map(Trace::zero_epoch_ns).min().unwrap_or(0),
            ..TraceEntry::default()
        };
        let mut ids = Ids::default();
        ids.skip_past(Kind::Key, if is_folded { OWN_TIME_KEY_ID } else { MarkerKey::ALL.len() as u32 });
        let definitions = header.header(is_folded);
        let (lanes, folded, warnings) = Default::default();
        Self { paths, header, definitions, ids, exhausted: None, writers: 0, lanes, folded, warnings }
    }

    fn id_of(&mut self, kind: Kind, name: &[u8], location: Option<(Name, u32)>) -> u32 {
        let location = location.as_ref().map(|(file, line)| (file.as_bytes(), *line));
        let id = self.ids.define(kind, name, location, &mut self.definitions);
        id.inspect_err(|&why| self.exhausted = Some(why)).unwrap_or(0)
    }

    /// For our own traces, whose ticks are a whole number of the output's.
    fn factor(&self, trace: &Trace) -> u64 {
        (self.header.ticks_per_second / trace.ticks_per_second).max(1)
    }

    fn add_lane(&mut self, name: &[u8]) -> u32 {
        let (id, stream) = (self.id_of(Kind::Lane, name, None), self.lanes.len());
        StreamEntry::lane_note(stream as u32, id).write(&mut self.definitions);
        self.lanes[stream - 1].push(id);
        id
    }

    /// Returns the writer's new id. Each of its ticks becomes `factor` of them.
    fn add_writer(&mut self, entry: &WriterEntry, ending: Ending, factor: u64) -> u32 {
        self.writers += 1;
        let cost = entry.cost.map(|cost| {
            let merged_ticks = Some(cost.merged_ticks.unwrap_or(1).saturating_mul(factor)).filter(|&it| it > 1);
            CallCost { merged_ticks, ..cost }
        });
        for note in (WriterEntry { cost, ..entry.clone() }).notes_for_copy(self.writers, ending) {
            note.write(&mut self.definitions);
        }
        self.writers
    }

    fn add_trace(&mut self, trace: &Trace, prefixes: &HashMap<Name, String>) -> Result<()> {
        let base = trace.base().display();
        let mut writers = HashMap::new();
        for (&id, writer) in &trace.writers {
            let ending = if writer.fate == Fate::Closed { Ending::Closed } else { Ending::Recovered };
            writers.insert(Some(id), self.add_writer(&writer.entry, ending, self.factor(trace)));
        }
        if trace.writers.values().any(|writer| writer.fate == Fate::Running) {
            self.warnings.push(format!("{base} is still being written; its events so far were merged"));
        }
        if trace.zero_epoch_ns().is_none() {
            self.warnings.push(format!("{base} has no wall-clock anchor, so it is not aligned with the others"));
        }
        if trace.definitions.journal.interrupted {
            journal::interrupted_note().write(&mut self.definitions);
        }
        trace.definitions.journal.facts.iter().for_each(|fact| fact.note().write(&mut self.definitions));
        let (mut damage, mut skipped) = (trace.damage.clone(), 0);
        for stream in &trace.streams {
            let writer = *writers
                .entry(stream.writer)
                .or_insert_with(|| self.add_writer(&WriterEntry::default(), Ending::Closed, 1));
            let (more_damage, more_skipped) = self.add_stream(trace, stream, writer, prefixes)?;
            damage.extend(more_damage);
            skipped += more_skipped;
        }
        if skipped > 0 {
            self.warnings
                .push(format!("{base} has {skipped} records that are not calls or samples, which were left out"));
        }
        damage.iter().for_each(|what| journal::damage_note(what).write(&mut self.definitions));
        self.warnings.extend(damage);
        Ok(())
    }

    fn add_stream(
        &mut self,
        trace: &Trace,
        stream: &Stream,
        writer: u32,
        prefixes: &HashMap<Name, String>,
    ) -> Result<(Vec<String>, u64)> {
        self.lanes.push(Vec::new());
        let id = self.lanes.len() as u32;
        let path = self.paths.events(id);
        let volatile = stream.writer.is_some_and(|writer| trace.writers[&writer].volatile);
        let timing = if stream.lost_figures(&trace.paths).is_some() { TimeSource::Wall } else { stream.timing };
        StreamEntry { writer, volatile, timing, ..StreamEntry::default() }
            .introduction(id)
            .write(&mut self.definitions);
        let lead_ns = trace.zero_epoch_ns().map_or(0, |zero| zero.abs_diff(self.header.zero_epoch_ns));
        let mut copier = Copier {
            trace,
            prefixes,
            offset: lead_ns / (NS_PER_SECOND / self.header.ticks_per_second),
            output: self,
            file: File::create(&path).on("create", &path)?,
            text: Vec::new(),
            written: Ok(0),
            new_ids: Default::default(),
            position: Position::default(),
        };
        let mut walked = walk(trace, stream, &mut copier)?;
        let folded = stream.folded.as_ref().map(|folded| copier.translate(folded.clone(), &mut walked.tables));
        let len = copier.finish(walked.span.map(|span| span.1)).on("write", &path)?;
        if let Some(mut folded) = folded {
            folded.whole = WholePart { len, records: 0, ..folded.whole };
            fs::write(self.paths.figures(id), folded.encode(self.header.id)).on("write", &self.paths.figures(id))?;
            StreamEntry::folded_note(id).write(&mut self.definitions);
            self.folded.push(id);
        }
        if len > 0 {
            StreamEntry::sealed_note(id, len).write(&mut self.definitions);
        } else {
            fs::remove_file(&path).on("remove", &path)?;
        }
        Ok((walked.damage().collect(), walked.skipped))
    }

    fn finish(&self) -> Result<()> {
        self.exhausted.map_or(Ok(()), |why| Err(Error::about(self.paths.base(), why)))?;
        let streams = (1..).zip(self.lanes.iter().map(Vec::as_slice)).filter(|(_, lanes)| !lanes.is_empty());
        let (definitions, master) = (self.paths.definitions(), self.paths.master());
        fs::write(&definitions, &self.definitions).on("write", &definitions)?;
        Ok(fs::write(&master, master::text(streams)).on("write", &master)?)
    }
}

/// Writes one stream again, with the output's ids and ticks.
struct Copier<'a, 'o> {
    trace: &'a Trace,
    prefixes: &'a HashMap<Name, String>,
    output: &'a mut Output<'o>,
    /// Where the input's tick 0 falls. A whole number of ticks, so durations do not change.
    offset: u64,
    file: File,
    text: Vec<u8>,
    written: io::Result<u64>,
    new_ids: [Vec<Option<u32>>; Kind::ALL.len()],
    position: Position,
}

impl Copier<'_, '_> {
    fn new_id(&mut self, kind: Kind, index: usize, tables: &Tables<'_>) -> u32 {
        *slot(&mut self.new_ids[kind as usize], index).get_or_insert_with(|| {
            let name = tables.name(kind, index);
            match kind {
                Kind::Lane => {
                    let prefix = self.prefixes.get(name).map_or("", String::as_str);
                    self.output.add_lane(&[prefix.as_bytes(), name.as_bytes()].concat())
                }
                Kind::Phase => self.output.id_of(kind, name.as_bytes(), tables.location(index)),
                _ => self.output.id_of(kind, name.as_bytes(), None),
            }
        })
    }

    fn factor(&self) -> u64 {
        self.output.factor(self.trace)
    }

    fn translate(&mut self, mut folded: Folded, tables: &mut Tables<'_>) -> Folded {
        folded.convert_ticks(self.factor(), self.offset);
        for kind in Kind::ALL {
            for id in &mut folded.ids[kind as usize] {
                let index = tables.index(kind, *id);
                *id = self.new_id(kind, index, tables);
            }
        }
        folded
    }

    fn output_tick(&self, tick: u64) -> u64 {
        let is_same_unit = self.trace.ticks_per_second == self.output.header.ticks_per_second;
        if is_same_unit { tick } else { self.trace.to_ns(tick) }.saturating_add(self.offset).min(u64::MAX - 1)
    }

    fn begin_record(&mut self, tick: u64, lane: usize, values: &Values, tables: &Tables<'_>) {
        if self.text.len() >= WRITE_LEN {
            self.write_out();
        }
        let lane = self.new_id(Kind::Lane, lane, tables);
        self.position.move_to(self.output_tick(tick), lane, &mut self.text);
        for (key, datum) in values {
            let data = datum.map_text(Name::as_bytes);
            encode::key_value(self.new_id(Kind::Key, *key, tables), data, &mut self.text);
        }
    }

    fn write_out(&mut self) {
        if let Ok(len) = self.written {
            self.written = self.file.write_all(&self.text).map(|()| len + self.text.len() as u64);
        }
        self.text.clear();
    }

    /// Returns the file's length: 0 for a stream with no time in it.
    fn finish(mut self, last_tick: Option<u64>) -> io::Result<u64> {
        if let (Some(tick), Some((_, lane))) = (last_tick, self.position.reached.take()) {
            self.position.move_to(self.output_tick(tick), lane, &mut self.text);
        }
        self.write_out();
        self.written
    }
}

impl Observer<Tables<'_>> for Copier<'_, '_> {
    type State = ();

    fn begin(&mut self, lane: usize, tick: u64, tables: &Tables<'_>) {
        self.begin_record(tick, lane, &[], tables);
    }

    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, (): &mut (), tables: &Tables<'_>) {
        self.begin_record(entry.tick, entry.lane, entry.values, tables);
        if is_resumed {
            MarkerKey::Continued.put(1, &mut self.text);
        }
        encode::enter(self.new_id(Kind::Phase, entry.phase, tables), &mut self.text);
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        self.begin_record(piece.end, piece.lane, piece.values, tables);
        if tables.stream.folded.is_some() && piece.folded.is_some() {
            let own = piece.call_own.saturating_mul(self.factor());
            encode::key_value(OWN_TIME_KEY_ID, Datum::Int(own as i64), &mut self.text);
        }
        match piece.exit {
            Exit::Stopped => {}
            Exit::Continued => MarkerKey::Continued.put(1, &mut self.text),
            Exit::Unfinished | Exit::Abandoned => MarkerKey::Unfinished.put(1, &mut self.text),
        }
        encode::leave(self.new_id(Kind::Phase, piece.phase, tables), &mut self.text);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        self.begin_record(tick, lane, &[], tables);
        encode::sample(self.new_id(Kind::Counter, counter, tables), value, &mut self.text);
    }

    fn comment(&mut self, lane: usize, tick: u64, comment: Comment, tables: &Tables<'_>) {
        self.begin_record(tick, lane, &[], tables);
        match comment {
            Comment::Usage(_) | Comment::Rise(_) => comment.put(&mut self.text),
            Comment::Delay(Delay { cause, span, ticks, queued }) => {
                let scaled = |ticks: u64| ticks.saturating_mul(self.factor());
                Comment::Delay(Delay { cause, span: scaled(span), ticks: scaled(ticks), queued: queued.map(scaled) })
                    .put(&mut self.text);
            }
        }
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'_>) {
        self.begin_record(tick, lane, &[], tables);
        encode::unmatched(phase.map_or(0, |phase| self.new_id(Kind::Phase, phase, tables)), &mut self.text);
    }
}
