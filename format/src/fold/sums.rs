//! The figures as a folder works on them: flat sums that the usual call changes, and the maps that those go into.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::mem;

use super::call::Call;
use super::figures::{CounterFigures, Figures, Grouping, MAX_LEVELS, MAX_NODES, Node, Slice, Times, bucket_of, hull};
use crate::delay::CallDelays;
use crate::encode::Tag;

/// A phase is grouped under at most this many keys.
const MAX_KEYS: usize = 32;

/// For keys that are a few small numbers, which the program itself has chosen.
#[derive(Default)]
pub struct Mixer(u64);

impl Hasher for Mixer {
    #[inline(always)]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product ^ product >> 64) as u64;
    }

    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        self.0
    }
}

pub type Map<K, V> = HashMap<K, V, BuildHasherDefault<Mixer>>;

/// A lane and a node of the tree: where a call starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context(u64);

impl Context {
    pub fn root(lane: u32) -> Self {
        Self(u64::from(lane) << 32)
    }

    fn lane(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn node(self) -> u32 {
        self.0 as u32
    }
}

/// A phase in one context.
pub struct Site {
    pub phase: u32,
    /// Its indexes among the phases, and among the counts of open calls.
    pub sums: u32,
    pub cell: u32,
    /// The length of its enter's line.
    pub line_len: u32,
    pub outer: Context,
    pub inner: Context,
    pub calls: u64,
    pub unfinished: u64,
    own: u64,
    /// All its pieces, and those of them that a call of the phase encloses.
    pieces: Pieces,
    recursive: Pieces,
    is_pruned: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Pieces {
    count: u64,
    time: u64,
    nested: u64,
}

impl Pieces {
    #[inline(always)]
    fn add(&mut self, count: u64, time: u64, nested: u64) {
        (self.count, self.time) = (self.count + count, self.time.wrapping_add(time));
        self.nested = self.nested.wrapping_add(nested);
    }

    /// As the total of some times, without those pieces that are `within` others.
    fn in_total(self, within: Self, times: Times) -> Times {
        let (total, nested) = (self.time.wrapping_sub(within.time), self.nested.wrapping_sub(within.nested));
        Times { total, outermost: self.count - within.count, nested, ..times }
    }
}

impl Site {
    /// `open` counts the open calls of its lane and phase. Returns whether none is left.
    #[inline(always)]
    pub fn end_piece(&mut self, duration: u64, own: u64, nested: u64, open: &mut u32) -> bool {
        (self.own, *open) = (self.own.wrapping_add(own), *open - 1);
        self.pieces.add(1, duration, nested);
        if *open > 0 {
            self.recursive.add(1, duration, nested);
        }
        *open == 0
    }
}

/// What most calls need of their site. It is one cache line, so that a long loop's all stay in the first-level cache.
#[repr(align(64))]
pub struct Entrance {
    /// The enter's line as a word, and the bits of a word that it takes.
    line: u64,
    mask: u64,
    outer: Context,
    /// The site that was entered next the last time. Programs repeat themselves, so this saves looking it up.
    pub next: u32,
    pub line_len: u16,
    /// While this is not 0, calls that are shorter and have none inside are only counted, by their durations.
    pub brief_below: u16,
    pub briefs: [u32; BRIEF_TICKS],
}

pub const BRIEF_TICKS: usize = 8;

impl Entrance {
    #[inline(always)]
    pub fn matches(&self, text: &[u8; 8], context: Context) -> bool {
        u64::from_le_bytes(*text) & self.mask == self.line && self.outer == context
    }
}

/// A phase's calls that started in the current slice of time, and are not in the figures yet.
pub struct PhaseSums {
    /// Calls shorter than this need nothing but [`PhaseSums::add`].
    pub usual_below: u64,
    counts: Vec<u64>,
    used_buckets: Vec<usize>,
    sum: u64,
    min: u64,
    max: u64,
    own: u64,
    recursive: u64,
    id: u32,
    /// Of all its calls. The count stops once they are many.
    pub longest: Option<u64>,
    pub ended: u32,
    /// The fresh figures group it under some key.
    pub is_grouped: bool,
}

impl PhaseSums {
    #[inline(always)]
    pub fn add(&mut self, duration: u64, own: u64, is_outermost: bool) {
        if !is_outermost {
            self.recursive = self.recursive.wrapping_add(duration);
        }
        (self.sum, self.own) = (self.sum.wrapping_add(duration), self.own.wrapping_add(own));
        self.count(duration, 1);
    }

