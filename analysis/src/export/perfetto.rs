//! Perfetto's own format: a packet for each event, with each name given once. The messages are the parts that we use of
//! Perfetto's `trace_packet.proto`.

use std::collections::HashMap;

use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use prost::Message;

use super::output::{Output, file_name};
use super::tiers::{Tier, Tiers};
use crate::calls::{Entry, Observer, Piece, Values, walk};
use crate::error::Result;
use crate::indexes::Tables;
use crate::summary::Summary;
use crate::trace::Trace;

#[derive(Message)]
struct File {
    #[prost(message, optional, tag = "1")]
    packet: Option<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    sequence: u32,
    #[prost(message, optional, tag = "11")]
    event: Option<Event>,
    #[prost(message, optional, tag = "12")]
    interned: Option<Interned>,
    #[prost(uint32, tag = "13")]
    flags: u32,
    #[prost(message, optional, tag = "60")]
    track: Option<Track>,
}

const STATE_IS_CLEARED: u32 = 1;
const NEEDS_STATE: u32 = 2;

#[derive(Message)]
struct Event {
    #[prost(message, repeated, tag = "4")]
    arguments: Vec<Argument>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "10")]
    name_id: u64,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(double, optional, tag = "44")]
    value: Option<f64>,
}

const BEGIN: i32 = 1;
const END: i32 = 2;
const SAMPLE: i32 = 4;

#[derive(Message)]
struct Argument {
    #[prost(bool, optional, tag = "2")]
    flag: Option<bool>,
    #[prost(int64, optional, tag = "4")]
    int: Option<i64>,
    #[prost(double, optional, tag = "5")]
    float: Option<f64>,
    #[prost(string, optional, tag = "6")]
    text: Option<String>,
    #[prost(string, required, tag = "10")]
    name: String,
}

#[derive(Message)]
struct Interned {
    #[prost(message, optional, tag = "2")]
    event_name: Option<EventName>,
}

#[derive(Message)]
struct EventName {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, required, tag = "2")]
    name: String,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
    #[prost(message, optional, tag = "3")]
    process: Option<Process>,
    #[prost(message, optional, tag = "4")]
    thread: Option<Thread>,
    #[prost(uint64, tag = "5")]
    parent: u64,
    #[prost(message, optional, tag = "8")]
    counter: Option<()>,
}

#[derive(Message)]
struct Process {
    #[prost(int32, tag = "1")]
    pid: i32,
    #[prost(string, tag = "6")]
    name: String,
}

#[derive(Message)]
struct Thread {
    #[prost(int32, tag = "1")]
    pid: i32,
    #[prost(uint64, tag = "2")]
    tid: u64,
    #[prost(string, tag = "5")]
    name: String,
}

/// All lanes are threads of one process, whose id and track are this.
const PROCESS: u8 = 1;

pub fn write(trace: &Trace, summary: &Summary, output: &mut Output<'_>) -> Result<()> {
    let process = Some(Process { pid: PROCESS.into(), name: file_name(trace) });
    let track = Some(Track { id: PROCESS.into(), process, ..Track::default() });
    let (last_track, origin, written, (lanes, counters, has_name)) =
        (PROCESS.into(), summary.origin, Ok(()), Default::default());
    let mut writer = Writer { trace, origin, output, sequence: 1, last_track, lanes, counters, has_name, written };
    writer.put(Packet { track, ..Packet::default() });
    for stream in trace.pass() {
        // Names have their ids within a sequence, as they have their indexes within a stream.
        (writer.sequence, (writer.lanes, writer.counters, writer.has_name)) = (writer.sequence + 1, Default::default());
        writer.put(Packet { flags: STATE_IS_CLEARED, ..Packet::default() });
        walk(trace, stream, &mut writer)?;
    }
    Ok(())
}

