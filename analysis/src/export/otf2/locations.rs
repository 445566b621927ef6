//! One stream's events, as a location for each of its lanes.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use ppamltracer_core::store::OnFile;
use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::Comment;
use ppamltracer_format::encode::MarkerKey;
use ppamltracer_format::journal::{StreamEntry, TimeSource};
use ppamltracer_format::otf2::anchor::CHUNK_SIZES;
use ppamltracer_format::otf2::chunk::ChunkWriter;
use ppamltracer_format::otf2::definitions::{Definition, Owner};
use ppamltracer_format::otf2::events::{Event, EventWriter};
use ppamltracer_format::otf2::wire::Value;

use super::catalogue::Catalogue;
use crate::calls::{Entry, Exit, Observer, Piece, Values};
use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::otf2::own::Parameter;
use crate::trace::Trace;

/// Each lane of a stream fills a chunk in memory, so they are as small as they may be.
pub const EVENT_CHUNK_SIZE: usize = *CHUNK_SIZES.start() as usize;

pub struct Locations<'a> {
    catalogue: &'a mut Catalogue,
    folder: &'a Path,
    /// The ticks that the archive covers.
    span: (u64, u64),
    first_id: u64,
    /// Each location's lane, in the order of their ids; and by the stream's indexes, each lane's place there.
    writers: Vec<(usize, EventWriter)>,
    places: Vec<Option<usize>>,
    regions: Vec<Option<u32>>,
    attributes: Vec<(u32, Value)>,
    written: Result<()>,
}

impl<'a> Locations<'a> {
    pub fn new(catalogue: &'a mut Catalogue, folder: &'a Path, span: (u64, u64), first_id: u64) -> Self {
        let (writers, places, regions, attributes) = Default::default();
        Self { catalogue, folder, span, first_id, writers, places, regions, attributes, written: Ok(()) }
    }

    /// A file is open only for this, since a stream may have thousands of lanes.
    fn append(&self, place: usize, chunks: &[u8]) -> Result<()> {
        let path = self.folder.join(format!("{}.evt", self.first_id + place as u64));
        let file = OpenOptions::new().create(true).append(true).open(&path);
        Ok(file.and_then(|mut file| file.write_all(chunks)).on("write", &path)?)
    }

    fn put(&mut self, lane: usize, tick: u64, event: Event) {
        let place = *slot(&mut self.places, lane).get_or_insert_with(|| {
            self.writers.push((lane, EventWriter::new(EVENT_CHUNK_SIZE)));
            self.writers.len() - 1
        });
        let mut full = Vec::new();
        self.writers[place].1.put(tick.clamp(self.span.0, self.span.1), &self.attributes, event, &mut full);
        self.attributes.clear();
        if !full.is_empty() && self.written.is_ok() {
            self.written = self.append(place, &full);
        }
    }

    fn region(&mut self, phase: usize, tables: &Tables<'_>) -> u32 {
        let new = || self.catalogue.region(tables.name(Kind::Phase, phase), tables.location(phase));
        *slot(&mut self.regions, phase).get_or_insert_with(new)
    }

    fn add_attributes(&mut self, values: &Values, mark: Option<MarkerKey>, tables: &Tables<'_>) {
        for (key, datum) in values {
            let value = match datum {
                Datum::Int(int) => Value::Signed(*int),
                Datum::Float(float) => Value::Float(*float),
                Datum::Text(text) => Value::String(self.catalogue.string(text)),
            };
            self.attributes.push((self.catalogue.attribute(tables.name(Kind::Key, *key), value.kind()), value));
        }
        let yes = Value::Signed(1);
        self.attributes.extend(mark.map(|mark| (self.catalogue.attribute(&Name::new(mark.name()), yes.kind()), yes)));
    }

    fn put_parameter(&mut self, lane: usize, tick: u64, (parameter, value): (Parameter, u64)) {
        let id = self.catalogue.parameter(parameter.name());
        self.put(lane, tick, Event::Parameter(id, value));
    }

    /// Returns the next location's id.
    pub fn finish(
        mut self,
        span: Option<(u64, u64)>,
        timing: TimeSource,
        trace: &Trace,
        tables: &Tables<'_>,
    ) -> Result<u64> {
        if let Some((&(lane, _), (_, last))) = self.writers.first().zip(span) {
            self.put(lane, last, Event::Switch { is_on: false });
        }
        self.pause()?;
        let (stream, mut no_definitions) = (tables.stream, Vec::new());
        ChunkWriter::new(EVENT_CHUNK_SIZE).finish(&mut no_definitions);
        for (place, (lane, mut writer)) in std::mem::take(&mut self.writers).into_iter().enumerate() {
            let (id, mut last) = (self.first_id + place as u64, Vec::new());
            writer.chunk.finish(&mut last);
            self.append(place, &last)?;
            let path = self.folder.join(format!("{id}.def"));
            fs::write(&path, &no_definitions).on("write", &path)?;
            let group = self.catalogue.process_of(stream.writer, stream.process);
            let name = self.catalogue.string(tables.name(Kind::Lane, lane));
            self.catalogue.put(&Definition::Location { id, name, events: writer.chunk.events, group });
            if let Some(writer) = stream.writer {
                let entry =
                    StreamEntry { writer, timing, volatile: trace.writers[&writer].volatile, ..StreamEntry::default() };
                let number = id as u32 + 1;
                self.catalogue.add_notes(
                    Owner::Location(id),
                    [entry.introduction(number), StreamEntry::lane_note(number, number)],
                );
            }
        }
        Ok(self.first_id + self.places.iter().flatten().count() as u64)
    }
}

impl Observer<Tables<'_>> for Locations<'_> {
    type State = ();

    fn begin(&mut self, lane: usize, tick: u64, _: &Tables<'_>) {
        self.put(lane, tick, Event::Switch { is_on: true });
    }

    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, (): &mut (), tables: &Tables<'_>) {
        let region = self.region(entry.phase, tables);
        self.add_attributes(entry.values, is_resumed.then_some(MarkerKey::Continued), tables);
        self.put(entry.lane, entry.tick, Event::Enter(region));
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        let mark = match piece.exit {
            Exit::Stopped => None,
            Exit::Continued => Some(MarkerKey::Continued),
            Exit::Unfinished | Exit::Abandoned => Some(MarkerKey::Unfinished),
        };
        let region = self.region(piece.phase, tables);
        self.add_attributes(piece.values, mark, tables);
        self.put(piece.lane, piece.end, Event::Leave(region));
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        let class = self.catalogue.metric(tables.name(Kind::Counter, counter));
        self.put(lane, tick, Event::Sample(class, value));
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'_>) {
        let region = phase.map_or(0, |phase| u64::from(self.region(phase, tables)) + 1);
        self.put_parameter(lane, tick, (Parameter::Unmatched, region));
    }

    fn comment(&mut self, lane: usize, tick: u64, comment: Comment, _: &Tables<'_>) {
        Parameter::of_comment(comment).for_each(|part| self.put_parameter(lane, tick, part));
    }

    fn pause(&mut self) -> Result<()> {
        std::mem::replace(&mut self.written, Ok(()))
    }
}
