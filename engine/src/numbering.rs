//! A stream uses few of its trace's ids, so those get indexes from 0 as they turn up.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasherDefault, Hasher};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::{MAX_ID, MarkerKey, OWN_TIME_KEY_ID};

/// A key of ours, whose value is not the program's.
#[derive(Clone, Copy)]
pub enum BuiltInKey {
    Mark(MarkerKey),
    /// It states the self time of a call that a size budget has kept.
    OwnTime,
}

/// What a walker needs to know of a stream's ids.
pub trait Indexer {
    /// How its observers can fail.
    type Error;

    fn index(&mut self, kind: Kind, id: u32) -> usize;
    fn own_key(&mut self, id: u32) -> Option<BuiltInKey>;

    /// The value that a sample's bits stand for.
    fn sampled(&self, _counter: usize, bits: u64) -> f64 {
        f64::from_bits(bits)
    }
}

/// The indexer for our own streams, which needs no names.
#[derive(Debug, Default)]
pub struct Numbering {
    /// By kind and index. A twin lane has the id of the lane that it stands for.
    pub ids: [Vec<u32>; Kind::ALL.len()],
    /// Whether the stream has been folded before, so that its calls may state their self times.
    pub has_own_times: bool,
    indexes: Map<(usize, u32), usize>,
    /// The spare id of each lane's first twin, of its second, and so on.
    twins: Map<(u32, usize), u32>,
}

impl Numbering {
    pub fn of_ids(ids: [Vec<u32>; Kind::ALL.len()]) -> Self {
        let mut indexes = Map::default();
        for (kind, ids) in ids.iter().enumerate() {
            indexes.extend(ids.iter().enumerate().rev().map(|(index, &id)| ((kind, id), index)));
        }
        Self { ids, indexes, ..Self::default() }
    }

    pub fn id(&self, kind: Kind, index: usize) -> u32 {
        self.ids[kind as usize][index]
    }

    /// An id for a further lane of the same name, on which calls that overlap can go.
    pub(crate) fn twin(&mut self, lane: u32, rank: usize) -> u32 {
        *self.twins.entry((lane, rank)).or_insert_with(|| {
            let lanes = &mut self.ids[Kind::Lane as usize];
            let spare = MAX_ID.saturating_sub(lanes.len() as u32);
            self.indexes.insert((Kind::Lane as usize, spare), lanes.len());
            lanes.push(lane);
            spare
        })
    }
}

impl Indexer for Numbering {
    type Error = Infallible;

    fn index(&mut self, kind: Kind, id: u32) -> usize {
        let ids = &mut self.ids[kind as usize];
        *self.indexes.entry((kind as usize, id)).or_insert_with(|| {
            ids.push(id);
            ids.len() - 1
        })
    }

    fn own_key(&mut self, id: u32) -> Option<BuiltInKey> {
        let mark = MarkerKey::ALL.into_iter().find(|&mark| mark as u32 == id).map(BuiltInKey::Mark);
        mark.or((self.has_own_times && id == OWN_TIME_KEY_ID).then_some(BuiltInKey::OwnTime))
    }
}

/// A quick hash, for keys that are a few small numbers.
#[derive(Default)]
pub struct Mixer(u64);

impl Hasher for Mixer {
    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product ^ product >> 64) as u64;
    }

    #[inline(always)]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }

    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0
    }
}

pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<Mixer>>;

/// The element at `index`, after growing the vector to hold it.
#[inline(always)]
pub fn slot<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    #[inline(never)]
    fn grow<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
        items.resize_with(index + 1, T::default);
        &mut items[index]
    }
    if index < items.len() { &mut items[index] } else { grow(items, index) }
}
