//! A stream's lanes: who holds each, and which calls are open on it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::{Index, IndexMut};

use crate::error::Result;
use crate::store::encode::Tag;

/// The most calls that may be open on one lane. Deeper ones are counted as lost.
pub const MAX_DEPTH: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub phase: Tag,
    pub start: u64,
}

/// Whose calls nest on a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Counts the threads that have had this stream.
    Thread(u64),
    Task(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    Thread,
    /// Held while the task has a call open, or for as long as it has a name.
    Task(u64),
    Span,
    /// Its caller has ended or moved on, and left calls open.
    LeftBy(Caller),
}

#[derive(Debug)]
pub struct Lane {
    /// Its capacity is a power of two.
    pub calls: Vec<Call>,
    pub tag: Tag,
    pub holder: Holder,
    /// Starts beyond [`MAX_DEPTH`] whose stops are still to come.
    pub too_deep: u64,
    /// Tells a span from earlier ones on this lane.
    pub generation: u32,
    name: Option<Box<[u8]>>,
}

impl Lane {
    /// The depth of the latest open call of a phase.
    #[inline(always)]
    pub fn depth_of(&self, phase: Tag) -> Option<usize> {
        self.calls.iter().rposition(|call| call.phase == phase)
    }
}

/// Lanes return to a pool, so their number follows concurrency.
pub struct Lanes {
    all: Vec<Lane>,
    idle: Vec<usize>,
    idle_by_name: HashMap<Box<[u8]>, Vec<usize>>,
    /// The task that last needed a lane. It keeps that lane outside `tasks`, even between calls,
    /// so tasks that do not interleave never touch the map.
    newest_task: Option<(u64, usize)>,
    /// The task that was last given a name, such as a program's main one. It is spared the map too.
    newest_named: Option<(u64, usize)>,
    tasks: HashMap<u64, usize, BuildHasherDefault<TaskHasher>>,
}

impl Lanes {
    pub fn new() -> Self {
        Self {
            all: Vec::new(),
            idle: Vec::new(),
            idle_by_name: HashMap::new(),
            newest_task: None,
            newest_named: None,
            tasks: HashMap::default(),
        }
    }

    /// Adds an idle lane.
    #[cold]
    pub fn add(&mut self, tag: Tag, name: Option<&[u8]>) {
        // A random start keeps a forked child from mistaking its parent's spans for its own.
        let generation = crate::sys::random() as u32;
        let name = name.map(Box::from);
        self.all.push(Lane {
            calls: Vec::with_capacity(8),
            tag,
            holder: Holder::Nobody,
            too_deep: 0,
            generation,
            name,
        });
        self.release(self.all.len() - 1);
    }

    #[inline(always)]
    pub fn get_mut(&mut self, lane: usize) -> Option<&mut Lane> {
        self.all.get_mut(lane)
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Lane)> {
        self.all.iter().enumerate()
    }

    /// Takes an idle lane that has no name.
    #[inline(always)]
    pub fn try_take(&mut self, holder: Holder) -> Option<usize> {
        let lane = self.idle.pop()?;
        self.all.get_mut(lane)?.holder = holder;
        Some(lane)
    }

    /// Takes an idle lane of this name, after `define` has supplied one if there is none.
    pub fn take(&mut self, name: Option<&[u8]>, holder: Holder, define: impl Fn() -> Result<Tag>) -> Result<usize> {
        loop {
            let idle = match name {
                None => self.idle.pop(),
                Some(name) => self.idle_by_name.get_mut(name).and_then(Vec::pop),
            };
            match idle {
                Some(lane) => {
                    self.all[lane].holder = holder;
                    return Ok(lane);
                }
                None => self.add(define()?, name),
            }
        }
    }

    #[inline(always)]
    pub fn release(&mut self, index: usize) {
        let lane = &mut self.all[index];
        lane.holder = Holder::Nobody;
        lane.generation = lane.generation.wrapping_add(1);
        if lane.name.is_none() { self.idle.push(index) } else { self.release_named(index) }
    }

    #[cold]
    #[inline(never)]
    fn release_named(&mut self, index: usize) {
        self.idle_by_name.entry(self.all[index].name.clone().unwrap_or_default()).or_default().push(index);
    }

    /// The caller gives up its lane. Open calls stay there until someone stops them.
    pub fn leave(&mut self, lane: usize, caller: Caller) {
        self.all[lane].holder = Holder::LeftBy(caller);
        self.release_if_done(lane);
    }

