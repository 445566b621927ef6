//! Takes one stream from its file to an observer, and notes what is wrong with it.

use std::io::{self, Read};
use std::mem;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::OnFile;
use ppamltracer_engine::{Observer, StreamLoad, StreamMemory, TextParser, Walker};
use ppamltracer_format::journal::TimeSource;

use super::batches::{self, Batch};
use super::narrow::Narrowed;
use crate::error::Result;
use crate::indexes::Tables;
use crate::otf::chunk::Chunk;
use crate::otf::lines::{self, Lines};
use crate::otf::relay;
use crate::otf2::{Pauses, read_location};
use crate::trace::{Stream, Trace, cores};

/// More threads than this on one stream only wait for their turns.
const MAX_THREADS: u64 = 4;
const MIN_BYTES_FOR_A_THREAD: u64 = 1 << 20;

/// What reading a stream found, besides its calls.
pub struct Walked<'a> {
    pub tables: Tables<'a>,
    /// Its first and last time.
    pub span: Option<(u64, u64)>,
    /// Records of kinds that say nothing about time spent.
    pub skipped: u64,
    /// The self time of phases that the selection leaves out.
    pub left_out: u64,
    pub load: StreamLoad,
    pub memory: StreamMemory,
    pub pauses: Pauses,
    /// The length of its whole lines.
    pub len: u64,
    pub end_fault: Option<EndFault>,
    pub lacks_last_newline: bool,
    /// What is wrong before its end, in words.
    pub inner_faults: Vec<String>,
}

/// What is wrong with the end of a file, in words.
pub enum EndFault {
    /// The file is missing, or ends too soon.
    Cut(String),
    /// It has all its records, and then NULs.
    Padded(String),
    /// It ends in NULs, and is still to be completed from its side file.
    Unsealed(String),
}

impl Walked<'_> {
    /// All its faults.
    pub fn damage(&self) -> impl Iterator<Item = String> {
        let end = self.end_fault.iter().map(|(EndFault::Cut(it) | EndFault::Padded(it) | EndFault::Unsealed(it))| it);
        end.chain(&self.inner_faults).cloned()
    }
}

/// Reads one stream. Calls still open at its end are reported as unfinished.
pub fn walk<'a>(trace: &'a Trace, stream: &'a Stream, observer: &mut impl Observer<Tables<'a>>) -> Result<Walked<'a>> {
    match &trace.narrowing {
        Some(narrowing) => {
            let mut narrowed = Narrowed::new(narrowing, observer);
            let walked = walk_whole(trace, stream, &mut narrowed)?;
            Ok(Walked { left_out: narrowed.left_out, ..walked })
        }
        None => walk_whole(trace, stream, observer),
    }
}

/// The same, whatever the selection.
fn walk_whole<'a>(
    trace: &'a Trace,
    stream: &'a Stream,
    observer: &mut impl Observer<Tables<'a>>,
) -> Result<Walked<'a>> {
    let Some(places) = &stream.batches else { return walk_alone(trace, stream, observer) };
    let members = Vec::from_iter(places.iter().map(|&place| &trace.streams[place]));
    let first_tick = |member: &&Stream| trace.first_tick_of(member).map(Option::unwrap_or_default);
    let first_ticks = members.iter().map(first_tick).collect::<Result<Vec<_>>>()?;
    let (mut reading, mut faults) = (Reading::new(trace, stream, observer), Vec::new());
    reading.walker.tables.twins.clear();
    let read = |number: usize| {
        let mut batch = Batch::default();
        faults.extend(walk_alone(trace, members[number], &mut batch)?.damage());
        Ok(batch)
    };
    batches::arrange(&first_ticks, read, |text, twins| {
        let known = &mut reading.walker.tables.twins;
        known.extend(&twins[known.len()..]);
        reading.take(&Chunk::of_lines(text))
    })?;
    walked(reading.walker, &reading.path, faults)
}

/// The same for just what its own files have, even if they are one batch of several.
pub fn walk_alone<'a>(
    trace: &'a Trace,
    stream: &'a Stream,
    observer: &mut impl Observer<Tables<'a>>,
) -> Result<Walked<'a>> {
    if let Some(archive) = &trace.archive {
        let mut walker = walker(trace, stream, observer);
        let (pauses, faults) =
            read_location(archive, stream.id, &trace.progress, &mut walker, |it| it.observer.pause().map(|()| true))?;
        return Ok(Walked { pauses, ..walked(walker, &trace.events_file(stream), faults)? });
    }
    let mut source = Source::open(trace, stream)?;
    let mut reading = Reading::new(trace, stream, observer);
    relay::alone(&mut source.lines, &source.path, |chunk| reading.take(chunk))?;
    reading.finish(stream, source)
}

/// The same, with the stream's share of the cores.
pub fn walk_in_parallel<'a>(
    trace: &'a Trace,
    stream: &'a Stream,
    observer: &mut (impl Observer<Tables<'a>> + Send),
) -> Result<Walked<'a>> {
    if trace.narrowing.is_some() || trace.archive.is_some() || stream.batches.is_some() {
        return walk(trace, stream, observer);
    }
    let share = (cores() as f64 * stream.stored_len as f64 / trace.progress.total() as f64).round() as u64;
    let threads = share.min(MAX_THREADS).min(stream.stored_len / MIN_BYTES_FOR_A_THREAD);
    let mut source = Source::open(trace, stream)?;
    let mut reading = Reading::new(trace, stream, observer);
    relay::in_turns(threads as usize, &mut source.lines, &source.path, |chunk| reading.take(chunk))?;
    reading.finish(stream, source)
}

