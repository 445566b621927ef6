//! A call that is kept whole, and turning such calls back into text.
//!
//! A record's *place* is its rank among the stream's enters and leaves.

use ppamltracer_format::batch;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::{self, MarkerKey, OWN_TIME_KEY_ID, Position};

use crate::numbering::Numbering;
use crate::observer::Values;
use crate::tree::Place;

/// Where a call was split because one around it stopped.
#[derive(Clone, Copy, Debug)]
pub struct Suspension {
    pub tick: u64,
    pub suspended_at: u64,
    pub resumed_at: u64,
}

/// What few calls have.
#[derive(Debug, Default)]
pub struct Details {
    pub start_values: Vec<(usize, Datum)>,
    pub stop_values: Vec<(usize, Datum)>,
    pub suspensions: Vec<Suspension>,
}

static NO_DETAILS: Details = Details { start_values: Vec::new(), stop_values: Vec::new(), suspensions: Vec::new() };

/// What must be remembered of an open call, in case it is kept.
#[derive(Debug, Default)]
pub struct Beginning {
    pub entered_at: u64,
    pub details: Option<Box<Details>>,
    pub in_tree: Place,
}

impl Beginning {
    #[inline(always)]
    pub fn details(&self) -> &Details {
        self.details.as_deref().unwrap_or(&NO_DETAILS)
    }

    /// The keys of all its values.
    pub fn keys(&self) -> impl Iterator<Item = usize> {
        self.details().start_values.iter().chain(&self.details().stop_values).map(|value| value.0)
    }
}

#[derive(Debug)]
pub struct KeptCall {
    pub lane: usize,
    pub phase: usize,
    pub start: u64,
    pub duration: u64,
    pub own: u64,
    pub is_unfinished: bool,
    /// How many calls of its phase had ended before it.
    pub rank: u64,
    pub left_at: u64,
    pub beginning: Beginning,
}

impl KeptCall {
    /// No less than it takes on disk, as text and in a figures file together.
    pub fn cost(&self) -> u64 {
        let Details { start_values, stop_values, suspensions } = self.beginning.details();
        let of_value = |(_, datum): &(usize, Datum)| match datum {
            Datum::Text(text) => 24 + 4 * text.as_bytes().len(),
            _ => 36,
        };
        (104 + 80 * suspensions.len() + start_values.iter().chain(stop_values).map(of_value).sum::<usize>()) as u64
    }

    fn put_own_time(&self, out: &mut Vec<u8>) {
        encode::key_value(OWN_TIME_KEY_ID, Datum::Int(self.own as i64), out);
    }
}

fn put_values(values: &Values, ids: &Numbering, out: &mut Vec<u8>) {
    for (key, datum) in values {
        encode::key_value(ids.id(Kind::Key, *key), datum.map_text(|text| text.as_bytes()), out);
    }
}

/// The calls' records from the place `from` on, in their first order.
pub fn text(calls: &[KeptCall], ids: &Numbering, from: u64) -> Vec<u8> {
    enum Step {
        Enter,
        Suspend,
        Resume,
        Leave,
    }
    let mut steps = Vec::new();
    for call in calls {
        steps.push((call.beginning.entered_at, call.start, Step::Enter, call));
        for suspension in &call.beginning.details().suspensions {
            steps.push((suspension.suspended_at, suspension.tick, Step::Suspend, call));
            steps.push((suspension.resumed_at, suspension.tick, Step::Resume, call));
        }
        steps.push((call.left_at, call.start.saturating_add(call.duration), Step::Leave, call));
    }
    steps.retain(|step| step.0 >= from);
    steps.sort_by_key(|step| step.0);
    let (mut text, mut position) = (Vec::new(), Position::default());
    for (_, tick, step, call) in steps {
        position.move_to(tick, ids.id(Kind::Lane, call.lane), &mut text);
        match step {
            Step::Enter => put_values(&call.beginning.details().start_values, ids, &mut text),
            Step::Suspend | Step::Resume => MarkerKey::Continued.put(1, &mut text),
            Step::Leave => {
                put_values(&call.beginning.details().stop_values, ids, &mut text);
                if call.own != call.duration {
                    call.put_own_time(&mut text);
                }
                if call.is_unfinished {
                    MarkerKey::Unfinished.put(1, &mut text);
                }
            }
        }
        let put = if matches!(step, Step::Enter | Step::Resume) { encode::enter } else { encode::leave };
        put(ids.id(Kind::Phase, call.phase), &mut text);
    }
    text
}

/// The calls as one batch. They may then nest in other ways than before, so each states its self time.
pub fn batch_log(calls: &[KeptCall], ids: &Numbering) -> Vec<u8> {
    let mut log = Vec::new();
    for call in calls {
        let mut values = Vec::new();
        put_values(&call.beginning.details().start_values, ids, &mut values);
        call.put_own_time(&mut values);
        let (lane, phase) = (ids.id(Kind::Lane, call.lane), ids.id(Kind::Phase, call.phase));
        let end = call.start.saturating_add(call.duration);
        batch::Entry { start: call.start, end, lane, phase, values: &[] }.put_head(values.len(), &mut log);
        log.extend(values);
    }
    log
}