    #[inline(always)]
    fn count(&mut self, duration: u64, calls: u64) {
        match self.counts.get_mut(bucket_of(duration)) {
            Some(count @ 1..) => *count += calls,
            _ => self.use_bucket(bucket_of(duration), calls),
        }
        (self.min, self.max) = (self.min.min(duration), self.max.max(duration));
    }

    #[inline(never)]
    fn use_bucket(&mut self, bucket: usize, calls: u64) {
        self.counts.resize(self.counts.len().max(bucket + 1), 0);
        self.counts[bucket] = calls;
        self.used_buckets.push(bucket);
    }

    fn move_to(&mut self, figures: &mut Figures, slice: u64) {
        if self.used_buckets.is_empty() {
            return;
        }
        let (phase, mut count) = (figures.phases.entry(self.id).or_default(), 0);
        let (sum, min, max) =
            (mem::take(&mut self.sum), mem::replace(&mut self.min, u64::MAX), mem::take(&mut self.max));
        let buckets = self.used_buckets.drain(..).map(|bucket| (bucket as u64, mem::take(&mut self.counts[bucket])));
        phase.calls.durations.add(buckets.inspect(|bucket| count += bucket.1), sum, Some((min, max)));
        let (own, recursive) = (mem::take(&mut self.own), mem::take(&mut self.recursive));
        phase.calls.own = phase.calls.own.saturating_add(own);
        let calls = Slice { count, sum: sum as f64, min: min as f64, max: max as f64, own, recursive };
        phase.series.entry(slice).or_default().absorb(calls);
    }
}

#[derive(Default)]
pub struct Sums {
    pub sites: Vec<Site>,
    /// By the enter's line, as a word.
    pub site_at: Map<(Context, u64), u32>,
    /// One for each site; the last that was taken; and those that count brief calls.
    pub entrances: Vec<Entrance>,
    pub last_entered: usize,
    pub counting: Vec<usize>,
    pub phases: Vec<PhaseSums>,
    /// How many calls of each lane and phase are open.
    pub open: Vec<u32>,
    /// The slice that `phases` are in.
    pub slice: u64,
    /// Up to the last checkpoint, and since.
    pub settled: Figures,
    pub fresh: Figures,
    /// Lanes that count as another.
    pub twins: Vec<(u32, u32)>,
    phase_indexes: Map<u32, u32>,
    cells: Map<(u32, u32), u32>,
    /// Each node's phase and level, and the node of each parent and phase.
    nodes: Vec<(u32, u32)>,
    children: Map<(u32, u32), u32>,
}

impl Sums {
    pub fn new(settled: Figures) -> Self {
        let mut sums = Self { nodes: vec![(0, 0)], ..Self::default() };
        sums.fresh.slice_bits = settled.slice_bits;
        settled.nodes.values().for_each(|node| _ = sums.add_node(node.parent, node.phase));
        Self { settled, ..sums }
    }

    fn add_node(&mut self, parent: u32, phase: u32) -> u32 {
        self.nodes.push((phase, self.nodes.get(parent as usize).map_or(0, |parent| parent.1) + 1));
        self.children.insert((parent, phase), self.nodes.len() as u32 - 1);
        self.nodes.len() as u32 - 1
    }

    /// The node for a call, which is its caller's if it is recursive. `None` beyond the tree's limits.
    fn node(&mut self, parent: u32, phase: u32) -> Option<u32> {
        let (caller, level) = self.nodes[parent as usize];
        let known =
            if parent != 0 && caller == phase { Some(parent) } else { self.children.get(&(parent, phase)).copied() };
        let has_room = level < MAX_LEVELS && (parent == 0 || self.nodes.len() <= MAX_NODES);
        self.fresh.is_pruned |= known.is_none() && !has_room;
        known.or_else(|| {
            let id = has_room.then(|| self.add_node(parent, phase))?;
            self.fresh.nodes.insert(id, Node { parent, phase, times: Times::default() });
            Some(id)
        })
    }

