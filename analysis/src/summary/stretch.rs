//! The folded calls in a stretch of time, as far as the slices tell.
//!
//! A slice has all the calls that started in it. Less those that are kept, which the reader has seen already, that
//! leaves the folded ones.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fold::{CounterFigures, Figures, Node, PhaseFigures, Series, Slice, Times, bucket_of};

use crate::calls::{Exit, Observer, Piece, walk_whole};
use crate::error::Result;
use crate::table::Tables;
use crate::trace::{Stream, Trace};

/// How rough the figures of a stretch are.
#[derive(Clone, Copy)]
pub struct Estimate {
    /// In ticks.
    pub slice_len: u64,
    /// The folded calls of the slices that it cuts through. Some of them lie within it.
    pub uncounted: u64,
}

impl Estimate {
    pub fn with(self, other: Self) -> Self {
        Self {
            slice_len: self.slice_len.max(other.slice_len),
            uncounted: self.uncounted.saturating_add(other.uncounted),
        }
    }
}

/// What the records have, by slice.
struct Kept<'a> {
    figures: &'a Figures,
    calls: HashMap<(u32, u64), Slice>,
    samples: HashMap<((u32, u32), u64), Slice>,
}

impl Observer for Kept<'_> {
    type State = ();

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        if piece.exit != Exit::Continued {
            let place = (tables.id(Kind::Phase, piece.phase), self.figures.slice_at(piece.call_start));
            let call = Slice::of_call(piece.end - piece.call_start, piece.call_own, piece.is_outermost);
            self.calls.entry(place).or_default().absorb(call);
        }
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        let place = ((tables.id(Kind::Counter, counter), tables.id(Kind::Lane, lane)), self.figures.slice_at(tick));
        value.is_finite().then(|| self.samples.entry(place).or_default().absorb(Slice::of(value)));
    }
}

impl Kept<'_> {
    /// What is folded in each slice that meets the stretch, and whether the slice lies wholly within it.
    fn folded(
        &self,
        series: &Series,
        stretch: &Range<u64>,
        kept: impl Fn(u64) -> Option<Slice>,
    ) -> impl Iterator<Item = (Slice, bool)> {
        let (start, end) = self.figures.span.unwrap_or_default();
        series.iter().filter_map(move |(&index, all)| {
            let ((first, last), kept) = (self.figures.ticks_of(index), kept(index).unwrap_or_default());
            let folded = Slice {
                count: all.count.saturating_sub(kept.count),
                sum: all.sum - kept.sum,
                own: all.own.saturating_sub(kept.own),
                recursive: all.recursive.saturating_sub(kept.recursive),
                ..*all
            };
            let is_within = stretch.contains(&first.max(start)) && stretch.contains(&last.min(end));
            (folded.count > 0 && first < stretch.end && last >= stretch.start).then_some((folded, is_within))
        })
    }
}