fn walker<'a, O: Observer<Tables<'a>>>(trace: &'a Trace, stream: &'a Stream, observer: O) -> Walker<Tables<'a>, O> {
    let mut walker = Walker::new(Tables::new(trace, stream), observer);
    walker.lane_id = stream.lanes.first().copied().unwrap_or(1);
    walker.stretch = trace.narrowing.as_ref().map_or(0..u64::MAX, |narrowing| narrowing.ticks.clone());
    walker
}

/// Ends the calls that are still open.
fn walked<'a>(
    mut walker: Walker<Tables<'a>, impl Observer<Tables<'a>>>,
    path: &Path,
    mut inner_faults: Vec<String>,
) -> Result<Walked<'a>> {
    if walker.backward_times > 0 {
        inner_faults.push(format!("{} has times that run backwards ({})", path.display(), walker.backward_times));
    }
    walker.finish(walker.tables.stream.end, walker.tables.stream.timing == TimeSource::Cpu);
    walker.observer.pause()?;
    let Walker { tables, first_tick, tick, skipped, load, memory, .. } = walker;
    let span = first_tick.map(|first| (first, tick));
    Ok(Walked {
        tables,
        span,
        left_out: 0,
        skipped,
        load,
        memory,
        pauses: Pauses::default(),
        len: 0,
        end_fault: None,
        lacks_last_newline: false,
        inner_faults,
    })
}

impl Trace {
    /// The earliest time in any stream.
    pub(crate) fn first_tick(&self) -> Result<u64> {
        let firsts = self.streams.iter().map(|stream| self.first_tick_of(stream)).collect::<Result<Vec<_>>>()?;
        Ok(firsts.into_iter().flatten().min().unwrap_or(0))
    }

    fn first_tick_of(&self, stream: &Stream) -> Result<Option<u64>> {
        let mut reading = Reading::new(self, stream, ());
        if let Some(archive) = &self.archive {
            read_location(archive, stream.id, &self.progress, &mut reading.walker, |it| Ok(it.first_tick.is_none()))?;
        } else {
            let (mut source, mut chunk) = (Source::open(self, stream)?, Chunk::default());
            while reading.walker.first_tick.is_none() && chunk.read(&mut source.lines).on("read", &source.path)? {
                chunk.lex();
                reading.take(&chunk)?;
            }
        }
        Ok(reading.walker.first_tick)
    }
}

/// The events file, and then what only its side file holds.
struct Source<'a> {
    path: PathBuf,
    is_missing: bool,
    lines: Lines<Box<dyn Read + Send + 'a>>,
}

impl<'a> Source<'a> {
    fn open(trace: &Trace, stream: &'a Stream) -> Result<Self> {
        let path = trace.paths.events(stream.id);
        let file = lines::open(&path, &trace.progress).on("read", &path)?;
        let (len, tail) = stream.view.as_ref().map_or((u64::MAX, &[][..]), |view| (view.file_len, &view.tail));
        let is_missing = file.is_none();
        let text = file.unwrap_or_else(|| Box::new(io::empty())).take(len).chain(tail);
        Ok(Self { path, is_missing, lines: Lines::new(Box::new(text) as Box<dyn Read + Send>).squeezing_nuls() })
    }
}

struct Reading<'a, O: Observer<Tables<'a>>> {
    path: PathBuf,
    parser: TextParser,
    walker: Walker<Tables<'a>, O>,
}

impl<'a, O: Observer<Tables<'a>>> Reading<'a, O> {
    fn new(trace: &'a Trace, stream: &'a Stream, observer: O) -> Self {
        Self { path: trace.events_file(stream), parser: TextParser::default(), walker: walker(trace, stream, observer) }
    }

    fn take(&mut self, chunk: &Chunk) -> Result<()> {
        self.parser.parse(chunk.text(), chunk.lexemes(), &mut self.walker).on("read", &self.path)?;
        self.walker.observer.pause()
    }

    fn finish(mut self, stream: &Stream, source: Source<'_>) -> Result<Walked<'a>> {
        let mut end = source.lines.end;
        let has_nuls = end.rest.last() == Some(&0);
        while end.rest.pop_if(|byte| *byte == 0).is_some() {}
        let len = end.whole_len + end.rest.len() as u64;
        // The recorded size shows when an editor has only dropped the last newline.
        let lacks_last_newline = stream.sealed == Some(len + 1) && !end.rest.is_empty() && !has_nuls;
        if lacks_last_newline {
            self.take(&Chunk::of_lines(mem::take(&mut end.rest)))?;
        }
        let Self { path: file, parser, walker } = self;
        let is_short = stream.sealed.is_some_and(|sealed| len + 1 < sealed) || walker.first_tick.is_none();
        let is_padded = has_nuls && end.rest.is_empty() && stream.sealed == Some(len);
        let is_cut = stream.view.is_none() && !is_padded && (is_short || has_nuls || !end.rest.trim_ascii().is_empty());

        let path = file.display();
        let end_fault = match (is_cut, has_nuls) {
            (true, true) => Some(EndFault::Cut(format!("{path} is cut short, and ends in NUL bytes"))),
            (true, false) if source.is_missing => Some(EndFault::Cut(format!("{path} is missing"))),
            (true, false) => Some(EndFault::Cut(format!("{path} is cut short"))),
            (false, true) if is_padded => Some(EndFault::Padded(format!("{path} ends in NUL bytes"))),
            (false, true) => Some(EndFault::Unsealed(format!("{path} ends in NUL bytes"))),
            (false, false) => None,
        };
        let mut inner_faults = Vec::new();
        if parser.bad_lines > 0 {
            let (count, offset) = (parser.bad_lines, parser.first_bad_offset);
            inner_faults.push(format!("{path} has lines that are not events ({count}, the first at byte {offset})"));
        }
        Ok(Walked { len: end.whole_len, end_fault, lacks_last_newline, ..walked(walker, &file, inner_faults)? })
    }
}
