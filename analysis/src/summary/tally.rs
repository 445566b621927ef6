//! One pass over a trace, adding up its calls in ticks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_format::definitions::Kind;

use super::distribution::Durations;
use super::rows::{CounterRow, PhaseRow};
use super::tree::{StreamTree, Tree};
use crate::calls::{Entry, Exit, Observer, Piece, Walked, walk_in_parallel};
use crate::error::Result;
use crate::name::Name;
use crate::table::{Tables, slot};
use crate::trace::{Stream, Trace};

/// A phase on one lane, or summed over several.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub calls: u64,
    pub unfinished: u64,
    pub total: u64,
    pub own: u64,
}

impl Times {
    fn absorb(&mut self, other: Self) {
        self.calls += other.calls;
        self.unfinished += other.unfinished;
        self.total = self.total.saturating_add(other.total);
        self.own = self.own.saturating_add(other.own);
    }
}

#[derive(Default)]
pub struct PhaseTally {
    pub times: Times,
    pub durations: Durations,
    first: First,
    /// Starts and stops within its total. A call's own pair counts as one, since half of each is inside.
    events_inside: u64,
    pub overhead_ns: u64,
    location: Option<(Name, u32)>,
}

/// The call that started first. Of several in one tick, it is the longest, which encloses the others.
#[derive(Clone, Copy)]
struct First {
    start: u64,
    duration: u64,
}

impl Default for First {
    fn default() -> Self {
        Self { start: u64::MAX, duration: 0 }
    }
}

impl First {
    #[inline(always)]
    fn offer(&mut self, call: Self) {
        if call.start <= self.start && (call.start < self.start || call.duration > self.duration) {
            *self = call;
        }
    }
}

#[derive(Clone, Copy)]
struct CounterTally {
    samples: u64,
    numbers: u64,
    sum: f64,
    min: f64,
    max: f64,
    /// Its time and stream, then its value.
    last: ((u64, u32), f64),
}

impl Default for CounterTally {
    fn default() -> Self {
        Self { samples: 0, numbers: 0, sum: 0.0, min: f64::NAN, max: f64::NAN, last: ((0, 0), f64::NAN) }
    }
}

impl CounterTally {
    fn absorb(&mut self, other: Self) {
        self.samples += other.samples;
        self.numbers += other.numbers;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        if other.last.0 >= self.last.0 {
            self.last = other.last;
        }
    }
}

/// By the indexes of one stream.
#[derive(Default)]
struct StreamTally {
    stream: u32,
    phases: Vec<PhaseTally>,
    cells: Vec<Times>,
    counters: Vec<CounterTally>,
    unmatched: HashMap<Option<usize>, u64>,
}

impl Observer for StreamTally {
    type State = ();

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), _: &Tables<'_>) {
        let times = slot(&mut self.cells, piece.cell);
        let phase = slot(&mut self.phases, piece.phase);
        times.own += piece.own;
        if piece.is_outermost {
            times.total += piece.end - piece.start;
            phase.events_inside += 2 * piece.nested + 1;
        }
        if piece.exit != Exit::Continued {
            let duration = piece.end - piece.call_start;
            times.calls += 1;
            times.unfinished += u64::from(piece.exit.is_unfinished());
            phase.durations.add(duration);
            phase.first.offer(First { start: piece.call_start, duration });
        }
    }

    fn sample(&mut self, _: usize, counter: usize, tick: u64, value: f64, _: &Tables<'_>) {
        let (numbers, sum) = if value.is_nan() { (0, 0.0) } else { (1, value) };
        let last = ((tick, self.stream), value);
        slot(&mut self.counters, counter).absorb(CounterTally {
            samples: 1,
            numbers,
            sum,
            min: value,
            max: value,
            last,
        });
    }

    fn unmatched(&mut self, _: usize, phase: Option<usize>, _: u64, _: &Tables<'_>) {
        *self.unmatched.entry(phase).or_default() += 1;
    }
}

/// Apart, so that a tally without a tree does not ask about one for each call.
struct WithTree<'a>(&'a mut StreamTally, &'a mut StreamTree);

impl Observer for WithTree<'_> {
    type State = ();

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, (): &mut (), _: &Tables<'_>) {
        self.1.enter(entry, is_resumed);
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        self.0.leave(piece, &mut (), tables);
        self.1.leave(piece);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        self.0.sample(lane, counter, tick, value, tables);
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'_>) {
        self.0.unmatched(lane, phase, tick, tables);
    }
}

