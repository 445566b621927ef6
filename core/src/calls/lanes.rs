//! A stream's lanes: who holds each, and which calls are open on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use ppamltracer_format::name_table::NameTable;

use super::call::{self, Call};
use super::stack::CallStack;
use super::task_table::TaskTable;
use crate::base::{Id, Result};

/// This many of a lane's innermost calls are searched without the index.
const NEAR: usize = 16;

/// Whose calls nest on a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// Counts the threads that have had this stream.
    Thread(u64),
    Task(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneHolder {
    Nobody,
    Thread,
    /// Held while the task has a call open, or for as long as it has a name.
    Task(u64),
    Span,
    /// Its caller has ended or moved on, and left calls open.
    LeftBy(Caller),
}

#[derive(Debug)]
#[repr(C, align(128))]
pub struct Lane {
    pub calls: CallStack,
    pub id: Id,
    pub holder: LaneHolder,
    /// The phases of starts beyond the greatest depth whose stops are still to come, and how many each has.
    pub too_deep: BTreeMap<Id, u64>,
    /// Tells a span from earlier ones on this lane.
    pub generation: u32,
    /// It is in [`Lanes::changed`].
    is_changed: bool,
    /// The pool of the lanes with its name, if it has one.
    pool: Option<usize>,
}

#[derive(Default)]
struct Pool {
    /// It has room for all the members.
    idle: Vec<usize>,
    members: usize,
}

/// Lanes return to a pool, so their number follows concurrency. Methods that the quick path uses cannot panic.
pub struct Lanes {
    all: Vec<Lane>,
    unnamed: Pool,
    named: Vec<Pool>,
    pools_by_name: NameTable<usize>,
    /// The task that last needed a lane. It keeps that lane outside `tasks`, even between calls,
    /// so tasks that do not interleave never touch the table.
    newest_task: Option<(u64, usize)>,
    /// The task that was last given a name, such as a program's main one. It is spared the table too.
    newest_named: Option<(u64, usize)>,
    tasks: TaskTable,
    left: BTreeSet<(Caller, usize)>,
    index: call::OpenCallIndex,
    /// Lanes that may have calls that the index lacks. It has room for all.
    changed: Vec<usize>,
}

impl Lanes {
    pub fn new() -> Self {
        Self {
            all: Vec::new(),
            unnamed: Pool::default(),
            named: Vec::new(),
            pools_by_name: NameTable::default(),
            newest_task: None,
            newest_named: None,
            tasks: TaskTable::with_room_for(1),
            left: BTreeSet::new(),
            index: call::OpenCallIndex::default(),
            changed: Vec::new(),
        }
    }

    /// Adds an idle lane.
    #[cold]
    pub fn add(&mut self, id: Id, name: Option<&[u8]>) {
        let pool = name.map(|name| self.pools_by_name.get(name).unwrap_or(self.named.len()));
        name.zip(pool).inspect(|&(name, pool)| self.pools_by_name.insert(name, pool));
        self.named.resize_with(self.pools_by_name.len(), Pool::default);
        if let Some(Pool { idle, members }) = self.pool(pool) {
            *members += 1;
            idle.reserve(*members - idle.len());
        }
        self.all.push(Lane {
            calls: CallStack::new(),
            id,
            holder: LaneHolder::Nobody,
            too_deep: BTreeMap::new(),
            // A random start keeps a forked child from mistaking its parent's spans for its own.
            generation: crate::sys::random() as u32,
            is_changed: false,
            pool,
        });
        self.changed.reserve(self.all.len() - self.changed.len());
        if self.all.len() > self.tasks.room() {
            self.list_tasks();
        }
        self.release(self.all.len() - 1);
    }

    #[inline(always)]
    fn pool(&mut self, pool: Option<usize>) -> Option<&mut Pool> {
        match pool {
            None => Some(&mut self.unnamed),
            Some(named) => self.named.get_mut(named),
        }
    }

    fn list_tasks(&mut self) {
        self.tasks = TaskTable::with_room_for(self.all.len());
        for (index, lane) in self.all.iter().enumerate() {
            if let LaneHolder::Task(task) = lane.holder
                && self.lane_kept_for(task).is_none()
            {
                self.tasks.insert(task, index);
            }
        }
    }

    /// Makes each lane's calls those that the stream's text leaves `open`, and works out the rest again.
    /// An abandoned event may have changed anything that the quick path does, but neither the index nor a name.
    pub fn repair(&mut self, open: &BTreeMap<Id, Vec<Id>>, tick: u64) {
        (self.newest_task, self.newest_named) = (None, None);
        self.named.iter_mut().chain([&mut self.unnamed]).for_each(|pool| pool.idle.clear());
        self.changed.clear();
        for index in 0..self.all.len() {
            let lane = &mut self.all[index];
            let phases = open.get(&lane.id).map_or(&[][..], Vec::as_slice);
            lane.calls.truncate(phases.len());
            let missing = &phases[lane.calls.len()..];
            missing.iter().for_each(|&phase| lane.calls.push(Call::new(phase, tick)));
            lane.is_changed = true;
            self.changed.push(index);
            let is_kept = matches!((lane.holder, lane.pool), (LaneHolder::Thread, _) | (LaneHolder::Task(_), Some(_)));
            if lane.calls.is_empty() && !is_kept {
                self.release(index);
            }
        }
        self.list_tasks();
    }

    #[inline(always)]
    pub fn get_mut(&mut self, lane: usize) -> Option<&mut Lane> {
        self.all.get_mut(lane)
    }

    /// The lane and phase of each open call, innermost first.
    pub fn open_calls(&self) -> impl Iterator<Item = (Id, Id)> {
        self.all.iter().flat_map(|lane| lane.calls.iter().rev().map(|call| (lane.id, call.phase())))
    }

    /// Takes an idle lane of this name, or of none.
    #[inline(always)]
    pub fn try_take(&mut self, name: Option<&[u8]>, holder: LaneHolder) -> Option<usize> {
        let pool = match name {
            Some(name) => Some(self.pools_by_name.get(name)?),
            None => None,
        };
        let lane = self.pool(pool)?.idle.pop()?;
        self.all.get_mut(lane)?.holder = holder;
        Some(lane)
    }

    /// The same, after `define` has supplied one if there is none.
    pub fn take(&mut self, name: Option<&[u8]>, holder: LaneHolder, define: impl Fn() -> Result<Id>) -> Result<usize> {
        loop {
            match self.try_take(name, holder) {
                Some(lane) => return Ok(lane),
                None => self.add(define()?, name),
            }
        }
    }

    #[inline(always)]
    pub fn release(&mut self, index: usize) {
        let Some(lane) = self.all.get_mut(index) else { return };
        (lane.holder, lane.generation) = (LaneHolder::Nobody, lane.generation.wrapping_add(1));
        let pool = lane.pool;
        if let Some(pool) = self.pool(pool) {
            push_if_room(&mut pool.idle, index);
        }
    }

    /// The caller gives up its lane. Open calls stay there until someone stops them.
    pub fn leave(&mut self, lane: usize, caller: Caller) {
        self.all[lane].holder = LaneHolder::LeftBy(caller);
        self.left.insert((caller, lane));
        self.release_if_done(lane);
    }

    /// Frees a lane that was only held for its open calls, once it has none.
    pub fn release_if_done(&mut self, index: usize) {
        let lane = &self.all[index];
        if !lane.calls.is_empty() {
            return;
        }
        match lane.holder {
            LaneHolder::Span => self.release(index),
            LaneHolder::LeftBy(caller) => {
                self.left.remove(&(caller, index));
                self.release(index);
            }
            LaneHolder::Task(task) => self.task_stopped(task, index),
            LaneHolder::Thread | LaneHolder::Nobody => {}
        }
    }

    pub fn is_named(&self, lane: usize, name: Option<&[u8]>) -> bool {
        self.all[lane].pool.map(Some) == name.map(|name| self.pools_by_name.get(name))
    }
}

/// Tasks.
impl Lanes {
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
        if self.all.get(index).is_some_and(|lane| lane.calls.is_empty() && lane.pool.is_none()) {
            self.tasks.remove(task);
            self.release(index);
        }
    }

    #[inline(always)]
    pub fn of_task(&self, task: u64) -> Option<usize> {
        self.lane_kept_for(task).or_else(
            #[inline(always)]
            || self.tasks.get(task),
        )
    }

    #[inline(always)]
    fn lane_kept_for(&self, task: u64) -> Option<usize> {
        match (self.newest_task, self.newest_named) {
            (Some((newest, lane)), _) if newest == task => Some(lane),
            (_, Some((named, lane))) if named == task => Some(lane),
            _ => None,
        }
    }

    /// The task's lane, which it takes now if it has none. `None` if no lane is free.
    #[inline(always)]
    pub fn try_for_task(&mut self, task: u64) -> Option<usize> {
        if let Some(lane) = self.of_task(task) {
            return Some(lane);
        }
        let lane = match self.newest_task {
            Some((_, lane)) if self.all.get(lane)?.calls.is_empty() => lane,
            _ => self.list_newest_task()?,
        };
        self.all.get_mut(lane)?.holder = LaneHolder::Task(task);
        self.newest_task = Some((task, lane));
        Some(lane)
    }

    /// Makes way for a newer task, and returns an idle lane for it.
    #[cold]
    #[inline(never)]
    fn list_newest_task(&mut self) -> Option<usize> {
        let lane = self.unnamed.idle.pop()?;
        if let Some((task, its_lane)) = self.newest_task.take() {
            self.tasks.insert(task, its_lane);
        }
        Some(lane)
    }

    /// As [`Lanes::try_for_task`], after `define` has supplied a lane if none is free.
    pub fn for_task(&mut self, task: u64, define: impl Fn() -> Result<Id>) -> Result<usize> {
        loop {
            match self.try_for_task(task) {
                Some(lane) => return Ok(lane),
                None => self.add(define()?, None),
            }
        }
    }

    /// Moves a task to a lane of this name, or back to taking lanes as it needs them.
    pub fn name_task(&mut self, task: u64, name: Option<&[u8]>, define: impl Fn() -> Result<Id>) -> Result<()> {
        if let Some(lane) = self.of_task(task) {
            if self.is_named(lane, name) {
                return Ok(());
            }
            self.tasks.remove(task);
            self.newest_task.take_if(|newest| newest.0 == task);
            self.newest_named.take_if(|named| named.0 == task);
            self.leave(lane, Caller::Task(task));
        }
        if name.is_some() {
            let lane = self.take(name, LaneHolder::Task(task), define)?;
            if let Some((earlier, its_lane)) = self.newest_named.replace((task, lane)) {
                self.tasks.insert(earlier, its_lane);
            }
        }
        Ok(())
    }
}

