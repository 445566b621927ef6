//! The phases, lanes, keys and counters that one stream uses, numbered from 0 as they turn up.

use foldhash::HashMap;
use ppamltracer_format::definitions::Kind;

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
    tables: [Table<'a>; Kind::ALL.len()],
    /// The number of each pair of lane and phase. Few of all possible pairs may occur.
    pub cells: HashMap<(usize, usize), usize>,
}

impl<'a> Tables<'a> {
    pub fn new(trace: &'a Trace, stream: &'a Stream) -> Self {
        Self { trace, stream, tables: Default::default(), cells: HashMap::default() }
    }

    pub fn cell(&mut self, lane: usize, phase: usize) -> usize {
        let next = self.cells.len();
        *self.cells.entry((lane, phase)).or_insert(next)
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
        let table = &mut self.tables[kind as usize];
        if let Some(&index) = table.sparse.get(&id) {
            return index;
        }
        let definition = self.trace.definition(self.stream, kind, id);
        let name = definition.map_or_else(|| Name::new(format!("{} {id}", kind.noun())), |known| known.name.clone());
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

    /// A phase's index, unless the selection leaves it out.
    pub fn chosen(&mut self, id: u32) -> Option<usize> {
        let phase = self.index(Kind::Phase, id);
        self.trace.is_chosen(self.name(Kind::Phase, phase)).then_some(phase)
    }

    pub fn id(&self, kind: Kind, index: usize) -> u32 {
        self.tables[kind as usize].entries[index].0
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
