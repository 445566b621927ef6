//! Sorts a batch of finished calls into a well-nested stream.

mod room;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use ppamltracer_format::batch::Entry;
use ppamltracer_format::encode::{self, MAX_ID, Position};

use self::room::LaneFinder;

struct Lane {
    id: u32,
    /// The phase and end of each open call.
    open: Vec<(u32, u64)>,
    /// Its family's index, and its own in that.
    place: (usize, usize),
}

/// A lane and its twins. A call nests in one that contains it, but two calls of one phase are concurrent, not recursive.
#[derive(Default)]
struct TwinLanes {
    lanes: Vec<usize>,
    rooms: LaneFinder,
}

/// Makes a well-nested stream of calls that come in the order of their starts, and of equal starts the longest first.
#[derive(Default)]
pub struct Arrangement {
    /// Its caller may take what is here at any time.
    pub text: Vec<u8>,
    /// By the calls' lanes.
    family_of: HashMap<u32, usize>,
    lanes: Vec<Lane>,
    families: Vec<TwinLanes>,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    position: Position,
}

impl Arrangement {
    /// Where calls on a lane overlap, `twin_of` supplies another lane of the same name.
    pub fn add<E>(&mut self, call: &Entry<'_>, twin_of: impl FnOnce(u32) -> Result<u32, E>) -> Result<(), E> {
        self.leave_until(call.start);
        let index = *self.family_of.entry(call.lane).or_insert_with(|| {
            self.families.push(TwinLanes::default());
            self.families.len() - 1
        });
        let family = &mut self.families[index];
        let twin = family.rooms.first_for(call.phase, call.end);
        if twin == family.lanes.len() {
            let id = if twin == 0 { call.lane } else { twin_of(call.lane)? };
            family.lanes.push(self.lanes.len());
            self.lanes.push(Lane { id, open: Vec::new(), place: (index, twin) });
        }
        let lane = family.lanes[twin];
        self.enter(call, lane);
        Ok(())
    }

    /// Ends the calls that end by this tick.
    pub fn leave_until(&mut self, tick: u64) {
        while let Some(Reverse((end, lane))) = self.ends.peek().copied().filter(|next| next.0.0 <= tick) {
            self.ends.pop();
            self.position.move_to(end, self.lanes[lane].id, &mut self.text);
            if let Some((phase, _)) = self.lanes[lane].open.pop() {
                encode::leave(phase, &mut self.text);
            }
            self.update_room(lane);
        }
    }

    fn enter(&mut self, call: &Entry<'_>, lane: usize) {
        self.position.move_to(call.start, self.lanes[lane].id, &mut self.text);
        self.text.extend_from_slice(call.values);
        encode::enter(call.phase, &mut self.text);
        self.lanes[lane].open.push((call.phase, call.end));
        self.ends.push(Reverse((call.end, lane)));
        self.update_room(lane);
    }

    fn update_room(&mut self, lane: usize) {
        let Lane { open, place: (family, twin), .. } = &self.lanes[lane];
        self.families[*family].rooms.update(*twin, open);
    }
}

/// A batch as a well-nested events file; empty for an empty batch.
pub fn arrange<E>(log: &[u8], mut twin_of: impl FnMut(u32) -> Result<u32, E>) -> Result<Vec<u8>, E> {
    let mut calls: Vec<Entry<'_>> = Entry::all(log).collect();
    // Of two calls with the same times, the one recorded later finished later, so it goes outside.
    calls.reverse();
    calls.sort_by_key(|call| (call.start, Reverse(call.end)));

    let mut arrangement = Arrangement::default();
    calls.iter().try_for_each(|call| arrangement.add(call, &mut twin_of))?;
    arrangement.leave_until(u64::MAX);
    Ok(arrangement.text)
}

/// As [`arrange`], with spare ids for the twins, from the largest down. Also returns each, with the lane that it stands for.
pub fn arrange_with_spare_lanes(log: &[u8]) -> (Vec<u8>, Vec<(u32, u32)>) {
    let mut twins = Vec::new();
    let Ok(text) = arrange(log, |lane| {
        twins.push((MAX_ID - twins.len() as u32, lane));
        Ok::<_, std::convert::Infallible>(twins[twins.len() - 1].0)
    });
    (text, twins)
}