/// Finding and ending calls.
impl Lanes {
    /// Must come whenever a lane may have gained a call.
    #[inline(always)]
    pub fn note_change(&mut self, index: usize) {
        if let Some(lane) = self.all.get_mut(index).filter(|lane| !lane.is_changed) {
            lane.is_changed = true;
            push_if_room(&mut self.changed, index);
        }
    }

    /// The depth of a lane's latest open call of a phase.
    pub fn depth_of(&mut self, lane: usize, phase: Id) -> Option<usize> {
        let calls = &mut self.all[lane].calls;
        match (0..calls.len()).rev().take(NEAR).find(|&depth| calls[depth].answers_to(phase)) {
            None if calls.len() > NEAR => {
                self.index.add(lane, calls);
                self.index.latest_on(lane, phase).map(|(depth, _)| depth)
            }
            near => near,
        }
    }

    fn update_index(&mut self) {
        self.changed.retain(|&index| {
            let lane = &mut self.all[index];
            if lane.holder != LaneHolder::Span {
                self.index.add(index, &mut lane.calls);
            }
            // A thread adds to its own lane without telling.
            lane.is_changed = lane.holder == LaneHolder::Thread;
            lane.is_changed
        });
    }

    /// The start and lane of the latest open call of a phase, spans excepted.
    pub fn latest_open(&mut self, phase: Id) -> Option<(u64, usize)> {
        self.update_index();
        self.index.latest(phase)
    }