/// `None` unless the selection's stretch reaches into time whose calls are folded.
pub fn folded_in_stretch(trace: &Trace, stream: &Stream) -> Result<Option<(Figures, Estimate)>> {
    let Some((figures, narrowing)) = stream.figures.as_ref().zip(trace.narrowing.as_ref()) else { return Ok(None) };
    let stretch = &narrowing.ticks;
    if stretch.end <= stream.whole_until || figures.span.and_then(|span| narrowing.clip(span)).is_none() {
        return Ok(None);
    }
    let mut kept = Kept { figures, calls: HashMap::new(), samples: HashMap::new() };
    let mut tables = walk_whole(trace, stream, &mut kept)?.tables;
    let (mut part, mut times, mut uncounted) = (Figures::default(), BTreeMap::<u32, Times>::new(), 0u64);
    for (&id, phase) in &figures.phases {
        for (calls, is_within) in kept.folded(&phase.series, stretch, |slice| kept.calls.get(&(id, slice)).copied()) {
            if is_within {
                times.entry(id).or_default().absorb(add_calls(part.phases.entry(id).or_default(), calls));
            } else if tables.chosen(id).is_some() {
                uncounted = uncounted.saturating_add(calls.count);
            }
        }
    }
    let cells = figures.cells.iter().map(|(&cell, &whole)| (cell, cell.1, whole));
    part.cells = share_out(&times, cells).collect();
    let nodes = figures.nodes.iter().map(|(&id, node)| (id, node.phase, node.times));
    let shares = BTreeMap::from_iter(share_out(&times, nodes));
    // A node without a share may still lead to one that has.
    for (&id, node) in figures.nodes.iter().rev() {
        if let Some(times) = shares.get(&id).copied().or(part.nodes.get(&id).map(|_| Times::default())) {
            part.nodes.insert(id, Node { times, ..*node });
            figures.nodes.get(&node.parent).map(|&parent| part.nodes.insert(node.parent, parent));
        }
    }
    for (&id, counter) in &figures.counters {
        let mut sum = CounterFigures::default();
        for (&lane, series) in &counter.series {
            let slices = kept.folded(series, stretch, |slice| kept.samples.get(&((id, lane), slice)).copied());
            slices.filter(|slice| slice.1).for_each(|(samples, _)| sum.numbers.absorb(samples));
        }
        // Only the stream's very last sample is known.
        let last = if stretch.contains(&counter.last.0) { counter.last } else { (stretch.end, f64::NAN) };
        if sum.numbers.count > 0 {
            part.counters.insert(id, CounterFigures { samples: sum.numbers.count, last, ..sum });
        }
    }
    Ok(Some((part, Estimate { slice_len: figures.slice_len(), uncounted })))
}

/// For the quantiles, each call counts as lasting the mean of its slice.
fn add_calls(phase: &mut PhaseFigures, Slice { count, sum, min, max, own, recursive }: Slice) -> Times {
    let (sum, min) = (sum as u64, min as u64);
    let range = (min, (max as u64).min(sum).max(min));
    phase.calls.durations.add([(bucket_of(sum / count) as u64, count)], sum, Some(range));
    Times {
        calls: count,
        unfinished: 0,
        total: sum.saturating_sub(recursive),
        own,
        outermost: count,
        ..Times::default()
    }
}

/// Divides each phase's times among its lanes, or its paths, as its calls are over the whole run.
fn share_out<K>(
    times: &BTreeMap<u32, Times>,
    places: impl Iterator<Item = (K, u32, Times)> + Clone,
) -> impl Iterator<Item = (K, Times)> {
    let mut left: HashMap<u32, (Times, Times)> = times.iter().map(|(&id, &it)| (id, (it, Times::default()))).collect();
    places.clone().for_each(|(_, phase, whole)| left.get_mut(&phase).into_iter().for_each(|it| it.1.absorb(whole)));
    places.filter_map(move |(place, phase, whole)| {
        let (amounts, weights) = left.get_mut(&phase)?;
        let take = |amount: &mut u64, weights: &mut u64, weight: u64| {
            let share = (u128::from(*amount) * u128::from(weight) / u128::from(weight.max(*weights).max(1))) as u64;
            (*amount, *weights) = (*amount - share, weights.saturating_sub(weight));
            share
        };
        let calls = take(&mut amounts.calls, &mut weights.calls, whole.calls);
        if calls == 0 {
            (weights.total, weights.own) =
                (weights.total.saturating_sub(whole.total), weights.own.saturating_sub(whole.own));
            return None;
        }
        let total = take(&mut amounts.total, &mut weights.total, whole.total);
        let own = take(&mut amounts.own, &mut weights.own, whole.own);
        let in_step = |count: u64| (count as f64 * calls as f64 / whole.calls.max(1) as f64) as u64;
        let [outermost, nested, children] = [whole.outermost, whole.nested, whole.children].map(in_step);
        Some((place, Times { calls, unfinished: 0, total, own, outermost, nested, children }))
    })
}
