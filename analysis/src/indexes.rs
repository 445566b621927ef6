//! The phases, lanes, keys and counters that one stream uses, numbered from 0 as they turn up.

use foldhash::HashMap;
use ppamltracer_engine::folds::Folded;
use ppamltracer_engine::{BuiltInKey, Indexer};
use ppamltracer_format::batch::lane_of;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::{MarkerKey, OWN_TIME_KEY_ID};

use crate::error::Error;
use crate::name::Name;
use crate::otf::definitions::Definition;
use crate::trace::{Stream, Trace};

/// Ids below this are looked up in a vector.
const DENSE_IDS: u32 = 4096;

#[derive(Default)]
struct Table<'a> {
    /// One more than the index of each id, or 0.
    dense: Vec<u32>,
    sparse: HashMap<u32, usize>,
    by_name: HashMap<Name, usize>,
    entries: Vec<(u32, Name, Option<&'a Definition>)>,
}

pub struct Tables<'a> {
    trace: &'a Trace,
    pub stream: &'a Stream,
    /// The spare ids of lanes that nothing defines, each with the lane whose name it shares.
    pub twins: Vec<(u32, u32)>,
    tables: [Table<'a>; Kind::ALL.len()],
}

impl Indexer for Tables<'_> {
    type Error = Error;

    fn index(&mut self, kind: Kind, id: u32) -> usize {
        Tables::index(self, kind, id)
    }

    fn own_key(&mut self, id: u32) -> Option<BuiltInKey> {
        if id == OWN_TIME_KEY_ID && self.stream.is_folded {
            return Some(BuiltInKey::OwnTime);
        }
        let index = self.index(Kind::Key, id);
        let name = self.name(Kind::Key, index).as_bytes();
        MarkerKey::ALL.into_iter().find(|mark| mark.name().as_bytes() == name).map(BuiltInKey::Mark)
    }

    fn sampled(&self, counter: usize, bits: u64) -> f64 {
        match self.detail(Kind::Counter, counter) & 0x1e0 {
            0x120 => f64::from_bits(bits),
            0x100 => f32::from_bits(bits as u32).into(),
            0x20 | 0x60 | 0xa0 => bits as i64 as f64,
            _ => bits as f64,
        }
    }
}

impl<'a> Tables<'a> {
    pub fn new(trace: &'a Trace, stream: &'a Stream) -> Self {
        let twins = stream.view.as_ref().map_or_else(Vec::new, |view| view.twins.clone());
        Self { trace, stream, twins, tables: Default::default() }
    }

    /// With the indexes that these figures use. They serve only to look those up.
    pub fn of_folded(trace: &'a Trace, stream: &'a Stream, folded: &Folded) -> Self {
        let mut tables = Self::new(trace, stream);
        for kind in Kind::ALL {
            let entries = folded.ids[kind as usize].iter().map(|&id| tables.entry(kind, id)).collect();
            tables.tables[kind as usize].entries = entries;
        }
        tables
    }

    fn entry(&self, kind: Kind, id: u32) -> (u32, Name, Option<&'a Definition>) {
        let defined = if kind == Kind::Lane { lane_of(&self.twins, id) } else { id };
        let definition = self.trace.definition(self.stream, kind, defined);
        let name = definition.map_or_else(|| Name::new(format!("{} {id}", kind.noun())), |known| known.name.clone());
        (id, name, definition)
    }

    /// Makes the first lane stand for all, and names it so.
    pub fn join_lanes(&mut self) {
        let lanes = &mut self.tables[Kind::Lane as usize].entries;
        if lanes.iter().any(|lane| lane.1 != lanes[0].1) {
            lanes[0].1 = Name::new([lanes[0].1.as_bytes(), b" and others"].concat());
        }
    }

    #[inline(always)]
    pub fn index(&mut self, kind: Kind, id: u32) -> usize {
        match self.tables[kind as usize].dense.get(id as usize) {
            Some(&known) if known > 0 => known as usize - 1,
            _ => self.look_up(kind, id),
        }
    }

    /// Two ids of one name share an index, except lanes: each has its own stack.
    fn look_up(&mut self, kind: Kind, id: u32) -> usize {
        if let Some(&index) = self.tables[kind as usize].sparse.get(&id) {
            return index;
        }
        let (_, name, definition) = self.entry(kind, id);
        let table = &mut self.tables[kind as usize];
        let next = table.entries.len();
        let index = if kind == Kind::Lane { next } else { *table.by_name.entry(name.clone()).or_insert(next) };
        if index == next {
            table.entries.push((id, name, definition));
        }
        if id < DENSE_IDS {
            table.dense.resize(table.dense.len().max(id as usize + 1), 0);
            table.dense[id as usize] = index as u32 + 1;
        } else {
            table.sparse.insert(id, index);
        }
        index
    }

    /// Whether the selection has this phase.
    pub fn is_chosen(&self, phase: usize) -> bool {
        self.trace.is_chosen(self.name(Kind::Phase, phase))
    }

    pub fn id(&self, kind: Kind, index: usize) -> u32 {
        self.tables[kind as usize].entries[index].0
    }

    /// A lane's id, or if that is spare, the id that has its name.
    pub fn defined_lane(&self, index: usize) -> u32 {
        lane_of(&self.twins, self.id(Kind::Lane, index))
    }

    pub fn name(&self, kind: Kind, index: usize) -> &Name {
        &self.tables[kind as usize].entries[index].1
    }

    pub fn detail(&self, kind: Kind, index: usize) -> u32 {
        self.tables[kind as usize].entries[index].2.map_or(0, |definition| definition.detail)
    }

    pub fn location(&self, phase: usize) -> Option<(Name, u32)> {
        self.trace.location(self.stream, self.tables[Kind::Phase as usize].entries[phase].2?)
    }

    /// What the stream uses and nothing defines.
    pub fn undefined(&self) -> impl Iterator<Item = (Kind, u32)> {
        // OTF does not require keys to be defined.
        [Kind::Phase, Kind::Lane, Kind::Counter].into_iter().flat_map(|kind| {
            let entries = self.tables[kind as usize].entries.iter();
            entries.filter(|entry| entry.2.is_none()).map(move |entry| (kind, entry.0))
        })
    }
}
