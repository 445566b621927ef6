//! Which lane each task has. Unlike a `HashMap`, it neither allocates nor panics, so the quick path may change it.

use std::cell::Cell;

const NONE: u32 = u32::MAX;

/// A hash table whose chains run through one entry for each lane.
pub struct TaskTable {
    buckets: Vec<Cell<u32>>,
    /// Each lane's task, and the next lane in its chain.
    entries: Vec<(Cell<u64>, Cell<u32>)>,
}

impl TaskTable {
    pub fn with_room_for(lanes: usize) -> Self {
        let len = lanes.next_power_of_two();
        Self { buckets: vec![Cell::new(NONE); len], entries: vec![(Cell::new(0), Cell::new(NONE)); len] }
    }

    pub fn room(&self) -> usize {
        self.entries.len()
    }

    /// The link to the task's lane, or else the end of its chain.
    #[inline(always)]
    fn link_to(&self, task: u64) -> Option<&Cell<u32>> {
        let product = u128::from(task) * 0x9e37_79b9_7f4a_7c15;
        let mut link = self.buckets.get((product ^ product >> 64) as usize & self.buckets.len().wrapping_sub(1))?;
        while let Some((_, next)) = self.entries.get(link.get() as usize).filter(|entry| entry.0.get() != task) {
            link = next;
        }
        Some(link)
    }

    #[inline(always)]
    pub fn get(&self, task: u64) -> Option<usize> {
        self.link_to(task).map(Cell::get).filter(|&lane| lane != NONE).map(|lane| lane as usize)
    }

    /// Neither the task nor the lane may be in the table.
    pub fn insert(&mut self, task: u64, lane: usize) {
        if let (Some(end), Some(entry)) = (self.link_to(task), self.entries.get(lane)) {
            entry.0.set(task);
            entry.1.set(NONE);
            end.set(lane as u32);
        }
    }

    pub fn remove(&mut self, task: u64) {
        if let Some(link) = self.link_to(task)
            && let Some((_, next)) = self.entries.get(link.get() as usize)
        {
            link.set(next.get());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_hash_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model, mut free) = (TaskTable::with_room_for(16), HashMap::new(), Vec::from_iter(0..16));
        for task in std::iter::repeat_with(|| random.u64(..24) << 12).take(5000) {
            assert_eq!(table.get(task), model.get(&task).copied());
            if let Some(lane) = model.remove(&task) {
                table.remove(task);
                free.push(lane);
            } else if let Some(lane) = free.pop() {
                table.insert(task, lane);
                model.insert(task, lane);
            }
        }
    }
}