    /// Frees a lane that was only held for its open calls, once it has none.
    pub fn release_if_done(&mut self, index: usize) {
        let lane = &self.all[index];
        if !lane.calls.is_empty() {
            return;
        }
        match lane.holder {
            Holder::Span | Holder::LeftBy(_) => self.release(index),
            Holder::Task(task) => self.task_stopped(task, index),
            Holder::Thread | Holder::Nobody => {}
        }
    }

    /// As [`Lanes::release_if_done`], for a lane known to be this task's.
    #[inline(always)]
    pub fn task_stopped(&mut self, task: u64, index: usize) {
        if self.lane_kept_for(task).is_none() {
            self.release_listed_task(task, index);
        }
    }

    #[cold]
    #[inline(never)]
    fn release_listed_task(&mut self, task: u64, index: usize) {
        if self.all[index].calls.is_empty() && self.all[index].name.is_none() {
            self.tasks.remove(&task);
            self.release(index);
        }
    }

    #[inline(always)]
    pub fn of_task(&self, task: u64) -> Option<usize> {
        match self.lane_kept_for(task) {
            None if !self.tasks.is_empty() => self.of_listed_task(task),
            kept => kept,
        }
    }

    #[inline(always)]
    fn lane_kept_for(&self, task: u64) -> Option<usize> {
        match (self.newest_task, self.newest_named) {
            (Some((newest, lane)), _) if newest == task => Some(lane),
            (_, Some((named, lane))) if named == task => Some(lane),
            _ => None,
        }
    }

    #[cold]
    #[inline(never)]
    fn of_listed_task(&self, task: u64) -> Option<usize> {
        self.tasks.get(&task).copied()
    }

    /// The task's lane, which it takes now if it has none. `None` if no lane is free.
    #[inline(always)]
    pub fn try_for_task(&mut self, task: u64) -> Option<usize> {
        if let Some(lane) = self.of_task(task) {
            return Some(lane);
        }
        let lane = match self.newest_task {
            Some((_, lane)) if self.all[lane].calls.is_empty() => lane,
            _ => self.list_newest_task()?,
        };
        self.all[lane].holder = Holder::Task(task);
        self.newest_task = Some((task, lane));
        Some(lane)
    }

    /// Makes way for a newer task, and returns an idle lane for it.
    #[cold]
    #[inline(never)]
    fn list_newest_task(&mut self) -> Option<usize> {
        let lane = self.idle.pop()?;
        self.tasks.extend(self.newest_task.take());
        Some(lane)
    }

    /// As [`Lanes::try_for_task`], after `define` has supplied a lane if none is free.
    pub fn for_task(&mut self, task: u64, define: impl Fn() -> Result<Tag>) -> Result<usize> {
        loop {
            match self.try_for_task(task) {
                Some(lane) => return Ok(lane),
                None => self.add(define()?, None),
            }
        }
    }

    /// Moves a task to a lane of this name, or back to taking lanes as it needs them.
    pub fn name_task(&mut self, task: u64, name: Option<&[u8]>, define: impl Fn() -> Result<Tag>) -> Result<()> {
        if let Some(lane) = self.of_task(task) {
            if self.all[lane].name.as_deref() == name {
                return Ok(());
            }
            self.tasks.remove(&task);
            self.newest_task.take_if(|newest| newest.0 == task);
            self.newest_named.take_if(|named| named.0 == task);
            self.leave(lane, Caller::Task(task));
        }
        if name.is_some() {
            let lane = self.take(name, Holder::Task(task), define)?;
            self.tasks.extend(self.newest_named.replace((task, lane)));
        }
        Ok(())
    }

    pub fn is_named(&self, lane: usize, name: &[u8]) -> bool {
        self.all[lane].name.as_deref() == Some(name)
    }

    /// The start and lane of the latest open call of a phase, among the lanes of certain holders.
    pub fn latest_open(&self, phase: Tag, among: impl Fn(Holder) -> bool) -> Option<(u64, usize)> {
        let open = |(index, lane): (usize, &Lane)| Some((lane.calls[lane.depth_of(phase)?].start, index));
        self.iter().filter(|(_, lane)| among(lane.holder)).filter_map(open).max()
    }
}

impl Index<usize> for Lanes {
    type Output = Lane;

    #[inline(always)]
    fn index(&self, lane: usize) -> &Lane {
        &self.all[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: usize) -> &mut Lane {
        &mut self.all[lane]
    }
}

/// One folded multiplication. The standard hasher would cost as much as the rest of the event.
#[derive(Default)]
struct TaskHasher(u64);

impl Hasher for TaskHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, task: u64) {
        let product = u128::from(self.0 ^ task) * 0x9e37_79b9_7f4a_7c15;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
