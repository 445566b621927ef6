//! Calls that had already finished when they were recorded.
//!
//! They arrive in any order, while time in an OTF stream may never decrease. So they gather in a
//! side file, and a whole batch is sorted into one stream. Each entry is, little-endian:
//!
//! ```text
//! start u64 | end u64 | lane u32 | phase u32 | n u32 | n bytes of OTF key-value lines
//! ```

mod room;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use self::room::Rooms;
use crate::encode::{self, Out, Position, Tag};

pub const FIXED_LEN: usize = 28;

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub start: u64,
    pub end: u64,
    pub lane: u32,
    pub phase: u32,
    pub values: &'a [u8],
}

impl<'a> Entry<'a> {
    /// What comes before `values_len` bytes of values.
    #[inline(always)]
    pub fn put_head(&self, values_len: usize, out: &mut impl Out) {
        [self.start, self.end].into_iter().for_each(|time| out.put(time.to_le_bytes(), 8));
        [self.lane, self.phase, values_len as u32].into_iter().for_each(|number| out.put(number.to_le_bytes(), 4));
    }

    fn decode(log: &mut &'a [u8]) -> Option<Self> {
        let mut time = || Some(u64::from_le_bytes(log.split_off(..8)?.try_into().ok()?));
        let (start, end) = (time()?, time()?);
        let mut number = || Some(u32::from_le_bytes(log.split_off(..4)?.try_into().ok()?));
        let (lane, phase, len) = (number()?, number()?, number()?);
        Some(Self { start, end: end.max(start), lane, phase, values: log.split_off(..len as usize)? })
    }

    pub fn all(mut log: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::decode(&mut log))
    }
}

struct Lane {
    tag: Tag,
    /// The phase and end of each open call.
    open: Vec<(u32, u64)>,
    /// Its family's index, and its own in that.
    place: (usize, usize),
}

/// A lane and its twins. A call nests in one that contains it, but two calls of one phase are concurrent, not recursive.
#[derive(Default)]
struct Family {
    lanes: Vec<usize>,
    rooms: Rooms,
}

#[derive(Default)]
struct Arrangement {
    text: Vec<u8>,
    lanes: Vec<Lane>,
    families: Vec<Family>,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    position: Position,
}

impl Arrangement {
    fn leave_until(&mut self, tick: u64) {
        while let Some(Reverse((end, lane))) = self.ends.peek().copied().filter(|next| next.0.0 <= tick) {
            self.ends.pop();
            self.position.move_to(end, self.lanes[lane].tag, &mut self.text);
            if let Some((phase, _)) = self.lanes[lane].open.pop() {
                encode::leave(Tag::new(phase), &mut self.text);
            }
            self.update_room(lane);
        }
    }

    fn enter(&mut self, call: &Entry<'_>, lane: usize) {
        self.position.move_to(call.start, self.lanes[lane].tag, &mut self.text);
        self.text.extend_from_slice(call.values);
        encode::enter(Tag::new(call.phase), &mut self.text);
        self.lanes[lane].open.push((call.phase, call.end));
        self.ends.push(Reverse((call.end, lane)));
        self.update_room(lane);
    }

    fn update_room(&mut self, lane: usize) {
        let Lane { open, place: (family, twin), .. } = &self.lanes[lane];
        self.families[*family].rooms.update(*twin, open);
    }
}

/// A batch as a well-nested events file; empty for an empty batch. Where calls on a lane overlap,
/// `twin_of` supplies another lane of the same name.
pub fn arrange<E>(log: &[u8], mut twin_of: impl FnMut(u32) -> Result<u32, E>) -> Result<Vec<u8>, E> {
    let mut calls: Vec<Entry<'_>> = Entry::all(log).collect();
    // Of two calls with the same times, the one recorded later finished later, so it goes outside.
    calls.reverse();
    calls.sort_by_key(|call| (call.start, Reverse(call.end)));

    let (mut arrangement, mut family_of) = (Arrangement::default(), HashMap::new());
    for call in &calls {
        arrangement.leave_until(call.start);
        let Arrangement { lanes, families, .. } = &mut arrangement;
        let index = *family_of.entry(call.lane).or_insert_with(|| {
            families.push(Family::default());
            families.len() - 1
        });
        let family = &mut families[index];
        let twin = family.rooms.first_for(call.phase, call.end);
        if twin == family.lanes.len() {
            let id = if twin == 0 { call.lane } else { twin_of(call.lane)? };
            family.lanes.push(lanes.len());
            lanes.push(Lane { tag: Tag::new(id), open: Vec::new(), place: (index, twin) });
        }
        let lane = family.lanes[twin];
        arrangement.enter(call, lane);
    }
    arrangement.leave_until(u64::MAX);
    Ok(arrangement.text)
}

/// As [`arrange`], with spare ids for the twins, from the largest down. Also returns each, with the lane that it stands for.
pub fn arrange_with_spare_lanes(log: &[u8]) -> (Vec<u8>, Vec<(u32, u32)>) {
    let mut twins = Vec::new();
    let Ok(text) = arrange(log, |lane| {
        twins.push((Tag::MAX_ID - twins.len() as u32, lane));
        Ok::<_, std::convert::Infallible>(twins[twins.len() - 1].0)
    });
    (text, twins)
}

/// The lane that an id stands for, given the twins from [`arrange_with_spare_lanes`].
#[inline]
pub fn lane_of(twins: &[(u32, u32)], id: u32) -> u32 {
    twins.get(Tag::MAX_ID.wrapping_sub(id) as usize).map_or(id, |twin| twin.1)
}