struct Writer<'a, 'o> {
    trace: &'a Trace,
    origin: u64,
    output: &'a mut Output<'o>,
    sequence: u32,
    last_track: u64,
    /// These three are by the stream's indexes.
    lanes: Tiers,
    counters: HashMap<(usize, usize), u64>,
    has_name: Vec<bool>,
    written: Result<()>,
}

impl Writer<'_, '_> {
    fn put(&mut self, packet: Packet) {
        let _ = File { packet: Some(Packet { sequence: self.sequence, ..packet }) }.encode(&mut self.output.text);
        if self.written.is_ok() {
            self.written = self.output.drain_if_full();
        }
    }

    fn new_track(&mut self, track: impl FnOnce(u64) -> Track) -> u64 {
        self.last_track += 1;
        self.put(Packet { track: Some(Track { id: self.last_track, ..track(self.last_track) }), ..Packet::default() });
        self.last_track
    }

    fn track_of(&mut self, tier: Tier, tables: &Tables<'_>) -> u64 {
        let thread = |tid| Some(Thread { pid: PROCESS.into(), tid, name: tier.name(tables) });
        let known = *self.lanes.thread(tier);
        let track = known.unwrap_or_else(|| self.new_track(|id| Track { thread: thread(id), ..Track::default() }));
        *self.lanes.thread(tier).insert(track)
    }

    fn put_event(&mut self, tick: u64, event: Event, interned: Option<Interned>) {
        let timestamp = Some(self.trace.to_ns(tick.saturating_sub(self.origin)));
        self.put(Packet { timestamp, event: Some(event), interned, flags: NEEDS_STATE, ..Packet::default() });
    }
}

fn arguments(values: &Values, tables: &Tables<'_>) -> Vec<Argument> {
    let argument = |(key, datum): &(usize, Datum)| {
        let named = Argument { name: tables.name(Kind::Key, *key).to_string(), ..Argument::default() };
        match datum {
            Datum::Int(int) => Argument { int: Some(*int), ..named },
            Datum::Float(float) => Argument { float: Some(*float), ..named },
            Datum::Text(text) => Argument { text: Some(text.to_string()), ..named },
        }
    };
    values.iter().map(argument).collect()
}

impl Observer<Tables<'_>> for Writer<'_, '_> {
    type State = ();

    fn enter(&mut self, entry: &Entry<'_>, _: bool, (): &mut (), tables: &Tables<'_>) {
        let tier = self.lanes.enter(entry.lane);
        let (track, name_id) = (self.track_of(tier, tables), entry.phase as u64 + 1);
        let name = || Some(EventName { id: name_id, name: tables.name(Kind::Phase, entry.phase).to_string() });
        let is_new = !std::mem::replace(slot(&mut self.has_name, entry.phase), true);
        let event = Event { kind: BEGIN, name_id, track, arguments: arguments(entry.values, tables), value: None };
        self.put_event(entry.tick, event, is_new.then(|| Interned { event_name: name() }));
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        let tier = self.lanes.leave(piece.lane);
        let (track, mut arguments) = (self.track_of(tier, tables), arguments(piece.values, tables));
        if piece.exit.is_unfinished() {
            arguments.push(Argument {
                name: "ppamltracer.unfinished".to_owned(),
                flag: Some(true),
                ..Argument::default()
            });
        }
        self.put_event(piece.end, Event { kind: END, track, arguments, ..Event::default() }, None);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        if value.is_finite() {
            let name = || Some(format!("{} {}", tables.name(Kind::Counter, counter), tables.name(Kind::Lane, lane)));
            let new = |_| Track { name: name(), parent: PROCESS.into(), counter: Some(()), ..Track::default() };
            let track = self.counters.get(&(lane, counter)).copied().unwrap_or_else(|| self.new_track(new));
            self.counters.insert((lane, counter), track);
            self.put_event(tick, Event { kind: SAMPLE, track, value: Some(value), ..Event::default() }, None);
        }
    }

    fn pause(&mut self) -> Result<()> {
        std::mem::replace(&mut self.written, Ok(()))
    }
}
