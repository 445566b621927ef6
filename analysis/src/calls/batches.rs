//! Reads one writer's batches of finished calls as one stream, so that a call nests in one that was recorded long after it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::convert::Infallible;
use std::ops::Range;

use ppamltracer_engine::batch::Arrangement;
use ppamltracer_engine::{Entry, Observer, Piece, slot};
use ppamltracer_format::batch;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::{self, MAX_ID};

use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;

/// So much text is passed on at a time.
const CHUNK_LEN: usize = 128 << 10;

struct Call {
    start: u64,
    end: u64,
    lane: u32,
    phase: u32,
    /// Where its lines are in its batch's `values`.
    values: Range<usize>,
}

/// One batch's calls, in the order of their starts.
#[derive(Default)]
pub struct Batch {
    calls: Vec<Call>,
    values: Vec<u8>,
    /// The name and the id of each lane that the calls give by its index.
    lanes: Vec<Option<(Name, u32)>>,
}

impl Observer<Tables<'_>> for Batch {
    type State = usize;

    fn enter(&mut self, entry: &Entry<'_>, _: bool, index: &mut usize, tables: &Tables<'_>) {
        let values_at = self.values.len();
        for (key, datum) in entry.values {
            encode::key_value(tables.id(Kind::Key, *key), datum.map_text(Name::as_bytes), &mut self.values);
        }
        let lane = || (tables.name(Kind::Lane, entry.lane).clone(), tables.defined_lane(entry.lane));
        slot(&mut self.lanes, entry.lane).get_or_insert_with(lane);
        let (start, phase) = (entry.tick, tables.id(Kind::Phase, entry.phase));
        *index = self.calls.len();
        self.calls.push(Call {
            start,
            end: start,
            lane: entry.lane as u32,
            phase,
            values: values_at..self.values.len(),
        });
    }

    fn leave(&mut self, piece: &Piece<'_>, index: &mut usize, _: &Tables<'_>) {
        self.calls[*index].end = piece.end;
    }
}

/// `first_ticks` has each batch's, in the order of their recording. A batch is `read` only once its time has come, so most
/// are not in memory together. `take` gets the text, with the twin lanes so far.
pub fn arrange(
    first_ticks: &[u64],
    mut read: impl FnMut(usize) -> Result<Batch>,
    mut take: impl FnMut(Vec<u8>, &[(u32, u32)]) -> Result<()>,
) -> Result<()> {
    let mut batches = Vec::from_iter(first_ticks.iter().map(|_| None::<Batch>));
    // The earliest comes first, then the longest, then the one recorded last. An unread batch comes before its calls.
    let unread = first_ticks.iter().enumerate().map(|(number, &tick)| (Reverse(tick), u64::MAX, number, 0));
    let mut next = BinaryHeap::from_iter(unread);
    let (mut arrangement, mut twins, mut lanes) = (Arrangement::default(), Vec::new(), HashMap::<Name, u32>::new());
    while let Some((_, _, number, mut index)) = next.pop() {
        if let Some(batch) = &batches[number] {
            let Call { start, end, lane, phase, ref values } = batch.calls[index];
            let call = batch::Entry { start, end, lane, phase, values: &batch.values[values.clone()] };
            let Ok(()) = arrangement.add(&call, |lane| {
                let spare = MAX_ID.saturating_sub(twins.len() as u32);
                twins.push((spare, lane));
                Ok::<_, Infallible>(spare)
            });
            index += 1;
        } else {
            let batch = batches[number].insert(read(number)?);
            let first_of_name =
                |lane: Option<(Name, u32)>| lane.map_or(0, |(name, id)| *lanes.entry(name).or_insert(id));
            let ids = Vec::from_iter(batch.lanes.drain(..).map(first_of_name));
            batch.calls.iter_mut().for_each(|call| call.lane = ids[call.lane as usize]);
        }
        match batches[number].as_ref().and_then(|batch| batch.calls.get(index)) {
            Some(call) => next.push((Reverse(call.start), call.end, number, index)),
            None => batches[number] = None,
        }
        if arrangement.text.len() >= CHUNK_LEN {
            take(std::mem::take(&mut arrangement.text), &twins)?;
        }
    }
    arrangement.leave_until(u64::MAX);
    take(arrangement.text, &twins)
}
