//! The lanes of a timeline. Those of one name that never overlap are drawn as one, as they are one row of a table.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::block::Row;
use crate::name::Name;

/// A stream's id, and a lane's index in its tables.
pub type LaneKey = (u32, usize);

#[derive(Debug, Default, Serialize)]
pub struct Lane {
    pub name: Name,
    pub rows: Vec<Row>,
    /// From this tick on, it has only the calls that a size budget has kept.
    pub kept_from: Option<u64>,
    /// Its one row has the self times of all calls, from a size budget's slices of time.
    pub is_sliced: bool,
}

struct Packed {
    lane: Lane,
    /// The first and last tick of each lane in it.
    spans: BTreeMap<(u64, u64), LaneKey>,
}

impl Packed {
    fn has_room(&self, span: (u64, u64)) -> bool {
        self.spans.range(..=span).next_back().is_none_or(|(before, _)| before.1 <= span.0 && *before != span)
            && self.spans.range(span..).next().is_none_or(|(after, _)| span.1 <= after.0)
    }
}

pub struct Lanes {
    /// By the name's rank.
    packed: BTreeMap<usize, Vec<Packed>>,
    count: usize,
    limit: usize,
    pub lacks_some: bool,
}

impl Lanes {
    pub fn new(limit: usize) -> Self {
        Self { packed: BTreeMap::new(), count: 0, limit, lacks_some: false }
    }

    pub fn add(&mut self, rank: usize, key: LaneKey, lane: Lane) {
        let spans = lane.rows.iter().map(Row::span);
        let Some(span) = spans.reduce(ppamltracer_engine::hull).flatten() else { return };
        let namesakes = self.packed.entry(rank).or_default();
        let is_plain = |lane: &Lane| !lane.is_sliced && lane.kept_from.is_none();
        match namesakes.iter_mut().find(|it| is_plain(&lane) && is_plain(&it.lane) && it.has_room(span)) {
            Some(Packed { lane: Lane { rows, .. }, spans }) => {
                spans.insert(span, key);
                rows.resize_with(rows.len().max(lane.rows.len()), Row::default);
                rows.iter_mut().zip(lane.rows).for_each(|(row, more)| row.0.extend(more.0));
            }
            None => {
                namesakes.push(Packed { lane, spans: BTreeMap::from([(span, key)]) });
                self.count += 1;
            }
        }
        while let Some(mut idlest) = self.packed.last_entry().filter(|_| self.count > self.limit) {
            idlest.get_mut().pop();
            idlest.get().is_empty().then(|| idlest.remove());
            (self.count, self.lacks_some) = (self.count - 1, true);
        }
    }

    /// In the order of their names, and for each that was added, its first row and the number of rows.
    pub fn finish(self) -> (Vec<Lane>, HashMap<LaneKey, (usize, usize)>) {
        let mut packed = Vec::from_iter(self.packed.into_values().flatten());
        packed.sort_by_cached_key(|it| {
            (natural_order(&it.lane.name), it.spans.values().min().copied(), !it.lane.is_sliced)
        });
        let (mut rows_of, mut first) = (HashMap::new(), 0);
        for Packed { lane, spans } in &mut packed {
            lane.rows.iter_mut().for_each(|row| row.0.sort_by_key(|block| (block.start, block.end)));
            rows_of.extend(spans.values().filter(|_| !lane.is_sliced).map(|&key| (key, (first, lane.rows.len()))));
            first += lane.rows.len();
        }
        (packed.into_iter().map(|it| it.lane).collect(), rows_of)
    }
}

/// Puts "chain 2" before "chain 10".
fn natural_order(name: &Name) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}
