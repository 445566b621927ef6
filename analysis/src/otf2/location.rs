//! From one location's records to a stream's events.

use std::io;

use ppamltracer_core::store::OnFile;
use ppamltracer_engine::{Events, feed};
use ppamltracer_format::datum::Datum;
use ppamltracer_format::lexer::Lexeme;
use ppamltracer_format::otf2::events::Record;
use ppamltracer_format::otf2::local::{Local, MappingKind};
use ppamltracer_format::otf2::wire::{Input, UNDEFINED, Value};

use super::archive::{Archive, KeyKind, phase_of};
use super::chunks::{End, read_chunks, read_definitions};
use super::metrics::{Reading, Sums};
use super::own::{CommentParts, Parameter};
use crate::error::Result;
use crate::name::Name;
use crate::progress::Progress;

/// They stay in a core's cache.
const MAX_LEXEMES: usize = 2048;
/// A call keeps so many parameters. That bounds what a long call with one in each iteration holds.
const MAX_PARAMETERS: usize = 1024;
/// A leave looks for its call among so many of the innermost. The walker refuses deeper crossings.
const MAX_CROSSED: usize = 1024;

/// The ticks in which the tracer that wrote the archive was not recording a location.
#[derive(Clone, Copy, Default)]
pub struct Pauses {
    pub flushing: u64,
    pub switched_off: u64,
}

impl Pauses {
    pub fn max(self, other: Self) -> Self {
        Self { flushing: self.flushing.max(other.flushing), switched_off: self.switched_off.max(other.switched_off) }
    }
}

/// `pause` comes after each chunk, and says whether to go on. Also returns what is wrong with the files, in words.
pub fn read_location<E: Events>(
    archive: &Archive,
    lane: u32,
    progress: &Progress,
    events: &mut E,
    mut pause: impl FnMut(&mut E) -> Result<bool>,
) -> Result<(Pauses, Vec<String>)> {
    let (location, mut local) = (&archive.locations[lane as usize - 1], Local::default());
    let (path, definitions) = (archive.file(location, "evt"), archive.file(location, "def"));
    if location.events == 0 && !path.exists() {
        return Ok(Default::default());
    }
    let mut faults = Vec::new();
    if archive.has_local_definitions {
        let fault = read_definitions(&definitions, archive.definition_chunk_size, |kind, it| local.take(kind, it))?;
        faults.extend(fault.map(|fault| format!("{fault}, so that location's names and times may be wrong")));
    }
    let (tick, lexemes, open, sums, parameters, comment, pauses, off_since) = Default::default();
    let mut reader =
        Reader { archive, local, lane, events, tick, lexemes, open, sums, parameters, comment, pauses, off_since };
    faults.extend(read_chunks(&path, archive.event_chunk_size, progress, |records, count| {
        let end = reader.take_chunk(records, count).on("read", &path)?;
        Ok(if pause(reader.events)? { end } else { End::Enough })
    })?);
    Ok((reader.pauses, faults))
}

struct Reader<'a, E> {
    archive: &'a Archive,
    local: Local,
    lane: u32,
    events: &'a mut E,
    tick: Option<u64>,
    /// Enters and leaves that have not been passed on.
    lexemes: Vec<Lexeme>,
    /// The regions of the open calls.
    open: Vec<u32>,
    sums: Sums,
    /// Those of the open calls, each with its call's depth. They become values at its leave.
    parameters: Vec<(usize, u32, Datum)>,
    comment: CommentParts,
    pauses: Pauses,
    off_since: Option<u64>,
}

