//! The events of one location. Each is a time if that has changed, a list of attributes if it has any, and its own record.

use super::chunk::{ChunkWriter, END_OF_CHUNK, END_OF_FILE};
use super::wire::{Field, Input, Value, kind, put_record};

const TIME: u8 = 5;
const ATTRIBUTES: u8 = 6;
const BUFFER_FLUSH: u8 = 10;
const ON_OR_OFF: u8 = 11;
const ON: u8 = 1;
const OFF: u8 = 2;
const ENTER: u8 = 12;
const LEAVE: u8 = 13;
const METRIC: u8 = 31;
const UNSIGNED_PARAMETER: u8 = 34;

/// Its ids are the location's own.
#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    Time(u64),
    /// So many pairs of an attribute and its value follow.
    Attributes(u32, Input<'a>),
    Enter(u32),
    Leave(u32),
    /// In a trace with unwinding, these two name a calling context in place of a region.
    EnterContext(u32),
    LeaveContext(u32),
    /// A class or an instance. So many pairs of a type and a value's compressed bits follow.
    Metric(u32, u8, Input<'a>),
    Parameter(u32, Value),
    /// The tracer wrote its buffer, until this time.
    Flush(u64),
    /// Measurement is turned on or off.
    Switch {
        is_on: bool,
    },
    Other,
    EndOfChunk,
    EndOfFile,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn take(input: &mut Input<'a>) -> Option<Self> {
        Some(match input.u8()? {
            TIME => Self::Time(input.fixed(8)?),
            ENTER => Self::Enter(input.c32()?),
            LEAVE => Self::Leave(input.c32()?),
            END_OF_CHUNK => Self::EndOfChunk,
            END_OF_FILE => Self::EndOfFile,
            // These have one number, and no length.
            16 | 17 | 20 | 21 | 24 | 28..=30 => input.c64().map(|_| Self::Other)?,
            kind => Self::of_payload(kind, input.payload()?)?,
        })
    }

    fn of_payload(kind: u8, mut it: Input<'a>) -> Option<Self> {
        Some(match kind {
            ATTRIBUTES => Self::Attributes(it.c32()?, it),
            METRIC => Self::Metric(it.c32()?, it.u8()?, it),
            32 => Self::Parameter(it.c32()?, Value::String(it.c32()?)),
            33 => Self::Parameter(it.c32()?, Value::Signed(it.c64()? as i64)),
            UNSIGNED_PARAMETER => Self::Parameter(it.c32()?, Value::Unsigned(it.c64()?)),
            66 => Self::EnterContext(it.c32()?),
            67 => Self::LeaveContext(it.c32()?),
            BUFFER_FLUSH => Self::Flush(it.fixed(8)?),
            ON_OR_OFF => Self::Switch { is_on: it.u8()? != OFF },
            _ => Self::Other,
        })
    }
}

/// An event that is to be written.
#[derive(Clone, Copy)]
pub enum Event {
    Enter(u32),
    Leave(u32),
    /// Of a class with one member, a float.
    Sample(u32, f64),
    Parameter(u32, u64),
    Switch {
        is_on: bool,
    },
}

pub struct EventWriter {
    pub chunk: ChunkWriter,
    tick: u64,
    records: Vec<u8>,
}

impl EventWriter {
    pub fn new(chunk_size: usize) -> Self {
        Self { chunk: ChunkWriter::new(chunk_size), tick: 0, records: Vec::new() }
    }

    /// A chunk that this fills goes to `out`.
    pub fn put(&mut self, tick: u64, attributes: &[(u32, Value)], event: Event, out: &mut Vec<u8>) {
        use Field::{Byte, C32, C64};
        let (tick, records) = (tick.max(self.tick), &mut self.records);
        records.clear();
        [Byte(TIME), Field::Fixed(tick)].into_iter().for_each(|field| field.put(records));
        let time_len = records.len();
        if !attributes.is_empty() {
            let pairs = attributes.iter().flat_map(|&(id, value)| [C32(id), Field::Value(value)]);
            put_record(ATTRIBUTES, [C32(attributes.len() as u32)].into_iter().chain(pairs), records);
        }
        match event {
            Event::Enter(region) => [Byte(ENTER), C32(region)].into_iter().for_each(|field| field.put(records)),
            Event::Leave(region) => [Byte(LEAVE), C32(region)].into_iter().for_each(|field| field.put(records)),
            Event::Sample(class, value) => {
                put_record(METRIC, [C32(class), Byte(1), Byte(kind::FLOAT), C64(value.to_bits())], records)
            }
            Event::Parameter(id, value) => put_record(UNSIGNED_PARAMETER, [C32(id), C64(value)], records),
            Event::Switch { is_on } => put_record(ON_OR_OFF, [Byte(if is_on { ON } else { OFF })], records),
        }
        let needs_time = self.chunk.make_room(records.len(), out) || tick != self.tick;
        self.chunk.extend(&records[if needs_time { 0 } else { time_len }..]);
        (self.chunk.events, self.tick) = (self.chunk.events + 1, tick);
    }
}