    pub fn site(&mut self, outer: Context, phase: u32) -> u32 {
        let (line, line_len) = Tag::new(phase).enter_line();
        if let Some(&site) = self.site_at.get(&(outer, line)) {
            return site;
        }
        let sums = *self.phase_indexes.entry(phase).or_insert_with(|| {
            let so_far = self.settled.phases.get(&phase).map(|it| &it.calls.durations);
            self.phases.push(PhaseSums {
                usual_below: 0,
                counts: Vec::new(),
                used_buckets: Vec::new(),
                sum: 0,
                min: u64::MAX,
                max: 0,
                own: 0,
                recursive: 0,
                id: phase,
                longest: so_far.and_then(|it| Some(it.range?.1)),
                ended: so_far.map_or(0, |it| it.count().try_into().unwrap_or(u32::MAX)),
                is_grouped: false,
            });
            self.phases.len() as u32 - 1
        });
        let cell = *self.cells.entry((outer.lane(), phase)).or_insert(self.open.len() as u32);
        self.open.resize(self.cells.len(), 0);
        let node = self.node(outer.node(), phase);
        self.entrances.push(Entrance {
            line,
            mask: !(u64::MAX << (8 * line_len)),
            outer,
            next: 0,
            line_len: line_len as u16,
            brief_below: 0,
            briefs: [0; BRIEF_TICKS],
        });
        self.sites.push(Site {
            phase,
            sums,
            cell,
            line_len: line_len as u32,
            outer,
            inner: Context(Context::root(outer.lane()).0 | u64::from(node.unwrap_or(outer.node()))),
            calls: 0,
            unfinished: 0,
            own: 0,
            pieces: Pieces::default(),
            recursive: Pieces::default(),
            is_pruned: node.is_none(),
        });
        *self.site_at.entry((outer, line)).or_insert(self.sites.len() as u32 - 1)
    }

    pub fn named_lane(&self, lane: u32) -> u32 {
        crate::batch::lane_of(&self.twins, lane)
    }

    /// Brings the counts of brief calls into the sums, and ends the counting.
    pub fn add_briefs(&mut self) {
        for index in self.counting.drain(..) {
            let (site, entrance) = (&mut self.sites[index], &mut self.entrances[index]);
            let phase = &mut self.phases[site.sums as usize];
            entrance.brief_below = 0;
            for (duration, count) in (0..).zip(mem::take(&mut entrance.briefs).map(u64::from)).filter(|it| it.1 > 0) {
                for sum in [&mut site.own, &mut phase.sum, &mut phase.own] {
                    *sum = sum.wrapping_add(duration * count);
                }
                site.calls += count;
                site.pieces.add(count, duration * count, 0);
                phase.count(duration, count);
            }
        }
    }

    /// Any call that has ended. Returns whether it is its phase's first so far.
    pub fn add_call(&mut self, index: usize, call: &Call, is_outermost: bool) -> bool {
        let slice = call.start >> self.fresh.slice_bits;
        if slice > self.slice {
            self.move_phases();
            self.slice = slice;
        }
        let sums = &mut self.phases[index];
        let keys = || call.start_values.iter().chain(&call.stop_values).map(|value| value.0);
        if sums.is_grouped || keys().next().is_some() {
            let has_key = |key| self.fresh.phases.get(&call.phase).is_some_and(|phase| phase.keys.contains_key(&key));
            if !keys().all(has_key) {
                sums.move_to(&mut self.fresh, self.slice);
            }
            let (settled, phase) =
                (self.settled.phases.get(&call.phase), self.fresh.phases.entry(call.phase).or_default());
            for key in keys() {
                let has_too_many = || {
                    phase.keys.len() >= MAX_KEYS
                        || settled.and_then(|it| it.keys.get(&key)).is_some_and(|it| it.0.is_none())
                };
                if !phase.keys.contains_key(&key) {
                    let grouping = if has_too_many() { Grouping(None) } else { Grouping::absent_from(&phase.calls) };
                    phase.keys.insert(key, grouping);
                }
            }
            for (&key, grouping) in &mut phase.keys {
                grouping.change(call.value(key), |group| group.add(call.duration, call.own));
            }
            sums.is_grouped = true;
        }
        if slice == self.slice {
            sums.add(call.duration, call.own, is_outermost);
        } else {
            let phase = self.fresh.phases.entry(call.phase).or_default();
            phase.calls.add(call.duration, call.own);
            phase.series.entry(slice).or_default().absorb(Slice::of_call(call.duration, call.own, is_outermost));
        }
        let first = |figures: &Figures| figures.phases.get(&call.phase)?.first;
        let is_first = [&self.settled, &self.fresh].into_iter().filter_map(first).all(|(start, _)| call.start <= start);
        if is_first {
            self.fresh.phases.entry(call.phase).or_default().offer_first(Some((call.start, call.duration)));
        }
        is_first
    }