impl<E: Events> Reader<'_, E> {
    fn take_chunk(&mut self, mut input: Input<'_>, expected: u64) -> io::Result<End> {
        let (mut count, mut is_sound) = (0, true);
        let end = loop {
            match Record::take(&mut input) {
                Some(Record::Time(time)) => {
                    self.time(self.local.corrected(time))?;
                    continue;
                }
                Some(Record::EndOfChunk) => break if is_sound && count == expected { End::Chunk } else { End::Broken },
                Some(Record::EndOfFile) if is_sound && count == expected && input.bytes.len() <= 1 => break End::File,
                Some(Record::EndOfFile) => break if input.bytes.len() <= 1 { End::DamagedFile } else { End::Broken },
                None => break End::Broken,
                Some(_) if self.tick.is_none() => break End::Broken,
                Some(Record::Enter(region)) => self.enter(self.local.global(MappingKind::Region, region))?,
                Some(Record::Leave(region)) => self.leave(self.local.global(MappingKind::Region, region))?,
                Some(Record::EnterContext(context)) => self.enter(self.region_of(context))?,
                Some(Record::LeaveContext(context)) => self.leave(self.region_of(context))?,
                Some(record) => {
                    self.flush()?;
                    is_sound &= self.take_rare(record).is_some();
                    if matches!(record, Record::Attributes(..)) {
                        continue;
                    }
                }
            }
            count += 1;
        };
        self.flush()?;
        Ok(end)
    }

    fn flush(&mut self) -> io::Result<()> {
        feed(&self.lexemes, self.events, |_, _| Ok(()))?;
        self.lexemes.clear();
        self.events.advance(self.tick.unwrap_or(0));
        Ok(())
    }

    #[inline(always)]
    fn time(&mut self, tick: u64) -> io::Result<()> {
        // A chunk starts by repeating the time, which may part a reading from its enter or leave.
        if self.tick != Some(tick) {
            self.sums.latest.clear();
        }
        if self.tick.is_some_and(|last| last <= tick) && tick < u64::MAX {
            self.tick = Some(tick);
        } else {
            self.flush()?;
            self.events.time(tick);
            self.events.lane(self.lane);
            self.tick = self.tick.or(Some(tick).filter(|&it| it < u64::MAX));
        }
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, region: u32) -> io::Result<()> {
        if self.lexemes.len() >= MAX_LEXEMES {
            self.flush()?;
        }
        self.lexemes.push(Lexeme::enter(phase_of(region), self.tick.unwrap_or(0)));
        self.open.push(region);
        if !self.sums.is_idle() {
            self.sums.enter(self.open.len());
        }
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self, region: u32) -> io::Result<()> {
        let has_values = !self.sums.is_idle() || self.parameters.last().is_some_and(|it| it.0 >= self.open.len());
        if has_values || self.open.pop_if(|innermost| *innermost == region).is_none() {
            self.leave_with_values(region)?;
        }
        Lexeme::push_leave(&mut self.lexemes, phase_of(region), self.tick.unwrap_or(0));
        Ok(())
    }

    #[inline(never)]
    fn leave_with_values(&mut self, region: u32) -> io::Result<()> {
        let Some(deeper) = self.open.iter().rev().take(MAX_CROSSED).position(|&open| open == region) else {
            self.sums.latest.clear();
            return Ok(());
        };
        let depth = self.open.len() - deeper;
        self.open.remove(depth - 1);
        self.flush()?;
        let [first, end] = [depth, depth + 1].map(|depth| self.parameters.partition_point(|it| it.0 < depth));
        self.parameters.drain(first..end).for_each(|(_, key, datum)| self.events.value(key, datum));
        self.parameters[first..].iter_mut().for_each(|crossed| crossed.0 -= 1);
        self.sums.leave(depth, |metric, [total, own]| {
            self.events.value(KeyKind::MetricTotal.key(metric), total);
            self.events.value(KeyKind::MetricSelf.key(metric), own);
        });
        Ok(())
    }

    fn region_of(&self, context: u32) -> u32 {
        self.archive.contexts.get(&self.local.global(MappingKind::Context, context)).copied().unwrap_or(UNDEFINED)
    }

    fn datum(&self, value: Value) -> Datum {
        let text = |id: u32| {
            Datum::Text(self.archive.strings.get(&id).cloned().unwrap_or_else(|| Name::new(format!("string {id}"))))
        };
        match value {
            Value::Signed(int) => Datum::Int(int),
            Value::Unsigned(int) => int.try_into().map_or(Datum::Float(int as f64), Datum::Int),
            Value::Float(float) => Datum::Float(float),
            Value::String(id) => text(self.local.global(MappingKind::String, id)),
            Value::Region(id) => text(
                self.archive.regions.get(&self.local.global(MappingKind::Region, id)).copied().unwrap_or(UNDEFINED),
            ),
        }
    }

    /// `None` if it makes no sense.
    #[inline(never)]
    fn take_rare(&mut self, record: Record<'_>) -> Option<()> {
        match record {
            Record::Attributes(count, mut pairs) => {
                for _ in 0..count {
                    let key = KeyKind::Attribute.key(self.local.global(MappingKind::Attribute, pairs.c32()?));
                    let datum = self.datum(pairs.value()?);
                    self.events.value(key, datum);
                }
            }
            Record::Metric(class, count, mut values) => {
                let Some(metrics) = self.archive.metrics.get(&self.local.global(MappingKind::Metric, class)) else {
                    self.events.other();
                    return None;
                };
                for metric in metrics.iter().take(count.into()) {
                    let reading = Reading::new(values.u8()?, values.c64()?);
                    self.events.sample(metric.id, metric.quantity(reading).to_bits());
                    metric.is_summed.then(|| self.sums.read(*metric, reading));
                }
            }
            Record::Parameter(id, value) => self.parameter(self.local.global(MappingKind::Parameter, id), value),
            Record::Flush(end) => {
                let ticks = self.local.corrected(end).saturating_sub(self.tick?);
                self.pauses.flushing = self.pauses.flushing.saturating_add(ticks);
                self.events.other();
            }
            Record::Switch { is_on } => {
                let since = self.off_since.take().unwrap_or(self.tick?);
                if is_on {
                    self.pauses.switched_off += self.tick?.saturating_sub(since);
                } else {
                    self.off_since = Some(since);
                }
                self.events.no_op();
            }
            _ => self.events.other(),
        }
        Some(())
    }

    /// The last value of a parameter within a call counts.
    fn parameter(&mut self, id: u32, value: Value) {
        let (key, depth) = (KeyKind::Parameter.key(id), self.open.len());
        let first = self.parameters.partition_point(|it| it.0 < depth);
        match (self.archive.own_parameters.get(&id), value) {
            // It has the name of the mark that it stands for.
            (Some(Parameter::Unmatched), value) => {
                let phase = self.datum(value);
                self.events.value(key, phase);
            }
            (Some(&own), Value::Unsigned(value)) => {
                self.comment.take(own, value).into_iter().for_each(|it| self.events.comment(it))
            }
            _ if depth == 0 || self.parameters.len() - first >= MAX_PARAMETERS => return self.events.other(),
            _ => {
                let entry = (depth, key, self.datum(value));
                match self.parameters[first..].iter_mut().find(|it| it.1 == key) {
                    Some(earlier) => *earlier = entry,
                    None => self.parameters.push(entry),
                }
            }
        }
        self.events.no_op();
    }
}
