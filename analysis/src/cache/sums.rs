//! Costs as they are added up, by the numbers of their names.

use std::hash::Hash;

use foldhash::HashMap;

use super::accesses::Accesses;
use super::costs::add;
use crate::name::Name;

pub const UNKNOWN: &str = "???";

/// Numbers things in the order in which they turn up.
pub struct Numbering<K> {
    pub keys: Vec<K>,
    numbers: HashMap<K, u32>,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Self { keys: Vec::new(), numbers: HashMap::default() }
    }
}

impl<K: Clone + Eq + Hash> Numbering<K> {
    #[inline]
    pub fn number(&mut self, key: K) -> u32 {
        *self.numbers.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len() as u32 - 1
        })
    }
}

/// Counts by key.
pub struct Table<K> {
    numbering: Numbering<K>,
    counts: Vec<i128>,
    /// The latest key and its number. The instructions of one line come together.
    last: Option<(K, u32)>,
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self { numbering: Numbering::default(), counts: Vec::new(), last: None }
    }
}

impl<K: Copy + Eq + Hash> Table<K> {
    /// `counts` has the same length each time.
    #[inline]
    pub fn add(&mut self, key: K, counts: &[i128]) {
        let number = self.last.filter(|last| last.0 == key).map_or_else(|| self.numbering.number(key), |last| last.1);
        self.last = Some((key, number));
        let start = number as usize * counts.len();
        match self.counts.get_mut(start..start + counts.len()) {
            Some(sums) => add(sums, counts),
            None => self.counts.extend_from_slice(counts),
        }
    }

    /// In the order in which the keys turned up.
    pub fn rows(&self) -> impl Iterator<Item = (K, &[i128])> {
        let width = self.counts.len().checked_div(self.numbering.keys.len()).unwrap_or(1);
        self.numbering.keys.iter().copied().zip(self.counts.chunks(width))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub object: u32,
    pub file: u32,
    pub name: u32,
}

/// A line within a function or a phase.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Point {
    pub within: u32,
    pub file: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct Sums {
    pub events: Vec<String>,
    /// Of files, functions and objects alike.
    pub names: Numbering<Name>,
    pub functions: Numbering<FunctionKey>,
    pub phases: Numbering<Name>,
    /// Phases that dumps have named but not measured.
    pub unmeasured: Numbering<Name>,
    pub phases_lack_loader: bool,
    /// The highest number of a thread. Valgrind counts them from 1 in each process, and reuses the numbers.
    pub threads: u32,
    pub function_points: Table<Point>,
    pub phase_points: Table<Point>,
    pub accesses: Accesses,
    pub commands: Numbering<Name>,
    pub caches: Numbering<Name>,
}
