//! A stream's figures, with another trace's ids and ticks.

use std::collections::BTreeMap;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{CallDelays, StreamLoad};
use ppamltracer_format::fold::{
    CounterFigures, Figures, Group, Grouping, Node, PhaseFigures, Slice, Spread, Times, bucket_of, middle_of,
};

/// How many of the new ticks make one of the old.
#[derive(Clone, Copy)]
struct Scale(u64);

impl Scale {
    fn ticks(self, ticks: u64) -> u64 {
        ticks.saturating_mul(self.0)
    }

    fn times(self, times: Times) -> Times {
        Times { total: self.ticks(times.total), own: self.ticks(times.own), ..times }
    }

    fn delays(self, CallDelays { total, own }: &CallDelays) -> CallDelays {
        CallDelays { total: total.map(|it| self.ticks(it)), own: own.map(|it| self.ticks(it)) }
    }

    /// A duration is rounded to its bucket a second time, by under 0.4% each.
    fn group(self, Group { durations: old, own }: &Group) -> Group {
        let bucket = |old: u64| bucket_of(self.ticks(middle_of(old as usize))) as u64;
        let (mut durations, range) = (Spread::default(), old.range.map(|it| (self.ticks(it.0), self.ticks(it.1))));
        durations.add(old.buckets.iter().map(|(&old, &count)| (bucket(old), count)), self.ticks(old.sum), range);
        Group { durations, own: self.ticks(*own) }
    }

    fn calls(self, Slice { count, sum, min, max, own, recursive }: Slice) -> Slice {
        let [sum, min, max] = [sum, min, max].map(|ticks| ticks * self.0 as f64);
        Slice { count, sum, min, max, own: self.ticks(own), recursive: self.ticks(recursive) }
    }
}

fn mapped<K, V, L: Ord, W>(map: &BTreeMap<K, V>, entry: impl FnMut((&K, &V)) -> (L, W)) -> BTreeMap<L, W> {
    map.iter().map(entry).collect()
}

/// An old tick becomes `factor` times itself, plus `offset`.
pub fn translate(old: &Figures, factor: u64, offset: u64, mut id: impl FnMut(Kind, u32) -> u32) -> Figures {
    let scale = Scale(factor);
    let tick = |tick: u64| scale.ticks(tick).saturating_add(offset);
    let (old_factor, old_offset) = old.slice_conversion.unwrap_or((1, 0));
    let grouping = |groups: &BTreeMap<_, _>| mapped(groups, |(value, group)| (Clone::clone(value), scale.group(group)));
    Figures {
        span: old.span.map(|(first, last)| (tick(first), tick(last))),
        slice_bits: old.slice_bits,
        slice_conversion: Some((scale.ticks(old_factor), tick(old_offset))),
        phases: mapped(&old.phases, |(&phase, figures)| {
            let figures = PhaseFigures {
                calls: scale.group(&figures.calls),
                first: figures.first.map(|(start, duration)| (tick(start), scale.ticks(duration))),
                series: mapped(&figures.series, |(&slice, &calls)| (slice, scale.calls(calls))),
                keys: mapped(&figures.keys, |(&key, it)| (id(Kind::Key, key), Grouping(it.0.as_ref().map(grouping)))),
            };
            (id(Kind::Phase, phase), figures)
        }),
        cells: mapped(&old.cells, |(&(lane, phase), &it)| {
            ((id(Kind::Lane, lane), id(Kind::Phase, phase)), scale.times(it))
        }),
        nodes: mapped(&old.nodes, |(&number, node)| {
            (number, Node { parent: node.parent, phase: id(Kind::Phase, node.phase), times: scale.times(node.times) })
        }),
        cell_delays: mapped(&old.cell_delays, |(&(lane, phase), it)| {
            ((id(Kind::Lane, lane), id(Kind::Phase, phase)), scale.delays(it))
        }),
        node_delays: mapped(&old.node_delays, |(&number, it)| (number, scale.delays(it))),
        load: StreamLoad { scattered: scale.ticks(old.load.scattered), ..old.load },
        is_pruned: old.is_pruned,
        counters: mapped(&old.counters, |(&counter, figures)| {
            let series = mapped(&figures.series, |(&lane, series)| (id(Kind::Lane, lane), series.clone()));
            let last = (tick(figures.last.0), figures.last.1);
            (id(Kind::Counter, counter), CounterFigures { last, series, ..*figures })
        }),
        unmatched: mapped(&old.unmatched, |(&phase, &count)| {
            (if phase == 0 { 0 } else { id(Kind::Phase, phase) }, count)
        }),
    }
}