    /// The lane with the latest open call of a phase, among those that the caller has left.
    pub fn latest_left_by(&mut self, caller: Caller, phase: Id) -> Option<usize> {
        self.left.range((caller, 0)..=(caller, usize::MAX)).next()?;
        self.latest_open(phase)?;
        let left = self.left.range((caller, 0)..=(caller, usize::MAX));
        left.filter_map(|&(_, lane)| Some((self.index.latest_on(lane, phase)?.1, lane))).max().map(|(_, lane)| lane)
    }

    /// Makes a lane's latest call of a phase answer only to a reservation. `false` if there is none.
    pub fn reserve(&mut self, lane: usize, phase: Id, reservation: u64) -> bool {
        let depth = self.depth_of(lane, phase);
        depth.inspect(|&depth| self.index.reserve(lane, &mut self.all[lane].calls[depth], reservation)).is_some()
    }

    pub fn pop(&mut self, lane: usize) -> Option<Call> {
        self.all[lane].calls.pop().inspect(|call| self.index.remove(lane, call))
    }

    /// Opens a call again that has been popped.
    pub fn resume(&mut self, lane: usize, call: Call) {
        self.all[lane].calls.push(call.unindexed());
        self.note_change(lane);
    }
}

impl Index<usize> for Lanes {
    type Output = Lane;

    fn index(&self, lane: usize) -> &Lane {
        &self.all[lane]
    }
}

impl IndexMut<usize> for Lanes {
    fn index_mut(&mut self, lane: usize) -> &mut Lane {
        &mut self.all[lane]
    }
}

/// `Vec::push` would bring a call to the allocator onto the quick path.
#[inline(always)]
fn push_if_room<T>(items: &mut Vec<T>, item: T) {
    let len = items.len();
    if let Some(slot) = items.spare_capacity_mut().first_mut() {
        slot.write(item);
        // A signal handler that jumps away must not leave the length ahead of the item.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
        // SAFETY: the element at `len` has just been written.
        unsafe { items.set_len(len + 1) };
    }
}
