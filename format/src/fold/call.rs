//! A call that is kept whole, and turning such calls back into text.

use super::wire::{Key, Wire, wire};
use crate::batch;
use crate::encode::{self, Data, Mark, Position, Tag};

/// The key that gives a kept call's self time in ticks, since the calls that were nested in it may be gone.
pub const OWN_TIME_KEY: &str = "ppamltracer.self";
/// Its id in a trace that was opened with a budget.
pub const OWN_TIME_KEY_ID: u32 = 4;

/// A value on a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// The call has none under the key.
    #[default]
    Absent,
    Int(i64),
    /// Its bits.
    Float(u64),
    Text(Vec<u8>),
}

impl Wire for Value {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Absent => 0u8.put(out),
            Self::Int(int) => (1u8, *int as u64).put(out),
            Self::Float(bits) => (2u8, *bits).put(out),
            Self::Text(text) => (3u8, text.clone()).put(out),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(match u8::take(input)? {
            0 => Self::Absent,
            1 => Self::Int(u64::take(input)? as i64),
            2 => Self::Float(u64::take(input)?),
            3 => Self::Text(Vec::take(input)?),
            _ => return None,
        })
    }
}

impl Key for Value {}

/// By key.
pub type Values = Vec<(u32, Value)>;

/// Where a call was split because one around it stopped. A place is an offset in all the text that was folded.
#[derive(Clone, Copy, Debug)]
pub struct Crossing {
    pub tick: u64,
    pub suspended_at: u64,
    pub resumed_at: u64,
}
wire!(Crossing: tick, suspended_at, resumed_at);

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub lane: u32,
    pub phase: u32,
    pub start: u64,
    pub duration: u64,
    /// In an open call, that of its earlier pieces.
    pub own: u64,
    pub is_unfinished: bool,
    pub entered_at: u64,
    /// How much later it was left.
    pub extent: u64,
    /// How much earlier the call around it was entered, or 0.
    pub after_parent: u64,
    /// How many calls of its phase had ended before it, if they were few.
    pub rank: u32,
    pub start_values: Values,
    pub stop_values: Values,
    pub crossings: Vec<Crossing>,
}
wire!(Call: lane, phase, start, duration, own, is_unfinished, entered_at, extent, after_parent, rank, start_values,
    stop_values, crossings);

fn put_values(values: &Values, out: &mut Vec<u8>) {
    for (key, value) in values {
        let data = match value {
            Value::Absent => continue,
            Value::Int(int) => Data::Int(*int),
            Value::Float(bits) => Data::Float(f64::from_bits(*bits)),
            Value::Text(text) => Data::Text(text),
        };
        encode::key_value(Tag::new(*key), data, out);
    }
}

impl Call {
    pub fn left_at(&self) -> u64 {
        self.entered_at.saturating_add(self.extent)
    }

    /// The stop's value wins, and of a repeated key on one record, the first.
    pub fn value(&self, key: u32) -> &Value {
        self.stop_values.iter().chain(&self.start_values).find(|it| it.0 == key).map_or(&Value::Absent, |it| &it.1)
    }

    /// No less than it takes on disk, as text and in a checkpoint together.
    pub fn cost(&self) -> u64 {
        let value = |(_, value): &(u32, Value)| if let Value::Text(text) = value { 24 + 4 * text.len() } else { 36 };
        (104 + 80 * self.crossings.len() + self.start_values.iter().chain(&self.stop_values).map(value).sum::<usize>())
            as u64
    }

    fn put_own_time(&self, out: &mut Vec<u8>) {
        encode::key_value(Tag::new(OWN_TIME_KEY_ID), Data::Int(self.own as i64), out);
    }
}

/// The calls' records from the place `from` on, in their first order.
pub fn text(calls: &[Call], from: u64) -> Vec<u8> {
    enum Step {
        Enter,
        Suspend,
        Resume,
        Leave,
    }
    let mut steps = Vec::new();
    for call in calls {
        steps.push((call.entered_at, call.start, Step::Enter, call));
        for it in &call.crossings {
            steps.extend([
                (it.suspended_at, it.tick, Step::Suspend, call),
                (it.resumed_at, it.tick, Step::Resume, call),
            ]);
        }
        steps.push((call.left_at(), call.start.saturating_add(call.duration), Step::Leave, call));
    }
    steps.retain(|step| step.0 >= from);
    steps.sort_by_key(|step| step.0);
    let (mut text, mut position) = (Vec::new(), Position::default());
    for (_, tick, step, call) in steps {
        position.move_to(tick, Tag::new(call.lane), &mut text);
        match step {
            Step::Enter => put_values(&call.start_values, &mut text),
            Step::Suspend | Step::Resume => Mark::Continued.put(1, &mut text),
            Step::Leave => {
                put_values(&call.stop_values, &mut text);
                (call.own != call.duration).then(|| call.put_own_time(&mut text));
                call.is_unfinished.then(|| Mark::Unfinished.put(1, &mut text));
            }
        }
        let put = if matches!(step, Step::Enter | Step::Resume) { encode::enter } else { encode::leave };
        put(Tag::new(call.phase), &mut text);
    }
    text
}

/// The calls as one batch. They may then nest in other ways than before, so each states its self time.
pub fn batch_log(calls: &[Call]) -> Vec<u8> {
    let mut log = Vec::new();
    for call in calls {
        let (mut values, end) = (Vec::new(), call.start.saturating_add(call.duration));
        put_values(&call.start_values, &mut values);
        call.put_own_time(&mut values);
        let entry = batch::Entry { start: call.start, end, lane: call.lane, phase: call.phase, values: &[] };
        entry.put_head(values.len(), &mut log);
        log.extend(values);
    }
    log
}
