//! Finds the first of many lanes in which a call can nest, without trying each.

use std::cmp::max_by_key;

/// How late a call may end, if it is to fit in one of some lanes.
#[derive(Clone)]
struct LatestEnd {
    until: u64,
    /// The phases that have less room, or none, in order. They are all open on the lane that has the most.
    exceptions: Vec<(u32, Option<u64>)>,
}

impl LatestEnd {
    const EMPTY_LANE: Self = Self { until: u64::MAX, exceptions: Vec::new() };

    fn of_phase(&self, phase: u32) -> Option<u64> {
        let found = self.exceptions.binary_search_by_key(&phase, |exception| exception.0);
        found.map_or(Some(self.until), |index| self.exceptions[index].1)
    }

    fn set(&mut self, until: u64, exceptions: impl Iterator<Item = (u32, Option<u64>)>) {
        self.until = until;
        self.exceptions.clear();
        self.exceptions.extend(exceptions);
    }
}

/// A segment tree over the lanes: node 1 is the root, and the second half are the leaves.
pub struct LaneFinder(Vec<LatestEnd>);

impl Default for LaneFinder {
    fn default() -> Self {
        Self(vec![LatestEnd::EMPTY_LANE; 2])
    }
}

impl LaneFinder {
    /// The first lane whose open calls all last until `end`, and are of other phases. Unused lanes are empty.
    pub fn first_for(&mut self, phase: u32, end: u64) -> usize {
        let fits = |room: &LatestEnd| room.of_phase(phase) >= Some(end);
        if !fits(&self.0[1]) {
            self.double();
        }
        let (mut node, lanes) = (1, self.0.len() / 2);
        while node < lanes {
            node = 2 * node + usize::from(!fits(&self.0[2 * node]));
        }
        node - lanes
    }

    /// `open` has the phase and end of each of the lane's open calls, from the outermost.
    pub fn update(&mut self, lane: usize, open: &[(u32, u64)]) {
        let leaf = self.0.len() / 2 + lane;
        self.0[leaf].set(open.last().map_or(u64::MAX, |call| call.1), open.iter().map(|call| (call.0, None)));
        self.0[leaf].exceptions.sort_unstable();
        (1..=leaf.ilog2()).for_each(|level| self.join(leaf >> level));
    }

    fn join(&mut self, node: usize) {
        let (above, below) = self.0.split_at_mut(2 * node);
        let (left, right) = (&below[0], &below[1]);
        let most = max_by_key(left, right, |room| room.until);
        let rooms = most.exceptions.iter().map(|&(phase, _)| (phase, left.of_phase(phase).max(right.of_phase(phase))));
        above[node].set(most.until, rooms.filter(|room| room.1 < Some(most.until)));
    }

    fn double(&mut self) {
        let (lanes, leaves) = (self.0.len(), self.0.split_off(self.0.len() / 2));
        self.0.resize(lanes, LatestEnd::EMPTY_LANE);
        self.0.extend(leaves);
        self.0.resize(2 * lanes, LatestEnd::EMPTY_LANE);
        (1..lanes).rev().for_each(|node| self.join(node));
    }
}

#[cfg(test)]
mod tests {
    use super::LaneFinder;

    #[test]
    fn the_lane_is_the_one_that_trying_each_finds() {
        let mut widest = 0;
        for seed in 0..200 {
            let (mut random, mut rooms) = (fastrand::Rng::with_seed(seed), LaneFinder::default());
            let (phases, ends, mut lanes) = (random.u32(1..8), random.u64(1..100), vec![Vec::new(); 400]);
            for _ in 0..400 {
                let (phase, end) =
                    (random.u32(..phases), [0, u64::MAX - ends][seed as usize % 2] + random.u64(..=ends));
                let takes = |open: &Vec<(u32, u64)>| open.iter().all(|call| call.0 != phase && end <= call.1);
                let lane = rooms.first_for(phase, end);
                assert_eq!(Some(lane), lanes.iter().position(takes), "seed {seed}");
                lanes[lane].push((phase, end));
                rooms.update(lane, &lanes[lane]);
                let other = random.usize(..=lane);
                if random.bool() && lanes[other].pop().is_some() {
                    rooms.update(other, &lanes[other]);
                }
                widest = widest.max(lane);
            }
        }
        assert!(widest > 128);
    }
}