    /// Those of a piece that has ended at this site.
    pub fn add_delays(&mut self, site: u32, delays: &CallDelays, is_outermost: bool) {
        let Site { phase, outer, inner, .. } = self.sites[site as usize];
        let cell = (self.named_lane(outer.lane()), phase);
        self.fresh.cell_delays.entry(cell).or_default().absorb(delays, is_outermost);
        self.fresh.node_delays.entry(inner.node()).or_default().absorb(delays, inner != outer);
    }

    pub fn add_sample(&mut self, lane: u32, counter: u32, tick: u64, value: f64) {
        let so_far = || {
            let settled = self.settled.counters.get(&counter);
            settled.map_or_else(CounterFigures::default, |it| CounterFigures { series: Default::default(), ..*it })
        };
        let sum = self.fresh.counters.entry(counter).or_insert_with(so_far);
        (sum.samples, sum.last) = (sum.samples + 1, (tick, value));
        if !value.is_nan() {
            sum.numbers.absorb(Slice::of(value));
        }
        if value.is_finite() {
            sum.series
                .entry(lane)
                .or_default()
                .entry(tick >> self.fresh.slice_bits)
                .or_default()
                .absorb(Slice::of(value));
        }
    }

    /// Brings the phases' sums into the fresh figures.
    pub fn move_phases(&mut self) {
        self.phases.iter_mut().for_each(|phase| phase.move_to(&mut self.fresh, self.slice));
    }

    /// The same for the sites'.
    pub fn move_sites(&mut self) {
        for index in 0..self.sites.len() {
            let (lane, site) = (self.named_lane(self.sites[index].outer.lane()), &mut self.sites[index]);
            let [calls, unfinished, own] = [&mut site.calls, &mut site.unfinished, &mut site.own].map(mem::take);
            let [pieces, recursive] = [&mut site.pieces, &mut site.recursive].map(mem::take);
            if calls == 0 && pieces.count == 0 {
                continue;
            }
            let Site { phase, outer, inner, is_pruned, .. } = *site;
            let times = Times { calls, unfinished, own, ..Times::default() };
            self.fresh.cells.entry((lane, phase)).or_default().absorb(pieces.in_total(recursive, times));
            let times = Times { calls: if is_pruned { 0 } else { calls }, unfinished: 0, ..times };
            self.add_to_node(
                inner.node(),
                if inner == outer { times } else { pieces.in_total(Pieces::default(), times) },
            );
            if outer.node() != 0 {
                let children = Times { children: pieces.count, ..Times::default() };
                self.fresh.cells.entry((lane, self.nodes[outer.node() as usize].0)).or_default().absorb(children);
                self.add_to_node(outer.node(), children);
            }
        }
    }

    fn add_to_node(&mut self, node: u32, times: Times) {
        let known = || Node { times: Times::default(), ..self.settled.nodes.get(&node).copied().unwrap_or_default() };
        self.fresh.nodes.entry(node).or_insert_with(known).times.absorb(times);
    }

    pub fn is_pruned(&self) -> bool {
        self.settled.is_pruned || self.fresh.is_pruned
    }

    /// Makes room for these ticks in so many slices.
    pub fn cover(&mut self, ticks: Option<(u64, u64)>, slices: u64) {
        self.fresh.span = hull(self.fresh.span, ticks);
        let (first, last) = hull(self.settled.span, self.fresh.span).unwrap_or_default();
        let bits = (self.fresh.slice_bits..63).find(|bits| (last >> bits) - (first >> bits) < slices).unwrap_or(63);
        if bits > self.fresh.slice_bits {
            self.slice >>= bits - self.fresh.slice_bits;
            self.fresh.widen_slices(bits);
        }
    }

    /// How many series there are, at the least. A counter's count twice, since floats take twice the room.
    pub fn series_count(&self) -> usize {
        let counters = |figures: &Figures| figures.counters.values().map(|counter| counter.series.len()).sum::<usize>();
        self.phases.len().max(self.settled.phases.len()) + 2 * counters(&self.settled).max(counters(&self.fresh))
    }

    /// Returns what has changed since the last time.
    pub fn settle(&mut self) -> Figures {
        self.move_phases();
        self.move_sites();
        self.phases.iter_mut().for_each(|phase| phase.is_grouped = false);
        let next = Figures { slice_bits: self.fresh.slice_bits, ..Figures::default() };
        let fresh = mem::replace(&mut self.fresh, next);
        self.settled.absorb(&fresh);
        fresh
    }
}