/// By name, over all streams.
#[derive(Default)]
pub struct Tally {
    pub phases: HashMap<Name, PhaseTally>,
    pub lanes: HashMap<Name, HashMap<Name, Times>>,
    counters: BTreeMap<Name, CounterTally>,
    pub unmatched: BTreeMap<Option<Name>, u64>,
    pub tree: Tree,
    /// Of the whole trace.
    pub span: Option<(u64, u64)>,
    pub left_out: u64,
    /// Writers that have unfinished calls.
    pub interrupted: BTreeSet<u32>,
    pub damage: BTreeSet<String>,
}

impl Tally {
    pub fn of<'a>(trace: &'a Trace, tree_levels: Option<usize>) -> Result<Self> {
        let mut tally = Self::default();
        let read = |stream: &'a Stream| {
            let mut part = StreamTally { stream: stream.id, ..StreamTally::default() };
            let mut tree = tree_levels.map(StreamTree::new);
            let walked = match &mut tree {
                Some(tree) => walk_in_parallel(trace, stream, &mut WithTree(&mut part, tree)),
                None => walk_in_parallel(trace, stream, &mut part),
            };
            Ok((part, tree, walked?))
        };
        trace.for_each_stream(read, |stream, (part, tree, walked)| {
            tree.iter().for_each(|tree| tally.tree.absorb(tree, &walked.tables));
            tally.absorb(trace, stream, part, walked);
        })?;
        Ok(tally)
    }

    fn absorb(&mut self, trace: &Trace, stream: &Stream, part: StreamTally, walked: Walked<'_>) {
        let tables = &walked.tables;
        let phase_name = |phase| tables.name(Kind::Phase, phase).clone();
        let call_ns = stream.writer.map_or(0, |writer| trace.writers[&writer].entry.call_ns);
        for (index, phase) in part.phases.iter().enumerate().filter(|(_, phase)| phase.durations.count() > 0) {
            let sum = self.phases.entry(phase_name(index)).or_default();
            sum.durations.absorb(&phase.durations);
            sum.first.offer(phase.first);
            sum.overhead_ns = sum.overhead_ns.saturating_add(phase.events_inside.saturating_mul(call_ns) / 2);
            sum.location = sum.location.take().max(tables.location(index));
        }
        for (&(lane, phase), &cell) in &tables.cells {
            if let Some(&times) = part.cells.get(cell).filter(|times| times.calls > 0) {
                let lane = self.lanes.entry(tables.name(Kind::Lane, lane).clone()).or_default();
                lane.entry(phase_name(phase)).or_default().absorb(times);
                self.phases.entry(phase_name(phase)).or_default().times.absorb(times);
                self.interrupted.extend(stream.writer.filter(|_| times.unfinished > 0));
            }
        }
        for (index, &counter) in part.counters.iter().enumerate().filter(|(_, counter)| counter.samples > 0) {
            self.counters.entry(tables.name(Kind::Counter, index).clone()).or_default().absorb(counter);
        }
        for (phase, count) in part.unmatched {
            *self.unmatched.entry(phase.map(phase_name)).or_default() += count;
        }
        self.span = self.span.into_iter().chain(walked.span).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.left_out = self.left_out.saturating_add(walked.left_out);
        if tables.undefined().next().is_some() {
            self.damage
                .insert(format!("{} lacks some of the names that the events use", trace.paths.definitions().display()));
        }
        self.damage.extend(walked.damage());
    }

    pub fn phase_rows(&self, trace: &Trace) -> Vec<PhaseRow> {
        let row = |(name, phase): (&Name, &PhaseTally)| PhaseRow {
            name: name.clone(),
            calls: phase.times.calls,
            unfinished: phase.times.unfinished,
            total_ns: trace.to_ns(phase.times.total),
            self_ns: trace.to_ns(phase.times.own),
            first_ns: trace.to_ns(phase.first.duration),
            durations: phase.durations.distribution(trace),
            file: phase.location.as_ref().map(|(file, _)| file.clone()),
            line: phase.location.as_ref().map(|&(_, line)| line),
        };
        let mut rows: Vec<PhaseRow> = self.phases.iter().map(row).collect();
        rows.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        rows
    }

    pub fn counter_rows(&self) -> Vec<CounterRow> {
        let row = |(name, counter): (&Name, &CounterTally)| CounterRow {
            name: name.clone(),
            samples: counter.samples,
            min: counter.min,
            mean: counter.sum / counter.numbers as f64,
            max: counter.max,
            last: counter.last.1,
        };
        self.counters.iter().map(row).collect()
    }
}
